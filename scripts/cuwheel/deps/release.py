"""Describe a wheel that an index or a folder offers, and a list of such wheels in the form that the cache stores."""

from dataclasses import dataclass
from functools import cached_property

from packaging.version import Version

from cuwheel.remote.urls import filename_of, local_path, without_credentials
from cuwheel.storage.cache import make_cache_key
from cuwheel.wheel.name import parse_name


@dataclass(frozen=True)
class Release:
    """One wheel file of one version of a package."""

    filename: str
    location: str  # a URL or a path
    key: str  # identifies its content, for the cache
    sha256: str = ""  # empty if the index does not say

    @classmethod
    def at(cls, location: str, sha256: str = "") -> "Release":
        """Return the release at a URL or a path."""
        if path := local_path(location):
            # Hashing a big wheel takes as long as reading it, so a local file is known by its identity on disk.
            stat = path.stat()
            key = make_cache_key(path.name, stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns)
            return cls(path.name, str(path.absolute()), key)
        url = without_credentials(location.partition("#")[0])
        filename = filename_of(url)
        return cls(filename, url, make_cache_key(filename, sha256 or url), sha256)

    @cached_property
    def name(self) -> str:
        """Return the package's normalised name."""
        return parse_name(self.filename).name

    @cached_property
    def version(self) -> Version:
        """Return the package's version."""
        return parse_name(self.filename).version

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Releases:
    """The wheels that the package indexes gave for one query. The field names are stored in the cache."""

    items: tuple[Release, ...]
    skipped: tuple[str, ...] = ()  # packages that were left out, as they have no wheel
    sources: str = ""  # a digest of the indexes that were asked
    asked: float = 0.0  # when the indexes were asked, in seconds since 1970
    configured: str = ""  # a digest of the sources that were set up, whether or not they were asked
