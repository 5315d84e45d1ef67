"""Choose a build of torch: a version, compiled for one CUDA release (such as 12.6) or for the CPU.

The package index, usually PyPI, has one build of each version. PyTorch's own index has a sub-index for each CUDA
release, and is asked only if PyPI's build does not fit. Its wheels have a label, a local version such as +cu126. The
class `Release` is not a CUDA release: it describes one wheel file.

A `Target` is a platform and a Python. Its `rank` of a wheel is None if the wheel cannot be installed there. The
`WheelStore` downloads wheels, and caches the "listing" of each: its file names and requirements.

A MachineError here says that an index cannot be asked or is of no use, which is no fault of the user's settings.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cuwheel.catalog import libraries, releases, torch
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import major_minor, parse_torch, version_tuple
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.remote.http import RequestRefusedError
from cuwheel.remote.index import IndexReader
from cuwheel.remote.sources import PackageSources
from cuwheel.remote.urls import local_path
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)
_FORBIDDEN = 403  # how PyTorch's index answers for a page that it lacks
_PLATFORM_WITH_CUDA = "linux_x86_64"  # PyPI's builds for Windows have no CUDA


@dataclass(frozen=True)
class TorchBuild:
    """One version of torch, built for one CUDA release or for the CPU."""

    version: str  # as its wheel has it: 2.9.1, or 2.9.1+cu126
    cuda: str  # such as 12.6; empty for a CPU build
    index: str = ""  # the URL of PyTorch's sub-index that has it; empty if the package index has it
    libraries: frozenset[str] = frozenset()  # the file names of the libraries in its wheel

    def __str__(self) -> str:
        kind = f"CUDA {self.cuda}" if self.cuda else "the CPU"
        origin = f", from {self.index}" if self.index else ""
        return f"torch {self.version} for {kind}{origin}"

    @property
    def minor(self) -> str:
        """Return its version's first two numbers, such as 2.9."""
        return major_minor(self.version)

    @property
    def pin(self) -> str:
        """Return a requirement on this build alone. With `==`, 2.9.1 would let 2.9.1+cpu in too."""
        return f"{torch.PACKAGE}==={self.version}"

    @property
    def own_find_links(self) -> tuple[str, ...]:
        """Return the pages that an installer needs as --find-links. Its dependencies come from the package index."""
        if not self.index:
            return ()
        return (f"{self.index}/{torch.PACKAGE}/",)


def parse_specifier(text: str) -> SpecifierSet:
    """Return the versions that a value of --torch stands for."""
    version = parse_torch(text)
    if not version:
        return SpecifierSet()
    return SpecifierSet(f"=={version}.*")


def index_url_for(torch_index_url: str, cuda: str) -> str:
    """Return the part of PyTorch's index, or of a folder that mirrors it, that has the builds for a CUDA release."""
    if folder := local_path(torch_index_url):
        torch_index_url = folder.absolute().as_uri()
    return f"{torch_index_url.rstrip('/')}/{torch.label_of_cuda(cuda)}"


def list_torch_index(store: WheelStore, torch_index_url: str, cuda: str) -> list[Release]:
    """Return every wheel that PyTorch's index has for a CUDA release, or for the CPU if `cuda` is empty."""
    if store.uv.no_index and not local_path(torch_index_url):
        raise MachineError("--no-index was given")
    sources = PackageSources(indexes=(index_url_for(torch_index_url, cuda),), links=(), first_wins=True)
    try:
        links = IndexReader(sources, store.client, store.cache).links(torch.PACKAGE)
    except RequestRefusedError as error:
        if error.status != _FORBIDDEN:
            raise
        return []
    return [Release.at(link.url, link.sha256) for link in links if not link.yanked]


def cuda_of_wheel(store: WheelStore, wheel: Release, target: Target) -> str:
    """Return the CUDA release of a wheel of torch: from its label, or else from the CUDA runtime that it requires."""
    if wheel.version.local:
        return torch.cuda_of_label(wheel.version.local)
    listing = store.listing_or_download(wheel)
    for requirement in target.active_requirements(listing.requirements):
        name = canonicalize_name(requirement.name)
        # A component is what one of NVIDIA's packages holds. `cudart` is the CUDA runtime.
        component = libraries.component_of(name)
        if name == "cuda-toolkit" or (component and component.name == "cudart"):
            minimums = [clause.version for clause in requirement.specifier if clause.operator in ("==", ">=", "~=")]
            if minimums:
                return major_minor(minimums[0])
    return ""


