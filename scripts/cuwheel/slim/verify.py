"""Compare a slimmed binary with its original, using none of the code that planned or wrote it.

pyelftools or pefile finds the sections, the fatbins are parsed here anew, and Zstandard is read by another library than
the one that wrote it. A fatbin is a header and then entries, each a header and an "image": machine code or PTX for one
GPU architecture, or `sm`.

To slim a binary is to compress or drop images, and to empty debug sections. A `ByteSource` reads from a file, and
raises DamagedBinaryError for a read past its end.
"""

import contextlib
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import cramjam
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from cuwheel.binary.facts import BinaryFormat
from cuwheel.binary.source import ByteSource, DamagedBinaryError
from cuwheel.catalog.gpus import Gpu
from cuwheel.util import optional_deps
from cuwheel.util.threads import raise_if_interrupted

_MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"
_FATBIN_HEADER_SIZE = 16
_FATBIN_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_KINDS = {1: "ptx", 2: "sass"}  # sass is machine code
_LZ4 = 0x2000
_ZSTD = 0x8000
_SUFFIXES = {0x100000: "a", 0x200000: "f"}  # the flags of an entry for a target such as sm_90a or sm_100f
_CHUNK_SIZE = 1 << 20
_SEARCH_SIZE = 1 << 12
_DATA_NAME = "device code"  # what the error for a read past the end of the file calls the data


class AllowedChanges(NamedTuple):
    """The changes that the user has asked for."""

    gpus: Collection[Gpu]  # images that these do not use may go. If it is empty, none may.
    zstd: bool  # images may be compressed with Zstandard, which needs a newer driver
    strip_debug: bool = False


class _Entry(NamedTuple):
    kind: str
    sm: int
    flags: int
    identity: bytes  # its header, without the sizes and the flags for compression
    image_offset: int
    stored_size: int  # of the image as it lies in the file
    size: int  # of the image once it is decompressed

    def fits(self, gpu: Gpu) -> bool:
        suffix = "".join(letter for flag, letter in _SUFFIXES.items() if self.flags & flag)
        return gpu.accepts(self.kind, self.sm, suffix)


def verify_slimmed(original: Path, slimmed: Path, binary_format: BinaryFormat, allowed: AllowedChanges) -> None:
    """Raise DamagedBinaryError unless only the fatbins and the debug sections differ, and those only as allowed."""
    with original.open("rb") as old_stream, slimmed.open("rb") as new_stream:
        old = ByteSource(old_stream)
        new = ByteSource(new_stream)
        if binary_format == BinaryFormat.PE:
            optional_deps.require("lief", "lief")  # pefile is installed along with LIEF
            from cuwheel.slim.verify_pe import compare_headers

            sections, may_differ = compare_headers(original, slimmed)
        else:
            old_sections = _read_sections(old)
            sections = [_span(section) for section in old_sections if section.name in _FATBIN_SECTIONS]
            may_differ = []
            if allowed.strip_debug:
                may_differ += _compare_debug_sections(old_sections, new)
        for section_start, section_end in sections:
            for start, end in _find_fatbins(old, section_start, section_end):
                if not _are_equal(old, new, start, end):
                    _compare_fatbin(old, new, start, end, allowed)
                may_differ.append((start, end))

        position = 0
        for start, end in sorted([*may_differ, (old.size, old.size)]):
            if not _are_equal(old, new, position, start):
                raise DamagedBinaryError(f"after the edit, a byte outside its fatbins has changed, before {start:#x}")
            position = max(position, end)
        if new.size > old.size:
            raise DamagedBinaryError("after the edit, it is longer")


def _read_sections(source: ByteSource) -> list[Section]:
    try:
        return list(ELFFile(source.stream).iter_sections())
    except ELFError as error:
        raise DamagedBinaryError(f"its sections cannot be read: {error}") from None


def _span(section: Section) -> tuple[int, int]:
    return section["sh_offset"], section["sh_offset"] + section["sh_size"]


def _compare_debug_sections(old_sections: list[Section], new: ByteSource) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each emptied section and of its header. Raise if it is one that must stay."""
    for number, (before, after) in enumerate(zip(old_sections, _read_sections(new), strict=False)):
        if before.header == after.header:
            continue
        start, end = _span(before)
        segments = [(part["p_offset"], part["p_filesz"]) for part in before.elffile.iter_segments()]
        others = [_span(other) for other in old_sections if other is not before and other["sh_type"] != "SHT_NOBITS"]
        in_use = [*others, *((offset, offset + size) for offset, size in segments)]
        if "debug_" not in before.name or any(max(start, first) < min(end, last) for first, last in in_use):
            raise DamagedBinaryError(f"after the edit, its section {before.name} has changed, which may be in use")
        if (after.name, after["sh_type"], after["sh_size"]) != (before.name, "SHT_NOBITS", 0):
            raise DamagedBinaryError(f"after the edit, the header of its section {before.name} is wrong")
        header_offset = before.elffile["e_shoff"] + number * before.elffile["e_shentsize"]
        yield start, end
        yield header_offset, header_offset + before.elffile["e_shentsize"]


def _find_fatbins(source: ByteSource, offset: int, section_end: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each fatbin in a section."""
    while offset + _FATBIN_HEADER_SIZE <= section_end:
        distance = source.read(offset, min(_SEARCH_SIZE, section_end - offset), _DATA_NAME).find(_MAGIC)
        if distance < 0:
            offset += _SEARCH_SIZE - len(_MAGIC)
            continue
        start = offset + distance
        offset = _find_end(source, start)
        yield start, offset


