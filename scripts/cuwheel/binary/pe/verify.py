"""Verify an edit to a PE file with pefile, which shares no code with LIEF, the library that made the edit.

pefile reads the headers, the sections and the directories of the original and the edited file. Two things are done
without pefile. cuwheel's own reader lists the functions, because pefile drops imports past a few thousand and cuts long
names. The checksum is computed here, because pefile takes minutes on a big DLL.

An RVA is an address relative to where the file is loaded, and the IAT is the table of imported addresses. A `Binary` is
cuwheel's record of a file's imports and exports. `what` names the table that is being read, for an error.
"""

import contextlib
import itertools
import mmap
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pefile  # type: ignore[import-untyped]

from cuwheel.binary.facts import Binary
from cuwheel.binary.pe import constants as pe
from cuwheel.binary.pe import reader
from cuwheel.binary.source import ByteSource, DamagedBinaryError

_DIRECTORIES_THAT_MAY_CHANGE = (
    pe.IMAGE_DIRECTORY_ENTRY_IMPORT,
    pe.IMAGE_DIRECTORY_ENTRY_SECURITY,
    pe.IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT,
)
_PAGE_SIZE = 0x1000
_LARGEST_ALIGNMENT = 1 << 20
_DWORD_SIZE = 4
_COFF_SYMBOL_SIZE = 18
_CHUNK_SIZE = 1 << 20


class _File(NamedTuple):
    """A PE file. Its bulk is read through `source`, so that it does not all become resident in pefile's memory map."""

    image: Any  # a pefile.PE
    source: ByteSource

    @property
    def sections(self) -> list[Any]:
        """Return the sections in the order of their headers. pefile sorts them by address."""
        return sorted(self.image.sections, key=lambda section: section.get_file_offset())

    def directory(self, number: int) -> tuple[int, int]:
        """Return the RVA and size of a data directory, or zeros if the file lacks it."""
        directories = self.image.OPTIONAL_HEADER.DATA_DIRECTORY
        if number >= len(directories):
            return 0, 0
        return directories[number].VirtualAddress, directories[number].Size

    def require_mapped(self, rva: int, what: str) -> None:
        """Raise unless an address lies in the headers or in a section. pefile would take it for a file offset."""
        if rva >= self.image.OPTIONAL_HEADER.SizeOfHeaders and self.image.get_section_by_rva(rva) is None:
            raise DamagedBinaryError(f"its {what} lies outside every section")

    def entries(self, structure_format: Any, rva: int, what: str) -> Iterator[Any]:
        """Yield consecutive structures in one of pefile's formats, until the caller stops. An RVA of 0 has none.

        pefile's own table parsers pass over entries that they find odd, which a comparison must not.
        """
        if not rva:
            return
        self.require_mapped(rva, what)
        while True:
            entry = pefile.Structure(structure_format)
            data = self.image.get_data(rva, entry.sizeof())
            if len(data) < entry.sizeof():
                raise DamagedBinaryError(f"its {what} runs past the end of its section")
            entry.__unpack__(data)
            yield entry
            rva += entry.sizeof()


class _ImportedDll(NamedTuple):
    name: str
    address_table_rva: int  # where the loader puts the addresses of its functions, and code reads them


def find_header_anomalies(path: Path) -> list[str]:
    """Return a message for each header value that no linker writes, and that LIEF would rely on."""
    with path.open("rb") as stream, _parse_headers(stream) as file:
        return list(_header_anomalies(file))


def find_problems(original: BinaryIO, edited: BinaryIO, removed_dlls: Collection[str], expected: Binary) -> list[str]:
    """Return a message for each way in which the edited file is not as it should be."""
    with _parse_headers(original) as before, _parse_headers(edited) as after:
        return [
            *_differences_from_plan(edited, expected),
            *_address_table_problems(before, after, removed_dlls),
            *_header_changes(before, after),
            *_header_anomalies(after),
            *_section_changes(before, after),
            *_debugging_information_problems(before, after),
            *_checksum_problems(after),
        ]


@contextlib.contextmanager
def _parse_headers(stream: BinaryIO) -> Iterator[_File]:
    """Have pefile parse the headers. The file is mapped here, since pefile's own `close` runs a garbage collection."""
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        try:
            yield _File(pefile.PE(data=mapped, fast_load=True), ByteSource(stream))
        except pefile.PEFormatError as error:
            raise DamagedBinaryError(f"pefile cannot read it: {error.value}") from None


