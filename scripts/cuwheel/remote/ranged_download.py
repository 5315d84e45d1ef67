"""Fetch a big file over several connections at once, since one seldom fills the line.

A "part" is one range of the file's bytes. The parts are handed on in order, so the caller writes and hashes them as it
would one response, and a download that is cut short still leaves the file's beginning.
"""

import collections
import contextlib
import threading
from collections.abc import Iterator
from http import HTTPStatus
from typing import TYPE_CHECKING

from cuwheel.errors import MachineError
from cuwheel.remote.http import HttpClient, read_chunks
from cuwheel.util.threads import WAIT_SLICE_SECONDS, raise_if_interrupted

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_SMALLEST_SPLIT_FILE = 128 << 20
_PART_BYTES = 8 << 20
_CONNECTIONS = 4


def is_worth_splitting(response: "BaseHTTPResponse") -> bool:
    """Return whether a response is the start of a big file, from a server that offers ranges."""
    if response.status != HTTPStatus.OK or response.headers.get("Accept-Ranges") != "bytes":
        return False
    return (response.length_remaining or 0) >= _SMALLEST_SPLIT_FILE


def read_in_parts(url: str, size: int, client: HttpClient) -> Iterator[bytes]:
    """Yield the content of a file of this size. Raise ConnectionError at the first part that does not come."""
    under_way: collections.deque[_PartRequest] = collections.deque()
    for start in range(0, size, _PART_BYTES):
        request = _PartRequest(client, url, range(start, min(start + _PART_BYTES, size)), size)
        request.start()
        under_way.append(request)
        if len(under_way) == _CONNECTIONS:
            yield from under_way.popleft().wait_for_chunks()
    while under_way:
        yield from under_way.popleft().wait_for_chunks()


class _PartRequest(threading.Thread):
    """The thread that fetches one part. It is a daemon, so that a stalled server does not hold up Ctrl-C."""

    def __init__(self, client: HttpClient, url: str, part: range, file_size: int) -> None:
        super().__init__(daemon=True)
        self._client = client
        self._url = url
        self._part = part
        self._byte_range = f"{part[0]}-{part[-1]}"
        self._file_size = file_size
        self._chunks: list[bytes] = []

    def run(self) -> None:
        """Fetch the part. If that fails, the caller asks for the rest of the file, and reports any error of that."""
        with contextlib.suppress(MachineError, OSError):
            self._chunks = self._client.fetch(self._url, self._read, {"Range": f"bytes={self._byte_range}"})

    def wait_for_chunks(self) -> list[bytes]:
        """Return the part's content once it has come."""
        while self.is_alive():
            raise_if_interrupted()
            self.join(WAIT_SLICE_SECONDS)
        if sum(map(len, self._chunks)) != len(self._part):
            raise ConnectionError
        return self._chunks

    def _read(self, response: "BaseHTTPResponse") -> list[bytes]:
        """Return a response's content, or nothing if it is not the part that was asked for."""
        is_right_range = response.headers.get("Content-Range") == f"bytes {self._byte_range}/{self._file_size}"
        if not is_right_range or response.length_remaining != len(self._part):
            return []
        return list(read_chunks(response))
