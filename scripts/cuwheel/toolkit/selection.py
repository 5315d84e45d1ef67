"""Choose the files of a toolkit from one source or several, and refuse a mix that cannot work.

An offer is the list of files, or artifacts, that a source has for the wanted components in one CUDA release.

A component is one part of the toolkit, such as nvcc or cublas. In the catalog's table `toolkit`, `split_from_nvcc`
lists the components that some releases package apart from nvcc, though they belong to the compiler.
"""

import logging
from collections.abc import Sequence

from cuwheel.catalog import components
from cuwheel.catalog.components import WantedComponents
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import major_minor, version_starts_with, version_tuple
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.toolkit.sources.base import ComponentSource, NoCudaReleaseError, infer_cuda_release
from cuwheel.util.text import did_you_mean

log = logging.getLogger(__name__)
_PLAUSIBLE_CUDA_MAJORS = range(11, 100)  # a tool with a numbering of its own, such as Nsight 2024, is outside


class OfferChooser:
    """One search of the sources for a toolkit. Their answers are kept, to explain a failure."""

    def __init__(self, sources: Sequence[ComponentSource], version_prefix: str, wanted: WantedComponents) -> None:
        self._sources = sources
        self._version_prefix = version_prefix  # such as `12.6`, or empty for the latest
        self._wanted = wanted
        self._shortfalls: dict[str, str] = {}  # by source: why it could not supply the toolkit
        self._unreachable_sources: set[str] = set()
        self._known_components: set[str] = set()  # every component that any source has

    def choose(self, *, prefer_one_source: bool) -> ToolkitOffer:
        """Return an offer with every required component, or raise an error that says what each source lacks.

        With `prefer_one_source`, the first source that has everything wins. Without it, or if there is none such, each
        component comes from the first source that has it.
        """
        compiler_offers = []
        # A source without this compiler is asked last. Its answer matters only if the others fall short.
        for source in sorted(self._sources, key=lambda source: source.lacks_compiler(self._version_prefix)):
            offer = self._ask(source, self._version_prefix, self._wanted)
            if offer is None or "nvcc" not in offer.components:
                continue
            compiler_offers.append((source, offer))
            if not prefer_one_source:
                break
            if not _find_missing(offer, self._wanted):
                _require_compatible(offer)
                return offer

        release = ""
        missing: list[str] = []
        for source, offer in compiler_offers:
            combined = self._complete_from_all_sources(source, offer)
            release = combined.version
            missing = _find_missing(combined, self._wanted)
            if not missing:
                _require_compatible(combined)
                return combined
        raise self._explain_failure(release, missing)

    def _ask(self, source: ComponentSource, version_prefix: str, wanted: WantedComponents) -> ToolkitOffer | None:
        """Return a source's offer, or None if it has no such release or cannot be reached."""
        if source.name in self._unreachable_sources:
            return None
        log.info("asking %s", source.name)
        try:
            offer = source.make_offer(version_prefix, wanted)
        except (NoCudaReleaseError, MachineError) as error:
            self._shortfalls.setdefault(source.name, str(error))
            if isinstance(error, MachineError):
                self._unreachable_sources.add(source.name)
            return None

        self._known_components.update(offer.known)  # all that the source has, wanted or not
        missing = _find_missing(offer, wanted)
        if "nvcc" in missing:
            missing = ["compiler"]
        shortfall = f"its {offer.version} has no {', '.join(missing)}"
        if source.name == ToolkitSource.PYPI and any(name.endswith(components.STATIC_SUFFIX) for name in missing):
            shortfall += "; static libraries come from the sources conda and redist"
        self._shortfalls[source.name] = shortfall
        return offer

    def _complete_from_all_sources(
        self, compiler_source: ComponentSource, compiler_offer: ToolkitOffer
    ) -> ToolkitOffer:
        """Take the release and the compiler from one offer, and each other component from the first source with it."""
        release = compiler_offer.version
        artifacts = [
            artifact for artifact in compiler_offer.artifacts if artifact.component in components.compiler_components()
        ]
        fileless_components: list[str] = []  # such as cublas-static, which lies inside cublas's file
        for source in self._sources:
            found = {*fileless_components, *(artifact.component for artifact in artifacts)}
            still_wanted = self._wanted.without({*found, *load_table("toolkit")["split_from_nvcc"]})
            if not still_wanted.names:
                break
            offer: ToolkitOffer | None = compiler_offer
            if source is not compiler_source:
                offer = self._ask(source, release, still_wanted) or self._ask(
                    source, major_minor(release), still_wanted
                )
            if offer:
                artifacts += [artifact for artifact in offer.artifacts if artifact.component not in found]
                fileless_components += offer.also
        return ToolkitOffer(release, tuple(artifacts), also=tuple(fileless_components))

    def _explain_failure(self, release: str, missing: list[str]) -> CuwheelError:
        """Return an InputError if the request cannot exist, or a MachineError if a source was unreachable."""
        for name in missing:
            if name.removesuffix(components.STATIC_SUFFIX) not in self._known_components:
                hint = did_you_mean(name, sorted(self._known_components))
                return InputError(f"CUDA {release} has no component {name!r}; {hint}")

        prefix = self._version_prefix
        asked = [source.name for source in self._sources if source.name in self._shortfalls]
        shortfalls = "".join(f"\n  {name}: {self._shortfalls[name]}" for name in asked)
        none_answered = len(self._unreachable_sources) == len(self._sources)
        if self._unreachable_sources and (none_answered or _is_known_release(prefix)):
            return MachineError(f"CUDA {prefix or 'latest'} cannot be installed:{shortfalls}")
        request = prefix or "release"
        if missing:
            request += f" with {', '.join(missing)}"
        return InputError(f"there is no CUDA {request} to install:{shortfalls}")


