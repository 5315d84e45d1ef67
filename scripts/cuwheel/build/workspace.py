"""Folders for a build whose paths are safe to put into a command line unquoted, as many build scripts do."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cuwheel.storage.cache import Cache
from cuwheel.storage.files import remove_tree


def is_plain(path: Path) -> bool:
    """Return whether a path has no space, comma, quote or other character that a shell or a linker flag splits at."""
    return re.fullmatch(r"[\w./+@~-]+", str(path), re.ASCII) is not None


@contextlib.contextmanager
def scratch_with_safe_path(cache: Cache) -> Iterator[Path]:
    """Yield a temporary folder in the cache. On Linux, if the cache's path is not plain, use the system's instead."""
    if sys.platform == "win32" or is_plain(cache.root):
        with cache.scratch() as folder:
            yield folder
        return
    folder = Path(tempfile.mkdtemp(prefix="cuwheel-"))
    try:
        yield folder
    finally:
        remove_tree(folder)
