"""Search a package's releases with few downloads. Every sequence of releases here has the oldest first.

A `Release` is one version of a package, as a wheel on the index. The `Resolver` lists releases, and the `WheelStore`
fetches their file lists. A library's `component` is the part of CUDA that it belongs to, which has a package for each
CUDA major version.
"""

import bisect
from collections.abc import Callable, Collection, Sequence

from cuwheel.catalog import libraries
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore


def find_first_working(releases: Sequence[Release], works: Callable[[Release], bool]) -> Release | None:
    """Return the oldest release that works. It bisects, so it assumes that all later releases work too."""
    if not releases:
        return None
    if works(releases[0]):  # the oldest is tried first, because most wheels use nothing new
        return releases[0]
    position = bisect.bisect_left(releases, True, lo=1, key=works)
    if position == len(releases):
        return None
    return releases[position]


def releases_with_libraries(
    releases: Sequence[Release], names: Collection[str], store: WheelStore
) -> Sequence[Release]:
    """Drop the releases before the first that has all the library files in `names`. Only file lists are read."""

    def has_libraries(release: Release) -> bool:
        listing = store.listing_or_download(release)
        return {member.rpartition("/")[2] for member in listing.libraries}.issuperset(names)

    first = find_first_working(releases, has_libraries)
    if first is None:
        return []
    return releases[releases.index(first) :]


def find_oldest_with_library(name: str, current: Release | None, resolver: Resolver) -> Release | None:
    """Return the oldest release, before `current`, that has NVIDIA's library of this file name.

    Some file names are the same in CUDA 11 and 12, say, so the release may be of the package for an earlier CUDA.
    """
    library = libraries.identify(name)
    assert library is not None
    packages = [library.component.package(major) for major in sorted(library.majors)]
    if current:
        packages.append(current.name)
    for package in dict.fromkeys(packages):
        older = [release for release in resolver.releases(package) if not _is_at_least(release, current)]
        if with_library := releases_with_libraries(older, [name], resolver.store):
            return with_library[0]
    return None


def _is_at_least(release: Release, current: Release | None) -> bool:
    """Return whether a release is `current`, or a later one of the same package."""
    return current is not None and release.name == current.name and release.version >= current.version
