"""Have the driver load every fatbin of a package's binaries on one GPU, and record how each went.

A fatbin holds the device code of one translation unit, as images: machine code for certain GPUs, and PTX, which the
driver compiles just in time (JIT). Loading one shows whether its kernels could be launched, and launches none.

Relocatable code (`-rdc=true`) has a fatbin of linked machine code, and beside it the "parts" that it was linked from.
Where only their PTX suits the GPU, the driver is asked to link the parts, as it does for a launch.

The loading is done by a probe: a script that runs in a child process, and reports what happens as events.

A `File` is an installed binary, and its `binary` holds what was read from it. A `GpuFound` is one of this machine's
GPUs. The machine is called the runner, and is "sick" if its driver or GPU is at fault.

A MachineError blames this machine's GPU or driver, and not the wheel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cuwheel.analysis import coverage
from cuwheel.binary import elf, fatbin, pe
from cuwheel.binary.facts import BinaryFormat, Fatbin, Image
from cuwheel.binary.source import ByteSource, DamagedBinaryError
from cuwheel.catalog import gpus
from cuwheel.errors import MachineError
from cuwheel.host.probing import ProbeReport, ProbeRunner
from cuwheel.loader.site import File
from cuwheel.results import GpuFound
from cuwheel.util.enums import StrEnum

CUDA_SUCCESS = 0
CUDA_ERROR_OUT_OF_MEMORY = 2
CUDA_ERROR_NO_BINARY_FOR_GPU = 209
CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221
CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222
CUDA_ERROR_JIT_COMPILATION_DISABLED = 223
CUDA_ERROR_NOT_FOUND = 500
CRASHED = -1  # not a driver status: the process crashed or hung

MAX_KERNEL_NAMES = 50  # to report for one binary

# The errors that are the runner's fault and not the wheel's, with what to say of the GPU.
_RUNNER_PROBLEMS = {
    CUDA_ERROR_OUT_OF_MEMORY: "is out of memory",
    CUDA_ERROR_JIT_COMPILER_NOT_FOUND: "has no PTX compiler",
    CUDA_ERROR_JIT_COMPILATION_DISABLED: "has its PTX compiler switched off",
}
# The errors from linking a fatbin's parts that do count against the wheel.
_VERDICTS_OF_A_LINK = (CUDA_ERROR_NO_BINARY_FOR_GPU, CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
# Without eager loading the driver puts off most of the work, and so most of the errors.
_DRIVER_VARIABLES = {"CUDA_MODULE_LOADING": "EAGER", "CUDA_FORCE_PTX_JIT": "0"}
_MIN_JIT_SECONDS = 0.001


@dataclass(frozen=True)
class KernelOptions:
    """The time limits for loading fatbins. Each field has the name of its setting."""

    import_timeout: int  # seconds for all but compiling PTX
    jit_seconds: int  # seconds for compiling PTX


class FatbinExemption(StrEnum):
    """Why a fatbin that did not load is not held against the wheel."""

    OTHER_GPUS = "meant for other GPUs"
    NO_KERNELS = "without kernels"
    RELOCATABLE = "relocatable"  # it cannot be loaded without the code that it is linked with
    OUT_OF_TIME = "over the time for JIT"


@dataclass
class FatbinLoad:
    """One fatbin of a binary, and what came of loading it."""

    file: File
    offset: int
    size: int
    images: tuple[Image, ...]
    has_machine_code: bool  # for this GPU
    needs_jit: bool  # it has no machine code for this GPU, but PTX that suits
    parts: tuple[tuple[int, int], ...] = ()  # the offset and size of each relocatable fatbin to link in its place

    status: int | None = None  # the driver's status, or CRASHED; None if it was not tried
    kernel_count: int | None = None  # None if the driver cannot count
    seconds: float = 0.0
    kernel_names: list[str] = field(default_factory=list)  # read only after a failure
    exemption: FatbinExemption | None = None


@dataclass(frozen=True)
class BinaryLoad:
    """A binary that has device code, with its fatbins."""

    file: File
    fatbins: list[FatbinLoad]

    @property
    def failures(self) -> list[FatbinLoad]:
        """Return the fatbins that failed to load and are not exempt."""
        return [load for load in self.fatbins if load.status and not load.exemption]

    @property
    def untried(self) -> list[FatbinLoad]:
        """Return the fatbins that were never loaded, because the time for JIT ran out or an earlier fatbin hung."""
        return [load for load in self.fatbins if load.status is None]


def find_fatbins(files: Sequence[File], gpu: GpuFound) -> list[BinaryLoad]:
    """Return each of `files` that has device code, with its fatbins. Nothing is loaded yet."""
    return [BinaryLoad(file, list(_read_fatbins(file, gpu))) for file in files if file.binary.fatbins]


def _read_fatbins(file: File, gpu: GpuFound) -> Iterator[FatbinLoad]:
    arch = gpus.parse(gpu.arch)
    reader = pe if file.binary.format == BinaryFormat.PE else elf
    with open(file.path, "rb") as stream:
        # Each part comes as its offset, its size and its images, as does each linked fatbin from `fatbins_in`.
        parts = list(reader.relocatable_fatbins_in(stream))
        images_of_parts = {images: (offset, size) for offset, size, images in parts}
        extents_of_parts = tuple((offset, size) for offset, size, _ in parts)
        # The linker takes only machine code, so a part with only PTX is in no linked fatbin, and is tried too.
        never_linked = [(*extent, images) for images, extent in images_of_parts.items() if fatbin.is_only_ptx(images)]
        for offset, size, own_images in (*reader.fatbins_in(stream), *never_linked):
            # Add the PTX of the parts that this fatbin was linked from, if it was.
            images = fatbin.with_ptx_of_parts(own_images, images_of_parts)
            facts = Fatbin(images, has_kernels=True)
            has_machine_code = coverage.has_machine_code(facts, arch)
            needs_jit = not has_machine_code and coverage.oldest_driver_for_ptx(facts, arch) is not None
            load = FatbinLoad(file, offset, size, images, has_machine_code, needs_jit)
            is_ptx_of_parts = images != own_images or (offset, size) in extents_of_parts
            if needs_jit and is_ptx_of_parts:
                load.parts = extents_of_parts
            yield load


def load_fatbins(binaries: Sequence[BinaryLoad], gpu: GpuFound, probes: ProbeRunner, options: KernelOptions) -> str:
    """Load the fatbins, and fill in how each went. Return why none could be tried, or else an empty string.

    After a fatbin crashes the probe, a new process goes on with the next. Raise MachineError if the GPU is at fault.
    """
    fatbins: list[FatbinLoad] = []
    for binary in binaries:
        fatbins += binary.fatbins
    pending = [load for load in fatbins if not load.needs_jit]
    if options.jit_seconds:
        pending += _in_compiling_order([load for load in fatbins if load.needs_jit])

    while pending:
        jit_seconds_spent = sum(load.seconds for load in fatbins if load.needs_jit)
        jit_seconds_left = max(options.jit_seconds - jit_seconds_spent, _MIN_JIT_SECONDS)
        report = _run_probe(pending, gpu, probes, options.import_timeout, jit_seconds_left)
        # The last value of each key. `no_context` says why the GPU cannot be used, `started` is the index of the last
        # fatbin that began to load, and `out_of_time` says that the time for JIT is spent.
        reported = report.values
        driver_lacks_function = "no_context" in reported and reported["status"] is None
        if driver_lacks_function:
            return f"the driver cannot load modules: {reported['no_context']}"
        if "started" not in reported:
            raise _sick_runner(gpu, f"cannot be used: {reported.get('no_context') or report.describe_exit()}")
        for event in report.events:
            if "number" in event:
                _record_event(pending[event["number"]], event, gpu)

        last_started = reported["started"]
        last_one_finished = pending[last_started].status is not None
        if last_one_finished or "out_of_time" in reported:
            break
        pending[last_started].status = CRASHED
        if report.process.timed_out:
            break
        pending = pending[last_started + 1 :]

    for binary in binaries:
        _explain_failures(binary)
    return ""


def _in_compiling_order(fatbins: list[FatbinLoad]) -> list[FatbinLoad]:
    """Sort fatbins so that a time limit still covers as many kinds as possible.

    For each binary and each set of target GPUs, the smallest fatbin comes first. All the others follow, by size.
    """
    largest_first = sorted(fatbins, key=lambda load: -load.size)
    smallest = {(load.file, load.images): load for load in largest_first}
    return sorted(fatbins, key=lambda load: (smallest[load.file, load.images] is not load, load.size))


def _run_probe(
    fatbins: list[FatbinLoad], gpu: GpuFound, probes: ProbeRunner, load_seconds: float, jit_seconds: float
) -> ProbeReport:
    """Run probes/kernels.py, whose events identify each fatbin by its index in `fatbins`."""
    jobs = [
        {"number": number, "path": load.file.path, "offset": load.offset, "jit": load.needs_jit, "parts": load.parts}
        for number, load in enumerate(fatbins)
    ]
    timeout = load_seconds + jit_seconds
    return probes.run("kernels", timeout, _DRIVER_VARIABLES, gpu=gpu.index, jobs=jobs, jit_seconds=jit_seconds)


def _record_event(load: FatbinLoad, event: dict[str, Any], gpu: GpuFound) -> None:
    """Store what the probe reported of one fatbin."""
    load.status = event["status"]
    load.kernel_count = event["kernels"]
    load.seconds = event["seconds"]
    if load.status in _RUNNER_PROBLEMS:
        raise _sick_runner(gpu, f"{_RUNNER_PROBLEMS[load.status]} (error {load.status})")
    if load.has_machine_code or load.needs_jit:
        return
    # The driver gives one of these two answers for relocatable code that was linked for other GPUs.
    loaded_nothing = load.status == CUDA_SUCCESS and load.kernel_count == 0
    if loaded_nothing or load.status == CUDA_ERROR_NOT_FOUND:
        load.status = CUDA_ERROR_NO_BINARY_FOR_GPU


def _sick_runner(gpu: GpuFound, problem: str) -> MachineError:
    return MachineError(f"this machine is faulty: the {gpu.name} {problem}")


def _explain_failures(binary: BinaryLoad) -> None:
    """For each fatbin that failed, set its `exemption` if it has one, or else read the names of its kernels.

    The names have to be decompressed, so reading stops once there are enough.
    """
    facts = binary.file.binary
    # A "general" fatbin must run on every GPU. The others are optional fast paths, which need not load on this one.
    meant_for_every_gpu = {general.images for general in coverage.general_fatbins(facts)}
    named_count = 0
    with open(binary.file.path, "rb") as stream:
        for load in binary.failures:
            lacks_code = load.status == CUDA_ERROR_NO_BINARY_FOR_GPU
            if lacks_code and load.images not in meant_for_every_gpu:
                has_kernels = any(other.images == load.images for other in coverage.fatbins_with_kernels(facts))
                load.exemption = FatbinExemption.OTHER_GPUS if has_kernels else FatbinExemption.NO_KERNELS
                continue
            if load.parts and load.status not in _VERDICTS_OF_A_LINK:
                # The parts of separate links may define one name twice, and nothing says which belong together.
                load.exemption = FatbinExemption.RELOCATABLE
                continue
            if named_count >= MAX_KERNEL_NAMES:
                continue
            try:
                load.kernel_names, is_relocatable = fatbin.kernel_names(ByteSource(stream), load.offset)
            except DamagedBinaryError:
                continue
            if load.parts:  # the kernels may be in another part
                named_count += len(load.kernel_names)
            elif not load.kernel_names:
                load.exemption = FatbinExemption.NO_KERNELS
            elif is_relocatable and not lacks_code:
                load.exemption = FatbinExemption.RELOCATABLE
            else:
                named_count += len(load.kernel_names)
