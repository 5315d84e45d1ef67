"""Fix what LIEF 1.0, the library that rewrites binaries, leaves wrong when it grows an ELF file.

Such a file loads as it is. But `strip` rebuilds the segments from the section headers, and would break it.

LIEF makes room at the front, so all the old content shifts: by one distance in memory, and by another in the file.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cuwheel.binary.elf import constants as elf
from cuwheel.binary.elf.in_place import BytePatch
from cuwheel.binary.elf.layout import ElfLayout, Segment
from cuwheel.binary.source import ByteSource

_SH_ADDR_OFFSET = 16  # in a section header. sh_offset follows it.
_SH_SIZE_OFFSET = 32


class _Shift(NamedTuple):
    """How far LIEF moved the old content."""

    address: int
    offset: int


def apply(original: Path, grown: Path) -> None:
    """Fix the file `grown`, which LIEF made from `original`."""
    with original.open("rb") as old_stream, grown.open("r+b") as new_stream:
        old = ElfLayout(ByteSource(old_stream))
        new = ElfLayout(ByteSource(new_stream))
        shift = _shift_of_code(old, new)
        if shift is None:
            return
        patches = [
            *_move_empty_sections_back(old, new, shift),
            *_erase_old_string_table(old, new, shift),
            *_drop_emptied_segments(old, new, shift),
            *_empty_link_time_relocations(new),
        ]
        for offset, data in patches:
            new_stream.seek(offset)
            new_stream.write(data)


def _shift_of_code(old: ElfLayout, new: ElfLayout) -> _Shift | None:
    """Return how far the first section of code moved, or None if there is no such section."""
    new_sections = dict(new.sections)
    for name, old_section in dict(old.sections).items():
        if old_section.flags & elf.SHF_EXECINSTR and name in new_sections:
            new_section = new_sections[name]
            return _Shift(new_section.address - old_section.address, new_section.offset - old_section.offset)
    return None


def _move_empty_sections_back(old: ElfLayout, new: ElfLayout, shift: _Shift) -> Iterator[BytePatch]:
    """Put each section without content, such as .bss, back in its segment. Outside it, `strip` would cut it off."""
    old_sections = dict(old.sections)
    for number, (name, section) in enumerate(new.sections):
        is_empty = section.type == elf.SHT_NOBITS or not section.size
        if is_empty and section.flags & elf.SHF_ALLOC and name in old_sections:
            address = old_sections[name].address + shift.address
            offset = old_sections[name].offset + shift.offset
            header_offset = new.section_table_offset + number * elf.SECTION_HEADER_SIZE
            yield BytePatch(header_offset + _SH_ADDR_OFFSET, struct.pack("<QQ", address, offset))


def _erase_old_string_table(old: ElfLayout, new: ElfLayout, shift: _Shift) -> Iterator[BytePatch]:
    """Zero the string table that LIEF replaced, since it still holds the build machine's paths."""
    start = old.table_offset(elf.DT_STRTAB) + shift.offset
    size = len(old.strings)
    end = start + size
    stored_sections = [section for _, section in new.sections if section.type != elf.SHT_NOBITS]
    is_in_use = any(section.offset < end and start < section.offset + section.size for section in stored_sections)
    if is_in_use or end > new.source.size:
        return
    if new.source.read(start, size, "string table") == old.strings:
        yield BytePatch(start, bytes(size))


def _drop_emptied_segments(old: ElfLayout, new: ElfLayout, shift: _Shift) -> Iterator[BytePatch]:
    """Drop each segment that an earlier edit added for a table which has moved again. `strip` would misalign it."""
    addresses_that_had_sections = {
        segment.address + shift.address
        for segment in old.segments
        if segment.type == elf.PT_LOAD and _holds_a_section(old, segment)
    }
    kept = []
    for segment in new.segments:
        had_sections = segment.type == elf.PT_LOAD and segment.address in addresses_that_had_sections
        if not had_sections or _is_in_use(new, segment):
            kept.append(segment)
    if len(kept) < len(new.segments):
        table = b"".join(struct.pack(elf.PROGRAM_HEADER, *segment) for segment in kept)
        table_size = len(new.segments) * elf.PROGRAM_HEADER_SIZE
        yield BytePatch(new.segment_table_offset, table.ljust(table_size, b"\0"))  # the spare headers become PT_NULL


def _empty_link_time_relocations(new: ElfLayout) -> Iterator[BytePatch]:
    """Empty the tables that `ld --emit-relocs` left, since their addresses and symbol numbers are now wrong."""
    for number, (_, section) in enumerate(new.sections):
        if section.type == elf.SHT_RELA and not section.flags & elf.SHF_ALLOC:
            header_offset = new.section_table_offset + number * elf.SECTION_HEADER_SIZE
            yield BytePatch(header_offset + _SH_SIZE_OFFSET, struct.pack("<Q", 0))


def _is_in_use(layout: ElfLayout, segment: Segment) -> bool:
    holds_zeroed_memory = segment.memory_size > segment.size
    holds_program_headers = 0 <= layout.segment_table_offset - segment.offset < segment.size
    return holds_zeroed_memory or holds_program_headers or _holds_a_section(layout, segment)


def _holds_a_section(layout: ElfLayout, segment: Segment) -> bool:
    mapped = (section for _, section in layout.sections if section.flags & elf.SHF_ALLOC and section.size)
    return any(0 <= section.address - segment.address < segment.memory_size for section in mapped)
