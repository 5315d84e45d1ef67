"""Find and describe the toolkits that are installed in the cache.

    toolkits/<platform>/<version>-<id>/        a toolkit's root. It appears by one rename, so it is whole or absent.
    toolkits/<platform>/<version>-<id>.used    dated when the toolkit was last used
    toolkits/parts/<sha256>/                   a part: an unpacked archive, whose files the toolkits share
    toolkits/partial/                          downloads and trees that are under way, each under its lock
    toolkits/claims/                           a file for each toolkit that a running GitHub job has installed

A component is a tool or a library, such as cublas. A group is a name for several components, such as `libraries`.
Pruning removes the least recently used toolkits. A "source" is where archives come from, such as pypi or conda. A
toolkit is "whole" if it still has every file that it was made with.
"""

import contextlib
import json
import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from cuwheel.catalog.components import WantedComponents
from cuwheel.catalog.versions import version_starts_with, version_tuple
from cuwheel.results import Toolkit
from cuwheel.storage import inventory
from cuwheel.storage.cache import Cache
from cuwheel.storage.files import long_path
from cuwheel.util import serialize

RECORD_NAME = "cuwheel-toolkit.json"  # the file in a toolkit's root that holds its `InstalledToolkit`
_NVIDIA_TARGET_NAMES = {"aarch64": "sbsa"}  # where NVIDIA's name for a machine is not Linux's


@dataclass(frozen=True)
class InstalledToolkit(Toolkit):
    """What is recorded of a toolkit in the cache. The field names are those of its JSON file."""

    parts: tuple[str, ...] = ()  # the SHA-256 of each archive that it is made of
    layout: int = 0  # the `ToolkitCache.layout_version` at the time that it was made

    @property
    def toolkit(self) -> Toolkit:
        """Return the fields that a result shows."""
        return Toolkit(self.version, self.root, self.source, self.components)


@dataclass(frozen=True)
class ToolkitCache:
    """The cache's folder of toolkits, as one platform sees it."""

    toolkits_folder: Path  # the folder `toolkits`
    platform: str  # such as `x86_64` for Linux, or `windows-x86_64`

    @classmethod
    def within(cls, cache: Cache) -> "ToolkitCache":
        """Return the toolkits of cuwheel's cache, for work that concerns every platform."""
        return cls(cache.root / "toolkits", platform="")

    @classmethod
    def for_system(cls, toolkits_folder: Path, system: str, machine: str) -> "ToolkitCache":
        """Return the cache for `linux` or `windows` on a machine such as `x86_64`."""
        if system == "linux":
            return cls(toolkits_folder, machine)
        return cls(toolkits_folder, f"{system}-{machine}")

    @property
    def platform_folder(self) -> Path:
        """Return the folder that holds this platform's toolkits."""
        return self.toolkits_folder / self.platform

    @property
    def parts_folder(self) -> Path:
        """Return the folder of unpacked archives, which all platforms share."""
        return self.toolkits_folder / "parts"

    @property
    def partial_folder(self) -> Path:
        """Return the folder for work that is under way."""
        return self.toolkits_folder / "partial"

    @property
    def claims_folder(self) -> Path:
        """Return the folder in which jobs record the toolkits that their later steps need."""
        return self.toolkits_folder / "claims"

    @property
    def prune_lock(self) -> Path:
        """Return the lock file that installs share, and that pruning holds exclusively."""
        return self.toolkits_folder / "prune.lock"

    @property
    def layout_version(self) -> int:
        """Return the version of the tree's layout. It rises when cuwheel assembles the same parts differently."""
        if self.platform.startswith("windows"):
            return 1  # 0 had no import libraries
        return 0

    def list_installed(self) -> Iterator[InstalledToolkit]:
        """Yield each of this platform's toolkits whose record can be read."""
        for record in sorted(self.platform_folder.glob(f"*/{RECORD_NAME}")):
            installed = read_record(record.parent)
            if installed:
                yield installed

    def list_folders_of_all_platforms(self) -> list[Path]:
        """Return the folder of each toolkit, whole or not, and of each program from conda-forge."""
        named_by_hash = self.toolkits_folder.glob("*/*-" + "[0-9a-f]" * 8)
        return sorted(path for path in named_by_hash if path.is_dir() and path.parent != self.partial_folder)

    def find(self, version_prefix: str, wanted: WantedComponents, sources: Collection[str]) -> InstalledToolkit | None:
        """Return the newest whole toolkit from these sources that has all that is wanted. Prefer a smaller one."""
        fitting = []
        for installed in self.list_installed():
            is_current = installed.layout >= self.layout_version
            is_from_sources = set(installed.source.split(",")) <= set(sources)
            has_version = version_starts_with(installed.version, version_prefix)
            if is_current and is_from_sources and has_version and _has_components(installed, wanted):
                fitting.append(installed)

        fitting.sort(key=lambda installed: (version_tuple(installed.version), -len(installed.components)), reverse=True)
        for installed in fitting:
            if is_whole(Path(installed.root)):
                return installed
        return None


def read_record(root: Path) -> InstalledToolkit | None:
    """Return the record of the toolkit in a folder, or None if the record or nvcc is absent or damaged."""
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        if any(root.glob("bin/nvcc*")):
            fields = json.loads((root / RECORD_NAME).read_bytes())
            return serialize.load(InstalledToolkit, fields | {"root": str(root)})
    return None


def is_whole(root: Path) -> bool:
    """Return whether a folder holds a toolkit that still has every file that it was made with."""
    return read_record(root) is not None and inventory.is_intact(long_path(root))


def add_targets_folder(root: Path, platform: str) -> None:
    """Add `targets/x86_64-linux`, where meson looks for a Linux toolkit's files.

    This is not done when the tree is made, so that toolkits cached by an older cuwheel get the folder too.
    """
    if platform.startswith("windows") or sys.platform == "win32":
        return
    folder = root / "targets" / f"{_NVIDIA_TARGET_NAMES.get(platform, platform)}-linux"
    for name in ("include", "lib"):
        with contextlib.suppress(OSError):  # it is there already, or the cache is shared read-only
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(f"../../{name}")


def usage_file(root: Path) -> Path:
    """Return the file that is dated when a toolkit was last used, and lists the groups that it was fetched for.

    The file lies beside the root, so that the toolkit's tree stays as it was made.
    """
    return root.with_name(f"{root.name}.used")


def mark_used(root: Path, groups: Collection[str] = ()) -> None:
    """Record that a toolkit is used now, and that it has all that its sources offer of these groups."""
    with contextlib.suppress(OSError):  # a cache may be shared read-only
        with usage_file(root).open("a", encoding="utf-8") as stream:
            new_groups = set(groups) - _read_groups(root)
            stream.writelines(f"{group}\n" for group in new_groups)
        os.utime(usage_file(root))


def _read_groups(root: Path) -> set[str]:
    """Return the groups that a toolkit was fetched for."""
    with contextlib.suppress(OSError, ValueError):
        return set(usage_file(root).read_text("utf-8").split())
    return set()


def _has_components(installed: InstalledToolkit, wanted: WantedComponents) -> bool:
    """Return whether a toolkit has each required component in an allowed version, and each wanted group."""
    for name in wanted.required:
        if name not in installed.components or not wanted.allows(name, installed.components[name]):
            return False
    if wanted.groups:
        return set(wanted.groups) <= _read_groups(Path(installed.root))
    return True
