"""Files that appear whole or not at all, and locks between processes."""

import contextlib
import os
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write `path` under no name, or a hidden one, and give it its name only on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    nameless = _open_nameless(path.parent)
    try:
        with nameless or partial.open("x+b") as stream:
            yield stream
            stream.flush()
            if nameless:
                _give_name(stream, partial)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file that the kernel removes even if the process is killed, where that can be had."""
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    return None


def _give_name(stream: BinaryIO, path: Path) -> None:
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(stream.fileno()), path, src_dir_fd=descriptors, follow_symlinks=True)
    finally:
        os.close(descriptors)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path`. The system releases it if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        if sys.platform == "win32":
            import msvcrt

            while True:  # LK_LOCK gives up after ten seconds
                with contextlib.suppress(OSError):
                    msvcrt.locking(stream.fileno(), msvcrt.LK_LOCK, 1)
                    break
        else:
            import fcntl

            fcntl.flock(stream, fcntl.LOCK_EX)
        yield
