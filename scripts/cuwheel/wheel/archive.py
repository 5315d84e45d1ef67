"""Read a wheel's zip."""

import collections
import contextlib
import io
import struct
import zipfile
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from isal import igzip_lib, isal_zlib

from cuwheel.errors import InputError
from cuwheel.util.threads import ahead, end_if_interrupted
from cuwheel.wheel import directory

B = TypeVar("B", bytes, memoryview)
_CHUNK = 1 << 20
_GIANT = 1 << 29  # such a member sets the pace, so its thread does nothing but inflate
_LARGEST_METADATA, _LARGEST_READ = 1 << 27, 1 << 28
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # all that PyPI takes
_LOCAL_HEADER = struct.Struct("<4s22xHH")


def require_small(info: zipfile.ZipInfo, name: str) -> None:
    """For what is held in memory whole."""
    limit = _LARGEST_METADATA if ".dist-info/" in info.filename else _LARGEST_READ
    if info.file_size > limit:
        how = f"{info.filename} takes {info.file_size >> 20} MiB, and the limit is {limit >> 20}"
        raise InputError(f"{name} is too big to read: {how}")


class Archive:
    """A wheel on disk. Each read opens the file anew, so threads can share one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as stream, directory.open_zip(stream, str(path)) as archive:
                self.members = directory.index(archive, str(path))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def read(self, member: str) -> bytes:
        require_small(self.members[member], str(self.path))
        return b"".join(self.chunks(member))

    def verify(self, members: Iterable[str]) -> None:
        """Compare these with their checksums, so that damage is found before a copy passes it on."""
        for member in (one for one in members if self.members[one].compress_type in _METHODS):
            collections.deque(self.chunks(member), maxlen=0)

    def head(self, member: str, size: int) -> bytes:
        with contextlib.closing(self._inflate(member, 1024)) as chunks:
            return next(chunks, b"")[:size]

    def chunks(self, member: str) -> Iterator[bytes]:
        content = self._inflate(member, _CHUNK)
        return self.checked(member, ahead(content) if self.members[member].file_size > _GIANT else content)

    def checked(self, member: str, content: Iterable[B]) -> Iterator[B]:
        """Pass the member's content on, and compare it with its size and CRC."""
        info, crc, size = self.members[member], 0, 0
        for chunk in content:
            crc, size = isal_zlib.crc32(chunk, crc), size + len(chunk)
            if size > info.file_size:
                break
            yield chunk
        if (crc, size) != (info.CRC, info.file_size):
            raise self.damaged(member, "does not match its checksum")

    def stored(self, member: str, start: int = 0, end: int | None = None, step: int = _CHUNK) -> Iterator[bytes]:
        """The member's bytes as they lie in the zip, still compressed."""
        info = self.members[member]
        left = (info.compress_size if end is None else end) - start
        with self.path.open("rb", buffering=0) as stream:
            stream.seek(info.header_offset)
            magic, name, extra = _LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size))
            if magic != b"PK\3\4" or info.flag_bits & 1 or stream.read(name) != directory.written_name(info):
                raise self.damaged(member, "is encrypted, or is not where the zip's directory says")
            stream.seek(extra + start, io.SEEK_CUR)
            while left:
                end_if_interrupted()
                if not (data := stream.read(min(left, step))):
                    raise self.damaged(member, "is cut short")
                left -= len(data)
                yield data

    def extract(self, member: str, destination: Path) -> None:
        with destination.open("wb") as stream:
            stream.writelines(self.chunks(member))

    def damaged(self, member: str, problem: str) -> InputError:
        return InputError(f"{self.path} is damaged: {member} {problem}")

    def _inflate(self, member: str, step: int) -> Generator[bytes, None, None]:
        method = self.members[member].compress_type
        if method == zipfile.ZIP_STORED:
            yield from self.stored(member, step=step)
            return
        if method != zipfile.ZIP_DEFLATED:
            raise InputError(f"{self.path}: {member} uses zip method {method}; a wheel must be stored or deflated")
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
        most = min(4 * step, self.members[member].file_size + 1)
        try:
            for stored in self.stored(member, step=step):
                data = stored
                while not inflater.eof and (data or not inflater.needs_input):
                    chunk, data = inflater.decompress(data, most), b""
                    if chunk:
                        yield chunk
        except igzip_lib.IsalError:  # type: ignore[misc]  # its stub declares an instance
            raise self.damaged(member, "cannot be decompressed") from None
