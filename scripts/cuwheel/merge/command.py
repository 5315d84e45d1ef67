"""The entry function of `cuwheel report`: judge each cell of a plan by its job's report, and then the whole run.

A cell is one build or test of the CI matrix that `cuwheel plan` laid out. A sweep is a scheduled run against the newest
dependencies, and its state file records what the previous sweep found.

A job's report is the `Result` of the cuwheel command that it ran, with a `WheelResult` for each wheel. Cells are shown
as a table, in which the `column` BUILD holds the builds and the other columns hold tests. A DROPPED cell is one that
the plan gave no job.

A build is "published" if its wheel is on the project's index already, so that the plan gave it no job.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from cuwheel.analysis.cell_verdicts import fails_the_run, judge_cell
from cuwheel.analysis.job_reports import JobReports, wheel_filename
from cuwheel.analysis.sweep_state import read_state, write_state
from cuwheel.errors import InputError
from cuwheel.merge.coverage import list_skipped_steps
from cuwheel.merge.sweep_entries import gather_sweep_entries
from cuwheel.results import Result, WheelResult
from cuwheel.results.matrix import BUILD, Cell, CellStatus
from cuwheel.util.text import count_with_noun, list_first_few

_SUMMARY_ORDER = (CellStatus.PASSED, CellStatus.FAILED, CellStatus.NOT_RUN, CellStatus.PUBLISHED, CellStatus.DROPPED)
_HARMLESS_JOB_RESULTS = ("success", "skipped")  # GitHub's words


def merge(
    folder: Path, result: Result | None = None, state: str = "", release: bool = False, needs: str = ""
) -> Result:
    """Merge the reports in `folder`, which holds plan.json and an ID.json from each job, and return the result.

    `state` is a sweep's state file, which is compared with and replaced. With `release`, the built wheels must also be
    fit to publish together. `needs` is the workflow's `toJSON(needs)`, which has the result of each earlier job.
    """
    result = result or Result()
    folder = Path(folder)
    with result.step("report") as step:
        reports = JobReports.from_folder(folder)
        cells = [judge_cell(cell, reports) for cell in reports.planned_cells]
        result.cells = cells
        result.warnings = reports.plan.warnings
        result.wheels += _collect_wheels(cells, reports)
        if state:
            result.sweep = gather_sweep_entries(cells, reports, read_state(Path(state)))
            write_state(Path(state), result.sweep)

        step.reason = _count_statuses(cells)
        if any(map(fails_the_run, cells)):
            result.fail(step, step.reason)
        elif failed_job := _describe_failed_job(needs):
            result.fail(step, f"{step.reason}; but the job {failed_job}")
    result.steps += list_skipped_steps(cells, reports)
    if release:
        _run_release_step(cells, reports, result)
    return result


def _collect_wheels(cells: Sequence[Cell], reports: JobReports) -> list[WheelResult]:
    """Return the wheels to show: the wheels of every build, and of each test that failed."""
    wheels = []
    for cell in cells:
        if cell.column == BUILD or cell.status == CellStatus.FAILED:
            wheels += [_abridge(wheel, cell) for wheel in reports.wheels_of(cell)]
    return wheels


def _abridge(wheel: WheelResult, cell: Cell) -> WheelResult:
    """Return the main facts of a wheel, marked with its cell. The job's own summary has the rest."""
    return WheelResult(wheel_filename(wheel), wheel.binaries, wheel.findings, requires=wheel.requires, cell=cell.id)


def _count_statuses(cells: Sequence[Cell]) -> str:
    """Return a line such as `3 passed, 1 not run`."""
    statuses = [cell.status for cell in cells]
    return ", ".join(f"{statuses.count(status)} {status}" for status in _SUMMARY_ORDER if status in statuses)


def _describe_failed_job(needs: str) -> str:
    """Return `build ended in failure` for the first job that GitHub says went wrong, or else an empty string.

    The reports alone do not show this. A job can fail after its report is written, and a job that is rerun can leave
    its first attempt's report behind.
    """
    try:
        job_results = {name: job["result"] for name, job in json.loads(needs or "{}").items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError("needs must be toJSON(needs)") from None
    for name, job_result in job_results.items():
        if job_result not in _HARMLESS_JOB_RESULTS:
            return f"{name} ended in {job_result}"
    return ""


def _run_release_step(cells: Sequence[Cell], reports: JobReports, result: Result) -> None:
    """Fail the run unless every build made a wheel, and no two have one name. Only one of those could be published."""
    builds = [cell for cell in cells if cell.column == BUILD and cell.status != CellStatus.DROPPED]
    # A "combining" lists the builds whose wheels are joined into one.
    later_parts = {build for combining in reports.combinings for build in combining.builds[1:]}
    filenames: list[str] = []
    for cell in builds:
        if cell.id not in later_parts:  # a combined wheel counts once
            filenames += dict.fromkeys(map(wheel_filename, reports.final_wheels_of(cell)))
    duplicates = sorted({name for name in filenames if filenames.count(name) > 1})
    without_wheel = [
        cell.id for cell in builds if cell.status != CellStatus.PUBLISHED and not reports.final_wheels_of(cell)
    ]
    with result.step("release") as step:
        step.reason = f"{count_with_noun(len(filenames), 'wheel')}, each with a name of its own"
        # A label is the local part of a version, as in 1.0+cu126.
        if any("+" in name for name in filenames):
            step.reason += "; PyPI does not take those with a label"
        if not builds:
            result.fail(step, "the plan has no build, so there is nothing to release")
        elif without_wheel:
            result.fail(step, f"there is no wheel from {list_first_few(without_wheel)}")
        elif duplicates:
            problem = f"several builds made {list_first_few(duplicates)}, and an index takes one file of a name"
            fix = "set `build: once` or `label: auto`, or give each CUDA its own package name"
            result.fail(step, f"{problem}; {fix}")
