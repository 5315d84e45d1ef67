"""Download a file, carrying on from where an earlier attempt stopped, and verify its hash.

A failed download is a MachineError, the error for the network and the disk, which gives exit code 3.
"""

import hashlib
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cuwheel.errors import MachineError
from cuwheel.remote import ranged_download
from cuwheel.remote.http import HttpClient, RequestRefusedError, ServerError, read_chunks
from cuwheel.util.threads import raise_if_interrupted

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

log = logging.getLogger(__name__)
_READ_BYTES = 1 << 20
_SECONDS_BETWEEN_REPORTS = 2.0


class DownloadSource(NamedTuple):
    """A file to download."""

    filename: str
    location: str  # its URL
    sha256: str = ""  # empty if it is not known
    size: int = 0  # 0 if it is not known


@dataclass
class DownloadProgress:
    """The count of bytes that several downloads share. Setting `stopped` ends them all."""

    total: int = 0  # 0 if it is not known; then nothing is logged
    done: int = 0
    reported_at: float = field(default_factory=time.monotonic)
    stopped: threading.Event = field(default_factory=threading.Event)

    def advance(self, byte_count: int) -> None:
        """Count more bytes, and log the sum now and then. Raise if the downloads are to stop."""
        raise_if_interrupted()
        if self.stopped.is_set():
            raise MachineError("the download was stopped")
        self.done += byte_count
        if self.total and time.monotonic() - self.reported_at >= _SECONDS_BETWEEN_REPORTS:
            self.reported_at = time.monotonic()
            log.info("downloaded %d of %d MB", min(self.done, self.total) / 1e6, self.total / 1e6)


def download(file: DownloadSource, path: Path, client: HttpClient, progress: DownloadProgress) -> str:
    """Download a file to `path`, resuming if `path` holds its beginning, and return its SHA-256.

    The caller must keep other processes away from `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if not file.sha256:
        path.unlink(missing_ok=True)  # without a hash, a partial download cannot be verified
        return _Transfer(file, path, client, progress).run()
    was_resumed = path.exists()
    transfer = _Transfer(file, path, client, progress, may_split=True)
    actual = transfer.run()
    # The earlier partial download may be corrupt, and a cache on the way may get ranges wrong.
    if actual != file.sha256 and (was_resumed or transfer.was_split):
        path.unlink()
        actual = _Transfer(file, path, client, progress).run()
    if actual != file.sha256:
        path.unlink()
        raise hash_mismatch_error(file.filename, actual, file.sha256)
    return actual


def hash_mismatch_error(filename: str, actual: str, expected: str) -> MachineError:
    """Return the error for a file whose SHA-256 is wrong."""
    return ServerError(f"{filename} has SHA-256 {actual}, but {expected} was expected; it was not used")


class _Transfer:
    """The download of one file, with the size and the hash of what is on the disk so far.

    With `may_split`, a big file is fetched over several connections. If one of them fails, a single one carries on.
    """

    def __init__(
        self, file: DownloadSource, path: Path, client: HttpClient, progress: DownloadProgress, may_split: bool = False
    ) -> None:
        self.was_split = False
        self._may_split = may_split
        self._file = file
        self._path = path
        self._client = client
        self._progress = progress
        self._hash = hashlib.sha256()
        self._size = 0
        with path.open("a+b") as stream:
            stream.seek(0)
            while chunk := stream.read(_READ_BYTES):
                self._count(chunk)

    def run(self) -> str:
        """Fetch the rest and return the hash. Keep retrying as long as each try adds some bytes."""
        while not self._is_verified():
            size_before = self._size
            try:
                # If the body is cut short, the client asks for new headers and calls `_save` again.
                self._client.fetch(self._file.location, self._save, self._range_header)
                break
            except MachineError as error:
                if self._size and _says_range_is_past_the_end(error):
                    break  # the hash will show whether the file is complete
                if self._size <= size_before or self._progress.stopped.is_set():
                    raise
        return self._hash.hexdigest()

    def _is_verified(self) -> bool:
        return self._size > 0 and self._hash.hexdigest() == self._file.sha256

    def _range_header(self) -> dict[str, str]:
        if self._size == 0:
            return {}
        return {"Range": f"bytes={self._size}-"}

    def _count(self, chunk: bytes) -> None:
        self._hash.update(chunk)
        self._size += len(chunk)
        self._progress.advance(len(chunk))

    def _save(self, response: "BaseHTTPResponse") -> None:
        """Append a response to the file or, if the server ignored the range, start the file again."""
        is_partial = response.status == HTTPStatus.PARTIAL_CONTENT
        if is_partial and not response.headers.get("Content-Range", "").startswith(
            (f"bytes {self._size}-", "bytes 0-")
        ):
            raise ConnectionError  # it is another part than was asked for
        if not is_partial or response.headers["Content-Range"].startswith("bytes 0-"):
            self._progress.advance(-self._size)
            self._hash = hashlib.sha256()
            self._size = 0
        with self._path.open("r+b") as stream:
            stream.seek(self._size)
            stream.truncate()
            for chunk in self._read_content(response):
                stream.write(chunk)
                stream.flush()  # so that it is not lost if the job is killed
                self._count(chunk)
                if self._file.size and self._size > self._file.size:
                    return  # it is the wrong file, and may have no end
        if "Content-Length" not in response.headers and self._size < self._file.size:
            raise ConnectionError  # without a length, urllib3 cannot tell a dropped connection from the end

    def _read_content(self, response: "BaseHTTPResponse") -> Iterator[bytes]:
        if not self._may_split or self.was_split or not ranged_download.is_worth_splitting(response):
            return read_chunks(response)
        self.was_split = True
        size = response.length_remaining or 0
        response.close()
        return ranged_download.read_in_parts(self._file.location, size, self._client)


def _says_range_is_past_the_end(error: MachineError) -> bool:
    return isinstance(error, RequestRefusedError) and error.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
