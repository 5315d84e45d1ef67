"""The cache folder: dataclass records kept as gzipped JSON under a key, and scratch space on the same disk."""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from cuwheel.storage.files import atomic_write, long_path, remove_tree
from cuwheel.storage.locks import shared_if_possible
from cuwheel.util import serialize

T = TypeVar("T")
_GZIP_FORMAT = 31  # as zlib's `wbits`
_FASTEST_LEVEL = 0  # isal's level 0 does compress
LONGEST_JOB_SECONDS = 6 * 24 * 3600  # GitHub ends a self-hosted job after five days
SCRATCH_PREFIX = "run"
EARLIER_SCRATCH_PREFIX = "tmp"  # that of earlier releases of cuwheel, which took no lock on the cache


def default_cache_folder() -> Path:
    """Return the cache's folder: in a GitHub runner's tool cache, or else in the user's cache."""
    if tool_cache := os.environ.get("RUNNER_TOOL_CACHE"):
        return Path(tool_cache, "cuwheel")
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache", "cuwheel")


def make_cache_key(*parts: object) -> str:
    """Return a hash of some values, to use as a key."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def remove_older_folders(parent: Path, seconds: float) -> None:
    """Remove the folders in `parent` that have not changed for this long."""
    for folder in parent.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > seconds:
                remove_tree(folder)


@dataclass(frozen=True)
class Cache:
    """A cache that several jobs may share. A `bucket` is the folder for records of one kind, such as `facts-1`.

    isal is imported on first use, as a command that finds its toolkit in the cache reads no record.
    """

    root: Path

    def get(self, bucket: str, key: str, record_type: type[T]) -> T | None:
        """Return a record, or None if it is absent or damaged. The caller then makes it again."""
        from isal import igzip_lib, isal_zlib

        try:
            text = isal_zlib.decompress(self._record_path(bucket, key).read_bytes(), _GZIP_FORMAT)
            return serialize.load(record_type, json.loads(text))
        except (OSError, ValueError, TypeError, AttributeError, EOFError, igzip_lib.IsalError):  # type: ignore[misc]
            return None

    def has(self, bucket: str, key: str) -> bool:
        """Return whether there is a record under this key, without reading it."""
        return self._record_path(bucket, key).exists()

    def put(self, bucket: str, key: str, record: object) -> None:
        """Store a record."""
        from isal import isal_zlib

        text = json.dumps(serialize.dump(record))
        try:
            with atomic_write(self._record_path(bucket, key)) as stream:
                stream.write(isal_zlib.compress(text.encode(), _FASTEST_LEVEL, _GZIP_FORMAT))
        except PermissionError:
            # Windows refuses to replace a file that another job is reading. That job's record is as good as this one.
            if not (sys.platform == "win32" and self.has(bucket, key)):
                raise

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a temporary folder for big files. The system's temp folder is often small, or held in memory."""
        with self.in_use():
            remove_older_folders(self.temp_folder, LONGEST_JOB_SECONDS)  # left behind by killed processes
            folder = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=self.temp_folder))
            try:
                yield folder
            finally:
                remove_tree(folder)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """Return a context in which pruning removes nothing that a command may be using. It waits for a pruning."""
        return shared_if_possible(self.lock_file)

    @property
    def lock_file(self) -> Path:
        """Return the file whose lock running commands share, and that pruning needs for itself."""
        return self.root / "in-use.lock"

    @property
    def temp_folder(self) -> Path:
        """Return the folder that temporary files go into, making it if need be."""
        folder = self.root / "tmp"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _record_path(self, bucket: str, key: str) -> Path:
        return long_path(self.root / bucket / f"{key}.json.gz")
