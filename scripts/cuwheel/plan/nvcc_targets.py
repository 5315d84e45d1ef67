"""Say which CUDA release a matrix's `cuda` value stands for, and which GPU architectures its nvcc compiles for."""

from collections.abc import Sequence

from cuwheel.catalog import gpus
from cuwheel.catalog.releases import newest_release_within
from cuwheel.catalog.versions import version_tuple


def release_numbers(cuda: str) -> tuple[int, ...]:
    """Return the major and the minor of the release that a version stands for."""
    return version_tuple(newest_release_within(cuda))


def compilable_archs(archs: Sequence[str], cuda: str) -> tuple[str, ...]:
    """Return those of the architectures, such as `sm_90a` or `all-major`, that this CUDA's nvcc takes."""
    release = newest_release_within(cuda)
    return tuple(arch for arch in archs if _is_compiled_by(arch, release))


def _is_compiled_by(arch: str, release: str) -> bool:
    # The suffix is the `a` of sm_90a.
    return arch == gpus.ALL_MAJOR or gpus.parse(arch).compiled_by(release, gpus.suffix(arch))
