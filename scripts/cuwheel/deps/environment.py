"""Model what a user would have after installing a wheel: the wheel, and one choice of versions for its dependencies.

A `Release` is one wheel of one version of a package. A `WheelListing` is a wheel's file names and requirements, which
can often be read without a download. `WheelFacts` is the listing together with what is read from the binaries.

A "host" is a package that users install beside the wheel although the wheel does not require it, such as torch for
many of its extensions. Hosts, and what they require, count among the dependencies.

The `Resolver` chooses versions for its `target`, a platform and a Python. `target.active_requirements` keeps the
requirements whose markers hold there.
"""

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
from cuwheel.wheel.listing import WheelListing


@dataclass(frozen=True)
class Edge:
    """An edge of the dependency graph: the package `parent` has this requirement."""

    parent: str
    requirement: Requirement


@dataclass(frozen=True)
class Environment:
    """A wheel with its resolved dependencies. Nothing is installed, and packages go by their normalised names."""

    resolver: Resolver
    root: WheelFacts  # the wheel itself
    extras: tuple[str, ...]  # the extras that the wheel is installed with
    releases: dict[str, Release]  # the chosen wheel of each dependency
    skipped: tuple[str, ...] = ()  # dependencies that have no wheel
    hosts: tuple[Requirement, ...] = ()

    @classmethod
    def newest(
        cls,
        resolver: Resolver,
        root: WheelFacts,
        extras: Iterable[str] = (),
        pins: Iterable[str] = (),
        hosts: Iterable[Requirement] = (),
    ) -> "Environment":
        """Return what a fresh install gives today. `pins` are further constraints, such as `numpy==2.1`."""
        extras = tuple(extras)
        hosts = tuple(resolver.target.active_requirements(hosts))
        requirements = [*requirements_of(resolver, root.listing, extras), *hosts]
        solution = resolver.resolve(requirements, root.listing.name, pins)
        releases = {release.name: release for release in solution.items}
        return cls(resolver, root, extras, releases, solution.skipped, hosts)

    def with_version(self, release: Release) -> "Environment":
        """Return what a user has who installs this version of one dependency.

        The others stay if every requirement is still met. Otherwise all are resolved anew, with this version pinned.
        """
        changed = replace(self, releases={**self.releases, release.name: release})
        if release.name not in changed.listings:  # its own requirements must be known
            changed.listings[release.name] = self.resolver.facts(release).listing
        requirements = [edge.requirement for edges in changed.edges.values() for edge in edges]
        if all(map(changed._satisfies, requirements)):
            return changed
        pin = f"{release.name}=={release.version}"
        return Environment.newest(self.resolver, self.root, self.extras, [pin], self.hosts)

    def allowed(self, name: str) -> SpecifierSet:
        """Return the versions of a package that every requirement on it, and the user's constraints, let in."""
        requirements = [edge.requirement for edge in self.edges.get(name, ())]
        requirements += [
            candidate for candidate in self.resolver.constraints if canonicalize_name(candidate.name) == name
        ]
        return SpecifierSet(",".join(str(candidate.specifier) for candidate in requirements if candidate.specifier))

    def with_dependents(self, names: Iterable[str]) -> list[str]:
        """Return these dependencies, then the dependencies that require them, and so on. The root is left out."""
        found = list(names)
        for name in found:  # the list grows while it is walked
            parents = {edge.parent for edge in self.edges.get(name, ()) if edge.parent in self.releases}
            found += sorted(parents - set(found))
        return found

    @property
    def host_names(self) -> list[str]:
        """Return the names of the hosts that have a wheel."""
        names = (canonicalize_name(host.name) for host in self.hosts)
        return [name for name in dict.fromkeys(names) if name in self.releases]

    @cached_property
    def only_for_hosts(self) -> set[str]:
        """Return the hosts and their dependencies, apart from those that the wheel's own requirements lead to."""
        if not self.hosts:
            return set()
        return self.releases.keys() - self._find_edges(self.extras, hosts=()).keys()

    @cached_property
    def only_for_extras(self) -> set[str]:
        """Return the dependencies that a user who names no extra lacks."""
        if not self.extras:
            return set()
        return self.releases.keys() - self._find_edges((), self.hosts).keys()

    @cached_property
    def listings(self) -> dict[str, WheelListing]:
        """Return the dependencies' listings that can be read without a download. Callers may add others to the dict."""
        listings = in_parallel(self.resolver.store.listing, self.releases.values())
        return {name: listing for name, listing in zip(self.releases, listings, strict=True) if listing}

    @property
    def edges(self) -> dict[str, list[Edge]]:
        """Return the requirements on each package, as far as `listings` shows them."""
        count = len(self.listings)
        if count not in self._edges_by_listing_count:
            self._edges_by_listing_count[count] = self._find_edges(self.extras, self.hosts)
        return self._edges_by_listing_count[count]

    @cached_property
    def _edges_by_listing_count(self) -> dict[int, dict[str, list[Edge]]]:
        """Return the memo of `edges`, which must be found again whenever a listing has been added."""
        return {}

    def _find_edges(self, extras: Iterable[str], hosts: Iterable[Requirement]) -> dict[str, list[Edge]]:
        """Follow the requirements of the wheel and of these hosts. The parent of a host's own edge has no name."""
        edges: dict[str, list[Edge]] = {}
        own_requirements = requirements_of(self.resolver, self.root.listing, extras)
        to_visit = [(self.root.listing.name, own_requirements), ("", list(hosts))]
        visited = set()
        for parent, requirements in to_visit:
            for requirement in requirements:
                name = canonicalize_name(requirement.name)
                edges.setdefault(name, []).append(Edge(parent, requirement))
                name_and_extras = (name, frozenset(requirement.extras))
                if name in self.listings and name_and_extras not in visited:
                    visited.add(name_and_extras)
                    to_visit.append(
                        (name, requirements_of(self.resolver, self.listings[name], requirement.extras, strict=False))
                    )
        edges.pop(self.root.listing.name, None)
        return edges

    def _satisfies(self, requirement: Requirement) -> bool:
        name = canonicalize_name(requirement.name)
        if name in self.skipped:
            return True
        release = self.releases.get(name)
        return release is not None and requirement.specifier.contains(release.version, prereleases=True)


def requirements_of(
    resolver: Resolver, listing: WheelListing, extras: Iterable[str], strict: bool = True
) -> list[Requirement]:
    """Return a wheel's requirements with these extras. Follow an extra that requires another of its extras.

    If `strict`, a malformed requirement is an error. Otherwise it is left out.
    """
    declared = listing.requirements if strict else listing.readable_requirements
    extras = set(extras)
    while True:
        requirements = resolver.target.active_requirements(declared, extras)
        on_itself = [candidate for candidate in requirements if canonicalize_name(candidate.name) == listing.name]
        added_extras = {extra for candidate in on_itself for extra in candidate.extras} - extras
        if not added_extras:
            return requirements
        extras |= added_extras
