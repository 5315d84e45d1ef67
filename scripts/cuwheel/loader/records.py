"""The records that the models of ld.so and of Windows' loader take and produce.

A "need" is a library that a binary names as a dependency: a DT_NEEDED entry, or an imported DLL. The binary that has
the need is the "importer", and the library that meets it is the "provider".
"""

from dataclasses import dataclass
from typing import NamedTuple

from cuwheel.loader.site import File
from cuwheel.util.enums import StrEnum


@dataclass(frozen=True)
class Machine:
    """What a user's machine adds to the installed wheels."""

    architecture: str  # such as x86_64
    library_path: tuple[str, ...] = ()  # LD_LIBRARY_PATH, or PATH on Windows
    has_driver: bool = True  # NVIDIA's
    binds_symbols: bool = True  # False if only the search matters, which is much faster
    preload: tuple[str, ...] = ()  # LD_PRELOAD
    windows: bool = False
    # The rest is for Windows only.
    python_folders: tuple[str, ...] = ()  # that of python.exe
    system_folders: tuple[str, ...] = ()  # System32
    toolkit_folders: tuple[str, ...] = ()  # the folders of DLLs under CUDA_PATH
    has_redistributable: bool = True  # whether the Visual C++ runtime is taken for granted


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


@dataclass(frozen=True)
class FoundLibrary:
    """The result of a search that succeeded."""

    file: File | None  # None for a library that the system provides
    how: FoundBy
    path_owner: File | None = None  # the binary whose RPATH or RUNPATH led to it
    path_entry: str = ""  # the entry of the search path that did
    other_candidate: File | None = None  # a different copy that the loader is as free to take


@dataclass(frozen=True, eq=False)
class LoadedBinary:
    """A binary that a process has loaded, and what made it do so."""

    file: File
    found: FoundLibrary
    parent: "LoadedBinary | None" = None  # what needed it first. Only this line of ancestors lends its DT_RPATH.
    opener: "LoadedBinary | None" = None  # what opened it at run time

    @property
    def chain(self) -> "list[LoadedBinary]":
        """Return the binaries from the one that Python opened down to this one."""
        loaded_by = self.parent or self.opener
        if loaded_by is None:
            return [self]
        return [*loaded_by.chain, self]


@dataclass(frozen=True)
class Link:
    """One need of one binary, and what met it."""

    importer: LoadedBinary
    name: str
    found: FoundLibrary | None  # None if nothing did
    provider: LoadedBinary | None  # None too if the system did


class FaultKind(StrEnum):
    """A way in which loading fails."""

    NOT_FOUND = "not-found"
    NO_SYMBOL = "no-symbol"
    NO_VERSION = "no-version"  # the library lacks a symbol version
    UNVERSIONED = "unversioned"  # the library has no symbol versions at all, and one is required of it
    DAMAGED = "damaged"  # the fault's importer is itself the damaged file
    NO_SUBLIBRARY = "no-sublibrary"  # one of NVIDIA's libraries cannot find a part that it opens at run time
    NOT_INSTALLED = "not-installed"  # a wrapper from `cuwheel wrap` finds no package with the library


class FaultKey(NamedTuple):
    """What identifies a fault across environments, in which paths and versions differ."""

    kind: FaultKind
    importer_package: str
    importer_name: str  # a binary's file name, or the Python file that asked for the library
    library: str


@dataclass(frozen=True)
class Fault:
    """One reason why a load fails.

    `symbols` are the undefined ones for NO_SYMBOL. It holds the version for NO_VERSION and UNVERSIONED, the file's
    defects for DAMAGED, and the CUDA major that should have been there for NOT_INSTALLED.
    """

    kind: FaultKind
    importer: LoadedBinary | None  # None if Python code asked for the library
    library: str
    symbols: tuple[str, ...] = ()
    provider: LoadedBinary | None = None
    source: str = ""  # the Python file that asked
    legacy_search: bool = False  # on Windows: the search was one that ignores add_dll_directory

    @property
    def key(self) -> FaultKey:
        """Return what is the same for the same fault in two environments."""
        if self.importer is None:
            return FaultKey(self.kind, "", self.source, self.library)
        file = self.importer.file
        return FaultKey(self.kind, file.package, file.name, self.library)
