"""Read the members of a wheel, which are the files in its zip.

This replaces zipfile with the library ISA-L, which inflates several times faster. It can also give a member's bytes
while they are still compressed.
"""

import contextlib
import copy
import struct
import zipfile
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from isal import igzip_lib, isal_zlib

from cuwheel.errors import InputError
from cuwheel.util.threads import prefetch_in_thread, raise_if_interrupted
from cuwheel.wheel import zip_directory

_MIB = 1 << 20
_CHUNK_SIZE = _MIB
# Of compressed bytes. Larger chunks cost page faults, and smaller ones more waits for the GIL.
_INFLATED_CHUNK_SIZE = 1 << 19
_HEAD_CHUNK_SIZE = 1024
_HELD_BUFFER_SIZE = 1 << 16  # it holds dozens of small members
_MOST_BYTES_OF_KEPT_SOURCES = 48 * _MIB  # torch has 32 MiB of Python
_HUGE_MEMBER_SIZE = 512 * _MIB  # a larger member is the bottleneck, so it is inflated in a separate thread
_LARGEST_METADATA = 128 * _MIB
_LARGEST_WHOLE_READ = 256 * _MIB
_SUPPORTED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # all that PyPI takes

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the name and the extra field after it
_LOCAL_HEADER_SIGNATURE = b"PK\3\4"
_ENCRYPTED_FLAG = 1


def refuse_oversized_member(info: zipfile.ZipInfo, wheel_name: str) -> None:
    """Raise if a member is too big to be held in memory whole."""
    limit = _LARGEST_METADATA if ".dist-info/" in info.filename else _LARGEST_WHOLE_READ
    if info.file_size > limit:
        reason = f"{info.filename} takes {info.file_size // _MIB} MiB, and the limit is {limit // _MIB}"
        raise InputError(f"{wheel_name} is too big to read: {reason}")


