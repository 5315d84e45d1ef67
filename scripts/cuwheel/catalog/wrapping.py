"""List the CUDA libraries that `cuwheel wrap` supports, with their names in each CUDA major (12, 13 and so on).

`wrap` replaces a wheel's links to these libraries with a small library, the wrapper, which opens them at the first
call.
"""

import functools
from dataclasses import dataclass, field

from cuwheel.catalog import libraries
from cuwheel.catalog.tables import load_table

DRIVER_SONAME = "libcuda.so.1"
WINDOWS_DRIVER = "nvcuda.dll"


@dataclass(frozen=True, eq=False)
class Wrappable:
    """A library that the wrapper can stand in for: one entry of data/wrapping.yml."""

    name: str
    component: libraries.Component  # the libraries that share its package, as cuBLAS and cuBLASLt do
    headers: list[list[str]]  # what scripts/abi.py reads for it; each inner list is one translation unit
    prefix: str  # a regular expression for the start of its functions' names
    sonames: dict[int, str]  # by CUDA major: the version in its SONAME
    dlls: dict[int, str]  # by CUDA major: its name on Windows
    # One entry, for the function that gives its version. The key says how that is called: `property` for one number at
    # a time, as cublasGetProperty is, or `pair` for the major and the minor at once, as nvrtcVersion is.
    asked_by: dict[str, str]
    failure: str  # the error code, by name, that the wrapper returns in its place when it is absent
    # By CUDA major: its own first version there, and its first version past that major. A major is left out if the
    # library's versions start with that number.
    versions: dict[int, list[str]] = field(default_factory=dict)
    needs: dict[str, int] = field(default_factory=dict)  # each library that it links, with the first major that does
    beside: bool = False  # it is released with the library that it needs, and both must come from one folder
    companion: str = ""  # a file that it opens, with its version appended to the name, and may fail to find by itself
    windows_companion: str = ""  # the same on Windows
    unversioned_from: str = ""  # before this version, its functions have only names such as __nvJitLinkCreate_12_1
    not_older_than: list[str] = field(default_factory=list)  # libraries whose output it reads, so it must be as new

    def soname(self, major: int, windows: bool = False) -> str:
        """Return its file name in a CUDA major."""
        if windows:
            return self.dlls[major]
        return f"lib{self.name}.so.{self.sonames[major]}"

    def span(self, major: int) -> tuple[str, str]:
        """Return its first version in a CUDA major, and the first version that belongs to a later major."""
        lowest, below = self.versions.get(major, (str(major), str(major + 1)))
        return lowest, below

    def pip_folder(self, major: int, windows: bool = False) -> str:
        """Return the folder within site-packages where NVIDIA's package puts it."""
        if major >= libraries.FIRST_MAJOR_WITHOUT_SUFFIX:  # the packages lost their -cuNN suffix, and share a folder
            subfolder = "bin/x86_64" if windows else "lib"
            return f"nvidia/cu{major}/{subfolder}"
        package_folder = self.component.base_package.removeprefix("nvidia-").replace("-", "_")
        subfolder = "bin" if windows else "lib"
        return f"nvidia/{package_folder}/{subfolder}"

    def needed(self, major: int) -> list[str]:
        """Return the names of the libraries that it links in a major, directly or not, dependencies first."""
        names = []
        for name, first_major in self.needs.items():
            if major >= first_major:
                names += [*wrappable_libraries()[name].needed(major), name]
        return list(dict.fromkeys(names))


@functools.cache
def wrappable_libraries() -> dict[str, Wrappable]:
    """Return the libraries by name, each after those that it needs."""
    by_name = {}
    for name, entry in load_table("wrapping").items():
        component = libraries.components()[entry["component"]]
        by_name[name] = Wrappable(name, **(entry | {"component": component}))
    return by_name


def with_needs(components: set[str]) -> set[str]:
    """Return these components (sets of libraries that share a package), and those that they link in any major."""
    newest_major = known_majors()[-1]  # a later major only adds links
    needed = set(components)
    for library in wrappable_libraries().values():
        if library.component.name in components:
            needed |= {wrappable_libraries()[name].component.name for name in library.needed(newest_major)}
    return needed


def known_majors() -> list[int]:
    """Return the CUDA majors that the wrapper knows, oldest first."""
    return sorted({major for library in wrappable_libraries().values() for major in library.sonames})


def driver_filename(windows: bool) -> str:
    """Return the file name of the driver's library."""
    return WINDOWS_DRIVER if windows else DRIVER_SONAME


def extra_for_major(major: int | str) -> str:
    """Return the name of the extra that installs a wrapped wheel's libraries for a major."""
    return f"cu{major}"
