"""Read what an ELF file asks of the machine and the process: a page size, static TLS and a kind of CPU.

TLS is thread-local storage. Code of the "initial-exec" model finds its variables at a fixed offset in the static TLS
block, which is laid out when the process starts and has little room for what dlopen loads later.

A `Binary` is cuwheel's record of the file, and an `ElfLayout` gives its segments, sections and dynamic tags. The kind
of CPU is an x86-64 level, such as 3 for x86-64-v3. AVX-512 code is "unguarded" if the file never asks the CPU for it.
"""

import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from cuwheel.binary.elf import constants as elf
from cuwheel.binary.elf.layout import ElfLayout, Segment
from cuwheel.binary.facts import Binary
from cuwheel.binary.source import DamagedBinaryError

_STATIC_TLS_RELOCATIONS = {"x86_64": elf.R_X86_64_TPOFF64, "aarch64": elf.R_AARCH64_TLS_TPREL}
_RELOCATION_INFO = struct.Struct("<8xII8x")  # the type, and the symbol's number
_OFFSET_OF_RELOCATION_TYPE = 8

_NOTE_HEADER = struct.Struct("<III")  # the sizes of the name and of the content, and the type
_PROPERTY_HEADER = struct.Struct("<II")  # the type, and the size of the value
_LARGEST_NOTE_SEGMENT = 1 << 16

# Larger code is not searched. It would take long, and such a library nearly always asks the CPU somewhere.
_LARGEST_SEARCHED_CODE = 8 << 20
# A vector load or store with the EVEX prefix of AVX-512. Other bytes look like one about once in 2 GB.
_AVX512_MOVE = re.compile(rb"\x62[\x61\x71\xd1\xe1\xf1][\x7c-\x7f\xfd-\xff][\x08\x28\x48][\x10\x11\x28\x29\x6f\x7f]")
_FEWEST_AVX512_MOVES = 3  # fewer may be chance
_XGETBV = b"\x0f\x01\xd0"  # the instruction that asks whether the system has enabled AVX-512's registers
_CPUID_LEAF_7 = re.compile(rb"\x07\0\0\0.{0,32}\x0f\xa2", re.DOTALL)  # the leaf that has AVX-512's flags


def with_demands(binary: Binary, layout: ElfLayout) -> Binary:
    """Add the file's demands to its record. If their tables are unreadable, leave the record as it is."""
    try:
        binary = _with_tls(replace(binary, segment_alignment=segment_alignment(layout)), layout)
        if binary.machine != "x86_64":
            return binary
        return replace(binary, x86_level=_x86_level(layout), unguarded_avx512=_has_unguarded_avx512(layout))
    except DamagedBinaryError:
        return binary


def segment_alignment(layout: ElfLayout) -> int:
    """Return the largest page size for which every PT_LOAD is aligned, and none is mapped over another's end."""
    segments = [segment for segment in layout.segments if segment.type == elf.PT_LOAD and segment.memory_size]
    limits = []
    for segment in segments:
        limits.append(segment.alignment)
        distance = segment.address - segment.offset
        limits.append(distance & -distance)  # the largest power of two that divides it
    page_size = min(filter(None, limits), default=0)
    while page_size > elf.PAGE_SIZE and any(
        _spoils_last_page(*pair, page_size) for pair in itertools.pairwise(segments)
    ):
        page_size //= 2
    return page_size


def is_for_large_pages(layout: ElfLayout) -> bool:
    """Return whether it is a file for aarch64 that loads with 64 KB pages."""
    (machine,) = layout.source.unpack("<18xH", 0, "header")
    return machine == elf.EM_AARCH64 and segment_alignment(layout) >= elf.LARGE_PAGE_SIZE


def _spoils_last_page(earlier: Segment, later: Segment, page_size: int) -> bool:
    """Return whether a segment's first page replaces the last page of another, with other bytes or fewer rights."""
    if later.address // page_size > (earlier.address + earlier.memory_size - 1) // page_size:
        return False
    has_same_bytes = earlier.address - earlier.offset == later.address - later.offset
    return not has_same_bytes or earlier.memory_size > earlier.size or bool(earlier.flags & ~later.flags)


