"""Say which CUDA release a matrix's `cuda` value stands for, and which GPU architectures its nvcc compiles for."""

from collections.abc import Sequence

from cuwheel.catalog import gpus
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import minor_of, starts_with, version_tuple


def release_of(cuda: str) -> str:
    """Return the newest known release that a version covers: `12.9` for `12`, and `12.6` for `12.6.3`.

    `latest` covers them all. A version that the catalog lacks gives its own major and minor, so 14 gives 14.0.
    """
    major_and_minor = minor_of(cuda)
    covered: list[str] = [
        release for release in load_table("releases")["releases"] if starts_with(release, major_and_minor)
    ]
    if covered:
        return max(covered, key=version_tuple)
    if "." in major_and_minor:
        return major_and_minor
    return f"{major_and_minor}.0"


def release_numbers(cuda: str) -> tuple[int, ...]:
    """Return the major and the minor of the release that a version stands for."""
    return version_tuple(release_of(cuda))


def compilable_archs(archs: Sequence[str], cuda: str) -> tuple[str, ...]:
    """Return those of the architectures, such as `sm_90a` or `all-major`, that this CUDA's nvcc takes."""
    release = release_of(cuda)
    return tuple(arch for arch in archs if _is_compiled_by(arch, release))


def _is_compiled_by(arch: str, release: str) -> bool:
    return arch == gpus.ALL_MAJOR or gpus.parse(arch).compiled_by(release, gpus.suffix(arch))
