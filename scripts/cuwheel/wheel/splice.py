"""Compress an edited member of a wheel by reusing the deflate blocks that the edit did not touch.

Compressing a big library takes minutes, and an edit changes a few bytes of it. A deflate stream can be cut wherever a
block begins on a whole byte: at a boundary. So only a gap between two boundaries around each change is compressed
anew, and the old compressed bytes on both sides are kept. "Plain" bytes are those that are not compressed.
"""

import bisect
import functools
import hashlib
import itertools
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from isal import isal_zlib
from zlib_ng import zlib_ng

from cuwheel.binary.difference import FileDifference
from cuwheel.errors import StepError
from cuwheel.util.threads import prefetch_in_thread, raise_if_interrupted
from cuwheel.wheel import deflate_blocks
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.deflate_blocks import RAW_DEFLATE, Boundary

_WINDOW_SIZE = 1 << 15  # how far back a deflate block may refer
_COMPRESSION_LEVEL = 6
_CHUNK_SIZE = 1 << 20


@dataclass(frozen=True)
class DeflatedContent:
    """A member's new content, compressed."""

    # Each piece is a range of the member's old compressed bytes, a file of new compressed bytes, or such bytes in
    # memory.
    pieces: tuple[range | Path | bytes, ...]
    size: int  # `size`, `crc` and `sha256` describe the plain content
    crc: int
    # Hashing is slow, and only RECORD needs it. So an edited file is hashed at the first call, and must still exist.
    sha256: Callable[[], bytes]

    @classmethod
    def of(cls, content: bytes) -> "DeflatedContent":
        """Compress a small file in memory."""
        compressed = zlib_ng.compress(content, _COMPRESSION_LEVEL, RAW_DEFLATE)
        return cls((compressed,), len(content), isal_zlib.crc32(content), hashlib.sha256(content).digest)

    @property
    def compressed_size(self) -> int:
        """Return the size of all the pieces together."""
        return sum(piece.stat().st_size if isinstance(piece, Path) else len(piece) for piece in self.pieces)

    def compressed_chunks(self, archive: WheelArchive, member: str) -> Iterator[bytes]:
        """Yield the deflate stream. Its reused pieces are read from `member` of the old wheel."""
        for piece in self.pieces:
            if isinstance(piece, bytes):
                yield piece
            elif isinstance(piece, Path):
                yield from _read_file(piece, _CHUNK_SIZE)
            else:
                yield from archive.compressed_chunks(member, piece.start, piece.stop)


class _Gap(NamedTuple):
    """A stretch of a member that is compressed anew."""

    start: Boundary
    end: Boundary | None  # where the old stream is taken up again. None if the gap runs to the member's end.


def extract(archive: WheelArchive, member: str, destination: Path) -> list[Boundary]:
    """Write a member to `destination`, and return its boundaries. The first is its start, and may be the only one."""
    boundaries: list[Boundary] = []
    for _ in extract_chunks(archive, member, destination, boundaries):
        pass
    return boundaries


def extract_chunks(
    archive: WheelArchive, member: str, destination: Path, boundaries: list[Boundary]
) -> Iterator[bytes]:
    """Do as `extract` does, and yield each piece that is written. The boundaries are appended to `boundaries`."""
    boundaries.append(Boundary(compressed_offset=0, plain_offset=0))
    if archive.members[member].compress_type == zipfile.ZIP_DEFLATED and deflate_blocks.is_available():
        # Another thread inflates, while this one verifies and writes.
        inflated = prefetch_in_thread(deflate_blocks.inflate(archive.compressed_chunks(member), boundaries))
        chunks = archive.verify_chunks(member, inflated)
    else:
        chunks = archive.chunks(member)
    with destination.open("wb") as stream:
        for chunk in chunks:
            stream.write(chunk)
            yield chunk


def recompress(
    archive: WheelArchive, member: str, edited_path: Path, boundaries: list[Boundary], difference: FileDifference
) -> DeflatedContent:
    """Compress the file that `extract` wrote, now that it is edited. The new pieces become files beside it.

    `difference.ranges` are the changed parts of the file. The edit moved all its other bytes `difference.shift` on.
    """
    size = edited_path.stat().st_size
    gaps = _find_gaps(boundaries, difference, size)
    next_gap_offsets = [*(gap.start.plain_offset for gap in gaps[1:]), size]
    pieces: list[range | Path | bytes] = []
    reused_from = 0  # the offset in the old stream at which the next reused piece begins
    with edited_path.open("rb") as plain:
        for number, (gap, next_gap_offset) in enumerate(zip(gaps, next_gap_offsets, strict=True)):
            new_piece = edited_path.with_name(f"{edited_path.name}.{number}")
            _deflate_gap(plain, gap, new_piece)
            pieces += [range(reused_from, gap.start.compressed_offset), new_piece]
            if gap.end is None:
                _verify_seam(plain, gap.start.plain_offset, size, new_piece, reused_chunks=())
            else:
                reused_from = gap.end.compressed_offset
                reused_chunks = archive.compressed_chunks(member, reused_from, chunk_size=_WINDOW_SIZE)
                verify_until = min(gap.end.plain_offset + _WINDOW_SIZE, next_gap_offset)
                _verify_seam(plain, gap.start.plain_offset, verify_until, new_piece, reused_chunks)
        crc = _compute_crc(plain)
    if gaps[-1].end is not None:
        pieces.append(range(reused_from, archive.members[member].compress_size))
    return DeflatedContent(tuple(pieces), size, crc, functools.cache(functools.partial(_hash_file, edited_path)))