def _with_tls(binary: Binary, layout: ElfLayout) -> Binary:
    """Add the size of the file's TLS, and which variables it needs in the static block: its own, or imported ones.

    This goes by the relocations. The flag DF_STATIC_TLS does not say whose data is meant, and aarch64 often lacks it.
    """
    tls = layout.segment(elf.PT_TLS)
    tls_size = tls.memory_size if tls else 0
    uses_own = False
    imported = set()
    for number in _symbols_in_static_tls(layout, binary.machine):
        if not 0 < number < len(layout.symbols):  # a local variable has no symbol
            uses_own = True
            continue
        name_offset, _, section_number = layout.symbols[number]
        if section_number == elf.SHN_UNDEF:
            imported.add(layout.string(name_offset))
        else:
            uses_own = True
    return replace(binary, tls_size=tls_size, static_tls=uses_own, static_tls_imports=tuple(sorted(imported)))


def _symbols_in_static_tls(layout: ElfLayout, machine: str) -> Iterator[int]:
    """Yield the symbol's number of each initial-exec relocation. A big library has a million other relocations."""
    wanted_type = _STATIC_TLS_RELOCATIONS.get(machine)
    if wanted_type is None or elf.DT_RELA not in layout.tags:
        return
    relative_size = layout.tags.get(elf.DT_RELACOUNT, 0) * elf.RELOCATION_SIZE  # these come first, and are the most
    size = layout.tags.get(elf.DT_RELASZ, 0) - relative_size
    if size <= 0:
        return
    table = layout.source.read(layout.table_offset(elf.DT_RELA) + relative_size, size, "relocations")
    whole_rows_end = size - size % elf.RELOCATION_SIZE
    low_bytes_of_types = table[_OFFSET_OF_RELOCATION_TYPE : whole_rows_end : elf.RELOCATION_SIZE]
    row = -1
    while (row := low_bytes_of_types.find(wanted_type & 0xFF, row + 1)) >= 0:
        relocation_type, symbol_number = _RELOCATION_INFO.unpack_from(table, row * elf.RELOCATION_SIZE)
        if relocation_type == wanted_type:
            yield symbol_number


def _x86_level(layout: ElfLayout) -> int:
    """Return the highest level in GNU_PROPERTY_X86_ISA_1_NEEDED, which has one bit for each."""
    for property_type, value in _gnu_properties(layout):
        if property_type == elf.GNU_PROPERTY_X86_ISA_1_NEEDED:
            return int.from_bytes(value, "little").bit_length()
    return 0


def _gnu_properties(layout: ElfLayout) -> Iterator[tuple[int, bytes]]:
    """Yield the type and value of each GNU property. Their note starts a segment of its own, aligned to 8 bytes."""
    for segment in layout.segments:
        is_note = segment.type in (elf.PT_NOTE, elf.PT_GNU_PROPERTY) and segment.alignment == 8
        if not is_note or not _NOTE_HEADER.size <= segment.size <= _LARGEST_NOTE_SEGMENT:
            continue
        note = layout.source.read(segment.offset, segment.size, "notes")
        name_size, content_size, note_type = _NOTE_HEADER.unpack_from(note)
        if note_type != elf.NT_GNU_PROPERTY_TYPE_0:
            continue
        content = note[_NOTE_HEADER.size + name_size :][:content_size]
        while len(content) >= _PROPERTY_HEADER.size:
            property_type, value_size = _PROPERTY_HEADER.unpack_from(content)
            content = content[_PROPERTY_HEADER.size :]
            yield property_type, content[:value_size]
            padding = -value_size % 8
            content = content[value_size + padding :]
        return


def _has_unguarded_avx512(layout: ElfLayout) -> bool:
    text = next((section for name, section in layout.sections if name == ".text"), None)
    if text is None or text.type == elf.SHT_NOBITS or text.size > _LARGEST_SEARCHED_CODE:
        return False
    code = layout.source.read(text.offset, text.size, "code")
    if len(_AVX512_MOVE.findall(code)) < _FEWEST_AVX512_MOVES:
        return False
    return _XGETBV not in code and _CPUID_LEAF_7.search(code) is None
