"""Tell which of torch's interfaces a wheel uses, and so which versions of torch it must require."""

import enum
from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cuwheel.catalog import torch
from cuwheel.config.project_metadata import is_torch
from cuwheel.wheel.facts import WheelFacts


class TorchInterface(enum.Enum):
    """The part of torch's libraries that a wheel's binaries call."""

    NONE = enum.auto()
    STABLE = enum.auto()  # only the C functions that every later torch keeps
    CXX = enum.auto()  # changes with each minor release


def interface_used_by(wheel: WheelFacts) -> TorchInterface:
    """Return the interface that the wheel's binaries import symbols of."""
    binaries = wheel.binaries.values()
    imported: set[str] = set()
    exported: set[str] = set()
    for binary in binaries:
        for group in (*binary.imports, *binary.delayed):  # `delayed` are Windows' delay-loaded imports
            imported.update(group.names)
        for group in binary.exports:
            exported.update(group.names)
    imported -= exported  # what one binary of the wheel takes from another
    if any(map(torch.is_cxx_symbol, imported)):
        return TorchInterface.CXX
    links_torch = any(torch.is_library(name) for binary in binaries for name in binary.all_needs)
    if links_torch or any(map(torch.is_stable_symbol, imported)):
        return TorchInterface.STABLE
    return TorchInterface.NONE


def allowed_versions(interface: TorchInterface, built_against: str) -> SpecifierSet:
    """Return the torch versions that the wheel works with.

    For the C++ interface that is the minor release it was built against. The stable ABI also allows every later
    release.
    """
    version = Version(built_against)
    minor = f"{version.major}.{version.minor}"
    if interface is TorchInterface.CXX:
        return SpecifierSet(f"=={minor}.*")
    if version.is_prerelease:
        return SpecifierSet(f">={minor}.0.dev0")
    return SpecifierSet(f">={minor}")


def with_requirement(lines: Sequence[str], interface: TorchInterface, built_against: str) -> list[str]:
    """Return a wheel's requirements with torch held to the versions that it works with.

    The author's own limits stay if they are stricter and allow the torch of the build.
    """
    allowed = allowed_versions(interface, built_against)
    edited = []
    is_always_required = False
    for line in lines:
        requirement = Requirement(line)
        if not is_torch(requirement) or requirement.url:
            edited.append(line)
            continue
        if requirement.marker is None:
            is_always_required = True
        requirement.specifier = allowed & _stricter_clauses(requirement.specifier, interface, Version(built_against))
        edited.append(str(requirement))
    if not is_always_required:
        edited.append(f"{torch.PACKAGE}{allowed}")
    return edited


def _stricter_clauses(declared: SpecifierSet, interface: TorchInterface, version: Version) -> SpecifierSet:
    """Return the declared clauses that allow the build's `version`, but exclude some that the interface allows."""
    # `first` and `last` are the ends of the range that the interface allows. 999 stands for no upper limit.
    first = f"{version.major}.{version.minor}.0"
    last = "999"
    if interface is TorchInterface.CXX:
        last = f"{version.major}.{version.minor}.999"
    kept = []
    for clause in declared:
        if not clause.contains(version, prereleases=True):
            continue
        if clause.operator == "!=" or not (clause.contains(first) and clause.contains(last)):
            kept.append(str(clause))
    return SpecifierSet(",".join(kept))
