"""Write a tiny shared library with no compiler: a stub to link against, or a forwarder that only links another.

The file is a minimal 64-bit ELF library: the header, four program headers, six sections, and the section headers.
All of a stub's functions are names for one piece of code.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from cuwheel.binary.elf import constants as elf

_MACHINES = {"x86_64": elf.EM_X86_64, "aarch64": elf.EM_AARCH64}
_FILE_HEADER = struct.Struct("<4sBBB9xHHIQQQIHHHHHH")  # Elf64_Ehdr
_SEGMENT_COUNT = 4
_FIXED_DYNAMIC_ENTRY_COUNT = 6  # those that locate the tables, and the one that ends the section
_LARGEST_PAGE = 0x10000  # aarch64 kernels may use pages of 64 KiB
_SECTION_ALIGNMENT = 16
_GLOBAL_FUNCTION = elf.STB_GLOBAL << 4 | elf.STT_FUNC

# Section numbers. Number 0 is the null section.
_DYNSYM = 2
_DYNSTR = 3
_TEXT = 4
_SHSTRTAB = 6


class _SectionKind(NamedTuple):
    """The fields of a section's header that do not depend on its content."""

    type: int
    flags: int
    link: int = 0
    info: int = 0
    entry_size: int = 0


_SECTIONS = {
    ".hash": _SectionKind(elf.SHT_HASH, elf.SHF_ALLOC, link=_DYNSYM, entry_size=4),
    ".dynsym": _SectionKind(elf.SHT_DYNSYM, elf.SHF_ALLOC, link=_DYNSTR, info=1, entry_size=elf.SYMBOL_SIZE),
    ".dynstr": _SectionKind(elf.SHT_STRTAB, elf.SHF_ALLOC),
    ".text": _SectionKind(elf.SHT_PROGBITS, elf.SHF_ALLOC | elf.SHF_EXECINSTR),
    ".dynamic": _SectionKind(
        elf.SHT_DYNAMIC, elf.SHF_ALLOC | elf.SHF_WRITE, link=_DYNSTR, entry_size=elf.DYNAMIC_ENTRY_SIZE
    ),
    ".shstrtab": _SectionKind(elf.SHT_STRTAB, flags=0),
}


def library(soname: str, functions: Sequence[str], machine: str, status: int) -> bytes:
    """Return a library for x86_64 or aarch64 whose `functions` all return `status`."""
    return _write({elf.DT_SONAME: soname}, functions, _code_that_returns(status, machine), machine)


def forwarder(needed: str, *, machine: str) -> bytes:
    """Return a library for x86_64 or aarch64 that defines nothing, and links one that it looks for beside itself."""
    return _write({elf.DT_NEEDED: needed, elf.DT_RPATH: "$ORIGIN"}, functions=(), code=b"", machine=machine)


def _write(names_by_tag: dict[int, str], functions: Sequence[str], code: bytes, machine: str) -> bytes:
    """Return the file. `names_by_tag` has the entries of the dynamic section whose values are strings."""
    strings, string_offsets = _string_table([*names_by_tag.values(), *functions])
    name_offsets_by_tag = dict(zip(names_by_tag, string_offsets, strict=False))
    function_name_offsets = string_offsets[len(names_by_tag) :]
    dynamic_size = (len(names_by_tag) + _FIXED_DYNAMIC_ENTRY_COUNT) * elf.DYNAMIC_ENTRY_SIZE
    section_names, section_name_offsets = _string_table(list(_SECTIONS))
    symbol_count = len(functions) + 1  # with the null symbol

    # The two tables that hold addresses start as zeros of the right size, since the addresses follow from the sizes.
    contents = {
        ".hash": _hash_table(symbol_count),
        ".dynsym": bytes(symbol_count * elf.SYMBOL_SIZE),
        ".dynstr": strings,
        ".text": code,
        ".dynamic": bytes(dynamic_size),
        ".shstrtab": section_names,
    }
    offsets, section_table_offset = _lay_out(contents)
    contents[".dynsym"] = _symbol_table(function_name_offsets, code_address=offsets[".text"], code_size=len(code))
    contents[".dynamic"] = _dynamic_section(offsets, name_offsets_by_tag, strings_size=len(strings))

    file = _file_header(machine, section_table_offset) + _program_headers(offsets[".dynamic"], dynamic_size)
    for name, content in contents.items():
        file = file.ljust(offsets[name], b"\0") + content
    file = file.ljust(section_table_offset, b"\0") + bytes(elf.SECTION_HEADER_SIZE)
    for name, name_offset in zip(_SECTIONS, section_name_offsets, strict=True):
        file += _section_header(_SECTIONS[name], name_offset, offset=offsets[name], size=len(contents[name]))
    return file


def _code_that_returns(status: int, machine: str) -> bytes:
    if machine == "x86_64":
        return struct.pack("<BIB", 0xB8, status, 0xC3)  # mov eax, status; ret
    return struct.pack("<II", 0x52800000 | status << 5, 0xD65F03C0)  # mov w0, status; ret


