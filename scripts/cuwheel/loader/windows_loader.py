"""A model of Windows' loader: where it looks for a DLL, and how it binds imports, ordinals and forwarders.

The flags of a LoadLibraryEx call set the search for that DLL and for all that it needs. Python 3.8 and later ask for
the DLL's folder, python.exe's, those of add_dll_directory and System32. A call with no flags, which is what delay
imports and NVIDIA's libraries make, gets the legacy search instead: python.exe's folder, System32 and PATH.

A "need" is a library that a binary names as a dependency. The binary is its "importer", the library that meets it is
its "provider", and a `Link` records the three. A `Fault` is one reason why a load fails.

A "forwarder" is an export that refers to a function of another DLL. A "delay import" is loaded only at its first call.
`winmode` holds the flags of LoadLibraryEx, or None for Python's default flags.

A `SitePackagesModel` holds the installed binaries, each a `File`, and a `Machine` describes the system around them.
`Symbols` are the imports from one DLL. The base class keeps `loaded` and `links` by file path, and `late_links` for the
links that are made after loading. `rtld_global` and `local_scope` matter only on Linux.
"""

from collections.abc import Iterator
from dataclasses import replace

from cuwheel.binary import pe
from cuwheel.binary.facts import Forward, Symbols
from cuwheel.catalog import platforms
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault, FaultKind, FoundBy, FoundLibrary, Link, LoadedBinary, Machine
from cuwheel.loader.site import File, SitePackagesModel

# The flags of LoadLibraryEx.
NO_FLAGS = 0
LOAD_WITH_ALTERED_SEARCH_PATH = 0x8
LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR = 0x100
LOAD_LIBRARY_SEARCH_APPLICATION_DIR = 0x200
LOAD_LIBRARY_SEARCH_USER_DIRS = 0x400
LOAD_LIBRARY_SEARCH_SYSTEM32 = 0x800
LOAD_LIBRARY_SEARCH_DEFAULT_DIRS = 0x1000

_IMPLIED_BY_DEFAULT_DIRS = (
    LOAD_LIBRARY_SEARCH_APPLICATION_DIR | LOAD_LIBRARY_SEARCH_USER_DIRS | LOAD_LIBRARY_SEARCH_SYSTEM32
)
_FLAGS_OF_PYTHON = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR


