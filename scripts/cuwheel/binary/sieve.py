"""Spill a binary to disk without the bulk of its device code.

A zip member can only be read from front to back, and an ELF file says at its end where its tables are. So a big one
goes through a temporary file. Most of a CUDA library is kernels that nobody reads, and those become holes.
"""

import io
import os
import struct
import sys
from collections.abc import Iterable
from typing import BinaryIO

from cuwheel.binary import fatbin
from cuwheel.binary.layout import PF_W, PF_X, PT_LOAD, Layout
from cuwheel.binary.source import DamagedError, Source

_PAGE = 1 << 12
_SMALL = 1 << 17  # an image of this size may have no kernel, which only its content tells
_SAMPLE = 1 << 24  # the first images are seen whatever their size, to tell which CUDA compiled them


def sift(chunks: Iterable[bytes], stream: BinaryIO) -> Source:
    feed, holes, seen = _Feed(chunks, stream), set[int](), 0
    for start, end in _constants(feed.peek(_PAGE)):
        feed.take(start - stream.tell())
        while feed.keep_until(fatbin.START, end):
            seen += _sift_fatbin(feed, holes, seen)
    feed.take(sys.maxsize)
    stream.truncate()
    return Source(stream, holes)


def _constants(head: bytes) -> list[tuple[int, int]]:
    """Where fatbins are worth looking for: in read-only segments, less those that hold only code."""
    try:
        segments = Layout(Source(io.BytesIO(head))).segments
    except DamagedError:
        return [(0, sys.maxsize)]
    read_only = [one for one in segments if one.type == PT_LOAD and not one.flags & PF_W]
    apart = any(one.offset and not one.flags & PF_X for one in read_only)
    return sorted((one.offset, one.offset + one.size) for one in read_only if not (apart and one.flags & PF_X))


def _sift_fatbin(feed: "_Feed", holes: set[int], before: int) -> int:
    """Returns the size of its images."""
    (left,), seen = struct.unpack("<8xQ", feed.peek(16)), 0
    feed.take(16)
    while left:
        header, size = struct.unpack("<4xIQ", feed.peek(16))
        if not (fatbin.ENTRY_SIZE <= header <= _PAGE and header + size <= left):
            break
        feed.take(header)
        wanted = size <= _SMALL or before + seen < _SAMPLE
        if not wanted:
            holes.add(feed.stream.tell())
        feed.take(size, write=wanted)
        left, seen = left - header - size, seen + size
    return seen


class _Feed:
    def __init__(self, chunks: Iterable[bytes], stream: BinaryIO) -> None:
        self.chunks, self.stream = iter(chunks), stream
        self.data, self.at = b"", 0

    def peek(self, size: int) -> bytes:
        while len(self.data) - self.at < size and self._more():
            pass
        return self.data[self.at : self.at + size].ljust(size, b"\0")

    def take(self, size: int, write: bool = True) -> None:
        while size > 0 and (self.at < len(self.data) or self._more()):
            step = min(size, len(self.data) - self.at)
            if write:
                self.stream.write(memoryview(self.data)[self.at : self.at + step])
            else:
                self.stream.seek(step, os.SEEK_CUR)
            self.at, size = self.at + step, size - step

    def keep_until(self, mark: bytes, end: int) -> bool:
        """Write all up to the next mark, or about to the offset `end` if there is none."""
        while (found := self.data.find(mark, self.at)) < 0:
            self.take(max(len(self.data) - self.at - len(mark), 0))
            if self.stream.tell() >= end or not self._more():
                return False
        self.take(found - self.at)
        return True

    def _more(self) -> bool:
        chunk = next(self.chunks, b"")
        self.data, self.at = self.data[self.at :] + chunk, 0
        return bool(chunk)
