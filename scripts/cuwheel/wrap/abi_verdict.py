"""Decide whether binaries that were built for one CUDA major can safely call the libraries of another.

They can if the ABI catalog shows each imported function to be the same in both. The driver and the wheel's private
cudart are the same whatever the major, so only the other libraries count.

A CUDA major is 12 or 13, say. The ABI catalog records each library's prototypes, structs and enum values (enumerators)
in each major. A wrapper is the small library that `cuwheel wrap` adds to open CUDA's libraries at run time, and a
`WrapperSpec` lists the binaries and imports that one wrapper serves. cudart is the CUDA runtime library.

`spec.major` is the major that the binaries were built for. The wrapper exports a "trampoline", a stub that jumps to the
real function, for each import. A `Finding` reports a fault to the user, and a member is a file's path in the wheel.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cuwheel.catalog import abi, wrapping
from cuwheel.results import Finding, Severity
from cuwheel.util.text import list_first_few
from cuwheel.wrap.wrapper_spec import ORDINAL_PREFIX, UNKNOWN_MAJOR, WrapperSpec


@dataclass(frozen=True)
class Obstacle:
    """One reason why a major is not safe."""

    library: str
    symbol: str  # empty if the reason is about the whole library
    reason: str


def find_obstacles(spec: WrapperSpec, major: int) -> list[Obstacle]:
    """Return why a major is not safe for a wrapper's binaries. The major of their build is always safe.

    If the build's major is uncertain, `major` must be safe for each of the candidates.
    """
    obstacles: list[Obstacle] = []
    for built_major in spec.possible_majors or (spec.major,):
        if built_major == major:
            continue
        obstacles += _unwrappable_obstacles(spec)
        for library in spec.called_libraries:
            obstacles += _library_obstacles(library, spec.function_names(library), built_major, major)
    return list(dict.fromkeys(obstacles))


def _unwrappable_obstacles(spec: WrapperSpec) -> Iterator[Obstacle]:
    """Yield an obstacle for each library that stays linked, and so holds the binaries to the major of their build."""
    for library, symbol in spec.unwrappable_imports.items():
        if symbol.startswith(ORDINAL_PREFIX):
            problem = f"{symbol} of {library} is imported by its ordinal"
        else:
            problem = f"{symbol} is a variable"
        yield Obstacle(library, symbol, f"{problem}, which no trampoline can stand in for")


def _library_obstacles(library: str, functions: list[str], built_major: int, major: int) -> Iterator[Obstacle]:
    """Yield why calls of these functions, compiled for `built_major`, are not known to be safe in `major`."""
    uncatalogued = [number for number in (major, built_major) if number not in wrapping.known_majors()]
    if uncatalogued and uncatalogued[0] != UNKNOWN_MAJOR:
        yield Obstacle(library, "", f"cuwheel's catalog does not have {library} of CUDA {uncatalogued[0]}")
        return
    catalog = abi.load_abi(library)
    if not catalog.letters(major):  # the catalog names each release that it covers by a letter
        yield Obstacle(library, "", f"CUDA {major} has no {library}")
        return
    for function in functions:
        difference = catalog.difference(function, built_major, major)
        if difference:
            yield Obstacle(library, function, difference)


def find_lost_enumerators(spec: WrapperSpec, major: int) -> list[str]:
    """Return the enumerators that the imported functions take in the build's major, and that another major lacks.

    They are no obstacle, since a binary does not show which values it passes.
    """
    if major == spec.major:
        return []
    lost: set[str] = set()
    for library in spec.called_libraries:
        lost.update(abi.load_abi(library).lost_enumerators(spec.function_names(library), spec.major, major))
    return sorted(lost)


def mismatch_findings(spec: WrapperSpec, major: int, imports_by_member: Mapping[str, set[str]]) -> Iterator[Finding]:
    """Yield a finding for each binary and library that makes a major unsafe, given the names that each imports."""
    obstacles = find_obstacles(spec, major)
    for library in dict.fromkeys(obstacle.library for obstacle in obstacles):
        for member, imported_names in imports_by_member.items():
            reasons = [
                obstacle.reason
                for obstacle in obstacles
                if obstacle.library == library and _affects(obstacle, imported_names, spec)
            ]
            if not reasons:
                continue
            message = (
                f"It is built for CUDA {spec.major} and cannot run with CUDA {major}: {list_first_few(reasons, 8)}."
            )
            fix = f"leave {major} out of --majors, or stop using what differs"
            yield Finding("abi-mismatch", Severity.ERROR, member, spec.soname(library), message, fix)


def _affects(obstacle: Obstacle, imported_names: set[str], spec: WrapperSpec) -> bool:
    """Return whether an obstacle concerns a binary that imports these names."""
    if obstacle.symbol:
        return obstacle.symbol in imported_names
    return not imported_names.isdisjoint(spec.function_names(obstacle.library))
