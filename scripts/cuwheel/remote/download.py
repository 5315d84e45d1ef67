"""Download a file into the cache, carrying on from where an earlier try stopped, and verify it."""

import hashlib
import http.client
import logging
import re
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cuwheel.errors import MachineError
from cuwheel.remote.http import Client, RefusedError
from cuwheel.util.threads import end_if_interrupted

log = logging.getLogger(__name__)
_STEP, _INTERVAL = 1 << 20, 2.0


class Remote(NamedTuple):
    filename: str
    location: str
    sha256: str = ""
    size: int = 0  # if it is known


@dataclass
class Progress:
    """One line for all downloads, every two seconds."""

    total: int = 0  # if it is not known, nothing is shown
    done: int = 0
    shown: float = field(default_factory=time.monotonic)
    stopped: threading.Event = field(default_factory=threading.Event)

    def advance(self, count: int) -> None:
        end_if_interrupted()
        if self.stopped.is_set():
            raise MachineError("the download was stopped")
        self.done += count
        if self.total and time.monotonic() - self.shown >= _INTERVAL:
            self.shown = time.monotonic()
            log.info("downloaded %d of %d MB", min(self.done, self.total) / 1e6, self.total / 1e6)


def download(file: Remote, path: Path, client: Client, progress: Progress) -> str:
    """Returns its hash. The caller holds the lock on `path`, which may have the start of the file already."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not file.sha256:  # nothing would show that an earlier start was of the same file
        path.unlink(missing_ok=True)
    for inherited in (path.exists(), False):
        actual = _Transfer(file, path, progress).run(client)
        if actual == (file.sha256 or actual):
            return actual
        path.unlink()
        if not inherited:  # otherwise what was there may be at fault
            break
    raise mismatch(file.filename, actual, file.sha256)


def mismatch(filename: str, actual: str, expected: str) -> MachineError:
    return MachineError(f"{filename} has SHA-256 {actual}, but {expected} was expected; it was not used")


class _Transfer:
    def __init__(self, file: Remote, path: Path, progress: Progress) -> None:
        self.file, self.path, self.progress = file, path, progress
        self.digest, self.size = hashlib.sha256(), 0
        with path.open("a+b") as stream:
            stream.seek(0)
            while chunk := stream.read(_STEP):
                self._count(chunk)

    def run(self, client: Client) -> str:
        """Tries again for as long as each round of tries gets further."""
        while not (self.size and self.digest.hexdigest() == self.file.sha256):
            before = self.size
            try:
                client.fetch(self.file.location, self._save, self._headers)
                break
            except MachineError as error:
                if isinstance(error, RefusedError) and error.status == 416 and self.size:
                    break  # there is no more, and the hash will say whether this is all
                if self.size <= before or self.progress.stopped.is_set():
                    raise
        return self.digest.hexdigest()

    def _headers(self) -> dict[str, str]:
        return {"Range": f"bytes={self.size}-"} if self.size else {}

    def _count(self, chunk: bytes) -> None:
        self.digest.update(chunk)
        self.size += len(chunk)
        self.progress.advance(len(chunk))

    def _save(self, response: http.client.HTTPResponse) -> None:
        start = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        if not (response.status == 206 and start and int(start[1]) == self.size):
            self.progress.advance(-self.size)
            self.digest, self.size = hashlib.sha256(), 0
        with self.path.open("r+b") as stream:
            stream.truncate(stream.seek(self.size))
            while not 0 < self.file.size < self.size and (chunk := response.read(_STEP)):
                stream.write(chunk)
                self._count(chunk)
        short = response.length if response.length is not None else self.file.size - self.size
        if short > 0 and not 0 < self.file.size < self.size:
            raise ConnectionError("the connection was dropped")
