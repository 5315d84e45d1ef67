"""Files that appear whole or not at all, and locks between processes. The launcher uses this too."""

import contextlib
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_PATIENCE = 5 if sys.platform == "win32" else 0  # seconds for a virus scanner or another job to close a file


def long(path: Path) -> Path:
    """The form in which Windows takes a path of 260 characters or more. Other programs may not understand it."""
    if sys.platform == "win32" and not (text := os.path.abspath(path)).startswith(("\\\\?\\", "\\\\.\\")):
        return Path(f"\\\\?\\UNC{text[1:]}" if text.startswith("\\\\") else f"\\\\?\\{text}")
    return path


def rename(source: Path, destination: Path) -> None:
    """As os.replace. Windows refuses that while either file, or any in a folder, is open."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return os.replace(long(source), long(destination))
        except PermissionError as error:
            if not _PATIENCE:
                raise
            if time.monotonic() > deadline or destination.is_dir():
                reason = "another program has it open, or it may not be changed"
                raise PermissionError(error.errno, reason, str(destination)) from None
        time.sleep(0.05)


def remove_tree(folder: Path) -> None:
    """As much of it as can be removed. Windows keeps a file that is in use, and one that is read-only until told."""
    shutil.rmtree(folder := long(folder), ignore_errors=True)
    for parent, children, names in () if folder.is_symlink() else os.walk(folder):
        for path in (Path(parent, name) for name in (names if sys.platform == "win32" else children)):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write `path` under no name, or a hidden one, and give it its name only on success."""
    long(path.parent).mkdir(parents=True, exist_ok=True)
    partial = long(path).with_name(f".{secrets.token_hex(8)}.partial")
    nameless = _open_nameless(path.parent)
    try:
        with nameless or partial.open("x+b") as stream:
            yield stream
            stream.flush()
            if nameless:
                _give_name(stream, partial)
        rename(partial, path)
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
    """Hold a lock on `path`. The system releases it if the process dies."""
    long(path.parent).mkdir(parents=True, exist_ok=True)
    with long(path).open("ab") as stream, _lock(stream, shared, wait=True):
        yield


@contextlib.contextmanager
def try_locked(path: Path) -> Iterator[bool]:
    """The same, exclusive and without waiting. It gives False if another process has the lock."""
    with long(path).open("ab") as stream, _lock(stream, shared=False, wait=False) as held:
        yield held


@contextlib.contextmanager
def _lock(stream: BinaryIO, shared: bool, wait: bool) -> Iterator[bool]:
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        at_once, exclusive, taken = 1, 2, 33
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        handle, start = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno())), ctypes.create_string_buffer(32)
        while not (held := kernel.LockFileEx(handle, at_once | (0 if shared else exclusive), 0, 1, 0, start)):
            if ctypes.get_last_error() != taken:
                raise ctypes.WinError(ctypes.get_last_error())
            if not wait:
                break
            time.sleep(0.05)  # a call that waits would not heed Ctrl-C
        try:
            yield bool(held)
        finally:
            kernel.UnlockFileEx(handle, 0, 1, 0, start)  # closing the file does so only in Windows' own time
    else:
        import fcntl

        try:
            fcntl.flock(stream, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield False
        else:
            yield True
