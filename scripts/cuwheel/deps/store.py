"""Fetch and read wheels, local or remote. Each wheel is read once, and the outcome is cached.

A `Release` names one wheel file by its URL or path. It can be read at three depths, each more costly than the last:

- a `WheelListing` is a wheel's file names and requirements, which range requests can give without a download
- its `WheelFacts` add what its binaries link and what its Python code loads, for which it is downloaded and dropped
- the file itself is kept only for a wheel that is to be edited or installed

The facts of NVIDIA's and torch's commonest wheels are "shipped": they come with cuwheel, and need no download.

A record is cached under the hash that the index gives. If it gives none, the file may be replaced at any time, so each
run asks the server for its `RemoteFileIdentity`, which becomes a part of the key.

A wheel that can be neither fetched nor found in the cache is a MachineError: the environment failed, and no wheel is at
fault.
"""

import contextlib
import logging
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.deps import remote_wheel
from cuwheel.deps.release import Release
from cuwheel.deps.remote_wheel import RemoteFileIdentity, StoredListing
from cuwheel.errors import InputError, MachineError
from cuwheel.remote.download import DownloadProgress, DownloadSource, download
from cuwheel.remote.http import HttpClient
from cuwheel.remote.index import IndexReader
from cuwheel.remote.remote_file import NoByteRangesError
from cuwheel.remote.urls import is_remote, local_path
from cuwheel.remote.uv import Uv
from cuwheel.storage.cache import make_cache_key
from cuwheel.storage.files import long_path, rename
from cuwheel.util.threads import OncePerKey
from cuwheel.wheel import facts as wheel_facts
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.installed import open_archive
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.shipped_facts import ShippedFacts

if TYPE_CHECKING:
    from cuwheel.wheel.kept_binary import KeptBinary

log = logging.getLogger(__name__)
# Folders of the cache. A number rises when the records change meaning, so that older ones are read again.
_LISTINGS_BUCKET = "listings-2"
_UNCONFIRMED_LISTINGS_BUCKET = "listings-1"  # these are bare listings, which are used only offline
_KEYS_BUCKET = "keys-1"  # the last key of each wheel that has no hash, for use offline
_FACTS_BUCKET = "facts-1"
_WINDOWS_FACTS_BUCKET = "windows-facts-2"  # a Windows wheel's record in facts-1 lacks delay imports and forwarders
# A "stamp" is a file beside a cached wheel, with the size and time that the wheel had when it was last verified.
_STAMP_SUFFIX = ".stamp"


