"""Decide from a job's report whether its cell, one build or test of the matrix, passed, failed or did not run.

The matrix is a CI run's builds and tests for several systems, CUDA versions and Pythons. A cell is PLANNED if it was
given a job. A `SmokeJob` is a test job, and its "runner" is the machine that it ran on.

A job's report is the `Result` of the cuwheel command that it ran. The matrix file, .github/cuwheel.yml, describes the
matrix. In a test job, `gpu` is the GPU architecture that the file promises, and `build` is the id of the job that
builds its wheel.
"""

from dataclasses import replace

from cuwheel.analysis.job_reports import JobReports
from cuwheel.results import Result, Status
from cuwheel.results.matrix import Cell, CellStatus, SmokeJob


def judge_cell(cell: Cell, reports: JobReports) -> Cell:
    """Return a planned cell with its final status, and the reason if it did not pass. Other cells stay as they are."""
    if cell.status != CellStatus.PLANNED:
        return cell
    report = reports.by_id[cell.id]
    test_job = reports.test_jobs.get(cell.id)
    if report is None:
        return replace(cell, status=CellStatus.NOT_RUN, reason=_explain_missing_report(test_job, reports))
    if report.failed:
        first_line = _explain_failure(report).partition("\n")[0]
        return replace(cell, status=CellStatus.FAILED, reason=first_line)
    if test_job and test_job.gpu:
        mismatch = _describe_gpu_mismatch(test_job.gpu, report)
        if mismatch:
            return replace(cell, status=CellStatus.NOT_RUN, reason=mismatch)
    return replace(cell, status=CellStatus.PASSED)


def fails_the_run(cell: Cell) -> bool:
    """Return whether a judged cell makes the whole run fail. An optional cell may be left unrun, but must not fail."""
    if cell.status == CellStatus.NOT_RUN:
        return cell.required
    return cell.status == CellStatus.FAILED


def _explain_missing_report(test_job: SmokeJob | None, reports: JobReports) -> str:
    if test_job and test_job.build:
        build_report = reports.by_id.get(test_job.build)
        if build_report is None or build_report.failed:
            return "its build did not pass"
    return "its job left no report"


def _explain_failure(report: Result) -> str:
    """Return the error that stopped a job, or else its first step that failed."""
    if report.error:
        return report.error
    for step in report.steps:
        if step.status == Status.FAILED:
            return f"{step.name}: {step.reason}"
    return ""


def _describe_gpu_mismatch(planned_arch: str, report: Result) -> str:
    """Return a message if a test's runner lacks the GPU architecture that was planned, or else an empty string."""
    gpus = report.runner.gpus if report.runner else ()
    found_archs = dict.fromkeys(gpu.arch for gpu in gpus)
    if planned_arch in found_archs:
        return ""
    if not found_archs:
        return f"its runner has no GPU, and the matrix file says {planned_arch}"
    return f"its runner has {', '.join(found_archs)}, and the matrix file says {planned_arch}"
