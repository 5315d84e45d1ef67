"""Write an import library: the `.lib` file through which a Windows linker reaches a DLL's functions.

It is an `ar` archive. Three small COFF objects open and close the DLL's part of the import table, and each function
has a short import record. The layouts and names are those of Microsoft's "PE Format".
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from cuwheel.binary.pe.constants import (
    IMAGE_FILE_MACHINE_AMD64,
    IMAGE_FILE_MACHINE_ARM64,
    IMAGE_SCN_CNT_INITIALIZED_DATA,
    IMAGE_SCN_MEM_READ,
    IMAGE_SCN_MEM_WRITE,
)

_IMAGE_REL_AMD64_ADDR32NB = 3
_IMAGE_REL_ARM64_ADDR32NB = 2
_IMAGE_SYM_UNDEFINED = 0
_IMAGE_SYM_CLASS_EXTERNAL = 2
_IMAGE_SYM_CLASS_STATIC = 3
_IMAGE_SYM_CLASS_SECTION = 104
_IMPORT_CODE_BY_NAME = 4  # IMPORT_CODE | IMPORT_NAME << 2
_WRITABLE_DATA = IMAGE_SCN_CNT_INITIALIZED_DATA | IMAGE_SCN_MEM_READ | IMAGE_SCN_MEM_WRITE
_ALIGNMENT_SHIFT = 20  # where IMAGE_SCN_ALIGN_* lies in a section's flags

# Fields that are always zero here are written as padding.
_FILE_HEADER = struct.Struct("<2H4x2I4x")  # machine, section count, symbol table's offset, symbol count
_SECTION_HEADER = struct.Struct("<8s8x3I4xH2xI")  # name, size, data's offset, relocations' offset and count, flags
_RELOCATION = struct.Struct("<IIH")  # offset in the section, symbol number, type
_SYMBOL = struct.Struct("<8s4xH2xBx")  # name, section number, storage class
_IMPORT_HEADER = struct.Struct("<2xH2xH4xI2xH")  # signature, machine, size of the names, type
_IMPORT_SIGNATURE = 0xFFFF
_LONGEST_INLINE_SYMBOL = 8
_STRING_TABLE_HEADER_SIZE = 4

_IMPORT_DESCRIPTOR_SIZE = 20
_THUNK_SIZE = 8
_NULL_DESCRIPTOR_SYMBOL = b"__NULL_IMPORT_DESCRIPTOR"

_ARCHIVE_MAGIC = b"!<arch>\n"
_LONGEST_INLINE_MEMBER_NAME = 15


class _Machine(NamedTuple):
    number: int
    rva_relocation: int  # the type of relocation that gives an address relative to the image


_MACHINES = {
    "x86_64": _Machine(IMAGE_FILE_MACHINE_AMD64, _IMAGE_REL_AMD64_ADDR32NB),
    "aarch64": _Machine(IMAGE_FILE_MACHINE_ARM64, _IMAGE_REL_ARM64_ADDR32NB),
}


class _Section(NamedTuple):
    name: bytes
    alignment: int
    data: bytes
    relocations: bytes = b""


class _Symbol(NamedTuple):
    name: bytes
    section_number: int  # counted from 1
    storage_class: int


class _Member(NamedTuple):
    """A file in the archive."""

    defined_symbols: list[bytes]
    content: bytes


def library(dll: str, functions: Sequence[str], machine: str) -> bytes:
    """Return the import library for these functions of a DLL. `machine` is x86_64 or aarch64."""
    target = _MACHINES[machine]
    dll_name = dll.encode()
    dll_stem = dll_name.rpartition(b".")[0]
    null_thunk_symbol = b"\x7f" + dll_stem + b"_NULL_THUNK_DATA"
    members = [
        _import_descriptor(target, dll_name, b"__IMPORT_DESCRIPTOR_" + dll_stem, null_thunk_symbol),
        _null_import_descriptor(target),
        _null_thunk(target, null_thunk_symbol),
    ]
    members += [_import_record(target, dll_name, function.encode()) for function in functions]
    return _archive(dll_name, members)


def _import_descriptor(machine: _Machine, dll_name: bytes, symbol: bytes, null_thunk_symbol: bytes) -> _Member:
    """Return the object with the DLL's entry in the import table. It makes the linker pull in both terminators."""
    symbols = [
        _Symbol(symbol, 1, _IMAGE_SYM_CLASS_EXTERNAL),
        _Symbol(b".idata$2", 1, _IMAGE_SYM_CLASS_SECTION),
        _Symbol(b".idata$6", 2, _IMAGE_SYM_CLASS_STATIC),  # number 2: the DLL's name
        _Symbol(b".idata$4", _IMAGE_SYM_UNDEFINED, _IMAGE_SYM_CLASS_SECTION),  # number 3: the lookup table
        _Symbol(b".idata$5", _IMAGE_SYM_UNDEFINED, _IMAGE_SYM_CLASS_SECTION),  # number 4: the address table
        _Symbol(_NULL_DESCRIPTOR_SYMBOL, _IMAGE_SYM_UNDEFINED, _IMAGE_SYM_CLASS_EXTERNAL),
        _Symbol(null_thunk_symbol, _IMAGE_SYM_UNDEFINED, _IMAGE_SYM_CLASS_EXTERNAL),
    ]
    relocations = [
        _RELOCATION.pack(12, 2, machine.rva_relocation),  # the descriptor's Name
        _RELOCATION.pack(0, 3, machine.rva_relocation),  # its OriginalFirstThunk
        _RELOCATION.pack(16, 4, machine.rva_relocation),  # its FirstThunk
    ]
    sections = [
        _Section(b".idata$2", alignment=4, data=bytes(_IMPORT_DESCRIPTOR_SIZE), relocations=b"".join(relocations)),
        _Section(b".idata$6", alignment=2, data=dll_name + b"\0"),
    ]
    return _Member([symbol], _coff_object(machine, sections, symbols))