def _find_gaps(old_boundaries: list[Boundary], difference: FileDifference, size: int) -> list[_Gap]:
    """Return the stretches to compress anew, in order, with plain offsets in the edited file. There is at least one.

    Each extends _WINDOW_SIZE past its change, since the blocks that follow a change may refer back to its old bytes.
    """
    boundaries = [old_boundaries[0]]
    for compressed_offset, plain_offset in old_boundaries[1:]:
        boundaries.append(Boundary(compressed_offset, plain_offset + difference.shift))
    if len(boundaries) == 1 or not difference.ranges:
        return [_Gap(boundaries[0], end=None)]

    plain_offsets = [boundary.plain_offset for boundary in boundaries]
    gaps: list[_Gap] = []
    for change_start, change_end in difference.ranges:
        start_index = bisect.bisect_right(plain_offsets, change_start) - 1
        end_index = bisect.bisect_left(plain_offsets, change_end + _WINDOW_SIZE)
        gap = _Gap(boundaries[start_index], end=None)
        if end_index < len(boundaries) and plain_offsets[end_index] < size:
            gap = _Gap(gap.start, boundaries[end_index])
        if gaps and _reaches(gaps[-1], gap):
            gap = _join(gaps.pop(), gap)
        gaps.append(gap)
    return gaps


def _reaches(earlier: _Gap, later: _Gap) -> bool:
    """Return whether no reused bytes lie between two gaps."""
    return earlier.end is None or earlier.end.plain_offset >= later.start.plain_offset


def _join(earlier: _Gap, later: _Gap) -> _Gap:
    if earlier.end is None or later.end is None:
        return _Gap(earlier.start, end=None)
    return _Gap(earlier.start, max(earlier.end, later.end))  # the later one may lie inside the earlier


def _deflate_gap(plain: BinaryIO, gap: _Gap, destination: Path) -> None:
    """Compress a gap into a file. It ends the stream, or else ends on a whole byte so that old blocks can follow."""
    if gap.end is None:
        end_offset = None
        flush_mode = zlib_ng.Z_FINISH
    else:
        end_offset = gap.end.plain_offset
        flush_mode = zlib_ng.Z_SYNC_FLUSH
    deflater = zlib_ng.compressobj(_COMPRESSION_LEVEL, zlib_ng.DEFLATED, RAW_DEFLATE)
    with destination.open("wb") as stream:
        for chunk in _read_range(plain, gap.start.plain_offset, end_offset):
            stream.write(deflater.compress(chunk))
        stream.write(deflater.flush(flush_mode))


def _verify_seam(plain: BinaryIO, start: int, end: int, new_piece: Path, reused_chunks: Iterable[bytes]) -> None:
    """Raise unless a new piece and the old blocks after it inflate to the plain bytes from `start` to `end`.

    ISA-L inflates them, since it shares no code with zlib-ng, which compressed the piece.

    The error is a StepError, as for any edit that cannot be made safely.
    """
    window = b"".join(_read_range(plain, max(start - _WINDOW_SIZE, 0), start))
    inflater = isal_zlib.decompressobj(RAW_DEFLATE, zdict=window)
    plain.seek(start)
    for compressed in itertools.chain(_read_file(new_piece, _WINDOW_SIZE), reused_chunks):
        inflated = inflater.decompress(compressed)[: end - plain.tell()]  # past `end`, the next change may begin
        if inflated != plain.read(len(inflated)):
            break
        if plain.tell() >= end:
            return
    raise StepError(f"an edited binary did not compress correctly at byte {start}, so nothing was written")


def _compute_crc(plain: BinaryIO) -> int:
    crc = 0
    for chunk in _read_range(plain, 0, None):
        crc = isal_zlib.crc32(chunk, crc)
    return crc


def _hash_file(path: Path) -> bytes:
    digest = hashlib.sha256()
    for chunk in _read_file(path, _CHUNK_SIZE):
        digest.update(chunk)
    return digest.digest()


def _read_range(stream: BinaryIO, start: int, end: int | None) -> Iterator[bytes]:
    """Yield the bytes from `start` to `end`, or to the end of the file if that is None."""
    stream.seek(start)
    while True:
        size = _CHUNK_SIZE if end is None else min(_CHUNK_SIZE, end - stream.tell())
        chunk = stream.read(size)
        if not chunk:
            return
        raise_if_interrupted()
        yield chunk


def _read_file(path: Path, chunk_size: int) -> Iterator[bytes]:
    with path.open("rb") as stream:
        while chunk := stream.read(chunk_size):
            raise_if_interrupted()
            yield chunk
