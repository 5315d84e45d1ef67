"""Prune the cache of CUDA toolkits: remove the least recently used until the rest fit a size limit.

A part is an unpacked archive. Toolkits share a part's files by hard links, so sizes are counted by inode, and a part is
removed with the last toolkit that uses it. Programs from conda-forge, such as gcc, are pruned in the same way.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cuwheel.errors import InputError
from cuwheel.storage.files import long_path, remove_tree, rename
from cuwheel.storage.locks import locked, try_locked
from cuwheel.toolkit import toolkit_cache
from cuwheel.toolkit.toolkit_cache import ToolkitCache

_SIZE = re.compile(r"(?P<number>[0-9]+(?:\.[0-9]+)?) ?(?P<prefix>[kmgt]?)(?P<binary>i?)b?")
_EXPONENTS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}

_SizesByInode = dict[int, int]


class Pruned(NamedTuple):
    """What pruning did, or would do in a dry run."""

    removed: list[str]  # the toolkits' folders
    bytes_before: int
    bytes_after: int


def parse_size(text: str) -> int:
    """Return the bytes in a size such as `500M`, `20 GB` or `1.5GiB`."""
    match = _SIZE.fullmatch(text.strip().lower())
    if match is None:
        raise InputError(f"{text!r} is not a size; give one such as 500M or 20G")
    base = 1024 if match["binary"] else 1000
    return int(float(match["number"]) * base ** _EXPONENTS[match["prefix"]])


def prune_cache(cache: ToolkitCache, max_bytes: int, *, dry_run: bool) -> Pruned:
    """Remove toolkits of any platform until the rest fit. Wait for installs, and spare what a build is using."""
    with locked(cache.prune_lock):
        oldest_first = sorted(_list_toolkit_folders(cache), key=_last_use)
        kept = {folder: _measure_files([folder, *_list_parts(folder, cache)]) for folder in oldest_first}
        bytes_before = sum(_measure_files([cache.top]).values())

        removed = []
        for folder in oldest_first:
            if _total_bytes(kept.values()) <= max_bytes:
                break
            with try_locked(folder.with_name(f"{folder.name}.lock")) as is_unused:
                if is_unused and (dry_run or _try_to_remove(folder, cache)):
                    del kept[folder]
                    removed.append(str(folder))

        if not dry_run:
            _remove_unneeded_parts(kept, cache)
            remove_tree(cache.partial_folder)
        return Pruned(removed, bytes_before, _total_bytes(kept.values()))


def _list_toolkit_folders(cache: ToolkitCache) -> list[Path]:
    other_folders = (cache.parts_folder, cache.partial_folder)
    return [path for path in cache.top.glob("*/*") if path.is_dir() and path.parent not in other_folders]


def _list_parts(toolkit_folder: Path, cache: ToolkitCache) -> list[Path]:
    """Return the folders of the parts that a toolkit is made of."""
    installed = toolkit_cache.read_record(toolkit_folder)
    if installed is None:
        return []
    return [cache.parts_folder / sha256 for sha256 in installed.parts]


def _remove_unneeded_parts(kept_toolkits: Iterable[Path], cache: ToolkitCache) -> None:
    needed = set()
    for folder in kept_toolkits:
        needed.update(_list_parts(folder, cache))
    for part in cache.parts_folder.glob("*"):
        if part not in needed:
            _try_to_remove(part, cache)


def _try_to_remove(folder: Path, cache: ToolkitCache) -> bool:
    """Remove a folder, by a rename first, so that nothing half removed is ever found.

    Return False if Windows refuses, which it does while a file is open.
    """
    trash = cache.partial_folder / "trash" / folder.name
    trash.parent.mkdir(parents=True, exist_ok=True)
    remove_tree(trash)
    try:
        rename(folder, trash)
    except PermissionError:
        if sys.platform != "win32":
            raise
        return False
    remove_tree(trash)
    toolkit_cache.usage_file(folder).unlink(missing_ok=True)
    return True


def _last_use(folder: Path) -> float:
    """Return the time when a toolkit was last used, or else made."""
    return max(path.stat().st_mtime for path in (folder, toolkit_cache.usage_file(folder)) if path.exists())


def _measure_files(folders: Iterable[Path]) -> _SizesByInode:
    sizes = {}
    for folder in folders:
        for parent, _, names in os.walk(long_path(folder)):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.lstat(os.path.join(parent, name))
                    sizes[status.st_ino] = status.st_size
    return sizes


def _total_bytes(measurements: Iterable[_SizesByInode]) -> int:
    """Add up the files of several toolkits, counting a shared file once."""
    merged: _SizesByInode = {}
    for sizes in measurements:
        merged.update(sizes)
    return sum(merged.values())
