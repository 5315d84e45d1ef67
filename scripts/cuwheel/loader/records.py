"""Define the inputs and outputs of the models of ld.so and of Windows' loader.

A "need" is a library that a binary names as a dependency: a DT_NEEDED entry, or an imported DLL. The binary that has
the need is the "importer", and the library that meets it is the "provider". A `File` is a binary at an installed path.
"""

from dataclasses import dataclass
from typing import NamedTuple

from cuwheel.loader.site import File
from cuwheel.util.enums import StrEnum


@dataclass(frozen=True)
class Machine:
    """The parts of a user's machine, other than the installed wheels, that affect loading."""

    architecture: str  # such as x86_64
    library_path: tuple[str, ...] = ()  # LD_LIBRARY_PATH, or PATH on Windows
    has_driver: bool = True  # whether NVIDIA's driver is installed
    binds_symbols: bool = True  # False to find libraries without checking their symbols, which is much faster
    preload: tuple[str, ...] = ()  # LD_PRELOAD
    windows: bool = False
    # The rest is for Windows only.
    python_folders: tuple[str, ...] = ()  # the folder of python.exe
    system_folders: tuple[str, ...] = ()  # System32
    toolkit_folders: tuple[str, ...] = ()  # the folders of DLLs under CUDA_PATH
    has_redistributable: bool = True  # whether the Visual C++ runtime is assumed to be installed


class FoundBy(StrEnum):
    """The part of the loader's search that led to a library. The values are shown to users."""

    FULL_PATH = "by path"
    ALREADY_LOADED = "already loaded"
    SYSTEM = "system"
    # ld.so
    NEEDED_PATH = "DT_NEEDED path"
    RPATH = "RPATH"
    LD_LIBRARY_PATH = "LD_LIBRARY_PATH"
    RUNPATH = "RUNPATH"
    LD_SO_CACHE = "the loader's cache"
    # Windows
    DLL_FOLDER = "its folder"
    PYTHON_FOLDER = "Python's folder"
    ADD_DLL_DIRECTORY = "add_dll_directory"
    SYSTEM32 = "System32"
    PATH = "PATH"


class FoundLibrary(NamedTuple):
    """The result of a search that succeeded."""

    file: File | None  # None for a library that the system provides
    how: FoundBy
    path_owner: File | None = None  # the binary whose RPATH or RUNPATH led to it
    path_entry: str = ""  # the entry of that search path that led to it
    other_candidate: File | None = None  # on Windows: a different copy that the loader might take instead


@dataclass(frozen=True, eq=False)
class LoadedBinary:
    """A binary that a process has loaded, and the binary that caused it to be loaded."""

    file: File
    found: FoundLibrary
    parent: "LoadedBinary | None" = None  # the first binary that needed it; DT_RPATH is inherited only through `parent`
    opener: "LoadedBinary | None" = None  # the binary that opened it at run time, as with dlopen

    @property
    def chain(self) -> "list[LoadedBinary]":
        """Return the binaries from the one that Python opened down to this one."""
        loaded_by = self.parent or self.opener
        if loaded_by is None:
            return [self]
        return [*loaded_by.chain, self]


class Link(NamedTuple):
    """One need of one binary, and what met it."""

    importer: LoadedBinary
    name: str  # the library's name, as the importer spells it
    found: FoundLibrary | None  # None if the library was not found
    provider: LoadedBinary | None  # None if it was not found, or if the system provides it


class FaultKind(StrEnum):
    """A way in which loading fails."""

    NOT_FOUND = "not-found"
    NO_SYMBOL = "no-symbol"
    NO_VERSION = "no-version"  # the library lacks a symbol version
    UNVERSIONED = "unversioned"  # the library has no symbol versions at all, and one is required of it
    DAMAGED = "damaged"  # the fault's importer is itself the damaged file
    NO_SUBLIBRARY = "no-sublibrary"  # one of NVIDIA's libraries cannot find a part that it opens at run time
    NOT_INSTALLED = "not-installed"  # a forwarding library from `cuwheel wrap` finds no real library to open


class FaultKey(NamedTuple):
    """What identifies a fault across environments, in which paths and versions differ."""

    kind: FaultKind
    importer_package: str
    importer_name: str  # a binary's file name, or the Python file that asked for the library
    library: str


@dataclass(frozen=True)
class Fault:
    """One reason why a load fails.

    Despite its name, `symbols` holds the details of any kind of fault: the undefined symbols for NO_SYMBOL, the missing
    symbol version for NO_VERSION and UNVERSIONED, the file's defects for DAMAGED, and the wanted CUDA major version,
    such as "12", for NOT_INSTALLED.
    """

    kind: FaultKind
    importer: LoadedBinary | None  # None if Python code asked for the library
    library: str  # the name of the library at fault; empty if no one library is to blame for an undefined symbol
    symbols: tuple[str, ...] = ()
    provider: LoadedBinary | None = None
    source: str = ""  # the Python file that asked for the library, if `importer` is None
    legacy_search: bool = False  # on Windows: the search was one that ignores add_dll_directory

    @property
    def key(self) -> FaultKey:
        """Return an identity for this fault that does not depend on paths or versions."""
        if self.importer is None:
            return FaultKey(self.kind, "", self.source, self.library)
        file = self.importer.file
        return FaultKey(self.kind, file.package, file.name, self.library)
