"""What a command returns. The field names are those of the JSON output, so none may be renamed."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cuwheel.errors import CuwheelError, MachineError
from cuwheel.results.fixes import AutoFix
from cuwheel.results.matrix import Cell, Matrix, Swept
from cuwheel.util.enums import StrEnum
from cuwheel.util.text import counted

log = logging.getLogger(__name__)


class Severity(StrEnum):
    """How grave a finding is, the gravest first."""

    ERROR = "error"  # a failure that a user can meet with versions that the wheel allows
    WARNING = "warning"  # a risk that the wheel's maintainer can do something about
    NOTE = "note"


class Status(StrEnum):
    """How a step ended."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    binary: str | None
    library: str | None
    message: str
    fix: str
    chain: tuple[str, ...] = ()
    silenced: str | None = None  # the reason that the settings give
    remedies: tuple[AutoFix, ...] = field(default=(), metadata={"private": True})


@dataclass
class Step:
    name: str
    status: Status = Status.PASSED
    reason: str = ""
    seconds: float = 0.0
    shown: bool = field(default=False, compare=False, metadata={"private": True})  # printed as it ended


@dataclass(frozen=True)
class Torch:
    """The torch that a wheel was built against."""

    version: str
    cuda: str | None
    cxx11_abi: bool | None  # None if it is not known, as for a wheel that was built elsewhere
    stable_abi: bool
    requirement: str
    index: str | None  # where users get this build, if not from the package index


@dataclass(frozen=True)
class Toolkit:
    version: str
    root: str
    source: str
    components: dict[str, str]


@dataclass(frozen=True)
class Available:
    """A CUDA release that can be installed."""

    version: str
    sources: tuple[str, ...]
    installed: tuple[str, ...]  # its roots in the cache


@dataclass(frozen=True)
class BinarySummary:
    path: str
    needs: tuple[str, ...]
    sass: tuple[str, ...]
    ptx: tuple[str, ...]
    ptx_isa: tuple[str, ...]
    search_path: tuple[str, ...]


@dataclass(frozen=True)
class Node:
    """A library in the dependency tree."""

    name: str
    origin: str  # the package that provides it, or "not found"
    how: str
    needs: "tuple[Node, ...]" = ()


@dataclass(frozen=True)
class Requires:
    """What the binaries really need, as opposed to what the wheel declares."""

    built_with: str | None = None
    cuda: str | None = None
    runs_on_older_minor: bool | None = None
    driver: int | None = None
    gpus: tuple[str, ...] = ()
    packages: dict[str, str] = field(default_factory=dict)
    majors: tuple[int, ...] = ()  # those that its wrapper chooses among


@dataclass(frozen=True)
class GridRow:
    arch: str
    generation: str
    drivers: dict[str, str]  # driver branch -> native, JIT, fails or n/a


@dataclass(frozen=True)
class Edit:
    file: str
    change: str
    reason: str


@dataclass(frozen=True)
class Mapped:
    """A CUDA library that a real process had loaded."""

    name: str
    path: str
    package: str | None
    version: str | None


@dataclass(frozen=True)
class GpuFound:
    index: int
    name: str
    arch: str = ""
    total_mib: int | None = None
    free_mib: int | None = None

    def __str__(self) -> str:
        memory = f"{self.free_mib} of {self.total_mib} MiB free" if self.total_mib else ""
        return f"{self.name} ({', '.join(filter(None, (self.arch, memory)))})".removesuffix(" ()")


@dataclass(frozen=True)
class Runner:
    """The machine's driver and GPUs."""

    driver: str | None
    cuda: str | None  # the newest that the driver supports
    gpus: tuple[GpuFound, ...]
    visible_devices: str | None
    problem: str | None  # why there is no GPU to use
    sick: bool  # it should have one

    def __str__(self) -> str:
        if self.sick or not self.gpus:
            return f"{'sick' if self.sick else 'no GPU'}: {self.problem}"
        driver = ", ".join(filter(None, (self.driver and f"driver {self.driver}", self.cuda and f"CUDA {self.cuda}")))
        visible = f"CUDA_VISIBLE_DEVICES={self.visible_devices}" if self.visible_devices else ""
        return "; ".join(filter(None, (", ".join(map(str, self.gpus)), driver, visible)))


