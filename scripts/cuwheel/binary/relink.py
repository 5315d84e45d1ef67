"""Make a change with LIEF, which can grow the file."""

from pathlib import Path

import lief

from cuwheel.binary.change import Change
from cuwheel.binary.source import DamagedError
from cuwheel.binary.tidy import tidy

_TAG = lief.ELF.DynamicEntry.TAG


def relink(source: Path, destination: Path, change: Change) -> None:
    lief.logging.disable()
    binary = lief.ELF.parse(str(source))  # with a parser option off, LIEF writes a broken file and no error
    if binary is None:
        raise DamagedError("LIEF cannot read it")
    _set_needs(binary, change)
    if change.search_path is not None:
        binary.remove(_TAG.RPATH)
        binary.remove(_TAG.RUNPATH)
        if change.search_path:
            kind = lief.ELF.DynamicEntryRunPath if change.runpath else lief.ELF.DynamicEntryRpath
            binary.add(kind(":".join(change.search_path)))
    if change.clear_stack:
        _clear_stack(binary)
    binary.write(str(destination))
    tidy(source, destination)


def _set_needs(binary: lief.ELF.Binary, change: Change) -> None:
    """A version requirement on a library that is not needed makes ld.so abort, so the two change together."""
    for name in change.remove:
        binary.remove_version_requirement(name)
    for requirement in binary.symbols_version_requirement:
        requirement.name = change.rename.get(requirement.name, requirement.name)
    before = tuple(map(str, binary.libraries))
    binary.remove(_TAG.NEEDED)
    for name in reversed(change.needs(before)):  # each goes to the front
        binary.add_library(name)


def _clear_stack(binary: lief.ELF.Binary) -> None:
    """A file that lacks the header gives up its PT_NOTE for it, which no loader reads. Otherwise one is added."""
    kind, flags = lief.ELF.Segment.TYPE, lief.ELF.Segment.FLAGS
    stack = binary.get(kind.GNU_STACK)
    if stack is None:
        template = lief.ELF.Segment()
        template.type = kind.NOTE
        stack = binary.get(kind.NOTE) or binary.add(template)
        if stack is None:
            raise DamagedError("LIEF cannot add a segment to it")
        stack.type = kind.GNU_STACK
    stack.flags = flags.R | flags.W
