"""Make sure that uv's answer comes from what the indexes hold, and not from a request that failed.

When a page is refused or is a maintenance notice, or a wheel's metadata arrives damaged, uv takes another version or
another index, or says that there is no solution. A check would then pass a wheel that users cannot load, or blame a
good one. So wherever uv's log shows that it passed over something, cuwheel fetches that itself. If that fails too, it
is an outage. If it works, uv is run again with *corrections*: the links and the requirements as cuwheel has read them.

A `WheelListing` is a wheel's file names and requirements. A *solution* has one version for each package. A `WheelStore`
gives uv, the indexes and the listings. A `Link` is one file on an index's page, and a `Target` is the platform and
Python that the solution is for.
"""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.deps import remote_wheel
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.remote.http import ServerError
from cuwheel.remote.index import Link, is_file_of, is_wheel_of, write_page
from cuwheel.remote.urls import is_remote
from cuwheel.remote.uv import UvOutcome, UvOverrides
from cuwheel.remote.uv_log import UvLog
from cuwheel.remote.uv_settings import TomlTable
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target

_MOST_RUNS = 8  # each run may bring new packages that need corrections, but an index may also never settle


class UvAudit:
    """The corrections for one question to uv. With `takes_lowest`, uv is asked for the oldest versions."""

    def __init__(self, store: WheelStore, takes_lowest: bool = False) -> None:
        self._store = store
        self._takes_lowest = takes_lowest
        self._links: dict[str, list[Link]] = {}  # by package
        self._listings: dict[str, WheelListing] = {}  # by file name
        self._stale_packages: set[str] = set()  # uv must not use the pages of these that it has cached
        self._absent_on_403: frozenset[str] = frozenset()  # the indexes that answer 403 for what they lack
        if store.asks_servers:
            self._absent_on_403 = frozenset(store.indexes.absent_on_403)

    def run(self, ask_uv: Callable[[UvOverrides], UvOutcome]) -> UvOutcome:
        """Call `ask_uv` until its outcome needs no more corrections, and return that. It may call `state` itself."""
        before = self._corrections()
        for _ in range(_MOST_RUNS):
            outcome = ask_uv(before)
            if self._store.asks_servers and (outcome.code == 0 or outcome.is_unresolvable):
                self._review(outcome)
            after = self._corrections()
            if after == before:
                return outcome
            before = after
        raise ServerError("the package index gives another answer each time that it is asked")

    def state(self, listings: Iterable[WheelListing]) -> None:
        """Have uv take the requirements of these wheels from their listings."""
        for listing in listings:
            with contextlib.suppress(InputError):  # uv is right to pass over a wheel with unreadable requirements
                _ = listing.requirements
                self._listings[listing.filename] = listing

    def _corrections(self) -> UvOverrides:
        metadata = []
        for listing in self._listings.values():
            table: TomlTable = {
                "name": listing.name,
                "version": str(listing.version),
                "provides-extras": listing.extras,
            }
            table["requires-dist"] = tuple(map(str, listing.requirements))
            if listing.requires_python:
                table["requires-python"] = listing.requires_python
            metadata.append(table)
        page = write_page(link for package in sorted(self._links) for link in self._links[package])
        return UvOverrides(page, metadata, set(self._stale_packages), self._absent_on_403)

    def _review(self, outcome: UvOutcome) -> None:
        """Fetch what uv passed over. `log.tried` has, for each package, the wheels that uv tried in order."""
        log = outcome.log
        # uv's reason for dropping a wheel lies in its requirements, so those of the newest dropped one are read.
        dropped = {package for package, tried in log.tried.items() if tried[0] != tried[-1]}
        lacking = set(log.exhausted)  # the packages of which uv ran out of versions
        if outcome.code:
            named = set(re.findall(r"[\w.-]*\w", log.message))
            dropped |= named & log.tried.keys()
            lacking |= dropped

        in_parallel(self._supply_links, sorted(lacking))
        for package, filename in sorted(log.unreadable):
            self._supply_unreadable(package, filename)
        for package in sorted(dropped):
            link = self._find_link(package, log.tried[package][0])
            if link and (listing := self._store.listing(Release.at(link.url, link.sha256))):
                self.state([listing])
        sources = self._store.uv.sources
        if outcome.code == 0 and len(sources.indexes) + len(sources.links) > 1:
            in_parallel(lambda package: self._compare_sources(package, log), sorted(log.tried))

        if lacking:
            self._absent_on_403 = frozenset(self._store.indexes.absent_on_403)

    def _supply_links(self, package: str) -> None:
        if links := [link for link in self._store.indexes.links(package, is_file_of) if is_remote(link.url)]:
            self._links[package] = links

    def _supply_unreadable(self, package: str, filename: str) -> None:
        """Read a wheel that uv could not. If it has the right hash and is unsound all the same, no user gets it."""
        link = self._find_link(package, filename)
        if link is None:
            if not any(offered.filename == filename for offered in self._store.indexes.links(package)):
                raise ServerError(f"{filename} could not be read, and the index no longer lists it")
            return
        with contextlib.suppress(InputError):
            listing = self._store.listing_or_download(Release.at(link.url, link.sha256))
            # Its .dist-info folder must be for the package and the version in its file name.
            if remote_wheel.is_labelled_as_named(listing):
                self.state([listing])

    def _find_link(self, package: str, filename: str) -> Link | None:
        links = self._store.indexes.links(package)
        return next((link for link in links if link.filename == filename and is_remote(link.url)), None)

    def _compare_sources(self, package: str, log: UvLog) -> None:
        """Look whether uv went on to another source because one that has a better version did not answer it."""
        # If only the default index has the package, there was no other source to go on to.
        if not self._store.indexes.is_beside_default_index(package):
            return
        chosen = log.tried[package][-1]
        links = self._store.indexes.links(package, is_file_of)
        if not any(link.filename == chosen for link in links):  # it is from an index that should not have been asked
            if package in self._stale_packages:
                raise ServerError(f"the indexes do not give the same files of {package} each time that they are asked")
            self._stale_packages.add(package)
            return
        versions = [parse_name(link.filename).version for link in links if is_wheel_of(link, package)]
        chosen_version = parse_name(chosen).version
        for version in versions:
            is_better = version > chosen_version or (self._takes_lowest and version < chosen_version)
            if is_better and not version.is_prerelease and log.allows(package, version):
                self._supply_links(package)
                return


def solution_matches_requirements(
    requirements: Iterable[Requirement], listings: Mapping[str, WheelListing], target: Target, left_out: Collection[str]
) -> bool:
    """Return whether the wheels of a solution are just those that the requirements, and then their own, call for.

    They are not if uv was sent another wheel's metadata. `left_out` are packages that nothing is known of.
    """
    to_visit = list(requirements)
    visited = set()
    for requirement in to_visit:
        package = canonicalize_name(requirement.name)
        if package in left_out:
            continue
        listing = listings.get(package)
        if listing is None or not requirement.specifier.contains(listing.version, prereleases=True):
            return False
        if (package, frozenset(requirement.extras)) not in visited:
            visited.add((package, frozenset(requirement.extras)))
            with contextlib.suppress(InputError):
                to_visit += target.active_requirements(listing.requirements, requirement.extras)
    return {package for package, _extras in visited} >= listings.keys() - set(left_out)
