"""Child processes: their output goes to the log, and none outlives its call."""

import collections
import contextlib
import io
import logging
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from cuwheel.util.redaction import redact
from cuwheel.util.threads import SLICE

if sys.platform == "win32":
    from cuwheel.util import windows_job

log = logging.getLogger(__name__)
_MOST_LINES = 100_000  # a test that hangs may print without end
_PIPES: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
_WINDOWS_ENDINGS = {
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
    """The interpreter that the user started, outside cuwheel's own environment."""
    return str(getattr(sys, "_base_executable", sys.executable))


def started_python() -> str:
    """The same, with its virtual environment if it has one. The launcher passes it on."""
    return os.environ.get("CUWHEEL_STARTED_BY") or sys.executable


def python_in(prefix: str | Path) -> str:
    """The interpreter of an environment. On Windows only a virtual one keeps it in Scripts."""
    if sys.platform != "win32":
        return os.path.join(prefix, "bin", "python")
    whole = os.path.join(prefix, "python.exe")
    return whole if os.path.isfile(whole) else os.path.join(prefix, "Scripts", "python.exe")


@dataclass(frozen=True)
class ProcessResult:
    code: int
    output: str
    timed_out: bool = False

    def tail(self, lines: int = 20) -> str:
        return "\n".join(self.output.strip().splitlines()[-lines:])

    @property
    def ending(self) -> str:
        if self.timed_out:
            return "ran past its time limit"
        if sys.platform == "win32":
            cause = f", for {_WINDOWS_ENDINGS[self.code]}" if self.code in _WINDOWS_ENDINGS else ""
            return f"was ended with 0x{self.code:08X}{cause}" if self.code >> 31 else f"exited with {self.code}"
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
    logged: bool = True,
    on_line: Callable[[str], None] | None = None,
) -> ProcessResult:
    """Run `command`, a shell line if it is a string, with both output streams captured as one.

    Its process group is ended afterwards. With `thorough`, and always on Windows, so are the daemons that left it.
    Output that is only an answer to cuwheel is not `logged`. `on_line` gets each line as it comes.
    """
    lines: collections.deque[str] = collections.deque(maxlen=_MOST_LINES)

    def take(line: str) -> None:
        lines.append(line)
        if logged:
            log.debug("%s", line.rstrip())
        if on_line:
            on_line(line)

    with _started(command, os.environ if env is None else env, cwd, thorough) as child:
        reader = threading.Thread(target=_collect, args=(child.stdout, take), daemon=True)
        reader.start()
        ended = _wait(child, timeout)
    child.wait()
    reader.join(5)  # a daemon that the child started may hold the pipe open
    return ProcessResult(child.returncode, "".join(lines), not ended)


def _wait(child: "subprocess.Popen[bytes]", timeout: float | None = None) -> bool:
    """Whether it ended in time."""
    start = time.monotonic()
    while child.returncode is None and (timeout is None or time.monotonic() - start < timeout):
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(SLICE or timeout)
    return child.returncode is not None


def _collect(stream: IO[bytes], take: Callable[[str], None]) -> None:
    with io.TextIOWrapper(stream, "utf-8", "surrogateescape") as text:
        for line in text:
            take(redact(_mended(line)))


def _mended(line: str) -> str:
    """On Windows, some programs write UTF-8, and others the system's code page."""
    data = line.encode("utf-8", "surrogateescape")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("mbcs" if sys.platform == "win32" else "utf-8", "replace")


if sys.platform == "win32":

    @contextlib.contextmanager
    def _started(
        command: Sequence[str | Path] | str, env: Mapping[str, str], cwd: Path | None, thorough: bool
    ) -> "Iterator[subprocess.Popen[bytes]]":
        """Windows would look for the program on this process's PATH, and it knows no case in variables' names."""
        env = {name.upper(): value for name, value in env.items()}
        if not isinstance(command, str) and not os.path.dirname(command[0]):
            found = (Path(folder, f"{command[0]}.exe") for folder in env.get("PATH", "").split(os.pathsep) if folder)
            command = [next(filter(os.path.isfile, found), command[0]), *command[1:]]
        flags = windows_job.SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP  # Ctrl-C is for this process to act on
        child = subprocess.Popen(
            command, shell=isinstance(command, str), env=env, cwd=cwd, creationflags=flags, **_PIPES
        )
        with windows_job.holding(child):
            yield child

else:

    @contextlib.contextmanager
    def _started(
        command: Sequence[str | Path] | str, env: Mapping[str, str], cwd: Path | None, thorough: bool
    ) -> "Iterator[subprocess.Popen[bytes]]":
        mark = f"CUWHEEL_JOB_{secrets.token_hex(8)}"
        env = {**env, mark: "1"} if thorough else env
        child = subprocess.Popen(
            command, shell=isinstance(command, str), env=env, cwd=cwd, start_new_session=True, **_PIPES
        )
        try:
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            while thorough and _end_marked(mark):
                time.sleep(0.01)

    def _end_marked(mark: str) -> bool:
        """Kill the processes that inherited a variable of this name. Returns whether any could still run."""
        found = False
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"{mark}=".encode() in (folder / "environ").read_bytes():
                    os.kill(int(folder.name), signal.SIGKILL)
                    found = found or (folder / "stat").read_text().rpartition(") ")[2][0] in "RS"
        return found
