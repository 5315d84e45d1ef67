"""Make a change without moving a byte, where the file has room for it.

Linkers leave spare DT_NULL slots, and a search path or a name that goes frees its place in the string table.
"""

import os
import struct

from cuwheel.binary import layout as elf
from cuwheel.binary.change import Change
from cuwheel.binary.layout import Layout

Patches = list[tuple[int, bytes]]  # file offset, new bytes
_PATHS = (elf.DT_RPATH, elf.DT_RUNPATH)
# Other entries whose value is a string: SONAME, CONFIG, DEPAUDIT, AUDIT, AUXILIARY and FILTER.
_OTHER_STRINGS = (elf.DT_SONAME, 0x6FFFFEFA, 0x6FFFFEFB, 0x6FFFFEFC, 0x7FFFFFFD, 0x7FFFFFFF)


class _NoRoomError(Exception):
    pass


def patches(layout: Layout, change: Change) -> Patches | None:
    """The bytes to overwrite, or None if the file has to grow."""
    try:
        found = [*_stack(layout, change), *_dynamic(layout, change)]
    except _NoRoomError:
        return None
    return [(at, data) for at, data in found if layout.source.read(at, len(data), "edit") != data]


def _stack(layout: Layout, change: Change) -> Patches:
    if not change.clear_stack:
        return []
    stack = layout.segment(elf.PT_GNU_STACK)
    if stack is None:
        raise _NoRoomError
    at = layout.segments_at + layout.segments.index(stack) * elf.SEGMENT_SIZE + 4
    return [(at, struct.pack("<I", stack.flags & ~elf.PF_X))]


def _dynamic(layout: Layout, change: Change) -> Patches:
    requirements = {need.record: layout.string(need.library) for need in layout.requirements()}
    if set(change.remove) & set(requirements.values()):
        raise _NoRoomError  # the version table has to be rebuilt
    before = tuple(layout.string(value) for tag, value in layout.dynamic if tag == elf.DT_NEEDED)
    texts = [(elf.DT_NEEDED, name) for name in change.needs(before)]
    if change.search_path is None:
        texts += [(tag, layout.string(value)) for tag, value in layout.dynamic if tag in _PATHS]
    elif change.search_path:
        texts.append((elf.DT_RUNPATH if change.runpath else elf.DT_RPATH, ":".join(change.search_path)))
    requirements = {record: change.rename.get(name, name) for record, name in requirements.items()}
    strings = _Strings(layout, {*(text for _, text in texts), *requirements.values()})

    segment = layout.segment(elf.PT_DYNAMIC)
    assert segment is not None
    entries = _keeping_order(layout.dynamic, [(tag, strings.offsets[text]) for tag, text in texts])
    if (len(entries) + 1) * elf.DYNAMIC_SIZE > segment.size:
        raise _NoRoomError
    table = b"".join(struct.pack(elf.DYNAMIC, *entry) for entry in entries)
    size = (max(len(entries), len(layout.dynamic)) + 1) * elf.DYNAMIC_SIZE
    files = [(record + 4, struct.pack("<I", strings.offsets[name])) for record, name in requirements.items()]
    return [(layout.offset(segment.address), table.ljust(min(size, segment.size), b"\0")), *files, *strings.patches]


def _keeping_order(old: list[tuple[int, int]], new: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The new needs and paths in the slots of the old, so that an unchanged table stays the same bytes."""
    pending = {
        True: [entry for entry in new if entry[0] == elf.DT_NEEDED],
        False: [entry for entry in new if entry[0] in _PATHS],
    }
    entries = []
    for tag, value in old:
        if tag != elf.DT_NEEDED and tag not in _PATHS:
            entries.append((tag, value))
        elif pending[tag == elf.DT_NEEDED]:
            entries.append(pending[tag == elf.DT_NEEDED].pop(0))
    return [*entries, *pending[True], *pending[False]]


class _Strings:
    """Finds an offset for each wanted text, in the space of the texts that are no longer wanted."""

    def __init__(self, layout: Layout, wanted: set[str]) -> None:
        editable = {value for tag, value in layout.dynamic if tag == elf.DT_NEEDED or tag in _PATHS}
        editable |= {need.library for need in layout.requirements()}
        self.offsets = {text: at for at in sorted(editable) if (text := layout.string(at)) in wanted}
        base = layout.offset(layout.tags[elf.DT_STRTAB])
        free = {at: bytearray() for at in editable if layout.string(at) not in wanted}
        sizes = self._free_sizes(layout, list(free)) if free else {}
        for text in sorted(wanted - self.offsets.keys(), key=lambda text: (-len(text), text)):
            data = os.fsencode(text) + b"\0"
            at = next((at for at in sorted(free) if len(free[at]) + len(data) <= sizes[at]), None)
            if at is None:
                raise _NoRoomError
            self.offsets[text] = at + len(free[at])
            free[at] += data
        self.patches = [(base + at, bytes(data.ljust(sizes[at], b"\0"))) for at, data in sorted(free.items())]

    def _free_sizes(self, layout: Layout, starts: list[int]) -> dict[int, int]:
        """Linkers let names share their endings, so a string is free only up to where another begins."""
        used = {name for name, _, _ in layout.symbols} | set(self.offsets.values())
        used |= {value for tag, value in layout.dynamic if tag in _OTHER_STRINGS}
        used |= {need.version for need in layout.requirements()}
        used |= {name for _, _, names in layout.definitions() for name in names}
        sizes = {}
        for start in starts:
            first, end = layout.strings.rfind(b"\0", 0, start) + 1, layout.strings.find(b"\0", start) + 1
            taken = next((at for at in range(first, end) if at in used or (at in starts and at < start)), end)
            sizes[start] = max(taken - start, 0)
        return sizes
