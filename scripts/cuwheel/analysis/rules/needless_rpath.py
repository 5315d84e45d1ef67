"""The rule `needless-rpath`: an entry of a binary's RPATH or RUNPATH leads into NVIDIA's packages, and is never used.

A "link" is one library that a binary (its "importer") needs, with the file (its "provider") that was loaded for it.
An RPATH also serves the binaries that are loaded below its owner, so their links count too. If any of these binaries
calls dlopen, it may compute a library's name, so no entry is known to be needless.

The links come from the "baseline", a simulated import with the newest dependencies.

A `File` is an installed binary, and `site.own` lists the wheel's. A `Process` is a simulated process, in which a
binary's `chain` is the binaries that led to it, itself included. A search result's `path_owner` and `path_entry` say
whose search path found the library, and which entry of it. `DropPaths` is the edit with which `cuwheel patch` removes
entries.

A component is one part of the CUDA toolkit, such as cublas.
"""

import posixpath
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.messages import PATCH_ADVICE
from cuwheel.analysis.rule import Rule
from cuwheel.analysis.search_path_users import binaries_using_search_path, calls_dlopen
from cuwheel.catalog import libraries, platforms
from cuwheel.loader.glibc import ORIGIN_PATTERN, expand_origin
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Link
from cuwheel.loader.site import SITE_PACKAGES, File, install_location
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import DropPaths
from cuwheel.util.text import list_first_few


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each of the wheel's binaries that has unused entries. This is not repeated for each extra."""
    simulation = context.baseline
    environment = context.environment
    dependencies_libraries = [member for listing in environment.listings.values() for member in listing.libraries]
    filled_folders = {posixpath.dirname(install_location(member)) for member in dependencies_libraries}
    links_below: dict[File, list[Link]] = {}
    for link in simulation.links:
        for ancestor in link.importer.chain:
            links_below.setdefault(ancestor.file, []).append(link)

    for file in simulation.site.own:
        folder_by_entry = _find_entries_into_nvidia(file)
        if not folder_by_entry or any(calls_dlopen(user.file) for user in binaries_using_search_path(file, simulation)):
            continue
        # The file may also be loaded first, when nothing else has brought in what it needs.
        process = simulation.new_process(binds_symbols=False)
        process.open(file)
        links_when_first = [link for links in process.links.values() for link in links]
        links = [*links_when_first, *links_below.get(file, ())]
        used_entries = _find_used_entries(file, process, links)
        lacks_a_library = any(link.found is None for link in links)

        needless = []
        for entry, folder in folder_by_entry.items():
            # An extra, another version of a dependency or a package of the user's may put a library there.
            may_get_library = (lacks_a_library or folder not in filled_folders) and _may_hold_a_need(folder, file)
            if entry not in used_entries and not may_get_library:
                needless.append(entry)
        if needless:
            message = (
                f"Nothing that it loads uses {len(needless)} of its CUDA search paths: {list_first_few(needless, 2)}."
            )
            drop_entries = DropPaths(file.member, tuple(needless))
            yield RULE.make_finding(
                Severity.NOTE, message, fix=PATCH_ADVICE, binary=file.member, auto_fixes=[drop_entries]
            )


def _find_entries_into_nvidia(file: File) -> dict[str, str]:
    """Return the entries of a file's search path that lead to another folder under `nvidia`, with that folder."""
    folder_by_entry = {}
    for entry in filter(ORIGIN_PATTERN.match, file.binary.search_path):
        folder = posixpath.normpath(expand_origin(entry, file))
        if "/nvidia/" in f"{folder}/" and folder != file.folder:
            folder_by_entry[entry] = folder
    return folder_by_entry


def _find_used_entries(file: File, process: Process, links: list[Link]) -> set[str]:
    """Return the file's entries that lead to a needed library, or would if the library were not loaded already."""
    used_entries = set()
    for link in links:
        if link.provider and any(ancestor.file is file for ancestor in link.importer.chain):
            found = process.search(link.name, link.importer)
            if found and found.path_owner is file:
                used_entries.add(found.path_entry)
    return used_entries


def _may_hold_a_need(folder: str, file: File) -> bool:
    """Return whether a folder may be for a library that a binary needs, going by their names.

    nvidia/cublas/lib is for cuBLAS, and nvidia/cu13/lib is for any library of CUDA 13. A library that the catalog
    lacks may be in any folder.
    """
    if not folder.startswith(SITE_PACKAGES):
        return False
    folder_names = folder.replace("_", "-").split("/")
    is_for_whole_major = bool(libraries.labelled_major(folder_names[-2]))  # the name before `lib`, such as cu13
    for name in file.binary.needs:
        if platforms.is_system(name):
            continue
        library = libraries.identify(name)
        if library is None or is_for_whole_major:
            return True
        # This is the name of the library's package without its -cuNN suffix, such as nvidia-cublas.
        if library.component.base_package.removeprefix("nvidia-") in folder_names:
            return True
    return False


RULE = Rule(
    name="needless-rpath",
    summary="A CUDA search path is never used.",
    explanation="""
        A binary's search path has entries for NVIDIA's folders that neither it nor anything that it loads uses. If any
        of those binaries calls `dlopen`, every entry counts as used.
    """,
    severity="A note.",
    fix="`cuwheel patch` removes the entries.",
    check_plain_install=check_plain_install,
)
