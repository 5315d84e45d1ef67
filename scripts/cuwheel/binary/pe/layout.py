"""Read the headers of a PE file, and its tables by RVA: their address relative to where the file is loaded.

Every read has its bounds checked, so the file may be damaged or larger than memory. The structures are those of
Microsoft's "PE Format".
"""

import itertools
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from cuwheel.binary.pe import constants as pe
from cuwheel.binary.source import ByteSource, DamagedBinaryError

_MACHINES = {
    pe.IMAGE_FILE_MACHINE_I386: "i686",
    pe.IMAGE_FILE_MACHINE_AMD64: "x86_64",
    pe.IMAGE_FILE_MACHINE_ARM64: "aarch64",
}
_PE_SIGNATURE = b"PE\0\0"

# The fields that are read of each structure.
_DOS_HEADER = "<2s58xI"  # e_magic, e_lfanew
_FILE_HEADER = "<HH12xHHH"  # Machine, NumberOfSections, SizeOfOptionalHeader, Characteristics, and the Magic after it
_SECTION_HEADER = "<8sIIII16x"
_FILE_HEADER_SIZE = 20

# Offsets in the optional header.
_SIZE_OF_HEADERS_OFFSET = 60
_DIRECTORY_COUNT_OFFSETS = {pe.IMAGE_NT_OPTIONAL_HDR32_MAGIC: 92, pe.IMAGE_NT_OPTIONAL_HDR64_MAGIC: 108}

_USUAL_NAME_LIMIT = 256
_LONGEST_NAME = 1 << 16


class Section(NamedTuple):
    """The first fields of a section header."""

    name: bytes
    memory_size: int
    rva: int
    size: int  # in the file
    offset: int


class Directory(NamedTuple):
    """A data directory: where one of the loader's tables is. Both are 0 if the file has no such table."""

    rva: int
    size: int


class PeLayout:
    """A PE file's headers. Each method that reads takes `what`, the name of the table, for its errors."""

    def __init__(self, source: ByteSource) -> None:
        self.source = source
        dos_magic, signature_offset = source.unpack(_DOS_HEADER, 0, "DOS header")
        if dos_magic != pe.MAGIC or source.read(signature_offset, len(_PE_SIGNATURE), "PE header") != _PE_SIGNATURE:
            raise DamagedBinaryError("it has no PE header")
        file_header_offset = signature_offset + len(_PE_SIGNATURE)
        file_header = source.unpack(_FILE_HEADER, file_header_offset, "PE header")
        machine_number, section_count, optional_header_size, characteristics, magic = file_header
        if magic not in _DIRECTORY_COUNT_OFFSETS:
            raise DamagedBinaryError("its optional header is of no known kind")
        self.machine = _MACHINES.get(machine_number, f"PE machine {machine_number:#x}")
        self.is_dll = bool(characteristics & pe.IMAGE_FILE_DLL)
        self.is_64_bit: bool = magic == pe.IMAGE_NT_OPTIONAL_HDR64_MAGIC

        optional_header_offset = file_header_offset + _FILE_HEADER_SIZE
        self._directories = _read_directories(source, optional_header_offset + _DIRECTORY_COUNT_OFFSETS[magic])
        self.sections = _read_sections(source, optional_header_offset + optional_header_size, section_count)
        (headers_size,) = source.unpack("<I", optional_header_offset + _SIZE_OF_HEADERS_OFFSET, "optional header")
        headers = Section(b"", memory_size=headers_size, rva=0, size=min(headers_size, source.size), offset=0)
        self._mapped = [*self.sections, headers]  # Windows maps the headers too, and a table may lie in them
        self._bytes_left_to_read = 4 * source.size + (1 << 20)  # a generous limit that no real file reaches

    def directory(self, number: int) -> Directory:
        """Return a data directory by its IMAGE_DIRECTORY_ENTRY number."""
        if number >= len(self._directories):
            return Directory(rva=0, size=0)
        return self._directories[number]

    def regions_of_section(self, name: bytes) -> list[tuple[int, int]]:
        """Return the start and end in the file of each section of this name."""
        return [(section.offset, section.offset + section.size) for section in self.sections if section.name == name]

    def table(self, struct_format: str, rva: int, count: int, what: str) -> list[tuple[Any, ...]]:
        """Return the fields of each of `count` consecutive structures."""
        size = count * struct.calcsize(struct_format)
        if not size:
            return []
        data = self._read_up_to(rva, size, what)
        if len(data) < size:
            raise DamagedBinaryError(f"its {what} runs past the end of its section")
        self._charge(size)
        return list(struct.iter_unpack(struct_format, data))

    def rows(self, struct_format: str, rva: int, what: str) -> Iterator[tuple[Any, ...]]:
        """Yield consecutive structures until the caller stops. An RVA of 0 means that there are none."""
        if not rva:
            return
        for row_rva in itertools.count(rva, struct.calcsize(struct_format)):
            yield self.table(struct_format, row_rva, 1, what)[0]

    def string(self, rva: int, what: str) -> str:
        """Return a NUL-terminated string. Nearly all are short, so a short read is tried first."""
        for size in (_USUAL_NAME_LIMIT, _LONGEST_NAME):
            text, terminator, _ = self._read_up_to(rva, size, what).partition(b"\0")
            if terminator:
                self._charge(len(text))
                return _decode(text)
        raise DamagedBinaryError(f"a name in its {what} has no end")

    def _read_up_to(self, rva: int, size: int, what: str) -> bytes:
        """Return `size` bytes, or as many as the section has. A part that the file does not store reads as zeros."""
        for section in self._mapped:
            start = rva - section.rva
            mapped_size = max(section.size, section.memory_size)
            if 0 <= start < mapped_size:
                stored_size = min(size, section.size - start)
                data = self.source.read(section.offset + start, stored_size, what) if stored_size > 0 else b""
                return data.ljust(min(size, mapped_size - start, len(data) + _LONGEST_NAME), b"\0")
        raise DamagedBinaryError(f"its {what} lies outside every section")

    def _charge(self, size: int) -> None:
        """Count bytes against a limit, since tables that overlap could otherwise be read without end."""
        self._bytes_left_to_read -= size
        if self._bytes_left_to_read < 0:
            raise DamagedBinaryError("its tables overlap")


def _read_directories(source: ByteSource, count_offset: int) -> list[Directory]:
    """Read the data directories, which follow their count."""
    (stated_count,) = source.unpack("<I", count_offset, "optional header")
    count = min(stated_count, pe.IMAGE_NUMBEROF_DIRECTORY_ENTRIES)
    return [Directory(*row) for row in source.table("<II", count_offset + 4, count, "optional header")]


def _read_sections(source: ByteSource, table_offset: int, count: int) -> list[Section]:
    sections = []
    for padded_name, *fields in source.table(_SECTION_HEADER, table_offset, count, "section table"):
        section = Section(padded_name.rstrip(b"\0"), *fields)
        if section.size and section.offset + section.size > source.size:
            raise DamagedBinaryError(f"its section {_decode(section.name)!r} lies past the end of the file")
        sections.append(section)
    return sections


def _decode(name: bytes) -> str:
    return name.decode("utf-8", "backslashreplace")
