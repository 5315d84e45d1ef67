"""Keep all that a build prints in a file, show its progress, and turn its failure into a short error."""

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
from cuwheel.storage.cache import Cache
from cuwheel.storage.files import remove_tree
from cuwheel.util import process

log = logging.getLogger(__name__)
_KEPT_SECONDS = 14 * 24 * 3600
_COUNTER = re.compile(r"\s*\[ *(\d+/\d+|\d+%)\] ")  # ninja's and make's
_SOURCE = re.compile(r"(?:^|\s)-c\s+\S*?([\w.+-]+\.(?:cu|cpp|cxx|cc|c))(?:\s|$)")
_NETWORK_OR_DISK = re.compile(r"Failed to (fetch|download)|No space left on device|not enough space on the disk")


class BuildLog:
    """The log of one run, in a folder of the cache that the backend writes its wheels into too."""

    def __init__(self, path: Path, stream: TextIO, components: Sequence[str]) -> None:
        self.path = path
        self._stream = stream
        self._components = components

    def add(self, line: str) -> None:
        """Write a line of output to the file, and report it as progress if it is that."""
        with contextlib.suppress(OSError, ValueError):  # a full disk fails the build too, and that error says more
            self._stream.write(line)
            self._stream.flush()
        if counter := _COUNTER.match(line):
            log.info("compiling, %s", counter[1].replace("/", " of "), extra={"echo": True})
        elif source := _SOURCE.search(line):
            log.info("compiling %s", source[1], extra={"echo": True})

    def run(self, what: str, command: Sequence[str] | str, env: Mapping[str, str], folder: Path) -> None:
        """Run a command as part of the build, and raise an error if it fails."""
        outcome = process.run(command, env=env, cwd=folder, on_line=self.add)
        if outcome.code:
            raise self.failure(what, outcome)

    def failure(self, what: str, outcome: process.ProcessResult) -> CuwheelError:
        """Return the error for a failed command: its first real error, a fix if one is known, and this file's path."""
        lines = [f"{what} failed:"]
        lines += [f"  {line}" for line in diagnosis.excerpt(outcome.output) or [f"it {outcome.ending}"]]
        if fix := diagnosis.fix(outcome.output, self._components):
            lines.append(f"fix: {fix}")
        lines.append(f"the whole log: {self.path}")
        kind = MachineError if _NETWORK_OR_DISK.search(outcome.output) else StepError
        return kind("\n".join(lines))


@contextlib.contextmanager
def opened(cache: Cache, project: Path, components: Sequence[str]) -> Iterator[BuildLog]:
    """Yield a new log. `components` are those that were asked of the toolkit, which a fix must repeat."""
    parent = cache.root / "builds"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - old.stat().st_mtime > _KEPT_SECONDS:
                remove_tree(old)
    name = re.sub(r"[^\w.-]", "_", project.resolve().name)[:40]
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=parent))
    with (folder / "build.log").open("w", encoding="utf-8") as stream:
        yield BuildLog(folder / "build.log", stream, components)
