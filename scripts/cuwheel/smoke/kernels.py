"""Load every fatbin of a package's binaries through the driver."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cuwheel.analysis import coverage
from cuwheel.binary import elf, fatbin, pe
from cuwheel.binary.facts import Fatbin, Image
from cuwheel.binary.source import DamagedError, Source
from cuwheel.catalog import gpus
from cuwheel.config import Settings
from cuwheel.errors import MachineError
from cuwheel.host.asking import Asker
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.results import Finding, GpuFound, KernelsLoaded, Severity
from cuwheel.util.text import abbreviated, counted

_NO_CODE, _PTX_TOO_NEW, _NOT_FOUND, _CRASHED = 209, 222, 500, -1
_RUNNERS_FAULT = {2: "is out of memory", 221: "has no PTX compiler", 223: "has its PTX compiler switched off"}
_ARCH_IN_NAME = re.compile(r"(?<![a-z])(sm|compute)_?\d{2,3}[af]?(?![a-z0-9])", re.IGNORECASE)
_MOST_NAMES = 50
# Without eager loading the driver puts off most of the work, and so most of the errors.
_ENV = {"CUDA_MODULE_LOADING": "EAGER", "CUDA_FORCE_PTX_JIT": "0"}


@dataclass
class _Job:
    file: File
    offset: int
    size: int
    images: tuple[Image, ...]
    native: bool  # these two say what is expected of it
    jit: bool
    status: int | None = None  # None if it was not tried
    kernels: int | None = None
    seconds: float = 0.0
    names: list[str] = field(default_factory=list)
    excuse: str = ""  # why a failure does not count


class KernelTest:
    def __init__(self, files: Sequence[File], gpu: GpuFound, asker: Asker, settings: Settings) -> None:
        self.gpu, self.asker, self.settings = gpu, asker, settings
        self.files = [file for file in files if file.binary.fatbins]
        self.jobs = [job for file in self.files for job in self._jobs(file)]

    def _jobs(self, file: File) -> Iterator[_Job]:
        gpu = gpus.parse(self.gpu.arch)
        with open(file.path, "rb") as stream:
            for offset, size, images in (pe if file.binary.format == "pe" else elf).fatbins_in(stream):
                one = Fatbin(images, True)
                native = coverage.has_machine_code(one, gpu)
                yield _Job(file, offset, size, images, native, not native and coverage.ptx_floor(one, gpu) is not None)

    def run(self) -> str:
        """Returns why nothing could be tried, or nothing. Of the PTX, the smallest of each kind goes first."""
        smallest = {(job.file, job.images): job for job in sorted(self.jobs, key=lambda job: -job.size)}
        pending = sorted(
            self.jobs,
            key=lambda job: (job.jit, job.jit and smallest[job.file, job.images] is not job, job.size * job.jit),
        )
        pending = [job for job in pending if not job.jit or self.settings.jit_seconds]
        while pending:
            budget = max(self.settings.jit_seconds - sum(job.seconds for job in self.jobs if job.jit), 0.001)
            jobs = [{"number": n, "path": j.file.path, "offset": j.offset, "jit": j.jit} for n, j in enumerate(pending)]
            limit = self.settings.import_timeout + budget
            reply = self.asker.ask("kernels", limit, _ENV, gpu=self.gpu.index, jobs=jobs, jit_seconds=budget)
            if "no_context" in reply.facts and reply.facts["status"] is None:
                return f"the driver cannot load modules: {reply.facts['no_context']}"
            if "started" not in reply.facts:
                raise self._sick(f"cannot be used: {reply.facts.get('no_context') or reply.death}")
            for event in (event for event in reply.events if "number" in event):
                self._note(pending[event["number"]], event)
            last = reply.facts["started"]
            if pending[last].status is not None or "out_of_time" in reply.facts:
                break
            pending[last].status = _CRASHED
            pending = [] if reply.outcome.timed_out else pending[last + 1 :]
        for file in self.files:
            self._explain(file)
        return ""

    def _note(self, job: _Job, event: dict[str, Any]) -> None:
        job.status, job.kernels, job.seconds = event["status"], event["kernels"], event["seconds"]
        if job.status in _RUNNERS_FAULT:
            raise self._sick(f"{_RUNNERS_FAULT[job.status]} (error {job.status})")
        if not (job.native or job.jit) and (job.status == _NOT_FOUND or (job.status, job.kernels) == (0, 0)):
            job.status = _NO_CODE  # what the driver makes of relocatable code that was linked for other GPUs

    def _sick(self, problem: str) -> MachineError:
        return MachineError(f"the runner is sick: the {self.gpu.name} {problem}")

    def _explain(self, file: File) -> None:
        """Only a fatbin that failed is decompressed, and only until enough kernels are named."""
        general, named = {one.images for one in coverage.general_kernels(file.binary)}, 0
        with open(file.path, "rb") as stream:
            for job in (job for job in self.jobs if job.file is file and job.status):
                if job.status == _NO_CODE and job.images not in general:
                    has_kernels = any(one.images == job.images for one in coverage.kernels(file.binary))
                    job.excuse = "meant for other GPUs" if has_kernels else "without kernels"
                elif named < _MOST_NAMES:
                    try:
                        job.names, relocatable = fatbin.kernel_names(Source(stream), job.offset)
                    except DamagedError:
                        continue
                    job.excuse = (
                        "without kernels" if not job.names else "relocatable" * (relocatable and job.status != _NO_CODE)
                    )
                    named += len(job.names) * (not job.excuse)

    def failed(self, file: File) -> list[_Job]:
        return [job for job in self.jobs if job.file is file and job.status and not job.excuse]

    def reports(self) -> Iterator[KernelsLoaded]:
        for file in self.files:
            jobs = [job for job in self.jobs if job.file is file]
            loaded = [job for job in jobs if job.status == 0]
            reasons = ["over the time for JIT" if job.status is None else job.excuse for job in jobs]
            yield KernelsLoaded(
                binary=file.member,
                gpu=self.gpu.name,
                fatbins=len(loaded),
                kernels=None if any(job.kernels is None for job in loaded) else sum(job.kernels or 0 for job in loaded),
                by_jit=sum(job.jit for job in loaded),
                failed=tuple(name for job in self.failed(file) for name in job.names)[:_MOST_NAMES],
                left_out={reason: reasons.count(reason) for reason in sorted(set(reasons) - {""})},
                seconds=round(sum(job.seconds for job in jobs), 3),
            )

    def findings(self, in_use: Sequence[File]) -> Iterator[Finding]:
        """Of a library's builds for several CUDAs or GPUs, the one that the import chose must work, or else any."""
        groups: dict[str, list[File]] = {}
        for file in self.files:
            groups.setdefault(_ARCH_IN_NAME.sub("*", variants.family(file)), []).append(file)
        for group in groups.values():
            chosen = [file for file in group if file in in_use] or group
            for file in chosen[-1:] if all(map(self.failed, chosen)) else ():
                optional = self.settings.is_optional(file.member)
                for status in dict.fromkeys(job.status for job in self.failed(file)):
                    yield self._finding(
                        file,
                        [j for j in self.failed(file) if j.status == status],
                        Severity.WARNING if optional else Severity.ERROR,
                    )
        if untried := [job for job in self.jobs if job.status is None]:
            message = (
                f"On the {self.gpu.name}, {counted(len(untried), 'fatbin')} with only PTX for it could not be"
                f" compiled within {self.settings.jit_seconds} s. Users wait as long at the first launch."
            )
            fix = f"compile for {self.gpu.arch}, or raise --jit-seconds"
            yield Finding("kernels-left-out", Severity.NOTE, untried[0].file.member, self.gpu.arch, message, fix)

    def _finding(self, file: File, jobs: list[_Job], severity: Severity) -> Finding:
        names = abbreviated([name for job in jobs for name in job.names], 5) or "its kernels"
        images = list(dict.fromkeys(image for job in jobs for image in job.images))
        where, status = f"On the {self.gpu.name} ({self.gpu.arch})", jobs[0].status
        if status == _NO_CODE:
            targets = ", ".join(dict.fromkeys(image.name for image in images))
            message = f"{where}, there is no usable code for {names}: only {targets}."
            rule, fix = "missing-arch", f"compile for {self.gpu.arch}, or include PTX for an older target"
        elif status == _PTX_TOO_NEW:
            isa = ", ".join(sorted({image.isa for image in images if image.isa}))
            message = f"{where}, the driver cannot compile the PTX of {names}: ISA {isa} is too new for it."
            rule, fix = "ptx-too-new", f"add machine code for {self.gpu.arch}, or build with an older CUDA"
        else:
            what = "crashes or hangs" if status == _CRASHED else f"fails with error {status}"
            message, rule, fix = (
                f"{where}, the driver {what} when it loads {names}.",
                "bad-device-code",
                "build it again",
            )
        return Finding(rule, severity, file.member, self.gpu.arch, message, fix)

    def disagreements(self, driver: int) -> Iterator[str]:
        for file in (file for file in self.files if all(j.status is not None for j in self.jobs if j.file is file)):
            predicted = coverage.verdict(file.binary, gpus.parse(self.gpu.arch), driver) != coverage.FAILS
            if predicted == bool(self.failed(file)) and driver >= coverage.floor(file.binary):
                did = ("fail", "loaded") if not predicted else ("load", "did not")
                yield f"on the {self.gpu.name}, the kernels of {file.member} were predicted to {did[0]}, and {did[1]}"


def summary(reports: Sequence[KernelsLoaded]) -> str:
    counts, left = [report.kernels for report in reports], Counter[str]()
    for report in reports:
        left.update(report.left_out)
    text = f"loaded {counted(sum(report.fatbins for report in reports), 'fatbin')}"
    text += f" with {counted(sum(filter(None, counts)), 'kernel')}" * (None not in counts)
    text += f" on the {', '.join(dict.fromkeys(report.gpu for report in reports))}"
    return text + f"; left out {', '.join(f'{count} {why}' for why, count in sorted(left.items()))}" * bool(left)
