"""Of a wheel's builds of one library for several CUDA versions, those that another can now replace."""

from collections.abc import Iterator, Mapping, Sequence

from cuwheel.analysis import coverage, majors
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.versions import numbers
from cuwheel.loader import variants
from cuwheel.loader.site import File, Site
from cuwheel.results import Redundant
from cuwheel.wheel.facts import WheelFacts

_RANKS = (coverage.FAILS, coverage.JIT, coverage.NATIVE)


def redundant(wheel: WheelFacts, spans: Mapping[str, Sequence[int]]) -> Iterator[Redundant]:
    """`wheel` is as it was before wrapping. `spans` gives the majors of each binary that now needs no CUDA by name."""
    for group in variants.grouped(Site([wheel]).own):
        kept = sorted(group, key=lambda file: numbers(majors.built_with(file.binary)))
        gone = []
        for file in list(kept):
            if any(other is not file and _replaces(other, file, spans) for other in kept):
                kept.remove(file)
                gone.append(file)
        for file in gone:
            if heir := next((other for other in kept if _replaces(other, file, spans)), None):
                yield Redundant(file.member, heir.member)


def _replaces(new: File, old: File, spans: Mapping[str, Sequence[int]]) -> bool:
    """It runs with the other's libraries, has its C functions, and serves each GPU and driver at least as well."""
    wanted = spans.get(old.member) or [majors.major_of(old.binary) or 0]
    if not set(wanted) <= set(spans.get(new.member, ())) or not _interface(old) <= _interface(new):
        return False
    return coverage.floor(new.binary) <= coverage.floor(old.binary) and all(
        _RANKS.index(coverage.verdict(new.binary, gpu, driver))
        >= _RANKS.index(coverage.verdict(old.binary, gpu, driver))
        for gpu in gpus.known().values()
        for driver in releases.driver_branches()
        if gpu.supported_by(driver) and (old.binary.machine == "aarch64" or not gpu.tegra)
    )


def _interface(file: File) -> set[str]:
    """Ordinals and C++ names are left out: most are instances of templates, and differ with the compiler."""
    return {name for group in file.binary.exports for name in group.names if not name.startswith(("_", "?", "#"))}
