"""Choose the files of a toolkit from one source or several."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from cuwheel.catalog import components
from cuwheel.catalog.components import Wanted
from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import minor_of, numbers, starts_with
from cuwheel.deps.store import WheelStore
from cuwheel.deps.toolkit_files import Artifact, Offer
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.toolkit.conda import Conda
from cuwheel.toolkit.local import Local
from cuwheel.toolkit.pypi import Pypi
from cuwheel.toolkit.redist import Redist
from cuwheel.toolkit.source import NoReleaseError, Source, release_of
from cuwheel.util.text import suggestion
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)


def sources(names: Sequence[str], store: WheelStore, target: Target) -> list[Source]:
    kinds: dict[str, type[Source]] = {kind.name: kind for kind in (Pypi, Conda, Redist, Local)}
    return [kinds[name](store, target) for name in names]


@dataclass
class Chooser:
    sources: Sequence[Source]
    version: str
    wanted: Wanted
    reasons: dict[str, str] = field(default_factory=dict)  # why each source fell short
    failed: set[str] = field(default_factory=set)  # those that could not be asked
    known: set[str] = field(default_factory=set)

    def choose(self, prefer_one: bool) -> Offer:
        """With `prefer_one`, the first source that has everything. Else each component from the first that has it."""
        compilers = []
        for source in self.sources:
            offer = self._ask(source, self.version, self.wanted)
            if offer and "nvcc" in offer.components:
                compilers.append((source, offer))
                if not prefer_one:
                    break
                if not self._lacking(offer):
                    return _sound(offer)
        for source, offer in compilers:
            composed = self._compose(source, offer)
            if not (lacking := self._lacking(composed)):
                return _sound(composed)
        raise self._error(composed.version if compilers else "", lacking if compilers else [])

    def _ask(self, source: Source, version: str, wanted: Wanted) -> Offer | None:
        if source.name in self.failed:
            return None
        log.info("asking %s", source.name)
        try:
            offer = source.offer(version, wanted)
        except (NoReleaseError, MachineError) as error:
            self.reasons.setdefault(source.name, str(error))
            self.failed |= {source.name} if isinstance(error, MachineError) else set()
            return None
        self.known |= set(offer.known)
        lacking = [name for name in wanted.required if name not in offer.components]
        self.reasons[source.name] = (
            f"its {offer.version} has no {'compiler' if 'nvcc' in lacking else ', '.join(lacking)}"
        )
        return offer

    def _lacking(self, offer: Offer) -> list[str]:
        return [name for name in self.wanted.required if name not in offer.components]

    def _compose(self, first: Source, compiler: Offer) -> Offer:
        """The compiler's source sets the release, and gives the compiler's parts."""
        artifacts = [one for one in compiler.artifacts if one.component in components.compiler()]
        also: list[str] = []
        for source in self.sources:
            have = {*also, *(one.component for one in artifacts)}
            if not (rest := self.wanted.without({*have, *table("toolkit")["split_from_nvcc"]})).names:
                break
            offer = compiler if source is first else self._ask(source, compiler.version, rest)
            offer = offer or self._ask(source, minor_of(compiler.version), rest)
            artifacts += [one for one in offer.artifacts if one.component not in have] if offer else []
            also += offer.also if offer else ()
        return Offer(compiler.version, tuple(artifacts), also=tuple(also))

    def _error(self, release: str, lacking: list[str]) -> CuwheelError:
        """The input is at fault if the answers show that there is no such thing. Otherwise a silent source is."""
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in self.reasons.items())
        if unknown := [name for name in lacking if name.removesuffix(components.STATIC) not in self.known]:
            return InputError(
                f"CUDA {release} has no component {unknown[0]!r}; {suggestion(unknown[0], sorted(self.known))}"
            )
        real = not self.version or any(
            starts_with(one, minor_of(self.version)) for one in table("releases")["releases"]
        )
        if self.failed and (real or len(self.failed) == len(self.sources)):
            return MachineError(f"CUDA {self.version or 'latest'} cannot be installed:{reasons}")
        with_what = f" with {', '.join(lacking)}" if lacking else ""
        return InputError(f"there is no CUDA {self.version or 'release'}{with_what} to install:{reasons}")


def _sound(offer: Offer) -> Offer:
    """Refuse a mix of releases that cannot work. One source's own release is trusted, unless it is a local folder."""
    parts = {one.component: one for one in offer.artifacts}
    if len({one.source for one in offer.artifacts}) == 1 and parts["nvcc"].source != "local":
        return offer
    nvcc = parts["nvcc"]
    for one in (one for one in offer.artifacts if _cuda(one)):
        other, why = nvcc, ""
        if _cuda(one)[0] != _cuda(nvcc)[0]:
            why = "they are of different CUDA majors"
        elif one.component in table("toolkit")["split_from_nvcc"] and _cuda(one) != _cuda(nvcc):
            why = "the parts of the compiler must be of one release"
        elif one.component == "cudart" and _cuda(one) < _cuda(nvcc):
            why = "the runtime must be no older than the compiler"
        elif one.component == "cusparse" and _cuda(other := parts.get("nvjitlink", one)) < _cuda(one):
            why = "nvJitLink must be no older than cuSPARSE"
        if why:
            raise InputError(f"{one} cannot work with {other}: {why}")
    return offer


def _cuda(artifact: Artifact) -> tuple[int, ...]:
    """Empty for a tool that has a numbering of its own."""
    release = numbers(artifact.cuda or release_of(artifact.component, artifact.version))
    return release if release and 10 < release[0] < 100 else ()
