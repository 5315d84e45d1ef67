"""The facts of any wheel, local or remote: read once, then kept in the cache."""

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
from cuwheel.remote.download import Progress, Remote, download
from cuwheel.remote.http import Client, NoRangesError, RemoteFile
from cuwheel.remote.urls import local_path
from cuwheel.remote.uv import Uv
from cuwheel.storage.files import long, rename
from cuwheel.util.threads import Once
from cuwheel.wheel import directory
from cuwheel.wheel import facts as wheel_facts
from cuwheel.wheel import listing as listings
from cuwheel.wheel.archive import Archive, require_small
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.installed import open_archive
from cuwheel.wheel.listing import Listing

log = logging.getLogger(__name__)
# A shelf's number rises when its records change meaning. Older records are then read again from their wheels.
_FACTS, _LISTINGS = "facts-1", "listings-1"
_STAMP = ".stamp"
_WINDOWS_FACTS = "windows-facts-2"  # those on the shelf above lack delay imports and forwarders


def _shelf(release: Release, on_windows: bool = False) -> str:
    return _WINDOWS_FACTS if wheel_facts.is_for_windows(release.filename, on_windows) else _FACTS


def _stamp(path: Path) -> str:
    return f"{path.stat().st_size} {path.stat().st_mtime_ns}"


class WheelStore:
    def __init__(self, options: IndexOptions) -> None:
        self.options = options
        self.cache = options.cache
        self.uv = Uv(options)
        self._facts = Once[WheelFacts]()
        self._listings = Once[Listing | None]()

    def pinned(self, constraints: Sequence[str], pages: Sequence[str] = ()) -> "WheelStore":
        """Return a store with more constraints, and more pages of wheels, that shares what this one has read."""
        store = self.with_options(replace(self.options, find_links=(*self.options.find_links, *pages)))
        store.uv.constraints = [*self.uv.constraints, *constraints]
        return store

    def with_options(self, options: IndexOptions) -> "WheelStore":
        store = WheelStore(options)
        store._facts = self._facts
        store._listings = self._listings
        return store

    @cached_property
    def client(self) -> Client:
        places = (*self.uv.sources.indexes, *self.uv.sources.links)
        mirrors = (self.options.mirror, self.options.conda_channel, self.options.torch_index_url)
        return Client(os.environ | self.uv.variables, (*places, *mirrors))

    def facts(self, release: Release, on_windows: bool = False) -> WheelFacts:
        """Downloads the wheel if its facts are not known, and does not keep it.

        `on_windows` matters only for a wheel whose tag names no platform.
        """
        shelf = _shelf(release, on_windows)
        return self._facts.get(
            f"{shelf}/{release.key}",
            lambda: self.cache.get(shelf, release.key, WheelFacts) or self._read(release, shelf),
        )

    def warm(self, release: Release) -> None:
        """Load the facts if the cache has them, for a caller that will soon ask."""
        if self.cache.has(_shelf(release), release.key):
            self.facts(release)

    def listing(self, release: Release) -> Listing | None:
        """The file list and requirements. None if only a whole download would give them."""
        if facts := self._facts.known(f"{_shelf(release)}/{release.key}"):
            return facts.listing
        return self._listings.get(
            release.key, lambda: self.cache.get(_LISTINGS, release.key, Listing) or self._peek(release)
        )

    def file(self, release: Release) -> Path:
        """The wheel itself, downloaded into the cache if it is remote."""
        if path := self._at_hand(release):
            return path
        self._download(release, path := self._kept(release))
        path.with_suffix(_STAMP).write_text(_stamp(path), "utf-8")
        return path

    def _kept(self, release: Release) -> Path:
        return self.cache.root / "wheels" / release.key[:16] / release.filename

    def _at_hand(self, release: Release) -> Path | None:
        """A download that has changed on the disk since is read through once, and given up if it is damaged."""
        path = local_path(release.location) or self._kept(release)
        if local_path(release.location) or not path.exists():
            return path if path.exists() else None
        with contextlib.suppress(OSError):
            if path.with_suffix(_STAMP).read_bytes() == _stamp(path).encode():
                return path
        try:
            (archive := Archive(path)).verify(archive.members)
        except InputError:
            return None
        with contextlib.suppress(OSError):  # a cache may be shared read-only
            path.with_suffix(_STAMP).write_text(_stamp(path), "utf-8")
        return path

    def _read(self, release: Release, shelf: str) -> WheelFacts:
        with self.cache.scratch() as folder:
            if (path := self._at_hand(release)) is None:
                self._download(release, path := folder / release.filename)
            log.info("reading %s", release.filename)
            facts = wheel_facts.read(open_archive(path), folder, shelf == _WINDOWS_FACTS)
        self.cache.put(shelf, release.key, facts)
        return facts

    def _download(self, release: Release, path: Path) -> None:
        self._require_reachable(release)
        log.info("downloading %s", release.filename)
        with self.cache.scratch() as folder:
            remote = Remote(release.filename, release.location, release.sha256)
            download(remote, folder / "wheel", self.client, Progress())
            long(path.parent).mkdir(parents=True, exist_ok=True)
            rename(folder / "wheel", long(path))

    def _require_reachable(self, release: Release) -> None:
        if local_path(release.location):
            raise MachineError(f"{release.location} is gone, and its facts are not in the cache")
        if self.uv.offline and all(map(local_path, self.uv.sources.links)):
            raise MachineError(f"{release} is not in the cache, and --no-index forbids fetching it")

    def _peek(self, release: Release) -> Listing | None:
        for on_windows in (False, True):
            if self.cache.has(_shelf(release, on_windows), release.key):
                return self.facts(release, on_windows).listing
        if (path := local_path(release.location)) and path.exists():
            return wheel_facts.listing_of(open_archive(path))
        if self.uv.offline:
            return None
        self._require_reachable(release)
        try:
            with directory.open_zip(RemoteFile(self.client, release.location), release.filename) as archive:
                members = directory.index(archive, release.filename)

                def content(member: str) -> bytes:
                    require_small(members[member], release.filename)
                    return archive.read(members[member])

                listing = listings.read(release.filename, members, content)
        except (NoRangesError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):  # a download will say more
            return None
        self.cache.put(_LISTINGS, release.key, listing)
        return listing
