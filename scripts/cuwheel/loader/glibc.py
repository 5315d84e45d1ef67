"""A model of glibc's ld.so: its search order, and how it binds symbols and their versions.

A "need" is a library that a binary names as a dependency. The binary is its "importer", the library that meets it is
its "provider", and a `Link` records the three. A `Fault` is one reason why a load fails.

`Symbols` is a group of imports or exports with one symbol version. An import's `library` is the one that its version
requirement names, if any. From `Process` come `site` (the installed binaries), `machine` (the user's machine), `links`
(by the importer's path) and `global_scope`. The `local_scope` of a dlopen is the opened file and all that it needs.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cuwheel.binary.facts import Binary, Symbols
from cuwheel.catalog import platforms
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault, FaultKind, FoundBy, FoundLibrary, LoadedBinary
from cuwheel.loader.site import File

ORIGIN_PATTERN = re.compile(r"\$ORIGIN(?![A-Za-z0-9_])|\$\{ORIGIN\}")
# Python itself has loaded these, so no search path can lead to another copy.
_ALWAYS_LOADED = ("libc.so.6", "libm.so.6")


class _LookupScope(NamedTuple):
    """Where the symbols of one dlopen are looked up."""

    binaries: list[Binary]  # in the order of lookup
    system_libraries: set[str]  # the platform's own libraries in scope, whose symbols are not recorded
    is_complete: bool  # False if a needed library was not found


class GlibcProcess(Process):
    """A process on Linux."""

    def registered_name(self, file: File) -> str:
        """Return the file's SONAME."""
        return file.binary.soname

    def search(self, name: str, importer: LoadedBinary | None) -> FoundLibrary | None:
        """Look in the RPATHs, LD_LIBRARY_PATH, the RUNPATH and the system's folders, in that order."""
        if "/" in name:
            return self._find_by_path(name, importer)
        if self.site.may_have(name) and name not in _ALWAYS_LOADED:
            for how, owner, entry in self._search_path(importer):
                if file := self._loadable_file(_path_in_entry(name, entry, owner)):
                    return FoundLibrary(file, how, owner, entry)
        if from_system := self.find_in_system(name):
            return from_system
        for path in self.site.system_paths(name):
            if file := self._loadable_file(path):
                return FoundLibrary(file, FoundBy.LD_SO_CACHE)
        return None

    def bind(self, newly_loaded: list[LoadedBinary], local_scope: list[LoadedBinary]) -> list[Fault]:
        """Check the symbol versions of the new binaries, and then bind their symbols, the last loaded first."""
        faults = [fault for importer in newly_loaded for fault in self._find_missing_versions(importer)]
        scope = self._lookup_scope(local_scope)
        for importer in reversed(newly_loaded):
            lacking_a_version = {fault.library for fault in faults if fault.importer is importer}
            for imports in importer.file.binary.imports:
                if not imports.library:
                    faults += self._bind_unversioned(importer, imports, scope)
                elif imports.library not in lacking_a_version:
                    faults += self._bind_versioned(importer, imports, scope)
        return faults

    def _find_by_path(self, path: str, importer: LoadedBinary | None) -> FoundLibrary | None:
        if importer:
            path = expand_origin(path, importer.file)
        if file := self._loadable_file(path):
            return FoundLibrary(file, FoundBy.NEEDED_PATH)
        return None

    def _search_path(self, importer: LoadedBinary | None) -> Iterator[tuple[FoundBy, File | None, str]]:
        """Yield each search path entry in order, as (kind of path, binary that it belongs to, entry)."""
        runpath = importer.file.binary.runpath if importer else None
        if runpath is None:  # DT_RUNPATH turns off DT_RPATH, both the binary's own and its ancestors'
            ancestor = importer
            while ancestor:
                binary = ancestor.file.binary
                if binary.rpath and binary.runpath is None:
                    for entry in binary.rpath:
                        yield FoundBy.RPATH, ancestor.file, entry
                ancestor = ancestor.parent
        for folder in self.machine.library_path:
            yield FoundBy.LD_LIBRARY_PATH, None, folder
        if importer and runpath:
            for entry in runpath:
                yield FoundBy.RUNPATH, importer.file, entry

    def _loadable_file(self, path: str) -> File | None:
        """Return the file at a path, unless it is for another architecture, which ld.so passes over."""
        file = self.site.file_at(path)
        if file and file.binary.machine == self.machine.architecture:
            return file
        return None

    def _lookup_scope(self, local_scope: list[LoadedBinary]) -> _LookupScope:
        visible = [*self.global_scope, *local_scope]
        links = [link for loaded in visible for link in self.links[loaded.file.path]]
        return _LookupScope(
            binaries=[loaded.file.binary for loaded in visible],
            system_libraries={link.name for link in links if link.found and not link.provider},
            is_complete=all(link.found for loaded in local_scope for link in self.links[loaded.file.path]),
        )

    def _find_missing_versions(self, importer: LoadedBinary) -> Iterator[Fault]:
        for need in importer.file.binary.version_needs:
            provider = self._provider_of(importer, need.library)
            if provider is None or need.weak:
                continue
            defined = provider.file.binary.version_definitions
            if defined is not None and need.version not in defined:
                yield Fault(FaultKind.NO_VERSION, importer, need.library, (need.version,), provider)

    def _bind_unversioned(self, importer: LoadedBinary, imports: Symbols, scope: _LookupScope) -> Iterator[Fault]:
        """Check symbols that name no library, and so may come from any."""
        # If a library is missing, it might have defined these symbols, so they are not reported.
        if imports.weak or not scope.is_complete:
            return
        undefined = platforms.not_from_system(undefined_symbols(imports, scope.binaries), scope.system_libraries)
        if undefined:
            provider = self._only_provider(importer)
            library = provider.file.name if provider else ""
            yield Fault(FaultKind.NO_SYMBOL, importer, library, tuple(sorted(undefined)), provider)

    def _bind_versioned(self, importer: LoadedBinary, imports: Symbols, scope: _LookupScope) -> Iterator[Fault]:
        """Check symbols whose version requirement names a library."""
        provider = self._provider_of(importer, imports.library)
        if provider is None:  # symbols from the system are checked against the platform tag instead
            return
        if _aborts_for_lack_of_versions(imports, provider.file.binary, scope.binaries):
            yield Fault(FaultKind.UNVERSIONED, importer, imports.library, (imports.version,), provider)
        undefined = undefined_symbols(imports, [provider.file.binary, *scope.binaries])
        if undefined and not imports.weak:
            yield Fault(FaultKind.NO_SYMBOL, importer, imports.library, tuple(sorted(undefined)), provider)

    def _provider_of(self, importer: LoadedBinary, name: str) -> LoadedBinary | None:
        for link in self.links[importer.file.path]:
            if link.name == name:
                return link.provider
        return None

    def _only_provider(self, importer: LoadedBinary) -> LoadedBinary | None:
        """Return the library to blame for an undefined symbol, if the importer needs only one non-system library."""
        providers = [link.provider for link in self.links[importer.file.path] if link.provider]
        return providers[0] if len(providers) == 1 else None


