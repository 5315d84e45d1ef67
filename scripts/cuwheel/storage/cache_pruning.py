"""Remove the cache's least recently used entries until the rest fit a size, and spare what running jobs need.

The cache holds downloaded wheels, CUDA toolkits, and "facts": what was read from a wheel, which is kept in its place. A
toolkit's `parts` are the unpacked downloads that it was assembled from, which toolkits may share. The cache also
holds the results of `cuwheel sweep`, a scheduled check of wheels. They cannot be made again, so they are never removed.

An entry is a folder or a file that is removed as a whole. Three things tell what is needed:

- Each running command holds a shared lock on the cache. Unless it is free, only old toolkits go.
- A build holds a lock on its toolkit, and an install one on all toolkits.
- A GitHub job leaves a claim on each toolkit that it installs, for its later steps.

An entry is first renamed into a trash folder, so nothing half removed is ever found, and no job waits for the deleting.
"""

import contextlib
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel.storage import job_claims, toolkit_cache
from cuwheel.storage.cache import EARLIER_SCRATCH_PREFIX, SCRATCH_PREFIX, Cache
from cuwheel.storage.cache_contents import CacheEntry, DiskUse, EntryKind, list_entries
from cuwheel.storage.files import remove_tree, rename
from cuwheel.storage.locks import hold_lock, try_hold_lock
from cuwheel.storage.toolkit_cache import ToolkitCache
from cuwheel.util.enums import StrEnum

# PARTIAL is unfinished downloads of toolkits, and parts that no toolkit uses. TMP is scratch folders.
TOOLKIT_KINDS = (EntryKind.TOOLKITS, EntryKind.PARTIAL)
_LEFTOVER_KINDS = (EntryKind.PARTIAL, EntryKind.TMP)  # these go even if the cache fits
_LATELY_SECONDS = 24 * 3600  # what was used within this time may be in use still, if no lock can tell


class Spared(StrEnum):
    """Why an entry stays in a cache that is too large. Each phrase follows a size."""

    HISTORY = "is the history of sweeps"  # the stored results of `cuwheel sweep`
    RUNNING_COMMAND = "may be in use by a running command"
    RUNNING_JOB = "is installed for a running job"
    THIS_STEP = "holds files that this step reports"
    ENVIRONMENT = "is cuwheel's own packages, which were used in the last day"
    NOT_REMOVABLE = "is open in a program, or may not be removed by this user"


@dataclass
class PruningResult:
    """What pruning did, or would do in a dry run."""

    bytes_before: int = 0
    bytes_after: int = 0
    removed: list[CacheEntry] = field(default_factory=list)
    kept: list[CacheEntry] = field(default_factory=list)
    spared: dict[Spared, list[CacheEntry]] = field(default_factory=dict)  # those of `kept` that should have gone


def prune_cache(
    cache: Cache,
    max_bytes: int | None,
    *,
    dry_run: bool,
    kinds: Collection[EntryKind] = tuple(EntryKind),
    keep: Collection[Path] = (),
    spare_own_job: bool = True,
) -> PruningResult:
    """Remove entries of these kinds until they fit into `max_bytes`, if that is a number. Wait for running installs.

    An entry that holds a path of `keep` stays. Without `spare_own_job`, only other jobs' claims on toolkits count.
    """
    if not cache.root.exists():
        return PruningResult()
    toolkits = ToolkitCache.within(cache)
    # An install takes the cache's lock while it holds that of the toolkits, so this order cannot deadlock.
    with contextlib.ExitStack() as trash, hold_lock(toolkits.prune_lock), try_hold_lock(cache.lock_file) as is_locked:
        is_idle = is_locked and not _is_earlier_release_running(cache)
        claimed = job_claims.list_claimed(toolkits, include_own_job=spare_own_job)
        pruner = _Pruner(cache, toolkits, is_idle, claimed, [*keep, Path(sys.prefix)], dry_run, trash)
        return pruner.prune(list_entries(cache, kinds), max_bytes)


