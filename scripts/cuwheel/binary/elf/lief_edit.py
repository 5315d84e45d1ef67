"""Change an ELF file with LIEF, which can grow it. This runs in the process that `lief_worker` starts.

A `Change` says which needed libraries to add, rename or remove, what the search path becomes, and whether to clear the
executable stack. `lief_fixups` mends what LIEF writes wrongly.
"""

from pathlib import Path

import lief

from cuwheel.binary.change import Change
from cuwheel.binary.elf import constants, demands, lief_fixups
from cuwheel.binary.elf.layout import ElfLayout
from cuwheel.binary.source import ByteSource, DamagedBinaryError

_Tag = lief.ELF.DynamicEntry.TAG
_SegmentType = lief.ELF.Segment.TYPE
_SegmentFlags = lief.ELF.Segment.FLAGS
_TABLE_ALIGNMENT = 8


def write_edited(source: Path, destination: Path, change: Change) -> None:
    """Write a changed copy of `source` to `destination`."""
    lief.logging.disable()
    options = lief.ELF.ParserConfig()  # with any part of the parser off, LIEF writes a broken file and gives no error
    if _is_for_large_pages(source):
        options.page_size = constants.LARGE_PAGE_SIZE  # or a new segment would be mapped over the end of the data
    binary = lief.ELF.parse(str(source), options)
    if binary is None:
        raise DamagedBinaryError("LIEF cannot read it")
    _disarm_link_time_relocations(binary)
    _move_section_table_to_end(binary, source.stat().st_size)
    _set_needs(binary, change)
    if change.search_path is not None:
        _set_search_path(binary, change.search_path, as_runpath=change.runpath)
    if change.clear_stack:
        _clear_executable_stack(binary)
    binary.write(str(destination))
    lief_fixups.apply(source, destination)


def _is_for_large_pages(path: Path) -> bool:
    with path.open("rb") as stream:
        return demands.is_for_large_pages(ElfLayout(ByteSource(stream)))


def _disarm_link_time_relocations(binary: lief.ELF.Binary) -> None:
    """Keep LIEF from applying the relocations that `ld --emit-relocs` leaves in a file, which ld.so never reads.

    LIEF would add its shift at each one's place. For debug information that is no address, so it would hit the code.
    """
    for relocation in binary.relocations:
        if relocation.purpose == lief.ELF.Relocation.PURPOSE.NONE:
            relocation.type = lief.ELF.Relocation.TYPE.X86_64_NONE  # LIEF skips it for every CPU


def _move_section_table_to_end(binary: lief.ELF.Binary, file_size: int) -> None:
    """Put the section headers last. patchelf adds a segment behind them, into which LIEF would shift them."""
    table_offset = binary.header.section_header_offset
    if table_offset and any(segment.file_offset > table_offset for segment in binary.segments):
        binary.header.section_header_offset = file_size + -file_size % _TABLE_ALIGNMENT


def _set_needs(binary: lief.ELF.Binary, change: Change) -> None:
    """Change DT_NEEDED and the version requirements together.

    ld.so aborts if a version requirement names a library that is not in DT_NEEDED.
    """
    for library in change.remove:
        binary.remove_version_requirement(library)
    for requirement in binary.symbols_version_requirement:
        requirement.name = change.new_name(requirement.name)
    old_needs = tuple(str(library) for library in binary.libraries)
    binary.remove(_Tag.NEEDED)
    for library in reversed(change.new_needs(old_needs)):  # LIEF puts each at the front
        binary.add_library(library)


def _set_search_path(binary: lief.ELF.Binary, search_path: tuple[str, ...], as_runpath: bool) -> None:
    binary.remove(_Tag.RPATH)
    binary.remove(_Tag.RUNPATH)
    if not search_path:
        return
    text = ":".join(search_path)
    if as_runpath:
        binary.add(lief.ELF.DynamicEntryRunPath(text))
    else:
        binary.add(lief.ELF.DynamicEntryRpath(text))


def _clear_executable_stack(binary: lief.ELF.Binary) -> None:
    stack = binary.get(_SegmentType.GNU_STACK)
    if stack is None:
        stack = _spare_segment(binary)
        stack.type = _SegmentType.GNU_STACK
    stack.flags = _SegmentFlags.R | _SegmentFlags.W


def _spare_segment(binary: lief.ELF.Binary) -> lief.ELF.Segment:
    """Return a program header that can be reused: a PT_NOTE, which no loader reads, or else a new header."""
    note = binary.get(_SegmentType.NOTE)
    if note is not None:
        return note
    template = lief.ELF.Segment()
    template.type = _SegmentType.NOTE
    added = binary.add(template)
    if added is None:
        raise DamagedBinaryError("LIEF cannot add a segment to it")
    return added
