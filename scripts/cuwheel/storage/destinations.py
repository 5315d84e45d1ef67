"""Refuse to write a file over one of a command's inputs, or over another of its outputs.

Paths are compared as the file system sees them, so a link or another letter case does not hide a clash.
"""

import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cuwheel.errors import InputError


class PlannedCopy(NamedTuple):
    """An input, and the file name that its changed copy is to have."""

    source: Path
    filename: str


def refuse_clashes(copies: Sequence[PlannedCopy], folder: Path) -> None:
    """Raise InputError unless every copy can be written into `folder` with no source and no other copy lost."""
    refuse_overwriting(copies, folder)
    for first, second in itertools.combinations(copies, 2):
        if _is_same_name(first.filename, second.filename, folder) and not first.source.samefile(second.source):
            raise InputError(
                f"{first.source} and {second.source} would both be written to {folder / first.filename};"
                " run the command once for each, with another folder for -o"
            )


def refuse_overwriting(copies: Sequence[PlannedCopy], folder: Path) -> None:
    """Raise InputError if `folder` is a file, or if a copy in it would take the place of any of the sources."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output folder {folder} is a file")
    sources_by_identity = {_identify(copy.source): copy.source for copy in copies}
    for copy in copies:
        destination = folder / copy.filename
        if destination.exists() and (source := sources_by_identity.get(_identify(destination))):
            raise InputError(f"{source} would be overwritten; give another folder with -o")


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths lead to one file, or would once it is written."""
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    real_first = os.path.realpath(first)
    return _is_same_name(real_first, os.path.realpath(second), Path(real_first).parent)


def _identify(path: Path) -> tuple[int, int]:
    """Return what is the same for all the names of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_same_name(first: str, second: str, folder: Path) -> bool:
    """Return whether the file system of a folder, which need not exist yet, takes two names for one.

    Those of Windows and macOS mostly ignore letter case. Only a trial can tell.
    """
    if first == second:
        return True
    if first.casefold() != second.casefold():
        return False
    nearest_existing = next(path for path in (folder, *folder.absolute().parents) if path.is_dir())
    with tempfile.NamedTemporaryFile(prefix=".case-", dir=nearest_existing) as trial:
        return (nearest_existing / Path(trial.name).name.upper()).exists()
