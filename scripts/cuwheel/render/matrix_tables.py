"""Make the tables of a test matrix and of a sweep, for the text and Markdown reports.

A cell is one build or test of the matrix. A sweep is a scheduled check of wheels against their newest dependencies.
A runner is a machine that runs tests, and a cell's `column` names its runner or says that it is a build. A `Swept` is
what a sweep found of one wheel, its `subject`, in one cell. A problem's `key` identifies it from sweep to sweep.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cuwheel.catalog.versions import version_tuple
from cuwheel.render.table import Table
from cuwheel.results.matrix import Cell, CellStatus, Matrix, Swept

_WORST_FIRST = (
    CellStatus.FAILED,
    CellStatus.NOT_RUN,
    CellStatus.PLANNED,
    CellStatus.PASSED,
    CellStatus.PUBLISHED,
    CellStatus.DROPPED,
)
_EMOJI: dict[str, str] = {
    CellStatus.FAILED: "\N{CROSS MARK}",
    CellStatus.NOT_RUN: "\N{WARNING SIGN}\N{VARIATION SELECTOR-16}",
    CellStatus.PASSED: "\N{WHITE HEAVY CHECK MARK}",
}
# How much of a problem's message is shown.
_MOST_MESSAGE_LINES = 6
_LONGEST_MESSAGE_LINE = 300


class _SweepNews(NamedTuple):
    """One thing that a sweep has to say of a wheel: it is broken, a problem is gone, or it could not be judged."""

    status: str
    what_happens: str
    cause: str = ""


def tabulate_statuses(cells: Sequence[Cell], with_emoji: bool = False) -> Table:
    """Return a grid with a row for each OS, CUDA and torch, and a column for the build and for each runner.

    Cells that differ only in their Python share a place in it, and the last column lists a row's Pythons.
    """
    columns = dict.fromkeys(cell.column for cell in cells)
    headings = ["OS", "CUDA"]
    if any(cell.torch for cell in cells):
        headings.append("torch")
    cells_by_row: dict[tuple[str, str, str], list[Cell]] = {}
    for cell in sorted(cells, key=_row_order):
        cells_by_row.setdefault((cell.os, cell.cuda, cell.torch), []).append(cell)

    rows = []
    for (system, cuda, torch), row_cells in cells_by_row.items():
        row = [system, cuda or "as published"]  # a cell that tests a published wheel has no CUDA version
        if "torch" in headings:
            row.append(torch)
        for column in columns:
            column_cells = [cell for cell in row_cells if cell.column == column]
            row.append(_describe_statuses(_list_status_of_each_python(column_cells), with_emoji))
        rows.append([*row, _list_pythons(row_cells)])
    return Table([*headings, *columns, "Python"], rows)


def _list_status_of_each_python(cells: Sequence[Cell]) -> list[CellStatus]:
    """Return each cell's status once for each of its Pythons."""
    return [cell.status for cell in cells for _ in cell.pythons]


def _list_pythons(cells: Sequence[Cell]) -> str:
    """Return the Pythons of some cells, oldest first."""
    pythons = {python for cell in cells for python in cell.pythons if python}
    return ", ".join(sorted(pythons, key=lambda python: (version_tuple(python.removesuffix("t")), python)))


def tabulate_jobs(matrix: Matrix) -> Table:
    """Return the jobs that have a wheel's label, a container or a runner group. A column that none has is left out."""
    # A label is a wheel's local version, such as cu128. `include` lists the jobs, as in a GitHub matrix.
    labels = {job.id: job.label for job in matrix.build.include}
    details_by_job = {}
    for job in (*matrix.build.include, *matrix.smoke.include):
        container = f"{job.container} {job.container_options}".strip()
        details = {"label": labels.get(job.id, ""), "container": container, "group": job.runner_group}
        if any(details.values()):
            details_by_job[job.name] = details
    headings = [key for key in ("label", "container", "group") if any(one[key] for one in details_by_job.values())]
    rows = [[name, *(details[key] for key in headings)] for name, details in details_by_job.items()]
    return Table(["job", *headings], rows)


def _row_order(cell: Cell) -> tuple[str, tuple[int, ...], tuple[float, ...]]:
    """Return a key to sort by system, torch and CUDA. A word in the place of a CUDA version comes last."""
    return cell.os, version_tuple(cell.torch), version_tuple(cell.cuda) or (math.inf,)


def _describe_statuses(statuses: Sequence[CellStatus], with_emoji: bool) -> str:
    """Return the status that all have, or else a count of each with the worst first, as in `1 failed, 2 passed`."""
    if not statuses:
        return ""
    distinct = sorted(set(statuses), key=_WORST_FIRST.index)
    worst = distinct[0]
    text = str(worst)
    if len(distinct) > 1:
        text = ", ".join(f"{statuses.count(status)} {status}" for status in distinct)
    if with_emoji and worst in _EMOJI:
        text = f"{_EMOJI[worst]} {text}"
    return text


def tabulate_reasons(cells: Sequence[Cell]) -> Table:
    """Return a row for each cell that has a reason for its status, or a note."""
    rows = [[str(cell), cell.column, cell.status, cell.reason] for cell in list_cells_with_reasons(cells)]
    return Table(["cell", "on", "status", "reason"], rows)


def list_cells_with_reasons(cells: Sequence[Cell]) -> list[Cell]:
    """Return the cells that have a reason. Those that differ only in their Python become one, with all the Pythons."""
    pythons_by_cell: dict[Cell, list[str]] = {}
    for cell in cells:
        if cell.reason:
            pythons_by_cell.setdefault(replace(cell, id="", python=""), []).append(cell.python)
    return [replace(cell, python=", ".join(pythons)) for cell, pythons in pythons_by_cell.items()]


def tabulate_sweep(entries: Sequence[Swept]) -> Table:
    """Return what a sweep found. Wheels or cells with the same news share a row."""
    places_by_news: dict[_SweepNews, list[str]] = {}
    for entry in entries:
        place = " in ".join(filter(None, (entry.subject, entry.cell)))
        for news in _list_news(entry):
            places_by_news.setdefault(news, []).append(place)
    rows = [["\n".join(places), *news] for news, places in places_by_news.items()]
    return Table(["where", "status", "what happens", "cause"], rows)


def _list_news(entry: Swept) -> Iterator[_SweepNews]:
    for problem in entry.problems:
        first_lines = problem.message.splitlines()[:_MOST_MESSAGE_LINES]
        message = "\n".join(line[:_LONGEST_MESSAGE_LINE] for line in first_lines)
        yield _SweepNews(f"broken since {problem.since}", f"{problem.key}\n{message}", problem.cause)
    for problem in entry.cured:
        yield _SweepNews("cured", problem.key)
    if entry.unknown:  # the reason why it could not be judged
        yield _SweepNews("not judged", entry.unknown.partition("\n")[0])
