"""The source `conda`: conda-forge's packages, from CUDA 12.0 on.

Only CUDA's own packages are taken, so no host compiler and no libstdc++ comes along. A spec is conda's form of a
requirement, such as `cuda-version 12.6.*`. A record is the channel's entry for one package file.

A component is one part of the toolkit, such as cublas. An `Artifact` is one file to install, and a `ToolkitOffer` is
the artifacts for the wanted components in one CUDA release. `wanted.names` are the `required` components and some that
are merely welcome. `wanted.pins` are versions that the user gave for add-ons, such as cuDNN, and not a release's own
pins.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from cuwheel.catalog import components, libraries
from cuwheel.catalog.components import STATIC_SUFFIX, WantedComponents
from cuwheel.catalog.versions import major_minor, version_tuple
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer
from cuwheel.remote.conda import Channel
from cuwheel.remote.uv import UnresolvableError
from cuwheel.toolkit.sources.base import ComponentSource, newest_first

if TYPE_CHECKING:
    from rattler import RepoDataRecord

_NVCC_PACKAGE = "cuda-nvcc-impl"
_VERSION_PACKAGE = "cuda-version"  # each of CUDA's packages depends on it, which keeps them to one minor
# Each release has these, and they pin its components' versions.
_METAPACKAGES = ("cuda-compiler", "cuda-libraries-dev", "cuda-command-line-tools")

_SpecsByComponent = dict[str, list[str]]


class CondaSource(ComponentSource):
    """CUDA's packages on conda-forge, or on the channel that the user names."""

    name = ToolkitSource.CONDA

    def list_releases(self) -> list[str]:
        """Return the releases with a compiler, newest first. A bare minor is listed only if it has no patch release."""
        minors_with_patches = {
            major_minor(release) for release in self._pins_by_release if len(version_tuple(release)) > 2
        }
        return newest_first(release for release in self._pins_by_release if release not in minors_with_patches)

    def make_offer(self, version_prefix: str, wanted: WantedComponents) -> ToolkitOffer:
        """Offer the newest matching release that has the required components, as a mirror may lack some packages.

        If no release has them all, offer what is available of the newest release that has a compiler.
        """
        candidates = newest_first(self._pins_by_release, version_prefix)
        if not candidates:
            raise self.no_release_error(version_prefix)
        specs = self._find_specs(wanted)

        for release in candidates:
            records = self._solve(release, _join_specs(specs, wanted.names))
            if records is not None:
                return self._offer_records(release, records, specs)
            if self._can_solve(release, _join_specs(specs, wanted.required)):
                return self._offer_what_solves(release, wanted, specs)
        for release in candidates:
            if self._can_solve(release, [_NVCC_PACKAGE]):
                return self._offer_what_solves(release, wanted, specs)
        return self._offer_what_solves(candidates[0], wanted, specs)

    def locate(self, artifact: Artifact) -> Artifact:
        """Return a locked package with its URL on the channel."""
        return replace(artifact, location=self._channel.url(artifact.file))

    @cached_property
    def _channel(self) -> Channel:
        return Channel(self.store.options, self.target)

    @cached_property
    def _pins_by_release(self) -> dict[str, list[str]]:
        """Return the specs that pin each release's packages. A bare minor such as 12.6 is a key too, with no pins."""
        compiler_versions = set()
        versions_by_release: dict[str, dict[str, str]] = {}
        for record in self._channel.records([_NVCC_PACKAGE, *_METAPACKAGES]):
            if record.name.normalized == _NVCC_PACKAGE:
                compiler_versions.add(str(record.version))
            elif record.name.normalized in _METAPACKAGES:
                versions = versions_by_release.setdefault(str(record.version), {})
                versions.update(_read_pinned_versions(record.depends))

        pins: dict[str, list[str]] = {major_minor(version): [] for version in compiler_versions}
        for release, versions in versions_by_release.items():
            if versions.get("cuda-nvcc") in compiler_versions:
                versions[_NVCC_PACKAGE] = versions["cuda-nvcc"]
                pins[release] = [f"{package} {version}.*" for package, version in versions.items()]
        return pins

    def _find_specs(self, wanted: WantedComponents) -> _SpecsByComponent:
        """Return the packages to ask for, for each wanted component that the channel knows."""
        compiler_specs = {
            "nvcc": [_NVCC_PACKAGE],
            "cudart": ["cuda-cudart-dev", "cuda-cudart-static"],
            "cccl": [f"cuda-cccl_{self._channel.subdir}"],
        }
        specs = {name: packages for name, packages in compiler_specs.items() if name in wanted.names}

        guesses = {
            name: _guess_package_names(name) for name in wanted.names if name not in components.compiler_components()
        }
        records = self._channel.records(_join_specs(guesses, list(guesses)))
        on_channel = {record.name.normalized for record in records}
        for name, guessed_packages in guesses.items():
            existing = [package for package in guessed_packages if package in on_channel]
            if not existing:
                continue
            spec = existing[0]
            if name in wanted.pins:
                spec += f" {wanted.pins[name]}.*"
            specs[name] = [spec]
        return specs

    def _solve(self, release: str, specs: Sequence[str]) -> "list[RepoDataRecord] | None":
        """Return the packages that meet these specs within a release, or None if there is no solution."""
        minor_spec = f"{_VERSION_PACKAGE} {major_minor(release)}.*"
        try:
            return self._channel.solve([minor_spec, *specs], self._pins_by_release[release])
        except UnresolvableError:
            return None

    def _can_solve(self, release: str, specs: Sequence[str]) -> bool:
        return self._solve(release, specs) is not None

    def _offer_what_solves(self, release: str, wanted: WantedComponents, specs: _SpecsByComponent) -> ToolkitOffer:
        """Offer each wanted component that can be installed together with the components before it."""
        accepted: list[str] = []
        for name in wanted.names:
            if name in specs and self._can_solve(release, [*accepted, *specs[name]]):
                accepted += specs[name]
        return self._offer_records(release, self._solve(release, accepted) or [], specs)

    def _offer_records(self, release: str, records: "list[RepoDataRecord]", specs: _SpecsByComponent) -> ToolkitOffer:
        """Offer the packages of a solution that are CUDA's own."""
        artifacts = []
        for record in sorted(records, key=lambda record: record.file_name):
            if is_cuda_package(record.name.normalized, record.depends):
                artifacts.append(self._make_artifact(record))
        # `known` has the names to suggest after a misspelt component.
        return ToolkitOffer(release, tuple(artifacts), known=(*specs, *libraries.components()))

    def _make_artifact(self, record: "RepoDataRecord") -> Artifact:
        path_in_channel = f"{record.subdir}/{record.file_name}"
        return Artifact(
            component=components.canonical_component(record.name.normalized),
            source=self.name,
            package=record.name.normalized,
            version=str(record.version),
            file=path_in_channel,
            sha256=(record.sha256 or b"").hex(),
            size=record.size or 0,
            location=self._channel.url(path_in_channel),
        )


