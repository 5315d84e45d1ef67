"""Fetch and read wheels, local or remote. Each wheel is read once, and the outcome is cached.

A `Release` names one wheel file by its URL or path. It can be read at three depths, each more costly than the last:

- a `Listing` is a wheel's file names and requirements, which range requests can give without a download
- its `WheelFacts` add what its binaries link and what its Python code loads, for which it is downloaded and dropped
- the file itself is kept only for a wheel that is to be edited or installed
"""

import contextlib
import logging
import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cuwheel.config.index_options import IndexOptions
from cuwheel.deps.release import Release
from cuwheel.errors import InputError, MachineError
from cuwheel.remote.download import DownloadProgress, DownloadSource, download
from cuwheel.remote.http import HttpClient
from cuwheel.remote.remote_file import NoRangesError, RemoteFile
from cuwheel.remote.urls import local_path
from cuwheel.remote.uv import Uv
from cuwheel.storage.files import long_path, rename
from cuwheel.util.threads import OncePerKey
from cuwheel.wheel import facts as wheel_facts
from cuwheel.wheel import listing as listings
from cuwheel.wheel import zip_directory
from cuwheel.wheel.archive import Archive, require_small
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.installed import open_archive
from cuwheel.wheel.listing import Listing

log = logging.getLogger(__name__)
# Folders of the cache. A number rises when the records change meaning, so that older ones are read again.
_LISTINGS_BUCKET = "listings-1"
_FACTS_BUCKET = "facts-1"
_WINDOWS_FACTS_BUCKET = "windows-facts-2"  # a Windows wheel's record in facts-1 lacks delay imports and forwarders
# A "stamp" is a file beside a cached wheel, with the size and time that the wheel had when it was last verified.
_STAMP_SUFFIX = ".stamp"


