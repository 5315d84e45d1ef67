"""Empty the debug sections of an ELF file where they lie, so that no address or offset moves.

Their bytes become zeros, which take almost no room in a zip, and their headers say that they have no content.
"""

import struct
from typing import BinaryIO

from cuwheel.binary.elf import constants as elf
from cuwheel.binary.elf.layout import ElfLayout, Section
from cuwheel.binary.source import ByteSource

_PREFIXES = (".debug_", ".zdebug_", ".rela.debug_")
_SHT_NOBITS = 8
_SHF_ALLOC = 2  # the section is loaded
_ZEROS = bytes(1 << 20)


def find(source: ByteSource) -> dict[int, Section]:
    """Return the debug sections that have content and are no part of a segment, by the offset of their header."""
    layout = ElfLayout(source)
    found = {}
    for number, (name, section) in enumerate(layout.sections):
        if not name.startswith(_PREFIXES) or section.type == _SHT_NOBITS or section.flags & _SHF_ALLOC:
            continue
        end = section.offset + section.size
        is_mapped = any(section.offset < part.offset + part.size and part.offset < end for part in layout.segments)
        if end <= source.size and not is_mapped:
            found[layout.section_table_offset + number * elf.SECTION_HEADER_SIZE] = section
    return found


def empty(sections: dict[int, Section], copy: BinaryIO) -> None:
    """Empty the sections that `find` returned, in a copy of their file."""
    for header_offset, section in sections.items():
        end = copy.seek(section.offset) + section.size
        while copy.tell() < end:
            copy.write(_ZEROS[: end - copy.tell()])
        copy.seek(header_offset)
        emptied = section._replace(type=_SHT_NOBITS, flags=0, size=0, link=0, info=0)
        copy.write(struct.pack(elf.SECTION_HEADER, *emptied))
