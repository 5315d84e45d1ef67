"""Tell from a file's name which of NVIDIA's libraries it is, and which package on PyPI holds that library.

The data is in data/libraries.yml. A repair tool, such as auditwheel or delvewheel, puts a hash into the name of a
library that it copies into a wheel, and such a name is recognised too.

A CUDA major is the first number of a CUDA version, such as 12.
"""

import fnmatch
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cuwheel.catalog.tables import load_table

FIRST_MAJOR_WITHOUT_SUFFIX = 13  # from this CUDA major on, `nvidia-cublas-cu12` is plain `nvidia-cublas`
# libnvrtc.so.12, libnvrtc-1a2b3c4d.so.12.6.85, or a pattern such as libcudnn_ops.so.%d
_ELF_NAME = re.compile(
    r"lib(?P<name>[\w+-]+?)(?:[-.][0-9a-f]{8})*(?:\.alt)?\.so(?:\.(?P<version>\d+))?[\d.%*a-z\[\]-]*"
)
# cudart64_110.dll is 11, nvrtc64_120_0.dll is 12, cupti64_2025.2.1.dll does not say, and cusparseLt.dll has no number.
_PE_NAME = re.compile(
    r"(?P<name>[a-z_-]+?)(?:(?:64)?_(?:20\d\d[\d.]*|(?P<version>\d\d?)[\d_]*))?(?:\.alt)?(?:-[0-9a-f]{8,32})?\.dll",
    re.IGNORECASE,
)
# The `cu12` or `cuda12x` in a package's name or a local version.
_CUDA_LABEL = re.compile(r"(?:^|[-_.+])cu(?:da)?[-_]?(?P<major>1[1-9])(?:\d|x)?(?=$|[-_.])")
_HASH_IN_NAME = re.compile(r"[-.][0-9a-f]{8,}\.(so|dll)")
_HASHES_AND_EXTENSION = re.compile(r"([-.][0-9a-f]{8,})*\.(so|dll).*")


@dataclass(frozen=True)
class Component:
    """Some of NVIDIA's libraries that come in one package, as cuBLAS and cuBLASLt do."""

    name: str
    base_package: str  # the package's name, without its -cuNN suffix
    libraries: tuple[str, ...]  # without `lib` and `.so`
    addon: bool  # it is released apart from the toolkit, as cuDNN is, so its SONAME says nothing of CUDA's major
    sonames: tuple[tuple[int, int], ...]  # pairs of a CUDA major and the number in the SONAME; empty if they are equal
    opens: tuple[str, ...]  # patterns for the libraries that it opens by name at run time, and cannot work without

    def package(self, major: int) -> str:
        """Return the name of its package for a CUDA major."""
        if self.addon or major < FIRST_MAJOR_WITHOUT_SUFFIX:
            return f"{self.base_package}-cu{major}"
        return self.base_package

    def needs_at_run_time(self, library: str) -> bool:
        """Return whether it must open the library of this name, such as `nvrtc-builtins`."""
        return any(fnmatch.fnmatchcase(library, pattern) for pattern in self.opens)


@dataclass(frozen=True)
class Library:
    """One of NVIDIA's libraries, as a file name shows it."""

    name: str  # such as cublasLt
    component: Component
    version: int | None  # the first number of the SONAME

    @functools.cached_property
    def majors(self) -> frozenset[int]:
        """Return the CUDA majors that have a library of this SONAME. It is empty if the name does not tell."""
        if self.component.addon or self.version is None:
            return frozenset()
        if self.component.sonames:
            return frozenset(major for major, version in self.component.sonames if version == self.version)
        return frozenset([self.version])


@functools.cache
def components() -> dict[str, Component]:
    """Return every component, by name."""
    return {
        name: Component(
            name=name,
            base_package=entry["package"],
            libraries=tuple(entry["libraries"]),
            addon=entry.get("addon", False),
            sonames=tuple(entry.get("sonames", {}).items()),
            opens=tuple(entry.get("opens", ())),
        )
        for name, entry in load_table("libraries")["components"].items()
    }


@functools.cache
def identify(filename: str) -> Library | None:
    """Return the library that a file name or a SONAME stands for, or None if it is not NVIDIA's."""
    match = _ELF_NAME.fullmatch(filename) or _PE_NAME.fullmatch(filename)
    if match is None:
        return None
    stem = match["name"].lower()
    version = int(match["version"]) if match["version"] else None
    is_unnumbered_dll = filename.lower() == f"{stem}.dll"
    for component in components().values():
        if is_unnumbered_dll and not component.addon:  # another project's `cublas.dll` is not NVIDIA's
            continue
        for name in component.libraries:
            if name.lower() == stem:
                return Library(name, component, version)
    return None


def identify_binary(soname: str, symbol_versions: tuple[str, ...] | None) -> Library | None:
    """Return the library that a binary is. Its first symbol version is its original SONAME, even after a renaming."""
    library = identify(soname)
    if library is None and symbol_versions:
        return identify(symbol_versions[0])
    return library


def opened_by(soname: str, symbol_versions: tuple[str, ...] | None, mentions: Iterable[str]) -> list[str]:
    """Return the file names that a binary must open at run time, or [] if it is not one of NVIDIA's libraries.

    A name ends in `*` if its version is not known. `symbol_versions` are those that the binary defines, and `mentions`
    are the names of libraries among its strings.
    """
    opener = identify_binary(soname, symbol_versions)
    if opener is None:
        return []
    filenames = []
    for mention in mentions:
        opened = identify(mention)
        if opened is None or opened.name == opener.name or not opener.component.needs_at_run_time(opened.name):
            continue
        if mention.endswith(".dll") or (opened.version and "%" not in mention):
            filenames.append(mention)
        elif opened.component == opener.component and opened.component.addon:  # the opener appends its own version
            filenames.append(f"lib{opened.name}.so.{opener.version}")
        else:
            filenames.append(f"lib{opened.name}.so.*")
    return list(dict.fromkeys(filenames))


def component_of(package: str) -> Component | None:
    """Return the component that a package such as `nvidia-cublas-cu12` holds, or None if it is not NVIDIA's."""
    base = re.sub(r"-cu\d+$", "", package)
    for component in components().values():
        if component.base_package == base:
            return component
    return None


def labelled_major(label: str) -> int | None:
    """Return the CUDA major in a package's name or a local version: `x-cu12`, `x-cuda12x`, `+cu121`."""
    if match := _CUDA_LABEL.search(label):
        return int(match["major"])
    return None


def driver_libraries() -> dict[str, list[str]]:
    """Return the file names of the libraries that come with NVIDIA's driver, each with patterns for its symbols."""
    return dict(load_table("libraries")["driver"])


def is_driver_library(name: str) -> bool:
    """Return whether this is the exact name of one of the driver's libraries."""
    return name.lower() in load_table("libraries")["driver"]


def driver_library_of(filename: str) -> str | None:
    """Return the driver's library that a file is a copy of, going by its name, or None."""
    stem = _HASHES_AND_EXTENSION.sub("", filename.lower())
    for name in driver_libraries():
        is_same_system = (".so" in name) == (".so" in filename)
        if is_same_system and name.partition(".")[0] == stem:
            return name
    return None


def has_minor_in_name(filename: str) -> bool:
    """Return whether a DLL's name has CUDA's minor version too, so that no older CUDA has one of that name."""
    return filename.lower().startswith("nvrtc-builtins")


def is_renamed(filename: str) -> bool:
    """Return whether a repair tool has put a hash into the name."""
    return _HASH_IN_NAME.search(filename) is not None
