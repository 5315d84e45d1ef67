"""conda-forge's packages, from CUDA 12.0 on. Only CUDA's own are taken: no compiler and no libstdc++ comes along."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from cuwheel.catalog import components, libraries
from cuwheel.catalog.components import STATIC, Wanted
from cuwheel.catalog.versions import minor_of, numbers
from cuwheel.deps.toolkit_files import Artifact, Offer
from cuwheel.remote.conda import Channel
from cuwheel.remote.uv import UnresolvableError
from cuwheel.toolkit.source import Source, newest_first, no_release

if TYPE_CHECKING:
    from rattler import RepoDataRecord

_NVCC, _RELEASE = "cuda-nvcc-impl", "cuda-version"
# Each release has these, and they pin its components' versions.
_METAS = ("cuda-compiler", "cuda-libraries-dev", "cuda-command-line-tools")


class Conda(Source):
    name = "conda"

    @cached_property
    def _channel(self) -> Channel:
        return Channel(self.store.options, self.target)

    @cached_property
    def _releases(self) -> dict[str, list[str]]:
        """Each release with its pins. A minor whose patch release is not named goes by its two numbers."""
        records = self._channel.records([_NVCC, *_METAS])
        compilers = {str(one.version) for one in records if one.name.normalized == _NVCC}
        pins: dict[str, dict[str, str]] = {}
        for record in (one for one in records if one.name.normalized in _METAS):
            named = (spec.split()[:2] for spec in record.depends if " " in spec)
            pins.setdefault(str(record.version), {}).update(
                {name: pin.rstrip(".*") for name, pin in named if pin[0].isdecimal()}
            )
        exact = {
            version: [f"{name} {pin}.*" for name, pin in {**table, _NVCC: table["cuda-nvcc"]}.items()]
            for version, table in pins.items()
            if table.get("cuda-nvcc") in compilers
        }
        return {minor_of(version): [] for version in compilers} | exact

    def versions(self) -> list[str]:
        named = {minor_of(one) for one in self._releases if len(numbers(one)) > 2}
        return newest_first(one for one in self._releases if one not in named)

    def offer(self, version: str, wanted: Wanted) -> Offer:
        """A mirror may lack some packages of a release. Then the rest of the same minor is tried."""
        candidates = newest_first(self._releases, version)
        if not candidates:
            raise no_release(version, self.versions())
        specs = self._specs(wanted)
        everything = [spec for name in wanted.names for spec in specs.get(name, ())]
        for release in candidates:
            needed = [spec for name in wanted.required for spec in specs.get(name, ())]
            if (records := self._solve(release, everything)) is not None:
                return self._offer(release, records, specs)
            if self._solve(release, needed) is not None:
                break
        else:
            release = next((one for one in candidates if self._solve(one, [_NVCC]) is not None), candidates[0])
        kept: list[str] = []
        for name in (name for name in wanted.names if name in specs):
            kept += specs[name] if self._solve(release, [*kept, *specs[name]]) is not None else []
        return self._offer(release, self._solve(release, kept) or [], specs)

    def _specs(self, wanted: Wanted) -> dict[str, list[str]]:
        """The packages to ask for, for each wanted component that the channel knows."""
        fixed = {
            "nvcc": [_NVCC],
            "cudart": ["cuda-cudart-dev", "cuda-cudart-static"],
            "cccl": [f"cuda-cccl_{self._channel.subdir}"],
        }
        guesses = {name: _guesses(name) for name in wanted.names if name not in components.compiler()}
        exist = {one.name.normalized for one in self._channel.records(n for names in guesses.values() for n in names)}
        specs = {name: packages for name, packages in fixed.items() if name in wanted.names}
        for name, names in guesses.items():
            if package := next((one for one in names if one in exist), None):
                specs[name] = [f"{package} {wanted.pins[name]}.*" if name in wanted.pins else package]
        return specs

    def _solve(self, release: str, specs: Sequence[str]) -> "list[RepoDataRecord] | None":
        try:
            return self._channel.solve([f"{_RELEASE} {minor_of(release)}.*", *specs], self._releases[release])
        except UnresolvableError:
            return None

    def _offer(self, release: str, records: "list[RepoDataRecord]", specs: dict[str, list[str]]) -> Offer:
        artifacts = (
            Artifact(
                components.canonical(record.name.normalized),
                self.name,
                record.name.normalized,
                str(record.version),
                f"{record.subdir}/{record.file_name}",
                record.sha256.hex() if record.sha256 else "",
                record.size or 0,
                self._channel.url(f"{record.subdir}/{record.file_name}"),
            )
            for record in sorted(records, key=lambda record: record.file_name)
            if is_cudas(record.name.normalized, record.depends)
        )
        return Offer(release, tuple(artifacts), (*specs, *libraries.components()))

    def find(self, artifact: Artifact) -> Artifact:
        return replace(artifact, location=self._channel.url(artifact.file))


def is_cudas(package: str, depends: Sequence[str]) -> bool:
    return package != "cudatoolkit" and any(spec.split()[0] == _RELEASE for spec in depends)


def _guesses(name: str) -> list[str]:
    """An add-on's plain name comes first: only its later releases have a `-dev` package."""
    if name.endswith(STATIC):
        return [f"lib{name}", f"cuda-{name}"]
    plain = [name] if components.is_addon(name) or name.startswith("nsight") else []
    return [*plain, f"lib{name}-dev", f"cuda-{name}-dev", f"cuda-{name}", f"cuda-{name}-api"]