class WheelStore:
    """The wheels of one run, with the clients for the package indexes. It is made once and passed to every step."""

    def __init__(self, options: PackageSourceOptions) -> None:
        self.options = options
        self.cache = options.cache
        self.uv = Uv(options)
        self._shipped = ShippedFacts()
        # Memos, in which each value is worked out once however many threads ask for it.
        self._facts = OncePerKey[WheelFacts]()
        self._listings = OncePerKey[WheelListing | None]()
        self._identities = OncePerKey[RemoteFileIdentity]()
        self._archives = OncePerKey[WheelArchive]()
        self._downloaded: set[str] = set()  # the keys of the wheels that this run has put into the cache

    def pinned(self, constraints: Sequence[str], pages: Sequence[str] = ()) -> "WheelStore":
        """Return a store with more constraints, and more pages of wheels, that shares what this one has read."""
        store = self._sharing_memory(replace(self.options, find_links=(*self.options.find_links, *pages)))
        store.uv.constraints = [*self.uv.constraints, *constraints]
        return store

    def with_options(self, options: PackageSourceOptions) -> "WheelStore":
        """Return a store for these sources that shares what this one has read. Return `self` if the options match."""
        if options == self.options:
            return self
        return self._sharing_memory(options)

    @cached_property
    def client(self) -> HttpClient:
        """Return the HTTP client, which knows the logins of all indexes and mirrors."""
        return HttpClient(os.environ | self.uv.variables, self.uv.logins)

    @cached_property
    def indexes(self) -> IndexReader:
        """Return the reader of the sources' pages."""
        return IndexReader(self.uv.sources, self.client, self.cache)

    @property
    def asks_servers(self) -> bool:
        """Return whether packages are looked for on any server."""
        return self.uv.uses_network and self.uv.sources.has_remote

    def listing(self, release: Release) -> WheelListing | None:
        """Return a wheel's file names and requirements, or None if only a whole download would give them."""
        if facts := self._facts.peek(f"{_facts_bucket(release)}/{release.key}"):
            return facts.listing
        return self._listings.get(release.key, lambda: self._load_listing(release))

    def listing_or_download(self, release: Release, on_windows: bool = False) -> WheelListing:
        """Return a wheel's listing, and download the wheel for it if there is no other way."""
        return self.listing(release) or self.facts(release, on_windows).listing

    def facts(self, release: Release, on_windows: bool = False, kept: "KeptBinary | None" = None) -> WheelFacts:
        """Return what a wheel holds. `on_windows` matters only for a wheel whose tag names no platform.

        If the wheel has to be read, its largest binary may be left in `kept`, for a caller that will edit it.
        """
        bucket = _facts_bucket(release, on_windows)
        return self._facts.get(f"{bucket}/{release.key}", lambda: self._load_facts(release, bucket, kept))

    def read_facts_afresh(
        self, release: Release, on_windows: bool = False, kept: "KeptBinary | None" = None
    ) -> WheelFacts:
        """Return what a wheel holds by reading the wheel itself, whatever is cached or shipped. This may download."""
        from cuwheel.wheel import fact_reader  # only now, as most runs find all their facts in the cache

        with self.cache.scratch() as folder:
            if self._find_on_disk(release):
                archive = self.archive(release)
            else:
                self._download(release, folder / release.filename)
                archive = WheelArchive(folder / release.filename)
            log.info("reading %s", release.filename)
            return fact_reader.read(archive, folder, on_windows, kept)

    def load_cached_facts(self, release: Release) -> None:
        """Load a wheel's facts into memory if the cache has them, for a caller that will soon ask."""
        if not self._may_be_replaced(release) and self.cache.has(_facts_bucket(release), release.key):
            self.facts(release)

    def has_shipped_facts(self, release: Release) -> bool:
        """Return whether a wheel's facts come with cuwheel, so that they are known without the wheel."""
        return self._shipped.has(release.filename, release.sha256)

    def path_of(self, release: Release) -> Path:
        """Return the path that `file` would, without downloading anything."""
        return local_path(release.location) or self._path_in_cache(release)

    def file(self, release: Release) -> Path:
        """Return the wheel itself. A remote wheel is downloaded into the cache."""
        if path := self._find_on_disk(release):
            return path
        path = self._path_in_cache(release)
        self._download(release, path)
        _write_stamp(path, self._identity_text(release))
        self._downloaded.add(release.key)
        return path

    def archive(self, release: Release) -> WheelArchive:
        """Return the wheel itself with its zip directory parsed, which takes a while for ten thousand files."""
        path = self.file(release)
        return self._archives.get(f"{release.key}/{path}", lambda: open_archive(path))

    def _sharing_memory(self, options: PackageSourceOptions) -> "WheelStore":
        store = WheelStore(options)
        store._facts = self._facts
        store._listings = self._listings
        store._identities = self._identities
        store._archives = self._archives
        store._downloaded = self._downloaded
        return store

    def _may_be_replaced(self, release: Release) -> bool:
        return not release.sha256 and is_remote(release.location)

    def _identity(self, release: Release) -> RemoteFileIdentity:
        """Return what the server says of a wheel that has no hash. It is empty for any other wheel, and offline."""
        if not self._may_be_replaced(release) or not self.uv.uses_network:
            return RemoteFileIdentity()
        return self._identities.get(release.key, lambda: remote_wheel.identify(release, self.client))

    def _identity_text(self, release: Release) -> str:
        return "".join(self._identity(release))

    def _can_reuse(self, release: Release) -> bool:
        """Return whether what an earlier run learnt of a wheel can be known to hold still, or has to do offline."""
        return not self._may_be_replaced(release) or not self.uv.uses_network or any(self._identity(release))

    def _cache_key(self, release: Release) -> str:
        if not self._may_be_replaced(release):
            return release.key
        if not self.uv.uses_network:
            return self.cache.get(_KEYS_BUCKET, release.key, str) or release.key
        return make_cache_key(release.key, self._identity(release))

    def _put(self, bucket: str, release: Release, record: object) -> None:
        self.cache.put(bucket, self._cache_key(release), record)
        if self._may_be_replaced(release):
            self.cache.put(_KEYS_BUCKET, release.key, self._cache_key(release))

    def _path_in_cache(self, release: Release) -> Path:
        return self.cache.root / "wheels" / release.key[:16] / release.filename

    def _find_on_disk(self, release: Release) -> Path | None:
        """Return a local wheel, or an undamaged earlier download of a remote wheel, or else None."""
        if path := local_path(release.location):
            return path if path.exists() else None
        path = self._path_in_cache(release)
        is_current = release.key in self._downloaded or self._can_reuse(release)
        if is_current and path.exists() and _is_sound_download(path, self._identity_text(release)):
            return path
        return None

    def _load_facts(self, release: Release, bucket: str, kept: "KeptBinary | None") -> WheelFacts:
        facts = None
        if self._can_reuse(release):
            facts = self.cache.get(bucket, self._cache_key(release), WheelFacts)
        if facts and facts.revision >= wheel_facts.FACTS_REVISION:
            return facts
        current = self._shipped.read(release.filename, release.sha256)
        if current is None:
            # A record from an older cuwheel lacks some fields. That is worth reading the wheel again, but no download.
            if facts and not self._find_on_disk(release):
                return facts
            current = self.read_facts_afresh(release, on_windows=bucket == _WINDOWS_FACTS_BUCKET, kept=kept)
        self._put(bucket, release, current)
        return current

    def _load_listing(self, release: Release) -> WheelListing | None:
        """Return the listing from the cheapest place that can be trusted: the cache, a file, or range requests."""
        key = self._cache_key(release)
        stored = None
        if self._can_reuse(release):
            stored = self.cache.get(_LISTINGS_BUCKET, key, StoredListing)
            # A verified listing was read from a whole file. Any other is trusted for a while after it is confirmed.
            if stored and stored.is_verified:
                return stored.listing
            for on_windows in (False, True):
                if self.cache.has(_facts_bucket(release, on_windows), key):
                    return self._listing_from_facts(release, on_windows)
        if self.has_shipped_facts(release):
            return self._listing_from_facts(release)
        path = local_path(release.location)
        if path and path.exists():
            return wheel_facts.listing_of(self.archive(release))
        if stored and (stored.is_trusted(time.time()) or not self.uv.uses_network):
            return stored.listing
        # Offline, no index is asked, but a URL in --find-links may still use the network.
        if self.uv.offline and (path or not self.uv.uses_network):
            return self.cache.get(_UNCONFIRMED_LISTINGS_BUCKET, key, WheelListing)
        self._require_reachable(release)
        return self._list_remote_wheel(release, stored)

    def _listing_from_facts(self, release: Release, on_windows: bool = False) -> WheelListing:
        listing = self.facts(release, on_windows).listing
        if is_remote(release.location):  # it is much quicker to load by itself
            self._put(_LISTINGS_BUCKET, release, StoredListing(listing, is_verified=True))
        return listing

    def _list_remote_wheel(self, release: Release, earlier: StoredListing | None) -> WheelListing | None:
        """Read a listing by range requests. No hash covers those, so it counts as confirmed once two runs agree."""
        try:
            current = remote_wheel.read_listing(release, self.client)
        except NoByteRangesError:  # the caller can download it
            return None
        if current is None:
            return self._listing_from_facts(release)
        if earlier and earlier.listing == current.listing:
            current = replace(current, confirmed_at=time.time())
        self._put(_LISTINGS_BUCKET, release, current)
        return current.listing

    def _download(self, release: Release, path: Path) -> None:
        self._require_reachable(release)
        log.info("downloading %s", release.filename)
        with self.cache.scratch() as folder:
            remote = DownloadSource(release.filename, release.location, release.sha256)
            downloaded = long_path(folder / release.filename)
            download(remote, downloaded, self.client, DownloadProgress())
            if not release.sha256:
                remote_wheel.require_intact(release, downloaded, self._identity(release))
            long_path(path.parent).mkdir(parents=True, exist_ok=True)
            rename(downloaded, long_path(path))

    def _require_reachable(self, release: Release) -> None:
        """Raise an error for a wheel that is not on the disk, and that cannot or may not be fetched."""
        if local_path(release.location):
            raise MachineError(f"{release.location} is gone, and its facts are not in the cache")
        if not self.uv.uses_network:
            raise MachineError(f"{release} is not in the cache, and --no-index forbids fetching it")


def _facts_bucket(release: Release, on_windows: bool = False) -> str:
    if wheel_facts.is_for_windows(release.filename, on_windows):
        return _WINDOWS_FACTS_BUCKET
    return _FACTS_BUCKET


def _is_sound_download(path: Path, identity: str) -> bool:
    """Return whether a cached wheel is undamaged. It is verified again only if its size or time has changed.

    A wheel with no hash must also have been downloaded when the server gave this `identity`, unless that is empty.
    """
    with contextlib.suppress(OSError):
        if path.with_suffix(_STAMP_SUFFIX).read_bytes() == _stamp_of(path, identity):
            return True
    if identity:
        return False
    try:
        archive = WheelArchive(path)
        archive.verify(archive.members)
    except InputError:
        return False
    with contextlib.suppress(OSError):  # a cache may be shared read-only
        _write_stamp(path, identity)
    return True


def _write_stamp(path: Path, identity: str) -> None:
    path.with_suffix(_STAMP_SUFFIX).write_bytes(_stamp_of(path, identity))


def _stamp_of(path: Path, identity: str) -> bytes:
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {identity}".strip().encode()
