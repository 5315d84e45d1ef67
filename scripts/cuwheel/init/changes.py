"""Write several files so that all of them change or none does, each in the encoding and line ends that it has.

`cuwheel init` uses this to set up a repository.

A file that cannot be written is a MachineError, as the disk is at fault and not the project.
"""

import codecs
import contextlib
import json
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuwheel.errors import InputError, MachineError
from cuwheel.results.setup import FileStatus, SetupFile
from cuwheel.storage.files import atomic_write

# The codecs that write no byte-order mark, by the mark that a file starts with.
_CODECS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Change:
    """What is to become of one file."""

    file: SetupFile  # its line in the report
    content: bytes | None = None  # None leaves it as it is, unless its status is REMOVED
    next_step: str = ""  # what the user has to do about it


def replacing(old: bytes, text: str) -> bytes:
    """Return `text` as a file's new content, with the encoding, byte-order mark and line ends of its `old` content."""
    return _byte_order_mark(old) + encode_like(old, text)


def encode_like(old: bytes, text: str) -> bytes:
    """Return a text in the encoding and with the line ends of a file's content, without a byte-order mark."""
    codec = _CODECS.get(_byte_order_mark(old)) or json.detect_encoding(old)  # this works on text that is not JSON too
    if "\r\n".encode(codec) in old:
        text = text.replace("\n", "\r\n")
    return text.encode(codec)


def _byte_order_mark(content: bytes) -> bytes:
    return next((mark for mark in _CODECS if content.startswith(mark)), b"")


def apply(root: Path, changes: Sequence[Change]) -> None:
    """Make the changes within a repository. After a failure or Ctrl-C, undo those that were made."""
    contents = {root / change.file.path: change.content for change in changes if change.content is not None}
    removed = [root / change.file.path for change in changes if change.file.status == FileStatus.REMOVED]
    for path in (*contents, *removed):
        _require_writable(root, path)
    # New files go first. They need the most room, and removing them needs none.
    new_files_first = sorted(contents, key=os.path.exists)
    with contextlib.ExitStack() as undo:
        for path in (*new_files_first, *removed):
            try:
                _write_undoably(path, contents.get(path), undo)
            except OSError as error:
                raise MachineError(f"cannot write {path}: {error.strerror}; nothing was changed") from None
        undo.pop_all()


def _require_writable(root: Path, path: Path) -> None:
    """Refuse to write through a symlink or to replace a read-only file, as a rename would do without asking."""
    for folder in path.relative_to(root).parents:
        if (root / folder).is_symlink():
            raise InputError(f"{root / folder} is a symbolic link, which GitHub does not follow; make it a folder")
    if path.exists() and not path.stat().st_mode & stat.S_IWUSR:
        raise MachineError(f"cannot write {path}: it is read-only; nothing was changed")


def _write_undoably(path: Path, content: bytes | None, undo: contextlib.ExitStack) -> None:
    """Write a file, or without content remove it, and add to `undo` what brings back the state before."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            undo.callback(folder.rmdir)
    if path.exists():
        old_content = path.read_bytes()
        mode = stat.S_IMODE(path.stat().st_mode)
        if content is None:
            path.unlink()
        else:
            _write(path, content, mode)
        undo.callback(_write, path, old_content, mode)
    elif content is not None:
        _write(path, content)
        undo.callback(path.unlink)


def _write(path: Path, content: bytes, mode: int | None = None) -> None:
    with atomic_write(path) as stream:
        stream.write(content)
    if mode is not None:
        path.chmod(mode)