class TorchFinder:
    """Finds builds that have a wheel for each of `pythons` on `platform`, which by default is this machine's."""

    def __init__(self, store: WheelStore, torch_index_url: str, pythons: Sequence[str], platform: str = "") -> None:
        self._store = store
        self._pythons = list(dict.fromkeys(pythons))
        self._targets = [Target.from_options(platform, python) for python in self._pythons]
        self._resolvers = [Resolver(store, target) for target in self._targets]
        self._index_url = torch_index_url

    def for_cuda(self, allowed: SpecifierSet, cuda: str) -> TorchBuild:
        """Return the newest allowed torch, built for `cuda`. Raise if that minor version of torch has no such build.

        `cuda` is a CUDA release such as 12.6, a major such as 12, or empty for the CUDA of PyPI's build.
        """
        if "." in cuda and (build := self._only_on_torch_index(allowed, major_minor(cuda))):
            return build
        offered = self._newest_on_package_index(allowed)
        cuda = cuda or self._default_cuda(offered)
        for wheel in offered:
            if _is_within(self._cuda_of(wheel), cuda):
                return self._to_build(wheel)
        minor = major_minor(str(offered[0].version))
        within_minor = allowed & f"=={minor}.*"
        try:
            for candidate in _cuda_releases(cuda):
                if build := self._from_torch_index(within_minor, candidate):
                    return build
            existing = self._cudas_on_torch_index(within_minor)
            if not existing:
                raise MachineError(f"{self._index_url} has no build of torch {minor} at all for {self._platform_text}")
        except MachineError as error:
            raise self._unreachable_error(minor, cuda, offered, error) from None
        raise self._no_such_pair_error(minor, cuda, [*existing, *map(self._cuda_of, offered)])

    def for_cuda_major(self, allowed: SpecifierSet, cuda: str) -> TorchBuild:
        """Return the newest allowed torch on the package index that has `cuda`'s major, or else as `for_cuda`."""
        major = cuda.partition(".")[0]
        for wheel in self._on_package_index(allowed):
            if _is_within(self._cuda_of(wheel), major):
                return self._to_build(wheel)
        return self.for_cuda(allowed, cuda)

    def for_cpu(self, allowed: SpecifierSet) -> TorchBuild:
        """Return the newest allowed torch without CUDA. A CUDA build serves too, if that is all there is."""
        if build := self._only_on_torch_index(allowed, ""):
            return build
        offered = self._newest_on_package_index(allowed)
        for wheel in offered:
            if not self._cuda_of(wheel):
                return self._to_build(wheel)
        try:
            build = self._from_torch_index(SpecifierSet(f"=={offered[0].version.public}"), "")
        except MachineError as error:
            log.warning("taking a CUDA build of torch, as PyTorch's index cannot be asked: %s", error)
            build = None
        return build or self._to_build(offered[0])

    def _only_on_torch_index(self, allowed: SpecifierSet, cuda: str) -> TorchBuild | None:
        """Return a build from PyTorch's index if the package index has no allowed torch, as for a very new Python."""
        if self._on_package_index(allowed):
            return None
        try:
            return self._from_torch_index(allowed, cuda)
        except MachineError:  # the caller's error, which lists what the package index has, is of more use
            return None

    def _on_package_index(self, allowed: SpecifierSet) -> list[Release]:
        """Return the package index's wheels, newest first. Within a version, the wheel with no label comes first."""
        wheels = self._resolvers[0].releases(torch.PACKAGE, allowed)
        for resolver in self._resolvers[1:]:  # a version must exist for the other Pythons too
            versions = {wheel.version for wheel in resolver.releases(torch.PACKAGE, allowed)}
            wheels = [wheel for wheel in wheels if wheel.version in versions]
        return sorted(wheels, key=_preference, reverse=True)

    def _newest_on_package_index(self, allowed: SpecifierSet) -> list[Release]:
        """Return the package index's builds of the newest allowed version."""
        offered = self._on_package_index(allowed)
        if not offered:
            minors = {major_minor(str(wheel.version)) for wheel in self._on_package_index(SpecifierSet())}
            alternatives = f"it has {_join_versions(minors)}" if minors else "it has none"
            raise InputError(f"the package index has no torch{allowed} for {self._platform_text}; {alternatives}")
        return [wheel for wheel in offered if wheel.version.public == offered[0].version.public]

    def _default_cuda(self, offered: Sequence[Release]) -> str:
        """Return the CUDA release of these builds or, if they have none, of the same version's build for Linux."""
        for wheel in offered:
            if cuda := self._cuda_of(wheel):
                return cuda
        version = offered[0].version.public
        linux = Target.from_options(_PLATFORM_WITH_CUDA, self._pythons[0])
        for wheel in Resolver(self._store, linux).releases(torch.PACKAGE, SpecifierSet(f"=={version}")):
            if cuda := cuda_of_wheel(self._store, wheel, linux):
                return cuda
        raise InputError(f"the package index has no CUDA build of torch {version}; give --cuda, or --cpu-only")

    def _cuda_of(self, wheel: Release) -> str:
        return cuda_of_wheel(self._store, wheel, self._targets[0])

    def _to_build(self, wheel: Release, index_url: str = "") -> TorchBuild:
        listing = self._store.listing_or_download(wheel)
        names = frozenset(member.rpartition("/")[2] for member in listing.libraries)
        return TorchBuild(str(wheel.version), self._cuda_of(wheel), index_url, names)

    def _from_torch_index(self, allowed: SpecifierSet, cuda: str) -> TorchBuild | None:
        """Return the newest allowed build for a CUDA release on PyTorch's index, or None."""
        offered = self._on_torch_index(allowed, cuda)
        if not offered:
            return None
        return self._to_build(offered[-1], index_url_for(self._index_url, cuda))

    def _cudas_on_torch_index(self, allowed: SpecifierSet) -> list[str]:
        """Return the CUDA releases that PyTorch's index has an allowed build for."""
        candidates = _cuda_releases("")
        answers = in_parallel(lambda cuda: self._on_torch_index(allowed, cuda), candidates)
        return [cuda for cuda, offered in zip(candidates, answers, strict=True) if offered]

    def _on_torch_index(self, allowed: SpecifierSet, cuda: str) -> list[Release]:
        """Return the allowed wheels on PyTorch's index for one CUDA release, oldest first."""
        wheels = list_torch_index(self._store, self._index_url, cuda)
        first_target, *other_targets = self._targets
        by_version = _installable_by_version(wheels, first_target)
        versions = set(by_version)
        for target in other_targets:
            versions &= _installable_by_version(wheels, target).keys()
        return [by_version[version] for version in sorted(allowed.filter(versions))]

    def _unreachable_error(
        self, minor: str, cuda: str, offered: Sequence[Release], error: MachineError
    ) -> CuwheelError:
        """Return the error to raise when PyTorch's index cannot be reached.

        If cuwheel's own table of torch builds shows that this torch has no build for `cuda`, the error says that
        instead.
        """
        known = torch.known_builds().get(minor, [])
        if known and not any(_is_within(cuda_release, cuda) for cuda_release in known):
            return self._no_such_pair_error(minor, cuda, known)
        message = f"torch {minor} for CUDA {cuda} comes from PyTorch's index, and cannot be had: {error}"
        message += "\n  fix: name a mirror of it with --torch-index-url"
        if cuda_on_package_index := self._cuda_of(offered[0]):
            message += f", or take the package index's build with --cuda {cuda_on_package_index}"
        return MachineError(message)

    def _no_such_pair_error(self, minor: str, cuda: str, existing: Sequence[str]) -> InputError:
        """Return the error for a torch that has no build for `cuda`, and has builds for the `existing` releases."""
        message = f"torch {minor} has no build for CUDA {cuda} on {self._platform_text}."
        if cudas := set(filter(None, existing)):
            message += f" It has builds for CUDA {_join_versions(cudas)}."
        others = set()
        for version, its_cudas in torch.known_builds().items():
            if version != minor and any(_is_within(cuda_release, cuda) for cuda_release in its_cudas):
                others.add(version)
        if others:
            message += f" CUDA {cuda} has builds of torch {_join_versions(others)}."
        return InputError(message)

    @property
    def _platform_text(self) -> str:
        """Return the system and the Pythons in words, for a message."""
        target = self._targets[0]
        return f"{target.system.title()} {target.machine} with Python {' and '.join(self._pythons)}"