class WindowsProcess(Process):
    """A process on Windows."""

    def __init__(self, site: SitePackagesModel, machine: Machine) -> None:
        # A forwarder loads a DLL, so binding is part of the search and cannot be left out.
        super().__init__(site, replace(machine, binds_symbols=True))
        # These describe the LoadLibraryEx call in progress.
        self._flags = _FLAGS_OF_PYTHON
        self._dll_folder = ""  # empty if it was given a bare name

    def canonical_name(self, name: str) -> str:
        """Return a name in lower case, with the suffix that Windows would add."""
        return pe.module_name(name).lower()

    def registered_name(self, file: File) -> str:
        """Return the file's name, since a DLL has nothing like a SONAME."""
        return file.name

    def open(
        self,
        target: File | str,
        caller: LoadedBinary | None = None,
        rtld_global: bool = False,
        winmode: int | None = None,
    ) -> list[Fault]:
        """Open a file or a name as LoadLibraryEx does, and return every fault."""
        self._begin_call(target, winmode)
        faults = self._open_within_call(target, caller)
        if self._flags & (LOAD_LIBRARY_SEARCH_USER_DIRS | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS):
            return faults
        return _mark_as_legacy(faults)

    def would_open(
        self, name: str, caller: LoadedBinary | None = None, winmode: int | None = None
    ) -> FoundLibrary | None:
        """Return what `open` would take for a name, without loading it."""
        self._begin_call(name, winmode)
        return self.find(name, caller)

    def would_find_on_disk(self, name: str, importer: LoadedBinary) -> FoundLibrary | None:
        """Return what a need would lead to if nothing were loaded, when Python opens the first DLL of the chain."""
        self._begin_call(importer.chain[0].file, winmode=None)
        return self.search(name, importer)

    def call_delay_imports(self, importer: LoadedBinary) -> list[Fault]:
        """Call every delay import, as Microsoft's helper binds it: LoadLibraryEx with no flags, and GetProcAddress."""
        faults = []
        for imports in importer.file.binary.delayed:
            faults += self.open(imports.library, importer, winmode=NO_FLAGS)
            if provider := self.loaded_as(imports.library):
                faults += _mark_as_legacy(self._bind_imports(importer, imports, provider))
        return faults

    def find(self, name: str, importer: LoadedBinary | None) -> FoundLibrary | None:
        """Look for a needed DLL. One of the KnownDLLs always comes from the system."""
        if platforms.is_known_dll(pe.module_name(name)):
            return FoundLibrary(None, FoundBy.SYSTEM)
        return super().find(name, importer)

    def search(self, name: str, importer: LoadedBinary | None) -> FoundLibrary | None:
        """Look in the folders that the flags of the call in progress select."""
        file_name = pe.module_name(name)
        for how, folders in self._search_order():
            if how == FoundBy.SYSTEM32:
                from_system = self.find_in_system(file_name)
                if from_system:
                    return from_system
            candidates = self._loadable_files(file_name, folders)
            if not candidates:
                continue
            if how == FoundBy.ADD_DLL_DIRECTORY:
                return _worst_case_of_added_directories(candidates)
            return FoundLibrary(candidates[0], how)
        return None

    def find_in_system(self, name: str) -> FoundLibrary | None:
        """Look among the system's DLLs, which may or may not include the Visual C++ runtime."""
        if platforms.is_redistributable(name) and not self.machine.has_redistributable:
            return None
        return super().find_in_system(name)

    def bind(self, newly_loaded: list[LoadedBinary], local_scope: list[LoadedBinary]) -> list[Fault]:
        """Report the damaged files, and then check each import against the one DLL that it names."""
        faults = []
        for loaded in newly_loaded:
            if defects := loaded.file.binary.defects:
                faults.append(Fault(FaultKind.DAMAGED, loaded, loaded.file.name, defects))
        for importer in newly_loaded:
            providers = {link.name: link.provider for link in self.links[importer.file.path]}
            for imports in importer.file.binary.imports:
                if provider := providers[imports.library]:
                    faults += self._bind_imports(importer, imports, provider)
        return faults

    def _begin_call(self, target: File | str, winmode: int | None) -> None:
        """Set the flags and the folder for the searches that follow."""
        self._dll_folder = target.folder if isinstance(target, File) else ""
        if winmode is not None:
            self._flags = winmode
        elif isinstance(target, File) and target.binary.executable:
            # A program searches its own folder first, which is what this flag does for a DLL.
            self._flags = LOAD_WITH_ALTERED_SEARCH_PATH
        else:
            self._flags = _FLAGS_OF_PYTHON

    def _open_within_call(self, target: File | str, caller: LoadedBinary | None) -> list[Fault]:
        """Open with the current flags. If a DLL asks for a name, record that in `late_links`."""
        if caller is None or isinstance(target, File):
            return super().open(target, caller)
        found = self.find(target, caller)
        faults = super().open(target, caller)
        provider = None
        if found and found.file:
            provider = self.loaded[found.file.path]
        self.late_links.append(Link(caller, target, found, provider))
        return faults

    def _search_order(self) -> Iterator[tuple[FoundBy, tuple[str, ...]]]:
        """Yield each stage of the search, with its folders."""
        flags = self._flags
        if flags & LOAD_LIBRARY_SEARCH_DEFAULT_DIRS:
            flags |= _IMPLIED_BY_DEFAULT_DIRS
        if not flags & (LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | _IMPLIED_BY_DEFAULT_DIRS):
            yield from self._legacy_search_order()
            return
        if flags & LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR and self._dll_folder:
            yield FoundBy.DLL_FOLDER, (self._dll_folder,)
        if flags & LOAD_LIBRARY_SEARCH_APPLICATION_DIR:
            yield FoundBy.PYTHON_FOLDER, self.machine.python_folders
        if flags & LOAD_LIBRARY_SEARCH_USER_DIRS:
            yield FoundBy.ADD_DLL_DIRECTORY, tuple(reversed(self.dll_directories))
        if flags & LOAD_LIBRARY_SEARCH_SYSTEM32:
            yield FoundBy.SYSTEM32, self.machine.system_folders

    def _legacy_search_order(self) -> Iterator[tuple[FoundBy, tuple[str, ...]]]:
        if self._flags & LOAD_WITH_ALTERED_SEARCH_PATH and self._dll_folder:
            yield FoundBy.DLL_FOLDER, (self._dll_folder,)
        else:
            yield FoundBy.PYTHON_FOLDER, self.machine.python_folders
        yield FoundBy.SYSTEM32, self.machine.system_folders
        yield FoundBy.PATH, tuple(self.path_variable)

    def _loadable_files(self, file_name: str, folders: tuple[str, ...]) -> list[File]:
        """Return the files of this name in the folders, apart from those for another architecture."""
        files = dict.fromkeys(self.site.dll_in(folder, file_name) for folder in folders)
        return [file for file in files if file and file.binary.machine in (self.machine.architecture, "unknown")]

    def _bind_imports(
        self, importer: LoadedBinary, imports: Symbols, provider: LoadedBinary, followed: tuple[Forward, ...] = ()
    ) -> list[Fault]:
        """Check imports against a DLL, and follow the forwarders among them. `followed` are the earlier ones.

        A forwarder's DLL is loaded only if that export is imported.
        """
        binary = provider.file.binary
        undefined = imports.names.difference(*(exports.names for exports in binary.exports))
        forwards_by_library: dict[str, list[Forward]] = {}
        for forward in binary.forwards:
            if forward.name not in imports.names:
                continue
            if forward in followed:  # the forwarders form a cycle
                undefined |= {forward.name}
            else:
                forwards_by_library.setdefault(forward.library, []).append(forward)

        faults = []
        if undefined and not binary.defects:
            faults.append(Fault(FaultKind.NO_SYMBOL, importer, imports.library, tuple(sorted(undefined)), provider))
        for library, forwards in forwards_by_library.items():
            faults += self._open_within_call(library, provider)
            if next_provider := self.loaded_as(library):
                forwarded = Symbols.of((forward.symbol for forward in forwards), library=library)
                faults += self._bind_imports(provider, forwarded, next_provider, (*followed, *forwards))
        return faults


def _worst_case_of_added_directories(candidates: list[File]) -> FoundLibrary:
    """Choose a copy from outside any wheel if there is one: add_dll_directory's folders have no set order."""
    chosen = min(candidates, key=lambda file: bool(file.package))
    different = [file for file in candidates if file.binary != chosen.binary]
    return FoundLibrary(chosen, FoundBy.ADD_DLL_DIRECTORY, other_candidate=different[0] if different else None)


def _mark_as_legacy(faults: list[Fault]) -> list[Fault]:
    return [replace(fault, legacy_search=True) for fault in faults]
