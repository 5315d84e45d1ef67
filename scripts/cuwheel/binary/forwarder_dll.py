"""Write a DLL that has no code, and forwards each of its exports to another DLL, the target.

Windows follows a forwarded export only when it is used, and then does not look for the target beside the forwarder. So
the DLL also imports one of the target's functions, which loads the target with it.

The file is its headers and one section, which holds the import table and then the export table. An RVA is an address
relative to where the file is loaded. The layouts and names are those of Microsoft's "PE Format".
"""

import struct
from collections.abc import Iterable

from cuwheel.binary.pe import constants as pe

_MACHINES = {"x86_64": pe.IMAGE_FILE_MACHINE_AMD64, "aarch64": pe.IMAGE_FILE_MACHINE_ARM64}
_FILE_ALIGNMENT = 0x200  # the headers fit into this too
_SECTION_ALIGNMENT = 0x1000
_SECTION_RVA = _SECTION_ALIGNMENT
_IMAGE_BASE = 0x180000000
_FILE_FLAGS = pe.IMAGE_FILE_DLL | 0x22  # EXECUTABLE_IMAGE and LARGE_ADDRESS_AWARE
_DLL_FLAGS = 0x160  # HIGH_ENTROPY_VA, DYNAMIC_BASE and NX_COMPAT
_WINDOWS_VERSION = 6
_IMAGE_SUBSYSTEM_WINDOWS_GUI = 2
_STACK_AND_HEAP_SIZES = (0x100000, 0x1000, 0x100000, 0x1000)  # a linker's defaults, which a DLL does not use

# Fields that are always zero here are written as padding.
_DOS_HEADER = struct.Struct("<2s58xI")  # magic, the offset of the PE signature
_FILE_HEADER = struct.Struct("<4sHH12xHH")  # signature, machine, section count, optional header's size, flags
# Magic, size of the data, image base, two alignments, two versions, two sizes, subsystem, flags, stack and heap sizes,
# and the count of data directories.
_OPTIONAL_HEADER = struct.Struct("<H6xI12xQIIH6xH6xII4xHH4Q4xI")
_DATA_DIRECTORY = struct.Struct("<II")  # RVA, size
_SECTION_HEADER = struct.Struct("<8sIIII12xI")  # name, size and RVA in memory, size and offset in the file, flags
_IMPORT_DESCRIPTOR = struct.Struct("<I8xII")  # the RVAs of the lookup table, the DLL's name and the address table
_THUNK_TABLE = struct.Struct("<Q8x")  # one import, and the end of the table
_EXPORT_DIRECTORY = struct.Struct("<12x7I")  # own name, first ordinal, two counts, and the RVAs of three tables
_IMPORT_DIRECTORY_SIZE = 2 * _IMPORT_DESCRIPTOR.size  # one DLL, and the end of the table


def library(name: str, *, target: str, exports: Iterable[str], machine: str) -> bytes:
    """Return a DLL for x86_64 or aarch64 whose `exports`, of which it needs one at least, are those of `target`."""
    names = sorted(export.encode() for export in exports)  # the loader searches them by bisection
    imports = _import_table(target, function=names[0])
    exports_rva = _SECTION_RVA + len(imports)
    section = imports + _export_table(name, target, names, rva=exports_rva)
    directories = {
        pe.IMAGE_DIRECTORY_ENTRY_EXPORT: (exports_rva, len(section) - len(imports)),
        pe.IMAGE_DIRECTORY_ENTRY_IMPORT: (_SECTION_RVA + 2 * _THUNK_TABLE.size, _IMPORT_DIRECTORY_SIZE),
        pe.IMAGE_DIRECTORY_ENTRY_IAT: (_SECTION_RVA, _THUNK_TABLE.size),
    }
    return _padded(_headers(machine, len(section), directories), _FILE_ALIGNMENT) + _padded(section, _FILE_ALIGNMENT)


