"""`cuwheel smoke`: install a wheel, import it and, with a GPU, load its kernels and try its libraries."""

import sys
from collections.abc import Iterable
from dataclasses import replace

from cuwheel.analysis import summary
from cuwheel.analysis.findings import validate_ignores
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from cuwheel.errors import MachineError
from cuwheel.host import runner as runners
from cuwheel.host.loading import ImportOptions
from cuwheel.results import Result, Runner, Status, WheelResult
from cuwheel.smoke import majors
from cuwheel.smoke.run import Run, Tests
from cuwheel.smoke.setting_up import Subject, subjects

STEPS = ("runner", "smoke", "kernels", "libraries", "old-cuda", "lowest", "prediction", "gpu-test")


def smoke(
    wheels: Iterable[str],
    settings: Settings,
    result: Result | None = None,
    tests: Tests | None = None,
    python: str = "",
    base: str = "",
    store: WheelStore | None = None,
    major: str = "",
) -> Result:
    """`python` is an environment to test in. `base` is the Python to make a new one from.

    `major` holds a wrapped wheel to one CUDA major, unless the user's CUWHEEL_USE does.
    """
    result = result or Result()
    if sys.platform not in ("linux", "win32"):
        raise MachineError("smoke runs on Linux and Windows only")
    validate_ignores(settings.ignore)
    store = store or WheelStore(settings.index_options)
    variables = {majors.USE: major} if major else {}
    blank = Subject(store, settings.select(ImportOptions), settings.extra, variables, python=python, base=base)
    chosen = {
        one.path: one
        for argument in wheels
        for one in subjects(argument, blank, settings.platform, settings.python_version)
    }
    for subject in chosen.values():
        if not any(wheel.path == subject.path for wheel in result.wheels):
            result.wheels.append(WheelResult(subject.path, summary.binaries(store.facts(subject.release))))
    with result.owing(STEPS):
        runner = result.runner or _look_at_runner(settings, result)
        for wheel in [wheel for wheel in result.wheels if wheel.path in chosen]:
            with settings.cache.scratch() as folder:
                Run(replace(chosen[wheel.path], folder=folder), settings, runner, result, wheel, tests).all_steps()
    return result


def _look_at_runner(settings: Settings, result: Result) -> Runner:
    """A sick runner stops everything, since no result from it could be trusted."""
    with result.step("runner") as step:
        result.runner = runner = runners.inspect(settings.cache)
        if runner.sick:
            raise MachineError(f"the runner is sick: {runner.problem}")
        if not runner.gpus and settings.require_gpu:
            raise MachineError(f"a GPU is required, and {runner.problem}")
        step.reason = str(runner)
        if not runner.gpus:
            step.status = Status.SKIPPED
    return runner
