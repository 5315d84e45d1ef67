"""Spill a binary to disk without the bulk of its device code.

A zip member can only be read from front to back, and an ELF file says at its end where its tables are. So a big one
goes through a temporary file. Most of a CUDA library is kernels that nobody reads, and those become holes.
"""

import os
import struct
from collections.abc import Iterable
from typing import BinaryIO

from cuwheel.binary import fatbin
from cuwheel.binary.source import Source

_SMALL = 1 << 17  # an image of this size may have no kernel, which only its content tells
_SAMPLE = 1 << 24  # the first images are kept whatever their size, to tell which CUDA compiled them


def sift(chunks: Iterable[bytes], stream: BinaryIO) -> Source:
    feed, holes, kept = _Feed(chunks, stream), set[int](), 0
    while feed.keep_until(fatbin.START):
        (left,) = struct.unpack("<8xQ", feed.peek(16))
        feed.take(16)
        while left:
            header, size = struct.unpack("<4xIQ", feed.peek(16))
            if not (fatbin.ENTRY_SIZE <= header <= 4096 and header + size <= left):
                break
            feed.take(header)
            wanted = size <= _SMALL or kept < _SAMPLE
            if not wanted:
                holes.add(stream.tell())
            feed.take(size, write=wanted)
            left, kept = left - header - size, kept + size
    stream.truncate()
    return Source(stream, holes)


class _Feed:
    def __init__(self, chunks: Iterable[bytes], stream: BinaryIO) -> None:
        self.chunks, self.stream = iter(chunks), stream
        self.data, self.at = b"", 0

    def peek(self, size: int) -> bytes:
        while len(self.data) - self.at < size and self._more():
            pass
        return self.data[self.at : self.at + size].ljust(size, b"\0")

    def take(self, size: int, write: bool = True) -> None:
        while size and (self.at < len(self.data) or self._more()):
            step = min(size, len(self.data) - self.at)
            if write:
                self.stream.write(memoryview(self.data)[self.at : self.at + step])
            else:
                self.stream.seek(step, os.SEEK_CUR)
            self.at, size = self.at + step, size - step

    def keep_until(self, mark: bytes) -> bool:
        """Write all up to the next mark, or to the end if there is none."""
        while (found := self.data.find(mark, self.at)) < 0:
            self.take(max(len(self.data) - self.at - len(mark), 0))
            if not self._more():
                self.take(len(self.data) - self.at)
                return False
        self.take(found - self.at)
        return True

    def _more(self) -> bool:
        chunk = next(self.chunks, b"")
        self.data, self.at = self.data[self.at :] + chunk, 0
        return bool(chunk)
