"""Change a PE file's imports with LIEF. This runs in the process that `lief_worker` starts.

What LIEF leaves undone is done here: the names of delay imports, the signature, the fields that hold file offsets, and
the checksum. The overlay is whatever follows the last section in the file, such as a symbol table or a signature.

LIEF is a third-party library that rewrites binaries. An RVA is an address relative to where the file is loaded.
A `Change` lists the DLLs to `add`, `remove` and `rename`.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import lief

from cuwheel.binary.change import Change
from cuwheel.binary.pe import constants as pe
from cuwheel.binary.source import DamagedBinaryError

_Directory = lief.PE.DataDirectory.TYPES

# Offsets from the PE signature.
_POINTER_TO_SYMBOL_TABLE_OFFSET = 12
_CHECKSUM_OFFSET = 88

_DWORD_SIZE = 4
_DWORD_MASK = 0xFFFFFFFF
_CHUNK_SIZE = 1 << 20


class _Move(NamedTuple):
    """A part of the old file that starts at `old_offset`, and lies `distance` bytes further on in the new file."""

    old_offset: int
    distance: int


def write_edited(source: Path, destination: Path, change: Change) -> None:
    """Write a changed copy of `source` to `destination`. `change` must spell the DLLs' names as the file does."""
    image = _parse(source)
    old_section_offsets = [section.offset for section in image.sections]
    overlay_offset = max(section.offset + section.sizeof_raw_data for section in image.sections)
    overlay = _remove_signature(image, _read_from(source, overlay_offset), overlay_offset)

    imports_changed = _set_imports(image, change)
    _rename_delay_imports(image, change.rename)
    _remove_bound_imports(image)
    image.optional_header.checksum = 0
    content = bytearray(image.write_to_bytes(_builder_config(rebuild_imports=imports_changed)))

    moves = [_Move(0, 0), _Move(overlay_offset, len(content) - overlay_offset)]
    for old_offset, section in zip(old_section_offsets, image.sections, strict=False):  # new sections come last
        if old_offset:
            moves.append(_Move(old_offset, section.offset - old_offset))
    _update_file_offsets(image, content, sorted(moves))
    content += overlay
    struct.pack_into("<I", content, image.dos_header.addressof_new_exeheader + _CHECKSUM_OFFSET, _checksum(content))
    destination.write_bytes(content)


def _parse(source: Path) -> lief.PE.Binary:
    """Parse the file, skipping the tables that are not rebuilt."""
    lief.logging.disable()
    config = lief.PE.ParserConfig()
    config.parse_signature = False
    config.parse_exports = False
    config.parse_rsrc = False
    config.parse_reloc = False
    image = lief.PE.parse(source.read_bytes(), config)
    if image is None or len(image.sections) == 0:
        raise DamagedBinaryError("LIEF cannot read it")
    return image


def _builder_config(rebuild_imports: bool) -> lief.PE.Builder.config_t:
    """Return the options with which LIEF rebuilds no table but the imports, and leaves the overlay out."""
    config = lief.PE.Builder.config_t()
    config.imports = rebuild_imports
    config.resources = False
    config.relocations = False
    config.tls = False
    config.load_configuration = False
    config.debug = False
    config.overlay = False
    return config


def _read_from(path: Path, offset: int) -> bytes:
    with path.open("rb") as stream:
        stream.seek(offset)
        return stream.read()


def _remove_signature(image: lief.PE.Binary, overlay: bytes, overlay_offset: int) -> bytes:
    """Take the signature out of the headers. Return the overlay, without the signature if that is its last part."""
    certificates = image.data_directory(_Directory.CERTIFICATE_TABLE)
    if certificates is None or not certificates.size:
        return overlay
    signature_offset = certificates.rva  # in this one directory the field is a file offset
    is_last = signature_offset + certificates.size >= overlay_offset + len(overlay)
    certificates.rva = 0
    certificates.size = 0
    image.optional_header.dll_characteristics &= ~pe.IMAGE_DLLCHARACTERISTICS_FORCE_INTEGRITY
    if is_last:
        return overlay[: max(signature_offset - overlay_offset, 0)]
    return overlay


