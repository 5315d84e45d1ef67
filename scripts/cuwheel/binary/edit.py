"""Edit an ELF or PE file and prove the result, or fail."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cuwheel.binary import inplace, isolated, verify, verify_pe
from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary
from cuwheel.binary.layout import SHT_NOBITS, Layout
from cuwheel.binary.source import DamagedError, Source
from cuwheel.errors import InputError, StepError
from cuwheel.storage.files import rename

_GRAIN, _MOST_ALIGNMENT = 1 << 16, 1 << 26


class Difference(NamedTuple):
    """How the new file relates to the old: outside `ranges`, it has the old bytes, `shift` further on."""

    ranges: list[tuple[int, int]]
    shift: int = 0


def edit(path: Path, before: Binary, change: Change, name: str) -> Difference:
    """Change a scratch copy of the binary `name`."""
    try:
        if before.defects:
            raise DamagedError(before.defects[0])
        difference, problems = (_edit_pe if before.format == "pe" else _edit_elf)(path, before, change)
        if problems:
            raise DamagedError(f"after the edit, {problems[0]}")
    except DamagedError as error:
        raise StepError(f"{name} cannot be edited safely, so nothing was written: {error}") from None
    return difference


def refuse_signed(binaries: Mapping[str, Binary], changes: Mapping[str, Change], drop_signature: bool) -> None:
    """`edit` takes a signature away, so this comes first."""
    for name, change in changes.items() if not drop_signature else ():
        if binaries[name].signed and not change.applied(binaries[name]).signed:
            raise InputError(
                f"{name} is signed, and an edit would void that; give --drop-signature, then sign it again"
            )


def _edit_elf(path: Path, before: Binary, change: Change) -> tuple[Difference, list[str]]:
    with path.open("rb") as stream:
        if oddity := next(_oddities(Layout(Source(stream))), None):
            raise DamagedError(oddity)
    unchanged = verify.snapshot(path)
    return _apply(path, change), verify.problems(path, unchanged, change.applied(before))


def _oddities(layout: Layout) -> Iterator[str]:
    """Fields that ld.so never reads, and that LIEF and pyelftools believe."""
    size = layout.source.size
    for segment in layout.segments:
        if segment.offset + segment.size > size or segment.align > _MOST_ALIGNMENT:
            yield f"its segment at {segment.address:#x} has an impossible place or alignment"
    for name, section in layout.sections:
        if (section.type != SHT_NOBITS and section.offset + section.size > size) or section.align > _MOST_ALIGNMENT:
            yield f"its section {name!r} has an impossible place or alignment"


def _edit_pe(path: Path, before: Binary, change: Change) -> tuple[Difference, list[str]]:
    with path.open("rb") as old:
        if oddity := next(verify_pe.oddities(old), None):
            raise DamagedError(oddity)
    edited = path.with_name(f"{path.name}.edited")
    isolated.call("reimport", path, edited, change.spelt_for(before))
    with path.open("rb") as old, edited.open("rb") as new:
        problems = list(verify_pe.problems(old, new, change.spelt_for(before), change.applied(before)))
        difference = _differing(old, new, verify_pe.shift(old, new))
    rename(edited, path)
    return difference, problems


def _apply(path: Path, change: Change) -> Difference:
    with path.open("r+b") as stream:
        patches = inplace.patches(Layout(Source(stream)), change)
        for offset, data in patches or ():
            stream.seek(offset)
            stream.write(data)
    if patches is not None:
        return Difference(sorted((offset, offset + len(data)) for offset, data in patches))
    grown = path.with_name(f"{path.name}.grown")
    isolated.call("relink", path, grown, change)
    difference = _compare(path, grown)
    rename(grown, path)
    return difference


def _compare(original: Path, grown: Path) -> Difference:
    """LIEF makes room at the front, so most of a big file only moves."""
    with original.open("rb") as old, grown.open("rb") as new:
        before, after = Layout(Source(old)), Layout(Source(new))
        first, second = (max(layout.segments, key=lambda segment: segment.size) for layout in (before, after))
        return _differing(old, new, max(second.offset - first.offset, 0))


def _differing(old: BinaryIO, new: BinaryIO, shift: int) -> Difference:
    size = new.seek(0, os.SEEK_END)
    old.seek(0)
    new.seek(shift)
    ranges = [(at, at + _GRAIN) for at in range(shift, size, _GRAIN) if old.read(_GRAIN) != new.read(_GRAIN)]
    return Difference(sorted([(0, shift + 1), *ranges, (size - 1, size)]), shift)
