"""Search a package's releases with few downloads."""

import bisect
from collections.abc import Callable, Collection, Sequence

from cuwheel.catalog import libraries
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore


def first_working(releases: Sequence[Release], works: Callable[[Release], bool]) -> Release | None:
    """The oldest release that works, given that all after it do too.

    The oldest is tried first, because most wheels use nothing new.
    """
    if not releases or works(releases[0]):
        return releases[0] if releases else None
    at = bisect.bisect_left(releases, True, 1, key=works)
    return releases[at] if at < len(releases) else None


def holding(releases: Sequence[Release], names: Collection[str], store: WheelStore) -> Sequence[Release]:
    """The releases from the first that has files of all these names. File lists are enough to tell."""

    def holds(release: Release) -> bool:
        listing = store.listing(release) or store.facts(release).listing
        return {member.rpartition("/")[2] for member in listing.libraries}.issuperset(names)

    first = first_working(releases, holds)
    return releases[releases.index(first) :] if first else []


def oldest_with(name: str, current: Release | None, resolver: Resolver) -> Release | None:
    """The oldest release, before `current`, that has one of NVIDIA's libraries. It may be of an earlier CUDA major."""
    library = libraries.identify(name)
    assert library is not None
    packages = [library.component.package(major) for major in sorted(library.majors)]
    for package in dict.fromkeys([*packages, *([current.name] if current else [])]):
        older = [
            r
            for r in resolver.releases(package)
            if not (current and r.name == current.name and r.version >= current.version)
        ]
        if found := holding(older, [name], resolver.store):
            return found[0]
    return None
