"""What one wrapper stands in for: which binaries, which CUDA libraries, and which of their functions.

A wrapper is the small library that `cuwheel wrap` adds, which opens CUDA's libraries at the first call. A CUDA major
is 12 or 13, say.

A library goes by its name in the catalog of wrappable libraries, such as `cublas`, or else is CUDART or the NVIDIA
driver's library. A member is a file's path in the wheel. A SONAME is a library's file name, also for a DLL.
"""

from dataclasses import dataclass, field

from cuwheel.catalog import abi, wrapping

CUDART = "cudart"  # CUDA's runtime library
UNKNOWN_MAJOR = 0
ORDINAL_PREFIX = "#"  # a DLL's function that is imported by its number has a name such as `#3`


@dataclass(frozen=True, order=True)
class ImportedFunction:
    """A function of a CUDA library that a binary imports."""

    symbol: str  # as it is imported
    library: str
    version: str  # its ELF symbol version or, without one, its library's SONAME
    weak: bool = False

    @property
    def name(self) -> str:
        """Return its name in the library's header, without the version that nvJitLink adds to a symbol."""
        return abi.strip_version_from_symbol(self.symbol)


@dataclass(eq=False)
class WrapperSpec:
    """The libraries of one CUDA major that one wrapper takes the place of, for all the binaries that link them."""

    machine: str  # the CPU, such as x86_64
    major: int  # the major of the build; UNKNOWN_MAJOR if only the driver is linked, and nothing else tells
    windows: bool = False
    # If the build's major is in doubt, every candidate. `major` is then the oldest of them.
    possible_majors: tuple[int, ...] = ()
    built_with: str = ""  # the newest CUDA release that compiled any of the binaries' device code
    links: dict[str, dict[str, str]] = field(default_factory=dict)  # member -> library -> SONAME
    functions: list[ImportedFunction] = field(default_factory=list)
    # The libraries that must stay linked, each with a variable or an ordinal that is imported from it.
    unwrappable_imports: dict[str, str] = field(default_factory=dict)

    @property
    def sonames(self) -> dict[str, str]:
        """Return the SONAME under which each library is linked."""
        sonames: dict[str, str] = {}
        for linked in self.links.values():
            sonames |= linked
        return sonames

    @property
    def called_libraries(self) -> list[str]:
        """Return the wrappable libraries that have a function in use, each after those that it needs."""
        in_use = {function.library for function in self.functions}
        return [library for library in wrapping.wrappable_libraries() if library in in_use]

    def function_names(self, library: str) -> list[str]:
        """Return the names of the functions that are imported from a library, sorted."""
        return sorted({function.name for function in self.functions if function.library == library})

    def soname(self, library: str, major: int | None = None) -> str:
        """Return a library's SONAME in a major, by default the build's, or an empty string if it has none there."""
        major = major or self.major
        if major == self.major and library in self.sonames:
            return self.sonames[library]
        wrappable = wrapping.wrappable_libraries().get(library)
        if wrappable and major in wrappable.sonames:
            return wrappable.soname(major, self.windows)
        return ""

    def remove_library(self, library: str) -> None:
        """Take a library out of the wrapper, with its functions and with the binaries that link no other."""
        links = {}
        for member, linked in self.links.items():
            others = {name: soname for name, soname in linked.items() if name != library}
            if others:
                links[member] = others
        self.links = links
        self.functions = [function for function in self.functions if function.library != library]