class WheelArchive:
    """A wheel on disk. Each read opens the file anew, so threads can share a `WheelArchive`."""

    # These are set only in a view from `held_open`.
    _held_stream: BinaryIO | None = None
    _kept_sources: dict[str, bytes] | None = None
    _room_for_sources = _MOST_BYTES_OF_KEPT_SOURCES

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as stream, zip_directory.open_zip(stream, str(path)) as zip_file:
                self.members = zip_directory.index(zip_file, str(path))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    @contextlib.contextmanager
    def held_open(self) -> Iterator["WheelArchive"]:
        """Yield a view for one thread that keeps the file open, which is much quicker for many small members.

        It also keeps the Python sources that it has read, up to a limit, since each is searched several times.
        """
        view = copy.copy(self)
        view._kept_sources = {}
        with self.path.open("rb", buffering=_HELD_BUFFER_SIZE) as view._held_stream:
            yield view

    def read(self, member: str) -> bytes:
        """Return a small member's whole content."""
        if self._kept_sources and member in self._kept_sources:
            return self._kept_sources[member]
        refuse_oversized_member(self.members[member], str(self.path))
        content = b"".join(self.chunks(member))
        if self._kept_sources is not None and member.endswith(".py") and len(content) <= self._room_for_sources:
            self._kept_sources[member] = content
            self._room_for_sources -= len(content)
        return content

    def head(self, member: str, size: int) -> bytes:
        """Return a member's first few bytes, without inflating the rest."""
        with contextlib.closing(self._inflate(member, _HEAD_CHUNK_SIZE)) as chunks:
            return next(chunks, b"")[:size]

    def chunks(self, member: str) -> Iterator[bytes]:
        """Yield a member's content piece by piece, and raise at the end if it does not match its checksum."""
        content: Iterator[bytes] = self._inflate(member, _INFLATED_CHUNK_SIZE)
        if self.members[member].file_size > _HUGE_MEMBER_SIZE:
            content = prefetch_in_thread(content)
        return self.verify_chunks(member, content)

    def extract(self, member: str, destination: Path) -> None:
        """Write a member's content to a file."""
        with destination.open("wb") as stream:
            stream.writelines(self.chunks(member))

    def verify(self, members: Iterable[str]) -> None:
        """Compare these members with their checksums, so that damage is found before a copy passes it on.

        A member that is neither stored nor deflated cannot be read here, and is passed over.
        """
        for member in members:
            if self.members[member].compress_type in _SUPPORTED_METHODS:
                for _ in self.chunks(member):
                    pass

    def verify_chunks(self, member: str, content: Iterable[bytes]) -> Iterator[bytes]:
        """Yield a member's content, and raise if its size or CRC differs from what the zip's directory states."""
        info = self.members[member]
        crc = 0
        size = 0
        for chunk in content:
            crc = isal_zlib.crc32(chunk, crc)
            size += len(chunk)
            if size > info.file_size:
                break
            yield chunk
        if crc != info.CRC or size != info.file_size:
            raise self.damage_error(member, "does not match its checksum")

    def compressed_chunks(
        self, member: str, start: int = 0, end: int | None = None, chunk_size: int = _CHUNK_SIZE
    ) -> Iterator[bytes]:
        """Yield a member's bytes as they lie in the zip. `start` and `end` count those compressed bytes."""
        if end is None:
            end = self.members[member].compress_size
        remaining = end - start
        with self._open() as stream:
            offset = self._find_data(stream, member) + start
            stream.seek(offset)
            while remaining:
                raise_if_interrupted()
                if self._held_stream:  # another member may have been read from it meanwhile
                    stream.seek(offset)
                chunk = stream.read(min(remaining, chunk_size))
                if not chunk:
                    raise self.damage_error(member, "is cut short")
                offset += len(chunk)
                remaining -= len(chunk)
                yield chunk

    def damage_error(self, member: str, problem: str) -> InputError:
        """Return the error to raise for a damaged member. `problem` is a predicate, such as "is cut short"."""
        return InputError(f"{self.path} is damaged: {member} {problem}")

    def _open(self) -> contextlib.AbstractContextManager[BinaryIO]:
        if self._held_stream:
            return contextlib.nullcontext(self._held_stream)
        return self.path.open("rb", buffering=0)

    def _find_data(self, stream: BinaryIO, member: str) -> int:
        """Return the offset after a member's local header, which must agree with the zip's directory."""
        info = self.members[member]
        stream.seek(info.header_offset)
        header = stream.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        if (
            signature != _LOCAL_HEADER_SIGNATURE
            or info.flag_bits & _ENCRYPTED_FLAG
            or stream.read(name_length) != zip_directory.raw_name(info)
        ):
            raise self.damage_error(member, "is encrypted, or is not where the zip's directory says")
        return info.header_offset + _LOCAL_HEADER.size + int(name_length + extra_length)

    def _inflate(self, member: str, chunk_size: int) -> Generator[bytes, None, None]:
        """Yield a member's content, unverified. `chunk_size` is how much of the zip is read at a time."""
        info = self.members[member]
        if info.compress_type == zipfile.ZIP_STORED:
            yield from self.compressed_chunks(member, chunk_size=chunk_size)
            return
        if info.compress_type != zipfile.ZIP_DEFLATED:
            raise InputError(
                f"{self.path}: {member} uses zip method {info.compress_type}; a wheel must be stored or deflated"
            )
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
        # The inflater allocates this much for each call. If it is seldom filled, malloc maps fresh pages every time.
        largest_output = min(2 * chunk_size, info.file_size + 1)  # one byte more shows that the stated size is false
        try:
            for compressed in self.compressed_chunks(member, chunk_size=chunk_size):
                new_input = compressed
                while not inflater.eof and (new_input or not inflater.needs_input):
                    chunk = inflater.decompress(new_input, largest_output)
                    new_input = b""  # the inflater keeps what it has not used
                    if chunk:
                        yield chunk
        except igzip_lib.IsalError:  # type: ignore[misc]  # its stub declares an instance
            raise self.damage_error(member, "cannot be decompressed") from None
