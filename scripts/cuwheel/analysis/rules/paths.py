"""Search paths that are dangerous, or that nothing uses."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.analysis.messages import PATCH
from cuwheel.catalog import libraries
from cuwheel.loader.glibc import ORIGIN, expand
from cuwheel.loader.process import Link, Process
from cuwheel.loader.site import SITE_PACKAGES, File, Site, place
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import DropPaths
from cuwheel.util.text import abbreviated


def unsafe_rpath(subject: WheelContext) -> Iterator[Finding]:
    for file in subject.alone.own:
        dangers: dict[str, list[str]] = {}
        for entry in dict.fromkeys(file.binary.search_path):
            if danger := _danger(entry, file, subject.alone):
                dangers.setdefault(danger, []).append(entry)
        if dangers:
            listed = "; ".join(
                f"{len(entries)} {danger} ({abbreviated([e or repr(e) for e in entries], 2)})"
                for danger, entries in dangers.items()
            )
            message = (
                "A library that is not the declared one can be loaded through these entries of its search path:"
                f" {listed}."
            )
            drop = DropPaths(file.member, tuple(entry for entries in dangers.values() for entry in entries))
            yield Finding("unsafe-rpath", Severity.WARNING, file.member, None, message, PATCH, remedies=(drop,))


def _danger(entry: str, file: File, site: Site) -> str | None:
    if "stubs" in entry.split("/"):
        return "to a stubs folder"
    if entry.startswith("/"):
        return "absolute"
    if not ORIGIN.match(entry):
        return "relative to the working directory"
    folder = _folder(entry, file)
    if f"{folder}/".startswith(f"{SITE_PACKAGES}/"):
        return None
    own = any(other.folder == folder for other in site.own)  # a .data folder installs outside site-packages
    return None if own else "outside site-packages"


def _folder(entry: str, file: File) -> str:
    return posixpath.normpath(expand(entry, file))


def needless_rpath(study: EnvironmentContext) -> Iterator[Finding]:
    contents: dict[str, list[str]] = {}
    for listing in study.environment.listings.values():
        for folder, _, name in (place(member).rpartition("/") for member in listing.libraries):
            contents.setdefault(folder, []).append(name)
    passing: dict[File, list[Link]] = {}  # the links that each file is on the way to
    for link in study.baseline.links:
        for step in link.importer.chain:
            passing.setdefault(step.file, []).append(link)
    for file in study.baseline.site.own:
        entries = [
            e
            for e in dict.fromkeys(file.binary.search_path)
            if ORIGIN.match(e) and "/nvidia/" in f"{_folder(e, file)}/"
        ]
        entries = [entry for entry in entries if _folder(entry, file) != file.folder]
        if not entries:
            continue
        process = study.baseline.new_process(binds=False)
        process.open(file)
        alone = [link for links in process.links.values() for link in links]
        used = _used(process, file, [*alone, *passing.get(file, ())])
        opened = _opened_through(process, file)
        spare = [e for e in entries if e not in used and not _may_serve(_folder(e, file), contents, opened, file)]
        if spare:
            message = f"Nothing that it loads uses {len(spare)} of its CUDA search paths: {abbreviated(spare, 2)}."
            yield Finding(
                "needless-rpath",
                Severity.NOTE,
                file.member,
                None,
                message,
                PATCH,
                remedies=(DropPaths(file.member, tuple(spare)),),
            )


def _used(process: Process, file: File, links: list[Link]) -> set[str]:
    """The entries that lead to a needed library, or would if it were not loaded already."""
    through = (link for link in links if link.provider and any(step.file is file for step in link.importer.chain))
    found = (process.search(link.name, link.importer) for link in through)
    return {one.entry for one in found if one and one.owner is file}


def _opened_through(process: Process, file: File) -> set[str]:
    """The names, up to `.so`, that dlopen may look for along this binary's search path."""
    heirs = [
        loaded.file
        for loaded in process.loaded.values()
        if file.binary.runpath is None and loaded.file.binary.runpath is None
        if not (
            loaded.file.package == file.package and set(loaded.file.binary.search_path) >= set(file.binary.search_path)
        )
    ]
    return {name.partition(".so")[0] for opener in (file, *heirs) for name in opener.binary.mentions}


def _may_serve(folder: str, contents: dict[str, list[str]], opened: set[str], file: File) -> bool:
    """Whether a run-time dlopen may rely on a folder, or it may hold a needed library in another environment."""
    if not folder.startswith(SITE_PACKAGES):
        return False
    if folder in contents:
        patterns = [re.sub(r"%\w", "*", name) for name in opened]  # lib%s.so may be anything
        return any(fnmatch.filter((name.partition(".so")[0] for name in contents[folder]), one) for one in patterns)
    wanted = filter(None, map(libraries.identify, (*file.binary.needs, *(f"{name}.so" for name in opened))))
    parts = folder.replace("_", "-").split("/")
    return any(
        library.component.base.removeprefix("nvidia-") in parts or libraries.labelled_major(parts[-2])
        for library in wanted
    )
