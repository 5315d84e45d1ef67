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


def format_arch_input(archs: Sequence[str]) -> str:
    """Return a build job's `arch`. The newest gets PTX in any case, so only the others keep a `+PTX`."""
    if gpus.ALL_MAJOR in archs:  # only the build knows which is the newest
        return ", ".join(archs)
    newest = max(archs, key=lambda arch: (gpus.parse(arch).sm, gpus.suffix(arch)), default="")
    spelt = [arch.removesuffix(gpus.WITH_PTX) if arch == newest else arch for arch in archs]
    return ", ".join(dict.fromkeys(spelt))
