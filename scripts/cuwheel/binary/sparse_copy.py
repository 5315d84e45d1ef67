"""Copy an ELF file from a stream to a sparse file on disk, leaving out the bulk of its device code.

A zip member can only be read from front to back, and an ELF file says at its end where its tables are. So a big one
is read through a temporary file. Most of a CUDA library is kernels that cuwheel never reads. Those are skipped with a
seek, which leaves holes in the file and every other byte at its true offset.

Device code is stored in "fatbins". A fatbin is a header and then entries, and each entry is a header and then an
"image": the kernels for one GPU architecture.
"""

import io
import struct
import sys
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

from cuwheel.binary import fatbin
from cuwheel.binary.elf.constants import PAGE_SIZE, PF_W, PF_X, PT_LOAD
from cuwheel.binary.elf.layout import ElfLayout
from cuwheel.binary.source import ByteSource, DamagedBinaryError

_LARGEST_KEPT_IMAGE = 1 << 17  # images up to this size are kept, since only their content shows if they have kernels
# This many bytes of the first images are kept whatever their size, to tell which CUDA compiled them.
_SAMPLE_BYTES = 1 << 24
_LARGEST_KEPT_CODE = 1 << 24  # the CPU's code is searched for some instructions only if it is well under this
_LARGEST_ENTRY_HEADER = 1 << 12
_FATBIN_HEADER = struct.Struct("<8xQ")  # the size of all its entries
_ENTRY_SIZES = struct.Struct("<4xIQ")  # the sizes of an entry's header and of its image


class _Region(NamedTuple):
    """A segment of the file that is not simply copied."""

    start: int
    end: int
    is_left_out: bool = False  # otherwise it is searched for fatbins


def write(chunks: Iterable[bytes], destination: BinaryIO, *, leave_out_code: bool = False) -> ByteSource:
    """Write the file that `chunks` make up to `destination`, and return a `ByteSource` that knows its holes.

    With `leave_out_code`, large segments of the CPU's code become holes too, and reading there raises
    NotInSparseCopyError.
    """
    copier = _StreamCopier(chunks, destination)
    holes: set[int] = set()
    left_out_code = []
    image_bytes_seen = 0
    for region in _find_regions(copier.peek(PAGE_SIZE), leave_out_code=leave_out_code):
        copier.advance(region.start - copier.offset)
        if region.is_left_out:
            left_out_code.append(range(copier.offset, region.end))
            copier.advance(region.end - copier.offset, write=False)
            continue
        while copier.copy_until(fatbin.START, region.end):
            image_bytes_seen = _copy_fatbin(copier, holes, image_bytes_seen)
    copier.advance(sys.maxsize)
    copier.flush()
    destination.truncate(copier.offset)  # this gives the file its full size if it ends in a hole
    return ByteSource(destination, holes, left_out_code)


def _find_regions(first_page: bytes, *, leave_out_code: bool) -> list[_Region]:
    """Return, in order, the segments that may hold fatbins and those to leave out. If they are unknown, search all.

    Fatbins are constants. A linker puts those in read-only segments of their own, or else in the segment of the code.
    """
    try:
        segments = ElfLayout(ByteSource(io.BytesIO(first_page))).segments
    except DamagedBinaryError:
        return [_Region(start=0, end=sys.maxsize)]
    read_only = [segment for segment in segments if segment.type == PT_LOAD and not segment.flags & PF_W]
    # The segment at offset 0 does not show that constants are apart, since it may hold only the headers and tables.
    constants_are_apart_from_code = any(segment.offset for segment in read_only if not segment.flags & PF_X)
    regions = []
    for segment in read_only:
        end = segment.offset + segment.size
        if not (constants_are_apart_from_code and segment.flags & PF_X):
            regions.append(_Region(segment.offset, end))
        elif leave_out_code and segment.offset and segment.size > _LARGEST_KEPT_CODE:
            regions.append(_Region(segment.offset, end, is_left_out=True))
    return sorted(regions)


def _copy_fatbin(copier: "_StreamCopier", holes: set[int], image_bytes_seen: int) -> int:
    """Copy the fatbin that comes next, and add the offset of each image that is skipped to `holes`.

    Return `image_bytes_seen` plus the size of its images.
    """
    (remaining,) = _FATBIN_HEADER.unpack(copier.peek(fatbin.HEADER_SIZE))
    copier.advance(fatbin.HEADER_SIZE)
    while remaining:
        header_size, image_size = _ENTRY_SIZES.unpack(copier.peek(_ENTRY_SIZES.size))
        is_header = fatbin.MIN_ENTRY_HEADER_SIZE <= header_size <= _LARGEST_ENTRY_HEADER
        if not is_header or header_size + image_size > remaining:
            break
        copier.advance(header_size)
        keep = image_size <= _LARGEST_KEPT_IMAGE or image_bytes_seen < _SAMPLE_BYTES
        if not keep:
            holes.add(copier.offset)
        copier.advance(image_size, write=keep)
        remaining -= header_size + image_size
        image_bytes_seen += image_size
    return image_bytes_seen


class _StreamCopier:
    """Moves bytes from chunks of any size to a file, and can look ahead at them.

    It writes as seldom as it can, since after each call on a file the thread may have to wait for the GIL.
    """

    def __init__(self, chunks: Iterable[bytes], destination: BinaryIO) -> None:
        self.offset = 0  # in the file, of the next byte to copy
        self._destination = destination
        self._chunks = iter(chunks)
        self._buffer = b""
        self._position = 0  # of the first byte in the buffer that is not yet copied
        self._unwritten = 0  # how many bytes before that position have been copied, and are not yet in the file

    def peek(self, size: int) -> bytes:
        """Return the next bytes without copying them. Past the end they are zeros."""
        while len(self._buffer) - self._position < size:
            if not self._read_chunk():
                break
        return self._buffer[self._position : self._position + size].ljust(size, b"\0")

    def advance(self, size: int, write: bool = True) -> None:
        """Copy up to `size` bytes. Without `write`, leave a hole in their place."""
        while size > 0:
            if self._position >= len(self._buffer) and not self._read_chunk():
                return
            step = min(size, len(self._buffer) - self._position)
            if write:
                self._unwritten += step
            else:
                self.flush()
            self._position += step
            self.offset += step
            size -= step

    def flush(self) -> None:
        """Put all that has been copied into the file."""
        if self._unwritten:
            self._destination.seek(self.offset - self._unwritten)
            self._destination.write(memoryview(self._buffer)[self._position - self._unwritten : self._position])
            self._unwritten = 0

    def copy_until(self, marker: bytes, end: int) -> bool:
        """Copy everything before the next `marker`, and return True. Give up at about the file offset `end`."""
        while (marker_position := self._buffer.find(marker, self._position)) < 0:
            # The buffer's last bytes stay, since the marker may straddle two chunks.
            self.advance(max(len(self._buffer) - self._position - len(marker), 0))
            if self.offset >= end or not self._read_chunk():
                return False
        self.advance(marker_position - self._position)
        return True

    def _read_chunk(self) -> bool:
        """Add the next chunk to the buffer, and return whether there was one."""
        self.flush()
        chunk = next(self._chunks, b"")
        self._buffer = self._buffer[self._position :] + chunk
        self._position = 0
        return bool(chunk)
