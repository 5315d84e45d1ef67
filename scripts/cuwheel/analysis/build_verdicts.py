"""Decide whether the wheels of each build of a matrix may be published, from the reports of its jobs.

A cell is one build or test of the matrix, and its job leaves a report. A test's cell names the build whose wheels it
takes. A report has the hash of each wheel that its job installed. An optional cell is on a runner that may be absent.

A cell's `column` says where it runs: it is BUILD for a build, and for a test it is the CPU or a GPU runner's name. A
cell is PLANNED if it was given a job. `combinings` are the plan's wheels that are joined from those of several builds.

`combined_from` lists the builds of one release, such as for the CPU and for CUDA, that were joined into a wheel.
"""

from dataclasses import dataclass

from cuwheel.analysis.cell_verdicts import fails_the_run, judge_cell
from cuwheel.analysis.job_reports import JobReports
from cuwheel.results.matrix import BUILD, Cell, CellStatus


@dataclass(frozen=True)
class BuildVerdict:
    """How a build that had a job ended, together with its tests."""

    cell: Cell
    # By the hash of each of its wheels, the columns in which that passed, such as `build` and a GPU runner's name.
    passed_on: dict[str, tuple[str, ...]]
    objection: str  # why its wheels may not be published; empty if they may


def judge_builds(reports: JobReports) -> list[BuildVerdict]:
    """Return a verdict for each build that was given a job."""
    verdicts = []
    for build in reports.planned_cells:
        if build.column != BUILD or build.status != CellStatus.PLANNED:
            continue
        # The builds that are joined into one wheel stand or fall together.
        build_ids = next((one.builds for one in reports.combinings if build.id in one.builds), (build.id,))
        builds = [cell for cell in reports.planned_cells if cell.id in build_ids]
        tests = [cell for cell in reports.planned_cells if cell.build in build_ids]
        cells = [judge_cell(cell, reports) for cell in (*builds, *tests)]
        built_hashes = frozenset().union(*(_hashes_of(cell, reports) for cell in builds))
        objections = (_find_objection(cell, built_hashes, reports) for cell in cells)
        hashes = [wheel.sha256 for wheel in reports.final_wheels_of(build) if wheel.sha256]
        passed_on = {sha256: _list_columns_that_passed(sha256, cells, reports) for sha256 in hashes}
        verdicts.append(BuildVerdict(build, passed_on, objection=next(filter(None, objections), "")))
    return verdicts


def _list_columns_that_passed(sha256: str, cells: list[Cell], reports: JobReports) -> tuple[str, ...]:
    """Return where one wheel passed. A build may have a wheel for each of several Pythons, and a test takes one."""
    columns = []
    for cell in cells:
        had_wheel = cell.column == BUILD or any(wheel.sha256 == sha256 for wheel in reports.wheels_of(cell))
        if had_wheel and cell.status == CellStatus.PASSED:
            columns.append(cell.column)
    return tuple(dict.fromkeys(columns))


def _find_objection(cell: Cell, built_hashes: frozenset[str], reports: JobReports) -> str:
    """Return why a judged cell stands against its build's wheels, or an empty string."""
    place = f"{cell.column} ({cell})"
    if fails_the_run(cell):
        verb = "failed" if cell.status == CellStatus.FAILED else "did not run"
        return f"{place} {verb}: {cell.reason}"
    if cell.status != CellStatus.PASSED:
        return ""
    tested_hashes = _hashes_of(cell, reports)
    if not tested_hashes:
        return f"the report of {place} has no wheel's hash"
    if not tested_hashes <= built_hashes:  # the build was run again, and its test was not
        return f"{place} tested another build's wheel"
    return ""


def _hashes_of(cell: Cell, reports: JobReports) -> frozenset[str]:
    """Return the hashes of the built wheels that a cell's job had. For a combined wheel, those are its parts'."""
    hashes: set[str] = set()
    for wheel in reports.wheels_of(cell):
        if wheel.combined_from:
            hashes.update(part.sha256 for part in wheel.combined_from)
        elif wheel.sha256:
            hashes.add(wheel.sha256)
    return frozenset(hashes)
