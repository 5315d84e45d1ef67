"""Child processes: their output goes to the log, and none outlives its call."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


def redact(text: str) -> str:
    """`text` without the user name and password of any address in it."""
    return _CREDENTIALS.sub("****@", text)


def base_python() -> str:
    """The interpreter that the user started, outside cuwheel's own environment."""
    return str(getattr(sys, "_base_executable", sys.executable))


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
        return f"exited with {self.code}"


def run(
    command: Sequence[str | Path] | str,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
) -> Outcome:
    """Run `command`, a shell line if it is a string, with both output streams captured as one."""
    lines: list[str] = []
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
    reader.join(5)  # a daemon that the child started may hold the pipe open
    return Outcome(child.returncode, "".join(lines), timed_out)


def _collect(stream: IO[str], lines: list[str]) -> None:
    with stream:
        for line in map(redact, stream):
            lines.append(line)
            log.debug("%s", line.rstrip())


def _end_tree(child: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()