def is_cuda_package(package: str, depends: Sequence[str]) -> bool:
    """Return whether a conda package is one of CUDA's own. The all-in-one `cudatoolkit` of CUDA 11 does not count."""
    return package != "cudatoolkit" and any(spec.split()[0] == _VERSION_PACKAGE for spec in depends)


def _read_pinned_versions(depends: Sequence[str]) -> dict[str, str]:
    """Return the version of each package that a metapackage pins, leaving out ranges such as `>=12`."""
    versions = {}
    for spec in depends:
        if " " not in spec:
            continue
        package, version = spec.split()[:2]
        if version[0].isdecimal():
            versions[package] = version.rstrip(".*")
    return versions


def _join_specs(specs: _SpecsByComponent, component_names: Sequence[str]) -> list[str]:
    """Return the specs of these components in one list."""
    joined = []
    for name in component_names:
        joined += specs.get(name, [])
    return joined


def _guess_package_names(component: str) -> list[str]:
    """Return the names that a component's package may have, the best first."""
    if component.endswith(STATIC_SUFFIX):
        return [f"lib{component}", f"cuda-{component}"]
    names = [f"lib{component}-dev", f"cuda-{component}-dev", f"cuda-{component}", f"cuda-{component}-api"]
    if components.is_addon(component) or component.startswith("nsight"):
        names.insert(0, component)  # only an add-on's later releases have a `-dev` package
    return names
