"""Work out how to change an ELF file without moving a byte, where it has room for the change.

There often is room. Linkers leave spare DT_NULL slots in the dynamic section, and a search path or a library name that
is dropped frees its place in the string table. And patchelf, which has edited most published libraries, leaves that
table at the end of the file, where it can grow.

An `ElfLayout` gives the file's tables, in which a name is an offset into the string table. The last argument of its
`source.read` names the data, for an error message. In a `Change`, a `search_path` of None keeps the old one, an empty
one removes it, and `clear_stack` stops the file from asking for an executable stack.
"""

import os
import struct
from collections.abc import Collection
from typing import NamedTuple

from cuwheel.binary.change import Change
from cuwheel.binary.elf import constants as elf
from cuwheel.binary.elf.layout import ElfLayout

_SEARCH_PATH_TAGS = (elf.DT_RPATH, elf.DT_RUNPATH)
_EDITED_TAGS = (elf.DT_NEEDED, *_SEARCH_PATH_TAGS)
# The other tags whose value is a string.
_OTHER_STRING_TAGS = (elf.DT_SONAME, elf.DT_CONFIG, elf.DT_DEPAUDIT, elf.DT_AUDIT, elf.DT_AUXILIARY, elf.DT_FILTER)
_P_FLAGS_OFFSET = 4  # in a program header
_P_FILESZ_OFFSET = 32  # p_memsz follows it
_SH_SIZE_OFFSET = 32  # in a section header
_VN_FILE_OFFSET = 4  # in an Elf64_Verneed
_MOST_PADDING = 16  # the bytes that may follow a string table which still counts as ending the file
_SMALLEST_FILE_TO_APPEND_TO = 64 << 20  # LIEF grows the others. It takes three times a file's size in memory.


class BytePatch(NamedTuple):
    """Bytes to write at an offset in a file."""

    offset: int
    data: bytes


class _NoRoomError(Exception):
    """The change cannot be made in place."""


def plan_patches(layout: ElfLayout, change: Change) -> list[BytePatch] | None:
    """Return the bytes to overwrite or append, or None if some of the file's content has to move."""
    try:
        candidates = [*_stack_patches(layout, change), *_dynamic_patches(layout, change)]
    except _NoRoomError:
        return None
    return [patch for patch in candidates if _changes_file(patch, layout)]


def _changes_file(patch: BytePatch, layout: ElfLayout) -> bool:
    if patch.offset + len(patch.data) > layout.source.size:
        return True
    return layout.source.read(patch.offset, len(patch.data), "edit") != patch.data


def _stack_patches(layout: ElfLayout, change: Change) -> list[BytePatch]:
    if not change.clear_stack:
        return []
    stack = layout.segment(elf.PT_GNU_STACK)
    if stack is None:
        raise _NoRoomError
    header_offset = layout.segment_table_offset + layout.segments.index(stack) * elf.PROGRAM_HEADER_SIZE
    return [BytePatch(header_offset + _P_FLAGS_OFFSET, struct.pack("<I", stack.flags & ~elf.PF_X))]


def _dynamic_patches(layout: ElfLayout, change: Change) -> list[BytePatch]:
    """Return the patches to the dynamic section, to the library names of version requirements, and to the strings."""
    versioned_libraries = {}  # the offset of an Elf64_Verneed -> the library that it is to name
    for requirement in layout.version_requirements():
        library = layout.string(requirement.library_name)
        if library in change.remove:
            raise _NoRoomError  # the version table has to be rebuilt
        versioned_libraries[requirement.record_offset] = change.new_name(library)
    new_entries = _new_string_entries(layout, change)
    wanted_strings = {text for _, text in new_entries} | set(versioned_libraries.values())
    string_offsets, string_patches, appended = _place_strings(layout, wanted_strings)
    if appended:
        string_patches += _append_to_string_table(layout, appended)

    placed_entries = [(tag, string_offsets[text]) for tag, text in new_entries]
    dynamic_patch = _dynamic_section_patch(layout, placed_entries, strings_size=len(layout.strings) + len(appended))
    version_patches = [
        BytePatch(record_offset + _VN_FILE_OFFSET, struct.pack("<I", string_offsets[library]))
        for record_offset, library in versioned_libraries.items()
    ]
    return [dynamic_patch, *version_patches, *string_patches]


