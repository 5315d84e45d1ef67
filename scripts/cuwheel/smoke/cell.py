"""`cuwheel smoke` for one cell of a matrix: with one Python, and with the libraries of one CUDA release."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from cuwheel.catalog import libraries, releases, wrapping
from cuwheel.catalog.versions import minor_of, numbers, parse_cuda
from cuwheel.config import Settings
from cuwheel.deps.locate import LocatedWheel, locate
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.host import pythons
from cuwheel.results import Mapped, Result, Status
from cuwheel.smoke.command import smoke
from cuwheel.smoke.project_tests import tests_of
from cuwheel.util.text import abbreviated
from cuwheel.wheel.target import Target


@dataclass(frozen=True)
class SmokeOptions:
    project: str = ""  # whose tests to run
    environment: str = ""  # to test in, instead of a new one
    python: str = ""
    cuda: str = ""


def smoke_cell(
    wheels: Sequence[str], settings: Settings, result: Result, trying: SmokeOptions, store: WheelStore | None = None
) -> None:
    tests = tests_of(Path(trying.project)) if trying.project else None
    release = minor_of(parse_cuda(trying.cuda or "latest"))
    if not (trying.python or release):
        smoke(wheels, settings, result, tests, trying.environment, store=store)
        return
    if trying.environment:
        raise InputError("--with-python and --with-cuda need a new environment, so they do not go with --python")
    with contextlib.ExitStack() as held:
        python = pythons.find((trying.python,) * bool(trying.python), settings.index_options, held)[0]
        settings = replace(settings, python_version=python.version)
        store = (store or WheelStore(settings.index_options)).pinned(list(map(str, pins(release))))
        for wheel in _fitting(locate(wheels, store, settings.platform, settings.python_version), python):
            facts, major = store.facts(wheel.release), release.partition(".")[0]
            extras = {*settings.extra, *wheel.extras, *({wrapping.extra(major)} & set(facts.listing.extras))}
            with_extras = replace(settings, extra=tuple(sorted(extras)))
            held_major = major if facts.wrapped else ""
            smoke([str(wheel.path)], with_extras, result, tests, base=python.path, store=store, major=held_major)
    if release:
        _confirm(release, result)


def pins(release: str) -> Iterator[Requirement]:
    """The versions of NVIDIA's packages that came with a release such as 12.6. A major alone needs none."""
    for component in libraries.components().values() if "." in release else ():
        package = component.package(numbers(release)[0])
        firsts = releases.first_versions(component.name, numbers(release)[0]).values()
        if (first := releases.first_version(package, release)) and firsts:
            later = [version for version in firsts if numbers(version) > numbers(first)]
            yield Requirement(f"{package}>={first}" + "".join(f",<{version}" for version in later[:1]))
        elif first:
            yield Requirement(f"{package}=={release}.*")


def _fitting(wheels: list[LocatedWheel], python: pythons.Python) -> list[LocatedWheel]:
    """A build's folder may hold a wheel for each of several Pythons."""
    tag = f"-cp{python.version.replace('.', '')}t-"
    fitting = [
        wheel
        for wheel in wheels
        if Target.chosen(python=python.version).rank(wheel.path.name.replace(tag, f"{tag[:-2]}-")) is not None
        and ("-none-" in wheel.path.name or python.free_threaded == (tag in wheel.path.name))
    ]
    if not fitting:
        names = abbreviated([wheel.path.name for wheel in wheels])
        raise InputError(f"{names} cannot be installed on this machine with Python {python.version}")
    return fitting


def _confirm(release: str, result: Result) -> None:
    """A wheel may require another CUDA outright, and the run then says nothing of this one."""
    limits = {pin.name: pin.specifier for pin in pins(release)}

    def belongs(one: Mapped) -> bool:
        name, version = one.package or "", one.version or "0"
        same_major = releases.package_major(name, version) == numbers(release)[0]
        return same_major and (name not in limits or limits[name].contains(version, prereleases=True))

    with result.step("with-cuda") as step:
        mapped = [one for wheel in result.wheels for one in wheel.libraries or ()]
        nvidias = [one for one in mapped if libraries.component_of(one.package or "")]
        step.reason = f"{abbreviated(sorted({f'{one.package} {one.version}' for one in nvidias}))}, of CUDA {release}"
        if others := sorted({f"{one.package} {one.version}" for one in nvidias if not belongs(one)}):
            result.fail(step, f"CUDA {release} was asked for, and the wheel loaded {abbreviated(others)}")
        elif not nvidias:
            step.status, step.reason = Status.SKIPPED, "it loaded no library of NVIDIA's packages"
