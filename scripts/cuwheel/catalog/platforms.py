"""Tell what a user's system provides: the libraries and symbol versions of manylinux, and Windows' own DLLs.

The data is in data/platforms.yml and data/windows.yml. A glibc version is a tuple such as (2, 28).
"""

import fnmatch
import functools
import re
from collections.abc import Iterable

from cuwheel.catalog.libraries import driver_libraries, is_driver_library
from cuwheel.catalog.tables import DATA_FOLDER, load_table
from cuwheel.catalog.versions import version_tuple

# The bytes of static thread-local storage that glibc keeps for the libraries that dlopen loads. Source: elf/dl-tls.c.
SPARE_STATIC_TLS = 1664
LARGE_SHARE_OF_STATIC_TLS = 512  # GNU OpenMP, of which a process often has several copies, takes 136

_OPENMP_RUNTIME = re.compile(r"libi?omp(5|5md|140)?([-.].*)?\.(so[\d.]*|dll)", re.IGNORECASE)
_PYTHON_SYMBOLS = r"_?Py"  # how the names that the interpreter defines begin
_WINDOWS_SUFFIXES = (".dll", ".drv")
_MANYLINUX_TAG = re.compile(r"manylinux_(?P<major>\d+)_(?P<minor>\d+)_")
_RELR_SYMBOL_VERSION = "GLIBC_ABI_DT_RELR"  # it marks packed relocations, and has no number of its own
_FIRST_GLIBC_WITH_RELR = (2, 36)


@functools.cache
def is_system(name: str) -> bool:
    """Return whether a machine with a GPU is expected to have this library, from its system, its driver or Python.

    That includes the Visual C++ runtime, although a new Windows lacks a part of it: see `is_redistributable`.
    """
    if is_driver_library(name):
        return True
    if name.lower().endswith(_WINDOWS_SUFFIXES):
        return _is_in_windows_lists(name, "known", "system", "newer", "display", "python", "redistributable")
    return name in load_table("platforms")["linux"]["libraries"]


def is_openmp_runtime(name: str) -> bool:
    """Return whether it is named like LLVM's or Intel's OpenMP runtime, even as a repair tool renames them."""
    return _OPENMP_RUNTIME.fullmatch(name) is not None


def is_known_dll(name: str) -> bool:
    """Return whether it is one of Windows' KnownDLLs, which always load from the system whatever a folder holds."""
    return _is_in_windows_lists(name, "known")


def is_redistributable(name: str) -> bool:
    """Return whether it is a part of the Visual C++ runtime that Python does not bring."""
    return _is_in_windows_lists(name, "redistributable")


def is_debug_runtime(name: str) -> bool:
    """Return whether it is a debug build of the Visual C++ runtime, which only machines with Visual Studio have."""
    return _is_in_windows_lists(name, "debug")


@functools.cache
def _is_in_windows_lists(name: str, *list_names: str) -> bool:
    if not name.lower().endswith(_WINDOWS_SUFFIXES):
        return False
    stem = name.lower().removesuffix(".dll")
    patterns = [pattern for list_name in list_names for pattern in load_table("windows")[list_name]]
    return any(fnmatch.fnmatchcase(stem, pattern) for pattern in patterns)


def not_from_system(symbols: Iterable[str], libraries: Iterable[str]) -> frozenset[str]:
    """Return the unversioned `symbols` that neither Python, nor glibc, nor any of these system libraries defines."""
    patterns_by_library = load_table("platforms")["linux"]["libraries"] | driver_libraries()
    patterns = [_PYTHON_SYMBOLS]
    for library in libraries:
        patterns += patterns_by_library.get(library, ())
    system_symbol = re.compile("|".join(patterns))
    remaining = frozenset(symbol for symbol in symbols if not system_symbol.match(symbol))
    if not remaining:  # glibc's list need not be read
        return remaining
    return remaining - _glibc_symbols()


@functools.cache
def _glibc_symbols() -> frozenset[str]:
    _comment, _, names = (DATA_FOLDER / "glibc-symbols.txt").read_text("utf-8").partition("\n")
    return frozenset(names.split())


def promised_glibc(platform_tag: str) -> tuple[int, ...] | None:
    """Return the oldest glibc that a tag lets a wheel be installed on, or None if it is no manylinux tag."""
    if match := _MANYLINUX_TAG.match(platform_tag):
        return int(match["major"]), int(match["minor"])
    legacy_name = platform_tag.partition("_")[0]  # such as manylinux2014
    if version := load_table("platforms")["linux"]["aliases"].get(legacy_name):
        return version_tuple(version)
    return None


def oldest_glibc() -> tuple[int, ...]:
    """Return the oldest glibc that cuwheel tags a wheel for."""
    return version_tuple(load_table("platforms")["linux"]["oldest_glibc"])


def glibc_for(symbol_version: str) -> tuple[int, ...] | None:
    """Return the glibc of the oldest manylinux that has a symbol version such as GLIBC_2.34 or GLIBCXX_3.4.29.

    It is None for a version that manylinux says nothing of.
    """
    if symbol_version == _RELR_SYMBOL_VERSION:
        return _FIRST_GLIBC_WITH_RELR
    family, _, version_text = symbol_version.partition("_")
    version = version_tuple(version_text)
    if not version:
        return None
    if family == "GLIBC":
        return version[:2]
    level = None  # the glibc of the latest manylinux policy so far that lists this family
    for glibc, newest_versions in load_table("platforms")["linux"]["policies"].items():
        if family in newest_versions:
            level = version_tuple(glibc)
            if version <= version_tuple(newest_versions[family]):
                return level
    if level is None:
        return None
    return 2, level[1] + 1  # it is newer than any manylinux that the table has
