"""A site on the real disk: installed packages where they are, and whatever else a search path leads to."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from functools import cached_property

from cuwheel.binary import elf, pe
from cuwheel.loader.site import File, Site
from cuwheel.util import process
from cuwheel.wheel.facts import WheelFacts

_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


def slashed(path: str) -> str:
    """The model's paths have forward slashes on every system."""
    return path.replace(os.sep, "/")


def loader_cache() -> dict[str, list[str]]:
    """The files that ld.so.cache has under each name."""
    ldconfig = shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.environ.get('PATH', '')}")
    found: dict[str, list[str]] = {}
    for name, path in re.findall(
        r"\t(\S+) \(.*\) => (.*)", process.run([ldconfig, "-p"], logged=False).output if ldconfig else ""
    ):
        found.setdefault(name, []).append(path)
    return found


class DiskSite(Site):
    def __init__(self, wheels: Iterable[WheelFacts], homes: Mapping[str, str]) -> None:
        self.homes = homes
        self._others: dict[str, File | None] = {}
        super().__init__(wheels)

    def path(self, package: str, member: str) -> str:
        return slashed(os.path.normpath(os.path.join(self.homes[package], member)))

    def dll_in(self, folder: str, name: str) -> File | None:
        return self.file_at(f"{folder}/{name}")

    def may_have(self, name: str) -> bool:
        return True

    def file_at(self, path: str) -> File | None:
        if not os.path.isabs(path) or not os.path.isfile(path):
            return None
        path = slashed(os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)))
        real = slashed(os.path.realpath(path))
        if (
            known := self.files.get(path)
            or self.files.get(real)
            or (os.name == "nt" and self._caseless.get(real.lower()))
        ):
            return known
        if real not in self._others:
            self._others[real] = _read(path)
        return self._others[real]

    def system_paths(self, name: str) -> list[str]:
        return [*self._cache.get(name, ()), *(f"{folder}/{name}" for folder in _DEFAULT_FOLDERS)]

    @cached_property
    def _cache(self) -> dict[str, list[str]]:
        return loader_cache()


def _read(path: str) -> File | None:
    try:
        with open(path, "rb") as stream:
            binary = pe.read(stream) if os.name == "nt" else elf.read(stream) if stream.read(4) == elf.MAGIC else None
    except OSError:
        return None
    return File(path, "", os.path.basename(path), binary) if binary else None
