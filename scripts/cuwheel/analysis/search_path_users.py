"""Tell what could still use a binary's search path, so that `cuwheel patch` never removes an entry that is in use.

A search path (RPATH or RUNPATH) serves the libraries that its owner links and those that it opens with dlopen. An RPATH
also serves the binaries that are loaded below its owner, unless they have a RUNPATH. These are its "users".

A `File` is an installed binary, and its `mentions` are the names of libraries among its strings. The "baseline" is a
simulated import with the newest dependencies, in which a `Link` is one needed library with the file that was loaded for
it. A `Finding` is one reported fault, and its `remedies` are the edits that `cuwheel patch` would make.

An "entry" is one folder of a search path. The baseline's `site` holds the installed files, and a file's `member` is its
path in its wheel. "Stubs" are the libraries of a CUDA toolkit that serve only for linking.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.catalog import frameworks, libraries, platforms
from cuwheel.loader.glibc import ORIGIN_PATTERN
from cuwheel.loader.records import LoadedBinary
from cuwheel.loader.simulation import LoadSimulation
from cuwheel.loader.site import File
from cuwheel.results import Finding
from cuwheel.results.fixes import DropPaths

_DLOPEN_FUNCTIONS = frozenset({"dlopen", "dlmopen"})
# CUDA's runtime, which most binaries link statically, names these parts of the driver.
_PART_OF_DRIVER = re.compile(r"libcuda\.so|libcudadebugger\.|libnvidia-|libnvcu")


def calls_dlopen(file: File) -> bool:
    """Return whether a binary can open libraries at run time. It may compute their names, so they can be any."""
    return any(not _DLOPEN_FUNCTIONS.isdisjoint(imports.names) for imports in file.binary.imports)


def binaries_using_search_path(owner: File, simulation: LoadSimulation) -> list[LoadedBinary]:
    """Return the binaries that search along a file's path when it is loaded first, starting with the file itself."""
    process = simulation.new_process(binds_symbols=False)
    process.open(owner)
    itself, *below = process.loaded.values()
    if owner.binary.runpath is not None:
        return [itself]
    return [itself, *(loaded for loaded in below if loaded.file.binary.runpath is None)]


def keep_entries_in_use(findings: Iterable[Finding], context: EnvironmentContext) -> Iterator[Finding]:
    """Take the entries that something may use out of each finding's fix, and say in the finding why they stay.

    This is for entries that lead outside the installed packages, where nothing is known of what lies there.
    """
    files = {file.member: file for file in context.baseline.site.own}
    for finding in findings:
        match finding.remedies:
            case (DropPaths(binary=member, entries=entries),):
                yield _limit_fix(finding, files[member], entries, context)
            case _:
                yield finding


def _limit_fix(finding: Finding, file: File, entries: tuple[str, ...], context: EnvironmentContext) -> Finding:
    to_stubs = tuple(entry for entry in entries if "stubs" in entry.split("/"))  # loading a stub never works
    if to_stubs == entries:
        return finding
    purpose = next(_list_possible_uses(file, entries, context), None)
    if purpose is None:
        return finding
    return replace(
        finding,
        message=f"{finding.message} cuwheel patch keeps them as long as {purpose} may be found only there.",
        fix="depend on what it loads from there; if that is nothing, remove them with cuwheel patch --set-rpath",
        remedies=(DropPaths(file.member, to_stubs),) if to_stubs else (),
    )


def _list_possible_uses(file: File, entries: tuple[str, ...], context: EnvironmentContext) -> Iterator[str]:
    """Yield each library that a user of the search path wants, and may find only through one of these entries."""
    simulation = context.baseline
    absent_without_extras = context.environment.only_for_extras
    users = binaries_using_search_path(file, simulation)
    user_files = {user.file for user in users}
    for link in simulation.links:
        if link.importer.file in user_files:
            # `path_owner` is the binary whose search path led to the library, and `path_entry` the entry that did.
            is_found_through_entry = link.found and link.found.path_owner is file and link.found.path_entry in entries
            may_be_absent = link.provider and link.provider.file.package in absent_without_extras
            if link.found is None or is_found_through_entry or may_be_absent:
                yield link.name

    if all(ORIGIN_PATTERN.match(entry) and "/nvidia/" in entry for entry in entries):
        return  # outside site-packages no package makes such a folder, so these have one `..` too many
    for user in users:
        if calls_dlopen(user.file) and not _is_from_nvidia_or_framework(user.file, simulation):
            names = [name for name in user.file.binary.mentions if not _PART_OF_DRIVER.match(name)]
            yield from (name for name in names if not platforms.is_system(name))
            opens_only_the_driver = user.file.binary.mentions and not names
            if not opens_only_the_driver:
                yield "a library that it opens by a computed name"


def _is_from_nvidia_or_framework(file: File, simulation: LoadSimulation) -> bool:
    """Return whether a file is NVIDIA's or a framework's, such as torch's, which counts on no other wheel's path."""
    if simulation.site.is_own(file):
        return False
    is_of_framework = any(framework.package == file.package for framework in frameworks.known_frameworks())
    # `component_of` gives the part of CUDA that a package holds, or None if the package is not NVIDIA's.
    return is_of_framework or libraries.component_of(file.package) is not None