def _header_anomalies(file: _File) -> Iterator[str]:
    header = file.image.OPTIONAL_HEADER
    are_powers_of_two = header.SectionAlignment.bit_count() == 1 and header.FileAlignment.bit_count() == 1
    smallest_alignment = max(header.FileAlignment, _PAGE_SIZE)
    if not are_powers_of_two or not smallest_alignment <= header.SectionAlignment <= _LARGEST_ALIGNMENT:
        yield "its sections are not aligned to pages"
    if not _sections_follow_one_another(file):
        yield "its headers and sections overlap"
    if any(section.PointerToRawData > file.source.size for section in file.sections):
        yield "a section starts past the end of the file"


def _sections_follow_one_another(file: _File) -> bool:
    """Return whether, in memory, the sections lie in order between the headers and the end of the image."""
    sections = file.sections
    if not sections or len(sections) != file.image.FILE_HEADER.NumberOfSections:  # pefile stops at a senseless header
        return False
    previous_end = file.image.OPTIONAL_HEADER.SizeOfHeaders
    for section in sections:
        if section.VirtualAddress < previous_end:
            return False
        previous_end = section.VirtualAddress + section.Misc_VirtualSize
    return bool(previous_end <= file.image.OPTIONAL_HEADER.SizeOfImage)


def _differences_from_plan(edited: BinaryIO, expected: Binary) -> Iterator[str]:
    """Read the edited file and compare it with the planned record.

    `mentions`, the DLL names among its strings, is ignored: it is filled in only if the file imports LoadLibrary.
    """
    actual = reader.read(edited)
    if actual is not None and actual.defects:
        yield actual.defects[0]
    elif actual is None or replace(actual, mentions=()) != replace(expected, mentions=()):
        yield "its imports or exports are not as planned"


def _address_table_problems(before: _File, after: _File, removed_dlls: Collection[str]) -> Iterator[str]:
    kept_tables = [dll.address_table_rva for dll in _imported_dlls(before) if dll.name not in removed_dlls]
    new_tables = [dll.address_table_rva for dll in _imported_dlls(after)]
    if new_tables[: len(kept_tables)] != kept_tables:
        yield "its imports are no longer where its code looks for them"
    if not all(_loader_can_write_to(after, rva) for rva in new_tables):
        yield "the loader could not write to its table of imported addresses"


def _imported_dlls(file: _File) -> Iterator[_ImportedDll]:
    table_rva, _ = file.directory(pe.IMAGE_DIRECTORY_ENTRY_IMPORT)
    for descriptor in file.entries(pefile.PE.__IMAGE_IMPORT_DESCRIPTOR_format__, table_rva, "import table"):
        if not descriptor.Name or not descriptor.FirstThunk:
            return
        file.require_mapped(descriptor.Name, "import table")
        name = file.image.get_string_at_rva(descriptor.Name, pefile.MAX_DLL_LENGTH)
        yield _ImportedDll(name.decode("utf-8", "backslashreplace"), descriptor.FirstThunk)


def _loader_can_write_to(file: _File, rva: int) -> bool:
    """Return whether an address table can be filled in.

    Windows lifts the write protection only from the range that the IAT directory names. Wine does so anywhere, so no
    test under Wine would notice.
    """
    iat_rva, iat_size = file.directory(pe.IMAGE_DIRECTORY_ENTRY_IAT)
    if iat_rva <= rva < iat_rva + iat_size:
        return True
    writable = [section for section in file.sections if section.Characteristics & pe.IMAGE_SCN_MEM_WRITE]
    return any(0 <= rva - section.VirtualAddress < section.Misc_VirtualSize for section in writable)


def _header_changes(before: _File, after: _File) -> Iterator[str]:
    for number in range(pe.IMAGE_NUMBEROF_DIRECTORY_ENTRIES):
        if number not in _DIRECTORIES_THAT_MAY_CHANGE and before.directory(number) != after.directory(number):
            yield f"its data directory {number} changed"
    if before.image.OPTIONAL_HEADER.AddressOfEntryPoint != after.image.OPTIONAL_HEADER.AddressOfEntryPoint:
        yield "its entry point changed"


def _section_changes(before: _File, after: _File) -> Iterator[str]:
    """Require each old section to keep its address and its bytes, except the fields that point to moved data."""
    editable_fields = _editable_field_rvas(before)
    old_sections = before.sections
    for old, new in itertools.zip_longest(old_sections, after.sections[: len(old_sections)]):
        is_in_place = new is not None and _name_and_extent(new) == _name_and_extent(old)
        if not is_in_place or not _has_same_bytes(before, old, after, new, editable_fields):
            name = old.Name.rstrip(b"\0").decode("ascii", "replace")
            yield f"its section {name} changed"


