"""`cuwheel ship`: the whole pipeline. `cuwheel repair`: its middle, for a wheel that was built elsewhere."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cuwheel import build, check
from cuwheel.analysis.findings import add_findings
from cuwheel.build import Built, sdist
from cuwheel.build.finish import finish
from cuwheel.config import Settings
from cuwheel.deps.locate import locate
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.patch import patch
from cuwheel.results import Result, WheelResult
from cuwheel.ship import preparation, torch_pin
from cuwheel.ship.preparation import validate
from cuwheel.smoke import STEPS as SMOKE_STEPS
from cuwheel.smoke import smoke, tests_of
from cuwheel.util.text import counted
from cuwheel.wheel.rewrite import destination_for
from cuwheel.wrap import wrap

__all__ = ["STEPS", "repair", "ship", "tests_of", "toolkit_and_build", "validate"]
STEPS = ("toolkit", "build", "wrap", "patch", "check", *SMOKE_STEPS)
UNFINISHED = "unfinished"  # the folder, within the output's, for wheels as they were built


def toolkit_and_build(project: Path, folder: Path, settings: Settings, result: Result) -> Built:
    with sdist.project_folder(str(project), settings, result) as source:
        torch, toolkit = preparation.torch_and_toolkit(source, settings, result)
        return build.build(source, toolkit, folder, settings, result, torch)


def ship(project: Path, settings: Settings, result: Result) -> None:
    """Build, wrap, patch, check and test. `project` is a folder, an sdist, or a requirement whose sdist is fetched."""
    unfinished = Path(settings.output, UNFINISHED)
    with (
        _staging(settings, result, STEPS, unfinished) as scratch,
        sdist.project_folder(str(project), settings, result) as source,
    ):
        torch, toolkit = preparation.torch_and_toolkit(source, settings, result)
        with _keeping(unfinished, result) as kept:
            built = build.build(source, toolkit, unfinished, settings, result, torch, check_architectures=False)
            kept.extend(result.wheels)
            each = [replace(own, cuda=toolkit.version if toolkit else "") for own in built.settings]
            if result.exit_code == 0:
                _mend_each(scratch, each, torch, result)
            if result.exit_code:
                return
            for wheel, python, own in zip(list(result.wheels), built.pythons, each, strict=True):
                smoke([wheel.path], own, result, tests_of(source), base=python, store=torch_pin.pinned(own, torch))


def repair(wheels: Sequence[str], settings: Settings, result: Result) -> None:
    validate(settings)
    torch = torch_pin.named_by(settings)
    with (
        _staging(settings, result, ("vendor", "wrap", "patch", "check")) as scratch,
    ):
        with result.step("vendor") as step:
            located = locate(wheels, WheelStore(settings.index_options), settings.platform, settings.python_version)
            result.wheels = [finish(wheel.path, scratch / "vendored", settings, torch=torch) for wheel in located]
            for wheel, finished in zip(located, result.wheels, strict=True):
                destination_for(wheel.path, Path(settings.output), Path(finished.path).name)
            added = [edit for wheel in result.wheels for edit in wheel.edits or () if edit.change == "add it"]
            step.reason = f"{counted(len(added), 'library')} copied in"
        _mend(scratch, settings, result, torch_pin.pinned(settings, torch))


@contextlib.contextmanager
def _staging(settings: Settings, result: Result, steps: Sequence[str], *others: Path) -> Iterator[Path]:
    """A folder for the wheels between the steps. Afterwards the result names every step, and no wheel in between."""
    with settings.cache.scratch() as scratch, result.owing(steps):
        try:
            yield scratch
        finally:
            folders = (scratch, *others)
            staged = [wheel for wheel in result.wheels if any(map(Path(wheel.path).is_relative_to, folders))]
            for wheel in staged:
                wheel.path, wheel.edits = Path(wheel.path).name, None  # for its findings to stand under
            result.wheels = [wheel for wheel in result.wheels if wheel.findings or wheel not in staged]


@contextlib.contextmanager
def _keeping(folder: Path, result: Result) -> Iterator[list[WheelResult]]:
    """Yield a list for the wheels that are built into `folder`. They are removed only once all has gone well."""
    wheels: list[WheelResult] = []
    succeeded = False
    try:
        yield wheels
        succeeded = result.exit_code == 0
    finally:
        paths = [Path(wheel.path) for wheel in wheels or result.wheels if Path(wheel.path).parent == folder]
        if succeeded:
            for path in paths:
                path.unlink()
            with contextlib.suppress(OSError):  # it may hold another run's
                folder.rmdir()
        elif paths:
            result.kept = [*map(str, paths), *(result.kept or ())]


def _mend_each(scratch: Path, each: Sequence[Settings], torch: TorchBuild | None, result: Result) -> None:
    """Mend each wheel of the result with its own settings. Wheels with the same settings go through a step together."""
    pairs = list(zip(each, result.wheels, strict=True))
    finished: list[WheelResult] = []
    for settings, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
        result.wheels = [wheel for _, wheel in group]
        try:
            _mend(scratch, settings, result, torch_pin.pinned(settings, torch))
        finally:
            finished += result.wheels
            result.wheels = list(finished)


def _mend(scratch: Path, settings: Settings, result: Result, store: WheelStore) -> None:
    """Wrap, patch and check. A wheel is written once it is patched, so that one which fails can still be looked at."""
    built = result.wheels
    wrap([wheel.path for wheel in built], scratch / "wrapped", settings, result, shipping=True, store=store)
    wrapped = result.wheels
    if any(wheel.findings for wheel in wrapped):
        return
    patch(
        [wheel.path for wheel in wrapped],
        Path(settings.output),
        replace(settings, fail_on="never"),
        result,
        store=store,
    )
    patched = result.wheels
    check.check([wheel.path for wheel in patched], settings, result, store=store)
    for wheel, *stages in zip(result.wheels, built, wrapped, patched, strict=True):
        as_built, as_wrapped, _ = stages
        wheel.edits = [edit for stage in stages for edit in stage.edits or ()]
        wheel.wrapping = as_wrapped.wrapping
        wheel.redundant = as_wrapped.redundant
        wheel.torch = as_built.torch
        add_findings([*as_built.findings, *as_built.silenced], wheel, settings.ignore)