@dataclass
class _Pruner:
    """One pruning, while it holds its locks."""

    cache: Cache
    toolkits: ToolkitCache
    is_idle: bool  # no other command is running, and none can start
    claimed: Collection[Path]  # the toolkits of running jobs
    keep: Collection[Path]
    dry_run: bool
    trash: contextlib.ExitStack  # deletes what was removed, once the locks are released

    def prune(self, entries: list[CacheEntry], max_bytes: int | None) -> PruningResult:
        use = DiskUse(entries)  # the bytes that they take together
        pruned = PruningResult(bytes_before=use.bytes)
        for entry in sorted(entries, key=_removal_order):
            fits = max_bytes is None or use.bytes <= max_bytes
            if fits and entry.kind not in _LEFTOVER_KINDS:
                pruned.kept.append(entry)
            elif reason := self._why_needed(entry) or self._remove(entry):
                pruned.kept.append(entry)
                pruned.spared.setdefault(reason, []).append(entry)
            else:
                pruned.removed.append(entry)
                use.subtract(entry)
        pruned.bytes_after = use.bytes

        if not self.dry_run:
            self._tidy_toolkits(pruned)
        return pruned

    def _tidy_toolkits(self, pruned: PruningResult) -> None:
        """Remove the parts that only the removed toolkits had, and the empty lock files of past installs."""
        unneeded_parts = {part for entry in pruned.removed for part in entry.parts}
        unneeded_parts -= {part for entry in pruned.kept for part in entry.parts}
        for path in (*unneeded_parts, *self.toolkits.partial_folder.glob("*.lock")):
            with contextlib.suppress(OSError):  # it is gone already, or the next pruning will try again
                self._move_to_trash(path, self.toolkits.partial_folder)

    def _why_needed(self, entry: CacheEntry) -> Spared | None:
        """Return why an entry must stay, or None."""
        if entry.kind == EntryKind.SWEEPS:
            return Spared.HISTORY
        if entry.path in self.claimed:
            return Spared.RUNNING_JOB
        if entry.kind == EntryKind.ENVIRONMENTS and _was_used_lately(entry):  # in use before a lock is taken
            return Spared.ENVIRONMENT
        if any(path.is_relative_to(entry.path) for path in self.keep):
            return Spared.THIS_STEP
        if self.is_idle or entry.kind == EntryKind.PARTIAL:  # no install runs, as the toolkits' lock is held
            return None
        if entry.kind == EntryKind.TOOLKITS and not _was_used_lately(entry):  # a recent one may be used with no lock
            return None
        return Spared.RUNNING_COMMAND

    def _remove(self, entry: CacheEntry) -> Spared | None:
        """Remove an entry, unless this is a dry run. Return None, or why it could not be removed."""
        try:
            with _locked_against_builds(entry) as is_unused:
                if not is_unused:
                    return Spared.RUNNING_COMMAND
                if self.dry_run:
                    return None
                if entry.kind == EntryKind.FACTS:
                    entry.path.unlink()
                elif entry.kind in TOOLKIT_KINDS:  # their folder may be a link to another disk
                    self._move_to_trash(entry.path, self.toolkits.partial_folder)
                    toolkit_cache.usage_file(entry.path).unlink(missing_ok=True)
                else:
                    self._move_to_trash(entry.path, self.cache.temp_folder)
        except FileNotFoundError:  # it was the trash of another pruning
            return None
        except OSError:
            return Spared.NOT_REMOVABLE
        return None

    def _move_to_trash(self, path: Path, parent: Path) -> None:
        """Move a path into a new folder under `parent`. If this process is killed, the next pruning removes that."""
        parent.mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent))
        self.trash.callback(remove_tree, folder)
        rename(path, folder / "removed")


def _is_earlier_release_running(cache: Cache) -> bool:
    """Return whether a cuwheel that takes no lock may be at work, since it has a scratch folder."""
    scratch_folders = list_entries(cache, [EntryKind.TMP])
    return any(
        _was_used_lately(entry) for entry in scratch_folders if entry.path.name.startswith(EARLIER_SCRATCH_PREFIX)
    )


def _was_used_lately(entry: CacheEntry) -> bool:
    return time.time() - entry.last_use < _LATELY_SECONDS


def _removal_order(entry: CacheEntry) -> tuple[bool, bool, float]:
    """Put leftovers first. Facts go last, since a few kilobytes of them save the download of a gigabyte."""
    return entry.kind not in _LEFTOVER_KINDS, entry.kind == EntryKind.FACTS, entry.last_use


@contextlib.contextmanager
def _locked_against_builds(entry: CacheEntry) -> Iterator[bool]:
    """Yield False for a toolkit that a build is using. Otherwise yield True, and keep builds from it meanwhile."""
    if entry.kind != EntryKind.TOOLKITS:
        yield True
        return
    with try_hold_lock(entry.path.with_name(f"{entry.path.name}.lock")) as is_held:
        yield is_held
