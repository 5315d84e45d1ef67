"""Turn the inputs of a job action into those of the command that it runs.

A job action, in actions/jobs, does all of one job of a workflow. `plan` lays out a matrix, `build`, `test` and `sweep`
each take one entry of it as JSON, and `status` merges their reports. A sweep is the scheduled check of wheels against
their newest dependencies, and its state is what the last one found.

An entry of the matrix is also called a cell. `build` runs the command `ship`, which builds, mends and checks wheels.
`test` runs `smoke`, which installs and imports them, and a `SmokeJob` is an entry for `test` or `sweep`. The inputs
`no_lowest` and `no_old_cuda` leave out the trials with the oldest dependencies, and beside an older CUDA.

The files that pass between jobs are uploaded and downloaded by the actions' own steps, which name the same folders.

A `Combining` is a plan's entry for one wheel that is joined from those of several builds.

`combined_from` lists the builds of one release, such as for the CPU and for CUDA, that were joined into a wheel.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from cuwheel.analysis.job_reports import JobReports
from cuwheel.cli.arguments import Invocation
from cuwheel.cli.dispatch import dispatch
from cuwheel.cli.execution import execute
from cuwheel.config import Settings, overrides
from cuwheel.config.choices import Command
from cuwheel.errors import InputError
from cuwheel.github import combining, prepared_job, time_limit
from cuwheel.github.cache_policy import CacheMode, read_mode
from cuwheel.github.inputs import to_invocation
from cuwheel.results import Result
from cuwheel.results.matrix import BuildJob, Combining, Job, SmokeJob
from cuwheel.util import serialize
from cuwheel.util.enums import StrEnum
from cuwheel.util.text import parse_boolean

_JobType = TypeVar("_JobType", bound=Job)
_WHEELS_FOLDER = "cuwheel-wheels"
_COMBINED_FOLDER = "cuwheel-combined"
_REPORTS_FOLDER = "cuwheel-reports"
_STATE_FILE = "state.json"
_SWEEP_RETENTION_DAYS = "3"  # nobody publishes a sweep's wheels


class JobAction(StrEnum):
    """The job actions, by their folders in actions/."""

    PLAN = "jobs/plan"
    BUILD = "jobs/build"
    TEST = "jobs/test"
    SWEEP = "jobs/sweep"
    STATUS = "jobs/status"


class ReleaseAction(StrEnum):
    """The steps of the job actions that only a release workflow has. The module `release_jobs` runs them."""

    RELEASE = "jobs/release"
    DRY_RUN = "jobs/publish/dry-run"
    PUBLISH = "jobs/publish"
    INDEX = "jobs/index"
    ISSUE = "jobs/issue"


def add_command_inputs(action: JobAction, inputs: Mapping[str, str]) -> dict[str, str]:
    """Return the action's inputs, with those that follow from them for its command. An empty one sets nothing."""
    try:
        read_mode(inputs)  # the step that heeds this input leaves the error to this one
    except ValueError:
        choices = ", ".join(CacheMode)
        raise InputError(f"the input cache cannot be {inputs['cache']!r}; the choices are {choices}") from None
    makers = {
        JobAction.PLAN: _plan_inputs,
        JobAction.BUILD: _build_inputs,
        JobAction.TEST: _test_inputs,
        JobAction.SWEEP: _sweep_inputs,
        JobAction.STATUS: _status_inputs,
    }
    added = makers[action](inputs)
    return {**inputs, **{name: value for name, value in added.items() if value}}


def run_build(inputs: Mapping[str, str]) -> tuple[Result, dict[str, str]]:
    """Run `ship`. Return its result, and the outputs that say what to upload, and for how long."""
    seconds = time_limit.seconds_for_build(inputs, seconds_spent=prepared_job.seconds_since_start())

    def dispatch_within_limit(invocation: Invocation, settings: Settings, result: Result) -> None:
        shorter_limit = min(seconds, settings.build_timeout or seconds)
        dispatch(invocation, replace(settings, build_timeout=shorter_limit), result)

    result = execute(to_invocation(Command.SHIP, inputs), dispatch_within_limit).result
    outputs = {"timed-out": json.dumps(bool(result.timed_out))}
    if not _is_sweep(inputs):
        return result, outputs | {"upload": json.dumps(not result.failed)}
    # A sweep goes on with a wheel that failed its checks, since it has to find what broke it.
    has_wheel = any(os.path.isfile(wheel.path) for wheel in result.wheels)
    return result, outputs | {"upload": json.dumps(has_wheel), "retention-days": _SWEEP_RETENTION_DAYS}


def run_in_cell(command: Command, inputs: Mapping[str, str]) -> Result:
    """Run `smoke` or `sweep`, with the project's overrides that match the job's CUDA, torch and Python."""
    job = _read_job(SmokeJob, inputs)

    def dispatch_with_overrides(invocation: Invocation, settings: Settings, result: Result) -> None:
        if job.build:  # the id of the job that built the wheel; empty for a published one
            settings = overrides.for_cell(settings, job.cuda, job.torch, job.python)
        else:  # the project's settings do not say what a published wheel was built with
            settings = replace(settings, torch=job.torch)
        if job.combining:
            _test_combined_wheel(job.combining, invocation, settings, result)
        else:
            dispatch(invocation, settings, result)

    return execute(to_invocation(command, inputs), dispatch_with_overrides).result


