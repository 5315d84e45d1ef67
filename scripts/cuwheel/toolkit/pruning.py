"""Bound the disk that toolkits take, by removing those that were used longest ago."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from cuwheel.errors import InputError
from cuwheel.storage.files import locked, long, remove_tree, rename, try_locked
from cuwheel.toolkit import cache

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([kmgt]?)(i?)b?", text.strip().lower())
    if match is None:
        raise InputError(f"{text!r} is not a size; give one such as 500M or 20G")
    return int(float(match[1]) * (1024 ** list(_UNITS).index(match[2]) if match[3] else _UNITS[match[2]]))


def prune(top: Path, limit: int, dry_run: bool) -> tuple[list[str], int, int]:
    """What was removed, and the bytes before and after. It waits for installs, and spares what a build is using."""
    with locked(top / "prune.lock"):
        folders = [path for path in top.glob("*/*") if path.is_dir() and path.parent.name not in ("parts", "partial")]
        files = {folder: _files([folder, *_parts_of(folder)]) for folder in sorted(folders, key=_last_used)}
        before, removed = sum(_files([top]).values()), []
        for folder in list(files):
            if _size(files.values()) <= limit:
                break
            with try_locked(folder.with_name(f"{folder.name}.lock")) as free:
                if free and (dry_run or _discard(folder, top)):
                    del files[folder]
                    removed.append(str(folder))
        if not dry_run:
            kept = {part for folder in files for part in _parts_of(folder)}
            for part in (part for part in top.glob("parts/*") if part not in kept):
                _discard(part, top)
            remove_tree(top / "partial")
        return removed, before, _size(files.values())


def _discard(folder: Path, top: Path) -> bool:
    """By a rename first, so that nothing half removed is ever found. Windows refuses that while a file is open."""
    (trash := top / "partial" / "trash").mkdir(parents=True, exist_ok=True)
    remove_tree(trash / folder.name)
    try:
        rename(folder, trash / folder.name)
    except PermissionError:
        if sys.platform != "win32":
            raise
        return False
    remove_tree(trash / folder.name)
    cache.used_file(folder).unlink(missing_ok=True)
    return True


def _parts_of(folder: Path) -> list[Path]:
    installed = cache.read(folder)
    return [folder.parent.parent / "parts" / part for part in installed.parts] if installed else []


def _last_used(folder: Path) -> float:
    return max(path.stat().st_mtime for path in (folder, cache.used_file(folder)) if path.exists())


def _files(folders: Iterable[Path]) -> dict[int, int]:
    """Sizes by inode, as toolkits share files."""
    sizes = {}
    for parent, _, names in (entry for folder in folders for entry in os.walk(long(folder))):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                sizes[status.st_ino] = status.st_size
    return sizes


def _size(tables: Iterable[dict[int, int]]) -> int:
    return sum({inode: size for table in tables for inode, size in table.items()}.values())
