"""The part of the cache in which ccache keeps compiled objects, and how it is kept small.

ccache renews a file's date each time that it uses the file, and takes a missing one for a miss. So any may be deleted,
even while a build runs. ccache's own cleaning is not used, since it looks at only a 256th of the files at a time.

scripts/job_preparation.py uses this before any dependency is installed, so it imports only the standard library.
"""

import contextlib
from pathlib import Path
from typing import NamedTuple

FOLDER_NAME = "compiled"
_STORED_FILES = "[0-9a-f]/**/" + "[0-9a-f]" * 32 + "*"  # each is named after its hash, unlike locks and counters


class StoredFile(NamedTuple):
    """A compiled object, or ccache's list of its headers."""

    last_use: float  # in seconds since 1970
    size: int
    path: Path


def list_stored(folder: Path) -> list[StoredFile]:
    """Return the files, with the one that was used last first."""
    files = []
    for path in folder.glob(_STORED_FILES):
        with contextlib.suppress(OSError):  # another build has just removed it
            status = path.stat()
            files.append(StoredFile(status.st_mtime, status.st_size, path))
    return sorted(files, reverse=True)


def count_bytes_used(folder: Path, *, since: float) -> int:
    """Return the size of the files that builds have stored or used since a time, in seconds since 1970."""
    return sum(file.size for file in list_stored(folder) if file.last_use >= since)


def trim_to_size(folder: Path, *, max_bytes: int) -> None:
    """Remove the files that were used longest ago, until the rest fit."""
    total = 0
    for file in list_stored(folder):
        total += file.size
        if total > max_bytes:
            file.path.unlink(missing_ok=True)


def remove_unused(folder: Path, *, since: float) -> None:
    """Remove the files that no build has used since a time, in seconds since 1970."""
    for file in list_stored(folder):
        if file.last_use < since:
            file.path.unlink(missing_ok=True)