def _editable_field_rvas(file: _File) -> list[int]:
    """Return where each delay import points to its DLL's name, and each debug entry to its record."""
    rvas = []
    descriptor_rva, _ = file.directory(pe.IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT)
    descriptor_format = pefile.PE.__IMAGE_DELAY_IMPORT_DESCRIPTOR_format__
    for descriptor in file.entries(descriptor_format, descriptor_rva, "table of delay imports"):
        if not descriptor.szName:
            break
        rvas.append(descriptor_rva + pe.DELAY_DESCRIPTOR_NAME_OFFSET)
        descriptor_rva += pe.DELAY_DESCRIPTOR_SIZE
    debug_rva, debug_size = file.directory(pe.IMAGE_DIRECTORY_ENTRY_DEBUG)
    debug_end = debug_rva + min(debug_size, file.source.size)  # a false size would make this list huge
    rvas += range(debug_rva + pe.DEBUG_ENTRY_POINTER_OFFSET, debug_end, pe.DEBUG_ENTRY_SIZE)
    return rvas


def _name_and_extent(section: Any) -> tuple[bytes, int, int, int]:
    return section.Name, section.VirtualAddress, section.Misc_VirtualSize, section.SizeOfRawData


def _has_same_bytes(before: _File, old: Any, after: _File, new: Any, editable_fields: list[int]) -> bool:
    for start, end in _fixed_ranges(old, editable_fields):
        for offset in range(start, end, _CHUNK_SIZE):
            size = min(_CHUNK_SIZE, end - offset)
            old_bytes = before.source.read(old.PointerToRawData + offset, size, "section")
            new_bytes = after.source.read(new.PointerToRawData + offset, size, "section")
            if old_bytes != new_bytes:
                return False
    return True


def _fixed_ranges(section: Any, editable_fields: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the start and end, within a section, of all but its editable fields and the padding at its end."""
    used_size = min(section.SizeOfRawData, section.Misc_VirtualSize or section.SizeOfRawData)
    section_rva = section.VirtualAddress
    field_offsets = sorted(rva - section_rva for rva in editable_fields if 0 <= rva - section_rva < used_size)
    start = 0
    for field_offset in field_offsets:
        yield start, field_offset
        start = field_offset + _DWORD_SIZE
    yield start, used_size


def _debugging_information_problems(before: _File, after: _File) -> Iterator[str]:
    if _debugging_information(before) != _debugging_information(after):
        yield "its debugging information is lost"


def _debugging_information(file: _File) -> list[bytes]:
    """Return what headers point to by file offset: debugging records, and MinGW's symbols and section names."""
    table_rva, table_size = file.directory(pe.IMAGE_DIRECTORY_ENTRY_DEBUG)
    entries = file.entries(pefile.PE.__IMAGE_DEBUG_DIRECTORY_format__, table_rva, "debug directory")
    entry_count = table_size // pe.DEBUG_ENTRY_SIZE
    extents = [(entry.PointerToRawData, entry.SizeOfData) for entry in itertools.islice(entries, entry_count)]
    header = file.image.FILE_HEADER
    # The symbols are followed by the size of their string table.
    extents.append((header.PointerToSymbolTable, header.NumberOfSymbols * _COFF_SYMBOL_SIZE + _DWORD_SIZE))
    return [
        file.source.read(offset, size, "debugging information")
        for offset, size in extents
        if offset and offset + size <= file.source.size
    ]


def _checksum_problems(file: _File) -> Iterator[str]:
    if not has_right_checksum(file.source, file.image.OPTIONAL_HEADER.CheckSum):
        yield "its checksum is wrong"


def has_right_checksum(source: ByteSource, stated: int) -> bool:
    """Work the checksum out as imagehlp's CheckSumMappedFile does, and compare it with the header's."""
    total = -sum(divmod(stated, 1 << 16))  # the field's own two words do not count
    for offset in range(0, source.size, _CHUNK_SIZE):
        chunk = source.read(offset, min(_CHUNK_SIZE, source.size - offset), "content")
        padded = chunk + bytes(-len(chunk) % 8)
        total += sum(memoryview(padded).cast("Q"))  # four 16-bit words at a time, for speed
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return stated == (total + source.size) & 0xFFFFFFFF
