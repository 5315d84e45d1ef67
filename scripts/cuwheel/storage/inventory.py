"""Detect missing or truncated files in a cached folder, from an inventory of their sizes that is kept inside it.

scripts/launcher.py uses this before any dependency is installed, so it imports only the standard library.
"""

import json
import os
from pathlib import Path

FILENAME = "cuwheel-inventory.json"
_EDITABLE_SUFFIXES = (".h", ".hpp", ".cuh", ".profile")  # people patch these on purpose, so any size but 0 will do


def record(folder: Path) -> None:
    """Write the inventory of a folder into it."""
    sizes = {}
    for parent, folder_names, file_names in os.walk(folder):
        folder_names[:] = sorted(name for name in folder_names if name != "__pycache__")
        for name in sorted(file_names):
            if name != FILENAME:
                path = os.path.join(parent, name)
                sizes[os.path.relpath(path, folder).replace(os.sep, "/")] = os.lstat(path).st_size
    (folder / FILENAME).write_text(json.dumps(sizes), "utf-8")


def is_intact(folder: Path, unrecorded: bool = True) -> bool:
    """Return whether each file of the inventory is there with its size.

    `unrecorded` is the answer for a folder that has no inventory, such as one that an older cuwheel made.
    """
    if not os.path.exists(folder / FILENAME):
        return unrecorded
    prefix = f"{folder}{os.sep}"  # joining strings is much faster than joining paths, for thousands of files
    try:
        for name, recorded_size in json.loads((folder / FILENAME).read_bytes()).items():
            size = os.lstat(prefix + name.replace("/", os.sep)).st_size
            if size != recorded_size and not (size > 0 and name.endswith(_EDITABLE_SUFFIXES)):
                return False
    except (OSError, ValueError, AttributeError):
        return False
    return True
