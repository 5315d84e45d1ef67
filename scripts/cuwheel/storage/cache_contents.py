"""List and measure what the cache holds.

An entry is a folder or a file that pruning removes as a whole. The cache may be any folder that the user names, so only
what has the exact shape of cuwheel's own files is an entry. Anything else is neither counted nor removed.

A part is an unpacked archive, whose files the toolkits share by hard links. So sizes are counted by inode. A toolkit is
a CUDA toolkit that cuwheel has assembled from such parts.
"""

import contextlib
import os
import stat
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cuwheel.storage import toolkit_cache
from cuwheel.storage.cache import EARLIER_SCRATCH_PREFIX, SCRATCH_PREFIX, Cache
from cuwheel.storage.files import long_path
from cuwheel.storage.toolkit_cache import ToolkitCache
from cuwheel.util.enums import StrEnum

_Inode = tuple[int, int]  # the device's number and the file's


class EntryKind(StrEnum):
    """What an entry is. Most are named after their folder in the cache."""

    TOOLKITS = "toolkits"  # also the compilers and Pythons from conda-forge
    PARTIAL = "partial"  # unfinished downloads of toolkits, and parts that no toolkit uses
    UV = "uv"  # uv's own cache
    CONDA = "conda"  # the indexes and packages of conda channels
    ZIG = "zig"  # the cache of zig, which cuwheel uses as a C compiler
    COMPILED = "compiled"  # the objects that builds have compiled, as ccache keeps them
    WHEELS = "wheels"  # downloaded wheels
    BUILDS = "builds"  # a folder for each build, with its log
    VIEWS = "views"  # folders of symlinks and scripts, which a build uses in the place of a toolkit or a compiler
    ENVIRONMENTS = "environments"  # virtual environments with cuwheel's own dependencies
    FACTS = "facts"  # each is one record of what was read from a wheel or an index
    SWEEPS = "sweeps"  # the last results of `cuwheel sweep`, the scheduled check of wheels
    TMP = "tmp"  # scratch folders


CACHE_TAG = "CACHEDIR.TAG"  # the file that marks a folder as a cache
_HASH = "[0-9a-f]" * 16
_GLOBS = {
    EntryKind.CONDA: ["conda/repodata", "conda/packages"],
    EntryKind.WHEELS: [f"wheels/{_HASH}"],
    EntryKind.BUILDS: [f"builds/*-{'[0-9]' * 8}-{'[0-9]' * 6}-*"],
    EntryKind.VIEWS: ["views/cuda-*-*", f"views/compilers-{_HASH}", f"views/headers-{_HASH}"],
    EntryKind.ENVIRONMENTS: [f"environments/{_HASH}", "environments/.partial-*"],
    EntryKind.FACTS: [f"*-[0-9]*/{_HASH}*.json.gz"],
    EntryKind.SWEEPS: [f"sweeps/{_HASH}.json"],
    # Other releases of cuwheel may share the cache, and earlier ones use another prefix.
    EntryKind.TMP: [f"tmp/{prefix}????????" for prefix in (SCRATCH_PREFIX, EARLIER_SCRATCH_PREFIX)],
}
# Another tool's cache is one entry. It is known by a file or folder that the tool always makes in it: zig's is `h`.
_MARKER_NAMES = {EntryKind.UV: CACHE_TAG, EntryKind.COMPILED: CACHE_TAG, EntryKind.ZIG: "h"}


@dataclass(frozen=True)
class CacheEntry:
    """A folder or a file that pruning removes as a whole."""

    kind: EntryKind
    path: Path
    sizes: dict[_Inode, int]  # the bytes of each of its files, and of those of its parts
    last_use: float  # in seconds since 1970
    parts: tuple[Path, ...] = ()  # for a toolkit


