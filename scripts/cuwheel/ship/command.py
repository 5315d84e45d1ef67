"""Run `cuwheel ship`, which calls the other commands in turn, and `cuwheel build`, which stops after building.

After the build, `wrap` makes a wheel open CUDA's libraries at run time, `check` predicts where it would fail to load,
`patch` fixes those faults, and `smoke` installs and runs it. A `WheelStore` resolves, fetches and caches dependencies.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cuwheel.binary import lief_worker
from cuwheel.build import Built, build
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.results import Result, WheelResult
from cuwheel.ship.post_build import staging_folder, with_slim_step, wrap_patch_and_check
from cuwheel.ship.preparation import prepare_torch_and_toolkit, project_folder
from cuwheel.ship.torch_pin import pin_torch
from cuwheel.smoke import STEPS as SMOKE_STEPS
from cuwheel.smoke import find_project_tests, smoke

STEPS = ("toolkit", "build", "wrap", "patch", "check", *SMOKE_STEPS)
_UNFINISHED = "unfinished"  # a subfolder of the output, for wheels that are built but not yet wrapped and patched


def ship(project: Path, settings: Settings, result: Result | None = None, store: WheelStore | None = None) -> Result:
    """Install CUDA, then build, wrap, patch, check and test a project's wheels, and write them to `settings.output`.

    `project` is a folder, an sdist, or a requirement whose sdist is fetched.
    """
    result = result or Result()
    store = store or WheelStore(settings.package_source_options)
    unfinished = Path(settings.output, _UNFINISHED)
    with (
        result.expecting_steps(with_slim_step(STEPS, settings)),  # `slim`, if it is set, makes the GPU code smaller
        # A temporary folder for wheels between two steps. The result will point to no file there or in `unfinished`.
        staging_folder(store.cache, result, also_staged=unfinished) as staging,
        project_folder(str(project), store, result) as source,
    ):
        torch, toolkit = prepare_torch_and_toolkit(source, settings, result, store)
        if toolkit:
            # Start the process that edits binaries with LIEF. wrap will need it, and a build starts on only one core.
            lief_worker.start_ahead()
        with _keeping_on_failure(unfinished, result) as built_wheels:
            # `check` will look at the architectures of the final wheels.
            built = build(source, toolkit, unfinished, settings, result, torch, check_architectures=False, store=store)
            built_wheels.extend(result.wheels)
            if result.failed:
                return result
            cuda = toolkit.version if toolkit else ""
            settings_by_wheel = [replace(own_settings, cuda=cuda) for own_settings in built.settings]
            _finish_each(settings_by_wheel, torch, staging, store, result)
            if result.failed:
                return result
            for wheel, python, own_settings in zip(list(result.wheels), built.pythons, settings_by_wheel, strict=True):
                # Each wheel is tested in a new environment, made from the Python that built it.
                own_store = _store_for(own_settings, torch, store)
                smoke([wheel.path], own_settings, result, find_project_tests(source), base=python, store=own_store)
    return result


def toolkit_and_build(
    project: Path, folder: Path, settings: Settings, result: Result, store: WheelStore | None = None
) -> Built:
    """Install CUDA and build a project's wheels into `folder`, as the command line's `cuwheel build` does."""
    store = store or WheelStore(settings.package_source_options)
    with project_folder(str(project), store, result) as source:
        torch, toolkit = prepare_torch_and_toolkit(source, settings, result, store)
        return build(source, toolkit, folder, settings, result, torch, store=store)


def _store_for(settings: Settings, torch: TorchBuild | None, store: WheelStore) -> WheelStore:
    """Return the store for one wheel's later steps, with that wheel's constraints and the torch of its build."""
    return pin_torch(store.with_options(settings.package_source_options), torch, settings.no_build_isolation)


def _finish_each(
    settings_by_wheel: Sequence[Settings], torch: TorchBuild | None, staging: Path, store: WheelStore, result: Result
) -> None:
    """Wrap, patch and check each wheel of the result. Wheels with equal settings go through a step together."""
    pairs = list(zip(settings_by_wheel, result.wheels, strict=True))
    finished: list[WheelResult] = []
    for settings, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
        result.wheels = [wheel for _, wheel in group]
        try:
            wrap_patch_and_check(staging, settings, result, _store_for(settings, torch, store))
        finally:
            finished += result.wheels
            result.wheels = list(finished)


@contextlib.contextmanager
def _keeping_on_failure(folder: Path, result: Result) -> Iterator[list[WheelResult]]:
    """Yield a list for the wheels that are built into `folder`.

    The wheels are removed on success. Otherwise they stay and the result names them, so a long build is not lost.
    """
    built_wheels: list[WheelResult] = []
    succeeded = False
    try:
        yield built_wheels
        succeeded = not result.failed
    finally:
        wheels = built_wheels or result.wheels  # the list is still empty if the build of a later wheel raised
        paths = [Path(wheel.path) for wheel in wheels if Path(wheel.path).parent == folder]
        if succeeded:
            for path in paths:
                path.unlink()
            with contextlib.suppress(OSError):  # the folder may still hold another run's wheels
                folder.rmdir()
        elif paths:
            result.kept = [*map(str, paths), *(result.kept or ())]