def _import_table(target: str, function: bytes) -> bytes:
    """Return the start of the section: the address table, the lookup table, the directory and two names."""
    lookup_table_rva = _SECTION_RVA + _THUNK_TABLE.size
    function_rva = lookup_table_rva + _THUNK_TABLE.size + _IMPORT_DIRECTORY_SIZE
    hint_and_function = _padded(bytes(2) + function + b"\0", alignment=2)
    descriptor = _IMPORT_DESCRIPTOR.pack(lookup_table_rva, function_rva + len(hint_and_function), _SECTION_RVA)
    tables = 2 * _THUNK_TABLE.pack(function_rva) + descriptor.ljust(_IMPORT_DIRECTORY_SIZE, b"\0")
    return _padded(tables + hint_and_function + target.encode() + b"\0", alignment=4)


def _export_table(own_name: str, target: str, names: list[bytes], rva: int) -> bytes:
    """Return the export table. An export is forwarded if its address is that of a string such as `other.function`."""
    count = len(names)
    addresses_rva = rva + _EXPORT_DIRECTORY.size
    names_rva = addresses_rva + 4 * count
    ordinals_rva = names_rva + 4 * count
    strings_rva = ordinals_rva + 2 * count

    strings = bytearray(own_name.encode() + b"\0")
    module = _name_in_forwards(target).encode()
    addresses = []
    name_addresses = []
    for name in names:
        addresses.append(strings_rva + len(strings))
        name_addresses.append(addresses[-1] + len(module) + 1)  # the name is the end of that same string
        strings += module + b"." + name + b"\0"

    first_ordinal = 1
    directory = _EXPORT_DIRECTORY.pack(strings_rva, first_ordinal, count, count, addresses_rva, names_rva, ordinals_rva)
    return directory + struct.pack(f"<{2 * count}I{count}H", *addresses, *name_addresses, *range(count)) + strings


def _name_in_forwards(dll: str) -> str:
    """Return a DLL's name as a forwarded export spells it. Windows adds `.dll` only to a name with no dot."""
    stem, _, suffix = dll.partition(".")
    if suffix.lower() == "dll":
        return stem
    return dll


def _headers(machine: str, section_size: int, directories: dict[int, tuple[int, int]]) -> bytes:
    size_in_file = _round_up(section_size, _FILE_ALIGNMENT)
    optional_header = _OPTIONAL_HEADER.pack(
        pe.IMAGE_NT_OPTIONAL_HDR64_MAGIC,
        size_in_file,  # SizeOfInitializedData
        _IMAGE_BASE,
        _SECTION_ALIGNMENT,
        _FILE_ALIGNMENT,
        _WINDOWS_VERSION,  # MajorOperatingSystemVersion
        _WINDOWS_VERSION,  # MajorSubsystemVersion
        _SECTION_RVA + _round_up(section_size, _SECTION_ALIGNMENT),  # SizeOfImage
        _FILE_ALIGNMENT,  # SizeOfHeaders
        _IMAGE_SUBSYSTEM_WINDOWS_GUI,
        _DLL_FLAGS,
        *_STACK_AND_HEAP_SIZES,
        pe.IMAGE_NUMBEROF_DIRECTORY_ENTRIES,
    )
    for number in range(pe.IMAGE_NUMBEROF_DIRECTORY_ENTRIES):
        optional_header += _DATA_DIRECTORY.pack(*directories.get(number, (0, 0)))
    section_count = 1
    section_flags = pe.IMAGE_SCN_CNT_INITIALIZED_DATA | pe.IMAGE_SCN_MEM_READ
    return (
        _DOS_HEADER.pack(pe.MAGIC, _DOS_HEADER.size)
        + _FILE_HEADER.pack(b"PE\0\0", _MACHINES[machine], section_count, len(optional_header), _FILE_FLAGS)
        + optional_header
        + _SECTION_HEADER.pack(b".rdata", section_size, _SECTION_RVA, size_in_file, _FILE_ALIGNMENT, section_flags)
    )


def _round_up(size: int, alignment: int) -> int:
    return size + -size % alignment


def _padded(data: bytes, alignment: int) -> bytes:
    return data.ljust(_round_up(len(data), alignment), b"\0")
