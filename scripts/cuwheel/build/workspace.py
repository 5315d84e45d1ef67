"""Folders for a build whose paths are safe to put into a command line unquoted, as many build scripts do."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cuwheel.storage.cache import Cache, make_cache_key
from cuwheel.storage.files import remove_tree, rename


def is_shell_safe_path(path: Path) -> bool:
    """Return whether a path has no space, comma, quote or other character that a shell or a linker flag splits at."""
    return re.fullmatch(r"[\w./+@~-]+", str(path), re.ASCII) is not None


@contextlib.contextmanager
def scratch_without_special_characters(cache: Cache) -> Iterator[Path]:
    """Yield a temporary folder in the cache. On Linux, if the cache's path is not shell-safe, use the system's."""
    if sys.platform == "win32" or is_shell_safe_path(cache.root):
        with cache.scratch() as folder:
            yield folder
        return
    folder = Path(tempfile.mkdtemp(prefix="cuwheel-"))
    try:
        yield folder
    finally:
        remove_tree(folder)


@dataclass(frozen=True)
class FixedPathFolders:
    """Makes small folders of scripts and links, each of which has the same path in every build that needs the same.

    A reused build folder may have recorded such a path, and a compiler cache hashes it.
    """

    cache: Cache
    scratch: Path  # the build's temporary folder

    @property
    def parent(self) -> Path:
        """Return where they lie: in the cache or, if its path is not shell-safe, in the build's temporary folder."""
        if is_shell_safe_path(self.cache.root):
            return self.cache.root / "views"
        return self.scratch

    def make(
        self, name: str, *, scripts: Mapping[str, str] | None = None, links: Mapping[str, str] | None = None
    ) -> Path:
        """Return a folder with these scripts' texts and these links' destinations, each by its relative path."""
        scripts = scripts or {}
        links = links or {}
        folder = self.parent / f"{name}-{make_cache_key(scripts, links)[:16]}"
        if _holds(folder, scripts, links):
            return folder
        new_folder = Path(tempfile.mkdtemp(dir=self.scratch), name)
        new_folder.mkdir()
        for path in (*scripts, *links):
            (new_folder / path).parent.mkdir(parents=True, exist_ok=True)
        for path, text in scripts.items():
            (new_folder / path).write_bytes(os.fsencode(text))
            (new_folder / path).chmod(0o755)
        for path, destination in links.items():
            (new_folder / path).symlink_to(destination)
        self.parent.mkdir(exist_ok=True)
        if folder.exists() and not _holds(folder, scripts, links):
            remove_tree(folder)
        with contextlib.suppress(OSError):  # another build has just made the same
            rename(new_folder, folder)
        return folder


def _holds(folder: Path, scripts: Mapping[str, str], links: Mapping[str, str]) -> bool:
    """Return whether a folder is there, with these scripts and links undamaged."""
    try:
        has_scripts = all((folder / path).read_bytes() == os.fsencode(text) for path, text in scripts.items())
        has_links = all(os.readlink(folder / path) == destination for path, destination in links.items())
    except OSError:
        return False
    return folder.is_dir() and has_scripts and has_links
