"""Faults of names, metadata and file lists."""

import itertools
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from cuwheel.analysis import majors
from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.catalog import libraries
from cuwheel.loader import variants
from cuwheel.results import Finding, Severity
from cuwheel.util.text import abbreviated
from cuwheel.wheel.listing import Listing, installed_path


def mislabelled_major(subject: WheelContext) -> Iterator[Finding]:
    listing = subject.wheel.listing
    label = libraries.labelled_major(listing.name) or libraries.labelled_major(listing.version.local or "")
    for group in variants.grouped(subject.alone.own) if label else ():
        linked = [majors.linked_majors(file.binary) for file in group]
        if all(needed and label not in needed for needed in linked):
            message = f"The wheel's name says CUDA {label}, and this binary is linked with CUDA {min(linked[0])}."
            yield Finding(
                "mixed-cuda-majors", Severity.ERROR, group[0].member, None, message, "correct the name or the build"
            )


def file_collision(study: EnvironmentContext) -> Iterator[Finding]:
    """Between two dependencies only code counts: NVIDIA's wheels overwrite each other's build notes."""
    root = study.subject.wheel.listing
    listings, fold = [root, *study.environment.listings.values()], str.lower if study.subject.target.windows else str
    paths = {listing.name: {fold(path): path for path in listing.installed} for listing in listings}
    for first, second in itertools.combinations(listings, 2):
        ours, theirs = paths[first.name], paths[second.name]
        clashes = [
            path
            for path, other in sorted((ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
            if first.installed[path] != second.installed[other]
            if path.endswith(".py")
            or path in map(installed_path, first.libraries)
            or (first is root and "/.metadata/" not in path)
        ]
        if clashes:
            clashes.sort(key=lambda path: ".so" not in path and not path.lower().endswith(".dll"))
            message = (
                f"{first.name} and {second.name} install different files at {abbreviated(clashes, 2)}."
                " Whichever is installed last wins."
            )
            name = clashes[0].rpartition("/")[2]
            yield Finding("file-collision", Severity.ERROR, clashes[0], name, message, "depend on only one of them")


def metadata_differs(listing: Listing, others: Sequence[Listing]) -> Iterator[Finding]:
    for other in others:
        if (other.name, other.version) == (listing.name, listing.version) and (
            differing := _declared(listing) ^ _declared(other)
        ):
            message = (
                f"{other.filename} declares other requirements: {abbreviated(sorted(differing))}."
                " Lock tools read one wheel"
                " of a release, so users of the other get the wrong dependencies."
            )
            yield Finding(
                "metadata-differs",
                Severity.WARNING,
                None,
                None,
                message,
                "declare the same in every wheel, with environment markers",
            )
            return


def _declared(listing: Listing) -> set[str]:
    return {canonicalize_name(r.name) + str(r)[len(r.name) :] for r in listing.requirements}
