"""Keep zig's cache sound. It holds the stubs of glibc and the start-up code that zig links into a wrapper.

zig checks the sources of those files and never the files themselves. A damaged one would stop every later `wrap`, or
end up in the user's wheel. They are small, so their hashes are recorded after each use and compared before the next.

zig serves as a C compiler here. A wrapper is the small library that `cuwheel wrap` adds to a wheel, which opens CUDA's
libraries at run time.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from cuwheel.storage.cache import Cache
from cuwheel.storage.files import atomic_write, remove_tree
from cuwheel.storage.locks import hold_lock
from cuwheel.util.process import ProcessResult

_HASHES_FILE = "cuwheel-hashes.json"
_OUTPUTS_FOLDER = "o"  # zig's name for the folder of what it has compiled


def folder_in(cache: Cache) -> Path:
    """Return the folder of zig's cache."""
    return cache.root / "zig"


def run_with_sound_cache(cache: Cache, run_zig: Callable[[], ProcessResult]) -> ProcessResult:
    """Return the result of `run_zig`. Empty the cache first if it is damaged, and try so once more if zig fails."""
    folder = folder_in(cache)
    with hold_lock(folder / "cuwheel.lock"):
        if not _is_intact(folder):
            _empty(folder)
        was_empty = not (folder / _OUTPUTS_FOLDER).exists()
        finished = run_zig()
        if finished.code and not was_empty:
            _empty(folder)
            finished = run_zig()
        with atomic_write(folder / _HASHES_FILE) as stream:
            stream.write(json.dumps(_hash_outputs(folder)).encode())
        return finished


def _is_intact(folder: Path) -> bool:
    """Return whether each recorded file has its hash. An earlier release recorded none."""
    if not (folder / _HASHES_FILE).exists():
        return True
    with contextlib.suppress(OSError, ValueError, AttributeError):
        return bool(json.loads((folder / _HASHES_FILE).read_bytes()).items() <= _hash_outputs(folder).items())
    return False


def _hash_outputs(folder: Path) -> dict[str, str]:
    files = filter(Path.is_file, (folder / _OUTPUTS_FOLDER).rglob("*"))
    return {file.relative_to(folder).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def _empty(folder: Path) -> None:
    for child in filter(Path.is_dir, folder.iterdir()):
        remove_tree(child)
    (folder / _HASHES_FILE).unlink(missing_ok=True)
