"""GPUs and drivers that the device code does not serve. One usable variant of a library is enough."""

from collections.abc import Iterator

from cuwheel.analysis import coverage, majors
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.coverage import ANY_DRIVER, FAILS
from cuwheel.binary.facts import Binary
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.gpus import Gpu
from cuwheel.loader import variants
from cuwheel.results import Finding, Severity


def missing_arch(subject: WheelContext) -> Iterator[Finding]:
    for group in coverage.with_device_code(subject.alone.own):
        lacking = [gpu for gpu in subject.gpus if coverage.wheel_verdict([group], gpu, ANY_DRIVER) == FAILS]
        if lacking:
            file = group[-1]
            worst = next(
                f
                for f in coverage.general_kernels(file.binary)
                if not any(lacking[0].accepts(i.kind, i.sm, i.suffix) for i in f.images)
            )
            whose = "It has" if len(coverage.kernels(file.binary)) == 1 else "Some of its kernels have"
            message = (
                f"On {_named(lacking)}, a launch fails: no kernel image is available."
                f" {whose} only {', '.join(dict.fromkeys(image.name for image in worst.images))}."
            )
            fix = f"compile for {', '.join(gpu.arch for gpu in lacking)}, or include PTX for an older target"
            fix += "; if the build names its own list, --force-arch overrules that"
            yield Finding("missing-arch", Severity.ERROR, file.member, None, message, fix)


def ptx_too_new(subject: WheelContext) -> Iterator[Finding]:
    candidates = subject.gpus or [gpu for gpu in gpus.known().values() if not gpu.tegra]
    for group in coverage.with_device_code(subject.alone.own):
        needed = {}
        for gpu in candidates:
            floors = [floor for file in group if (floor := _jit_floor(file.binary, gpu)) is not None]
            promised = subject.driver or max(gpu.driver, min(_promised(file.binary) for file in group))
            if floors and min(floors) > promised and (subject.gpus or gpu.supported_by(promised)):
                needed[gpu] = min(floors), promised
        if needed:
            floor, promised = max(floor for floor, _ in needed.values()), min(driver for _, driver in needed.values())
            isa = ", ".join(sorted({image.isa for image in group[0].binary.images if image.isa}))
            message = (
                f"On {_named(list(needed))} with driver {promised}, a launch fails: only PTX serves there,"
                f" and ISA {isa} needs {releases.describe_driver(floor)}."
            )
            fix = "add machine code for those GPUs, or build with an older CUDA of the same major"
            yield Finding(
                "ptx-too-new",
                Severity.ERROR if subject.driver else Severity.WARNING,
                group[0].member,
                None,
                message,
                fix,
            )


def _jit_floor(binary: Binary, gpu: Gpu) -> int | None:
    """The driver that its PTX needs on `gpu`: 0 if none is used, None if some fatbin does not serve it at all."""
    floors = [
        coverage.ptx_floor(f, gpu) for f in coverage.general_kernels(binary) if not coverage.has_machine_code(f, gpu)
    ]
    return None if None in floors else max(filter(None, floors), default=0)


def _promised(binary: Binary) -> int:
    """What users expect without being told: any driver of its CUDA major."""
    return releases.major_floor(majors.major_of(binary) or 0)


def driver_floor(subject: WheelContext) -> Iterator[Finding]:
    for group in variants.grouped(file for file in subject.alone.own if coverage.floor(file.binary)):
        file = min(group, key=lambda file: coverage.floor(file.binary))
        floor, promised = coverage.floor(file.binary), subject.driver or _promised(file.binary)
        if floor > promised:
            if floor == _promised(file.binary):
                reason, fix = f"it is built with CUDA {majors.major_of(file.binary)}", "build with an older CUDA"
            else:
                reason, fix = "its device code is compressed with Zstandard", "compile with --compress-mode=speed"
            message = (
                f"With driver {promised}, CUDA fails to start: {reason}, which needs {releases.describe_driver(floor)}."
            )
            fix += f", or promise driver {floor}"
            yield Finding(
                "driver-floor", Severity.ERROR if subject.driver else Severity.NOTE, file.member, None, message, fix
            )


def _named(some: list[Gpu]) -> str:
    return ", ".join(f"{gpu.name} ({gpu.arch})" for gpu in some)
