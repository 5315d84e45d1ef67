"""CUDA releases, the drivers that go with them, and the versions of NVIDIA's packages in each.

A release is a major and a minor, such as 12.6. A driver is named by its branch, such as 535, and a floor is the oldest
branch that can do something. The data is in data/releases.yml. PTX is intermediate GPU code, which the driver compiles;
`isa` is the version of its format.

A component is what one of NVIDIA's packages holds, such as cuBLAS. It is an `addon` if it is released apart from the
toolkit, as cuDNN is. Its `sonames` pair each CUDA major with the number in its SONAME, or are empty if those are equal.
"""

import functools
import re
from typing import Any

from cuwheel.catalog.libraries import FIRST_MAJOR_WITHOUT_SUFFIX, component_of, labelled_major
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import major_minor, version_starts_with, version_tuple
from cuwheel.errors import InputError

_OLDEST_BRANCH = 400  # a smaller number is taken for a CUDA version
_DRIVER_VERSION = re.compile(r"[rRvV]?(?P<version>\d+(\.\d+)*)")


def known_releases() -> list[str]:
    """Return the CUDA releases of the table, oldest first."""
    return list(_entries())


def driver_branches() -> list[int]:
    """Return the branches that came with the known releases, oldest first."""
    return sorted({entry["driver"] for entry in _entries().values() if "driver" in entry})


def major_floor(major: int) -> int:
    """Return the oldest driver that runs a CUDA major's machine code, or 0 for a major too old to be known."""
    floors = load_table("releases")["floors"]
    if major > max(floors):
        return _unknown_newer_branch()
    return int(floors.get(major, 0))


def zstd_floor() -> int:
    """Return the oldest driver that reads device code which is compressed with Zstandard."""
    return int(load_table("releases")["zstd_driver"])


@functools.cache
def ptx_floor(isa: str) -> int:
    """Return the oldest driver that compiles PTX of this version, such as 8.5."""
    for entry in _entries().values():
        if "driver" in entry and version_tuple(entry["ptx"]) >= version_tuple(isa):
            return int(entry["driver"])
    return _unknown_newer_branch()


def driver_function_floor(symbol: str) -> int:
    """Return the oldest driver that has a function of its API, or 0 if all have it or it is not known."""
    # These suffixes mark a function's form for the per-thread default stream, which is as old as the plain one.
    return _driver_function_floors().get(symbol.removesuffix("_ptsz").removesuffix("_ptds"), 0)


@functools.cache
def _driver_function_floors() -> dict[str, int]:
    floors = {}
    for release, names in load_table("driver-functions").items():
        branch = _entries().get(release, {}).get("driver") or _unknown_newer_branch()
        floors.update(dict.fromkeys(names.split(), branch))
    return floors


def describe_driver(floor: int) -> str:
    """Return a floor in words, such as `driver 535`."""
    if floor == _unknown_newer_branch():
        return f"a driver newer than {floor - 1}"
    return f"driver {floor}"


def cuda_of_driver(branch: int) -> str:
    """Return the oldest release whose own driver is at least this branch: `12.2` for 535."""
    for release, entry in _entries().items():
        if entry.get("driver", branch) >= branch:
            return release
    return known_releases()[-1]


def parse_driver(text: str) -> int:
    """Return the branch for `535`, `R535`, `535.104.05`, or the CUDA version that nvidia-smi shows, such as `12.2`."""
    if match := _DRIVER_VERSION.fullmatch(text.strip()):
        first_number = version_tuple(match["version"])[0]
        if first_number >= _OLDEST_BRANCH:
            return first_number
        if branch := _entries().get(_as_release(match["version"]), {}).get("driver"):
            return int(branch)
    raise InputError(f"{text!r} is not a driver version; give one such as 535 or 535.104.05, or its CUDA, such as 12.2")


def release_of_ptx(isa: str) -> str:
    """Return the first release whose nvcc writes PTX of this version, or an empty string."""
    for release, entry in _entries().items():
        if entry["ptx"] == isa:
            return release
    return ""


def package_major(package: str, version: str) -> int | None:
    """Return the CUDA major that a version of one of NVIDIA's packages belongs to, or None for another package."""
    component = component_of(package)
    if component is None:
        return None
    if major := labelled_major(package):
        return major
    # A package whose name has no major is from CUDA 13 or later. Its version starts with its SONAME's number.
    first_number = version_tuple(version)[0]
    for major, soname_number in reversed(component.sonames):
        if soname_number == first_number and major >= FIRST_MAJOR_WITHOUT_SUFFIX:
            return major
    return max(first_number, FIRST_MAJOR_WITHOUT_SUFFIX)


def release_of(package: str, version: str) -> str:
    """Return the release that shipped this version of a toolkit's package, or an empty string for another package."""
    component = component_of(package)
    major = package_major(package, version)
    if component is None or component.addon or major is None:
        return ""
    versions = first_versions(component.name, major)
    if not versions:  # the package has CUDA's own version numbers
        return _as_release(version) if version_tuple(version)[0] == major else ""
    for release, first in reversed(versions.items()):
        if version_tuple(first) <= version_tuple(version):
            return release
    return next(iter(versions))


def first_version(package: str, release: str) -> str:
    """Return the version of a toolkit's package in a release, or in the nearest before it. It is empty if unknown."""
    component = component_of(package)
    if component is None or component.addon:
        return ""
    versions = first_versions(component.name, version_tuple(release)[0])
    if not versions and not component.sonames:  # the package has CUDA's own version numbers
        return release
    for known_release, first in reversed(versions.items()):
        if version_tuple(known_release) <= version_tuple(release):
            return first
    return ""


def first_versions(component: str, major: int) -> dict[str, str]:
    """Return a component's first version in each release of a major. It is empty if its versions equal CUDA's."""
    versions = {}
    for release, entry in _entries().items():
        if version_tuple(release)[0] == major and component in entry.get("libraries", {}):
            versions[release] = entry["libraries"][component]
    return versions


def _entries() -> dict[str, Any]:
    entries: dict[str, Any] = load_table("releases")["releases"]
    return entries


def _unknown_newer_branch() -> int:
    """Return the number that stands for some driver newer than all that the table has."""
    return driver_branches()[-1] + 1


def _as_release(version: str) -> str:
    """Return `12.6` for `12.6.77`, and `12.0` for `12`."""
    return major_minor(f"{version}.0")


def newest_release_within(cuda: str) -> str:
    """Return the newest known release that a version covers: `12.9` for `12`, and `12.6` for `12.6.3`.

    `latest` covers them all. A version that the catalog lacks gives its own major and minor, so 14 gives 14.0.
    """
    major_and_minor = major_minor(cuda)
    covered = [release for release in known_releases() if version_starts_with(release, major_and_minor)]
    if covered:
        return max(covered, key=version_tuple)
    if "." in major_and_minor:
        return major_and_minor
    return f"{major_and_minor}.0"
