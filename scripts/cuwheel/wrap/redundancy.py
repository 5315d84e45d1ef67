"""Find the binaries that a wheel no longer needs after `cuwheel wrap`.

A wheel may hold several builds of one library, one for each CUDA version. Wrapping lets a build run with several CUDA
majors (12 and 13, say), so one build may be able to replace the others.

A `WheelFacts` is what was read from a wheel: its `listing` of file names and requirements, and its `binaries`. A `File`
is one such binary, with its path in the wheel as `member`. Device code is a binary's GPU kernels. It serves a GPU best
as NATIVE machine code, and less well by JIT, where the driver must first compile it.
"""

from collections.abc import Iterator, Mapping, Sequence

from cuwheel.analysis import coverage, cuda_majors
from cuwheel.analysis.coverage import GpuSupport
from cuwheel.binary.facts import Binary
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.versions import version_tuple
from cuwheel.loader import variants
from cuwheel.loader.site import File, Site
from cuwheel.results import Redundant
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wrap.wrapper_spec import ORDINAL_PREFIX, UNKNOWN_MAJOR

_WORST_TO_BEST = (GpuSupport.FAILS, GpuSupport.JIT, GpuSupport.NATIVE)  # how device code can serve a GPU
# Ordinals, and the mangled C++ names of GCC and MSVC. Most of those are of templates, and differ with the compiler.
_IGNORED_EXPORT_PREFIXES = ("_", "?", ORDINAL_PREFIX)


def find_redundant_builds(wheel: WheelFacts, majors_by_member: Mapping[str, Sequence[int]]) -> Iterator[Redundant]:
    """Yield each build that can be dropped, with the remaining build that replaces it.

    `wheel` is as it was before wrapping. `majors_by_member` has the CUDA majors that each binary now runs with, for
    binaries that no longer link any CUDA library.
    """
    for builds in variants.group_by_family(Site([wheel]).own):  # each family is the builds of one library in this wheel
        oldest_first = sorted(builds, key=lambda file: version_tuple(cuda_majors.compiler_release(file.binary)))
        kept = list(oldest_first)
        dropped = []
        for build in oldest_first:
            if _find_replacement(build, kept, majors_by_member):
                kept.remove(build)
                dropped.append(build)
        for build in dropped:
            replacement = _find_replacement(build, kept, majors_by_member)
            if replacement:
                yield Redundant(build.member, replaced_by=replacement.member)


def _find_replacement(old: File, candidates: list[File], majors_by_member: Mapping[str, Sequence[int]]) -> File | None:
    """Return the first other build that runs with a build's majors, has its C functions, and serves its GPUs."""
    old_majors = majors_by_member.get(old.member) or [cuda_majors.major_of(old.binary) or UNKNOWN_MAJOR]
    for new in candidates:
        if new is old or not set(old_majors).issubset(majors_by_member.get(new.member, ())):
            continue
        if _c_exports(old.binary) <= _c_exports(new.binary) and _serves_as_well(new.binary, old.binary):
            return new
    return None


def _serves_as_well(new: Binary, old: Binary) -> bool:
    """Return whether one binary's device code serves each GPU, with each driver, at least as well as another's."""
    if coverage.oldest_driver(new) > coverage.oldest_driver(old):
        return False
    for gpu in gpus.common_gpus():
        if gpu.tegra and old.machine != "aarch64":  # NVIDIA's embedded Tegra GPUs come only with ARM CPUs
            continue
        for driver in releases.driver_branches():
            if not gpu.supported_by(driver):
                continue
            new_rank = _WORST_TO_BEST.index(coverage.judge_binary(new, gpu, driver))
            old_rank = _WORST_TO_BEST.index(coverage.judge_binary(old, gpu, driver))
            if new_rank < old_rank:
                return False
    return True


def _c_exports(binary: Binary) -> set[str]:
    names: set[str] = set()
    for group in binary.exports:
        names.update(name for name in group.names if not name.startswith(_IGNORED_EXPORT_PREFIXES))
    return names
