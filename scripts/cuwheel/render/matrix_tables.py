"""Tables of a matrix and of a sweep, for the text and Markdown reports."""

from collections.abc import Iterator, Sequence

from cuwheel.results import Status
from cuwheel.results.matrix import DROPPED, NOT_RUN, PLANNED, Cell, Swept

Table = tuple[list[str], list[list[str]]]
_WORST_FIRST = (Status.FAILED, NOT_RUN, PLANNED, Status.PASSED, DROPPED)
MARKS: dict[str, str] = {Status.FAILED: "\u274c ", NOT_RUN: "\u26a0\ufe0f ", Status.PASSED: "\u2705 "}


def grid(cells: Sequence[Cell], marked: bool = False) -> Table:
    """A row for each OS and CUDA, and a column for each GPU. A place has the worst status among its Pythons."""
    columns = list(dict.fromkeys(cell.column for cell in cells))
    rows = []
    for system, cuda in dict.fromkeys((cell.os, cell.cuda) for cell in cells):
        places = ([c.status for c in cells if (c.os, c.cuda, c.column) == (system, cuda, name)] for name in columns)
        rows.append([system, cuda or "as published", *(_place(statuses, marked) for statuses in places)])
    return ["OS", "CUDA", *columns], rows


def _place(statuses: list[str], marked: bool) -> str:
    if not statuses:
        return ""
    worst = next((status for status in _WORST_FIRST if status in statuses), statuses[0])
    share = f" {statuses.count(worst)} of {len(statuses)}" if statuses.count(worst) < len(statuses) else ""
    return MARKS.get(worst, "") * marked + worst + share


def reasons(cells: Sequence[Cell]) -> Table:
    rows = [[str(cell), cell.column, cell.status, cell.reason] for cell in cells if cell.reason]
    return ["cell", "on", "status", "reason"], rows


def findings(entries: Sequence[Swept]) -> Table:
    """What is the same in several cells is one row."""
    places: dict[tuple[str, ...], list[str]] = {}
    for entry in entries:
        for row in _rows(entry):
            places.setdefault(row, []).append(" in ".join(filter(None, (entry.subject, entry.cell))))
    return ["where", "status", "what happens", "cause"], [["\n".join(where), *row] for row, where in places.items()]


def _rows(entry: Swept) -> Iterator[tuple[str, ...]]:
    for problem in entry.problems:
        message = "\n".join(line[:300] for line in problem.message.splitlines()[:6])
        yield f"broken since {problem.since}", f"{problem.key}\n{message}", problem.cause
    yield from (("cured", problem.key, "") for problem in entry.cured)
    if entry.unknown:
        yield "not judged", entry.unknown.partition("\n")[0], ""