def _set_imports(image: lief.PE.Binary, change: Change) -> bool:
    """Remove, rename and add DLLs in the import table. Return whether the table changed."""
    old_dlls = _imported_dlls(image)
    for dll in old_dlls:
        if dll in change.remove:
            image.remove_import(dll)
    for descriptor in image.imports:
        descriptor.name = change.new_name(str(descriptor.name))
    for dll in change.add:
        _add_import(image, dll, change.function_to_import(dll))
    return bool(change.add) or _imported_dlls(image) != old_dlls


def _imported_dlls(image: lief.PE.Binary) -> list[str]:
    return [str(descriptor.name) for descriptor in image.imports]


def _add_import(image: lief.PE.Binary, dll: str, function: str) -> None:
    """Import one function from a DLL, by its name or by an ordinal such as `#7`."""
    descriptor = image.add_import(dll)
    if not function.startswith("#"):
        descriptor.add_entry(function)
        return
    pe_type = image.optional_header.magic
    ordinal_flag = pe.IMAGE_ORDINAL_FLAG64 if pe_type == lief.PE.PE_TYPE.PE32_PLUS else pe.IMAGE_ORDINAL_FLAG32
    ordinal = int(function.removeprefix("#"))
    descriptor.add_entry(lief.PE.ImportEntry(ordinal_flag | ordinal, pe_type))


def _rename_delay_imports(image: lief.PE.Binary, rename: dict[str, str]) -> None:
    """Point delay imports at new names in a new section. Their table cannot move, because code refers to it."""
    new_names = {}  # by the descriptor's index
    for index, descriptor in enumerate(image.delay_imports):
        old_name = str(descriptor.name)
        if old_name in rename:
            new_names[index] = rename[old_name].encode() + b"\0"
    if not new_names:
        return
    template = lief.PE.Section(".dnames")
    template.content = memoryview(b"".join(new_names.values()))
    template.characteristics = pe.IMAGE_SCN_CNT_INITIALIZED_DATA | pe.IMAGE_SCN_MEM_READ
    section = image.add_section(template)
    table = image.data_directory(_Directory.DELAY_IMPORT_DESCRIPTOR)
    if section is None or table is None:
        raise DamagedBinaryError("LIEF cannot add a section to it")
    name_rva = section.virtual_address
    for index, name in new_names.items():
        field_rva = table.rva + index * pe.DELAY_DESCRIPTOR_SIZE + pe.DELAY_DESCRIPTOR_NAME_OFFSET
        image.patch_address(field_rva, name_rva, _DWORD_SIZE, lief.Binary.VA_TYPES.RVA)
        name_rva += len(name)


def _remove_bound_imports(image: lief.PE.Binary) -> None:
    """Drop the bound import table. It marks precomputed addresses as valid, and those belong to the old DLLs."""
    bound_imports = image.data_directory(_Directory.BOUND_IMPORT)
    if bound_imports is not None:
        bound_imports.rva = 0
        bound_imports.size = 0


def _update_file_offsets(image: lief.PE.Binary, content: bytearray, moves: list[_Move]) -> None:
    """Make the pointers to the symbol table and to debugging records follow what moved. `moves` is sorted."""
    field_offsets = [image.dos_header.addressof_new_exeheader + _POINTER_TO_SYMBOL_TABLE_OFFSET]
    debug = image.data_directory(_Directory.DEBUG_DIR)
    if debug is not None and debug.rva:
        table_offset = image.rva_to_offset(debug.rva)
        last_whole_field = min(table_offset + debug.size, len(content)) - _DWORD_SIZE
        field_offsets += range(table_offset + pe.DEBUG_ENTRY_POINTER_OFFSET, last_whole_field + 1, pe.DEBUG_ENTRY_SIZE)
    for field_offset in field_offsets:
        (pointer,) = struct.unpack_from("<I", content, field_offset)
        move = next(move for move in reversed(moves) if move.old_offset <= pointer)
        struct.pack_into("<I", content, field_offset, (pointer + move.distance) & _DWORD_MASK)


def _checksum(content: bytearray) -> int:
    """Return the PE checksum: the one's complement sum of the file's 16-bit words, plus its length.

    That sum is the remainder by 0xFFFF, so whole chunks can be added as big integers, which is quick.
    """
    total = 0
    for offset in range(0, len(content), _CHUNK_SIZE):
        total += int.from_bytes(content[offset : offset + _CHUNK_SIZE], "little")
    ones_complement_sum = (total - 1) % 0xFFFF + 1
    return (ones_complement_sum + len(content)) & _DWORD_MASK
