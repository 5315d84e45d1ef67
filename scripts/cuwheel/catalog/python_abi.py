"""Tell which of CPython's symbols are in its stable ABI, and which versions of CPython export each.

The stable ABI comes from the package abi3info, and the exports from data/python-exports.yml. A Python is given by its
minor version: 12 for 3.12.
"""

import functools

from cuwheel.catalog.tables import load_table


def joined_stable_abi(symbol: str) -> int | None:
    """Return the first Python whose stable ABI has a symbol, or None if none has."""
    return _stable_abi().get(symbol)


def known_minors() -> list[int]:
    """Return the Pythons whose exports are in the table."""
    return list(load_table("python-exports")["minors"])


def exporting_minors(symbol: str) -> list[int] | None:
    """Return those of `known_minors` that export a symbol on Linux, or None if it is not known to be CPython's."""
    if symbol in _exports():
        return _exports()[symbol]
    if symbol in _stable_abi():
        return known_minors()
    return None


@functools.cache
def _stable_abi() -> dict[str, int]:
    import abi3info  # only now, as it is slow to import

    functions = {symbol.name: function.added.minor for symbol, function in abi3info.FUNCTIONS.items()}
    return functions | {symbol.name: data.added.minor for symbol, data in abi3info.DATAS.items()}


@functools.cache
def _exports() -> dict[str, list[int]]:
    minors_by_symbol = {}
    for minors, names in load_table("python-exports")["exports"].items():
        numbers = [int(minor) for minor in minors.split()]
        for name in names.split():
            minors_by_symbol[name] = numbers
    return minors_by_symbol
