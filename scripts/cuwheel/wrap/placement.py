"""Decide where in a wheel the wrapper and cudart's copy go, and how a binary is led to them.

The wrapper is the small library that `cuwheel wrap` adds, which opens CUDA's libraries at the first call. cudart is
CUDA's runtime library. A member is a file's path in the wheel, and a `Change` is the pending edits to one binary.

A `WheelFacts` is what was read from a wheel: its `listing` of file names and requirements, and its `binaries`. A "user"
is a binary that is to link an added library. `Change.apply_to` predicts a binary after its edits, and writes nothing. A
`Script` is an outline of the wheel's Python code, in which a step of the kind OPEN loads a library.
"""

import glob
import posixpath
from collections.abc import Collection, Iterable
from dataclasses import replace

from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.importscan.script import Script, StepKind
from cuwheel.loader.site import install_location, windows_path
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts

# On Windows, the way from site-packages to the root of its environment, and the way back.
_SITE_PACKAGES_TO_ROOT = "../../"
_ROOT_TO_SITE_PACKAGES = "/Lib/site-packages"


def member_for(wheel: WheelFacts, user: str, file_name: str) -> str:
    """Return the member to add a library as, so that the binary `user` can link it.

    A DLL has no RPATH, so the copy goes into the folder of `user`, where the loader will find it too. All copies have
    one name, so a process loads only the first.
    """
    if wheel.binaries[user].format == BinaryFormat.PE:
        return posixpath.join(posixpath.dirname(user), file_name)
    return f"{wheel.listing.name.replace('-', '_')}.libs/{file_name}"


def wrapper_folders(users: Iterable[str]) -> dict[str, str]:
    """Return what a Windows wrapper needs to find site-packages from the folder of any of its copies.

    Each key is how the path of such a folder ends once it is installed. Its value replaces that ending.
    """
    replacements = {}
    for user in users:
        folder = posixpath.dirname(windows_path(user))  # from site-packages
        path_suffix = f"/{folder.removeprefix(_SITE_PACKAGES_TO_ROOT)}".rstrip("/")
        if folder.startswith(_SITE_PACKAGES_TO_ROOT):
            replacements[path_suffix] = _ROOT_TO_SITE_PACKAGES
        else:
            replacements[path_suffix] = ""
    return replacements


def dlls_to_preload(archive: WheelArchive, wheel: WheelFacts, added_members: Iterable[str]) -> list[str]:
    """Return a glob pattern for one copy of each added DLL, or none if the loader will find them by itself."""
    paths = [path for path in map(windows_path, added_members) if path.endswith(".dll")]
    if not paths or searches_beside_dlls(archive, wheel):
        return []
    path_by_name = {posixpath.basename(path): path for path in paths}
    return [glob.escape(path) for path in path_by_name.values()]


def searches_beside_dlls(archive: WheelArchive, wheel: WheelFacts) -> bool:
    """Return False if the wheel may load one of its DLLs with flags that leave that DLL's folder unsearched."""
    return not _python_passes_winmode(archive, wheel.script) and not _binary_loads_another(wheel)


def _python_passes_winmode(archive: WheelArchive, code: Script) -> bool:
    """Return whether the wheel's Python code passes ctypes a `winmode`, which changes where Windows looks for DLLs.

    The value may not be known, so any use of `winmode` in a file that loads a library counts.
    """
    # `steps` run at the import, and `function_steps` only when a function is called.
    loads = [step for step in (*code.steps, *code.function_steps) if step.kind == StepKind.OPEN]
    if any(step.winmode is not None for step in loads):
        return True
    source_files = {step.source for step in loads} & archive.members.keys()
    return any(b"winmode" in archive.read(source_file) for source_file in source_files)


def _binary_loads_another(wheel: WheelFacts) -> bool:
    """Return whether a binary calls LoadLibrary and holds the name of another of the wheel's binaries."""
    members_by_name = {posixpath.basename(member).lower(): member for member in wheel.binaries}
    for member, binary in wheel.binaries.items():
        for name in binary.mentions:  # the library names among its strings; empty unless it calls LoadLibrary
            mentioned = members_by_name.get(name.lower())
            if mentioned is not None and mentioned != member:
                return True
    return False


def redirect_elf(binary: Binary, change: Change, sonames: Collection[str], target: str, member: str) -> Change:
    """Extend the change of the ELF binary `member`, so that it links the member `target` instead of `sonames`."""
    changed = change.apply_to(binary)
    target_folder, target_soname = posixpath.split(install_location(target))
    own_folder = posixpath.dirname(install_location(member))
    way_to_target = f"$ORIGIN/{posixpath.relpath(target_folder, own_folder)}"
    return replace(
        change,
        rename=change.rename | dict.fromkeys(sonames, target_soname),
        search_path=tuple(dict.fromkeys((way_to_target, *changed.search_path))),
        runpath=changed.runpath is not None,  # a switch: keep using DT_RUNPATH if the binary does, and else DT_RPATH
    )


def redirect_dll(binary: Binary, change: Change, sonames: Collection[str], target: str, export: str) -> Change:
    """Extend the change of a DLL, so that it imports from the member `target` instead of `sonames`.

    Windows does not look beside a binary for a delay import. So a binary with only those also gets a plain import
    of `export`, which is any function of the target, and that loads the target with it.
    """
    target_name = posixpath.basename(target)
    change = replace(change, rename=change.rename | dict.fromkeys(sonames, target_name))
    if target_name in change.apply_to(binary).needs:
        return change
    # `anchors` has the function to import from each DLL in `add`.
    return replace(change, add=(*change.add, target_name), anchors=change.anchors | {target_name: export})
