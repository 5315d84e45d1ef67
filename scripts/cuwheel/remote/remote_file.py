"""Read parts of a file on a server through HTTP range requests, so that a zip can be listed without downloading it."""

import io
import os
import re
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

from cuwheel.errors import MachineError
from cuwheel.remote.http import HttpClient, NotFoundError

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_LEAST_BYTES_PER_REQUEST = 1 << 16
_CONTENT_RANGE = re.compile(r"bytes (?P<start>\d+)-\d+/(?P<file_size>\d+)")


class NoRangesError(Exception):
    """The server sends only whole files."""


class _Part(NamedTuple):
    """Some bytes of the file that have been fetched."""

    start: int
    data: bytes

    def covers(self, start: int, end: int) -> bool:
        return self.start <= start and end <= self.start + len(self.data)


class RemoteFile(io.BytesIO):
    """As much of a binary file object as zipfile needs: `tell`, `seek` and `read`."""

    def __init__(self, client: HttpClient, url: str) -> None:
        super().__init__()
        self._client = client
        self._url = url
        self._size = 0  # the first response tells it
        self._position = 0
        self._parts: list[_Part] = []
        self._fetch(f"-{_LEAST_BYTES_PER_REQUEST}")  # a zip's list of members is at its end

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self._size
        if size is not None and size >= 0:
            end = min(start + size, end)
        if end <= start:
            return b""
        part = self._part_covering(start, end)
        self._position = end
        return part.data[start - part.start : end - part.start]

    def _part_covering(self, start: int, end: int) -> _Part:
        for part in self._parts:
            if part.covers(start, end):
                return part
        end_with_read_ahead = min(max(end, start + _LEAST_BYTES_PER_REQUEST), self._size)
        return self._fetch(f"{start}-{end_with_read_ahead - 1}")

    def _fetch(self, byte_range: str) -> _Part:
        """Fetch and keep a part. `byte_range` is as in the Range header: `10-19`, or `-10` for the last ten bytes."""
        try:
            part = self._client.fetch(self._url, self._read_part, {"Range": f"bytes={byte_range}"})
        except NotFoundError:
            raise
        except MachineError:  # some servers refuse a range that counts from the end
            raise NoRangesError from None
        self._parts.append(part)
        return part

    def _read_part(self, response: "BaseHTTPResponse") -> _Part:
        content_range = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if response.status != HTTPStatus.PARTIAL_CONTENT or content_range is None:
            raise NoRangesError
        self._size = int(content_range["file_size"])
        return _Part(int(content_range["start"]), response.read())