def _new_string_entries(layout: ElfLayout, change: Change) -> list[tuple[int, str]]:
    """Return the tag and text of each DT_NEEDED, DT_RPATH and DT_RUNPATH that the file is to have."""
    entries = [(elf.DT_NEEDED, library) for library in change.new_needs(layout.needed())]
    if change.search_path is None:
        entries += [(tag, layout.string(value)) for tag, value in layout.dynamic if tag in _SEARCH_PATH_TAGS]
    elif change.search_path:
        tag = elf.DT_RUNPATH if change.runpath else elf.DT_RPATH
        entries.append((tag, ":".join(change.search_path)))
    return entries


def _dynamic_section_patch(layout: ElfLayout, new_entries: list[tuple[int, int]], strings_size: int) -> BytePatch:
    """Return the dynamic section with these entries in place of its DT_NEEDED, DT_RPATH and DT_RUNPATH."""
    segment = layout.segment(elf.PT_DYNAMIC)
    assert segment is not None
    entries = _merge_in_order(layout.dynamic, new_entries)
    entries = [(tag, strings_size if tag == elf.DT_STRSZ else value) for tag, value in entries]
    if (len(entries) + 1) * elf.DYNAMIC_ENTRY_SIZE > segment.size:  # a DT_NULL must follow them
        raise _NoRoomError
    table = b"".join(struct.pack(elf.DYNAMIC_ENTRY, tag, value) for tag, value in entries)
    slots_to_overwrite = max(len(entries), len(layout.dynamic)) + 1
    size = min(slots_to_overwrite * elf.DYNAMIC_ENTRY_SIZE, segment.size)
    return BytePatch(layout.file_offset(segment.address), table.ljust(size, b"\0"))


