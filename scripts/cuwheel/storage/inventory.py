"""Tell whether a folder in the cache has lost files, or parts of them. The launcher uses this too."""

import json
import os
from pathlib import Path

NAME = "cuwheel-inventory.json"
_EDITED = (".h", ".hpp", ".cuh", ".profile")  # people patch these on purpose, so any size but none will do


def record(folder: Path) -> None:
    sizes = {}
    for parent, children, names in os.walk(folder):
        children[:] = sorted(child for child in children if child != "__pycache__")
        for path in (os.path.join(parent, name) for name in sorted(names) if name != NAME):
            sizes[os.path.relpath(path, folder).replace(os.sep, "/")] = os.lstat(path).st_size
    (folder / NAME).write_text(json.dumps(sizes), "utf-8")


def is_whole(folder: Path, unrecorded: bool = True) -> bool:
    """`unrecorded` is the answer for a folder with no inventory, as earlier releases made them."""
    if not os.path.exists(folder / NAME):
        return unrecorded
    try:
        sizes, top = json.loads((folder / NAME).read_bytes()), f"{folder}{os.sep}"
        found = ((name, size, os.lstat(top + name.replace("/", os.sep)).st_size) for name, size in sizes.items())
        return all(now == size or (now and name.endswith(_EDITED)) for name, size, now in found)
    except (OSError, ValueError, AttributeError):
        return False
