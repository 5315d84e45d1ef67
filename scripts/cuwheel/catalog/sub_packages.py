"""Turn the package names of NVIDIA's installers, which Jimver/cuda-toolkit calls sub-packages, into components.

A component is one part of a toolkit that cuwheel installs, such as cublas. Most packages are a component under another
spelling, such as `libcublas-dev`, and are passed on as they are spelt. The others are listed in data/sub-packages.yml:
each is refused, is ignored, or is a metapackage that stands for other components.
"""

import fnmatch
from collections.abc import Iterable
from dataclasses import dataclass, field

from cuwheel.catalog.components import canonical_component
from cuwheel.catalog.tables import load_table
from cuwheel.errors import InputError


@dataclass
class SubPackageSelection:
    """What becomes of a list of packages."""

    components: list[str] = field(default_factory=list)  # those to install
    ignored: dict[str, str] = field(default_factory=dict)  # the reason, by the package's name as it was given


def select(packages: Iterable[str], system: str) -> SubPackageSelection:
    """Return what to install on `linux` or `windows`. Raise InputError for a package that the table refuses."""
    table = load_table("sub-packages")
    selection = SubPackageSelection()
    for package in packages:
        name = canonical_component(package)
        for entry in table["refused"]:
            if _matches(name, entry["names"]):
                raise InputError(f"{package} cannot be installed: {entry['reason']}")
        reason = _reason_to_ignore(name, system)
        if reason:
            selection.ignored[package] = reason
        else:
            selection.components += table["metapackages"].get(package.lower(), [package])
    return selection


def _reason_to_ignore(name: str, system: str) -> str:
    table = load_table("sub-packages")
    for entry in table["ignored"]:
        if _matches(name, entry["names"]):
            return str(entry["reason"])
    for its_system, patterns in table["only_for"].items():
        if its_system != system and _matches(name, patterns):
            return f"it is for {its_system.capitalize()} only"
    return ""


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
