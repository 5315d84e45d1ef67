"""Name the entries that the job actions keep in GitHub's cache, and say when one is worth saving again.

A job action, in actions/jobs, does all of one job of a workflow. The launcher is the script that installs cuwheel's
dependencies, from its lock files. A toolkit's "parts" are the unpacked downloads that it was assembled from. Each
finished toolkit, part or environment has an "inventory", a file that lists its contents.

An entry is an archive of some folders of cuwheel's own cache. It can never be replaced, only followed by another. So a
job restores the newest entry whose key starts with a *prefix*, and saves under `PREFIX CONTENTS-RUN` if it has contents
that the restored one lacked. Each prefix holds the month. So what is no longer used drops out, and nothing is stale or
damaged for longer. GitHub deletes an entry a week after its last use.

    environment   the launcher's packages; one entry for the builds of a system, and one for its other jobs
    toolkit       one entry for each system and CUDA version
    facts         what was read from the wheels' dependencies; a small entry for each job
    compiled      the compiler cache; one entry for each build job

scripts/job_preparation.py uses this before any dependency is installed, so it imports only the standard library.
"""

import datetime
import glob
import hashlib
import os
import platform
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cuwheel.storage import compiled_objects, inventory
from cuwheel.storage.files import long_path
from cuwheel.util.enums import StrEnum

# Of the unpacked toolkits in one entry. A larger one is mostly libraries, which are as quick to fetch as to restore.
LARGEST_TOOLKIT_BYTES = 700_000_000


class EntryKind(StrEnum):
    """What an entry holds. The job actions' steps and outputs are named after these."""

    ENVIRONMENT = "environment"
    TOOLKIT = "toolkit"
    FACTS = "facts"
    COMPILED = "compiled"


class NotWorthSavingError(Exception):
    """An entry has new contents that should not be saved, and the message says why."""


@dataclass(frozen=True)
class ActionsCacheEntry:
    """What one job restores, and may save."""

    kind: EntryKind
    prefix: str
    patterns: Sequence[str]  # globs for its folders; actions/cache finds only an entry that was saved with the same

    def list_folders(self) -> list[Path]:
        """Return the folders that match its patterns now."""
        return [Path(path) for pattern in self.patterns for path in sorted(glob.glob(pattern))]

    def key_to_save(self, restored_key: str) -> str:
        """Return the key for what the folders hold now, or an empty string if the restored entry has it all."""
        folders = self.list_folders()
        contents = self._describe_contents(folders)
        if not contents:
            return ""
        start_of_key = f"{self.prefix}{_short_hash(contents)}-"
        if restored_key.startswith(start_of_key):
            return ""
        if self.kind == EntryKind.TOOLKIT:
            _require_small_and_unedited(folders)
        # With the run's id, the jobs of one run share a key, and contents that an older entry had can be saved again.
        return start_of_key + os.environ.get("GITHUB_RUN_ID", "")

    def _describe_contents(self, folders: Sequence[Path]) -> list[str]:
        """Return words that change when the entry should be saved again, or none if there is nothing to save."""
        if self.kind == EntryKind.ENVIRONMENT:
            return [folder.name for folder in folders if (folder / inventory.FILENAME).exists()]
        if self.kind == EntryKind.TOOLKIT:
            return [tree.name for tree in _list_trees(folders)]
        if self.kind == EntryKind.COMPILED:
            return sorted(file.path.name for folder in folders for file in compiled_objects.list_stored(folder))
        if not folders:
            return []
        # Each run adds the facts of its own new wheels, so what the folders hold would call for a save every time.
        return [f"week {_today().isocalendar().week}"]


def environment_entry(environment: Path, is_for_builds: bool) -> ActionsCacheEntry:
    """Return the entry for the packages of the launcher's environment, whose folder is named after its locks.

    The virtual environment around them has absolute paths and links to the base Python, and is made anew in each job.
    """
    purpose = "build" if is_for_builds else "core"
    packages_are_for = _short_hash([environment.name, *platform.libc_ver()])  # pip chooses wheels by the C library
    prefix = _make_prefix(EntryKind.ENVIRONMENT, purpose, packages_are_for)
    return ActionsCacheEntry(EntryKind.ENVIRONMENT, prefix, [_pattern(environment, "locks/*")])


def toolkit_entry(cache_root: Path, cuda: str) -> ActionsCacheEntry:
    """Return the entry for the toolkits of one CUDA version, and for the parts whose files they share by hard links.

    The programs from conda-forge are left out, since they record their channel's address with any password.
    """
    patterns = [_pattern(cache_root, f"toolkits/{name}") for name in ("parts", "*x86_64", "*aarch64")]
    return ActionsCacheEntry(EntryKind.TOOLKIT, _make_prefix(EntryKind.TOOLKIT, f"cuda{cuda}"), patterns)


def facts_entry(cache_root: Path, job_identity: Sequence[str]) -> ActionsCacheEntry:
    """Return the entry for one job's facts. Jobs differ in their dependencies, and a shared entry would have one's."""
    patterns = [_pattern(cache_root, name) for name in ("*facts-*", "listings-*")]
    return ActionsCacheEntry(EntryKind.FACTS, _make_prefix(EntryKind.FACTS, _short_hash(job_identity)), patterns)


def compiled_entry(cache_root: Path, job_identity: Sequence[str]) -> ActionsCacheEntry:
    """Return the entry for the objects of one build job. A job with another CUDA or torch could use none."""
    patterns = [_pattern(cache_root, compiled_objects.FOLDER_NAME)]
    return ActionsCacheEntry(EntryKind.COMPILED, _make_prefix(EntryKind.COMPILED, _short_hash(job_identity)), patterns)


def _make_prefix(kind: EntryKind, *details: str) -> str:
    """Return the start of an entry's keys, which ends with the month and a hyphen."""
    return "-".join(["cuwheel", kind, sysconfig.get_platform(), *details, f"{_today():%Y.%m}", ""])


def _pattern(folder: Path, pattern_within: str) -> str:
    return os.path.join(glob.escape(str(folder)), *pattern_within.split("/"))


def _short_hash(words: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:12]


def _today() -> datetime.date:
    return datetime.datetime.now(datetime.timezone.utc).date()


def _list_trees(folders: Sequence[Path]) -> list[Path]:
    """Return each toolkit and each part in these folders."""
    return [path.parent for folder in folders for path in sorted(folder.glob(f"*/{inventory.FILENAME}"))]


def _require_small_and_unedited(folders: Sequence[Path]) -> None:
    """Refuse toolkits that are too large, or that a build has patched. A patch must not reach other runs."""
    sizes_by_inode = {}
    for tree in _list_trees(folders):
        finished_at = (tree / inventory.FILENAME).stat().st_mtime_ns  # it is the last file to be written
        for path, status in _list_files(tree):
            if status.st_mtime_ns > finished_at:
                raise NotWorthSavingError(f"the job has changed {path.name}")
            sizes_by_inode[status.st_ino] = status.st_size
    size = sum(sizes_by_inode.values())
    if size > LARGEST_TOOLKIT_BYTES:
        raise NotWorthSavingError(f"at {size / 1e6:.0f} MB it is as quick to fetch")


def _list_files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, _, names in os.walk(long_path(folder)):
        for name in names:
            path = Path(parent, name)
            if not path.is_symlink():
                yield path, path.stat()