@dataclass(frozen=True)
class KernelsLoaded:
    """One binary's device code on one GPU."""

    binary: str
    gpu: str
    fatbins: int
    kernels: int | None  # None if the driver cannot count them
    by_jit: int  # fatbins
    failed: tuple[str, ...]  # the names of the first kernels that did not load
    left_out: dict[str, int]  # why, and how many fatbins
    seconds: float


@dataclass(frozen=True)
class System:
    """What doctor says of the environment."""

    python: str
    platform: str
    variables: dict[str, str]
    packages: dict[str, str]


@dataclass(frozen=True)
class Wrapping:
    """One wrapper, and the verdict on its ABI. The tables are by CUDA major."""

    wrapper: str | None
    built_for: int | None
    majors: tuple[int, ...]
    binaries: tuple[str, ...]
    libraries: tuple[str, ...]
    cudart: str | None
    refused: dict[str, tuple[str, ...]]
    removed_enumerators: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Redundant:
    binary: str
    replaced_by: str


@dataclass
class WheelResult:
    path: str
    binaries: list[BinarySummary] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    silenced: list[Finding] = field(default_factory=list)
    incomplete: list[str] | None = None
    scenarios: list[Step] | None = None
    dependencies: dict[str, str] | None = None
    tree: list[Node] | None = None
    requires: Requires | None = None
    grid: list[GridRow] | None = None
    lost: list[str] | None = None
    edits: list[Edit] | None = None
    libraries: list[Mapped] | None = None
    kernels: list[KernelsLoaded] | None = None
    operations: list[Step] | None = None
    wrapping: list[Wrapping] | None = None
    redundant: list[Redundant] | None = None
    cell: str | None = None  # in a merged report, the id of the job that it is from
    torch: Torch | None = None

    def fails(self, level: str) -> bool:
        counted: tuple[Severity, ...] = {
            Severity.ERROR: (Severity.ERROR,),
            Severity.WARNING: (Severity.ERROR, Severity.WARNING),
        }.get(level, ())  # type: ignore
        return any(finding.severity in counted for finding in self.findings)


@dataclass
class Result:
    steps: list[Step] = field(default_factory=list)
    toolkit: Toolkit | None = None
    wheels: list[WheelResult] = field(default_factory=list)
    runner: Runner | None = None
    system: System | None = None
    available: list[Available] | None = None
    environment: dict[str, str] | None = None
    lock: str | None = None
    removed: list[str] | None = None
    matrix: Matrix | None = None
    cells: list[Cell] | None = None
    sweep: list[Swept] | None = None
    error: str | None = None
    exit_code: int = 0
    log: str | None = None  # the file with all that the build printed
    kept: list[str] | None = None  # wheels that were built and not finished

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[Step]:
        """Time a step and record it, also when it raises."""
        step, start = Step(name), time.monotonic()
        self.steps.append(step)
        log.info("%s", name, extra={"started": step})
        try:
            yield step
        except (CuwheelError, OSError) as error:
            step.status, step.reason = Status.FAILED, str(error).partition("\n")[0]
            raise
        finally:
            step.seconds = round(time.monotonic() - start, 2)
        log.info("%s", name, extra={"ended": step})

    @contextlib.contextmanager
    def owing(self, names: Sequence[str]) -> Iterator[None]:
        """Those of these steps that have not run by the end are reported as skipped."""
        try:
            yield
        finally:
            ran = [step.name for step in self.steps]
            cause = next((step.name for step in reversed(self.steps) if step.status == Status.FAILED), "")
            self.steps += [Step(name, Status.SKIPPED, f"{cause} failed") for name in names if cause and name not in ran]

    def judge_findings(self, step: Step, fail_on: str) -> None:
        """Set a step's status, and the exit code, from the findings on the wheels."""
        step.reason = tally(self.wheels)
        gaps = [reason for wheel in self.wheels for reason in wheel.incomplete or ()]
        if gaps:
            self.fail(step, f"the check is incomplete: {gaps[0]}", MachineError.exit_code)
        elif any(wheel.fails(fail_on) for wheel in self.wheels):
            self.fail(step, step.reason)

    def fail(self, step: Step, reason: str, exit_code: int = 1) -> None:
        step.status, step.reason = Status.FAILED, reason
        self.exit_code = max(self.exit_code, exit_code)


def tally(wheels: list[WheelResult]) -> str:
    """`1 error, 2 notes`."""
    severities = [finding.severity for wheel in wheels for finding in wheel.findings]
    return ", ".join(counted(severities.count(s), s) for s in Severity if s in severities) or "no findings"