def _find_end(source: ByteSource, start: int) -> int:
    magic, entries_size = source.unpack("<8sQ", start, _DATA_NAME)
    if magic != _MAGIC:
        raise DamagedBinaryError(f"after the edit, the fatbin at {start:#x} is gone")
    return start + _FATBIN_HEADER_SIZE + int(entries_size)


def _compare_fatbin(old: ByteSource, new: ByteSource, start: int, old_end: int, allowed: AllowedChanges) -> None:
    what = f"after the edit, the fatbin at {start:#x}"
    new_end = _find_end(new, start)
    if new_end > old_end or any(chunk.strip(b"\0") for chunk in _read_chunks(new, new_end, old_end)):
        raise DamagedBinaryError(f"{what} does not end where it says")
    old_entries = list(_read_entries(old, start, old_end))
    new_entries = list(_read_entries(new, start, new_end))
    if not new_entries or (len(new_entries) != len(old_entries) and not allowed.gpus):
        raise DamagedBinaryError(f"{what} has lost an image")
    for gpu in allowed.gpus:
        if _list_best(old_entries, gpu) != _list_best(new_entries, gpu):
            raise DamagedBinaryError(f"{what} has lost code for {gpu.arch}")

    unmatched = iter(old_entries)  # the entries keep their order, so each search goes on from the last match
    for entry in new_entries:
        raise_if_interrupted()
        source_entry = next((candidate for candidate in unmatched if candidate.identity == entry.identity), None)
        if source_entry is None or _read_image(old, source_entry) != _read_image(new, entry):
            raise DamagedBinaryError(f"{what} has an image that it did not have")
        if entry.flags & ~source_entry.flags & _ZSTD and not allowed.zstd:
            raise DamagedBinaryError(f"{what} needs a newer driver")


def _list_best(entries: list[_Entry], gpu: Gpu) -> list[bytes]:
    """Return the entries that the driver chooses among for a GPU: of each kind, those for the highest architecture."""
    best = []
    for kind in _KINDS.values():
        fitting = [entry for entry in entries if entry.kind == kind and entry.fits(gpu)]
        highest = max((entry.sm for entry in fitting), default=0)
        best += [entry.identity for entry in fitting if entry.sm == highest]
    return best


def _read_entries(source: ByteSource, start: int, end: int) -> Iterator[_Entry]:
    offset = start + _FATBIN_HEADER_SIZE
    while offset < end:
        kind, header_size, padded_size, stored_size, sm, flags, size = source.unpack(
            "<H2xIQI8xI8xQ8xQ", offset, _DATA_NAME
        )
        image_offset = offset + header_size
        if not flags & (_LZ4 | _ZSTD):
            stored_size = padded_size
        if kind not in _KINDS or header_size < 64 or image_offset + padded_size > end or stored_size > padded_size:
            raise DamagedBinaryError(f"after the edit, the fatbin at {start:#x} has an entry that cannot be read")
        header = source.read(offset, header_size, _DATA_NAME)
        other_flags = struct.pack("<Q", flags & ~(_LZ4 | _ZSTD))
        # The parts left out are the padded and stored sizes (8 to 20), the flags (40 to 48) and the size (56 to 64).
        identity = header[:8] + header[20:40] + other_flags + header[48:56] + header[64:]
        yield _Entry(_KINDS[kind], sm, flags, identity, image_offset, stored_size, size)
        offset = image_offset + padded_size


def _read_image(source: ByteSource, entry: _Entry) -> bytes | bytearray:
    stored = source.read(entry.image_offset, entry.stored_size, _DATA_NAME)
    if not entry.flags & (_LZ4 | _ZSTD):
        return stored
    image = bytearray(entry.size)
    with contextlib.suppress(cramjam.DecompressionError, OSError):
        if entry.flags & _ZSTD:
            size = cramjam.zstd.decompress_into(stored, image)
        else:
            size = cramjam.lz4.decompress_block_into(stored, image, output_len=entry.size)
        if size == entry.size:
            return image
    raise DamagedBinaryError(f"its image at {entry.image_offset:#x} cannot be decompressed")


def _are_equal(old: ByteSource, new: ByteSource, start: int, end: int) -> bool:
    pairs = zip(_read_chunks(old, start, end), _read_chunks(new, start, end), strict=True)
    return all(old_chunk == new_chunk for old_chunk, new_chunk in pairs)


def _read_chunks(source: ByteSource, start: int, end: int) -> Iterator[bytes]:
    for offset in range(start, end, _CHUNK_SIZE):
        yield source.read(offset, min(_CHUNK_SIZE, end - offset), "content")
