"""Repack the fatbins of a linked binary where they lie, so that no address moves.

A fatbin is a 16-byte header and then entries. An entry is a header and then an "image": machine code or PTX for one
GPU architecture, which may be compressed with LZ4 or Zstandard. Code refers only to the start of a fatbin. So its
entries can shrink or go, if the others close up and its header gets the new size. The bytes that fall free become
zeros, which take almost no room in a zip.
"""

import struct
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import cramjam
import zstandard
from zlib_ng import zlib_ng

from cuwheel.binary import fatbin
from cuwheel.binary.facts import Image
from cuwheel.binary.source import ByteSource, DamagedBinaryError
from cuwheel.catalog.gpus import Gpu
from cuwheel.slim.selection import choose_images
from cuwheel.util.threads import WORKER_THREAD_COUNT, in_parallel, raise_if_interrupted

# An entry's header, with the fields of `_Header`, and the offsets in it of the fields that `_pack` rewrites.
_HEADER = struct.Struct("<HHIQI20xQQQ")
_PADDED_SIZE_OFFSET = 8
_COMPRESSED_SIZE_OFFSET = 16
_FLAGS_OFFSET = 40
_SIZE_OFFSET = 56
_ALIGNMENT = 8

_KNOWN_KINDS = (1, 2)  # PTX and machine code. Others, such as the code for link-time optimisation, are not.
_KNOWN_VERSION = 0x101
_LZ4 = 0x2000
_ZSTD = 0x8000
# The others say: 64 bits, with debug information, from nvcc, for Linux, for Windows, the suffixes `a` and `f`, and that
# the header has the notes which Blackwell's machine code comes with.
_KNOWN_FLAGS = _LZ4 | _ZSTD | 0x1 | 0x2 | 0x4 | 0x10 | 0x40 | 0x100000 | 0x200000 | 0x1000000

_LARGEST_IMAGE = 1 << 30
_BATCH_SIZE = 32 << 20  # about this many bytes of images are in memory at once
_SAMPLE_SIZE = 4 << 20
_ZEROS = bytes(1 << 20)
_DATA_NAME = "device code"  # what the error for a read past the end of the file calls the data


class _Header(NamedTuple):
    """The fields of an entry's header that say how its image is stored."""

    kind: int
    version: int
    header_size: int
    padded_size: int  # the room that the image takes in the file
    compressed_size: int
    flags: int
    reserved: int  # 0 in all that nvcc writes by default
    uncompressed_size: int  # 0 if it is not compressed


class Entry(NamedTuple):
    """An entry of a fatbin."""

    offset: int  # of its header, in the file
    header: _Header
    image: Image

    @property
    def stored_size(self) -> int:
        """Return the room that it takes in the file, with its header."""
        return self.header.header_size + self.header.padded_size

    @property
    def size(self) -> int:
        """Return the size of its image after decompression."""
        if self.header.flags & (_LZ4 | _ZSTD):
            return self.header.uncompressed_size
        return self.header.padded_size


class FatbinPlan(NamedTuple):
    """A fatbin that is understood, and the entries that it keeps."""

    offset: int
    end: int
    kept: list[Entry]


@dataclass
class RepackPlan:
    """What is to become of a binary's fatbins."""

    fatbins: list[FatbinPlan] = field(default_factory=list)
    dropped: set[Image] = field(default_factory=set)  # the images that at least one fatbin loses
    not_understood: dict[int, str] = field(default_factory=dict)  # the offset of each fatbin that is left alone -> why

    @property
    def compressible(self) -> list[Entry]:
        """Return the entries that are kept and do not have Zstandard yet."""
        return [entry for planned in self.fatbins for entry in planned.kept if not entry.header.flags & _ZSTD]

    def add_section(self, source: ByteSource, start: int, end: int, promised: Collection[Gpu]) -> None:
        """Plan each fatbin of a section. Without `promised` GPUs, those that the wheel must run on, all images stay."""
        for offset in fatbin.find(source, start, end):
            (entries_size,) = source.unpack("<Q", offset + len(fatbin.START), _DATA_NAME)
            fatbin_end = offset + fatbin.HEADER_SIZE + entries_size
            headers = dict(_read_headers(source, offset, fatbin_end))
            if oddity := next(filter(None, map(_describe_oddity, headers.values())), ""):
                self.not_understood[offset] = oddity
                continue
            images = fatbin.images_in(source, offset)
            chosen = choose_images(images, promised)
            entries = map(Entry, headers.keys(), headers.values(), images)
            self.fatbins.append(FatbinPlan(offset, fatbin_end, [entry for entry in entries if entry.image in chosen]))
            self.dropped |= set(images) - chosen


def repack(source: ByteSource, plan: RepackPlan, level: int | None, copy: BinaryIO) -> bool:
    """Write the planned fatbins over those in `copy`, a copy of `source`. Return whether any image became smaller.

    `level` is that of Zstandard. With None, each image stays as it is stored.
    """
    packed_entries = _pack_in_batches(source, (entry for planned in plan.fatbins for entry in planned.kept), level)
    has_shrunk = False
    for planned in plan.fatbins:
        entries_offset = copy.seek(planned.offset + fatbin.HEADER_SIZE)
        for entry in planned.kept:
            if copy.write(next(packed_entries)) < entry.stored_size:
                has_shrunk = True
        entries_size = copy.tell() - entries_offset
        while copy.tell() < planned.end:
            copy.write(_ZEROS[: planned.end - copy.tell()])
        copy.seek(planned.offset + len(fatbin.START))
        copy.write(struct.pack("<Q", entries_size))
    return has_shrunk


