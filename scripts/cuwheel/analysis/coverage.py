"""Work out which GPUs and drivers a wheel's device code runs on.

Device code comes in fatbins. Each holds images of the same kernels: machine code (SASS) for some architectures, and
PTX that a new enough driver compiles just in time. A driver is given as its branch, such as 580. "Variants" are builds
of one library for several CUDA versions, of which a package picks one at run time.

An "sm" is the number of a GPU architecture: 80 for sm_80. A CUDA "major" is 12 for CUDA 12.4. The "grid" is the
report's table of GPUs against drivers.

A `File` is an installed binary, and its `binary` is what was read from it. `gpu.accepts` says whether a GPU can use an
image. A "floor" is the oldest driver that supports something, and an image's `isa` is its version of PTX.
"""

from collections.abc import Iterable

from cuwheel.analysis import cuda_majors
from cuwheel.binary.facts import Binary, Fatbin, ImageKind
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.gpus import Gpu
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.results import GridRow
from cuwheel.util.enums import StrEnum

DRIVER_NEWER_THAN_ALL = 10_000  # a branch that is new enough for everything
# Fatbins for a single architecture count as fast paths only if they cover this many architectures. With fewer, they are
# more likely code that was built with the wrong flags.
_FEWEST_FAST_PATHS_IN_A_SERIES = 3


class GpuSupport(StrEnum):
    """How device code runs on one GPU with one driver. The values are shown in the report's grid."""

    NATIVE = "native"
    JIT = "JIT"
    FAILS = "fails"
    NOT_APPLICABLE = "n/a"  # that driver does not support that GPU


_BEST_FIRST = (GpuSupport.NATIVE, GpuSupport.JIT, GpuSupport.FAILS)


def fatbins_with_kernels(binary: Binary) -> list[Fatbin]:
    """Return a binary's fatbins, apart from those without kernels, such as the one that nvcc adds when it links."""
    return [fatbin for fatbin in binary.fatbins if fatbin.has_kernels]


def general_fatbins(binary: Binary) -> list[Fatbin]:
    """Return the fatbins that must run on every GPU, which leaves out fast paths that are chosen at run time.

    Two kinds of fatbin are taken for fast paths. The first has only targets with a suffix, such as `sm_90a`. The second
    belongs to a series of fatbins with one architecture each, where another fatbin covers all those architectures.
    cuSPARSE has such a series.
    """
    with_kernels = fatbins_with_kernels(binary)
    general = [fatbin for fatbin in with_kernels if not all(image.suffix for image in fatbin.images)]
    series = [fatbin for fatbin in general if len(fatbin.images) == 1 and fatbin.images[0].kind == ImageKind.SASS]
    series_sms = {fatbin.images[0].sm for fatbin in series}
    is_long_series = len(series_sms) >= _FEWEST_FAST_PATHS_IN_A_SERIES
    if is_long_series and any(series_sms <= _target_sms(fatbin) for fatbin in general):
        general = [fatbin for fatbin in general if fatbin not in series]
    return general or with_kernels


def oldest_driver(binary: Binary) -> int:
    """Return the oldest driver that can load a binary and its device code and run its CUDA runtime, or 0 if any can."""
    oldest = 0
    if major := cuda_majors.major_of(binary):
        oldest = releases.major_floor(major)
    if any(image.zstd for image in binary.images):  # older drivers cannot decompress Zstandard
        oldest = max(oldest, releases.zstd_floor())
    return max(oldest, *find_new_driver_functions(binary).values(), 0)


def find_new_driver_functions(binary: Binary) -> dict[str, int]:
    """Return the driver's functions that a binary cannot load without, each with the first driver that has it."""
    if not any(name.lower().startswith(("libcuda.so", "nvcuda.dll")) for name in binary.needs):
        return {}
    names = [name for group in binary.imports if not group.weak for name in group.names if name.startswith("cu")]
    floors = {name: releases.driver_function_floor(name) for name in sorted(names)}
    return {name: floor for name, floor in floors.items() if floor}


def oldest_driver_of_major(binary: Binary) -> int:
    """Return the oldest driver for a binary's CUDA major. By default, users expect the wheel to work with it."""
    return releases.major_floor(cuda_majors.major_of(binary) or 0)


