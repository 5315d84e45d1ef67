"""Present this machine's files as a `SitePackagesModel`, the binaries that the loader simulation searches.

It has the installed packages at their real paths, and reads any other library that a search path leads to. With it, the
simulation predicts what happens on this machine. A "member" is a file's path inside its wheel.

A `WheelFacts` is what was read from one wheel, and a `Binary` is what was read from one ELF or PE file. A `File` is a
`Binary` at a path, with the package that installed it, if any. The base class keeps the wheels' binaries in `files`, by
path.
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import BinaryIO

from cuwheel.binary import elf, pe
from cuwheel.binary.facts import Binary
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.util import process
from cuwheel.wheel.facts import WheelFacts

_LD_SO_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_LDCONFIG_LINE = re.compile(r"\t(?P<name>\S+) \(.*\) => (?P<path>.*)")


def with_forward_slashes(path: str) -> str:
    """Return a path as the models of the loader write it on every system."""
    return path.replace(os.sep, "/")


def read_ld_so_cache() -> dict[str, list[str]]:
    """Return the paths that ld.so.cache has under each name. It is empty where there is no ldconfig."""
    ldconfig = shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.environ.get('PATH', '')}")
    if ldconfig is None:
        return {}
    listing = process.run([ldconfig, "-p"], logged=False).output
    paths_by_name: dict[str, list[str]] = {}
    for name, path in _LDCONFIG_LINE.findall(listing):
        paths_by_name.setdefault(name, []).append(path)
    return paths_by_name


class SitePackagesOnDisk(SitePackagesModel):
    """The binaries of this machine. `homes` gives the site-packages folder that each package is installed in."""

    is_on_disk = True  # so a library that the model does not know may still be found

    def __init__(self, wheels: Iterable[WheelFacts], homes: Mapping[str, str]) -> None:
        self._homes = homes
        self._files_outside_wheels: dict[str, File | None] = {}  # by real path, read on demand
        super().__init__(wheels)

    def path(self, package: str, member: str) -> str:
        """Return the path at which a member of one of the wheels is installed."""
        return with_forward_slashes(os.path.normpath(os.path.join(self._homes[package], member)))

    def dll_in(self, folder: str, name: str) -> File | None:
        """Return the file of this name in a folder."""
        return self.file_at(f"{folder}/{name}")

    def may_have(self, name: str) -> bool:
        """Return True, since only a search can tell what the disk has."""
        return True

    def file_at(self, path: str) -> File | None:
        """Return the binary that an absolute path leads to, reading it if no wheel has it."""
        if not os.path.isabs(path) or not os.path.isfile(path):
            return None
        real_folder = os.path.realpath(os.path.dirname(path))
        path = with_forward_slashes(os.path.join(real_folder, os.path.basename(path)))
        if path in self.files:
            return self.files[path]
        real_path = with_forward_slashes(os.path.realpath(path))
        if real_path in self.files:
            return self.files[real_path]
        if os.name == "nt" and real_path.lower() in self._files_by_lowercase_path:
            return self._files_by_lowercase_path[real_path.lower()]
        if real_path not in self._files_outside_wheels:
            self._files_outside_wheels[real_path] = _read_file(path)
        return self._files_outside_wheels[real_path]

    def system_paths(self, name: str) -> list[str]:
        """Return where ld.so looks last for a name: in its cache, and then in its default folders."""
        in_default_folders = [f"{folder}/{name}" for folder in _LD_SO_DEFAULT_FOLDERS]
        return [*self._ld_so_cache.get(name, ()), *in_default_folders]

    @cached_property
    def _ld_so_cache(self) -> dict[str, list[str]]:
        return read_ld_so_cache()


def _read_file(path: str) -> File | None:
    try:
        with open(path, "rb") as stream:
            binary = _read_native_binary(stream)
    except OSError:
        return None
    if binary is None:
        return None
    return File(path, package="", member=os.path.basename(path), binary=binary)


def _read_native_binary(stream: BinaryIO) -> Binary | None:
    if os.name == "nt":
        return pe.read(stream)
    if stream.read(len(elf.MAGIC)) == elf.MAGIC:
        return elf.read(stream)
    return None
