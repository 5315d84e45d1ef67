"""A wheel together with one choice of its dependencies."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import Listing


@dataclass(frozen=True)
class Edge:
    """`parent` requires a package, with these versions."""

    parent: str
    requirement: Requirement


@dataclass(frozen=True)
class Environment:
    resolver: Resolver
    root: WheelFacts
    extras: tuple[str, ...]
    releases: dict[str, Release]
    skipped: tuple[str, ...] = ()  # dependencies that have no wheel

    @classmethod
    def newest(
        cls, resolver: Resolver, root: WheelFacts, extras: Iterable[str] = (), pins: Iterable[str] = ()
    ) -> "Environment":
        extras = tuple(extras)
        answer = resolver.resolve(requirements_of(resolver, root.listing, extras), root.listing.name, pins)
        return cls(resolver, root, extras, {release.name: release for release in answer.items}, answer.skipped)

    def with_version(self, release: Release) -> "Environment":
        """What a user has who installs this version of one dependency. The rest stays new if it can."""
        changed = replace(self, releases={**self.releases, release.name: release})
        changed._listing(release.name)
        if all(changed._satisfied(edge.requirement) for edges in changed.edges.values() for edge in edges):
            return changed
        return Environment.newest(self.resolver, self.root, self.extras, [f"{release.name}=={release.version}"])

    def allowed(self, name: str) -> SpecifierSet:
        """The versions of a package that every requirement on it, and the user's constraints, let in."""
        limits = [r for r in self.resolver.constraints if canonicalize_name(r.name) == name]
        requirements = [*(edge.requirement for edge in self.edges.get(name, ())), *limits]
        return SpecifierSet(",".join(str(r.specifier) for r in requirements if r.specifier))

    @cached_property
    def listings(self) -> dict[str, Listing]:
        """Of the dependencies whose file list can be had without downloading them, or that were downloaded."""
        found = in_parallel(self.resolver.store.listing, self.releases.values())
        return {name: listing for name, listing in zip(self.releases, found, strict=True) if listing}

    @property
    def edges(self) -> dict[str, list[Edge]]:
        """For each package, who requires it. More becomes known as listings are added."""
        if len(self.listings) not in self._edges:
            self._edges[len(self.listings)] = self._find_edges()
        return self._edges[len(self.listings)]

    @cached_property
    def _edges(self) -> dict[int, dict[str, list[Edge]]]:
        return {}

    def _find_edges(self) -> dict[str, list[Edge]]:
        edges: dict[str, list[Edge]] = {}
        queue: list[tuple[Listing, Iterable[str]]] = [(self.root.listing, self.extras)]
        seen = set()
        for listing, extras in queue:
            for requirement in requirements_of(self.resolver, listing, extras):
                name = canonicalize_name(requirement.name)
                edges.setdefault(name, []).append(Edge(listing.name, requirement))
                if name in self.listings and (key := (name, frozenset(requirement.extras))) not in seen:
                    seen.add(key)
                    queue.append((self.listings[name], requirement.extras))
        edges.pop(self.root.listing.name, None)
        return edges

    def lineage(self, names: Iterable[str]) -> list[str]:
        """These dependencies, and those that bring them in."""
        edges, found = self.edges, list(names)
        for name in found:
            found += sorted({edge.parent for edge in edges.get(name, ())} & self.releases.keys() - set(found))
        return found

    def _listing(self, name: str) -> Listing:
        if name not in self.listings:
            self.listings[name] = self.resolver.facts(self.releases[name]).listing
        return self.listings[name]

    def _satisfied(self, requirement: Requirement) -> bool:
        name = canonicalize_name(requirement.name)
        release = self.releases.get(name)
        return name in self.skipped or bool(
            release and requirement.specifier.contains(release.version, prereleases=True)
        )


def requirements_of(resolver: Resolver, listing: Listing, extras: Iterable[str]) -> list[Requirement]:
    """A wheel's requirements with these extras, following those that name the wheel itself."""
    wanted = set(extras)
    while True:
        active = resolver.target.active(listing.requirements, wanted)
        more = {extra for r in active if canonicalize_name(r.name) == listing.name for extra in r.extras}
        if more <= wanted:
            return active
        wanted |= more
