"""Phrases that several rules share."""

import glob
import posixpath

from cuwheel.catalog import platforms
from cuwheel.loader.process import DAMAGED, LIBRARY_PATH, NO_SYMBOL, NO_VERSION, UNVERSIONED, Fault, Loaded
from cuwheel.loader.runner import GUARDED, IMPORTED
from cuwheel.loader.simulation import LoadFailure
from cuwheel.loader.site import GLOBAL_CUDA, SYSTEM_FOLDER, File, Site, windows_path
from cuwheel.results import Severity
from cuwheel.results.fixes import FindDlls, Reach
from cuwheel.util.text import abbreviated

PATCH = "cuwheel patch"


def failure(outcome: LoadFailure) -> str:
    """`the import fails: undefined symbol x`."""
    attempt, fault = outcome.attempt, outcome.fault
    if attempt.first_call:
        what = "the first call fails"
    elif attempt.tier == IMPORTED or attempt.target is None:
        what = "the import fails"
    else:
        what = f"{attempt.target.name} does not load" + (
            ", and the import hides that" if attempt.tier == GUARDED else ""
        )
    return f"{what}: {cause(fault)}"


def cause(fault: Fault) -> str:
    if fault.kind == NO_SYMBOL:
        return f"undefined symbol {abbreviated(fault.symbols)}"
    if fault.kind in (NO_VERSION, UNVERSIONED):
        return f"{fault.library} has no symbol version {fault.symbols[0]}"
    if fault.kind == DAMAGED:
        return f"{fault.library} is damaged: {fault.symbols[0]}"
    return f"{fault.library} is not found"


def sentence(text: str) -> str:
    """Capitalise a phrase, unless it starts with a file's name."""
    return "T" + text[1:] if text.startswith("the ") else text


def severity(outcome: LoadFailure) -> Severity:
    return Severity.ERROR if outcome.required else Severity.WARNING


def nearest_own(loaded: Loaded | None, site: Site) -> File | None:
    """The last binary of the wheel's own on the way to `loaded`."""
    return next((link.file for link in reversed(loaded.chain) if site.is_own(link.file)), None) if loaded else None


def blamed(outcome: LoadFailure, site: Site) -> str | None:
    """The member to report: the wheel's nearest binary, or its Python file."""
    own = nearest_own(outcome.fault.importer, site)
    return own.member if own else outcome.fault.source or None


def chain(importer: Loaded | None, library: str, provider: Loaded | None, site: Site) -> tuple[str, ...]:
    """From the wheel's nearest binary down to the library."""
    links = importer.chain if importer else []
    start = max((at for at, link in enumerate(links) if site.is_own(link.file)), default=0)
    last = [label(provider, site)] if provider else [f"{library} (not found)"] if library else []
    return (*(label(link, site) for link in links[start:]), *last)


def fault_chain(fault: Fault, site: Site) -> tuple[str, ...]:
    return chain(fault.importer, fault.library, fault.provider, site)


def label(loaded: Loaded, site: Site) -> str:
    if site.is_own(loaded.file):
        return loaded.file.name
    return f"{loaded.file.name} ({loaded.file.package or outside(loaded.file)})"


def outside(file: File) -> str:
    """Where a file lies that no package installed."""
    variable = "PATH" if file.binary.format == "pe" else LIBRARY_PATH
    return {GLOBAL_CUDA: variable, SYSTEM_FOLDER: "System32"}.get(file.folder, file.folder)


def find_dlls(provider: File, site: Site, load: bool, name: str = "") -> FindDlls:
    """The edit that leads Windows to `provider` and to what that needs. `name` is a pattern to use for its own name."""
    order: list[File] = []

    def visit(file: File, path: tuple[File, ...]) -> None:
        if file not in order and file not in path:
            for copies in filter(None, (site.named(n) for n in file.binary.needs if not platforms.is_system(n))):
                visit(min(copies, key=lambda copy: copy.folder != file.folder), (*path, file))
            order.append(file)

    visit(provider, ())
    paths = [glob.escape(windows_path(file.member)) for file in order]
    return FindDlls((*paths[:-1], posixpath.join(posixpath.dirname(paths[-1]), name) if name else paths[-1]), load)


def reach(importer: Loaded | None, name: str, provider: File, site: Site) -> tuple[Reach, ...]:
    """The edit that leads `importer` to `provider`, if a binary of the wheel's own is in a position to."""
    own = nearest_own(importer, site)
    if own is None or importer is None or own.binary.format != "elf" or "/" in name:
        return ()
    folder = posixpath.relpath(provider.folder, own.folder)
    return (
        Reach(
            own.member,
            name,
            "$ORIGIN" if folder == "." else f"$ORIGIN/{folder}",
            provider.package,
            own is not importer.file,
        ),
    )
