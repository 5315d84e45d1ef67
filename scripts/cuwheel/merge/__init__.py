"""`cuwheel report`: the reports of a matrix's jobs as one, with a verdict on every cell."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cuwheel.analysis import sweep_history
from cuwheel.errors import InputError
from cuwheel.merge import cells as verdicts
from cuwheel.results import Result, Status
from cuwheel.results.matrix import BUILD, DROPPED, NOT_RUN, PLANNED, Cell, SmokeJob, Swept
from cuwheel.util import serialize
from cuwheel.util.text import abbreviated, counted, read_text

PLAN = "plan.json"


def merge(folder: Path, result: Result, state: str = "", release: bool = False, needs: str = "") -> None:
    """The folder holds plan.json, and ID.json for each job. `needs` is GitHub's context of that name, as JSON."""
    with result.step("report") as step:
        plan = read(folder / PLAN)
        if plan.error:
            raise InputError(f"there is no plan: {plan.error}")
        if plan.matrix is None or plan.cells is None:
            raise InputError(f"{folder / PLAN} is not the JSON report of cuwheel plan")
        reports = {cell.id: _report(folder, cell) for cell in plan.cells}
        jobs = {job.id: job for job in plan.matrix.smoke.include}
        result.cells = [verdicts.judged(cell, jobs.get(cell.id), reports) for cell in plan.cells]
        for cell in result.cells:
            if (report := reports[cell.id]) and (cell.column == BUILD or cell.status == Status.FAILED):
                result.wheels += (verdicts.brief(wheel, cell) for wheel in report.wheels)
        if state:
            result.sweep = list(_swept(result.cells, jobs, reports, sweep_history.read(Path(state))))
            sweep_history.write(Path(state), result.sweep)
        statuses = [cell.status for cell in result.cells]
        counts = ((statuses.count(status), status) for status in (Status.PASSED, Status.FAILED, NOT_RUN, DROPPED))
        step.reason = ", ".join(f"{number} {status}" for number, status in counts if number)
        if any(cell.status == Status.FAILED or (cell.status == NOT_RUN and cell.required) for cell in result.cells):
            result.fail(step, step.reason)
        elif unfinished := _unfinished(needs):
            result.fail(step, f"{step.reason}; but the job {unfinished}")
    if release:
        _judge_release(result, reports)


def read(path: Path) -> Result:
    try:
        data = json.loads(read_text(path))
        if data["schema"] != 1:
            raise InputError(f"{path} has schema {data['schema']!r:.20}; a later cuwheel wrote it")
        return serialize.load(Result, {"exit_code": int(not data["ok"]), **data})
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a JSON report of cuwheel's") from None


def _report(folder: Path, cell: Cell) -> Result | None:
    """A report that cannot be read fails its own cell, and no other."""
    path = folder / f"{os.path.basename(cell.id)}.json"
    try:
        return read(path) if cell.status == PLANNED and path.exists() else None
    except InputError as error:
        return Result(error=str(error), exit_code=error.exit_code)


def _unfinished(needs: str) -> str:
    """A job can fail after its report is written, and a re-run one can leave its first attempt's report behind."""
    try:
        results = {name: job["result"] for name, job in json.loads(needs or "{}").items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError("needs must be toJSON(needs)") from None
    return next((f"{name} ended in {end}" for name, end in results.items() if end not in ("success", "skipped")), "")


def _judge_release(result: Result, reports: dict[str, Result | None]) -> None:
    with result.step("release") as step:
        builds = [reports[cell.id] for cell in result.cells or () if cell.column == BUILD]
        names = [verdicts.filename(wheel) for report in builds if report for wheel in report.wheels]
        step.reason = f"{counted(len(names), 'wheel')}, each with a name of its own"
        if twice := sorted({name for name in names if names.count(name) > 1}):
            cure = "set `build: once`, or give each CUDA its own package name"
            result.fail(
                step, f"several builds made {abbreviated(twice)}, and an index takes one file of a name; {cure}"
            )


def _swept(
    cells: list[Cell], jobs: dict[str, SmokeJob], reports: dict[str, Result | None], earlier: list[Swept]
) -> Iterator[Swept]:
    """A cell with no word from its job stays as the last sweep left it."""
    for cell in (cell for cell in cells if cell.status != DROPPED):
        report, before = reports[cell.id], [entry for entry in earlier if entry.cell == cell.id]
        if report and report.sweep:
            yield from (replace(entry, cell=cell.id) for entry in report.sweep)
        elif report and cell.id not in jobs:
            yield sweep_history.compared(verdicts.of_build(cell, report), next(iter(before), None))
        else:
            unknown = Swept(cell.id, str(cell), "", {}, {})
            yield from (replace(entry, cured=(), unknown=cell.reason or NOT_RUN) for entry in before or [unknown])
