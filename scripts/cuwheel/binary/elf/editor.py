"""Edit an ELF file: in place if it has room for the change, and otherwise with LIEF, which can grow it.

LIEF is a third-party library that rewrites binaries. A `Change` says what to alter of the needed libraries, the search
path and the stack. A `FileDifference` lists the ranges of bytes that the edit changed.
"""

from collections.abc import Iterator
from pathlib import Path

from cuwheel.binary import difference, lief_worker
from cuwheel.binary.change import Change
from cuwheel.binary.difference import FileDifference
from cuwheel.binary.elf import demands, in_place, verify
from cuwheel.binary.elf.constants import PT_TLS, SHT_NOBITS
from cuwheel.binary.elf.layout import ElfLayout
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.binary.source import ByteSource, DamagedBinaryError
from cuwheel.storage.files import rename

# A segment or section that asks for more is taken to be damaged.
_LARGEST_ALIGNMENT = 1 << 26


def edit(path: Path, before: Binary, change: Change) -> tuple[FileDifference, list[str]]:
    """Edit the file that `before` describes. Return which bytes changed, and the problems that verifying found."""
    with path.open("rb") as stream:
        anomaly = next(_header_anomalies(ElfLayout(ByteSource(stream))), None)
    if anomaly:
        raise DamagedBinaryError(anomaly)
    # Record the code, data, symbols and relocations, which the edit must not change.
    snapshot = verify.take_snapshot(path)
    changed_bytes = _edit_in_place(path, change)
    if changed_bytes is None:
        changed_bytes = _edit_with_lief(path, change)
    return changed_bytes, verify.find_problems(path, snapshot, expected=change.apply_to(before))


def _header_anomalies(layout: ElfLayout) -> Iterator[str]:
    """Yield the impossible values in fields that ld.so never reads, but that LIEF and pyelftools rely on."""
    file_size = layout.source.size
    for segment in layout.segments:
        is_empty_tls = segment.type == PT_TLS and not segment.size  # it has only zeroed variables, and may be anywhere
        is_past_the_end = not is_empty_tls and segment.offset + segment.size > file_size
        if is_past_the_end or segment.alignment > _LARGEST_ALIGNMENT:
            yield f"its segment at {segment.address:#x} has an impossible place or alignment"
    for name, section in layout.sections:
        is_past_the_end = section.type != SHT_NOBITS and section.offset + section.size > file_size
        if is_past_the_end or section.alignment > _LARGEST_ALIGNMENT:
            yield f"its section {name!r} has an impossible place or alignment"


def _edit_in_place(path: Path, change: Change) -> FileDifference | None:
    """Overwrite the bytes that must change. If there is no room, leave the file alone and return None."""
    with path.open("r+b") as stream:
        patches = in_place.plan_patches(ElfLayout(ByteSource(stream)), change)
        if patches is None:
            return None
        for offset, data in patches:
            stream.seek(offset)
            stream.write(data)
    return FileDifference(sorted((offset, offset + len(data)) for offset, data in patches))


def _edit_with_lief(path: Path, change: Change) -> FileDifference:
    """Replace the file by LIEF's copy. LIEF makes room at the front, so most of a big file only moves."""
    grown_path = path.with_name(f"{path.name}.grown")
    lief_worker.write_edited(BinaryFormat.ELF, path, grown_path, change)
    with path.open("rb") as original, grown_path.open("rb") as grown:
        old_layout = ElfLayout(ByteSource(original))
        new_layout = ElfLayout(ByteSource(grown))
        old_offset = _offset_of_largest_segment(old_layout)
        new_offset = _offset_of_largest_segment(new_layout)
        if demands.is_for_large_pages(old_layout) and not demands.is_for_large_pages(new_layout):
            raise DamagedBinaryError("after the edit, it would not load with 64 KB pages")
        changed_bytes = difference.compare_files(original, grown, shift=max(new_offset - old_offset, 0))
    rename(grown_path, path)
    return changed_bytes


def _offset_of_largest_segment(layout: ElfLayout) -> int:
    return max(layout.segments, key=lambda segment: segment.size).offset