class WheelStore:
    """The wheels of one run, with the clients for the package indexes. It is made once and passed to every step."""

    def __init__(self, options: IndexOptions) -> None:
        self.options = options
        self.cache = options.cache
        self.uv = Uv(options)
        self._facts = OncePerKey[WheelFacts]()
        self._listings = OncePerKey[Listing | None]()

    def pinned(self, constraints: Sequence[str], pages: Sequence[str] = ()) -> "WheelStore":
        """Return a store with more constraints, and more pages of wheels, that shares what this one has read."""
        store = self._sharing_memory(replace(self.options, find_links=(*self.options.find_links, *pages)))
        store.uv.constraints = [*self.uv.constraints, *constraints]
        return store

    def with_options(self, options: IndexOptions) -> "WheelStore":
        """Return a store for these sources that shares what this one has read. Return `self` if the options match."""
        if options == self.options:
            return self
        return self._sharing_memory(options)

    @cached_property
    def client(self) -> HttpClient:
        """Return the HTTP client, which knows the logins in the URLs of all indexes and mirrors."""
        indexes = (*self.uv.sources.indexes, *self.uv.sources.links)
        mirrors = (self.options.mirror, self.options.conda_channel, self.options.torch_index_url)
        return HttpClient(os.environ | self.uv.variables, (*indexes, *mirrors))

    def listing(self, release: Release) -> Listing | None:
        """Return a wheel's file names and requirements, or None if only a whole download would give them."""
        if facts := self._facts.peek(f"{_facts_bucket(release)}/{release.key}"):
            return facts.listing
        return self._listings.get(release.key, lambda: self._load_listing(release))

    def listing_or_download(self, release: Release, on_windows: bool = False) -> Listing:
        """Return a wheel's listing, and download the wheel for it if there is no other way."""
        return self.listing(release) or self.facts(release, on_windows).listing

    def facts(self, release: Release, on_windows: bool = False) -> WheelFacts:
        """Return what a wheel holds. `on_windows` matters only for a wheel whose tag names no platform."""
        bucket = _facts_bucket(release, on_windows)
        return self._facts.get(f"{bucket}/{release.key}", lambda: self._load_facts(release, bucket))

    def current_facts(self, release: Release, on_windows: bool = False) -> WheelFacts:
        """Return `facts`, and download the wheel again if an older cuwheel cached them. Keep those if that fails."""
        facts = self.facts(release, on_windows)
        if facts.revision >= wheel_facts.REVISION:
            return facts
        bucket = _facts_bucket(release, on_windows)
        try:
            return self._facts.get(f"{bucket}/{release.key}/current", lambda: self._read_facts(release, bucket))
        except MachineError as error:
            log.info("using what an older cuwheel read of %s: %s", release.filename, error)
            return facts

    def warm(self, release: Release) -> None:
        """Load a wheel's facts into memory if the cache has them, for a caller that will soon ask."""
        if self.cache.has(_facts_bucket(release), release.key):
            self.facts(release)

    def file(self, release: Release) -> Path:
        """Return the wheel itself. A remote wheel is downloaded into the cache."""
        if path := self._find_on_disk(release):
            return path
        path = self._path_in_cache(release)
        self._download(release, path)
        _write_stamp(path)
        return path

    def _sharing_memory(self, options: IndexOptions) -> "WheelStore":
        store = WheelStore(options)
        store._facts = self._facts
        store._listings = self._listings
        return store

    def _path_in_cache(self, release: Release) -> Path:
        return self.cache.root / "wheels" / release.key[:16] / release.filename

    def _find_on_disk(self, release: Release) -> Path | None:
        """Return a local wheel, or an undamaged earlier download of a remote wheel, or else None."""
        if path := local_path(release.location):
            return path if path.exists() else None
        path = self._path_in_cache(release)
        if path.exists() and _is_sound_download(path):
            return path
        return None

    def _load_facts(self, release: Release, bucket: str) -> WheelFacts:
        facts = self.cache.get(bucket, release.key, WheelFacts)
        if facts is None:
            return self._read_facts(release, bucket)
        if facts.revision < wheel_facts.REVISION and self._find_on_disk(release):
            return self._read_facts(release, bucket)
        return facts

    def _read_facts(self, release: Release, bucket: str) -> WheelFacts:
        with self.cache.scratch() as folder:
            path = self._find_on_disk(release)
            if path is None:
                path = folder / release.filename
                self._download(release, path)
            log.info("reading %s", release.filename)
            facts = wheel_facts.read(open_archive(path), folder, bucket == _WINDOWS_FACTS_BUCKET)
        self.cache.put(bucket, release.key, facts)
        return facts

    def _load_listing(self, release: Release) -> Listing | None:
        """Return the listing from the cheapest place that has it: the cache, a local file, or range requests."""
        if listing := self.cache.get(_LISTINGS_BUCKET, release.key, Listing):
            return listing
        for on_windows in (False, True):
            if self.cache.has(_facts_bucket(release, on_windows), release.key):
                return self.facts(release, on_windows).listing
        path = local_path(release.location)
        if path and path.exists():
            return wheel_facts.listing_of(open_archive(path))
        if self.uv.offline:
            return None
        self._require_reachable(release)
        try:
            listing = self._list_remote_wheel(release)
        except (NoRangesError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):  # the caller can download it
            return None
        self.cache.put(_LISTINGS_BUCKET, release.key, listing)
        return listing

    def _list_remote_wheel(self, release: Release) -> Listing:
        with zip_directory.open_zip(RemoteFile(self.client, release.location), release.filename) as archive:
            members = zip_directory.index(archive, release.filename)

            def read_member(name: str) -> bytes:
                require_small(members[name], release.filename)
                return archive.read(members[name])

            return listings.read(release.filename, members, read_member)

    def _download(self, release: Release, path: Path) -> None:
        self._require_reachable(release)
        log.info("downloading %s", release.filename)
        with self.cache.scratch() as folder:
            remote = DownloadSource(release.filename, release.location, release.sha256)
            download(remote, folder / "wheel", self.client, DownloadProgress())
            long_path(path.parent).mkdir(parents=True, exist_ok=True)
            rename(folder / "wheel", long_path(path))

    def _require_reachable(self, release: Release) -> None:
        """Raise an error for a wheel that is not on the disk, and that cannot or may not be fetched."""
        if local_path(release.location):
            raise MachineError(f"{release.location} is gone, and its facts are not in the cache")
        # --no-index still allows fetching if a --find-links location is a URL.
        if self.uv.offline and all(map(local_path, self.uv.sources.links)):
            raise MachineError(f"{release} is not in the cache, and --no-index forbids fetching it")


def _facts_bucket(release: Release, on_windows: bool = False) -> str:
    if wheel_facts.is_for_windows(release.filename, on_windows):
        return _WINDOWS_FACTS_BUCKET
    return _FACTS_BUCKET


def _is_sound_download(path: Path) -> bool:
    """Return whether a cached wheel is undamaged. It is verified again only if its size or time has changed."""
    with contextlib.suppress(OSError):
        if path.with_suffix(_STAMP_SUFFIX).read_bytes() == _stamp_of(path):
            return True
    try:
        archive = Archive(path)
        archive.verify(archive.members)
    except InputError:
        return False
    with contextlib.suppress(OSError):  # a cache may be shared read-only
        _write_stamp(path)
    return True


def _write_stamp(path: Path) -> None:
    path.with_suffix(_STAMP_SUFFIX).write_bytes(_stamp_of(path))


def _stamp_of(path: Path) -> bytes:
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns}".encode()
