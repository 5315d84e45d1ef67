"""What the user's system provides: the manylinux libraries, and Windows' own DLLs."""

import fnmatch
import functools
import re
from collections.abc import Iterable

from cuwheel.catalog.libraries import driver_libraries, is_driver
from cuwheel.catalog.tables import DATA, table
from cuwheel.catalog.versions import numbers

_INTERPRETER = re.compile(r"_?Py")
_RELR = ("GLIBC_ABI_DT_RELR", (2, 36))


@functools.cache
def is_system(name: str) -> bool:
    """Whether every machine with a GPU has this library, from its operating system or its driver."""
    if is_driver(name):
        return True
    if name.lower().endswith((".dll", ".drv")):
        return _on_windows(name, "known", "system", "newer", "display", "python", "redistributable")
    return name in table("platforms")["linux"]["libraries"]


def is_known_dll(name: str) -> bool:
    """Whether Windows takes its own copy, whatever any folder has."""
    return _on_windows(name, "known")


def is_redistributable(name: str) -> bool:
    """Whether it is a part of the Visual C++ runtime that Python does not bring."""
    return _on_windows(name, "redistributable")


def is_debug_runtime(name: str) -> bool:
    return _on_windows(name, "debug")


@functools.cache
def _on_windows(name: str, *kinds: str) -> bool:
    if not name.lower().endswith((".dll", ".drv")):
        return False
    stem = name.lower().removesuffix(".dll")
    return any(fnmatch.fnmatchcase(stem, pattern) for kind in kinds for pattern in table("windows")[kind])


def not_from_system(symbols: Iterable[str], libraries: Iterable[str]) -> frozenset[str]:
    """The unversioned `symbols` that neither Python, glibc nor the named system libraries define."""
    patterns = table("platforms")["linux"]["libraries"] | driver_libraries()
    theirs = re.compile("|".join([_INTERPRETER.pattern, *(p for name in libraries for p in patterns.get(name, ()))]))
    rest = frozenset(symbol for symbol in symbols if not theirs.match(symbol))
    return rest and rest - _glibc_symbols()


@functools.cache
def _glibc_symbols() -> frozenset[str]:
    return frozenset((DATA / "glibc-symbols.txt").read_text("utf-8").split("\n", 1)[1].split())


def promised_glibc(platform_tag: str) -> tuple[int, ...] | None:
    """The oldest glibc that a tag lets a wheel be installed on. None if it is no manylinux tag."""
    if match := re.match(r"manylinux_(\d+)_(\d+)_", platform_tag):
        return int(match[1]), int(match[2])
    alias = table("platforms")["linux"]["aliases"].get(platform_tag.split("_")[0])
    return numbers(alias) if alias else None


def oldest_glibc() -> tuple[int, ...]:
    return numbers(table("platforms")["linux"]["oldest_glibc"])


def glibc_for(symbol_version: str) -> tuple[int, ...] | None:
    """The oldest manylinux level that has a symbol version such as GLIBC_2.34 or GLIBCXX_3.4.29."""
    if symbol_version == _RELR[0]:
        return _RELR[1]
    family, _, version = symbol_version.partition("_")
    policies = table("platforms")["linux"]["policies"]
    if family == "GLIBC":
        return numbers(version)[:2] or None
    levels = [(numbers(glibc), numbers(newest[family])) for glibc, newest in policies.items() if family in newest]
    if not levels or not numbers(version):
        return None
    return next((glibc for glibc, newest in levels if numbers(version) <= newest), (2, levels[-1][0][1] + 1))