def _installable_by_version(wheels: Sequence[Release], target: Target) -> dict[Version, Release]:
    return {wheel.version: wheel for wheel in wheels if target.rank(wheel.filename) is not None}


def _preference(wheel: Release) -> tuple[Version, bool, tuple[int, ...]]:
    """Return a sort key: the version, then having no label, then the label's CUDA release."""
    label = wheel.version.local or ""
    return Version(wheel.version.public), not label, version_tuple(torch.cuda_of_label(label))


def _cuda_releases(cuda: str) -> list[str]:
    """Return the releases that `cuda` may stand for, newest first: itself, those of a major, or all."""
    if "." in cuda:
        return [major_minor(cuda)]
    oldest = version_tuple(load_table("toolkit")["oldest"])  # the oldest CUDA that cuwheel supports
    known = [cuda_release for cuda_release in releases.known_releases() if version_tuple(cuda_release) >= oldest]
    return [cuda_release for cuda_release in reversed(known) if _is_within(cuda_release, cuda)]


def _is_within(cuda_release: str, wanted: str) -> bool:
    """Return whether a CUDA release such as 12.6 matches `wanted`, which may be 12, 12.6 or 12.6.3."""
    leading = version_tuple(wanted)[:2]
    return bool(cuda_release) and version_tuple(cuda_release)[: len(leading)] == leading


def _join_versions(versions: set[str]) -> str:
    return ", ".join(sorted(versions, key=version_tuple))
