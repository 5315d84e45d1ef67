"""The source `pypi`: NVIDIA's wheels. They hold a compiler from CUDA 13 on, and libraries from 11.8.

The metapackage `cuda-toolkit` has a version for each CUDA release, and an extra for each component, which pins that
component's packages. An add-on, such as cuDNN, is released apart from the toolkit and has no extra.

A component is one part of the toolkit, such as nvcc or cublas. An `Artifact` is one wheel to install, and a
`ToolkitOffer` is the artifacts for the wanted components in one CUDA release. The class `Release` is not a CUDA
release: it describes one wheel on an index.

A package that the index lacks is a MachineError: the index is at fault, and not the user's request.
"""

from dataclasses import replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.catalog import components, libraries
from cuwheel.catalog.components import WantedComponents
from cuwheel.catalog.versions import major_minor, version_starts_with, version_tuple
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer
from cuwheel.errors import MachineError
from cuwheel.toolkit.sources.base import ComponentSource, newest_first
from cuwheel.util.threads import in_parallel

_METAPACKAGE = "cuda-toolkit"


class PypiSource(ComponentSource):
    """NVIDIA's wheels on the user's package indexes."""

    name = ToolkitSource.PYPI

    def list_releases(self) -> list[str]:
        """Return the releases whose wheels include a compiler, newest first."""
        return [release for release in newest_first(self._metapackages) if _has_compiler(release)]

    def lacks_compiler(self, version_prefix: str) -> bool:
        """Return whether the prefix names a CUDA from before NVIDIA's wheels had a compiler."""
        return bool(version_prefix) and not _has_compiler(version_prefix)

    def make_offer(self, version_prefix: str, wanted: WantedComponents) -> ToolkitOffer:
        """Offer the newest matching CUDA release whose pinned wheels are all available, as a wheel may be yanked.

        If every release lacks a wheel, offer what remains of the newest release.
        """
        incomplete_offers = []
        for release in newest_first(self._metapackages, version_prefix):
            offer, is_complete = self._offer_release(release, wanted)
            if is_complete:
                return offer
            incomplete_offers.append(offer)
        if not incomplete_offers:
            raise self.no_release_error(version_prefix)
        return incomplete_offers[0]

    def locate(self, artifact: Artifact) -> Artifact:
        """Return a wheel from a lock file, with its URL on the index filled in."""
        for wheel in self._resolver.releases(artifact.package, SpecifierSet(f"=={artifact.version}")):
            if wheel.filename == artifact.file:
                return replace(artifact, location=wheel.location)
        for link in self._resolver.links(artifact.package):  # every wheel, not only the preferred ones
            if link.filename == artifact.file:
                return replace(artifact, location=link.url)
        raise MachineError(f"the package index no longer has {artifact.file}")

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(self.store, self.target)

    @cached_property
    def _metapackages(self) -> dict[str, Release]:
        """Return the metapackage's wheel for each CUDA release, which is written with three numbers."""
        wheels = self._resolver.releases(_METAPACKAGE)
        if not wheels:
            raise MachineError(f"the package index has no {_METAPACKAGE}")
        return {f"{wheel.version.major}.{wheel.version.minor}.{wheel.version.micro}": wheel for wheel in wheels}

    def _offer_release(self, release: str, wanted: WantedComponents) -> tuple[ToolkitOffer, bool]:
        """Return one release's offer, and whether every package that it pins for these components can be had."""
        if not _has_compiler(release):
            wanted = wanted.without(components.compiler_components())
        # The store reads and caches wheels. A listing has a wheel's metadata, such as its extras and requirements.
        metapackage = self.store.listing_or_download(self._metapackages[release])
        extras = {components.canonical_component(extra): extra for extra in metapackage.extras if extra != "all"}
        wanted_extras = [extras[name] for name in wanted.names if name in extras]
        requirements = self.target.active_requirements(metapackage.requirements, wanted_extras)
        pinned = {canonicalize_name(requirement.name): requirement for requirement in requirements}
        addons = [_addon_requirement(name, release, wanted) for name in wanted.names if _is_addon(name)]

        found = in_parallel(lambda requirement: self._find_wheel(requirement, release), [*pinned.values(), *addons])
        is_complete = all(found[: len(pinned)])
        artifacts = tuple(artifact for artifact in found if artifact)
        known_addons = [name for name in libraries.components() if _is_addon(name)]
        # `known` lists every component on offer, for suggestions after a misspelt name.
        return ToolkitOffer(release, artifacts, known=(*extras, *known_addons)), is_complete

    def _find_wheel(self, requirement: Requirement, cuda_release: str) -> Artifact | None:
        """Return the newest wheel that meets a requirement, or None.

        The metapackage allows a range for some packages, such as nvJitLink. A wheel whose version starts with this CUDA
        release's major and minor is then preferred to newer wheels.
        """
        allowed = self._resolver.releases(canonicalize_name(requirement.name), requirement.specifier)
        if not allowed:
            return None
        of_this_release = [
            wheel for wheel in allowed if version_starts_with(str(wheel.version), major_minor(cuda_release))
        ]
        wheel = (of_this_release or allowed)[-1]
        return Artifact(
            component=components.canonical_component(wheel.name),
            source=self.name,
            package=wheel.name,
            version=str(wheel.version),
            file=wheel.filename,
            sha256=wheel.sha256,
            location=wheel.location,
        )


def _addon_requirement(name: str, cuda_release: str, wanted: WantedComponents) -> Requirement:
    """Return a requirement such as `nvidia-cudnn-cu12==9.8.*`."""
    package = libraries.components()[name].package(version_tuple(cuda_release)[0])
    if name in wanted.pins:
        return Requirement(f"{package}=={wanted.pins[name]}.*")
    return Requirement(package)


def _has_compiler(cuda_release: str) -> bool:
    """Return whether a release's wheels include nvcc. They do from CUDA 13, which also dropped the -cuNN suffix."""
    return version_tuple(cuda_release)[0] >= libraries.FIRST_MAJOR_WITHOUT_SUFFIX


def _is_addon(name: str) -> bool:
    """Return whether a component is an add-on whose wheel's name is known."""
    return name in libraries.components() and libraries.components()[name].addon
