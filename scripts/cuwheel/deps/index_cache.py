"""What the index said, kept to save asking again and for use without it."""

import os
import time
import urllib.parse
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from cuwheel.deps.release import Release, Releases
from cuwheel.remote.urls import local_path, without_credentials
from cuwheel.remote.uv import UnresolvableError, Uv
from cuwheel.storage.cache import Cache, digest
from cuwheel.util.threads import Once

_SHELF = "answers-1"
_FRESH = 600  # seconds; PyPI lets its pages be cached as long
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class IndexCache:
    def __init__(self, cache: Cache, uv: Uv) -> None:
        self.cache, self.uv = cache, uv
        self._given = Once[Releases]()

    def get(self, key: str, ask: Callable[[], Releases]) -> Releases:
        return self._given.get(key, lambda: self._kept_or_asked(key, ask))

    def _kept_or_asked(self, key: str, ask: Callable[[], Releases]) -> Releases:
        known = self.cache.get(_SHELF, key, Releases)
        if known and self._is_fresh(known):
            return known
        try:
            answer = ask()
        except UnresolvableError:
            if known and self.uv.offline:
                return known
            raise
        if known and self.uv.offline and not answer.items:
            return known
        self.cache.put(_SHELF, key, replace(answer, sources=self._sources, asked=time.time()))
        return answer

    def _is_fresh(self, known: Releases) -> bool:
        local = (release for release in known.items if local_path(release.location))
        recent = 0 <= time.time() - known.asked < _FRESH and known.sources == self._sources != ""
        return recent and all(os.path.exists(one.location) and Release.at(one.location) == one for one in local)

    @cached_property
    def _sources(self) -> str:
        """Changes with the sources and with what their folders hold. Empty if asking again costs nothing."""
        places = [without_credentials(place) for place in (*self.uv.sources.indexes, *self.uv.sources.links)]
        hosts = [urllib.parse.urlsplit(place).hostname for place in places if not local_path(place)]
        if not hosts or any(host in _LOOPBACK for host in hosts) or os.environ.get("UV_NO_CACHE"):
            return ""
        folders = [path.stat().st_mtime_ns for place in places if (path := local_path(place)) and path.exists()]
        return digest(places, folders, os.environ.get("UV_EXCLUDE_NEWER"), os.environ.get("UV_PRERELEASE"))
