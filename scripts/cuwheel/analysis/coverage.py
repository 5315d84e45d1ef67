"""Which GPUs and drivers a wheel's device code runs on."""

from collections.abc import Iterable

from cuwheel.analysis import majors
from cuwheel.binary.facts import Binary, Fatbin
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.gpus import Gpu
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.results import GridRow

NATIVE, JIT, FAILS, UNSUPPORTED = "native", "JIT", "fails", "n/a"
_BEST_FIRST = (NATIVE, JIT, FAILS)
ANY_DRIVER = 10_000
_SERIES = 3  # one or two such fatbins are more likely a target that was built with the wrong flags


def kernels(binary: Binary) -> list[Fatbin]:
    return [fatbin for fatbin in binary.fatbins if fatbin.has_kernels]


def floor(binary: Binary) -> int:
    """The oldest driver that can load its device code and run its CUDA runtime."""
    major = majors.major_of(binary)
    compressed = any(image.zstd for image in binary.images)
    return max(releases.major_floor(major) if major else 0, releases.zstd_floor() if compressed else 0)


def ptx_floor(fatbin: Fatbin, gpu: Gpu) -> int | None:
    """The oldest driver that compiles this fatbin for `gpu`, or None if it has no PTX that fits."""
    fitting = (image for image in fatbin.images if image.kind == "ptx" and gpu.accepts("ptx", image.sm, image.suffix))
    return min((releases.ptx_floor(image.isa) for image in fitting), default=None)


def has_machine_code(fatbin: Fatbin, gpu: Gpu) -> bool:
    return any(image.kind == "sass" and gpu.accepts("sass", image.sm, image.suffix) for image in fatbin.images)


def general_kernels(binary: Binary) -> list[Fatbin]:
    """Its fatbins, less the fast paths that it chooses among at run time.

    Those are code for `sm_90a` or the like beside general code, and a series of fatbins for one architecture each
    beside one that serves them all, as cuSPARSE has.
    """
    general = [fatbin for fatbin in kernels(binary) if not all(image.suffix for image in fatbin.images)]
    singles = [fatbin for fatbin in general if len(fatbin.images) == 1 and fatbin.images[0].kind == "sass"]
    series = {fatbin.images[0].sm for fatbin in singles}
    if len(series) >= _SERIES and any(series <= {image.sm for image in fatbin.images} for fatbin in general):
        general = [fatbin for fatbin in general if fatbin not in singles]
    return general or kernels(binary)


def verdict(binary: Binary, gpu: Gpu, driver: int) -> str:
    """That of its worst fatbin."""

    def of(fatbin: Fatbin) -> str:
        if has_machine_code(fatbin, gpu):
            return NATIVE
        return JIT if (ptx_floor(fatbin, gpu) or ANY_DRIVER + 1) <= driver else FAILS

    return (
        FAILS
        if driver < floor(binary)
        else max(map(of, general_kernels(binary)), key=_BEST_FIRST.index, default=NATIVE)
    )


def with_device_code(files: Iterable[File]) -> list[list[File]]:
    """The binaries that have kernels, with the variants of one library together."""
    return variants.grouped(file for file in files if kernels(file.binary))


def wheel_verdict(groups: list[list[File]], gpu: Gpu, driver: int) -> str:
    """That of its worst binary, where the best variant stands for all."""
    best = (min((verdict(file.binary, gpu, driver) for file in group), key=_BEST_FIRST.index) for group in groups)
    return max(best, key=_BEST_FIRST.index)


def grid(files: Iterable[File], machine: str, asked: Iterable[Gpu] = (), driver: int | None = None) -> list[GridRow]:
    groups = with_device_code(files)
    if not groups:
        return []
    drivers = sorted({*releases.driver_branches(), *([driver] if driver else [])})
    rows = sorted({*(gpu for gpu in gpus.known().values() if machine == "aarch64" or not gpu.tegra), *asked})
    return [
        GridRow(
            gpu.arch,
            gpu.name,
            {str(d): wheel_verdict(groups, gpu, d) if gpu.supported_by(d) else UNSUPPORTED for d in drivers},
        )
        for gpu in rows
    ]