def _merge_in_order(old_entries: list[tuple[int, int]], new_entries: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Put the new entries in the slots of the old entries, so that an unchanged table keeps its bytes."""
    pending_needs = [(tag, value) for tag, value in new_entries if tag == elf.DT_NEEDED]
    pending_paths = [(tag, value) for tag, value in new_entries if tag in _SEARCH_PATH_TAGS]
    merged = []
    for tag, value in old_entries:
        if tag not in _EDITED_TAGS:
            merged.append((tag, value))
            continue
        pending = pending_needs if tag == elf.DT_NEEDED else pending_paths
        if pending:
            merged.append(pending.pop(0))
    return [*merged, *pending_needs, *pending_paths]


def _place_strings(layout: ElfLayout, wanted: set[str]) -> tuple[dict[str, int], list[BytePatch], bytes]:
    """Return each wanted string's offset in the string table, the patches to that table, and what to append to it.

    New strings take the space of the library names and search paths that are no longer wanted, the longest first.
    What is left of that space is zeroed.
    """
    editable = {value for tag, value in layout.dynamic if tag in _EDITED_TAGS}
    editable |= {requirement.library_name for requirement in layout.version_requirements()}
    offsets = {}
    freed: dict[int, bytearray] = {}  # the offset of an unwanted string -> what is to be written there
    for offset in sorted(editable):
        text = layout.string(offset)
        if text in wanted:
            offsets[text] = offset
        else:
            freed[offset] = bytearray()
    table_offset = layout.table_offset(elf.DT_STRTAB)
    capacities = _measure_free_space(layout, freed, kept=offsets.values())

    appended = b""
    for text in sorted(wanted - offsets.keys(), key=lambda text: (-len(text), text)):
        encoded = os.fsencode(text) + b"\0"
        with_room = [offset for offset, content in freed.items() if len(content) + len(encoded) <= capacities[offset]]
        if not with_room:
            offsets[text] = len(layout.strings) + len(appended)
            appended += encoded
            continue
        offset = with_room[0]
        offsets[text] = offset + len(freed[offset])
        freed[offset] += encoded

    string_patches = [
        BytePatch(table_offset + offset, bytes(content.ljust(capacities[offset], b"\0")))
        for offset, content in freed.items()
    ]
    return offsets, string_patches, appended


def _append_to_string_table(layout: ElfLayout, strings: bytes) -> list[BytePatch]:
    """Return the patches that lengthen the string table, its section and its segment, which must all end the file."""
    if layout.source.size < _SMALLEST_FILE_TO_APPEND_TO:
        raise _NoRoomError
    table_start = layout.table_offset(elf.DT_STRTAB)
    table_end = table_start + len(layout.strings)
    last_segment = max((load for load in layout.segments if load.type == elf.PT_LOAD), key=lambda load: load.address)
    is_in_last_segment = last_segment.offset <= table_start and table_end <= last_segment.offset + last_segment.size
    if not is_in_last_segment or last_segment.memory_size != last_segment.size or not _only_pads(layout, table_end):
        raise _NoRoomError

    segment_size = max(last_segment.size, table_end + len(strings) - last_segment.offset)
    header_offset = layout.segment_table_offset + layout.segments.index(last_segment) * elf.PROGRAM_HEADER_SIZE
    patches = [
        BytePatch(table_end, strings),
        BytePatch(header_offset + _P_FILESZ_OFFSET, struct.pack("<QQ", segment_size, segment_size)),
    ]
    for number, (_, section) in enumerate(layout.sections):
        if section.offset == table_start and section.size == len(layout.strings):
            header_offset = layout.section_table_offset + number * elf.SECTION_HEADER_SIZE
            patches.append(BytePatch(header_offset + _SH_SIZE_OFFSET, struct.pack("<Q", section.size + len(strings))))
    return patches


def _only_pads(layout: ElfLayout, offset: int) -> bool:
    """Return whether the section headers show that the rest of the file, from this offset on, is a little padding."""
    if not layout.sections or layout.source.size - offset > _MOST_PADDING:
        return False
    stored_sections = [section for _, section in layout.sections if section.type != elf.SHT_NOBITS]
    starts = [layout.section_table_offset, layout.segment_table_offset]
    starts += [section.offset for section in stored_sections if section.size]
    return max(starts) < offset


def _measure_free_space(layout: ElfLayout, freed: Collection[int], kept: Collection[int]) -> dict[int, int]:
    """Return how many bytes may be overwritten at each freed offset of the string table.

    Linkers let names share their endings. So a string is free only up to where another begins, and not at all if it
    is itself the end of another.

    `freed` are the offsets of the unwanted strings, and `kept` those of the wanted strings.
    """
    if not freed:
        return {}  # this saves reading the symbol table
    in_use = _other_string_offsets(layout).union(kept)
    capacities = {}
    for start in freed:
        start_of_longest = layout.strings.rfind(b"\0", 0, start) + 1
        end = layout.strings.find(b"\0", start) + 1
        free_until = end
        for offset in range(start_of_longest, end):
            if offset in in_use or (offset < start and offset in freed):
                free_until = offset
                break
        capacities[start] = max(free_until - start, 0)
    return capacities


def _other_string_offsets(layout: ElfLayout) -> set[int]:
    """Return where each string starts that no edit changes."""
    offsets = {name_offset for name_offset, _, _ in layout.symbols}
    offsets.update(value for tag, value in layout.dynamic if tag in _OTHER_STRING_TAGS)
    offsets.update(requirement.version_name for requirement in layout.version_requirements())
    for definition in layout.version_definitions():
        offsets.update(definition.names)
    return offsets