def _test_combined_wheel(combined: Combining, invocation: Invocation, settings: Settings, result: Result) -> None:
    """Join the wheels of several builds, and run the test on the result. Its report says which they were."""
    downloads = Path(combining.PARTS_FOLDER)
    combining.join_parts(combined, downloads=downloads, folder=Path(_WHEELS_FOLDER), settings=settings, result=result)
    parts_by_filename = {Path(wheel.path).name: wheel.combined_from for wheel in result.wheels}
    result.wheels = []
    dispatch(invocation, settings, result)
    for wheel in result.wheels:
        wheel.combined_from = parts_by_filename.get(Path(wheel.path).name)


def combine_for_status(inputs: Mapping[str, str], settings: Settings, result: Result) -> None:
    """Write the combined wheels that the plan asks for, if any, where the status job uploads them from."""
    combining.join_for_publishing(
        JobReports.from_folder(Path(inputs["reports"])),
        downloads=Path(os.environ.get("RUNNER_TEMP", ""), combining.PARTS_FOLDER),
        folder=Path(os.environ.get("RUNNER_TEMP", ""), _COMBINED_FOLDER),
        settings=settings,
        result=result,
    )


def status_outputs(inputs: Mapping[str, str], result: Result) -> dict[str, str]:
    """Return the pattern of the wheels' artifacts, the path of a sweep's state, and whether wheels were combined."""
    return {
        "wheels": f"{inputs.get('name', '')}-wheels-*",
        "state": inputs.get("state", ""),
        "combined": json.dumps(any(wheel.combined_from for wheel in result.wheels)),
    }


def _plan_inputs(inputs: Mapping[str, str]) -> dict[str, str]:
    added = {"report_file": f"{_REPORTS_FOLDER}/plan.json"}
    if inputs.get("matrix_checkout"):
        added["file"] = _find_matrix_file(Path(inputs["matrix_checkout"]), inputs.get("file", ""))
    # `section` picks a part of the matrix file, and `name` starts the names of the workflow's artifacts.
    if inputs.get("section") == "sweep":
        added["last_artifact"] = f"{inputs.get('name', '')}-state"  # plan finds the last run that uploaded it
    return added


def _find_matrix_file(checkout: Path, file: str) -> str:
    """Return the path of `file`, or else of the default matrix file, in a checkout."""
    from cuwheel.plan.command import find_default_file

    if not checkout.is_dir():
        raise InputError(f"the input matrix-checkout is {checkout}, which is not a folder")
    if file:
        return str(checkout / file)
    return find_default_file(checkout)


def _build_inputs(inputs: Mapping[str, str]) -> dict[str, str]:
    job = _read_job(BuildJob, inputs)
    added = _inputs_of_any_job(job) | {
        "cuda": job.cuda,
        "pythons": job.python,
        "arch": job.arch,
        "majors": job.majors,  # the major versions of CUDA that one wheel is to work with
        "bounds": job.bounds,  # how the bounds of the wheel's requirements are chosen
        "label": job.label,  # the wheel's local version, such as cu128
        "require_gpu": "false",
        "output": _WHEELS_FOLDER,
    }
    if _is_sweep(inputs):  # a sweep is about the newest releases
        added |= {"no_lowest": "true", "no_old_cuda": "true"}
    return added


def _test_inputs(inputs: Mapping[str, str]) -> dict[str, str]:
    job = _read_job(SmokeJob, inputs)
    done_by_the_build = {"no_lowest": "true", "no_old_cuda": "true"}  # these two need no GPU
    return _inputs_of_smoke_job(job) | done_by_the_build | {"wheels": _WHEELS_FOLDER}


def _sweep_inputs(inputs: Mapping[str, str]) -> dict[str, str]:
    job = _read_job(SmokeJob, inputs)
    added = _inputs_of_smoke_job(job) | {"state": f"{_REPORTS_FOLDER}/{_STATE_FILE}", "cell": job.id, "smoke": "true"}
    if job.build and "wheels" not in inputs:
        added["wheels"] = _WHEELS_FOLDER
    return added


def _status_inputs(inputs: Mapping[str, str]) -> dict[str, str]:
    # With no checkout, a self-hosted runner's workspace may still hold an earlier run's reports.
    folder = os.path.join(os.environ.get("RUNNER_TEMP", ""), _REPORTS_FOLDER)
    added = {"reports": folder}
    if _is_sweep(inputs):
        added["state"] = os.path.join(folder, _STATE_FILE)
    return added


def _inputs_of_any_job(job: Job) -> dict[str, str]:
    added = {"project": job.project, "torch": job.torch, "report_file": f"{_REPORTS_FOLDER}/{job.id}.json"}
    if job.cpu_only:
        added["cpu_only"] = "true"
    return added


def _inputs_of_smoke_job(job: SmokeJob) -> dict[str, str]:
    added = _inputs_of_any_job(job) | {
        "with_python": job.python,
        "with_cuda": job.cuda,
        "require_gpu": json.dumps(bool(job.gpu)),
    }
    if job.cpu_tests:  # run the project's tests even without a GPU
        added["cpu_tests"] = "true"
    return added


def _is_sweep(inputs: Mapping[str, str]) -> bool:
    return parse_boolean(inputs.get("sweep", False), "the input sweep")


def _read_job(job_type: type[_JobType], inputs: Mapping[str, str]) -> _JobType:
    """Return the entry of the matrix that the input `job` holds."""
    try:
        entry = json.loads(inputs["job"])
        # `runs_on` has served its purpose, and for a runner group it is in GitHub's form and not in a Job's.
        return serialize.load(job_type, {**entry, "runs_on": []})
    except (KeyError, ValueError, TypeError):
        matrix = "build" if job_type is BuildJob else "smoke"
        raise InputError(f"the input job must be toJSON(matrix), with the plan's output {matrix} as matrix") from None
