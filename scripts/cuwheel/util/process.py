"""Run child processes: their output goes to the log, and none outlives its call. Also find Python interpreters."""

import collections
import contextlib
import io
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from cuwheel.util import process_tree
from cuwheel.util.redaction import redact
from cuwheel.util.threads import WAIT_SLICE_SECONDS

log = logging.getLogger(__name__)
_MOST_LINES = 100_000  # of output that are kept, as a test that hangs may print without end
_SHELL_SIGNAL_CODES = range(129, 160)  # a shell exits with 128 plus the signal that ended its command
_WINDOWS_CRASH_BIT = 0x80000000
_WINDOWS_CRASHES = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a missing DLL",
    0xC0000139: "a function missing from a DLL",
    0xC000013A: "Ctrl-C",
    0xC0000374: "a corrupt heap",
    0xC0000409: "abort() or a corrupt stack",
    0xC06D007E: "a missing delay-loaded DLL",
    0xC06D007F: "a function missing from a delay-loaded DLL",
}


def base_python() -> str:
    """Return the interpreter that cuwheel runs on, outside any virtual environment."""
    return str(getattr(sys, "_base_executable", sys.executable))


def started_python() -> str:
    """Return the interpreter that the user started, with its virtual environment.

    The launcher, the script that starts cuwheel in an environment with its own dependencies, passes it on.
    """
    return os.environ.get("CUWHEEL_STARTED_BY") or sys.executable


def python_in(prefix: str | Path) -> str:
    """Return the interpreter of an environment. On Windows, only a virtual environment keeps it in Scripts."""
    if sys.platform != "win32":
        return os.path.join(prefix, "bin", "python")
    at_top_level = os.path.join(prefix, "python.exe")
    if os.path.isfile(at_top_level):
        return at_top_level
    return os.path.join(prefix, "Scripts", "python.exe")


@dataclass(frozen=True)
class ProcessResult:
    """How a child process ended, and what it printed on both streams."""

    code: int  # its exit code; on Linux, a negative code is the signal that ended it
    output: str
    timed_out: bool = False

    def tail(self, lines: int = 20) -> str:
        """Return the last lines of the output."""
        return "\n".join(self.output.strip().splitlines()[-lines:])

    @property
    def ending(self) -> str:
        """Return how it ended, as words to follow its name: `exited with 3`."""
        if self.timed_out:
            return "ran past its time limit"
        if sys.platform == "win32":
            if self.code in _WINDOWS_CRASHES:
                return f"was ended with 0x{self.code:08X}, for {_WINDOWS_CRASHES[self.code]}"
            if self.code & _WINDOWS_CRASH_BIT:
                return f"was ended with 0x{self.code:08X}"
        elif self.code < 0:
            return f"was ended by {_describe_signal(-self.code)}"
        elif self.code in _SHELL_SIGNAL_CODES:
            return f"exited with {self.code}, as after {_describe_signal(self.code - 128)}"
        return f"exited with {self.code}"


def run(
    command: process_tree.CommandLine,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    end_daemons: bool = False,
    logged: bool = True,
    on_line: Callable[[str], None] | None = None,
) -> ProcessResult:
    """Run `command`, a shell line if it is a string, with both output streams captured as one.

    Its process group is ended afterwards. With `end_daemons`, after a timeout, and always on Windows, so are the
    processes that left the group.
    Give `logged=False` to keep the output out of the log. `on_line` gets each line as it comes.
    """
    lines: collections.deque[str] = collections.deque(maxlen=_MOST_LINES)

    def record(line: str) -> None:
        lines.append(line)
        if logged:
            log.debug("%s", line.rstrip())
        if on_line:
            on_line(line)

    if env is None:
        env = os.environ
    with process_tree.running(command, env, cwd, end_daemons=end_daemons) as child:
        reader = threading.Thread(target=_read_lines, args=(child.stdout, record), daemon=True)
        reader.start()
        ended_in_time = _wait(child, timeout)
    child.wait()
    reader.join(5)  # a daemon that the child started may hold the pipe open
    return ProcessResult(child.returncode, "".join(lines), timed_out=not ended_in_time)


def _wait(child: "subprocess.Popen[bytes]", timeout: float | None) -> bool:
    """Wait for the child, and return whether it ended in time."""
    start = time.monotonic()
    while child.returncode is None:
        if timeout is not None and time.monotonic() - start >= timeout:
            return False
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(WAIT_SLICE_SECONDS if sys.platform == "win32" else timeout)  # Windows would not heed Ctrl-C
    return True


def _read_lines(stream: IO[bytes], on_line: Callable[[str], None]) -> None:
    with io.TextIOWrapper(stream, "utf-8", "replace") as text:
        for line in text:
            on_line(redact(line))


def _describe_signal(number: int) -> str:
    return f"signal {number} ({signal.strsignal(number)})"
