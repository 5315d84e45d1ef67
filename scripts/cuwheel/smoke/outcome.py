"""What a step of smoke returns, for command.py to put into the result."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cuwheel.errors import MachineError
from cuwheel.results import Finding, KernelsLoaded, Mapped, Runner, Status, Step

ENVIRONMENT_IS_FIXED = "the environment is taken as it is"  # why a step that needs a new one is skipped
_MAX_ERROR_LENGTH = 300


@dataclass
class StepOutcome:
    """How a step ended, and what it found. Whether its findings fail the step is decided when they are recorded."""

    reason: str = ""  # the line that the user reads beside the step's name
    status: Status = Status.PASSED
    findings: list[Finding] = field(default_factory=list)
    skipped_scenarios: list[Step] = field(default_factory=list)  # what it could not try, each with why

    # Each of these that is not None takes the place of the wheel's field of the same name.
    libraries: list[Mapped] | None = None
    kernels: list[KernelsLoaded] | None = None
    operations: list[Step] | None = None

    # For the step `prediction`.
    imports_compared: int = 0  # how many real imports were compared with check's model
    disagreements: list[str] = field(default_factory=list)  # where that model was wrong

    runner_error: MachineError | None = None  # ends the run, once the rest of this outcome is recorded

    @classmethod
    def skipped(cls, reason: str) -> "StepOutcome":
        """Return the outcome of a step that could not run."""
        return cls(reason, Status.SKIPPED)

    @classmethod
    def skipped_without_gpu(cls, runner: Runner) -> "StepOutcome":
        """Return the outcome of a step that needs a GPU, on a runner that has none."""
        return cls.skipped(f"no GPU: {runner.problem}")


def merge_libraries(known: Iterable[Mapped], more: Iterable[Mapped]) -> list[Mapped]:
    """Return the libraries of both, each path once and sorted. Where both have a path, `known` describes it."""
    by_path = {library.path: library for library in (*more, *known)}
    return sorted(by_path.values(), key=lambda library: library.path)


def condense_install_error(error: MachineError) -> str:
    """Return the installer's own words on one short line. They follow the error's first line, if it has more."""
    installer_output = str(error).partition("\n")[2]
    words = installer_output.split() or str(error).split()
    return " ".join(words)[:_MAX_ERROR_LENGTH]
