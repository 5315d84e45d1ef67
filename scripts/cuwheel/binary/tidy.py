"""Mend what LIEF 1.0 leaves behind when it grows a file.

Such a file loads. But `strip` rebuilds the segments from the section headers, and would break it.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

from cuwheel.binary import layout as elf
from cuwheel.binary.layout import Layout, Segment
from cuwheel.binary.source import Source

Patch = tuple[int, bytes]


def tidy(original: Path, grown: Path) -> None:
    with original.open("rb") as old_stream, grown.open("r+b") as stream:
        old, new = Layout(Source(old_stream)), Layout(Source(stream))
        before, after = dict(old.sections), dict(new.sections)
        code = next((name for name in before if before[name].flags & elf.SHF_EXECINSTR and name in after), None)
        if code is None:
            return
        moved, shifted = after[code].address - before[code].address, after[code].offset - before[code].offset
        patches = [
            *_empty_sections(old, new, moved, shifted),
            *_old_strings(old, new, shifted),
            *_vacated_segments(old, new, moved),
        ]
        for offset, data in patches:
            stream.seek(offset)
            stream.write(data)


def _empty_sections(old: Layout, new: Layout, moved: int, shifted: int) -> Iterator[Patch]:
    """LIEF moves a section with no content, such as .bss, out of its segment. `strip` would then cut it off."""
    before = dict(old.sections)
    for number, (name, section) in enumerate(new.sections):
        if section.flags & elf.SHF_ALLOC and (section.type == elf.SHT_NOBITS or not section.size) and name in before:
            place = struct.pack("<QQ", before[name].address + moved, before[name].offset + shifted)
            yield new.sections_at + number * elf.SECTION_SIZE + 16, place


def _old_strings(old: Layout, new: Layout, shifted: int) -> Iterator[Patch]:
    """The table that was replaced still holds the build machine's paths."""
    at, size = old.offset(old.tags[elf.DT_STRTAB]) + shifted, len(old.strings)
    in_use = any(s.offset < at + size and at < s.offset + s.size for _, s in new.sections if s.type != elf.SHT_NOBITS)
    if not in_use and at + size <= new.source.size and new.source.read(at, size, "string table") == old.strings:
        yield at, bytes(size)


def _vacated_segments(old: Layout, new: Layout, moved: int) -> Iterator[Patch]:
    """A segment that an earlier edit added for a table that has moved again. `strip` would misalign it."""
    occupied = {
        segment.address + moved
        for segment in old.segments
        if segment.type == elf.PT_LOAD and _has_section(old, segment)
    }
    kept = [
        segment
        for segment in new.segments
        if segment.type != elf.PT_LOAD
        or segment.address not in occupied
        or segment.memory_size > segment.size
        or _has_section(new, segment)
        or 0 <= new.segments_at - segment.offset < segment.size
    ]
    if len(kept) < len(new.segments):
        table = b"".join(struct.pack(elf.SEGMENT, *segment) for segment in kept)
        yield new.segments_at, table.ljust(len(new.segments) * elf.SEGMENT_SIZE, b"\0")  # the rest become PT_NULL


def _has_section(layout: Layout, segment: Segment) -> bool:
    sections = (section for _, section in layout.sections if section.flags & elf.SHF_ALLOC and section.size)
    return any(0 <= section.address - segment.address < segment.memory_size for section in sections)
