"""Start a child process so that it, and all that it starts, can be ended together."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

CommandLine = Sequence[str | Path] | str  # a string is run by the shell
# The child reads nothing, and both its output streams go into the pipe `stdout`.
_STREAMS: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

if sys.platform == "win32":
    from cuwheel.util import windows_job

    @contextlib.contextmanager
    def running(
        command: CommandLine, env: Mapping[str, str], cwd: Path | None, end_daemons: bool
    ) -> "Iterator[subprocess.Popen[bytes]]":
        """Yield the child, in a job object. Afterwards its whole tree has ended, and that always includes daemons."""
        env = {name.upper(): value for name, value in env.items()}  # Windows knows no case in these names
        env.setdefault("PYTHONIOENCODING", "utf-8")  # a Python would write to a pipe in the system's code page
        if not isinstance(command, str):
            command = [_find_program(command[0], env.get("PATH", "")), *command[1:]]
        flags = windows_job.SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP  # Ctrl-C is for this process to act on
        child = subprocess.Popen(
            command, shell=isinstance(command, str), env=env, cwd=cwd, creationflags=flags, **_STREAMS
        )
        with windows_job.holding(child):
            yield child

    def _find_program(program: str | Path, search_path: str) -> str | Path:
        """Look for a bare name on the child's PATH. Windows would look on this process's."""
        if os.path.dirname(program):
            return program
        for folder in filter(None, search_path.split(os.pathsep)):
            candidate = Path(folder, f"{program}.exe")
            if os.path.isfile(candidate):
                return candidate
        return program

else:

    @contextlib.contextmanager
    def running(
        command: CommandLine, env: Mapping[str, str], cwd: Path | None, end_daemons: bool
    ) -> "Iterator[subprocess.Popen[bytes]]":
        """Yield the child. Afterwards its process group is killed.

        Every other descendant is killed too with `end_daemons`, or if the child had not ended. ninja, for one, puts
        each compiler into a group of its own.
        """
        marker = f"CUWHEEL_JOB_{secrets.token_hex(8)}"  # a variable that every descendant inherits
        env = {**env, marker: "1"}
        child = subprocess.Popen(
            command, shell=isinstance(command, str), env=env, cwd=cwd, start_new_session=True, **_STREAMS
        )
        with contextlib.ExitStack() as guarding:
            try:
                guarding.enter_context(_guard(child.pid, marker))
                yield child
            finally:
                is_cut_short = child.returncode is None
                _kill_tree(child.pid, marker if end_daemons or is_cut_short else "")
                child.wait()

    @contextlib.contextmanager
    def _guard(group: int, marker: str) -> Iterator[None]:
        """Have a child's tree killed even if this process is, which leaves it no time to do that itself.

        A shell waits for the end of a pipe that only this process holds, and then runs this file.
        """
        kill_tree = [sys.executable, "-I", "-S", __file__, str(group), marker]
        command = ["/bin/sh", "-c", 'read line; exec "$@"', "guard", *kill_tree]
        streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, start_new_session=True, **streams) as guard:
            try:
                yield
            finally:
                guard.kill()
                guard.wait()

    def _kill_tree(group: int, marker: str) -> None:
        """Kill a process group and, if there is a marker, each process that has a variable of that name."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
        while marker and _kill_marked(marker):
            time.sleep(0.01)

    def _kill_marked(marker: str) -> bool:
        """Kill the processes that have a variable of this name. Return whether any of them could still run."""
        any_alive = False
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"{marker}=".encode() not in (folder / "environ").read_bytes():
                    continue
                os.kill(int(folder.name), signal.SIGKILL)
                state = (folder / "stat").read_text().rpartition(") ")[2][0]
                if state in "RS":  # running or sleeping, as opposed to dead or stuck in a driver
                    any_alive = True
        return any_alive

    if __name__ == "__main__":
        _kill_tree(int(sys.argv[1]), sys.argv[2])