def _null_import_descriptor(machine: _Machine) -> _Member:
    """Return the object that ends the import table."""
    sections = [_Section(b".idata$3", alignment=4, data=bytes(_IMPORT_DESCRIPTOR_SIZE))]
    symbols = [_Symbol(_NULL_DESCRIPTOR_SYMBOL, 1, _IMAGE_SYM_CLASS_EXTERNAL)]
    return _Member([_NULL_DESCRIPTOR_SYMBOL], _coff_object(machine, sections, symbols))


def _null_thunk(machine: _Machine, symbol: bytes) -> _Member:
    """Return the object that ends the DLL's address table and lookup table."""
    sections = [
        _Section(b".idata$5", alignment=_THUNK_SIZE, data=bytes(_THUNK_SIZE)),
        _Section(b".idata$4", alignment=_THUNK_SIZE, data=bytes(_THUNK_SIZE)),
    ]
    symbols = [_Symbol(symbol, 1, _IMAGE_SYM_CLASS_EXTERNAL)]
    return _Member([symbol], _coff_object(machine, sections, symbols))


def _import_record(machine: _Machine, dll_name: bytes, function: bytes) -> _Member:
    names = function + b"\0" + dll_name + b"\0"
    header = _IMPORT_HEADER.pack(_IMPORT_SIGNATURE, machine.number, len(names), _IMPORT_CODE_BY_NAME)
    return _Member([b"__imp_" + function, function], header + names)


