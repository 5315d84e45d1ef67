"""The result of a command, which its entry function fills in. The field names are those of the JSON output.

A step is one stage of a command, such as `build`. A finding is a fault or risk in a wheel.
"""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from cuwheel.errors import CuwheelError, MachineError
from cuwheel.results.findings import Severity
from cuwheel.results.index_update import IndexUpdate
from cuwheel.results.machine import Available, CacheUse, CompilerCacheUse, Runner, System, Toolkit
from cuwheel.results.matrix import Cell, Matrix, Swept
from cuwheel.results.publication import Publication
from cuwheel.results.setup import Setup
from cuwheel.results.steps import Status, Step
from cuwheel.results.wheels import WheelResult
from cuwheel.util.text import count_with_noun

log = logging.getLogger(__name__)


@dataclass
class Result:
    """What a command did and found. A field that does not apply to the command is None."""

    steps: list[Step] = field(default_factory=list)
    toolkit: Toolkit | None = None
    wheels: list[WheelResult] = field(default_factory=list)
    runner: Runner | None = None  # this machine's driver and GPUs
    system: System | None = None  # the environment that `doctor` looked at
    available: list[Available] | None = None  # from `toolkit list`
    environment: dict[str, str] | None = None  # the variables of `toolkit env`
    lock: str | None = None  # the file that `toolkit lock` wrote
    removed: list[str] | None = None  # the folders that `toolkit prune` or `cache prune` deleted
    matrix: Matrix | None = None  # the GitHub jobs that `plan` made
    cells: list[Cell] | None = None  # each build and test of that matrix, with its status
    sweep: list[Swept] | None = None  # what a check against the newest dependencies found
    error: str | None = None  # what stopped the command
    exit_code: int = 0
    log: str | None = None  # the file with all that the build printed
    kept: list[str] | None = None  # wheels kept as they were built, because a later step failed
    setup: Setup | None = None  # what `init` found and wrote
    warnings: list[str] | None = None  # the parts of a matrix file that have no effect, and the like
    cache: CacheUse | None = None  # from `cache info` and `cache prune`
    index: IndexUpdate | None = None  # what `index` changed
    publication: Publication | None = None  # what `publish` did to a GitHub Release
    compiler_cache: CompilerCacheUse | None = None  # a build's hits and misses
    timed_out: bool | None = None  # the build was stopped at its time limit

    @property
    def failed(self) -> bool:
        """Return whether the command is to exit with a code other than 0."""
        return self.exit_code != 0

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[Step]:
        """Add a step and time it. If its body raises CuwheelError or OSError, the step is marked as failed.

        The exception goes on to the caller, and the exit code is left as it is. The log records drive the display of
        progress.
        """
        step = Step(name)
        self.steps.append(step)
        start = time.monotonic()
        log.info("%s", name, extra={"started": step})
        try:
            yield step
        except (CuwheelError, OSError) as error:
            step.status = Status.FAILED
            step.reason = str(error).partition("\n")[0]
            raise
        finally:
            step.seconds = round(time.monotonic() - start, 2)
        log.info("%s", name, extra={"ended": step})

    @contextlib.contextmanager
    def expecting_steps(self, names: Sequence[str]) -> Iterator[None]:
        """Expect these steps to run. If a step fails, the steps that never ran are added as skipped."""
        try:
            yield
        finally:
            names_that_ran = [step.name for step in self.steps]
            failures = [step.name for step in self.steps if step.status == Status.FAILED]
            for name in names:
                if failures and name not in names_that_ran:
                    self.steps.append(Step(name, Status.SKIPPED, f"{failures[-1]} failed"))

    owing = expecting_steps  # the public name from earlier releases

    def judge_findings(self, step: Step, fail_on: str) -> None:
        """Set a step's status, and the exit code, from the findings on the wheels.

        `fail_on` is the mildest severity that fails the step: `error`, `warning` or `never`. A check that could not be
        finished fails the step whatever `fail_on` is.

        An unfinished check gets the exit code of MachineError, which blames the network or the disk and not the wheel.
        """
        step.reason = tally(self.wheels)
        gaps = [reason for wheel in self.wheels for reason in wheel.incomplete or ()]
        if gaps:
            self.fail(step, f"the check is incomplete: {gaps[0]}", MachineError.exit_code)
        elif any(wheel.fails(fail_on) for wheel in self.wheels):
            self.fail(step, step.reason)

    def warn(self, warnings: Iterable[str]) -> None:
        """Add the warnings that it does not have yet."""
        self.warnings = list(dict.fromkeys([*(self.warnings or ()), *warnings])) or None

    def fail(self, step: Step, reason: str, exit_code: int = 1) -> None:
        """Record that a step has failed, without stopping the command."""
        step.status = Status.FAILED
        step.reason = reason
        self.exit_code = max(self.exit_code, exit_code)


def tally(wheels: list[WheelResult]) -> str:
    """Return a count of the wheels' findings, such as `1 error, 2 notes`."""
    severities = [finding.severity for wheel in wheels for finding in wheel.findings]
    counts = [count_with_noun(severities.count(severity), severity) for severity in Severity if severity in severities]
    return ", ".join(counts) or "no findings"
