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
def locked(path: Path, shared: bool = False) -> Iterator[None]:
    """Hold a lock on `path`. The system releases it if the process dies. Windows has no shared locks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        while not _acquire(stream, shared, wait=True):
            pass
        yield


@contextlib.contextmanager
def try_locked(path: Path) -> Iterator[bool]:
    """The same, exclusive and without waiting. It gives False if another process has the lock."""
    with path.open("ab") as stream:
        yield _acquire(stream, shared=False, wait=False)


def _acquire(stream: BinaryIO, shared: bool, wait: bool) -> bool:
    if sys.platform == "win32":
        import msvcrt

        with contextlib.suppress(OSError):  # LK_LOCK gives up after ten seconds
            if not shared:
                msvcrt.locking(stream.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
            return True
    else:
        import fcntl

        with contextlib.suppress(BlockingIOError):
            fcntl.flock(stream, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            return True
    return False
