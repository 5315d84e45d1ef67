"""Where the wrapper and cudart's copy go in a wheel, and the edit that leads a binary to them."""

import glob
import posixpath
from collections.abc import Collection, Iterable
from dataclasses import replace

from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary
from cuwheel.importscan import script
from cuwheel.loader.site import place, windows_path
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WheelFacts

_PREFIX, _SITE = "../../", "/Lib/site-packages"  # the ways from site-packages to the environment, and back


def member_for(wheel: WheelFacts, user: str, name: str) -> str:
    """A DLL has no search path, so each folder gets a copy: what led the loader to `user` leads it there too.

    A process takes the first copy for all, as they have one name.
    """
    if wheel.binaries[user].format == "pe":
        return posixpath.join(posixpath.dirname(user), name)
    return f"{wheel.listing.name.replace('-', '_')}.libs/{name}"


def homes(users: Iterable[str]) -> dict[str, str]:
    """How the folder of each copy ends on Windows, and what stands for that in the path of site-packages."""
    folders = (posixpath.dirname(windows_path(user)) for user in users)
    return {f"/{one.removeprefix(_PREFIX)}".rstrip("/"): _SITE * one.startswith(_PREFIX) for one in folders}


def to_preload(archive: Archive, wheel: WheelFacts, added: Iterable[str]) -> list[str]:
    """Patterns for the `added` DLLs, if the wheel may load one of its own by a path and not search beside that."""
    paths = [path for path in map(windows_path, added) if path.endswith(".dll")]
    if not paths or not (_has_own_flags(archive, wheel.script) or _opens_by_itself(wheel)):
        return []
    return list({posixpath.basename(path): glob.escape(path) for path in paths}.values())


def _has_own_flags(archive: Archive, code: script.Script) -> bool:
    """Whether Python code gives LoadLibraryEx flags. Their value may not be known, so any will do."""
    steps = (*code.steps, *script.flatten(step for steps in code.functions.values() for step in steps))
    opening = [step for step in steps if step.kind == script.OPEN]
    sources = {step.source for step in opening} & archive.members.keys()
    return any(step.winmode is not None for step in opening) or any(b"winmode" in archive.read(s) for s in sources)


def _opens_by_itself(wheel: WheelFacts) -> bool:
    """Whether a binary calls LoadLibrary and holds the name of another."""
    members = {posixpath.basename(member).lower(): member for member in wheel.binaries}
    return any(members.get(name.lower(), m) != m for m, binary in wheel.binaries.items() for name in binary.mentions)


def redirect_elf(binary: Binary, change: Change, linked: Collection[str], target: str, member: str) -> Change:
    binary = change.applied(binary)
    folder, soname = posixpath.split(place(target))
    entry = f"$ORIGIN/{posixpath.relpath(folder, posixpath.dirname(place(member)))}"
    return replace(
        change,
        rename=change.rename | dict.fromkeys(linked, soname),
        search_path=tuple(dict.fromkeys((entry, *binary.search_path))),
        runpath=binary.runpath is not None,
    )


def redirect_dll(binary: Binary, change: Change, linked: Collection[str], target: str, function: str) -> Change:
    """A delay import is not looked for beside the binary, so the target is always loaded with it."""
    name = posixpath.basename(target)
    change = replace(change, rename=change.rename | dict.fromkeys(linked, name))
    if name in change.applied(binary).needs:
        return change
    return replace(change, add=(*change.add, name), anchors=change.anchors | {name: function})
