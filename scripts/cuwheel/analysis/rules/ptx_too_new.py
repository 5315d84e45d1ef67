"""The rule `ptx-too-new`: a GPU is served only by PTX, and the promised driver is too old to compile that PTX.

PTX is NVIDIA's intermediate code, which the driver compiles just in time (JIT), and its version is the "ISA". A
"fatbin" holds "images" of the same kernels as PTX or machine code. A driver is given as its branch, such as 580, and
the promised driver is that of --driver. If the wheel has builds of a library for several CUDA versions, only one build
must work.

`context.binaries_and_needed_kernel_files` lists the wheel's binaries and files of device code. Each has its path in the
wheel as `member`, and what was read from it as `binary`. A `Finding` is one reported fault.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cuwheel.analysis import coverage
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import Binary
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.gpus import Gpu
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity


class _Shortfall(NamedTuple):
    """A GPU on which a library's PTX needs a newer driver than users may have."""

    gpu: Gpu
    needed_driver: int
    promised_driver: int


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each affected library, for the GPUs of --arch or else for all but NVIDIA's embedded Tegra GPUs."""
    candidate_gpus = context.requested_gpus or [gpu for gpu in gpus.common_gpus() if not gpu.tegra]
    severity = Severity.NOTE  # nothing was promised, so this only says what some users need
    if context.promised_driver:
        severity = Severity.ERROR
    elif context.requested_gpus:
        severity = Severity.WARNING
    for builds in coverage.group_files_with_kernels(context.binaries_and_needed_kernel_files):
        shortfalls = list(filter(None, (_find_shortfall(builds, gpu, context) for gpu in candidate_gpus)))
        if shortfalls:
            yield _report(builds[0], shortfalls, severity)


def _find_shortfall(builds: list[File], gpu: Gpu, context: WheelContext) -> _Shortfall | None:
    needed_by_each = [_oldest_driver_for_jit(file.binary, gpu) for file in builds]
    needed_driver = min((driver for driver in needed_by_each if driver is not None), default=0)

    promised_driver = context.promised_driver
    if not promised_driver:  # assume the oldest driver that supports both the CUDA major version and the GPU
        oldest_of_major = min(coverage.oldest_driver_of_major(file.binary) for file in builds)
        promised_driver = max(gpu.driver, oldest_of_major)  # `gpu.driver` is the first driver for that GPU

    gpu_matters = bool(context.requested_gpus) or gpu.supported_by(promised_driver)
    if gpu_matters and needed_driver > promised_driver:
        return _Shortfall(gpu, needed_driver, promised_driver)
    return None


def _oldest_driver_for_jit(binary: Binary, gpu: Gpu) -> int | None:
    """Return the oldest driver that compiles a binary's PTX for a GPU.

    Return 0 if machine code serves the GPU, and None if some kernels have no code for it at all.
    """
    oldest = 0
    # "General" fatbins must run on every GPU, unlike fast paths that are chosen at run time.
    for fatbin in coverage.general_fatbins(binary):
        if coverage.has_machine_code(fatbin, gpu):
            continue
        driver = coverage.oldest_driver_for_ptx(fatbin, gpu)
        if driver is None:
            return None
        oldest = max(oldest, driver)
    return oldest


def _report(file: File, shortfalls: list[_Shortfall], severity: Severity) -> Finding:
    gpu_names = coverage.name_gpus(shortfall.gpu for shortfall in shortfalls)
    needed_driver = max(shortfall.needed_driver for shortfall in shortfalls)
    promised_driver = min(shortfall.promised_driver for shortfall in shortfalls)
    isa_versions = ", ".join(sorted({image.isa for image in file.binary.images if image.isa}))
    message = (
        f"On {gpu_names} with driver {promised_driver}, a launch fails: there is only PTX,"
        f" and PTX ISA {isa_versions} needs {releases.describe_driver(needed_driver)}."
    )
    fix = "add machine code for those GPUs, or build with an older CUDA of the same major"
    return RULE.make_finding(severity, message, fix, binary=file.member)


RULE = Rule(
    name="ptx-too-new",
    summary="A GPU has only PTX, and the oldest supported driver cannot compile it.",
    explanation="""
        Launching a kernel fails with "the provided PTX was compiled with an unsupported toolchain". The wheel has only
        PTX for that GPU, and the driver is older than the nvcc that wrote it. Machine code runs on any driver of its
        CUDA major, but PTX does not. The driver that is judged is `--driver`, or else the oldest that supports both the
        major and the GPU.
    """,
    severity="An error with `--driver`, a warning with `--arch` alone, and otherwise a note.",
    fix="Add machine code for the GPU, or build with an older CUDA of the same major.",
    check_wheel=check_wheel,
)
