"""NVIDIA's packages on PyPI. They hold a compiler from CUDA 13 on, and libraries from 11.8."""

from dataclasses import replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.catalog import components, libraries
from cuwheel.catalog.components import Wanted
from cuwheel.catalog.versions import minor_of, numbers, starts_with
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.toolkit_files import Artifact, Offer
from cuwheel.errors import MachineError
from cuwheel.toolkit.source import Source, newest_first, no_release
from cuwheel.util.threads import in_parallel

_META = "cuda-toolkit"  # each of its extras pins a component's packages


class Pypi(Source):
    name = "pypi"

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(self.store, self.target)

    @cached_property
    def _metas(self) -> dict[str, Release]:
        offered = self._resolver.releases(_META)
        if not offered:
            raise MachineError(f"the package index has no {_META}")
        return {".".join(map(str, (*one.version.release, 0, 0)[:3])): one for one in offered}

    def versions(self) -> list[str]:
        return [one for one in newest_first(self._metas) if _has_compiler(one)]

    def offer(self, version: str, wanted: Wanted) -> Offer:
        """A release may pin a file that was yanked. Then an earlier one is tried."""
        first: Offer | None = None
        for release in newest_first(self._metas, version):
            offer, whole = self._offer(
                release, wanted if _has_compiler(release) else wanted.without(components.compiler())
            )
            if whole:
                return offer
            first = first or offer
        if first is None:
            raise no_release(version, self.versions())
        return first

    def _offer(self, version: str, wanted: Wanted) -> tuple[Offer, bool]:
        """Also whether every package that the release names for these components can be had."""
        listing = self.store.listing(self._metas[version]) or self.store.facts(self._metas[version]).listing
        extras = {components.canonical(extra): extra for extra in listing.extras if extra != "all"}
        chosen = [extras[name] for name in wanted.names if name in extras]
        pins = {canonicalize_name(r.name): r for r in self.target.active(listing.requirements, chosen)}
        addons = [self._addon(name, version, wanted) for name in wanted.names if _is_addon(name)]
        found = in_parallel(lambda one: self._artifact(one, version), [*pins.values(), *addons])
        known = (*extras, *filter(_is_addon, libraries.components()))
        return Offer(version, tuple(filter(None, found)), known), all(found[: len(pins)])

    def _addon(self, name: str, version: str, wanted: Wanted) -> Requirement:
        pin = f"=={wanted.pins[name]}.*" if name in wanted.pins else ""
        return Requirement(libraries.components()[name].package(numbers(version)[0]) + pin)

    def _artifact(self, requirement: Requirement, cuda: str) -> Artifact | None:
        """Where a range is allowed, as for nvJitLink, the release's own version is taken if it is there."""
        offered = self._resolver.releases(canonicalize_name(requirement.name), requirement.specifier)
        own = [one for one in offered if starts_with(str(one.version), minor_of(cuda))]
        if not offered:
            return None
        release = (own or offered)[-1]
        component = components.canonical(release.name)
        return Artifact(
            component,
            self.name,
            release.name,
            str(release.version),
            release.filename,
            release.sha256,
            0,
            release.location,
        )

    def find(self, artifact: Artifact) -> Artifact:
        offered = self._resolver.releases(artifact.package, SpecifierSet(f"=={artifact.version}"))
        links = [one.location for one in offered if one.filename == artifact.file]
        links = links or [link.url for link in self._resolver.links(artifact.package) if link.filename == artifact.file]
        if not links:
            raise MachineError(f"the package index no longer has {artifact.file}")
        return replace(artifact, location=links[0])


def _has_compiler(version: str) -> bool:
    return numbers(version)[0] >= libraries.FIRST_WITHOUT_SUFFIX


def _is_addon(name: str) -> bool:
    return name in libraries.components() and libraries.components()[name].addon
