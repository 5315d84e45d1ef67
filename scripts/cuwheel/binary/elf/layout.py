"""Find the tables of a 64-bit little-endian ELF file, in the way that ld.so finds them.

Everything that the loader needs comes from the program headers, so a file without section headers reads the same.

A `ByteSource` gives the file's bytes. The last argument of its `read`, `unpack` and `table` names the data, for the
error if that lies outside the file.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cuwheel.binary.elf import constants as elf
from cuwheel.binary.source import ByteSource, DamagedBinaryError, string_at

# The fields that are read of each structure.
_FILE_HEADER = "<16xH14xQQ6xHH2xHH"  # e_type, e_phoff, e_shoff, e_phentsize, e_phnum, e_shnum, e_shstrndx
_SYMBOL = "<IBxH16x"  # st_name, st_info, st_shndx
_VERNEED = "<2xHII"  # vn_cnt, vn_file, vn_aux
_VERNAUX = "<4xHHII"  # vna_flags, vna_other, vna_name, vna_next
_VERDEF = "<2xHHH4xI"  # vd_flags, vd_ndx, vd_cnt, vd_aux
_VERDAUX = "<II"  # vda_name, vda_next
_VN_NEXT_OFFSET = 12
_VD_NEXT_OFFSET = 16
# An Elf64_Rela is six 32-bit words, and the fourth is the symbol's number in r_info.
_WORDS_IN_RELOCATION = 6
_SYMBOL_WORD_OF_RELOCATION = 3

_GNU_HASH_HEADER_SIZE = 16
_BLOOM_WORD_SIZE = 8
_HASH_WORD_SIZE = 4
_END_OF_CHAIN = 1

# Limits that keep a damaged file from exhausting time or memory.
_MOST_VERSIONS = 0x8000
_LONGEST_SECTION_NAME = 1024
_SPARE_TEXT_BYTES = 1 << 20  # added to the string table's size, so that no real file reaches the limit on text
_COPIES_OF_STRINGS = 64  # names may overlap, so a sound file can give several times its string table
# Each version entry counts as this many bytes of text. Records can share entries, so a small file can list very many.
_VERSION_ENTRY_CHARGE = 64


class Segment(NamedTuple):
    """A program header, Elf64_Phdr."""

    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    size: int  # in the file
    memory_size: int
    alignment: int


class Section(NamedTuple):
    """A section header, Elf64_Shdr."""

    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class VersionRequirement(NamedTuple):
    """One symbol version that is required of a library. The two names are offsets into the string table."""

    record_offset: int  # the file offset of the Elf64_Verneed
    library_name: int
    version_name: int
    number: int  # the index by which symbols refer to this version
    weak: bool


class VersionDefinition(NamedTuple):
    """One symbol version that the file defines."""

    number: int  # the index by which symbols refer to this version
    is_base: bool  # it stands for the file itself
    names: list[int]  # the version's name and then its parents' names, as offsets into the string table


class ElfLayout:
    """An ELF file's headers. Its tables are read at first use, and any of them may raise DamagedBinaryError."""

    def __init__(self, source: ByteSource) -> None:
        self.source = source
        header = source.unpack(_FILE_HEADER, 0, "header")
        self.type: int = header[0]
        self.segment_table_offset: int = header[1]
        self.section_table_offset: int = header[2]
        self.stated_program_header_size: int = header[3]
        segment_count, self._section_count, self._section_names_index = header[4:]
        rows = source.table(elf.PROGRAM_HEADER, self.segment_table_offset, segment_count, "segment table")
        self.segments = [Segment(*row) for row in rows]
        self._text_charged = 0

    def segment(self, segment_type: int) -> Segment | None:
        """Return the first segment of this type."""
        for segment in self.segments:
            if segment.type == segment_type:
                return segment
        return None

    def file_offset(self, address: int) -> int:
        """Return where in the file the byte at a virtual address is."""
        for segment in self.segments:
            if segment.type == elf.PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise DamagedBinaryError(f"no segment holds address {address:#x}, which its dynamic section names")

    def table_offset(self, tag: int) -> int:
        """Return where in the file the table is that a dynamic tag points to."""
        return self.file_offset(self.tags[tag])

    @cached_property
    def sections(self) -> list[tuple[str, Section]]:
        """Return each section with its name, or [] if the headers are absent or unreadable. ld.so needs no sections."""
        try:
            rows = self.source.table(
                elf.SECTION_HEADER, self.section_table_offset, self._section_count, "section table"
            )
            sections = [Section(*row) for row in rows]
            names_section = sections[self._section_names_index]
            names = self.source.read(names_section.offset, names_section.size, "section names")
        except (DamagedBinaryError, IndexError):
            return []
        named_sections = []
        for section in sections:
            if section.name_offset >= len(names):
                return []
            longest_name = names[section.name_offset : section.name_offset + _LONGEST_SECTION_NAME]
            named_sections.append((string_at(longest_name + b"\0", 0), section))
        return named_sections

    @cached_property
    def dynamic(self) -> list[tuple[int, int]]:
        """Return the tag and value of each entry in the dynamic section, up to the first DT_NULL."""
        segment = self.segment(elf.PT_DYNAMIC)
        if segment is None:
            return []
        slot_count = segment.size // elf.DYNAMIC_ENTRY_SIZE
        slots = self.source.table(elf.DYNAMIC_ENTRY, self.file_offset(segment.address), slot_count, "dynamic section")
        for index, (tag, _) in enumerate(slots):
            if tag == elf.DT_NULL:
                return slots[:index]
        return slots

    @cached_property
    def tags(self) -> dict[int, int]:
        """Return the value of each dynamic tag. If a tag is repeated, its last value counts."""
        return dict(self.dynamic)

    def needed(self) -> tuple[str, ...]:
        """Return the libraries that DT_NEEDED names, in order."""
        return tuple(self.string(value) for tag, value in self.dynamic if tag == elf.DT_NEEDED)

    @cached_property
    def strings(self) -> bytes:
        """Return the dynamic string table."""
        if elf.DT_STRTAB not in self.tags or elf.DT_STRSZ not in self.tags:
            raise DamagedBinaryError("its dynamic section names no string table")
        return self.source.read(self.table_offset(elf.DT_STRTAB), self.tags[elf.DT_STRSZ], "string table")

    def string(self, offset: int) -> str:
        """Return the string at an offset in the dynamic string table."""
        text = string_at(self.strings, offset)
        self.charge(len(text))
        return text

    def charge(self, size: int) -> None:
        """Count bytes of text that were copied out of the file, and raise if they far exceed the string table.

        Entries may share a name's bytes, so a small file whose entries all name one huge string would fill the memory.
        """
        self._text_charged += size
        if self._text_charged > _COPIES_OF_STRINGS * (len(self.strings) + _SPARE_TEXT_BYTES):
            raise DamagedBinaryError("its tables name far more text than it holds")

    @cached_property
    def symbols(self) -> list[tuple[int, int, int]]:
        """Return st_name, st_info and st_shndx of each dynamic symbol. They are plain tuples, for speed."""
        if elf.DT_SYMTAB not in self.tags:
            return []
        return self.source.table(_SYMBOL, self.table_offset(elf.DT_SYMTAB), self._symbol_count(), "symbol table")

    def _symbol_count(self) -> int:
        """Work out the length of the symbol table, which no dynamic tag states."""
        if elf.DT_HASH in self.tags:
            _, chain_count = self.source.unpack("<II", self.table_offset(elf.DT_HASH), "hash table")
            return int(chain_count)
        if elf.DT_GNU_HASH in self.tags:
            return self._symbol_count_by_gnu_hash()
        return self._symbol_count_by_relocations()

    def _symbol_count_by_gnu_hash(self) -> int:
        """Follow the last chain of the hash table to its end, which is the last symbol."""
        header_offset = self.table_offset(elf.DT_GNU_HASH)
        bucket_count, first_hashed, bloom_word_count, _ = self.source.unpack("<IIII", header_offset, "hash table")
        buckets_offset = header_offset + _GNU_HASH_HEADER_SIZE + _BLOOM_WORD_SIZE * bloom_word_count
        buckets = self.source.table("<I", buckets_offset, bucket_count, "hash table")
        symbol_number: int = max(buckets, default=(0,))[0]
        if symbol_number < max(first_hashed, 1):  # nothing is exported, and then the table does not count the imports
            return max(int(first_hashed), self._symbol_count_by_relocations())
        chains_offset = buckets_offset + _HASH_WORD_SIZE * bucket_count
        while True:
            word_offset = chains_offset + _HASH_WORD_SIZE * (symbol_number - first_hashed)
            (hash_word,) = self.source.unpack("<I", word_offset, "hash table")
            if hash_word & _END_OF_CHAIN:
                return symbol_number + 1
            symbol_number += 1

    def _symbol_count_by_relocations(self) -> int:
        """Count up to the last symbol that a relocation refers to."""
        return max(self.relocated_symbols, default=0) + 1

    @cached_property
    def relocated_symbols(self) -> set[int]:
        """Return the number of each symbol that a relocation refers to. ld.so looks up no other."""
        numbers: set[int] = set()
        for table_tag, size_tag in ((elf.DT_RELA, elf.DT_RELASZ), (elf.DT_JMPREL, elf.DT_PLTRELSZ)):
            count = self.tags.get(size_tag, 0) // elf.RELOCATION_SIZE
            # Relative relocations come first, name no symbol, and are by far the most.
            first = self.tags.get(elf.DT_RELACOUNT, 0) if table_tag == elf.DT_RELA else 0
            if count <= first or table_tag not in self.tags:
                continue
            start = self.table_offset(table_tag) + first * elf.RELOCATION_SIZE
            table = self.source.read(start, (count - first) * elf.RELOCATION_SIZE, "relocations")
            words = memoryview(table).cast("I")
            numbers.update(words[_SYMBOL_WORD_OF_RELOCATION::_WORDS_IN_RELOCATION])
        return numbers

    def version_requirements(self) -> Iterator[VersionRequirement]:
        """Yield each version in DT_VERNEED."""
        what = "version requirement"
        for record_offset in self._linked_records(elf.DT_VERNEED, _VN_NEXT_OFFSET):
            count, library_name, distance_to_first = self.source.unpack(_VERNEED, record_offset, what)
            entry_offset = record_offset + distance_to_first
            for _ in range(count):
                self.charge(_VERSION_ENTRY_CHARGE)
                flags, number, version_name, distance_to_next = self.source.unpack(_VERNAUX, entry_offset, what)
                is_weak = bool(flags & elf.VER_FLG_WEAK)
                yield VersionRequirement(
                    record_offset, library_name, version_name, number & elf.VERSYM_VERSION, is_weak
                )
                if not distance_to_next:
                    break
                entry_offset += distance_to_next

    def version_definitions(self) -> Iterator[VersionDefinition]:
        """Yield each version in DT_VERDEF."""
        what = "version definition"
        for record_offset in self._linked_records(elf.DT_VERDEF, _VD_NEXT_OFFSET):
            flags, number, name_count, distance_to_next = self.source.unpack(_VERDEF, record_offset, what)
            names: list[int] = []
            entry_offset = record_offset
            while distance_to_next and len(names) < max(name_count, 1):
                self.charge(_VERSION_ENTRY_CHARGE)
                entry_offset += distance_to_next
                name, distance_to_next = self.source.unpack(_VERDAUX, entry_offset, what)
                names.append(name)
            if not names:
                raise DamagedBinaryError("a version definition has no name")
            yield VersionDefinition(number & elf.VERSYM_VERSION, bool(flags & elf.VER_FLG_BASE), names)

    def _linked_records(self, tag: int, next_field_offset: int) -> Iterator[int]:
        """Yield the file offset of each record in a version table. Each record holds the distance to the next."""
        if tag not in self.tags:
            return
        record_offset = self.table_offset(tag)
        for _ in range(_MOST_VERSIONS):
            yield record_offset
            (distance_to_next,) = self.source.unpack("<I", record_offset + next_field_offset, "version table")
            if not distance_to_next:
                return
            record_offset += distance_to_next
        raise DamagedBinaryError("its version table has no end")
