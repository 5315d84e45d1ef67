"""The cache folder: records by key, and scratch space on the same disk."""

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

from isal import igzip_lib, isal_zlib

from cuwheel.storage.files import atomic_write, long, remove_tree
from cuwheel.util import serialize

T = TypeVar("T")
_GZIP = 31
_ABANDONED = 6 * 24 * 3600  # seconds; GitHub ends a self-hosted job after five days


def default_root() -> Path:
    if tool_cache := os.environ.get("RUNNER_TOOL_CACHE"):
        return Path(tool_cache, "cuwheel")
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache", "cuwheel")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Cache:
    root: Path

    def get(self, shelf: str, key: str, kind: type[T]) -> T | None:
        """The record, or None if it is absent or damaged, in which case the caller makes it again."""
        try:
            text = isal_zlib.decompress(self._path(shelf, key).read_bytes(), _GZIP)
            return serialize.load(kind, json.loads(text))
        except (OSError, ValueError, TypeError, AttributeError, EOFError, igzip_lib.IsalError):  # type: ignore[misc]
            return None

    def has(self, shelf: str, key: str) -> bool:
        return self._path(shelf, key).exists()

    def put(self, shelf: str, key: str, record: object) -> None:
        try:
            with atomic_write(self._path(shelf, key)) as stream:
                stream.write(isal_zlib.compress(json.dumps(serialize.dump(record)).encode(), 0, _GZIP))
        except PermissionError:
            if sys.platform != "win32" or not self.has(shelf, key):  # otherwise another job is reading its own
                raise

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for big temporary files. The system's own is often small, or held in memory."""
        self._clear_abandoned()
        folder = Path(tempfile.mkdtemp(dir=self.spill))
        try:
            yield folder
        finally:
            remove_tree(folder)

    @property
    def spill(self) -> Path:
        folder = self.root / "tmp"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _clear_abandoned(self) -> None:
        """A process that was killed outright could not remove its own. No job lasts this long."""
        for folder in self.spill.iterdir():
            with contextlib.suppress(OSError):
                if time.time() - folder.stat().st_mtime > _ABANDONED:
                    remove_tree(folder)

    def _path(self, shelf: str, key: str) -> Path:
        return long(self.root / shelf / f"{key}.json.gz")