def oldest_driver_for_ptx(fatbin: Fatbin, gpu: Gpu) -> int | None:
    """Return the oldest driver that compiles a fatbin for a GPU, or None if the fatbin has no PTX that fits."""
    fitting = (
        image
        for image in fatbin.images
        if image.kind == ImageKind.PTX and gpu.accepts(image.kind, image.sm, image.suffix)
    )
    return min((releases.ptx_floor(image.isa) for image in fitting), default=None)


def has_machine_code(fatbin: Fatbin, gpu: Gpu) -> bool:
    """Return whether a fatbin runs on a GPU without being compiled."""
    return any(
        image.kind == ImageKind.SASS and gpu.accepts(image.kind, image.sm, image.suffix) for image in fatbin.images
    )


def judge_binary(binary: Binary, gpu: Gpu, driver: int) -> GpuSupport:
    """Return how a binary runs on a GPU. The worst result among its fatbins decides."""
    if driver < oldest_driver(binary):
        return GpuSupport.FAILS
    verdicts = (_judge_fatbin(fatbin, gpu, driver) for fatbin in general_fatbins(binary))
    return max(verdicts, key=_BEST_FIRST.index, default=GpuSupport.NATIVE)


def judge_variants(group: list[File], gpu: Gpu, driver: int) -> GpuSupport:
    """Return how a library runs on a GPU. The best result among its variants decides."""
    return min((judge_binary(file.binary, gpu, driver) for file in group), key=_BEST_FIRST.index)


def group_files_with_kernels(files: Iterable[File]) -> list[list[File]]:
    """Return the binaries that have kernels, with the variants of one library, a "family", together."""
    return variants.group_by_family(file for file in files if fatbins_with_kernels(file.binary))


def name_gpus(some_gpus: Iterable[Gpu]) -> str:
    """Return a list of GPUs for a message: `Ampere (sm_80), Hopper (sm_90)`."""
    return ", ".join(f"{gpu.name} ({gpu.arch})" for gpu in some_gpus)


def make_grid(
    files: Iterable[File], machine: str, requested_gpus: Iterable[Gpu] = (), promised_driver: int | None = None
) -> list[GridRow]:
    """Return how a wheel's files run on each common GPU with each driver, or no rows if they have no kernels.

    `machine` is the CPU architecture. `promised_driver` is the oldest driver that the wheel is meant to work with.
    """
    groups = group_files_with_kernels(files)
    if not groups:
        return []
    drivers = set(releases.driver_branches())
    if promised_driver:
        drivers.add(promised_driver)
    # Tegra, NVIDIA's line of embedded GPUs, is ARM only.
    possible_gpus = [gpu for gpu in gpus.common_gpus() if machine == "aarch64" or not gpu.tegra]
    supported_gpus = [gpu for gpu in possible_gpus if any(map(gpu.supported_by, drivers))]

    rows = []
    for gpu in sorted({*supported_gpus, *requested_gpus}):
        cells: dict[str, str] = {str(driver): _judge_wheel(groups, gpu, driver) for driver in sorted(drivers)}
        rows.append(GridRow(gpu.arch, gpu.name, cells))
    return rows


def _target_sms(fatbin: Fatbin) -> set[int]:
    return {image.sm for image in fatbin.images}


def _judge_fatbin(fatbin: Fatbin, gpu: Gpu, driver: int) -> GpuSupport:
    if has_machine_code(fatbin, gpu):
        return GpuSupport.NATIVE
    needed_driver = oldest_driver_for_ptx(fatbin, gpu)
    if needed_driver and needed_driver <= driver:
        return GpuSupport.JIT
    return GpuSupport.FAILS


def _judge_wheel(groups: list[list[File]], gpu: Gpu, driver: int) -> GpuSupport:
    """Return how a wheel runs on a GPU. The worst result among its libraries decides."""
    if not gpu.supported_by(driver):
        return GpuSupport.NOT_APPLICABLE
    return max((judge_variants(group, gpu, driver) for group in groups), key=_BEST_FIRST.index)
