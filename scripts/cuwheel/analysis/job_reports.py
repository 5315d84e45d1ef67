"""Read the JSON reports that the jobs of a workflow leave in one folder.

plan.json is the report of `cuwheel plan`. It lists the cells, each a build or a test. A cell's job leaves ID.json,
where ID is the id that the cell and its job share.

A report is read into a `Result`, the record of one cuwheel command. A cell is PLANNED if it was given a job. A
`SmokeJob` is a job that installs and tests a wheel, and the plan lists those jobs as a GitHub matrix, under `include`.

A `Combining` is a plan's entry for one wheel that is joined from those of several builds.

`combined_from` lists the builds of one release, such as for the CPU and for CUDA, that were joined into a wheel.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from cuwheel.errors import InputError
from cuwheel.results import Result, WheelResult
from cuwheel.results.matrix import Cell, CellStatus, Combining, SmokeJob
from cuwheel.util import serialize
from cuwheel.util.text import read_text

PLAN_FILE = "plan.json"
_SCHEMA = 1  # the version of the reports' format


@dataclass(frozen=True)
class JobReports:
    """A plan, and what its jobs reported."""

    planned_cells: list[Cell]  # all the plan's cells, including those that got no job
    test_jobs: dict[str, SmokeJob]  # by id; the builds are not among them
    by_id: dict[str, Result | None]  # None for a cell that has no report
    plan: Result  # the plan's own report

    @classmethod
    def from_folder(cls, folder: Path) -> "JobReports":
        """Read the plan, which must be there, and the report of each job that left one."""
        plan = read_report(folder / PLAN_FILE)
        if plan.error:
            raise InputError(f"there is no plan: {plan.error}")
        if plan.matrix is None or plan.cells is None:
            raise InputError(f"{folder / PLAN_FILE} is not the JSON report of cuwheel plan")
        return cls(
            planned_cells=plan.cells,
            test_jobs={job.id: job for job in plan.matrix.smoke.include},
            by_id={cell.id: _read_cell_report(folder, cell) for cell in plan.cells},
            plan=plan,
        )

    @property
    def combinings(self) -> list[Combining]:
        """Return the wheels that the plan joins from those of several builds."""
        builds = self.plan.matrix.build.include if self.plan.matrix else ()
        return list(dict.fromkeys(job.combining for job in builds if job.combining))

    def final_wheels_of(self, build: Cell) -> list[WheelResult]:
        """Return the wheels that a build is published as: its own, or the combined one as each test of that saw it."""
        for combining in self.combinings:
            if build.id in combining.builds:
                tests = [cell for cell in self.planned_cells if cell.build in combining.builds]
                return [wheel for cell in tests for wheel in self.wheels_of(cell) if wheel.combined_from]
        return self.wheels_of(build)

    def wheels_of(self, cell: Cell) -> list[WheelResult]:
        """Return the wheels in a cell's report, or none if it has no report."""
        report = self.by_id[cell.id]
        return report.wheels if report else []


def list_report_files(folder: Path) -> list[Path]:
    """Return the paths of the plan, which must be there, and of the report of each of its cells."""
    cells = read_report(folder / PLAN_FILE).cells or []
    return [folder / PLAN_FILE, *(_report_path(folder, cell) for cell in cells)]


def read_report(path: Path) -> Result:
    """Return the result that a command printed with `--format json`."""
    try:
        report = json.loads(read_text(path))
        if report["schema"] != _SCHEMA:
            raise InputError(f"{path} has schema {report['schema']!r:.20}; a later cuwheel wrote it")
        default_exit_code = 0 if report["ok"] else 1
        return serialize.load(Result, {"exit_code": default_exit_code, **report})
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a JSON report of cuwheel's") from None


def wheel_filename(wheel: WheelResult) -> str:
    """Return the name of a wheel's file. Its path may be Windows's or Linux's, wherever this runs."""
    return wheel.path.replace("\\", "/").rpartition("/")[2]


def _report_path(folder: Path, cell: Cell) -> Path:
    return folder / f"{os.path.basename(cell.id)}.json"  # basename keeps an id from leading out of the folder


def _read_cell_report(folder: Path, cell: Cell) -> Result | None:
    """Return the report of a cell's job, or None. An unreadable report makes only that cell fail."""
    if cell.status != CellStatus.PLANNED:
        return None
    path = _report_path(folder, cell)
    if not path.exists():
        return None
    try:
        return read_report(path)
    except InputError as error:
        return Result(error=str(error), exit_code=error.exit_code)
