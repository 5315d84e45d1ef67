"""Keep all that a build prints in a file, show its progress, and turn its failure or its overrun into a short error.

A StepError blames the project for a failed build. A MachineError blames the network, the disk or the time limit.
"""

import contextlib
import logging
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from cuwheel.build import diagnosis
from cuwheel.errors import CuwheelError, MachineError, StepError
from cuwheel.storage.cache import Cache, remove_older_folders
from cuwheel.util import process
from cuwheel.util.build_output import first_error

log = logging.getLogger(__name__)
_KEPT_SECONDS = 14 * 24 * 3600
_PROGRESS_COUNTER = re.compile(r"\s*\[ *(\d+/\d+|\d+%)\] ")  # ninja's [3/40] and make's [ 7%]
_COMPILED_SOURCE = re.compile(r"(?:^|\s)-c\s+\S*?([\w.+-]+\.(?:cu|cpp|cxx|cc|c))(?:\s|$)")
_NATIVE_CPU_FLAG = re.compile(r"(?<![\w-])-(?:m(?:arch|cpu)=native|xHost)\b")
_FEATURE_TEST = re.compile(r"conftest|CMakeTmp|TryCompile|testfile\.c")  # a build system's trial of a flag
_NETWORK_OR_DISK = re.compile(r"Failed to (fetch|download)|No space left on device|not enough space on the disk")


class BuildTimeoutError(MachineError):
    """The build was stopped at its time limit."""


class BuildLog:
    """The log file of one build command. Its folder, in the cache, also receives the backend's wheels."""

    def __init__(self, path: Path, stream: TextIO, components: Sequence[str], timeout_seconds: int = 0) -> None:
        self.path = path
        self._stream = stream
        self._components = components
        self.native_cpu_flag = ""  # such as -march=native, if a source was seen to be compiled with it
        self._timeout_seconds = timeout_seconds  # for all the command's builds together; 0 for no limit
        self._started_at = time.monotonic()

    @property
    def seconds_left(self) -> float | None:
        """Return how long the build may still run, or None if it has no limit."""
        if not self._timeout_seconds:
            return None
        return self._timeout_seconds - (time.monotonic() - self._started_at)

    def add(self, line: str) -> None:
        """Write a line of output to the file, and report it as progress if it shows a counter or a source file."""
        with contextlib.suppress(OSError, ValueError):  # a full disk fails the build too, and that error says more
            self._stream.write(line)
            self._stream.flush()
        flag = _NATIVE_CPU_FLAG.search(line)
        if flag and _COMPILED_SOURCE.search(line) and not _FEATURE_TEST.search(line):
            self.native_cpu_flag = flag[0]
        # `echo` marks progress that only repeats the line, so that --verbose does not show it twice.
        if counter := _PROGRESS_COUNTER.match(line):
            log.info("compiling, %s", counter[1].replace("/", " of "), extra={"echo": True})
        elif source := _COMPILED_SOURCE.search(line):
            log.info("compiling %s", source[1], extra={"echo": True})

    def run(self, name: str, command: Sequence[str] | str, env: Mapping[str, str], folder: Path) -> None:
        """Run a command as part of the build, and raise an error that calls it `name` if it fails."""
        outcome = process.run(command, env=env, cwd=folder, on_line=self.add, timeout=self.seconds_left)
        if outcome.code:
            raise self.failure(name, outcome)

    def failure(self, name: str, outcome: process.ProcessResult) -> CuwheelError:
        """Return the error for a failed command: its first real error, a fix if one is known, and this file's path."""
        if outcome.timed_out:
            return BuildTimeoutError(f"the build was stopped at its time limit of {self._timeout_seconds} s")
        lines = [f"{name} failed:"]
        lines += [f"  {line}" for line in first_error(outcome.output) or [f"it {outcome.ending}"]]
        if fix := diagnosis.suggest_fix(outcome.output, self._components):
            lines.append(f"fix: {fix}")
        lines.append(f"the whole log: {self.path}")
        error_class = MachineError if _NETWORK_OR_DISK.search(outcome.output) else StepError
        return error_class("\n".join(lines))


@contextlib.contextmanager
def open_log(cache: Cache, project: Path, components: Sequence[str], timeout_seconds: int) -> Iterator[BuildLog]:
    """Yield a new log. The build is stopped after `timeout_seconds`, unless that is 0.

    `components` are the parts of the CUDA toolkit, such as cublas, that --components names. Advice to add a part must
    repeat them.
    """
    parent = cache.root / "builds"
    parent.mkdir(parents=True, exist_ok=True)
    remove_older_folders(parent, _KEPT_SECONDS)
    name = re.sub(r"[^\w.-]", "_", project.resolve().name)[:40]
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=parent))
    with (folder / "build.log").open("w", encoding="utf-8") as stream:
        yield BuildLog(folder / "build.log", stream, components, timeout_seconds)
