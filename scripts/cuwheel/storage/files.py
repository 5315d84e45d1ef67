"""Write, rename and remove files so that each is whole or absent, on Linux and on Windows.

scripts/launcher.py, which makes cuwheel's own environment, uses this before any dependency is installed. So it imports
only the standard library.
"""

import contextlib
import errno
import hashlib
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# How long to wait for a virus scanner or another job to close a file. Only Windows cannot rename an open file.
_RENAME_WAIT_SECONDS = 5 if sys.platform == "win32" else 0
_FEWEST_BRANCHES = 100  # a tree with fewer folders at every depth is removed by one thread
_REMOVING_THREADS = 8
_FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_EXTENDED_PREFIX = "\\\\?\\"
_DEVICE_PREFIX = "\\\\.\\"
_SHARE_PREFIX = "\\\\"


def long_path(path: Path) -> Path:
    """Return a path in the form that Windows takes at 260 characters or more. Other programs may not understand it."""
    if sys.platform == "win32":
        absolute = os.path.abspath(path)
        if absolute.startswith((_EXTENDED_PREFIX, _DEVICE_PREFIX)):
            return path
        if absolute.startswith(_SHARE_PREFIX):
            return Path(f"{_EXTENDED_PREFIX}UNC\\{absolute.removeprefix(_SHARE_PREFIX)}")
        return Path(_EXTENDED_PREFIX + absolute)
    return path


def sha256_of(path: Path) -> str:
    """Return the hash of a file's content, in hexadecimal."""
    digest = hashlib.sha256()
    with long_path(path).open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def rename(source: Path, destination: Path) -> None:
    """Rename as os.replace does. Retry for a while on Windows, which refuses while any affected file is open."""
    deadline = time.monotonic() + _RENAME_WAIT_SECONDS
    while True:
        try:
            os.replace(long_path(source), long_path(destination))
            return
        except PermissionError as error:
            if not _RENAME_WAIT_SECONDS:
                raise
            if time.monotonic() > deadline or destination.is_dir():
                reason = "another program has it open, or it may not be changed"
                raise PermissionError(error.errno, reason, str(destination)) from None
        time.sleep(0.05)


def remove_tree(folder: Path) -> None:
    """Remove as much of a folder as can be removed, read-only parts too. Windows keeps a file that is in use."""
    folder = long_path(folder)
    if sys.platform != "win32" and not folder.is_symlink():  # on Windows, a junction would pass for a subfolder
        _remove_branches_at_once(folder)
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.is_symlink():
        _make_removable(folder)
    shutil.rmtree(folder, ignore_errors=True)


def _remove_branches_at_once(folder: Path) -> None:
    """Remove most of a big tree on several threads, since removing each folder may wait for the disk."""
    branches = [str(folder)]
    while 0 < len(branches) < _FEWEST_BRANCHES:
        branches = [subfolder for branch in branches for subfolder in _list_subfolders(branch)]
    if not branches:
        return
    from concurrent.futures import ThreadPoolExecutor  # only now, as the launcher seldom needs it

    with contextlib.suppress(RuntimeError), ThreadPoolExecutor(_REMOVING_THREADS) as pool:  # Python may be exiting
        for branch in branches:
            pool.submit(shutil.rmtree, branch, ignore_errors=True)


def _list_subfolders(folder: str) -> list[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []


def _make_removable(folder: Path) -> None:
    """Give write permission to what blocks a removal: a read-only file on Windows, and a read-only folder elsewhere."""
    for parent, folder_names, file_names in os.walk(folder):
        blocking_names = file_names if sys.platform == "win32" else folder_names
        for name in blocking_names:
            path = Path(parent, name)
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)


@contextlib.contextmanager
def naming_full_disk(place: Path | str) -> Iterator[None]:
    """Add `place` to an error about a full disk that names no file. The system names none when a write fails."""
    try:
        yield
    except OSError as error:
        if error.errno in _FULL_DISK_ERRORS:
            error.filename = error.filename2 or error.filename or str(place)  # a copy names its destination second
        raise


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that has no name, or a hidden one. It becomes `path` only if the block ends without an error."""
    long_path(path.parent).mkdir(parents=True, exist_ok=True)
    hidden_path = long_path(path).with_name(f".{secrets.token_hex(8)}.partial")
    nameless_file = _open_nameless(path.parent)
    try:
        with naming_full_disk(path), nameless_file or hidden_path.open("x+b") as stream:
            yield stream
            stream.flush()
            if nameless_file:
                _link_nameless(stream, hidden_path)
        rename(hidden_path, path)
    finally:
        hidden_path.unlink(missing_ok=True)


def remove_unfinished_writes(folder: Path) -> None:
    """Remove the hidden files of any `atomic_write` in a folder that was killed. Nobody else may be writing there."""
    for path in long_path(folder).glob(f".{'[0-9a-f]' * 16}.partial"):
        path.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """Return a file that the kernel removes even if the process is killed, or None where there is no such thing."""
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    return None


def _link_nameless(stream: BinaryIO, path: Path) -> None:
    """Give a file from `_open_nameless` a name, through its entry in /proc."""
    descriptors_folder = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(stream.fileno()), path, src_dir_fd=descriptors_folder, follow_symlinks=True)
    finally:
        os.close(descriptors_folder)
