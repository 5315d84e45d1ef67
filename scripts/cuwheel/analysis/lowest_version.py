"""The lowest version of one of NVIDIA's packages that has every symbol in use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cuwheel.analysis import release_search
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.binary.facts import Symbols
from cuwheel.catalog import releases
from cuwheel.deps.release import Release
from cuwheel.loader import wrappers
from cuwheel.loader.glibc import unresolved


@dataclass
class Search:
    study: EnvironmentContext
    current: Release
    offered: Sequence[Release]

    @cached_property
    def same_major(self) -> list[Release]:
        major = releases.package_major(self.current.name, str(self.current.version))
        return [r for r in self.offered if releases.package_major(r.name, str(r.version)) == major]

    @cached_property
    def lowest(self) -> Release:
        older = [release for release in self.same_major if release.version < self.current.version]
        candidates = release_search.holding(older, self.libraries, self.study.environment.resolver.store)
        return release_search.first_working(candidates, self.works) or self.current

    @property
    def libraries(self) -> list[str]:
        return list(self._imports)

    def works(self, release: Release) -> bool:
        facts = self.study.environment.resolver.store.facts(release)
        binaries = {member.rpartition("/")[2]: binary for member, binary in facts.binaries.items()}
        return all(
            name in binaries and not any(unresolved(group, [binaries[name]]) for group in imports)
            for name, imports in self._imports.items()
        )

    @cached_property
    def _imports(self) -> dict[str, list[Symbols]]:
        """By library: what the wheel takes from it or, if the wheel does not use the package, other dependencies.

        An older release of those dependencies would need less, so they do not count against the wheel.
        """
        trial, package = self.study.baseline, self.current.name
        links = [link for link in trial.all_links if link.provider and link.provider.file.package == package]
        links = [link for link in links if trial.site.is_own(link.importer.file)] or [
            link for link in links if link.importer.file.package != package
        ]
        found: dict[str, list[Symbols]] = {}
        for wrapped in trial.site.root.wrapped:
            for file in (file for file in wrappers.candidates(wrapped, trial.site) if file.package == package):
                found.setdefault(file.name, []).append(Symbols.of(wrapped.symbols))
        for link in links:
            assert link.provider is not None
            met = found.setdefault(link.provider.file.name, [])
            for group in (*link.importer.file.binary.imports, *link.importer.file.binary.delayed):
                if group.library in ("", link.name) and not group.weak:
                    met.append(Symbols.of(group.names - unresolved(group, [link.provider.file.binary]), group.version))
        first = next(loaded.file.name for loaded in trial.loaded if loaded.file.package == package)
        return found or {first: []}
