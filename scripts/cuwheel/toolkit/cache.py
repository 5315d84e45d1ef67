"""The installed toolkits in the cache.

toolkits/<machine>/<version>-<id>/   a toolkit. It appears by one rename, so it is whole or absent.
toolkits/parts/<sha256>/             an unpacked archive, whose files the toolkits share
toolkits/partial/                    downloads and trees that are under way, each under its lock
"""

import contextlib
import json
import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from cuwheel.catalog.components import Wanted
from cuwheel.catalog.versions import numbers, starts_with
from cuwheel.results import Toolkit
from cuwheel.storage import inventory
from cuwheel.storage.files import long
from cuwheel.util import serialize

MANIFEST = "cuwheel-toolkit.json"
_TARGETS = {"aarch64": "sbsa"}


@dataclass(frozen=True)
class Installed(Toolkit):
    """The content of a toolkit's MANIFEST."""

    parts: tuple[str, ...] = ()  # their hashes
    layout: int = 0

    @property
    def toolkit(self) -> Toolkit:
        return Toolkit(self.version, self.root, self.source, self.components)


def read(root: Path) -> Installed | None:
    """None if it is absent or damaged."""
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        if any(root.glob("bin/nvcc*")):
            return serialize.load(Installed, json.loads((root / MANIFEST).read_bytes()) | {"root": str(root)})
    return None


def is_whole(root: Path) -> bool:
    return read(root) is not None and inventory.is_whole(long(root))


def add_targets(root: Path, platform: str) -> None:
    """Add `targets/x86_64-linux`, where meson looks for a Linux toolkit's files.

    It is made here and not with the tree, so that the toolkits which are in a cache already get it too.
    """
    if platform.startswith("windows") or sys.platform == "win32":
        return
    folder = root / "targets" / f"{_TARGETS.get(platform, platform)}-linux"
    for name in ("include", "lib"):
        with contextlib.suppress(OSError):  # it is there already, or the cache is shared read-only
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(f"../../{name}")


def mark_used(root: Path, groups: Collection[str] = ()) -> None:
    """Beside the tree, which stays as it was made: when it was last used, and the groups that it was fetched for."""
    with contextlib.suppress(OSError):  # a cache may be shared read-only
        with used_file(root).open("a", encoding="utf-8") as stream:
            stream.writelines(f"{group}\n" for group in set(groups) - _groups(root))
        os.utime(used_file(root))


def used_file(root: Path) -> Path:
    return root.with_name(f"{root.name}.used")


def _groups(root: Path) -> set[str]:
    with contextlib.suppress(OSError, ValueError):
        return set(used_file(root).read_text("utf-8").split())
    return set()


@dataclass(frozen=True)
class ToolkitCache:
    top: Path
    platform: str  # the machine alone for Linux

    @property
    def folder(self) -> Path:
        return self.top / self.platform

    @property
    def layout(self) -> int:
        """It rises when the same parts come to give a better tree. Windows' first had no import libraries."""
        return int(self.platform.startswith("windows"))

    def __iter__(self) -> Iterator[Installed]:
        return filter(None, (read(manifest.parent) for manifest in sorted(self.folder.glob(f"*/{MANIFEST}"))))

    def find(self, version: str, wanted: Wanted, sources: Collection[str]) -> Installed | None:
        """The newest that has all that is wanted, and of those the smallest."""
        fitting = (
            one
            for one in self
            if one.layout >= self.layout
            if starts_with(one.version, version) and set(one.source.split(",")) <= set(sources)
            if all(name in one.components and wanted.allows(name, one.components[name]) for name in wanted.required)
            if not wanted.groups or set(wanted.groups) <= _groups(Path(one.root))
        )
        best_first = sorted(fitting, key=lambda one: (numbers(one.version), -len(one.components)), reverse=True)
        return next((one for one in best_first if is_whole(Path(one.root))), None)
