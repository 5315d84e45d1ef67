"""Read parts of a file on a server through HTTP range requests, so that a zip can be listed without downloading it."""

import hashlib
import io
import os
import re
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

from cuwheel.remote.http import HttpClient, RequestRefusedError

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_LEAST_BYTES_PER_REQUEST = 1 << 16
_CONTENT_RANGE = re.compile(r"bytes (?P<start>\d+)-(?P<last>\d+)/(?P<file_size>\d+)")
_ZIP_SIGNATURE = b"PK"
# With these, a server says that it does not take ranges, or none that counts from the end.
_NO_RANGES_STATUSES = (400, 405, 416, 501)


class NoByteRangesError(Exception):
    """The server sends only whole files. `validator` changes whenever the file does, and is empty if there is none."""

    def __init__(self, validator: str = "") -> None:
        super().__init__()
        self.validator = validator


class WrongByteRangeError(Exception):
    """A reply is not the part that was asked for, or is not of the same file as an earlier reply."""


class _Part(NamedTuple):
    """Some bytes of the file that have been fetched."""

    start: int
    data: bytes

    def covers(self, start: int, end: int) -> bool:
        return self.start <= start and end <= self.start + len(self.data)


class RemoteFile(io.BytesIO):
    """As much of a binary file object as zipfile needs: `tell`, `seek` and `read`.

    With the file's `size`, it also works with a server that takes no range that counts from the end.
    """

    def __init__(self, client: HttpClient, url: str, *, size: int = 0) -> None:
        super().__init__()
        self._client = client
        self._url = url
        self._size = size  # if it is 0, the first response tells it
        self._position = 0
        self._parts: list[_Part] = []
        # A zip's list of members is at its end.
        if size:
            self._fetch(max(size - _LEAST_BYTES_PER_REQUEST, 0), size)
        else:
            self._fetch(None, None)

    @property
    def fingerprint(self) -> str:
        """Return what `fingerprint_of` would for the whole file."""
        return _fingerprint(self._size, self._parts[0].data)

    @property
    def sha256(self) -> str:
        """Return the file's hash if it is so small that all of it has come, and otherwise an empty string."""
        if self._parts[0].start > 0:
            return ""
        return hashlib.sha256(self._parts[0].data).hexdigest()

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
        return self._fetch(start, end_with_read_ahead)

    def _fetch(self, start: int | None, end: int | None) -> _Part:
        """Fetch and keep a part. Without `start` and `end` it is the file's last."""
        byte_range = f"-{_LEAST_BYTES_PER_REQUEST}" if end is None else f"{start}-{end - 1}"
        try:
            part = self._client.fetch(self._url, partial(self._read_part, start, end), {"Range": f"bytes={byte_range}"})
        except RequestRefusedError as error:
            if error.status in _NO_RANGES_STATUSES:
                raise NoByteRangesError from None
            raise
        self._parts.append(part)
        return part

    def _read_part(self, start: int | None, end: int | None, response: "BaseHTTPResponse") -> _Part:
        """Return the part in a reply, after checking that it is the one that was asked for."""
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            # The server ignored the range. It sent either the whole zip, or something else, such as a login page.
            if response.read(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE:
                raise WrongByteRangeError
            raise NoByteRangesError(_validator_of(response))
        stated = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if stated is None:
            raise WrongByteRangeError
        if start is None or end is None:
            self._size = end = int(stated["file_size"])
            start = max(end - _LEAST_BYTES_PER_REQUEST, 0)
        if tuple(map(int, stated.groups())) != (start, end - 1, self._size):
            raise WrongByteRangeError
        data = response.read(end - start)
        if len(data) != end - start:
            raise WrongByteRangeError
        return _Part(start, data)


def fingerprint_of(stream: io.BufferedReader) -> str:
    """Return a hash of a wheel's size and last bytes. They hold the checksum of RECORD, which holds every file's."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(max(size - _LEAST_BYTES_PER_REQUEST, 0))
    return _fingerprint(size, stream.read())


def _fingerprint(size: int, tail: bytes) -> str:
    return f"{size}-{hashlib.sha256(tail).hexdigest()}"


def _validator_of(response: "BaseHTTPResponse") -> str:
    """Return the headers that identify a file's content. A time does so only once its second has passed."""
    import email.utils  # only now, as it is slow to import

    headers = response.headers
    modified = email.utils.parsedate_tz(headers.get("Last-Modified"))
    now = email.utils.parsedate_tz(headers.get("Date"))
    if modified and now and email.utils.mktime_tz(now) - email.utils.mktime_tz(modified) <= 1:
        return ""  # many servers make the ETag from that time too
    if not (modified and now) and not headers.get("ETag"):
        return ""
    return " ".join(headers.get(name, "") for name in ("ETag", "Last-Modified", "Content-Length"))
