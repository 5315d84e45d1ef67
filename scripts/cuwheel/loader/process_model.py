"""A model of a process that loads shared libraries: what it has loaded, and why.

This is the part that is the same on all systems. `glibc` and `windows_loader` add the search and symbol binding.

A "need" is a library that a binary names as a dependency. The binary is its "importer", the library that meets it is
its "provider", and a `Link` records the three. A `Fault` is one reason why a load fails.

A `SitePackagesModel` holds the installed binaries, and a `Machine` describes the rest of the user's system.
"""

import abc
import copy
import itertools
from typing import TypeVar

from cuwheel.catalog import libraries, platforms
from cuwheel.loader.records import Fault, FaultKind, FoundBy, FoundLibrary, Link, LoadedBinary, Machine
from cuwheel.loader.site import File, SitePackagesModel

ProcessT = TypeVar("ProcessT", bound="Process")
_FROM_SYSTEM = FoundLibrary(None, FoundBy.SYSTEM)


class Process(abc.ABC):
    """The state of the system's loader in one Python process."""

    def __init__(self, site: SitePackagesModel, machine: Machine) -> None:
        self.site = site
        self.machine = machine
        self.loaded: dict[str, LoadedBinary] = {}  # by path, in the order of loading
        self.loaded_by_name: dict[str, LoadedBinary] = {}  # by the names that later needs can match
        self.links: dict[str, tuple[Link, ...]] = {}  # by the importer's path
        self.global_scope: list[LoadedBinary] = []  # what was opened with RTLD_GLOBAL, and what that needs
        self.imported: set[str] = set()  # the Python modules that were imported, and functions that were called
        # The rest is for Windows only.
        self.dll_directories: list[str] = []  # from add_dll_directory
        self.path_variable = list(machine.library_path)  # PATH, which Python code may change
        # The links made after loading: delay imports, exports that are forwarded to another DLL, and DLLs that a DLL
        # opens.
        self.late_links: list[Link] = []

    def fork(self: ProcessT) -> ProcessT:
        """Return a copy, in which more can be loaded without changing this process."""
        child = copy.copy(self)
        child.loaded = dict(self.loaded)
        child.loaded_by_name = dict(self.loaded_by_name)
        child.links = dict(self.links)
        child.global_scope = list(self.global_scope)
        child.imported = set(self.imported)
        child.dll_directories = list(self.dll_directories)
        child.path_variable = list(self.path_variable)
        child.late_links = list(self.late_links)
        return child

    def open(
        self,
        target: File | str,
        caller: LoadedBinary | None = None,
        rtld_global: bool = False,
        winmode: int | None = None,
    ) -> list[Fault]:
        """Open a file or a name as dlopen does. Return every fault, starting with the one that dlopen would report.

        Unlike the real loader this goes on after a fault, and keeps what it loaded. Fork first to undo that.
        `winmode` holds the flags of LoadLibraryEx, if they are not Python's.
        """
        count_before = len(self.loaded)
        found: FoundLibrary | None
        if isinstance(target, File):
            name = ""
            found = FoundLibrary(target, FoundBy.FULL_PATH)
        else:
            name = target
            found = self.find(name, caller)
        if found is None:
            return [Fault(FaultKind.NOT_FOUND, caller, name)]
        if found.file is None:  # the system provides it
            return []

        opened = self._register(LoadedBinary(found.file, found, opener=caller), name)
        local_scope, faults = self._load_needs(opened)
        if self.machine.binds_symbols:
            faults += self.bind(self.loaded_since(count_before), local_scope)
        if rtld_global:
            self.global_scope = list(dict.fromkeys((*self.global_scope, *local_scope)))
        return faults

    def loaded_since(self, count: int) -> list[LoadedBinary]:
        """Return the binaries that were loaded after the first `count`, without iterating over the earlier ones."""
        newest_first = itertools.islice(reversed(self.loaded.values()), len(self.loaded) - count)
        return list(newest_first)[::-1]

    def loaded_as(self, name: str) -> LoadedBinary | None:
        """Return the loaded binary that a need of this name would get, if there is one."""
        return self.loaded_by_name.get(self.canonical_name(name))

    def find(self, name: str, importer: LoadedBinary | None) -> FoundLibrary | None:
        """Look for a needed library: first among those that are loaded, then on the disk."""
        if loaded := self.loaded_as(name):
            return FoundLibrary(loaded.file, FoundBy.ALREADY_LOADED)
        return self.search(name, importer)

    def would_open(
        self, name: str, caller: LoadedBinary | None = None, winmode: int | None = None
    ) -> FoundLibrary | None:
        """Return what `open` would take for a name, without loading it."""
        return self.find(name, caller)

    def would_find_on_disk(self, name: str, importer: LoadedBinary) -> FoundLibrary | None:
        """Return what a need would lead to if nothing were loaded."""
        return self.search(name, importer)

    def call_delay_imports(self, importer: LoadedBinary) -> list[Fault]:
        """Bind the imports that wait for their first call. Only Windows has any."""
        return []

    def find_in_system(self, name: str) -> FoundLibrary | None:
        """Return a result without a file if the platform or the driver provides a library, and otherwise None."""
        if not platforms.is_system(name):
            return None
        if not self.machine.has_driver and libraries.is_driver_library(name):
            return None
        return _FROM_SYSTEM

    def canonical_name(self, name: str) -> str:
        """Return the form in which the loader compares the names of libraries."""
        return name

    @abc.abstractmethod
    def search(self, name: str, importer: LoadedBinary | None) -> FoundLibrary | None:
        """Look for a library on the disk, whatever is loaded already."""

    @abc.abstractmethod
    def bind(self, newly_loaded: list[LoadedBinary], local_scope: list[LoadedBinary]) -> list[Fault]:
        """Check the imported symbols of what was just loaded. `local_scope` is the opened file and all it needs."""

    @abc.abstractmethod
    def registered_name(self, file: File) -> str:
        """Return the name under which a loaded file meets later needs, whatever it was opened as."""

    def _load_needs(self, opened: LoadedBinary) -> tuple[list[LoadedBinary], list[Fault]]:
        """Load all that a binary needs, breadth first.

        Return the binary followed by its direct and indirect needs, and a fault for each need that is not found.
        """
        local_scope = [opened]
        in_scope = {opened}
        faults = []
        for importer in local_scope:  # the list grows during the loop
            path = importer.file.path
            if path not in self.links:
                self.links[path] = tuple(self._load_need(importer, name) for name in importer.file.binary.needs)
            for link in self.links[path]:
                if link.found is None:
                    faults.append(Fault(FaultKind.NOT_FOUND, importer, link.name))
                elif link.provider and link.provider not in in_scope:
                    local_scope.append(link.provider)
                    in_scope.add(link.provider)
        return local_scope, faults

    def _load_need(self, importer: LoadedBinary, name: str) -> Link:
        found = self.find(name, importer)
        provider = None
        if found and found.file:
            provider = self._register(LoadedBinary(found.file, found, parent=importer), name)
        return Link(importer, name, found, provider)

    def _register(self, candidate: LoadedBinary, requested_name: str) -> LoadedBinary:
        """Mark a file as loaded, also under the name that was asked for. Return its earlier record if it has one."""
        loaded = self.loaded.setdefault(candidate.file.path, candidate)
        if requested_name and "/" not in requested_name:
            self.loaded_by_name.setdefault(self.canonical_name(requested_name), loaded)
        if own_name := self.registered_name(candidate.file):
            self.loaded_by_name.setdefault(self.canonical_name(own_name), loaded)
        return loaded
