"""Say what no job of a matrix has tested, so that a run which passes does not seem to prove more than it does.

A cell is one build or test of the matrix. `reports` has the plan, and the report that each cell's job has left.
"""

from collections.abc import Sequence
from dataclasses import replace

from cuwheel.analysis.job_reports import JobReports
from cuwheel.results import Status, Step
from cuwheel.results.matrix import BUILD, CPU, IMPORTS_STEP, Cell, CellStatus
from cuwheel.util.text import list_first_few


def list_skipped_steps(cells: Sequence[Cell], reports: JobReports) -> list[Step]:
    """Return a skipped step for the versions that no job imports with, and one for the wheels that no GPU has run."""
    # The plan has the first of these, if it applies, since only the plan knows which versions got no job.
    steps = [step for step in reports.plan.steps if step.name == IMPORTS_STEP]
    if untested := _list_untested_on_gpu(cells, reports):
        rows = list_first_few([f"({cell})" for cell in untested])
        reason = f"no GPU has run the kernels, the CUDA libraries or the project's tests for {rows}"
        steps.append(Step("gpu-tests", Status.SKIPPED, reason))
    return steps


def _list_untested_on_gpu(cells: Sequence[Cell], reports: JobReports) -> list[Cell]:
    """Return one passed cell for each build whose wheels no job had on a GPU. Builds without CUDA are left out."""
    pythons_on_gpu: dict[str, set[str]] = {}  # by the key of the wheels
    for cell in cells:
        report = reports.by_id[cell.id]
        if report and report.runner and report.runner.gpus:
            pythons_on_gpu.setdefault(_wheels_key(cell, reports), set()).update(cell.pythons)

    untested: dict[str, Cell] = {}
    for cell in cells:
        key = _wheels_key(cell, reports)
        if cell.status != CellStatus.PASSED or cell.cuda == CPU:
            continue
        if key not in pythons_on_gpu:
            untested.setdefault(key, cell)
        elif cell.column == BUILD and len(reports.wheels_of(cell)) > 1:  # it has built for each of its Pythons
            others = [python for python in cell.pythons if python not in pythons_on_gpu[key]]
            if others:
                untested[key] = replace(cell, python=", ".join(others))
    return list(untested.values())


def _wheels_key(cell: Cell, reports: JobReports) -> str:
    """Return a key that is the same for all cells which made or tested the same wheels.

    That is the id of their build. Published wheels have no build, so the cell's system and versions are used instead.
    """
    test_job = reports.test_jobs.get(cell.id)
    if test_job is None:
        return cell.id
    return test_job.build or str(cell)
