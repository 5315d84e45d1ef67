"""One error class for each exit code. cli/execution.py catches them, and records the message and the code."""


class CuwheelError(Exception):
    """A failure whose message is written for the user."""

    exit_code = 1


class StepError(CuwheelError):
    """The user's project or wheel is at fault: a failed build, an edit that cannot be made safely."""

    exit_code = 1


class InputError(CuwheelError):
    """Bad usage, or input that cannot be read."""

    exit_code = 2


class MachineError(CuwheelError):
    """The environment failed: the network, the disk, a required GPU."""

    exit_code = 3
