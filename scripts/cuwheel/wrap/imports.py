"""Which of a wheel's imports the wrapper takes over."""

import re
from dataclasses import dataclass

from cuwheel.catalog import libraries, table
from cuwheel.errors import StepError
from cuwheel.wheel.facts import WheelFacts

_SYMBOL, _VERSION = re.compile(r"[A-Za-z_]\w*", re.ASCII), re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


@dataclass(frozen=True, order=True)
class Function:
    name: str
    library: str  # its SONAME
    version: str


@dataclass(frozen=True)
class Family:
    """Libraries of one CUDA major that are opened together, and who calls what in them."""

    component: libraries.Component
    major: int
    sonames: tuple[str, ...]  # in the order of opening
    functions: tuple[Function, ...]
    importers: dict[str, tuple[str, ...]]  # member -> the SONAMEs that it links
    versions: tuple[str, ...]  # the symbol versions that they require


def families(wheel: WheelFacts) -> list[Family]:
    """A library that the wheel ships itself is left alone."""
    shipped = {member.rpartition("/")[2] for member in wheel.binaries}
    links: dict[tuple[str, int], dict[str, list[str]]] = {}
    for member, binary in wheel.binaries.items():
        for name in binary.needs:
            library = libraries.identify(name)
            if (
                library
                and library.version
                and name not in shipped
                and name in _sonames(library.component.name, library.version).values()
            ):
                links.setdefault((library.component.name, library.version), {}).setdefault(member, []).append(name)
    return [_family(wheel, component, major, importers) for (component, major), importers in sorted(links.items())]


def _sonames(component: str, major: int) -> dict[str, str]:
    return {name: f"lib{name}.so.{major}" for name in table("wrapping").get(component, {}).get("libraries", ())}


def _family(wheel: WheelFacts, component: str, major: int, importers: dict[str, list[str]]) -> Family:
    sonames = _sonames(component, major)
    functions: dict[str, Function] = {}
    for member in importers:
        for group in wheel.binaries[member].imports:
            for symbol in sorted(group.names):
                # An unversioned import does not say whose it is, but its prefix does.
                library = group.library or next(
                    (soname for name, soname in sonames.items() if symbol.startswith(name)), ""
                )
                if library not in sonames.values():
                    continue
                if not _SYMBOL.fullmatch(symbol) or not _VERSION.fullmatch(group.version or library):
                    raise StepError(
                        f"{member} imports {symbol!r} of version {group.version!r} from {library}, which is no C"
                        " function"
                    )
                if group.version or symbol not in functions:
                    functions[symbol] = Function(symbol, library, group.version or library)
    order = list(sonames.values())
    used = [
        *(function.library for function in functions.values()),
        *(name for names in importers.values() for name in names),
    ]
    versions = {
        need.version for member in importers for need in wheel.binaries[member].version_needs if need.library in order
    }
    return Family(
        libraries.components()[component],
        major,
        tuple(order[: max(map(order.index, used)) + 1]),
        tuple(sorted(functions.values())),
        {member: tuple(names) for member, names in importers.items()},
        tuple(sorted(version for version in versions if _VERSION.fullmatch(version))),
    )
