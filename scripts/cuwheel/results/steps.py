"""A step: one named part of a command, which passes, fails or is skipped. Its fields are in the JSON output."""

from dataclasses import dataclass, field

from cuwheel.util.enums import StrEnum


class Status(StrEnum):
    """How a step ended."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass
class Step:
    """One line of a report, such as `build`, with its outcome."""

    name: str
    status: Status = Status.PASSED
    reason: str = ""  # what it did, or why it failed or was skipped
    seconds: float = 0.0
    # It was printed as it ended. "private" keeps a field out of the JSON output.
    shown: bool = field(default=False, compare=False, metadata={"private": True})

    def skip(self, reason: str) -> None:
        """Record that the step did not run, and why."""
        self.status = Status.SKIPPED
        self.reason = reason