def estimate_saving(source: ByteSource, entries: list[Entry], level: int) -> int:
    """Return about how many bytes of the wheel Zstandard would save on these entries, from a sample of them."""
    # The sample is spread over the binary, since neighbouring entries are alike.
    stride = sum(entry.size for entry in entries) // _SAMPLE_SIZE + 1
    sampled_bytes = 0
    saved_bytes = 0
    for entry in entries[::stride]:
        raise_if_interrupted()
        stored = _read(source, entry)
        sampled_bytes += len(stored)
        saved_bytes += len(zlib_ng.compress(stored)) - len(zlib_ng.compress(_pack(entry, stored, level)))
    all_bytes = sum(entry.stored_size for entry in entries)
    return max(saved_bytes, 0) * all_bytes // max(sampled_bytes, 1)


def _read_headers(source: ByteSource, fatbin_offset: int, end: int) -> Iterator[tuple[int, _Header]]:
    """Yield the offset and the header of each entry of a fatbin."""
    offset = fatbin_offset + fatbin.HEADER_SIZE
    while offset < end:
        header = _Header(*source.unpack(_HEADER.format, offset, _DATA_NAME))
        next_offset = offset + header.header_size + header.padded_size
        if header.header_size < _HEADER.size or next_offset > end or header.compressed_size > header.padded_size:
            raise DamagedBinaryError(f"the fatbin at {fatbin_offset:#x} has an entry of impossible size")
        yield offset, header
        offset = next_offset


def _describe_oddity(header: _Header) -> str:
    """Return what is not understood of an entry, or an empty string."""
    if header.kind not in _KNOWN_KINDS:
        return f"an entry of kind {header.kind}"
    if header.version != _KNOWN_VERSION:
        return f"an entry of version {header.version:#x}"
    if header.flags & ~_KNOWN_FLAGS or (header.flags & _LZ4 and header.flags & _ZSTD):
        return f"an entry with the flags {header.flags:#x}"
    if header.reserved:
        return "an entry that uses a reserved field"
    if header.header_size % _ALIGNMENT or header.padded_size % _ALIGNMENT:
        return "an entry that is not aligned"
    if max(header.padded_size, header.uncompressed_size) > _LARGEST_IMAGE:
        return "an image of over 1 GiB"
    return ""


def _pack_in_batches(source: ByteSource, entries: Iterable[Entry], level: int | None) -> Iterator[bytes]:
    """Yield the new bytes of each entry, in order. The entries of one batch are packed on several threads."""
    for batch in _split_into_batches(entries):
        stored = [(entry, _read(source, entry)) for entry in batch]
        yield from in_parallel(lambda pair: _pack(pair[0], pair[1], level), stored, WORKER_THREAD_COUNT)


def _split_into_batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += entry.size
        if size >= _BATCH_SIZE and len(batch) >= WORKER_THREAD_COUNT:
            yield batch
            batch = []
            size = 0
    yield batch


def _read(source: ByteSource, entry: Entry) -> bytes:
    return source.read(entry.offset, entry.stored_size, _DATA_NAME)


def _pack(entry: Entry, stored: bytes, level: int | None) -> bytes:
    """Return an entry, which is `stored` now, with Zstandard if it lacks that and becomes smaller by it."""
    if level is None or entry.header.flags & _ZSTD:
        return stored
    image = _unpack(entry, stored)
    compressed = zstandard.ZstdCompressor(level).compress(image)
    padded = compressed + bytes(-len(compressed) % _ALIGNMENT)
    if len(padded) >= entry.header.padded_size:
        return stored
    header = bytearray(stored[: entry.header.header_size])
    struct.pack_into("<Q", header, _PADDED_SIZE_OFFSET, len(padded))
    struct.pack_into("<I", header, _COMPRESSED_SIZE_OFFSET, len(compressed))
    struct.pack_into("<Q", header, _FLAGS_OFFSET, entry.header.flags & ~_LZ4 | _ZSTD)
    struct.pack_into("<Q", header, _SIZE_OFFSET, len(image))
    return bytes(header) + padded


def _unpack(entry: Entry, stored: bytes) -> bytes:
    """Return the image of an entry that is plain or has LZ4."""
    payload = stored[entry.header.header_size :]
    if not entry.header.flags & _LZ4:
        return payload
    damage = DamagedBinaryError(f"its {entry.image.name} image at {entry.offset:#x} cannot be decompressed")
    image = bytearray(entry.size)
    try:
        size = cramjam.lz4.decompress_block_into(payload[: entry.header.compressed_size], image, output_len=entry.size)
    except cramjam.DecompressionError:
        raise damage from None
    if size != entry.size:
        raise damage
    return bytes(image)
