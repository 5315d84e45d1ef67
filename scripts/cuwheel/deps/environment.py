"""A wheel together with one choice of its dependencies."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.binary.facts import Binary
from cuwheel.catalog import libraries, platforms
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import in_parallel
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import Listing
from cuwheel.wheel.python import script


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
        answer = resolver.resolve(_requirements(resolver, root.listing, extras), root.listing.name, pins)
        return cls(resolver, root, extras, {release.name: release for release in answer.items}, answer.skipped)

    def swapped(self, release: Release) -> "Environment":
        """With one package exchanged, whatever the requirements say."""
        return replace(self, releases={**self.releases, release.name: release})

    def with_version(self, release: Release) -> "Environment":
        """What a user has who installs this version of one dependency. The rest stays new if it can."""
        changed = self.swapped(release)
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
        """For each package, who requires it."""
        edges: dict[str, list[Edge]] = {}
        queue: list[tuple[Listing, Iterable[str]]] = [(self.root.listing, self.extras)]
        seen = set()
        for listing, extras in queue:
            for requirement in _requirements(self.resolver, listing, extras):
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
            found += {edge.parent for edge in edges.get(name, ())} & self.releases.keys() - set(found)
        return found

    def relevant_facts(self, everything: bool = False) -> dict[str, WheelFacts]:
        """The facts of each dependency that may provide a needed library, or whose import may load one.

        Only these are downloaded. With `everything`, any dependency that has a binary counts.
        """
        facts: dict[str, WheelFacts] = {}
        wanted = set(_wanted_by_root(self.root))
        while True:
            fresh = [name for name in self.lineage(self._providers(wanted, everything)) if name not in facts]
            fresh = fresh or self._unlisted_candidate(wanted)
            loaded = in_parallel(self.resolver.store.facts, (self.releases[name] for name in fresh), threads=2)
            facts.update(zip(fresh, loaded, strict=True))
            self.listings.update((name, facts[name].listing) for name in fresh)
            more = {
                name
                for wheel in facts.values()
                for member, binary in wheel.binaries.items()
                if _matches(member, wanted)
                for name in _wanted_by(binary)
            }
            if not fresh and more <= wanted:
                return facts
            wanted |= more

    def _providers(self, wanted: set[str], everything: bool) -> list[str]:
        return [
            name
            for name, listing in self.listings.items()
            if any(everything or _matches(m, wanted) for m in listing.libraries)
        ]

    def _unlisted_candidate(self, wanted: set[str]) -> list[str]:
        """If a library is still lacking, the likeliest of the dependencies whose file list is unknown."""
        unlisted = [release for name, release in self.releases.items() if name not in self.listings]
        if not unlisted:
            return []
        members = [member for listing in (self.root.listing, *self.listings.values()) for member in listing.libraries]
        lacking = [name for name in wanted if not any(_matches(member, {name}) for member in members)]
        stems = [name.lower().removeprefix("lib").partition(".")[0] for name in lacking]

        def unlikelihood(release: Release) -> tuple[bool, bool]:
            return not any(stem in release.name for stem in stems), release.filename.endswith("-any.whl")

        return [min(unlisted, key=unlikelihood).name] if lacking else []

    def _listing(self, name: str) -> Listing:
        if name not in self.listings:
            self.listings[name] = self.resolver.store.facts(self.releases[name]).listing
        return self.listings[name]

    def _satisfied(self, requirement: Requirement) -> bool:
        name = canonicalize_name(requirement.name)
        release = self.releases.get(name)
        return name in self.skipped or bool(
            release and requirement.specifier.contains(release.version, prereleases=True)
        )


def _requirements(resolver: Resolver, listing: Listing, extras: Iterable[str]) -> list[Requirement]:
    """A wheel's requirements with these extras, following those that name the wheel itself."""
    wanted = set(extras)
    while True:
        active = resolver.target.active(listing.requirements, wanted)
        more = {extra for r in active if canonicalize_name(r.name) == listing.name for extra in r.extras}
        if more <= wanted:
            return active
        wanted |= more


def _wanted_by_root(root: WheelFacts) -> Iterator[str]:
    for binary in root.binaries.values():
        yield from _wanted_by(binary)
    yield from (wrapped.library for wrapped in root.wrapped)
    for step in script.flatten(step for name in root.script.roots for step in root.script.modules.get(name, ())):
        if step.kind in (script.OPEN, script.SEARCH):
            yield from (name for name in step.names if libraries.identify(name))


def _wanted_by(binary: Binary) -> Iterator[str]:
    yield from (posixpath.basename(name) for name in binary.needs if not platforms.is_system(name))
    yield from libraries.opened_by(binary.soname, binary.version_definitions, binary.mentions)


def _matches(member: str, wanted: set[str]) -> bool:
    """Whether a file is one of the wanted libraries, or another version or renamed copy of one of NVIDIA's."""
    name = member.rpartition("/")[2]
    if name in wanted or (name.lower().endswith(".dll") and name.lower() in map(str.lower, wanted)):
        return True
    library = libraries.identify(name)
    return library is not None and any(
        (other := libraries.identify(one)) and other.name == library.name for one in wanted
    )
