"""The older software that a user may have: a global CUDA, and the lowest versions that the wheel allows."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.analysis import release_search, torch_only
from cuwheel.catalog import libraries, releases
from cuwheel.deps.resolver import Resolver, unmarked
from cuwheel.host.loading import Package
from cuwheel.results import Mapped
from cuwheel.storage.files import rename


@dataclass(frozen=True)
class Planted:
    pins: list[str]
    variables: dict[str, str]  # those that put them first
    place: str  # in words


def plant(package: Package, mapped: Sequence[Mapped], folder: Path) -> Planted:
    """Install the oldest release of each NVIDIA package in use, as a global CUDA."""
    installation = package.installation
    resolver = Resolver(installation.store, installation.target)
    only_for_torch = torch_only.packages(package.facts, installation.releases)
    oldest = {
        release_search.oldest_with(one.name, installation.releases[one.package], resolver)
        for one in {one.package: one for one in reversed(mapped)}.values()
        if one.package and libraries.component_of(one.package) and one.package not in only_for_torch
    }
    pins = sorted(f"{release.name}=={release.version}" for release in oldest if release)
    if pins:
        package.sandbox.install(pins, "--no-deps", "--target", str(folder), constrained=False)
    if sys.platform == "win32":
        return Planted(pins, _as_installed(folder.resolve(), package.sandbox.env), "on PATH and at CUDA_PATH")
    folders = sorted({str(path.parent) for path in folder.resolve().rglob("lib*.so*")})
    path = os.pathsep.join(filter(None, [*folders, package.sandbox.env.get("LD_LIBRARY_PATH")]))
    return Planted(pins, {"LD_LIBRARY_PATH": path}, "on LD_LIBRARY_PATH")


def _as_installed(root: Path, env: Mapping[str, str]) -> dict[str, str]:
    """As NVIDIA's installer leaves it. Packages look in `bin` under CUDA_PATH, and from CUDA 13 on in `bin/x64`."""
    programs = root / "bin"
    for path in list(root.rglob("*.dll")):
        folder = programs / "x64" if "x86_64" in path.relative_to(root).parts else programs
        folder.mkdir(parents=True, exist_ok=True)
        rename(path, folder / path.name)
    search = os.pathsep.join([str(programs), str(programs / "x64"), env["PATH"]])
    return {"PATH": search, "CUDA_PATH": str(root), "CUDA_HOME": str(root)}


def lowest_requirements(package: Package, mapped: Sequence[Mapped]) -> list[str]:
    """What to install at its lowest: the wheel's requirements that have a floor, and the packages whose CUDA it loads.

    Without a floor, the lowest NumPy that has a wheel says nothing of the package.
    """
    installation, providers = package.installation, {one.package for one in mapped} - {None, package.name}
    providers -= torch_only.packages(package.facts, installation.releases)
    direct = [
        unmarked(one)
        for parent, one in installation.requirements(package.name, package.extras)
        if parent == package.name and canonicalize_name(one.name) != package.name and _has_floor(one)
    ]
    resolver = Resolver(installation.store, installation.target)
    for name in sorted(name for name in providers if name and libraries.component_of(name)):
        major = releases.package_major(name, str(installation.releases[name].version))
        same = (
            one
            for one in resolver.releases(name)
            if one.version.major and releases.package_major(name, str(one.version)) == major
        )
        direct += [f"{name}>={first.version}" for first in [next(same, None)] if first]
    return direct


def _has_floor(requirement: Requirement) -> bool:
    return any(clause.operator in (">=", ">", "~=", "==") for clause in requirement.specifier)
