"""`cuwheel ship`: the whole pipeline."""

from dataclasses import replace
from pathlib import Path

from cuwheel import check
from cuwheel.build import build
from cuwheel.build import project as projects
from cuwheel.config import Settings
from cuwheel.errors import InputError
from cuwheel.patch import patch
from cuwheel.results import SKIPPED, Result, Step
from cuwheel.smoke import Tests, smoke
from cuwheel.toolkit import install
from cuwheel.wrap import request_of, wrap

STEPS = ("toolkit", "build", "wrap", "patch", "check", "smoke", "gpu-test")


def toolkit_and_build(project: Path, folder: Path, settings: Settings, result: Result) -> None:
    projects.require(project)
    check.validate(settings)
    request_of(settings)
    if Path(settings.output).is_file():
        raise InputError(f"the output folder {settings.output} is a file")
    toolkit = install(settings.cuda, settings.components or projects.components(project), settings, result)
    build(project, toolkit, folder, settings, result)


def ship(project: Path, settings: Settings, result: Result) -> None:
    """The wheel is written once it is patched, so that one which fails its check can still be looked at."""
    try:
        with settings.cache.scratch() as scratch:
            try:
                toolkit_and_build(project, scratch / "built", settings, result)
                wrap([result.wheels[0].path], scratch / "wrapped", settings, result, shipping=True)
                wrapped = result.wheels[0]
                if result.exit_code:  # only its name is left of the wheel, for the findings to stand under
                    wrapped.path = Path(wrapped.path).name
                    return
                patch([wrapped.path], Path(settings.output), replace(settings, fail_on="never"), result)
            finally:
                result.wheels = [wheel for wheel in result.wheels if not wheel.path.startswith(str(scratch))]
        patched = result.wheels[0]
        check.check([patched.path], settings, result)
        result.wheels[0].edits = [*(wrapped.edits or ()), *(patched.edits or ())]
        result.wheels[0].wrapping, result.wheels[0].redundant = wrapped.wrapping, wrapped.redundant
        if result.exit_code == 0:
            smoke([patched.path], settings, result, _tests(project))
    finally:
        ran = [step.name for step in result.steps]
        result.steps += [Step(name, SKIPPED, f"{ran[-1]} failed") for name in STEPS if ran and name not in ran]


def _tests(project: Path) -> Tests | None:
    folder = next((project / name for name in ("tests", "test") if (project / name).is_dir()), None)
    if folder is None:
        return None
    # `append` keeps a source tree beside the tests from shadowing the installed package.
    command = ("pytest", "-q", "-p", "no:cacheprovider", "--import-mode=append", str(folder.absolute()))
    return Tests(command, ("pytest", *projects.test_requirements(project)))