def _find_missing(offer: ToolkitOffer, wanted: WantedComponents) -> list[str]:
    """Return the required components that an offer lacks."""
    offered = offer.components
    return [name for name in wanted.required if name not in offered]


def _is_known_release(version_prefix: str) -> bool:
    """Return whether cuwheel's own list of CUDA releases has one of this major and minor."""
    if not version_prefix:
        return True
    return any(
        version_starts_with(release, major_minor(version_prefix)) for release in load_table("releases")["releases"]
    )


def _require_compatible(offer: ToolkitOffer) -> None:
    """Raise InputError for a mix of releases that cannot work. A single remote source is trusted."""
    by_component = {artifact.component: artifact for artifact in offer.artifacts}
    nvcc = by_component["nvcc"]
    sources = {artifact.source for artifact in offer.artifacts}
    if len(sources) == 1 and nvcc.source != ToolkitSource.LOCAL:
        return

    nvcc_release = _release_numbers(nvcc)
    for artifact in offer.artifacts:
        release = _release_numbers(artifact)
        if not release:
            continue
        if release[0] != nvcc_release[0]:
            raise _conflict(artifact, nvcc, "they are of different CUDA majors")
        if artifact.component in load_table("toolkit")["split_from_nvcc"] and release != nvcc_release:
            raise _conflict(artifact, nvcc, "the parts of the compiler must be of one release")
        if artifact.component == "cudart" and release < nvcc_release:
            raise _conflict(artifact, nvcc, "the runtime must be no older than the compiler")
        if artifact.component == "cusparse":
            nvjitlink = by_component.get("nvjitlink")
            if nvjitlink and _release_numbers(nvjitlink) < release:
                raise _conflict(artifact, nvjitlink, "nvJitLink must be no older than cuSPARSE")


def _conflict(artifact: Artifact, other: Artifact, reason: str) -> InputError:
    return InputError(f"{artifact} cannot work with {other}: {reason}")


def _release_numbers(artifact: Artifact) -> tuple[int, ...]:
    """Return the CUDA release that an artifact is of, such as (12, 6), or () if its version does not tell."""
    release = version_tuple(artifact.cuda or infer_cuda_release(artifact.component, artifact.version))
    if release and release[0] in _PLAUSIBLE_CUDA_MAJORS:
        return release
    return ()