class DiskUse:
    """The bytes that some entries take together. A file that several of them share counts once."""

    def __init__(self, entries: Iterable[CacheEntry]) -> None:
        self.bytes = 0
        self._holders = Counter[_Inode]()  # how many of the entries have each file
        for entry in entries:
            self.add(entry)

    def add(self, entry: CacheEntry) -> None:
        """Count an entry."""
        self.bytes += sum(size for inode, size in entry.sizes.items() if not self._holders[inode])
        self._holders.update(entry.sizes.keys())

    def subtract(self, entry: CacheEntry) -> None:
        """Stop counting an entry."""
        self._holders.subtract(entry.sizes.keys())
        self.bytes -= sum(size for inode, size in entry.sizes.items() if not self._holders[inode])


def list_entries(cache: Cache, kinds: Collection[EntryKind] = tuple(EntryKind)) -> list[CacheEntry]:
    """Return the cache's entries of these kinds, where PARTIAL comes with TOOLKITS. Jobs may be running meanwhile."""
    entries = []
    if EntryKind.TOOLKITS in kinds:
        entries += _list_toolkit_entries(ToolkitCache.within(cache))
    for kind in kinds:
        paths = [path for pattern in _GLOBS.get(kind, ()) for path in sorted(cache.root.glob(pattern))]
        if kind in _MARKER_NAMES and (cache.root / kind / _MARKER_NAMES[kind]).exists():
            paths.append(cache.root / kind)
        for path in paths:
            top_folder = cache.root / path.relative_to(cache.root).parts[0]
            if not top_folder.is_symlink() and not path.is_symlink():  # a symlink leads to what others may use too
                entries.append(_measure(kind, path))
    return entries


def _list_toolkit_entries(toolkits: ToolkitCache) -> list[CacheEntry]:
    """Return the toolkits of every platform, each with its parts, and then what belongs to no toolkit."""
    entries = []
    needed_parts: set[Path] = set()
    for folder in toolkits.list_folders_of_all_platforms():
        installed = toolkit_cache.read_record(folder)
        parts = tuple(toolkits.parts_folder / sha256 for sha256 in installed.parts) if installed else ()
        needed_parts.update(parts)
        sizes = {_inode(status): status.st_size for status in _stat_files([folder, *parts])}
        dates = [status.st_mtime for status in _stat_each([folder, toolkit_cache.usage_file(folder)])]
        entries.append(CacheEntry(EntryKind.TOOLKITS, folder, sizes, max(dates, default=0), parts))
    for path in sorted([*toolkits.parts_folder.glob("*"), *toolkits.partial_folder.glob("*")]):
        if path not in needed_parts and path.suffix != ".lock":
            entries.append(_measure(EntryKind.PARTIAL, path))
    return entries


def _measure(kind: EntryKind, path: Path) -> CacheEntry:
    """Return an entry whose last use is when one of its files was last read or written."""
    statuses = list(_stat_files([path]))
    plain_files = [status for status in statuses if stat.S_ISREG(status.st_mode)]  # measuring itself reads a symlink
    dates = [status.st_mtime for status in (*plain_files, *_stat_each([path]))]
    if sys.platform != "win32":  # there a virus scanner reads every file
        dates += [status.st_atime for status in plain_files]
    return CacheEntry(kind, path, {_inode(status): status.st_size for status in statuses}, max(dates, default=0))


def _stat_files(paths: Iterable[Path]) -> Iterator[os.stat_result]:
    """Yield the status of each of these files, and of each file and symlink under these folders."""
    for path in map(long_path, paths):
        if not path.is_dir():
            yield from _stat_each([path])
        for parent, folder_names, file_names in os.walk(path):  # a symlink to a folder is among the folders
            statuses = _stat_each(os.path.join(parent, name) for name in (*folder_names, *file_names))
            yield from (status for status in statuses if not stat.S_ISDIR(status.st_mode))


def _stat_each(paths: Iterable[str | Path]) -> Iterator[os.stat_result]:
    for path in paths:
        with contextlib.suppress(OSError):  # a running job has just removed it
            yield os.lstat(path)


def _inode(status: os.stat_result) -> _Inode:
    return status.st_dev, status.st_ino
