"""Define what a step of `cuwheel smoke`, which installs and runs a wheel, returns to smoke/command.py.

A finding is a fault of the wheel. A `Mapped` is a CUDA library that the test's process had loaded.

A `Step` is a name, a status and a reason. A `KernelsLoaded` says how loading one binary's GPU code went. The runner is
this machine, with its driver and GPUs.

A MachineError says that the GPU, the network or the installer failed, and not the wheel.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cuwheel.errors import MachineError
from cuwheel.results import Finding, KernelsLoaded, Mapped, Runner, Status, Step

ENVIRONMENT_IS_FIXED = "the environment is taken as it is"  # why a step that needs a new environment is skipped
_MAX_ERROR_LENGTH = 300


@dataclass
class StepOutcome:
    """How a step ended, and what it found. Whether its findings fail the step is decided when they are recorded."""

    reason: str = ""  # the line that the user reads beside the step's name
    status: Status = Status.PASSED
    findings: list[Finding] = field(default_factory=list)
    skipped_scenarios: list[Step] = field(default_factory=list)  # what it could not try, each with why

    # Unless None, each of these replaces the field of the same name in the wheel's result.
    libraries: list[Mapped] | None = None
    kernels: list[KernelsLoaded] | None = None
    operations: list[Step] | None = None  # a test computation in each CUDA library

    # For the step `prediction`, which compares what happened with the loader model of `cuwheel check`.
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
    """Return the installer's output on one short line. That is the error without its first line, if it has several."""
    installer_output = str(error).partition("\n")[2]
    words = installer_output.split() or str(error).split()
    return " ".join(words)[:_MAX_ERROR_LENGTH]
