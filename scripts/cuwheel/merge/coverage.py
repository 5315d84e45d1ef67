"""Say what no job of a matrix has tested, so that a run which passes does not seem to prove more than it does.

A cell is one build or test of the matrix. `reports` has the plan, and the report that each cell's job has left.
"""

from collections.abc import Sequence

from cuwheel.merge.job_reports import JobReports
from cuwheel.results import Status, Step
from cuwheel.results.matrix import CPU, IMPORTS_STEP, Cell, CellStatus
from cuwheel.util.text import abbreviated


def list_skipped_steps(cells: Sequence[Cell], reports: JobReports) -> list[Step]:
    """Return a skipped step for the versions that no job imports with, and one for the wheels that no GPU has run."""
    steps = [step for step in reports.plan.steps if step.name == IMPORTS_STEP]
    if untested := _list_untested_on_gpu(cells, reports):
        rows = abbreviated([f"({cell})" for cell in untested])
        reason = f"no GPU has run the kernels, the CUDA libraries or the project's tests for {rows}"
        steps.append(Step("gpu-tests", Status.SKIPPED, reason))
    return steps


def _list_untested_on_gpu(cells: Sequence[Cell], reports: JobReports) -> list[Cell]:
    """Return a cell for each set of CUDA wheels that passed, but that no job had on a machine with a GPU."""
    seen_on_gpu = set()
    for cell in cells:
        report = reports.by_id[cell.id]
        if report and report.runner and report.runner.gpus:
            seen_on_gpu.add(_name_wheels_of(cell, reports))

    untested: dict[str, Cell] = {}
    for cell in cells:
        wheels = _name_wheels_of(cell, reports)
        if cell.status == CellStatus.PASSED and cell.cuda != CPU and wheels not in seen_on_gpu:
            untested.setdefault(wheels, cell)
    return list(untested.values())


def _name_wheels_of(cell: Cell, reports: JobReports) -> str:
    """Return the id of the build whose wheels a cell made or tested. Published wheels go by the cell's versions."""
    test_job = reports.test_jobs.get(cell.id)
    if test_job is None:
        return cell.id
    return test_job.build or str(cell)
