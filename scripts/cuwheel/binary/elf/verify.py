"""Verify an edit to an ELF file with pyelftools, which shares no code with the editors.

`take_snapshot` records, before the edit, what must not change. `find_problems` compares the edited file with that
record, and with `expected`, the description of the file that the edit was meant to produce.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from isal import isal_zlib

from cuwheel.binary.elf import constants as elf
from cuwheel.binary.elf.constants import SHN_ABS, SHN_UNDEF, STT_MASK, STT_TLS
from cuwheel.binary.facts import Binary
from cuwheel.binary.source import DamagedBinaryError

_RELOCATION = "<QI4xq"  # r_offset, the type in r_info, and r_addend
_PACKED_RELOCATION = -1  # stands for the type, which a packed relocation does not state
# The relocations whose addend is an address, and so moves with the content.
_RELATIVE_RELOCATIONS = {
    "EM_X86_64": (elf.R_X86_64_RELATIVE, elf.R_X86_64_IRELATIVE),
    "EM_AARCH64": (elf.R_AARCH64_RELATIVE, elf.R_AARCH64_IRELATIVE),
}
# The sections of code, device code and data, as opposed to the loader's tables, which an edit may rebuild.
_CONTENT_SECTION_TYPES = (
    "SHT_PROGBITS",
    "SHT_NOBITS",
    "SHT_INIT_ARRAY",
    "SHT_FINI_ARRAY",
    "SHT_X86_64_UNWIND",
    "SHT_AMD64_UNWIND",
)
# pyelftools trusts a file's fields, and fails in many ways where they are wrong.
_PYELFTOOLS_ERRORS = (
    ELFError,
    struct.error,
    StopIteration,
    RuntimeError,
    ValueError,
    LookupError,
    ArithmeticError,
    AssertionError,
    TypeError,
    OSError,  # a seek to an impossible offset
    MemoryError,
)
_CHUNK_SIZE = 1 << 18


class _Content(NamedTuple):
    address: int
    size: int
    crc: int


@dataclass(frozen=True)
class Snapshot:
    """The parts of a file that no edit may change.

    Addresses are relative to the first section of code or data, since an edit may shift all addresses alike.
    """

    contents: dict[str, _Content]  # by the name of the section or segment
    symbols: list[tuple[Any, ...]]
    relocations: list[tuple[int, int, int]]


def take_snapshot(path: Path) -> Snapshot:
    """Record the file's code, data, symbols and relocations."""
    try:
        with path.open("rb") as stream:
            file = ELFFile(stream)
            if file.num_sections():
                return _snapshot_of_sections(file, stream)
            return _snapshot_of_segments(file, stream)
    except _PYELFTOOLS_ERRORS as error:
        raise DamagedBinaryError(f"pyelftools cannot read it: {error}") from None


def find_problems(path: Path, before: Snapshot, expected: Binary) -> list[str]:
    """Return a message for each way in which the edited file is not as it should be."""
    changes = list(_unintended_changes(before, take_snapshot(path)))
    try:
        with path.open("rb") as stream:
            file = ELFFile(stream)
            return [
                *changes,
                *_dynamic_section_problems(file, expected),
                *_version_problems(file, expected),
                *_stack_problems(file, expected),
                *_segment_problems(file, path.stat().st_size),
            ]
    except _PYELFTOOLS_ERRORS as error:
        return [*changes, f"pyelftools cannot read it: {error}"]


def _crc(stream: BinaryIO, offset: int, size: int) -> int:
    stream.seek(offset)
    crc = 0
    while size:
        chunk = stream.read(min(size, _CHUNK_SIZE))
        if not chunk:
            break
        crc = isal_zlib.crc32(chunk, crc)
        size -= len(chunk)
    return crc


