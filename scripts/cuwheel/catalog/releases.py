"""CUDA releases, and the drivers that go with them."""

import functools
import re

from cuwheel.catalog.libraries import FIRST_WITHOUT_SUFFIX, component_of, labelled_major
from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import numbers
from cuwheel.errors import InputError

_OLDEST_BRANCH = 400


def known() -> list[str]:
    """Return the CUDA releases of the table, such as 12.6, oldest first."""
    return list(table("releases")["releases"])


def driver_branches() -> list[int]:
    return sorted({entry["driver"] for entry in table("releases")["releases"].values() if "driver" in entry})


def _beyond_the_table() -> int:
    return driver_branches()[-1] + 1


def major_floor(major: int) -> int:
    floors = table("releases")["floors"]
    return int(floors.get(major, _beyond_the_table() if major > max(floors) else 0))


def zstd_floor() -> int:
    return int(table("releases")["zstd_driver"])


@functools.cache
def ptx_floor(isa: str) -> int:
    """The first driver that compiles PTX of this version."""
    entries = table("releases")["releases"].values()
    fitting = (entry["driver"] for entry in entries if "driver" in entry and numbers(entry["ptx"]) >= numbers(isa))
    return int(next(fitting, _beyond_the_table()))


def release_of_ptx(isa: str) -> str:
    entries = table("releases")["releases"].items()
    return str(next((release for release, entry in entries if entry["ptx"] == isa), ""))


def parse_driver(text: str) -> int:
    """The branch for `535`, `R535`, `535.104.05`, or the CUDA version that nvidia-smi shows, such as `12.2`."""
    match = re.fullmatch(r"[rRvV]?((\d+)(\.\d+)*)", text.strip())
    if match and int(match[2]) >= _OLDEST_BRANCH:
        return int(match[2])
    release = ".".join(map(str, (*numbers(match[1]), 0)[:2])) if match else ""
    if branch := table("releases")["releases"].get(release, {}).get("driver"):
        return int(branch)
    raise InputError(f"{text!r} is not a driver version; give one such as 535 or 535.104.05, or its CUDA, such as 12.2")


def package_major(package: str, version: str) -> int | None:
    """The CUDA major that one of NVIDIA's packages belongs to."""
    component = component_of(package)
    if component is None:
        return None
    if major := labelled_major(package):
        return major
    first = numbers(version)[0]
    by_soname = [major for major, soname in component.sonames if soname == first and major >= FIRST_WITHOUT_SUFFIX]
    return by_soname[-1] if by_soname else first if first >= FIRST_WITHOUT_SUFFIX else FIRST_WITHOUT_SUFFIX


def release_of(package: str, version: str) -> str:
    """The CUDA release, as `12.4`, that shipped this version of a toolkit package. Empty for other packages."""
    component, major = component_of(package), package_major(package, version)
    if component is None or component.addon or major is None:
        return ""
    firsts = first_versions(component.name, major)
    if not firsts:
        return ".".join(map(str, (*numbers(version), 0)[:2])) if numbers(version)[0] == major else ""
    reached = [release for release, first in firsts.items() if numbers(first) <= numbers(version)]
    return reached[-1] if reached else next(iter(firsts))


def first_version(package: str, release: str) -> str:
    """The version of a toolkit package that came with a CUDA release, or the nearest before it. Empty if unknown."""
    component = component_of(package)
    if component is None or component.addon:
        return ""
    firsts = first_versions(component.name, numbers(release)[0])
    if not firsts:
        return "" if component.sonames else release
    return next((first for known, first in reversed(firsts.items()) if numbers(known) <= numbers(release)), "")


def first_versions(component: str, major: int) -> dict[str, str]:
    """By release of a major: the version of a component that came with it. Empty if it is numbered as CUDA is."""
    return {
        release: entry["libraries"][component]
        for release, entry in table("releases")["releases"].items()
        if numbers(release)[0] == major and component in entry.get("libraries", {})
    }


def describe_driver(floor: int) -> str:
    return f"a driver newer than {floor - 1}" if floor == _beyond_the_table() else f"driver {floor}"
