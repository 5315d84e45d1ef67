"""Read from a binary that may be damaged or larger than memory, with the bounds of every read checked."""

import os
import struct
from collections.abc import Container, Sequence
from typing import Any, BinaryIO


class DamagedBinaryError(Exception):
    """A binary contradicts itself. The message speaks of the file as "it", and the caller supplies its name."""


class NotInSparseCopyError(Exception):
    """A read reached the CPU's code that a sparse copy has left out, so the caller must make a copy that has it."""


class ByteSource:
    """A seekable file of known size.

    Each method takes `what`, the name of the structure that it reads, for the error if that lies outside the file.
    """

    def __init__(self, stream: BinaryIO, holes: Container[int] = (), left_out_code: Sequence[range] = ()) -> None:
        self.stream = stream
        # A sparse copy is one that holds only the parts of a binary that cuwheel reads.
        self.holes = holes  # the offsets of GPU code that was left out of a sparse copy, and reads as zeros
        self._left_out_code = left_out_code  # the offsets of the CPU's code that was left out too
        self.size = stream.seek(0, os.SEEK_END)

    def read(self, offset: int, size: int, what: str) -> bytes:
        """Return exactly `size` bytes from `offset`."""
        if offset < 0 or size < 0 or offset + size > self.size:
            raise DamagedBinaryError(f"its {what} lies past the end of the file")
        for code in self._left_out_code:
            if offset < code.stop and offset + size > code.start:
                raise NotInSparseCopyError
        self.stream.seek(offset)
        return self.stream.read(size)

    def unpack(self, struct_format: str, offset: int, what: str) -> tuple[Any, ...]:
        """Return the fields of one structure."""
        data = self.read(offset, struct.calcsize(struct_format), what)
        return struct.unpack(struct_format, data)

    def table(self, struct_format: str, offset: int, count: int, what: str) -> list[tuple[Any, ...]]:
        """Return the fields of each of `count` consecutive structures."""
        data = self.read(offset, count * struct.calcsize(struct_format), what)
        return list(struct.iter_unpack(struct_format, data))


def as_source(file: BinaryIO | ByteSource) -> ByteSource:
    """Wrap an open file in a `ByteSource`, unless it already is one."""
    if isinstance(file, ByteSource):
        return file
    return ByteSource(file)


def string_at(string_table: bytes, offset: int) -> str:
    """Return the NUL-terminated string that starts at `offset`."""
    end = string_table.find(b"\0", offset)
    if end < 0:
        raise DamagedBinaryError("a name lies outside its string table")
    return string_table[offset:end].decode("utf-8", "surrogateescape")