def _snapshot_of_sections(file: ELFFile, stream: BinaryIO) -> Snapshot:
    mapped = [section for section in file.iter_sections() if section["sh_flags"] & elf.SHF_ALLOC and section["sh_size"]]
    content_sections = [
        section for section in mapped if section["sh_type"] in _CONTENT_SECTION_TYPES and section.name != ".interp"
    ]
    base_address = min((section["sh_addr"] for section in content_sections), default=0)
    contents = {section.name: _content_of(section, stream, base_address) for section in content_sections}
    symbols = []
    relocations = []
    for section in mapped:
        if section["sh_type"] == "SHT_DYNSYM":
            symbols += _symbols_of(file, section, base_address)
        elif section["sh_type"] == "SHT_RELA":
            relocations += _relocations_of(file, section, base_address)
        elif section["sh_type"] == "SHT_RELR":
            relocations += _packed_relocations_of(file, section, base_address)
    return Snapshot(contents, sorted(symbols), sorted(relocations))


def _content_of(section: Any, stream: BinaryIO, base_address: int) -> _Content:
    """Describe a section. Writable data holds addresses, which a shift rewrites, so it gets no checksum."""
    is_constant = not section["sh_flags"] & elf.SHF_WRITE and section["sh_type"] != "SHT_NOBITS"
    crc = _crc(stream, section["sh_offset"], section["sh_size"]) if is_constant else 0
    return _Content(section["sh_addr"] - base_address, section["sh_size"], crc)


def _symbols_of(file: ELFFile, section: Any, base_address: int) -> list[tuple[Any, ...]]:
    """Unpack a symbol table in bulk, since pyelftools takes seconds over a big one."""
    names = file.get_section(section["sh_link"]).data()
    symbols: list[tuple[Any, ...]] = []
    for name_offset, info, other, section_number, value, size in struct.iter_unpack(elf.SYMBOL, section.data()):
        if section_number == SHN_ABS:
            stable_value = 0
        elif section_number == SHN_UNDEF or info & STT_MASK == STT_TLS:
            stable_value = value  # no address in this file
        else:
            stable_value = value - base_address
        name = names[name_offset : names.find(b"\0", name_offset)]
        symbols.append((name, info, other, section_number != SHN_UNDEF, stable_value, size))
    return symbols


def _relocations_of(file: ELFFile, section: Any, base_address: int) -> list[tuple[int, int, int]]:
    """Unpack a relocation table in bulk, since pyelftools is slow over a big one."""
    relative_types = _RELATIVE_RELOCATIONS.get(file["e_machine"], ())
    relocations = []
    for address, relocation_type, addend in struct.iter_unpack(_RELOCATION, section.data()):
        stable_addend = addend - base_address if relocation_type in relative_types else addend
        relocations.append((address - base_address, relocation_type, stable_addend))
    return relocations


def _packed_relocations_of(file: ELFFile, section: Any, base_address: int) -> list[tuple[int, int, int]]:
    """Unpack a DT_RELR table. It lists only places, and each holds its own addend among the writable data."""
    segments = list(file.iter_segments("PT_LOAD"))
    relocations = []
    for address in [relocation["r_offset"] for relocation in section.iter_relocations()]:
        segment = next(segment for segment in segments if segment["p_vaddr"] <= address < _end_address(segment))
        file.stream.seek(segment["p_offset"] + address - segment["p_vaddr"])
        (addend,) = struct.unpack("<Q", file.stream.read(8))
        relocations.append((address - base_address, _PACKED_RELOCATION, addend - base_address))
    return relocations


def _snapshot_of_segments(file: ELFFile, stream: BinaryIO) -> Snapshot:
    """Record what can be told without section headers: the symbols, and the segments that no edit writes to."""
    dynamic: Any = next(file.iter_segments("PT_DYNAMIC"))
    _, strings_offset = dynamic.get_table_offset("DT_STRTAB")
    contents: dict[str, _Content] = {}
    for segment in file.iter_segments("PT_LOAD"):
        offset = segment["p_offset"]
        size = segment["p_filesz"]
        if segment["p_flags"] & elf.PF_W or offset == 0:  # the segment at offset 0 holds the headers
            continue
        holds_strings = 0 <= strings_offset - offset < size
        if not holds_strings:
            contents[f"segment {len(contents)}"] = _Content(address=0, size=size, crc=_crc(stream, offset, size))
    symbols = sorted((symbol.name, symbol["st_size"]) for symbol in dynamic.iter_symbols())
    return Snapshot(contents, symbols, relocations=[])


