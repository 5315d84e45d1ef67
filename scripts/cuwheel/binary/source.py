"""Bounds-checked reads from a file that may be damaged or larger than memory."""

import os
import struct
from collections.abc import Container
from typing import Any, BinaryIO


class DamagedError(Exception):
    """The file contradicts itself."""


class Source:
    def __init__(self, stream: BinaryIO, holes: Container[int] = ()) -> None:
        self.stream = stream
        self.holes = holes  # the offsets of fatbin images that were left out of the file
        self.size = stream.seek(0, os.SEEK_END)

    def read(self, offset: int, size: int, what: str) -> bytes:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise DamagedError(f"its {what} lies past the end of the file")
        self.stream.seek(offset)
        return self.stream.read(size)

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def table(self, layout: str, offset: int, count: int, what: str) -> list[tuple[Any, ...]]:
        return list(struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout), what)))


def string_at(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset)
    if end < 0:
        raise DamagedError("a name lies outside its string table")
    return table[offset:end].decode("utf-8", "surrogateescape")
