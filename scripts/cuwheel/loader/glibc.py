"""glibc's ld.so: its search order, and how it binds symbols and their versions."""

import itertools
import re
from collections.abc import Iterable, Iterator

from cuwheel.binary.facts import Binary, Symbols
from cuwheel.catalog import platforms
from cuwheel.loader.process import LIBRARY_PATH, NO_SYMBOL, NO_VERSION, UNVERSIONED, Fault, Found, Loaded, Process
from cuwheel.loader.site import File

ORIGIN = re.compile(r"\$ORIGIN(?![A-Za-z0-9_])|\$\{ORIGIN\}")
# Python itself has loaded these, so no search path can lead to another copy.
_ALWAYS_LOADED = ("libc.so.6", "libm.so.6")


def expand(entry: str, file: File) -> str:
    return ORIGIN.sub(lambda _: file.folder, entry)


def unresolved(imports: Symbols, providers: Iterable[Binary]) -> frozenset[str]:
    """The imports that none of `providers` defines."""
    names = imports.names
    for provider in providers:
        for exports in provider.exports if names else ():
            if names and _serves(exports, imports.version, provider):
                names -= exports.names
    return names


def _serves(exports: Symbols, version: str, provider: Binary) -> bool:
    if version:
        return exports.version == version or not (exports.version or exports.hidden)
    # An unversioned reference takes the default version, or the oldest one even if that is hidden.
    return not exports.hidden or exports.version in (provider.version_definitions or ())[1:2]


def _aborts(imports: Symbols, named: Binary, providers: list[Binary]) -> bool:
    """Before glibc 2.41, ld.so aborts if a versioned import binds to its library and that has no version table."""
    if named.versioned:
        return False
    left = unresolved(imports, itertools.takewhile(lambda binary: binary is not named, providers))
    return any(left & exports.names for exports in named.exports)


class Glibc(Process):
    def answers_to(self, file: File) -> str:
        return file.binary.soname

    def search(self, name: str, importer: Loaded | None) -> Found | None:
        if "/" in name:
            file = self._file(expand(name, importer.file) if importer else name)
            return Found(file, "DT_NEEDED path") if file else None
        for how, owner, entry in (
            self.search_order(importer) if self.site.may_have(name) and name not in _ALWAYS_LOADED else ()
        ):
            if file := self._file(f"{expand(entry, owner) if owner else entry}/{name}" if entry else name):
                return Found(file, how, owner, entry)
        cached = (Found(file, "the loader's cache") for file in map(self._file, self.site.system_paths(name)) if file)
        return self.from_system(name) or next(cached, None)

    def search_order(self, importer: Loaded | None) -> Iterator[tuple[str, File | None, str]]:
        runpath = importer.file.binary.runpath if importer else None
        ancestor = importer if runpath is None else None
        while ancestor:
            if ancestor.file.binary.runpath is None:
                yield from (("RPATH", ancestor.file, entry) for entry in ancestor.file.binary.rpath or ())
            ancestor = ancestor.parent
        yield from ((LIBRARY_PATH, None, folder) for folder in self.machine.library_path)
        if importer:
            yield from (("RUNPATH", importer.file, entry) for entry in runpath or ())

    def bind(self, fresh: list[Loaded], scope: list[Loaded]) -> list[Fault]:
        faults = [fault for importer in fresh for fault in self._versions(importer)]
        everything = [*self.shared, *scope]
        links = [link for loaded in everything for link in self.links[loaded.file.path]]
        system = {link.name for link in links if link.found and not link.provider}
        whole = all(link.found for loaded in scope for link in self.links[loaded.file.path])
        providers = [loaded.file.binary for loaded in everything]
        for importer in reversed(fresh):
            failed = {fault.library for fault in faults if fault.importer is importer}
            for imports in importer.file.binary.imports:
                provider = self._provider(importer, imports.library)
                if not imports.library:  # with a library missing, there is no telling which of these it would define
                    names = platforms.not_from_system(unresolved(imports, providers), system) if whole else frozenset()
                    provider = self._only_provider(importer)
                elif provider and imports.library not in failed:
                    names = unresolved(imports, [provider.file.binary, *providers])
                    if _aborts(imports, provider.file.binary, providers):
                        faults.append(Fault(UNVERSIONED, importer, imports.library, (imports.version,), provider))
                else:  # what is asked of the system is the platform tag's business
                    continue
                if names and not imports.weak:
                    library = imports.library or (provider.file.name if provider else "")
                    faults.append(Fault(NO_SYMBOL, importer, library, tuple(sorted(names)), provider))
        return faults

    def _file(self, path: str) -> File | None:
        """ld.so passes over a file for another machine."""
        file = self.site.file_at(path)
        return file if file and file.binary.machine == self.machine.machine else None

    def _provider(self, importer: Loaded, name: str) -> Loaded | None:
        return next((link.provider for link in self.links[importer.file.path] if link.name == name), None)

    def _only_provider(self, importer: Loaded) -> Loaded | None:
        providers = [link.provider for link in self.links[importer.file.path] if link.provider]
        return providers[0] if len(providers) == 1 else None

    def _versions(self, importer: Loaded) -> Iterator[Fault]:
        for need in importer.file.binary.version_needs:
            provider = self._provider(importer, need.library)
            defined = provider.file.binary.version_definitions if provider else None
            if defined is not None and need.version not in defined and not need.weak:
                yield Fault(NO_VERSION, importer, need.library, (need.version,), provider)
