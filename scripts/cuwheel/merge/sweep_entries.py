"""Gather the new state of a sweep that ran as a CI matrix, from the reports of its jobs.

A sweep is a scheduled check against the newest CUDA and dependencies. Its state has an entry, a `Swept`, for each wheel
in each "cell", a build or a test of the matrix. A test job runs `cuwheel sweep`, so its report already has entries. The
entry for a build job is made here.

An entry's `unknown` holds the reason if the wheel could not be judged, such as an "outage" of the network or the
runner. Its `cured` holds the problems that are gone since the last sweep.

A job's report is the `Result` of the cuwheel command that it ran. A cell is "dropped" if the plan gave it no job, and
"judged" once it is marked as passed, failed or not run. An entry's `subject` names what was tested, and its `machine`
holds the versions of the CUDA toolkit and the driver.
"""

from collections.abc import Sequence
from dataclasses import replace

from cuwheel.analysis.job_reports import JobReports, wheel_filename
from cuwheel.analysis.sweep_history import compare_with_previous
from cuwheel.analysis.sweep_problems import find_outage, list_problems, read_machine_versions
from cuwheel.config import FailOn
from cuwheel.errors import MachineError
from cuwheel.results import Result
from cuwheel.results.matrix import Cell, CellStatus, Problem, Swept


def gather_sweep_entries(cells: Sequence[Cell], reports: JobReports, previous_state: Sequence[Swept]) -> list[Swept]:
    """Return the entries of every cell that is not dropped. The cells must have been judged."""
    entries = []
    for cell in cells:
        if cell.status != CellStatus.DROPPED:
            previous_entries = [entry for entry in previous_state if entry.cell == cell.id]
            entries += _make_cell_entries(cell, reports, previous_entries)
    return entries


def _make_cell_entries(cell: Cell, reports: JobReports, previous_entries: list[Swept]) -> list[Swept]:
    report = reports.by_id[cell.id]
    if report and report.sweep:
        return [replace(entry, cell=cell.id) for entry in report.sweep]
    is_build = cell.id not in reports.test_jobs
    if report and is_build:
        previous_entry = previous_entries[0] if previous_entries else None
        return [compare_with_previous(_make_build_entry(cell, report), previous_entry)]
    return _mark_as_not_judged(cell, previous_entries)


def _make_build_entry(cell: Cell, report: Result) -> Swept:
    """Return a build's entry. A build is broken only if it made no wheel, since the test job judges the wheel."""
    entry = Swept(
        cell=cell.id,
        subject=f"the build for {cell}",
        wheel="the project",
        dependencies={},
        machine=read_machine_versions(report),
    )
    if _has_written_wheel(report):
        return entry
    problems: list[Problem] = []
    if report.failed:
        problems += list_problems(report, FailOn.ERROR)
    if report.error and report.exit_code != MachineError.exit_code:  # that exit code means an outage
        problems.append(Problem("build-failed", report.error))
    return replace(entry, problems=tuple(problems), unknown=find_outage(report))


def _has_written_wheel(report: Result) -> bool:
    """Return whether a wheel reached the output folder. A wheel that did not is reported by its bare file name."""
    return any(wheel.path != wheel_filename(wheel) for wheel in report.wheels)


def _mark_as_not_judged(cell: Cell, previous_entries: list[Swept]) -> list[Swept]:
    """Return the entries for a cell whose job reported none: the previous entries, or a blank one, plus the reason."""
    blank_entry = Swept(cell=cell.id, subject=str(cell), wheel="", dependencies={}, machine={})
    reason = cell.reason or CellStatus.NOT_RUN
    return [replace(entry, cured=(), unknown=reason) for entry in previous_entries or [blank_entry]]