def _unintended_changes(before: Snapshot, after: Snapshot) -> Iterator[str]:
    for name, content in before.contents.items():
        if after.contents.get(name) != content:
            yield f"{name} changed"
    if before.symbols != after.symbols:
        yield "its symbols changed"
    if before.relocations != after.relocations:
        yield "its relocations changed"


def _dynamic_section_problems(file: ELFFile, expected: Binary) -> Iterator[str]:
    dynamic: Any = next(file.iter_segments("PT_DYNAMIC"))
    entries = list(dynamic.iter_tags())
    expected_by_attribute = {  # pyelftools gives an entry's string as an attribute that is named after its tag
        "needed": list(expected.needs),
        "soname": [expected.soname] if expected.soname else [],
        "rpath": _search_path_strings(expected.rpath),
        "runpath": _search_path_strings(expected.runpath),
    }
    for attribute, expected_strings in expected_by_attribute.items():
        tag = f"DT_{attribute.upper()}"
        actual_strings = [getattr(entry, attribute) for entry in entries if entry["d_tag"] == tag]
        if actual_strings != expected_strings:
            yield f"its {tag} is {actual_strings}, not {expected_strings}"


def _search_path_strings(search_path: tuple[str, ...] | None) -> list[str]:
    if search_path is None:
        return []
    return [":".join(search_path)]


def _version_problems(file: ELFFile, expected: Binary) -> Iterator[str]:
    if not file.num_sections():
        return  # pyelftools finds the table only by its section
    tables: list[Any] = list(file.iter_sections("SHT_GNU_verneed"))
    required: set[tuple[str, str]] = set()
    for table in tables:
        for library, versions in table.iter_versions():
            required.update((library.name, version.name) for version in versions)
    if required != {(need.library, need.version) for need in expected.version_needs}:
        yield "its version requirements are not the intended ones"


def _stack_problems(file: ELFFile, expected: Binary) -> Iterator[str]:
    headers = list(file.iter_segments("PT_GNU_STACK"))
    asks_for_executable = any(header["p_flags"] & elf.PF_X for header in headers)
    is_executable_by_default = not headers and expected.machine == "x86_64"
    if (asks_for_executable or is_executable_by_default) and not expected.executable_stack:
        yield "its stack is executable"


def _segment_problems(file: ELFFile, file_size: int) -> Iterator[str]:
    segments = list(file.iter_segments("PT_LOAD"))
    for segment in segments:
        is_misaligned = (segment["p_vaddr"] - segment["p_offset"]) % elf.PAGE_SIZE != 0
        if is_misaligned or segment["p_offset"] + segment["p_filesz"] > file_size:
            yield f"the segment at {segment['p_vaddr']:#x} is misaligned or cut short"
    if any(_end_address(first) > second["p_vaddr"] for first, second in pairwise(segments)):
        yield "its segments overlap or are out of order"
    for section in file.iter_sections():
        is_mapped = section["sh_flags"] & elf.SHF_ALLOC and section["sh_size"] and not section["sh_flags"] & elf.SHF_TLS
        if is_mapped and not any(_contains(segment, section) for segment in segments):
            yield f"{section.name} lies outside every segment"


def _end_address(segment: Any) -> int:
    return int(segment["p_vaddr"] + segment["p_memsz"])


def _contains(segment: Any, section: Any) -> bool:
    start: int = section["sh_addr"]
    end: int = start + section["sh_size"]
    return start >= int(segment["p_vaddr"]) and end <= _end_address(segment)
