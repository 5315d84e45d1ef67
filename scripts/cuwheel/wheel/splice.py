"""Compress an edited member by reusing the deflate blocks that the edit did not touch."""

import bisect
import hashlib
import itertools
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from isal import isal_zlib
from zlib_ng import zlib_ng

from cuwheel.binary.edit import Difference
from cuwheel.errors import StepError
from cuwheel.util.threads import end_if_interrupted
from cuwheel.wheel import blocks
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.blocks import Boundary

WINDOW = 1 << 15  # how far back a deflate block may refer
_LEVEL, _CHUNK = 6, 1 << 20


@dataclass(frozen=True)
class Packed:
    """A member's new content, compressed: ranges of its old compressed bytes, and files of new ones."""

    pieces: tuple[range | Path | bytes, ...]
    size: int
    crc: int
    sha256: bytes

    @classmethod
    def of(cls, content: bytes) -> "Packed":
        return cls(
            (zlib_ng.compress(content, _LEVEL, -15),),
            len(content),
            isal_zlib.crc32(content),
            hashlib.sha256(content).digest(),
        )

    @property
    def stored_size(self) -> int:
        return sum(piece.stat().st_size if isinstance(piece, Path) else len(piece) for piece in self.pieces)


def extract(archive: Archive, member: str, destination: Path) -> list[Boundary]:
    """Write the member to `destination`, and return the places where its compressed form can be cut."""
    info, boundaries = archive.members[member], [Boundary(0, 0)]
    if info.compress_type != zipfile.ZIP_DEFLATED or blocks.library() is None:
        archive.extract(member, destination)
        return boundaries
    with destination.open("wb") as stream:
        stream.writelines(archive.checked(member, blocks.inflate(archive.stored(member), boundaries)))
    return boundaries


def pack(archive: Archive, member: str, edited: Path, boundaries: list[Boundary], difference: Difference) -> Packed:
    boundaries = [boundaries[0], *(Boundary(stored, plain + difference.shift) for stored, plain in boundaries[1:])]
    size, old_end = edited.stat().st_size, archive.members[member].compress_size
    pieces: list[range | Path | bytes] = []
    kept_from: int | None = 0
    gaps = _gaps(boundaries, difference.ranges if len(boundaries) > 1 and difference.ranges else [(0, size)], size)
    next_cuts = [*(cut.plain for cut, _ in gaps[1:]), size]
    with edited.open("rb") as plain:
        for number, ((cut, resume), next_cut) in enumerate(zip(gaps, next_cuts, strict=True)):
            piece = edited.with_name(f"{edited.name}.{number}")
            _deflate(plain, cut.plain, resume.plain if resume else None, piece)
            following = archive.stored(member, resume.stored, step=WINDOW) if resume else iter(())
            _check_seam(plain, cut.plain, min(resume.plain + WINDOW, next_cut) if resume else size, piece, following)
            pieces += [range(kept_from or 0, cut.stored), piece]
            kept_from = resume.stored if resume else None
        digest, crc = hashlib.sha256(), 0
        for chunk in _read(plain, 0, size):
            digest.update(chunk)
            crc = isal_zlib.crc32(chunk, crc)
    tail = () if kept_from is None else (range(kept_from, old_end),)
    return Packed((*pieces, *tail), size, crc, digest.digest())


def _gaps(
    boundaries: list[Boundary], changed: list[tuple[int, int]], size: int
) -> list[tuple[Boundary, Boundary | None]]:
    """The stretches to compress anew. Each runs a window past its edit, and to the end if it has no second boundary."""
    places = [boundary.plain for boundary in boundaries]
    gaps: list[tuple[Boundary, Boundary | None]] = []
    for start, end in changed:
        cut, at = boundaries[bisect.bisect_right(places, start) - 1], bisect.bisect_left(places, end + WINDOW)
        resume = boundaries[at] if at < len(places) and places[at] < size else None
        if gaps and (gaps[-1][1] is None or gaps[-1][1].plain >= cut.plain):
            cut, earlier = gaps.pop()
            resume = max(resume, earlier) if resume and earlier else None  # one range may lie inside another
        gaps.append((cut, resume))
    return gaps


def _read(stream: BinaryIO, start: int, end: int | None) -> Iterator[bytes]:
    stream.seek(start)
    while chunk := stream.read(_CHUNK if end is None else min(_CHUNK, end - stream.tell())):
        end_if_interrupted()
        yield chunk


def _window(plain: BinaryIO, start: int) -> bytes:
    return b"".join(_read(plain, max(start - WINDOW, 0), start))


def _deflate(plain: BinaryIO, start: int, end: int | None, destination: Path) -> None:
    deflater = zlib_ng.compressobj(_LEVEL, zlib_ng.DEFLATED, -15)
    with destination.open("wb") as stream:
        stream.writelines(map(deflater.compress, _read(plain, start, end)))
        stream.write(deflater.flush(zlib_ng.Z_FINISH if end is None else zlib_ng.Z_SYNC_FLUSH))


def _check_seam(plain: BinaryIO, start: int, end: int, piece: Path, following: Iterable[bytes]) -> None:
    """Inflate a new piece and a window of the old blocks after it, with another library than the one that wrote it."""
    inflater = isal_zlib.decompressobj(-15, zdict=_window(plain, start))
    plain.seek(start)
    with piece.open("rb") as stream:
        for data in itertools.chain(iter(lambda: stream.read(WINDOW), b""), following):
            output = inflater.decompress(data)[: end - plain.tell()]  # past `end`, the next edit may begin
            if output != plain.read(len(output)):
                break
            if plain.tell() >= end:
                return
    raise StepError(f"an edited binary did not compress correctly at byte {start}, so nothing was written")
