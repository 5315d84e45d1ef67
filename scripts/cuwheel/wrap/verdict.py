"""The CUDA majors in which a unit's imports are the same as in the one that it was built for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cuwheel.catalog import abi, wrapping
from cuwheel.results import Finding, Severity
from cuwheel.util.text import abbreviated
from cuwheel.wrap.imports import Unit

RULE = "abi-mismatch"


@dataclass(frozen=True)
class Obstacle:
    library: str
    symbol: str  # empty if it is the whole library
    reason: str


def obstacles(unit: Unit, major: int) -> list[Obstacle]:
    """None for the unit's own major. The driver and the private cudart are the same in all.

    If the unit's major is not known, a major must be safe from each that it may be.
    """
    found = (
        obstacle
        for built in unit.candidates or [unit.major]
        if built != major
        for obstacle in _obstacles(replace(unit, major=built), major)
    )
    return list(dict.fromkeys(found))


def _obstacles(unit: Unit, major: int) -> Iterator[Obstacle]:
    for name, symbol in unit.data.items():
        what = f"of {name} is imported by its ordinal" if symbol.startswith("#") else "is a variable"
        yield Obstacle(name, symbol, f"{symbol} {what}, which no trampoline can stand in for")
    for name in unit.called:
        catalog = abi.of(name)
        if unknown := next((one for one in (major, unit.major) if one not in wrapping.majors()), None):
            yield Obstacle(name, "", f"cuwheel's catalog does not have {name} of CUDA {unknown}")
        elif not catalog.letters(major):
            yield Obstacle(name, "", f"CUDA {major} has no {name}")
        else:
            differences = ((one, catalog.difference(one, unit.major, major)) for one in unit.names(name))
            yield from (Obstacle(name, function, reason) for function, reason in differences if reason)


def lost_enumerators(unit: Unit, major: int) -> list[str]:
    found = (abi.of(name).lost_enumerators(unit.names(name), unit.major, major) for name in unit.called)
    return sorted(set().union(*found)) if major != unit.major else []


def findings(unit: Unit, major: int, imports: dict[str, set[str]]) -> Iterator[Finding]:
    """One for each binary and library that stands in the way. `imports` holds each binary's function names."""
    blocking = obstacles(unit, major)
    for library in dict.fromkeys(one.library for one in blocking):
        for member, names in imports.items():
            used = not names.isdisjoint(unit.names(library))
            reasons = [o.reason for o in blocking if o.library == library and (o.symbol in names if o.symbol else used)]
            if reasons:
                message = (
                    f"It is built for CUDA {unit.major} and cannot run with CUDA {major}: {abbreviated(reasons, 8)}."
                )
                fix = f"leave {major} out of --majors, or stop using what differs"
                yield Finding(RULE, Severity.ERROR, member, unit.file_name(library), message, fix)
