"""The combinations of OS, CUDA and Python that a matrix asks for, and the fewest builds that serve them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from cuwheel.catalog.versions import numbers, starts_with
from cuwheel.plan import limits
from cuwheel.plan.spec import LATEST, Pattern, Runner, Spec


@dataclass(frozen=True)
class Point:
    os: str
    cuda: str  # empty for a published wheel, which has the CUDA that it has
    python: str
    runners: tuple[Runner, ...] = field(default=(), compare=False)

    @property
    def major(self) -> str:
        return self.cuda.partition(".")[0]


@dataclass
class Build:
    cuda: str
    arch: tuple[str, ...]
    points: list[Point]

    @property
    def pythons(self) -> list[str]:
        return sorted({point.python for point in self.points}, key=lambda text: (numbers(text.rstrip("t")), text))


def asked(spec: Spec) -> list[Point]:
    """As on GitHub, `include` comes after `exclude`."""
    found: dict[Point, set[str]] = {}
    for point in _product(spec, Pattern()):
        hits = [pattern for pattern in spec.exclude if _matches(pattern, point)]
        if all(pattern.runners is not None for pattern in hits):
            found[point] = set(spec.chosen).difference(*(pattern.runners or () for pattern in hits))
    for pattern in spec.include:
        for point in _product(spec, pattern):
            found.setdefault(point, set()).update(spec.chosen if pattern.runners is None else pattern.runners)
    return [
        replace(point, runners=tuple(one for one in spec.runners if one.os == point.os and one.name in names))
        for point, names in found.items()
    ]


def _product(spec: Spec, pattern: Pattern) -> Iterator[Point]:
    axes = pattern.os or spec.os, pattern.cuda or spec.cuda, pattern.python or spec.python
    return itertools.starmap(Point, itertools.product(*axes))


def _matches(pattern: Pattern, point: Point) -> bool:
    cuda = any(one == point.cuda or (one != LATEST and starts_with(point.cuda, one)) for one in pattern.cuda)
    return (
        (cuda or not pattern.cuda)
        and point.os in (pattern.os or [point.os])
        and point.python in (pattern.python or [point.python])
    )


def merged(points: Sequence[Point]) -> list[Point]:
    """Those that have become equal as one, with the runners of all."""
    runners: dict[Point, tuple[Runner, ...]] = {}
    for point in points:
        runners[point] = tuple(dict.fromkeys((*runners.get(point, ()), *point.runners)))
    return [replace(point, runners=each) for point, each in runners.items()]


def builds(points: Sequence[Point], spec: Spec) -> list[Build]:
    """Oldest CUDA first, so that a wrapped wheel is built with the oldest major and runs on the oldest drivers."""
    groups: dict[tuple[str, str, str], list[Point]] = {}
    for point in sorted(points, key=lambda point: _age(point.cuda)):
        cuda = point.cuda if spec.build == "each-version" else point.major
        groups.setdefault((point.os, _abi_group(point.python, spec.abi), cuda), []).append(point)
    made: list[Build] = []
    newest: dict[tuple[str, str], Build] = {}
    for (system, abi, _), group in groups.items():
        build = Build(group[-1].cuda, limits.compilable(spec.arch, group[-1].cuda), group)
        older = newest.get((system, abi))
        if spec.build == "once" and older and build.cuda != LATEST and set(build.arch) <= set(older.arch):
            older.points += group
        else:
            made.append(build)
            newest[system, abi] = build
    return sorted(made, key=lambda build: build.points[0].os)


def _age(cuda: str) -> tuple[int, ...]:
    """What is left open is the newest: 12.6.1 comes before 12.6, and that before 12."""
    return (*numbers(cuda), 1000)


def _abi_group(python: str, abi: str) -> str:
    """A free-threaded Python takes no abi3 wheel."""
    return abi if abi == "py3" or (abi == "abi3" and not python.endswith("t")) else python
