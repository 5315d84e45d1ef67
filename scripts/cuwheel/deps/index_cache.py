"""Cache the answers of package indexes, to avoid asking again within minutes and to work offline (--no-index).

An answer is a `Releases`: a list of wheels (`items`), such as all versions of a package or the solution of some
requirements. The sources are the configured indexes and --find-links locations (`links`). An answer's `skipped` are
the packages that have no wheel, and `asked` is the time at which it was fetched.
"""

import os
import time
import urllib.parse
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from cuwheel.deps.release import Release, Releases
from cuwheel.remote.urls import local_path, without_credentials
from cuwheel.remote.uv import UnresolvableError, Uv
from cuwheel.storage.cache import Cache, make_cache_key
from cuwheel.util.threads import OncePerKey

_BUCKET = "answers-1"  # the folder in the cache; the number is the version of its format
_FRESH_SECONDS = 600  # as long as PyPI allows its pages to be cached
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class IndexCache:
    """The answers of the indexes that `uv` is set up with, in memory and on disk."""

    def __init__(self, cache: Cache, uv: Uv) -> None:
        self._cache = cache
        self._uv = uv
        self._in_memory = OncePerKey[Releases]()

    def get(self, key: str, ask: Callable[[], Releases]) -> Releases:
        """Return the answer to the question that `key` stands for, calling `ask` unless a fresh answer is cached."""
        return self._in_memory.get(key, lambda: self._load_or_ask(key, ask))

    def _load_or_ask(self, key: str, ask: Callable[[], Releases]) -> Releases:
        """Return a fresh answer. Offline, fall back on a stored answer of any age if `ask` fails or finds nothing."""
        stored = self._cache.get(_BUCKET, key, Releases)
        if stored and self._is_fresh(stored):
            return stored
        offline_fallback = stored if self._uv.offline and stored and self._is_from_these_folders(stored) else None
        try:
            answer = ask()
        except UnresolvableError:
            if offline_fallback:
                return offline_fallback
            raise
        if offline_fallback and not answer.items:
            return offline_fallback
        if not answer.items and not answer.skipped:  # an index that is being restored may lack a package for a moment
            return answer
        to_store = replace(answer, sources=self._sources_digest, asked=time.time(), configured=self._configured_digest)
        self._cache.put(_BUCKET, key, to_store)
        return answer

    def _is_from_these_folders(self, stored: Releases) -> bool:
        """Return False if an answer names a local wheel, and this run's folders are others than the one that has it."""
        if stored.configured == self._configured_digest:  # its local wheels may be those of an index on the disk
            return True
        folders = [path.resolve() for path in map(local_path, self._uv.sources.links) if path]
        wheels = filter(None, (local_path(release.location) for release in stored.items))
        return not folders or all(wheel.parent.resolve() in folders for wheel in wheels)

    def _is_fresh(self, stored: Releases) -> bool:
        """Return whether an answer is recent, came from the same sources, and names no local file that has changed."""
        age = time.time() - stored.asked
        if not 0 <= age < _FRESH_SECONDS:
            return False
        if not self._sources_digest or stored.sources != self._sources_digest:
            return False
        local_releases = [release for release in stored.items if local_path(release.location)]
        return all(map(_is_unchanged_on_disk, local_releases))

    @cached_property
    def _configured_digest(self) -> str:
        """Return a digest of the sources that is the same online and offline."""
        return make_cache_key(self._uv.sources_identity)

    @cached_property
    def _sources_digest(self) -> str:
        """Return a digest that changes with the sources and with what their folders hold.

        It is empty if stored answers must not be reused: all sources are folders, one is on localhost,
        UV_NO_CACHE is set, or the pages must be read to learn which login goes with which file.
        """
        locations = [without_credentials(location) for location in (*self._uv.sources.indexes, *self._uv.sources.links)]
        hosts = []
        folder_times = []
        for location in locations:
            path = local_path(location)
            if path is None:
                hosts.append(urllib.parse.urlsplit(location).hostname)
            elif path.exists():
                folder_times.append(path.stat().st_mtime_ns)
        if not hosts or any(host in _LOOPBACK_HOSTS for host in hosts) or os.environ.get("UV_NO_CACHE"):
            return ""
        # This holds if one server has several sources, with different logins.
        if self._uv.logins.has_shared_server:
            return ""
        # With `first_wins`, a package comes only from the first index that has it.
        return make_cache_key(locations, folder_times, self._uv.sources.first_wins)


def _is_unchanged_on_disk(release: Release) -> bool:
    return os.path.exists(release.location) and Release.at(release.location) == release
