"""What one job's report says of its cell."""

import re
from collections.abc import Mapping
from dataclasses import replace

from cuwheel.analysis import sweep_history
from cuwheel.errors import MachineError
from cuwheel.results import Result, Status, WheelResult
from cuwheel.results.matrix import NOT_RUN, PLANNED, Cell, Problem, SmokeJob, Swept


def judged(cell: Cell, job: SmokeJob | None, reports: Mapping[str, Result | None]) -> Cell:
    if cell.status != PLANNED:
        return cell
    report = reports[cell.id]
    if report is None:
        build = reports.get(job.build) if job and job.build else Result()
        reason = "its job left no report" if build and not build.exit_code else "its build did not pass"
        return replace(cell, status=NOT_RUN, reason=reason)
    if report.exit_code:
        reason = report.error or next((f"{s.name}: {s.reason}" for s in report.steps if s.status == Status.FAILED), "")
        return replace(cell, status=Status.FAILED, reason=reason.partition("\n")[0])
    found = [gpu.arch for gpu in report.runner.gpus] if report.runner else []
    if job and job.gpu and job.gpu not in found:
        has = f"has {', '.join(dict.fromkeys(found))}" if found else "has no GPU"
        return replace(cell, status=NOT_RUN, reason=f"its runner {has}, and the matrix file says {job.gpu}")
    return replace(cell, status=Status.PASSED)


def filename(wheel: WheelResult) -> str:
    """The job may have run on another system."""
    return re.split(r"[\\/]", wheel.path)[-1]


def brief(wheel: WheelResult, cell: Cell) -> WheelResult:
    """The job's own summary has the rest."""
    return WheelResult(filename(wheel), wheel.binaries, wheel.findings, requires=wheel.requires, cell=cell.id)


def of_build(cell: Cell, report: Result) -> Swept:
    """For a sweep, a build is broken only if it made no wheel. The next job finds what is wrong with one."""
    made = any(wheel.path != filename(wheel) for wheel in report.wheels)
    problems = () if made or not report.exit_code else sweep_history.problems(report, "error")
    if report.error and not made and report.exit_code != MachineError.exit_code:
        problems += (Problem("build-failed", report.error),)
    doubt = "" if made else sweep_history.doubt(report)
    return Swept(
        cell.id, f"the build for {cell}", "the project", {}, sweep_history.machine(report), problems, unknown=doubt
    )