def _string_table(strings: Sequence[str]) -> tuple[bytes, list[int]]:
    """Return a string table, and the offset of each string in it."""
    table = bytearray(b"\0")
    offsets = []
    for string in strings:
        offsets.append(len(table))
        table += string.encode() + b"\0"
    return bytes(table), offsets


def _hash_table(symbol_count: int) -> bytes:
    """Return a DT_HASH table with one bucket, whose chain runs from the last symbol to the first."""
    bucket_count = 1
    last_symbol = symbol_count - 1
    chain = [0, *range(last_symbol)]
    return struct.pack(f"<III{symbol_count}I", bucket_count, symbol_count, last_symbol, *chain)


def _lay_out(contents: dict[str, bytes]) -> tuple[dict[str, int], int]:
    """Return the file offset of each section, and that of the section headers after them."""
    offsets = {}
    offset = _FILE_HEADER.size + _SEGMENT_COUNT * elf.PROGRAM_HEADER_SIZE
    for name, content in contents.items():
        offsets[name] = offset
        offset += len(content)
        offset += -offset % _SECTION_ALIGNMENT
    return offsets, offset


def _symbol_table(name_offsets: Sequence[int], code_address: int, code_size: int) -> bytes:
    symbols = [bytes(elf.SYMBOL_SIZE)]
    for name in name_offsets:
        symbols.append(struct.pack(elf.SYMBOL, name, _GLOBAL_FUNCTION, elf.STV_DEFAULT, _TEXT, code_address, code_size))
    return b"".join(symbols)


def _dynamic_section(offsets: dict[str, int], name_offsets_by_tag: dict[int, int], strings_size: int) -> bytes:
    """Return the dynamic section. Each table that it names has an address equal to its file offset."""
    entries = {
        **name_offsets_by_tag,
        elf.DT_HASH: offsets[".hash"],
        elf.DT_SYMTAB: offsets[".dynsym"],
        elf.DT_STRTAB: offsets[".dynstr"],
        elf.DT_STRSZ: strings_size,
        elf.DT_SYMENT: elf.SYMBOL_SIZE,
        elf.DT_NULL: 0,
    }
    return b"".join(struct.pack(elf.DYNAMIC_ENTRY, tag, value) for tag, value in entries.items())


def _file_header(machine: str, section_table_offset: int) -> bytes:
    return _FILE_HEADER.pack(
        elf.MAGIC,
        elf.ELFCLASS64,
        elf.ELFDATA2LSB,
        elf.EV_CURRENT,
        elf.ET_DYN,  # e_type
        _MACHINES[machine],  # e_machine
        elf.EV_CURRENT,  # e_version
        0,  # e_entry
        _FILE_HEADER.size,  # e_phoff
        section_table_offset,  # e_shoff
        0,  # e_flags
        _FILE_HEADER.size,  # e_ehsize
        elf.PROGRAM_HEADER_SIZE,  # e_phentsize
        _SEGMENT_COUNT,  # e_phnum
        elf.SECTION_HEADER_SIZE,  # e_shentsize
        len(_SECTIONS) + 1,  # e_shnum
        _SHSTRTAB,  # e_shstrndx
    )


def _program_headers(dynamic_offset: int, dynamic_size: int) -> bytes:
    """Map everything before the dynamic section as code, and that section as writable data a page further on."""
    read_write = elf.PF_R | elf.PF_W
    dynamic_extent = {
        "offset": dynamic_offset,
        "address": dynamic_offset + _LARGEST_PAGE,
        "size": dynamic_size,
    }
    headers = [
        _program_header(elf.PT_LOAD, elf.PF_R | elf.PF_X, size=dynamic_offset, alignment=_LARGEST_PAGE),
        _program_header(elf.PT_LOAD, read_write, **dynamic_extent, alignment=_LARGEST_PAGE),
        _program_header(elf.PT_DYNAMIC, read_write, **dynamic_extent, alignment=8),
        _program_header(elf.PT_GNU_STACK, read_write, alignment=16),
    ]
    return b"".join(headers)


def _program_header(
    segment_type: int, flags: int, *, offset: int = 0, address: int = 0, size: int = 0, alignment: int
) -> bytes:
    return struct.pack(elf.PROGRAM_HEADER, segment_type, flags, offset, address, address, size, size, alignment)


def _section_header(kind: _SectionKind, name_offset: int, offset: int, size: int) -> bytes:
    address = 0
    if kind.flags & elf.SHF_WRITE:
        address = offset + _LARGEST_PAGE
    elif kind.flags & elf.SHF_ALLOC:
        address = offset
    alignment = 8
    fields = (name_offset, kind.type, kind.flags, address, offset, size, kind.link, kind.info, alignment)
    return struct.pack(elf.SECTION_HEADER, *fields, kind.entry_size)
