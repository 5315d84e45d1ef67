"""Edit an ELF file and prove the result, or fail."""

import os
from pathlib import Path
from typing import NamedTuple

from cuwheel.binary import inplace, verify
from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary
from cuwheel.binary.layout import Layout
from cuwheel.binary.source import DamagedError, Source
from cuwheel.errors import StepError

_GRAIN = 1 << 16


class Difference(NamedTuple):
    """How the new file relates to the old: outside `ranges`, it has the old bytes, `shift` further on."""

    ranges: list[tuple[int, int]]
    shift: int = 0


def edit(path: Path, before: Binary, change: Change, name: str) -> Difference:
    """Change a scratch copy of the binary `name`."""
    try:
        if before.defects:
            raise DamagedError(before.defects[0])
        unchanged = verify.snapshot(path)
        difference = _apply(path, change)
        if problems := verify.problems(path, unchanged, change.applied(before)):
            raise DamagedError(f"after the edit, {problems[0]}")
    except DamagedError as error:
        raise StepError(f"{name} cannot be edited safely, so nothing was written: {error}") from None
    return difference


def _apply(path: Path, change: Change) -> Difference:
    with path.open("r+b") as stream:
        patches = inplace.patches(Layout(Source(stream)), change)
        for offset, data in patches or ():
            stream.seek(offset)
            stream.write(data)
    if patches is not None:
        return Difference(sorted((offset, offset + len(data)) for offset, data in patches))
    from cuwheel.binary.relink import relink

    grown = path.with_name(f"{path.name}.grown")
    relink(path, grown, change)
    difference = _compare(path, grown)
    os.replace(grown, path)
    return difference


def _compare(original: Path, grown: Path) -> Difference:
    """LIEF makes room at the front, so most of a big file only moves."""
    with original.open("rb") as old, grown.open("rb") as new:
        before, after = Layout(Source(old)), Layout(Source(new))
        first, second = (max(layout.segments, key=lambda segment: segment.size) for layout in (before, after))
        shift, size = max(second.offset - first.offset, 0), after.source.size
        old.seek(0)
        new.seek(shift)
        ranges = [(at, at + _GRAIN) for at in range(shift, size, _GRAIN) if old.read(_GRAIN) != new.read(_GRAIN)]
    return Difference(sorted([(0, shift + 1), *ranges, (size - 1, size)]), shift)
