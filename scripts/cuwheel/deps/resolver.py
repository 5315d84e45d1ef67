"""Ask which releases exist, and which of them an installer would pick."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.deps.index_cache import IndexCache
from cuwheel.deps.release import Release, Releases
from cuwheel.deps.store import WheelStore
from cuwheel.remote import constraints, index
from cuwheel.remote.uv import UnresolvableError
from cuwheel.storage.cache import digest
from cuwheel.util.text import parse_toml
from cuwheel.util.threads import Once
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import Target, allows_python

_SOURCE_ONLY = re.compile(r"Wheels are required for `([\w.-]+)`")


def unmarked(requirement: Requirement) -> str:
    """The requirement as text, without its marker."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}" + (f" @ {requirement.url}" if requirement.url else str(requirement.specifier))


def is_exact(allowed: SpecifierSet) -> bool:
    return any(clause.operator in ("==", "===") and not clause.version.endswith("*") for clause in allowed)


class Resolver:
    def __init__(self, store: WheelStore, target: Target) -> None:
        self.store, self.target = store, target
        self.constraints = target.active(constraints.requirements(store.uv.constraints))
        self.answers = IndexCache(store.cache, store.uv)
        self._wheels = Once[list[index.Link]]()

    def resolve(self, requirements: Iterable[Requirement], root: str = "", pins: Iterable[str] = ()) -> Releases:
        """The newest versions that fit, without `root`, which the caller has."""
        wanted = sorted({unmarked(r) for r in requirements if canonicalize_name(r.name) != root})
        limits = sorted({*map(unmarked, self.constraints), *pins})
        key = digest("resolve", self.target, wanted, limits, root)
        return self.answers.get(key, lambda: self._ask_uv(wanted, limits, root)) if wanted else Releases(())

    def releases(self, name: str, allowed: SpecifierSet | None = None) -> list[Release]:
        """The best wheel of each version for the target, oldest first."""
        allowed = allowed or SpecifierSet()

        def ask() -> Releases:
            fitting = [
                (rank, link)
                for link in self.links(name)
                if (is_exact(allowed) or not link.yanked) and allows_python(link.requires_python, self.target.python)
                if (rank := self.target.rank(link.filename)) is not None
            ]
            offered = (Release.at(link.url, link.sha256) for _, link in sorted(fitting, reverse=True))
            best = {release.version: release for release in offered}
            return Releases(tuple(best[version] for version in sorted(allowed.filter(best))))

        return list(self.answers.get(digest("releases", self.target, name, str(allowed)), ask).items)

    def facts(self, release: Release) -> WheelFacts:
        return self.store.facts(release, self.target.windows)

    def siblings(self, release: Release) -> list[Release]:
        """One wheel for each other platform of the same version."""

        def ask() -> Releases:
            same = (link for link in self.links(release.name) if f"-{release.version}-" in link.filename)
            by_platform = {link.filename.rpartition("-")[2]: link for link in same}
            by_platform.pop(release.filename.rpartition("-")[2], None)
            return Releases(tuple(Release.at(link.url, link.sha256) for link in by_platform.values()))

        return list(self.answers.get(digest("siblings", release.key), ask).items)

    def links(self, name: str) -> list[index.Link]:
        return self._wheels.get(name, lambda: index.links(name, self.store.uv.sources, self.store.client))

    def _ask_uv(self, wanted: list[str], limits: list[str], root: str) -> Releases:
        flags = (
            "--format=pylock.toml",
            f"--python-platform={self.target.triple}",
            f"--python-version={self.target.python}",
        )
        skipped: list[str] = []
        while True:
            files = {"--constraints": "\n".join(limits), "--excludes": "\n".join([root, *skipped])}
            try:
                lock = parse_toml(self.store.uv.compile(wanted, *flags, files=files), "uv's answer")
                break
            except UnresolvableError as error:  # an sdist is never built, so its package is left out
                source_only = set(_SOURCE_ONLY.findall(str(error))) - set(skipped)
                if not source_only:
                    raise
                skipped += sorted(source_only)
        releases = []
        for package in lock.get("packages", []):
            files_of = package.get("wheels") or [package.get("archive", {})]
            links = [_link(file) for file in files_of if file]
            ranked = [
                (rank, link)
                for link in links
                if link.filename.endswith(".whl") and (rank := self.target.rank(link.filename)) is not None
            ]
            if ranked:
                releases.append(Release.at(min(ranked)[1].url, min(ranked)[1].sha256))
            else:
                skipped.append(package["name"])
        return Releases(tuple(releases), tuple(skipped))


def _link(file: dict[str, Any]) -> index.Link:
    return index.Link(
        file.get("url") or Path(file["path"]).absolute().as_uri(), file.get("hashes", {}).get("sha256", "")
    )
