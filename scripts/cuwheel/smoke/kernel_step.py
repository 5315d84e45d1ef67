"""The step `kernels` of `cuwheel smoke`: load the package's GPU code on each model of GPU, and report failures.

A fatbin is the container in which a binary holds GPU (device) code, and fatbin_loading.py gives each to the driver. It
holds images: machine code for certain GPUs, or PTX, which the driver compiles just in time (JIT). A finding is a fault
of the wheel, and a disagreement is a case where `cuwheel check` predicted the opposite.

A `RealImport` records an import of the package in a child process, as opposed to the simulated import of `cuwheel
check`. Its `package` is the installed wheel, whose `files` are its binaries. The `Runner` describes this machine's
driver and GPUs.

A `FatbinLoad` records how loading one fatbin went, and a `BinaryLoad` holds those of one binary. A `FatbinExemption` is
a reason why a fatbin need not load. A `KernelsLoaded` is the report's summary of one binary on one GPU.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
`variants` deals with the builds of one library for several CUDA or torch versions.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from cuwheel.analysis import coverage
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.coverage import GpuSupport
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules import corrupt_binary
from cuwheel.binary.facts import Image
from cuwheel.catalog import gpus
from cuwheel.errors import MachineError
from cuwheel.host.gpu_health import distinct_gpus, driver_branch
from cuwheel.host.real_import import RealImport
from cuwheel.loader import variants
from cuwheel.results import Finding, GpuFound, KernelsLoaded, Runner, Severity, Status
from cuwheel.smoke import fatbin_loading
from cuwheel.smoke.fatbin_loading import BinaryLoad, FatbinExemption, FatbinLoad, KernelOptions
from cuwheel.smoke.outcome import StepOutcome
from cuwheel.util.text import count_with_noun, list_first_few

_ARCH_IN_FILE_NAME = re.compile(r"(?<![a-z])(sm|compute)_?\d{2,3}[af]?(?![a-z0-9])", re.IGNORECASE)  # libx_sm90.so


def load_kernels(real_import: RealImport, runner: Runner, options: KernelOptions) -> StepOutcome:
    """Run the step. It needs only the installed files, so it runs after a failed import too."""
    package = real_import.package
    # Run the rule of `cuwheel check` that finds damaged binaries, and load nothing if there is one.
    damage = list(corrupt_binary.check_wheel(WheelContext(package.facts, CheckOptions(), package.installation.target)))
    if damage:
        return StepOutcome(findings=damage)
    if not any(file.binary.fatbins for file in package.files):
        return StepOutcome.skipped("it has no device code")
    if not runner.gpus:
        return StepOutcome.skipped_without_gpu(runner)

    reports: list[KernelsLoaded] = []
    findings: list[Finding] = []
    disagreements: list[str] = []
    branch = driver_branch(runner)  # such as "580", or empty if it is not known
    for gpu in distinct_gpus(runner):
        if not gpu.arch:
            obstacle = "the driver does not say which GPU it has"
            return StepOutcome(obstacle, Status.SKIPPED, kernels=reports, disagreements=disagreements)
        binaries = fatbin_loading.find_fatbins(package.files, gpu)
        try:
            # This fills in `binaries`, and returns why it could not, if so. `probes` runs scripts in the wheel's
            # environment.
            obstacle = fatbin_loading.load_fatbins(binaries, gpu, package.environment.probes, options)
        except MachineError as error:  # this machine's GPU or driver is at fault, and not the wheel
            return StepOutcome(kernels=reports, runner_error=error)
        if obstacle:
            return StepOutcome(obstacle, Status.SKIPPED, kernels=reports, disagreements=disagreements)

        reports += [report_binary(binary, gpu) for binary in binaries]
        findings += _failure_findings(binaries, gpu, real_import)
        findings += _time_limit_findings(binaries, gpu, options.jit_seconds)
        if branch:
            disagreements += _find_disagreements(binaries, gpu, int(branch))

    outcome = StepOutcome(summarise(reports), findings=findings, kernels=reports, disagreements=disagreements)
    if not any(report.fatbins for report in reports):
        outcome.status = Status.SKIPPED
    return outcome


def report_binary(binary: BinaryLoad, gpu: GpuFound) -> KernelsLoaded:
    """Return the counts of what was loaded of one binary, what failed and what was left out."""
    loaded = [load for load in binary.fatbins if load.status == fatbin_loading.CUDA_SUCCESS]
    exemptions = [load.exemption for load in binary.fatbins if load.exemption]
    exemptions += [FatbinExemption.OUT_OF_TIME for _ in binary.untried]
    left_out = Counter(exemption.value for exemption in exemptions)
    return KernelsLoaded(
        binary=binary.file.member,
        gpu=gpu.name,
        fatbins=len(loaded),
        kernels=_total_if_known([load.kernel_count for load in loaded]),
        by_jit=sum(load.needs_jit for load in loaded),
        failed=tuple(_kernel_names(binary.failures)[: fatbin_loading.MAX_KERNEL_NAMES]),
        left_out=dict(sorted(left_out.items())),
        seconds=round(sum(load.seconds for load in binary.fatbins), 3),
    )


def summarise(reports: Sequence[KernelsLoaded]) -> str:
    """Return a line such as `loaded 3 fatbins with 12 kernels on the H100; left out 1 without kernels`."""
    summary = f"loaded {count_with_noun(sum(report.fatbins for report in reports), 'fatbin')}"
    kernel_count = _total_if_known([report.kernels for report in reports])
    if kernel_count is not None:
        summary += f" with {count_with_noun(kernel_count, 'kernel')}"
    gpu_names = dict.fromkeys(report.gpu for report in reports)
    summary += f" on the {', '.join(gpu_names)}"

    left_out: Counter[str] = Counter()
    for report in reports:
        left_out.update(report.left_out)
    if left_out:
        summary += "; left out " + ", ".join(f"{count} {reason}" for reason, count in sorted(left_out.items()))
    return summary


def _total_if_known(counts: list[int | None]) -> int | None:
    """Return the sum of some counts, or None if any count is None."""
    if None in counts:
        return None
    return sum(count or 0 for count in counts)


def _kernel_names(fatbins: list[FatbinLoad]) -> list[str]:
    names = []
    for load in fatbins:
        names += load.kernel_names
    return names


def _failure_findings(binaries: list[BinaryLoad], gpu: GpuFound, real_import: RealImport) -> Iterator[Finding]:
    """Yield a finding for each error with which a binary's fatbins failed.

    A wheel may hold several builds of one library, for different CUDA versions or GPUs. It is enough that one of the
    builds which the import loaded works or, if the import loaded none, that any build works.
    """
    builds_by_library: dict[str, list[BinaryLoad]] = {}
    for binary in binaries:
        # `family_of` gives a name that the builds for different CUDA versions share. Blank out the GPU in it too.
        library = _ARCH_IN_FILE_NAME.sub("*", variants.family_of(binary.file))
        builds_by_library.setdefault(library, []).append(binary)

    for builds in builds_by_library.values():
        in_use = [binary for binary in builds if binary.file in real_import.binaries_at_import] or builds
        if not all(binary.failures for binary in in_use):
            continue
        blamed = in_use[-1]
        severity = Severity.ERROR
        if real_import.package.options.is_optional(blamed.file.member):
            severity = Severity.WARNING
        failures = blamed.failures
        for status in dict.fromkeys(load.status for load in failures):
            yield _describe_failure([load for load in failures if load.status == status], gpu, severity)


def _describe_failure(fatbins: list[FatbinLoad], gpu: GpuFound, severity: Severity) -> Finding:
    """Return the finding for fatbins of one binary that all failed with the same status."""
    status = fatbins[0].status
    kernels = list_first_few(_kernel_names(fatbins), 5) or "its kernels"
    images: list[Image] = []
    for load in fatbins:
        images += load.images

    if status == fatbin_loading.CUDA_ERROR_NO_BINARY_FOR_GPU:
        targets = ", ".join(dict.fromkeys(image.name for image in images))
        rule = "missing-arch"
        problem = f"there is no usable code for {kernels}: only {targets}"
        fix = f"compile for {gpu.arch}, or include PTX for an older target"
    elif status == fatbin_loading.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        isa_versions = ", ".join(sorted({image.isa for image in images if image.isa}))
        rule = "ptx-too-new"
        problem = f"the driver cannot compile the PTX of {kernels}: ISA {isa_versions} is too new for it"
        fix = f"add machine code for {gpu.arch}, or build with an older CUDA"
    else:
        symptom = "crashes or hangs" if status == fatbin_loading.CRASHED else f"fails with error {status}"
        rule = "bad-device-code"
        problem = f"the driver {symptom} when it loads {kernels}"
        fix = "build it again"
    message = f"On the {gpu.name} ({gpu.arch}), {problem}."
    return Finding(rule, severity, fatbins[0].file.member, gpu.arch, message, fix)


def _time_limit_findings(binaries: list[BinaryLoad], gpu: GpuFound, jit_seconds: int) -> Iterator[Finding]:
    """Yield one note if there was no time to compile the PTX of some fatbins."""
    untried = []
    for binary in binaries:
        untried += binary.untried
    if not untried:
        return
    message = (
        f"On the {gpu.name}, {count_with_noun(len(untried), 'fatbin')} with only PTX for it could not be"
        f" compiled within {jit_seconds} s. Users wait as long at the first launch."
    )
    fix = f"compile for {gpu.arch}, or raise --jit-seconds"
    yield Finding("kernels-left-out", Severity.NOTE, untried[0].file.member, gpu.arch, message, fix)


def _find_disagreements(binaries: list[BinaryLoad], gpu: GpuFound, driver: int) -> Iterator[str]:
    """Yield a line for each binary that `cuwheel check` predicts wrongly, for this GPU and driver (such as 535)."""
    for binary in binaries:
        facts = binary.file.binary
        if binary.untried or driver < coverage.oldest_driver(facts):
            continue
        predicted_to_load = coverage.judge_binary(facts, gpus.parse(gpu.arch), driver) != GpuSupport.FAILS
        opening = f"on the {gpu.name}, the kernels of {binary.file.member} were predicted to"
        if predicted_to_load and binary.failures:
            yield f"{opening} load, and did not"
        elif not predicted_to_load and not binary.failures:
            yield f"{opening} fail, and loaded"
