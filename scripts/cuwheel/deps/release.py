"""One wheel that an index or a folder offers."""

import urllib.parse
import urllib.request
from dataclasses import dataclass
from functools import cached_property

from packaging.version import Version

from cuwheel.remote.urls import local_path, without_credentials
from cuwheel.storage.cache import digest
from cuwheel.wheel.name import parse_name


@dataclass(frozen=True)
class Release:
    filename: str
    location: str  # a URL or a path
    key: str  # names the content in the cache
    sha256: str = ""

    @classmethod
    def at(cls, location: str, sha256: str = "") -> "Release":
        if path := local_path(location):
            # Hashing a big wheel takes as long as reading it, so a local file is known by its identity on disk.
            stat = path.stat()
            key = digest(path.name, stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns)
            return cls(path.name, str(path.absolute()), key)
        url = without_credentials(location.partition("#")[0])
        filename = urllib.parse.unquote(urllib.parse.urlsplit(url).path).rpartition("/")[2]
        return cls(filename, url, digest(filename, sha256 or url), sha256)

    @cached_property
    def name(self) -> str:
        return parse_name(self.filename).name

    @cached_property
    def version(self) -> Version:
        return parse_name(self.filename).version

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Releases:
    """An answer of the index."""

    items: tuple[Release, ...]
    skipped: tuple[str, ...] = ()  # packages that have no wheel
    sources: str = ""  # a digest of where the question went
    asked: float = 0.0
