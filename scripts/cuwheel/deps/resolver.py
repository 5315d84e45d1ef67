"""Ask the package indexes which wheels exist, and ask uv which of them an installer would pick.

A `Release` is one wheel file, and `Releases` a list of them. The `WheelStore` holds the index clients and the cache.
A `Link` is a file on an index's page. A `UvAudit` runs uv again if a failed request may have swayed its answer. It then
hands uv `UvOverrides`, which include the true requirements of the wheels that were given to `audit.state`.

A `WheelListing` is a wheel's file names and metadata, such as its requirements.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cuwheel.deps import remote_wheel
from cuwheel.deps.index_cache import IndexCache
from cuwheel.deps.release import Release, Releases
from cuwheel.deps.store import WheelStore
from cuwheel.deps.uv_audit import UvAudit, solution_matches_requirements
from cuwheel.remote import constraints
from cuwheel.remote.http import ServerError
from cuwheel.remote.index import Link
from cuwheel.remote.urls import is_remote
from cuwheel.remote.uv import UnresolvableError, UvOutcome, UvOverrides, compile_error
from cuwheel.storage.cache import make_cache_key
from cuwheel.util.text import parse_toml
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.target import Target, allows_python

_ONLY_AN_SDIST = re.compile(r"Wheels are required for `(?P<package>[\w.-]+)`")  # in uv's error
_ONLY_OTHER_ABIS = re.compile(r"we only found wheels for `(?P<package>[\w.-]+)`")


def without_marker(requirement: Requirement) -> str:
    """Return a requirement as text, without its environment marker."""
    text = requirement.name
    if requirement.extras:
        text += f"[{','.join(sorted(requirement.extras))}]"
    if requirement.url:
        return f"{text} @ {requirement.url}"
    return f"{text}{requirement.specifier}"


def pins_one_version(allowed: SpecifierSet) -> bool:
    """Return whether a specifier pins one version. Only then does an installer take a yanked release."""
    return any(clause.operator in ("==", "===") and not clause.version.endswith("*") for clause in allowed)


class Resolver:
    """A finder of wheels for one `target`: a platform and a Python, which need not be this machine's."""

    def __init__(self, store: WheelStore, target: Target) -> None:
        self.store = store
        self.target = target
        self.constraints = target.active_requirements(constraints.requirements(store.uv.constraints))  # the user's
        self._answers = IndexCache(store.cache, store.uv)
        self._target_key = f"{target} free-threaded" if target.free_threaded else str(target)  # for the cache
        self._resolved: set[Release] = set()  # every wheel on a server that uv has picked
        self._found_on_index: set[str] = set()  # the packages that uv has found in this run

    def resolve(self, requirements: Iterable[Requirement], root: str = "", pins: Iterable[str] = ()) -> Releases:
        """Return the newest set of wheels that meets the requirements, the user's constraints and `pins`.

        The package `root` is left out, as the caller has its wheel.
        """
        wanted = sorted({without_marker(needed) for needed in requirements if canonicalize_name(needed.name) != root})
        if not wanted:
            return Releases(())
        limits = sorted({*map(without_marker, self.constraints), *pins})
        key = make_cache_key("resolve", self._target_key, wanted, limits, root)
        solution = self._answers.get(key, lambda: self._resolve_with_uv(wanted, limits, root))
        self._resolved.update(release for release in solution.items if is_remote(release.location))
        return solution

    def releases(self, name: str, allowed: SpecifierSet | None = None) -> list[Release]:
        """Return the target's best wheel of each allowed version of a package, oldest first."""
        allowed = allowed or SpecifierSet()
        key = make_cache_key("releases", self._target_key, name, str(allowed))
        releases = list(self._answers.get(key, lambda: self._list_releases(name, allowed)).items)
        if not releases and name in self._found_on_index and not self.links(name):
            raise ServerError(f"the index had {name} a moment ago, and now says that it has not")
        return releases

    def siblings(self, release: Release) -> list[Release]:
        """Return one wheel of the same version for each other platform."""
        key = make_cache_key("siblings", release.key)
        return list(self._answers.get(key, lambda: self._list_siblings(release)).items)

    def links(self, name: str) -> list[Link]:
        """Return every wheel of a package, for any platform."""
        return self.store.indexes.links(name)

    def facts(self, release: Release) -> WheelFacts:
        """Return what a wheel holds, read for the target's operating system."""
        facts = self.store.facts(release, self.target.windows)
        # If the index gives no hash, uv makes one from whatever it is sent.
        # So check that the wheel's .dist-info is for the package and the version in its file name.
        if release in self._resolved and not remote_wheel.is_labelled_as_named(facts.listing):
            raise remote_wheel.wrong_file_error(release)
        return facts

    def _list_releases(self, name: str, allowed: SpecifierSet) -> Releases:
        links = [link for link in self.links(name) if allows_python(link.requires_python, self.target.python)]
        if not pins_one_version(allowed):
            links = [link for link in links if not link.yanked]
        best_by_version = {}
        for link in reversed(self._installable(links)):  # a better wheel replaces a worse one
            release = Release.at(link.url, link.sha256)
            best_by_version[release.version] = release
        versions = sorted(allowed.filter(best_by_version))
        return Releases(tuple(best_by_version[version] for version in versions))

    def _list_siblings(self, release: Release) -> Releases:
        by_platform = {}
        for link in self.links(release.name):
            if f"-{release.version}-" in link.filename:
                by_platform[_platform_part(link.filename)] = link
        by_platform.pop(_platform_part(release.filename), None)
        return Releases(tuple(Release.at(link.url, link.sha256) for link in by_platform.values()))

    def _installable(self, links: Iterable[Link]) -> list[Link]:
        """Return the wheels that the target can install, in the order that it prefers them."""
        ranked = []
        for link in links:
            rank = self.target.rank(link.filename) if link.filename.endswith(".whl") else None
            if rank is not None:
                ranked.append((rank, link))
        return [link for _, link in sorted(ranked)]

    def _resolve_with_uv(self, wanted: list[str], limits: list[str], root: str) -> Releases:
        audit = UvAudit(self.store)
        lock: dict[str, Any] = {}
        skipped: list[str] = []

        def ask_uv(corrections: UvOverrides) -> UvOutcome:
            nonlocal lock, skipped
            outcome, skipped = self._lock_without_sdists(wanted, limits, root, corrections)
            if outcome.code == 0:
                lock = parse_toml(outcome.stdout, "uv's answer")
                audit.state(self._find_misread(self._read_lock(lock, skipped), wanted, root))
            return outcome

        outcome = audit.run(ask_uv)
        if outcome.code:
            raise compile_error(outcome)
        # `log.tried` has the file names that uv tried, by package.
        if self.store.asks_servers:
            self._found_on_index.update(outcome.log.tried)
        if self.target.free_threaded:
            return self._take_free_threaded_wheels(lock, skipped, (wanted, limits, root))
        return self._read_lock(lock, skipped)

    def _take_free_threaded_wheels(
        self, lock: dict[str, Any], skipped: list[str], request: tuple[list[str], list[str], str]
    ) -> Releases:
        """Return the free-threaded wheels of a solution. Without such a Python, uv can solve only for the usual build.

        If a chosen version has no such wheel and an older one has, the `request` is resolved again with that limit.
        """
        wanted, limits, root = request
        chosen = {package["name"]: f"=={package['version']}" for package in lock.get("packages", [])}
        asked = [Requirement(text) for text in (*wanted, *limits)]
        for name in skipped:
            chosen[name] = ",".join(str(each.specifier) for each in asked if canonicalize_name(each.name) == name)
        releases = []
        without_wheel = []
        for name, specifier in chosen.items():
            if matching := self.releases(name, SpecifierSet(specifier)):
                releases.append(matching[-1])
                continue
            older = []
            if name not in skipped:
                version = Version(specifier.removeprefix("=="))
                older = self.releases(name, SpecifierSet(f"<{version.public}"))
            if older:
                with contextlib.suppress(UnresolvableError):
                    limit = f"{name}<={older[-1].version.public}"
                    return self._resolve_with_uv(wanted, [*limits, limit], root)
            without_wheel.append(name)
        return Releases(tuple(releases), tuple(without_wheel))

    def _lock_without_sdists(
        self, wanted: list[str], limits: list[str], root: str, corrections: UvOverrides
    ) -> tuple[UvOutcome, list[str]]:
        """Have uv write a pylock.toml. Also return the packages left out of it because an sdist is never built."""
        flags = [
            "--format=pylock.toml",
            f"--python-platform={self.target.triple}",
            f"--python-version={self.target.python}",
        ]
        skipped: list[str] = []
        while True:
            files = {"--constraints": "\n".join(limits), "--excludes": "\n".join([root, *skipped])}
            outcome = self.store.uv.compile(wanted, *flags, files=files, corrections=corrections)
            message = " ".join(outcome.log.message.split())
            newly_skipped = set(_ONLY_AN_SDIST.findall(message))
            if self.target.free_threaded:  # uv refuses these wheels, so `_take_free_threaded_wheels` chooses them
                newly_skipped.update(_ONLY_OTHER_ABIS.findall(message))
            newly_skipped -= set(skipped)
            if not outcome.is_unresolvable or not newly_skipped:
                return outcome, skipped
            skipped += sorted(newly_skipped)

    def _read_lock(self, lock: dict[str, Any], left_out: list[str]) -> Releases:
        releases = []
        skipped = list(left_out)
        for package in lock.get("packages", []):
            files = package.get("wheels") or [package.get("archive")]
            wheels = self._installable(_link_in_lock(file) for file in files if file)
            if wheels:
                releases.append(Release.at(wheels[0].url, wheels[0].sha256))
            else:
                skipped.append(package["name"])
        return Releases(tuple(releases), tuple(skipped))

    def _find_misread(self, solution: Releases, wanted: list[str], root: str) -> list[WheelListing]:
        """Return the solution's listings if uv seems to have gone by other requirements than theirs, or else none."""
        if not self.store.asks_servers:
            return []
        if self.store.uv.logins.has_shared_server:  # the pages say which login goes with which file
            in_parallel(self.links, [release.name for release in solution.items])
        listings = {listing.name: listing for listing in in_parallel(self.store.listing, solution.items) if listing}
        unlisted = {release.name for release in solution.items} - listings.keys()
        # The solution must have just the wheels that the requirements, and then their own, call for.
        if solution_matches_requirements(
            map(Requirement, wanted), listings, self.target, {root, *solution.skipped, *unlisted}
        ):
            return []
        return list(listings.values())


def _platform_part(filename: str) -> str:
    return filename.rpartition("-")[2]


def _link_in_lock(file: dict[str, Any]) -> Link:
    """Return the link for an entry of a pylock.toml, which has a `url` or a `path`."""
    url = file.get("url") or Path(file["path"]).absolute().as_uri()
    return Link(url, file.get("hashes", {}).get("sha256", ""))