def _coff_object(machine: _Machine, sections: Sequence[_Section], symbols: Sequence[_Symbol]) -> bytes:
    body_offset = _FILE_HEADER.size + _SECTION_HEADER.size * len(sections)
    section_table = b""
    body = b""
    for section in sections:
        data_offset = body_offset + len(body)
        relocations_offset = data_offset + len(section.data) if section.relocations else 0
        relocation_count = len(section.relocations) // _RELOCATION.size
        flags = _WRITABLE_DATA | section.alignment.bit_length() << _ALIGNMENT_SHIFT
        section_table += _SECTION_HEADER.pack(
            section.name, len(section.data), data_offset, relocations_offset, relocation_count, flags
        )
        body += section.data + section.relocations
    file_header = _FILE_HEADER.pack(machine.number, len(sections), body_offset + len(body), len(symbols))
    return file_header + section_table + body + _symbol_and_string_tables(symbols)


def _symbol_and_string_tables(symbols: Sequence[_Symbol]) -> bytes:
    symbol_table = b""
    long_names = b""
    for symbol in symbols:
        name_field = symbol.name
        if len(symbol.name) > _LONGEST_INLINE_SYMBOL:
            name_field = struct.pack("<4xI", _STRING_TABLE_HEADER_SIZE + len(long_names))
            long_names += symbol.name + b"\0"
        symbol_table += _SYMBOL.pack(name_field, symbol.section_number, symbol.storage_class)
    return symbol_table + struct.pack("<I", _STRING_TABLE_HEADER_SIZE + len(long_names)) + long_names


def _archive(dll_name: bytes, members: Sequence[_Member]) -> bytes:
    """Return the archive. Every member is named after the DLL."""
    if len(dll_name) <= _LONGEST_INLINE_MEMBER_NAME:
        member_name = dll_name + b"/"
        long_names = b""
    else:
        member_name = b"/0"  # an offset into the long names
        long_names = _with_member_header(b"//", _pad_to_even_length(dll_name + b"\0", b"\n"), mode=None)
    stored_members = [_with_member_header(member_name, member.content, mode=b"644") for member in members]

    # The indexes come first and hold the members' offsets. Their size does not depend on the offsets' values.
    indexes_size = len(_symbol_indexes(members, [0] * len(members)))
    offset = len(_ARCHIVE_MAGIC) + indexes_size + len(long_names)
    member_offsets = []
    for stored_member in stored_members:
        member_offsets.append(offset)
        offset += len(stored_member)
    return b"".join([_ARCHIVE_MAGIC, _symbol_indexes(members, member_offsets), long_names, *stored_members])


def _symbol_indexes(members: Sequence[_Member], member_offsets: Sequence[int]) -> bytes:
    """Return the two "linker members", which map symbols to members: one in the members' order, and one sorted."""
    symbols = []  # each with the index of its member
    for index, member in enumerate(members):
        symbols += [(symbol, index) for symbol in member.defined_symbols]
    count = len(symbols)

    offsets_by_symbol = [member_offsets[index] for _, index in symbols]
    first = struct.pack(f">{count + 1}I", count, *offsets_by_symbol)
    first += b"".join(symbol + b"\0" for symbol, _ in symbols)

    symbols.sort()
    member_numbers = [index + 1 for _, index in symbols]
    second = struct.pack(f"<{len(members) + 2}I", len(members), *member_offsets, count)
    second += struct.pack(f"<{count}H", *member_numbers)
    second += b"".join(symbol + b"\0" for symbol, _ in symbols)

    indexes = [_pad_to_even_length(index, b"\0") for index in (first, second)]
    return b"".join(_with_member_header(b"/", index, mode=b"0") for index in indexes)


def _with_member_header(name: bytes, content: bytes, mode: bytes | None) -> bytes:
    """Put an `ar` header before `content`. Its date, owner and group are 0, or blank if it has no `mode`."""
    zero = b"" if mode is None else b"0"
    header = b"%-16s%-12s%-6s%-6s%-8s%-10d`\n" % (name, zero, zero, zero, mode or b"", len(content))
    return header + _pad_to_even_length(content, b"\n")


def _pad_to_even_length(data: bytes, filler: bytes) -> bytes:
    """Append `filler` to `data` if its length is odd."""
    if len(data) % 2:
        return data + filler
    return data
