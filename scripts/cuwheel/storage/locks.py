"""Shared and exclusive locks on a file, between processes. The system releases a lock if its process dies.

`files.long_path` spells a path so that Windows accepts it at 260 characters or more.
"""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from cuwheel.storage import files


@contextlib.contextmanager
def hold_lock(path: Path, shared: bool = False) -> Iterator[None]:
    """Wait for a lock on `path`, and hold it."""
    files.long_path(path.parent).mkdir(parents=True, exist_ok=True)
    with files.long_path(path).open("ab") as stream, _lock(stream, shared, wait=True):
        yield


@contextlib.contextmanager
def shared_if_possible(path: Path) -> Iterator[None]:
    """Wait for a shared lock on `path`, and hold it. Go on without one if the folder is read-only or has no locks."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            held.enter_context(hold_lock(path, shared=True))
        yield


@contextlib.contextmanager
def locked_with_temporary_file(path: Path) -> Iterator[None]:
    """Wait for an exclusive lock on `path`, hold it, and then remove the file. This is for a folder of the user's.

    On Windows the file stays, since an open file cannot be removed there.
    """
    path = files.long_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("ab") as stream, _lock(stream, shared=False, wait=True):
            if _is_still_at(path, stream):  # otherwise the last holder has removed this file, and there is a new one
                try:
                    yield
                finally:
                    with contextlib.suppress(PermissionError):
                        path.unlink()
                return


def _is_still_at(path: Path, stream: BinaryIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(stream.fileno()))
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def try_hold_lock(path: Path) -> Iterator[bool]:
    """Hold an exclusive lock on `path` and yield True, or yield False at once if another process has a lock."""
    with files.long_path(path).open("ab") as stream, _lock(stream, shared=False, wait=False) as is_held:
        yield is_held


if sys.platform == "win32":
    import ctypes
    import msvcrt

    _LOCKFILE_FAIL_IMMEDIATELY = 1
    _LOCKFILE_EXCLUSIVE_LOCK = 2
    _ERROR_LOCK_VIOLATION = 33

    @contextlib.contextmanager
    def _lock(stream: BinaryIO, shared: bool, wait: bool) -> Iterator[bool]:
        """Lock the file's first byte, and yield whether that was granted."""
        kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
        overlapped = ctypes.create_string_buffer(32)  # an OVERLAPPED struct of zeros, for the offset 0
        flags = _LOCKFILE_FAIL_IMMEDIATELY  # a call that waits would not heed Ctrl-C, so it is polled
        if not shared:
            flags |= _LOCKFILE_EXCLUSIVE_LOCK
        while not kernel32.LockFileEx(handle, flags, 0, 1, 0, overlapped):
            if ctypes.get_last_error() != _ERROR_LOCK_VIOLATION:
                raise ctypes.WinError(ctypes.get_last_error())
            if not wait:
                yield False
                return
            time.sleep(0.05)
        try:
            yield True
        finally:
            kernel32.UnlockFileEx(handle, 0, 1, 0, overlapped)  # closing the file may unlock it only later

else:
    import fcntl

    @contextlib.contextmanager
    def _lock(stream: BinaryIO, shared: bool, wait: bool) -> Iterator[bool]:
        """Lock the file until it is closed, and yield whether that was granted."""
        flags = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        if not wait:
            flags |= fcntl.LOCK_NB
        try:
            fcntl.flock(stream, flags)
        except BlockingIOError:
            yield False
        else:
            yield True
