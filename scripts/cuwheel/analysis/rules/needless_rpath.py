"""The rule `needless-rpath`: an entry of a binary's RPATH or RUNPATH leads into NVIDIA's packages, and is never used.

A "link" is one library that a binary (its "importer") needs, with the file (its "provider") that was loaded for it.
An RPATH also serves the binaries that are loaded below its owner, so their links count too.

The links come from the "baseline", a simulated import with the newest dependencies. A library's "stem" is its file name
up to `.so`.

A `File` is an installed binary, and `site.own` lists the wheel's. A `Process` is a simulated process, in which a
binary's `chain` is the binaries that led to it, itself included. A search result's `path_owner` and `path_entry` say
whose search path found the library, and which entry of it. `DropPaths` is the edit with which `cuwheel patch` removes
entries.
"""

import fnmatch
import posixpath
import re
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.messages import PATCH
from cuwheel.analysis.rule import Rule
from cuwheel.catalog import libraries
from cuwheel.deps.environment import Environment
from cuwheel.loader.glibc import ORIGIN, expand_origin
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Link
from cuwheel.loader.site import SITE_PACKAGES, File, install_location
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import DropPaths
from cuwheel.util.text import abbreviated

_PRINTF_PLACEHOLDER = re.compile(r"%\w")


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each of the wheel's binaries that has unused entries. This is not repeated for each extra."""
    simulation = context.baseline
    library_stems_by_folder = _list_dependency_libraries(context.environment)
    links_below: dict[File, list[Link]] = {}
    for link in simulation.links:
        for ancestor in link.importer.chain:
            links_below.setdefault(ancestor.file, []).append(link)

    for file in simulation.site.own:
        folder_by_entry = _find_entries_into_nvidia(file)
        if not folder_by_entry:
            continue
        # The file may also be loaded first, when nothing else has brought in what it needs.
        process = simulation.new_process(binds_symbols=False)
        process.open(file)
        links_when_first = [link for links in process.links.values() for link in links]
        used_entries = _find_used_entries(file, process, [*links_when_first, *links_below.get(file, ())])
        dlopened_stems = _find_dlopened_stems(file, process)

        needless = []
        for entry, folder in folder_by_entry.items():
            if entry not in used_entries and not _may_be_of_use(folder, file, dlopened_stems, library_stems_by_folder):
                needless.append(entry)
        if needless:
            message = (
                f"Nothing that it loads uses {len(needless)} of its CUDA search paths: {abbreviated(needless, 2)}."
            )
            drop_entries = DropPaths(file.member, tuple(needless))
            yield RULE.make_finding(Severity.NOTE, message, fix=PATCH, binary=file.member, auto_fixes=[drop_entries])


def _stem(library_name: str) -> str:
    """Return `libcublas` for `libcublas.so.12`."""
    return library_name.partition(".so")[0]


def _list_dependency_libraries(environment: Environment) -> dict[str, list[str]]:
    """Return the stems of the dependencies' libraries, by the folder that they are installed in."""
    stems_by_folder: dict[str, list[str]] = {}
    for listing in environment.listings.values():
        for member in listing.libraries:
            folder, _, name = install_location(member).rpartition("/")
            stems_by_folder.setdefault(folder, []).append(_stem(name))
    return stems_by_folder


def _find_entries_into_nvidia(file: File) -> dict[str, str]:
    """Return the entries of a file's search path that lead to another folder under `nvidia`, with that folder."""
    folder_by_entry = {}
    for entry in filter(ORIGIN.match, file.binary.search_path):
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


def _find_dlopened_stems(file: File, process: Process) -> set[str]:
    """Return the stems of the libraries that dlopen may look for along a file's search path."""
    # The binaries whose dlopen calls use the file's search path.
    openers = [file, *(loaded.file for loaded in process.loaded.values() if _relies_on_rpath_of(file, loaded.file))]
    # `mentions`: library names among its strings.
    return {_stem(name) for opener in openers for name in opener.binary.mentions}


def _relies_on_rpath_of(ancestor: File, descendant: File) -> bool:
    """Return whether a binary inherits its ancestor's RPATH, and does not have all the same entries itself."""
    if ancestor.binary.runpath is not None or descendant.binary.runpath is not None:
        return False
    has_same_entries = set(descendant.binary.search_path) >= set(ancestor.binary.search_path)
    return not (descendant.package == ancestor.package and has_same_entries)


def _may_be_of_use(
    folder: str, file: File, dlopened_stems: set[str], library_stems_by_folder: dict[str, list[str]]
) -> bool:
    """Return whether a dlopen may rely on a folder, or it may hold a needed library in another environment."""
    if not folder.startswith(SITE_PACKAGES):
        return False
    if folder in library_stems_by_folder:
        patterns = [_PRINTF_PLACEHOLDER.sub("*", stem) for stem in dlopened_stems]  # lib%s.so may be anything
        return any(fnmatch.filter(library_stems_by_folder[folder], pattern) for pattern in patterns)

    # No dependency installs into the folder, so judge by its name. nvidia/cublas/lib is for cuBLAS, and nvidia/cu13/lib
    # is for any library of CUDA 13.
    folder_names = folder.replace("_", "-").split("/")
    is_for_whole_major = bool(libraries.labelled_major(folder_names[-2]))
    wanted_names = [*file.binary.needs, *(f"{stem}.so" for stem in dlopened_stems)]
    for library in filter(None, map(libraries.identify, wanted_names)):
        if is_for_whole_major or library.component.base_package.removeprefix("nvidia-") in folder_names:
            return True
    return False


RULE = Rule(name="needless-rpath", summary="A CUDA search path is never used.", check_plain_install=check_plain_install)