def expand_origin(entry: str, file: File) -> str:
    """Replace $ORIGIN in an entry of a file's search path with that file's folder."""
    return _with_origin(entry, file.folder)


@functools.lru_cache(4096)
def _with_origin(entry: str, folder: str) -> str:
    return ORIGIN_PATTERN.sub(lambda _: folder, entry)


def undefined_symbols(imports: Symbols, providers: Iterable[Binary]) -> frozenset[str]:
    """Return the imports that none of `providers` defines. It stops early, as listing a library's exports is slow."""
    undefined = imports.names
    for provider in providers:
        for exports in provider.exports:
            if not undefined:
                return undefined
            if _version_matches(exports, imports.version, provider):
                undefined = exports.remove_from(undefined)
    return undefined


def _path_in_entry(name: str, entry: str, owner: File | None) -> str:
    if not entry:  # an empty entry means the working directory
        return name
    folder = expand_origin(entry, owner) if owner else entry
    return f"{folder}/{name}"


def _version_matches(exports: Symbols, wanted_version: str, provider: Binary) -> bool:
    """Return whether exports can satisfy an import of a version. "Hidden" is a non-default version: `f@V`."""
    if wanted_version:
        return exports.version == wanted_version or not (exports.version or exports.hidden)
    # An unversioned reference takes the default version, or the oldest one even if that is hidden.
    if not exports.hidden:
        return True
    definitions = provider.version_definitions or ()
    return exports.version in definitions[1:2]  # the first definition is the library's own name


def _aborts_for_lack_of_versions(imports: Symbols, named_library: Binary, scope: list[Binary]) -> bool:
    """Return whether a versioned import binds to the library that it names, although that has no version table.

    Before glibc 2.41, ld.so then aborts.
    """
    if named_library.versioned:
        return False
    looked_up_earlier = itertools.takewhile(lambda binary: binary is not named_library, scope)
    still_undefined = undefined_symbols(imports, looked_up_earlier)
    return any(still_undefined & exports.names for exports in named_library.exports)
