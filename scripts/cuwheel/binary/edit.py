"""Edit an ELF file and prove the result, or fail."""

import os
from pathlib import Path

from cuwheel.binary import inplace, verify
from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary
from cuwheel.binary.layout import Layout
from cuwheel.binary.source import DamagedError, Source
from cuwheel.errors import StepError


def edit(path: Path, before: Binary, change: Change, name: str) -> list[tuple[int, int]] | None:
    """Change a scratch copy of the binary `name`. Returns the byte ranges that changed, or None if content moved."""
    try:
        if before.defects:
            raise DamagedError(before.defects[0])
        unchanged = verify.snapshot(path)
        ranges = _apply(path, change)
        if problems := verify.problems(path, unchanged, change.applied(before)):
            raise DamagedError(f"after the edit, {problems[0]}")
    except DamagedError as error:
        raise StepError(f"{name} cannot be edited safely, so nothing was written: {error}") from None
    return ranges


def _apply(path: Path, change: Change) -> list[tuple[int, int]] | None:
    with path.open("r+b") as stream:
        patches = inplace.patches(Layout(Source(stream)), change)
        for offset, data in patches or ():
            stream.seek(offset)
            stream.write(data)
    if patches is not None:
        return sorted((offset, offset + len(data)) for offset, data in patches)
    from cuwheel.binary.relink import relink

    grown = path.with_name(f"{path.name}.grown")
    relink(path, grown, change)
    os.replace(grown, path)
    return None
