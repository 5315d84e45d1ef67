"""Child processes: their output goes to the log, and none outlives its call."""

import collections
import contextlib
import logging
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)
_MOST_LINES = 100_000  # a test that hangs may print without end
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


def redact(text: str) -> str:
    """`text` without the user name and password of any address in it."""
    return _CREDENTIALS.sub("****@", text)


def base_python() -> str:
    """The interpreter that the user started, outside cuwheel's own environment."""
    return str(getattr(sys, "_base_executable", sys.executable))


def started_python() -> str:
    """The same, with its virtual environment if it has one. The launcher passes it on."""
    return os.environ.get("CUWHEEL_STARTED_BY") or sys.executable


@dataclass(frozen=True)
class Outcome:
    code: int
    output: str
    timed_out: bool = False

    def tail(self, lines: int = 20) -> str:
        return "\n".join(self.output.strip().splitlines()[-lines:])

    @property
    def ending(self) -> str:
        if self.timed_out:
            return "ran past its time limit"
        if self.code < 0:
            return f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"
        if 128 < self.code < 128 + 32:  # how a shell reports it
            return f"exited with {self.code}, as after signal {self.code - 128} ({signal.strsignal(self.code - 128)})"
        return f"exited with {self.code}"


def run(
    command: Sequence[str | Path] | str,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    thorough: bool = False,
) -> Outcome:
    """Run `command`, a shell line if it is a string, with both output streams captured as one.

    Its process group is ended afterwards. With `thorough`, so are the daemons that left that group.
    """
    lines: collections.deque[str] = collections.deque(maxlen=_MOST_LINES)
    mark = f"CUWHEEL_JOB_{secrets.token_hex(8)}"
    env = {**(os.environ if env is None else env), mark: "1"} if thorough else env
    child = subprocess.Popen(
        command,
        shell=isinstance(command, str),
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )
    reader = threading.Thread(target=_collect, args=(child.stdout, lines), daemon=True)
    reader.start()
    timed_out = False
    try:
        child.wait(timeout)
    except subprocess.TimeoutExpired:
        timed_out = True
    finally:
        _end_tree(child)
        while thorough and _end_marked(mark):
            time.sleep(0.01)
    reader.join(5)  # a daemon that the child started may hold the pipe open
    return Outcome(child.returncode, "".join(lines), timed_out)


def _collect(stream: IO[str], lines: collections.deque[str]) -> None:
    with stream:
        for line in map(redact, stream):
            lines.append(line)
            log.debug("%s", line.rstrip())


def _end_marked(mark: str) -> bool:
    """Kill the processes that inherited a variable of this name. Returns whether any could still run."""
    found = False
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"{mark}=".encode() in (folder / "environ").read_bytes():
                os.kill(int(folder.name), signal.SIGKILL)
                found = found or (folder / "stat").read_text().rpartition(") ")[2][0] in "RS"
    return found


def _end_tree(child: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()
