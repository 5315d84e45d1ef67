"""Find the lowest version of one of NVIDIA's packages that has every symbol which a wheel uses.

A `Release` is one version of the package, and its CUDA "major" is 12 for CUDA 12.4. A `Link` joins a binary (the
"importer") to the library that was loaded for one of its dependencies (the "provider").

The `LoadSimulation` is a simulated import of the wheel, and its `site` holds the installed binaries. The `WheelStore`
downloads a release, and its `facts` are what was read from it. A `Symbols` is a group of symbol names that share a
library and a symbol version.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cuwheel.analysis import release_search
from cuwheel.binary.facts import Symbols
from cuwheel.catalog import releases
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.loader import wrappers
from cuwheel.loader.glibc import undefined_symbols
from cuwheel.loader.records import Link
from cuwheel.loader.simulation import LoadSimulation


@dataclass
class LowestVersionSearch:
    """The search among the releases of one package."""

    simulation: LoadSimulation  # what the wheel loads with the `installed` release
    store: WheelStore
    installed: Release
    available: Sequence[Release]  # all that the index has, the oldest first

    @cached_property
    def same_major_releases(self) -> list[Release]:
        """Return the available releases that belong to the same CUDA major as the installed one."""
        major = _cuda_major(self.installed)
        return [release for release in self.available if _cuda_major(release) == major]

    @cached_property
    def lowest(self) -> Release:
        """Return the oldest release of that major that has every symbol, or the installed release if no older does."""
        older = [release for release in self.same_major_releases if release.version < self.installed.version]
        candidates = release_search.releases_with_libraries(older, self.used_libraries, self.store)
        return release_search.find_first_working(candidates, self.has_every_symbol) or self.installed

    @property
    def used_libraries(self) -> list[str]:
        """Return the file names of the package's libraries that are in use."""
        return list(self._symbols_by_library)

    def has_every_symbol(self, release: Release) -> bool:
        """Return whether a release has each library and symbol that is in use. This may download it."""
        binaries = self.store.facts(release).binaries
        binaries_by_name = {member.rpartition("/")[2]: binary for member, binary in binaries.items()}
        for name, symbol_groups in self._symbols_by_library.items():
            if name not in binaries_by_name:
                return False
            if any(undefined_symbols(symbols, [binaries_by_name[name]]) for symbols in symbol_groups):
                return False
        return True

    @cached_property
    def _symbols_by_library(self) -> dict[str, list[Symbols]]:
        """Return the symbols that are taken from each of the package's libraries, by its file name."""
        site = self.simulation.site
        package = self.installed.name
        symbols_by_library: dict[str, list[Symbols]] = {}
        for wrapped in site.root.wrapped:  # what `cuwheel wrap` made the wheel open at run time
            for file in wrappers.find_candidates(wrapped, site):
                if file.package == package:
                    symbols_by_library.setdefault(file.name, []).append(Symbols.of(wrapped.symbols))
        for link in self._links_into_package():
            assert link.provider is not None
            symbols_by_library.setdefault(link.provider.file.name, []).extend(_symbols_bound_through(link))
        if symbols_by_library:
            return symbols_by_library
        # Only Python code opens the package's libraries. No symbols are known, so just require the first library.
        first_loaded = next(loaded.file for loaded in self.simulation.loaded if loaded.file.package == package)
        return {first_loaded.name: []}

    def _links_into_package(self) -> list[Link]:
        """Return the links from the wheel into the package or, if there are none, the links from other dependencies.

        Other dependencies are only a fallback, because their older releases might need fewer symbols.
        """
        package = self.installed.name
        links = [link for link in self.simulation.all_links if link.provider and link.provider.file.package == package]
        from_wheel = [link for link in links if self.simulation.site.is_own(link.importer.file)]
        if from_wheel:
            return from_wheel
        return [link for link in links if link.importer.file.package != package]


def _cuda_major(release: Release) -> int | None:
    return releases.package_major(release.name, str(release.version))


def _symbols_bound_through(link: Link) -> list[Symbols]:
    """Return the symbols that a link's importer requires and its provider defines. Weak symbols are left out."""
    assert link.provider is not None
    importer = link.importer.file.binary
    bound = []
    # `delayed` holds a Windows binary's delay imports, which are bound at their first call.
    for imports in (*importer.imports, *importer.delayed):
        if imports.library in ("", link.name) and not imports.weak:  # "" stands for imports that name no library
            defined = imports.names - undefined_symbols(imports, [link.provider.file.binary])
            bound.append(Symbols.of(defined, imports.version))
    return bound
