"""List the frameworks: packages such as torch, which a wheel may use and leave for its users to install."""

import fnmatch
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from cuwheel.catalog.tables import load_table


@dataclass(frozen=True)
class Framework:
    """One entry of data/frameworks.yml."""

    package: str  # its name on the package index
    modules: list[str]  # its top-level modules
    libraries: list[str] = field(default_factory=list)  # patterns for the libraries that extensions link
    symbols: list[str] = field(default_factory=list)  # how the names of its symbols begin


@functools.cache
def known_frameworks() -> list[Framework]:
    """Return every framework of the table."""
    return [Framework(package, **entry) for package, entry in load_table("frameworks").items()]


def find_provider(library: str, symbols: Sequence[str]) -> Framework | None:
    """Return the framework that has a library of this name, or one of these symbols."""
    for framework in known_frameworks():
        has_library = any(fnmatch.fnmatchcase(library.lower(), pattern) for pattern in framework.libraries)
        if has_library or any(symbol.startswith(tuple(framework.symbols)) for symbol in symbols):
            return framework
    return None
