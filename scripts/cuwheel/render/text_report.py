"""Print a result as text for a person to read, which is the default format.

A step is one stage of a command, and a finding is a fault or risk in a wheel. A cell is one build or test of a matrix.
A sweep is the scheduled check of wheels against their newest dependencies. Wrapping is the edit that makes a wheel open
CUDA's libraries at run time, and a scenario is a kind of installation that `check` considers. A `Line` is a list of
`Span`s, each a text with a style. A step is `shown` if it was already printed as it ended.

Slimming is what `cuwheel slim` does to make a wheel smaller. A result's `kept` lists the wheels that were left as they
were built because a later step failed, and its `lock` is the file that `toolkit lock` wrote.

`Setup` is what `cuwheel init` found and wrote, and `Available` is a CUDA release that can be installed. A `Swept` is
what the scheduled check found of one wheel.

`combined_from` lists the builds of one release, such as for the CPU and for CUDA, that were joined into a wheel.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import TextIO

from cuwheel.render import matrix_tables, phrases
from cuwheel.render.cache_table import tabulate_cache
from cuwheel.render.grouping import FindingGroup, group_by_cause
from cuwheel.render.size_tables import describe_size
from cuwheel.render.table import Table
from cuwheel.render.terminal import Line, Span, write_lines
from cuwheel.results import Available, Cell, Matrix, Result, Setup, Severity, Status, Step, Swept, WheelResult

_SEVERITY_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "bold cyan"}
_STATUS_STYLES = {Status.PASSED: "green", Status.FAILED: "red", Status.SKIPPED: "yellow"}
# A step that is printed as it ends cannot know the names of later ones, so it leaves room for the longest of `ship`.
_LIVE_NAME_WIDTH = len("prediction")
_SECTIONS_NOT_IN_BRIEF = ("size", "wrapped", "edits", "mapped")
_BLANK_LINE = [Span("")]


def write(result: Result, tree: bool, brief: bool = False) -> None:
    """Print the report to standard output.

    With `tree`, it shows each wheel's dependency tree. With `brief`, it leaves out a wheel's size, how it was wrapped
    and edited, and which libraries it loaded.
    """
    write_lines(_report_lines(result, tree, brief), sys.stdout)


def write_step(step: Step, stream: TextIO) -> None:
    """Write the line of a step that has just ended, while the command goes on."""
    write_lines([_step_line(step, _LIVE_NAME_WIDTH, step.reason)], stream)
    stream.flush()


def _report_lines(result: Result, tree: bool, brief: bool) -> Iterator[Line]:
    """Yield the whole report.

    If some steps were printed as they ended, the rest follow them at the top. Otherwise all come after the wheels.
    """
    some_steps_are_printed = any(step.shown for step in result.steps)
    if some_steps_are_printed:
        yield from _remaining_step_lines(result, _LIVE_NAME_WIDTH)
        if result.wheels:
            yield _BLANK_LINE
    if result.system:
        for name, value in phrases.list_system_facts(result.system):
            yield [Span(f"{name}: {value}")]
        yield _BLANK_LINE
    for wheel in result.wheels:
        yield from _wheel_lines(wheel, tree, brief)
    if result.cells:
        yield from _matrix_lines(result.cells, result.matrix)
    if result.cache and result.cache.contents:
        yield from _table_lines(tabulate_cache(result.cache))
        yield _BLANK_LINE
    yield from _outcome_lines(result)
    if not some_steps_are_printed:
        longest_name = max((len(step.name) for step in result.steps), default=0)
        yield from _remaining_step_lines(result, longest_name)
    yield from _closing_lines(result)


def _outcome_lines(result: Result) -> Iterator[Line]:
    """Yield what became of each wheel in a release or in an index, the warnings, and what `sweep` or `init` found."""
    if result.publication:
        for published in result.publication.wheels:
            status = result.publication.describe_status(published)
            yield [Span(f"{status:8} ", "bold"), Span(f"{published.path}: {published.reason}")]
    if result.index:
        for verb, filenames in result.index.changes.items():
            yield from ([Span(f"{verb} {filename}")] for filename in filenames)
    for warning in result.warnings or ():
        yield [Span("warning", "yellow"), Span(f": {warning}")]
    if result.sweep:
        yield from _sweep_lines(result.sweep)
    if result.setup:
        yield from _setup_lines(result.setup)


def _closing_lines(result: Result) -> Iterator[Line]:
    """Yield what the command made, listed or removed. That comes last, where a script can pick it up."""
    for path in result.kept or ():
        yield [Span(phrases.describe_kept_wheel(path))]
    if result.toolkit and not result.wheels and not result.failed:
        yield [Span(result.toolkit.root)]
    for release in result.available or ():
        yield _toolkit_release_line(release)
    for folder in result.removed or ():
        yield [Span(folder)]
    if result.publication and result.publication.url:
        yield [Span(result.publication.url)]
    if result.lock:
        yield [Span(result.lock)]
    for wheel in result.wheels:
        if wheel.edits is not None:  # the command makes or edits wheels, and does not only look at them
            yield [Span(wheel.path)]


def _toolkit_release_line(release: Available) -> Line:
    sources = ", ".join(release.sources)
    installed_copies = " ".join(release.installed)
    return [Span(f"{release.version:8}", "bold"), Span(f" {sources:20} {installed_copies}".rstrip())]


def _remaining_step_lines(result: Result, name_width: int) -> Iterator[Line]:
    """Yield a line for each step that ran and is not printed yet, and then the skipped steps, grouped by reason."""
    first_line_of_error = (result.error or "").partition("\n")[0]
    skipped_names_by_reason: dict[str, list[str]] = {}
    for step in result.steps:
        if step.status == Status.SKIPPED:
            skipped_names_by_reason.setdefault(step.reason, []).append(step.name)
        elif not step.shown:
            # The error is printed after the report, so the step that it stopped does not repeat it.
            reason = "" if step.reason == first_line_of_error else step.reason
            yield _step_line(step, name_width, reason)
    for reason, names in skipped_names_by_reason.items():
        distinct_names = ", ".join(dict.fromkeys(names))
        yield [
            Span(f"{distinct_names:{name_width}}  ", "bold"),
            Span(Status.SKIPPED, _STATUS_STYLES[Status.SKIPPED]),
            Span(f": {reason}"),
        ]


def _step_line(step: Step, name_width: int, reason: str) -> Line:
    return [
        Span(f"{step.name:{name_width}}  ", "bold"),
        Span(f"{step.status:7}", _STATUS_STYLES[step.status]),
        Span(f" {step.seconds:6.1f} s  {reason}".rstrip()),
    ]


def _setup_lines(setup: Setup) -> Iterator[Line]:
    """Yield what `init` found, what became of each file, and the next steps."""
    facts = {"repository": setup.repository, **setup.found, "uses": setup.uses}
    width = max(map(len, facts))
    for topic, fact in facts.items():
        yield [Span(f"{topic:{width}}  ", "bold"), Span(fact)]
    yield _BLANK_LINE
    for file in setup.files:
        yield [Span(f"{file.status:{width}}  ", "bold"), Span(": ".join(filter(None, [file.path, file.reason])))]
        for difference in file.differences:
            yield [Span(f"  {difference}")]
    yield _BLANK_LINE
    for number, next_step in enumerate(setup.next_steps, start=1):
        for line in f"{number}. {next_step}".splitlines():
            yield [Span(line)]
    if setup.next_steps:
        yield _BLANK_LINE


def _matrix_lines(cells: Sequence[Cell], matrix: Matrix | None) -> Iterator[Line]:
    """Yield the grid of a test matrix, the details of a plan's jobs, and the reason for each cell that has one."""
    yield from _table_lines(matrix_tables.tabulate_statuses(cells))
    yield _BLANK_LINE
    if matrix and (jobs := matrix_tables.tabulate_jobs(matrix)).rows:
        yield from _table_lines(jobs)
        yield _BLANK_LINE
    for cell in matrix_tables.list_cells_with_reasons(cells):
        yield [Span(f"{cell.status}: {cell.column} ({cell}): {cell.reason}")]


def _table_lines(table: Table) -> Iterator[Line]:
    """Yield a table with its columns aligned."""
    columns = zip(table.headings, *table.rows, strict=True)
    widths = [max(map(len, column)) for column in columns]

    def align(row: Sequence[str]) -> str:
        return "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()

    yield [Span(align(table.headings), "bold")]
    for row in table.rows:
        yield [Span(align(row))]


def _sweep_lines(entries: Sequence[Swept]) -> Iterator[Line]:
    """Yield what a sweep found, with the key of each problem and not its message."""
    for places, status, what_happens, cause in matrix_tables.tabulate_sweep(entries).rows:
        yield [Span(f"{status}: {', '.join(places.splitlines())}", "bold")]
        headline = what_happens.partition("\n")[0]
        if headline:
            yield [Span(f"  {headline}")]
        if cause:
            yield [Span(f"  {cause}")]


def _wheel_lines(wheel: WheelResult, tree: bool, brief: bool) -> Iterator[Line]:
    """Yield a wheel's name, a short section for each kind of fact about it, and its findings."""
    filename = wheel.path.replace("\\", "/").rpartition("/")[2]
    yield [Span(filename, "bold")]
    for title, lines in _make_wheel_sections(wheel, tree).items():
        if not lines or (brief and title in _SECTIONS_NOT_IN_BRIEF):
            continue
        yield [Span(f"  {title}", "dim")]
        for line in lines:
            yield [Span(f"    {line}")]
    if brief and wheel.edits:
        yield [Span("  --verbose lists each edit to this wheel", "dim")]
    yield _BLANK_LINE
    for group in group_by_cause(wheel.findings):
        yield from _finding_lines(group)


def _make_wheel_sections(wheel: WheelResult, tree: bool) -> dict[str, list[str]]:
    """Return the lines of each section, by its title."""
    tree_lines = []
    if tree:
        tree_lines = phrases.draw_tree(wheel.tree or ())
    skipped_scenarios = [scenario for scenario in wheel.scenarios or () if scenario.status == Status.SKIPPED]
    return {
        "loads": tree_lines,
        "needs": [f"{topic}: {need}" for topic, need in phrases.list_needs(wheel)],
        "size": describe_size(wheel.size),
        "wrapped": phrases.describe_wrapping(wheel),
        phrases.slimmed_or_not_slimmed(wheel): phrases.describe_slimming(wheel),
        "combined from": [part.path for part in wheel.combined_from or ()],
        "edits": [f"{edit.file}: {edit.change} ({edit.reason})" for edit in wheel.edits or ()],
        # These are the CUDA libraries that a real import loaded.
        "mapped": [f"{library.path} ({phrases.describe_origin(library)})" for library in wheel.libraries or ()],
        "not tried": [f"{scenario.name}: {scenario.reason}" for scenario in skipped_scenarios],
        # These are the findings that the setting `ignore` matches, each with the reason given there.
        "silenced": [f"{finding.rule} {finding.binary or ''}: {finding.silenced}" for finding in wheel.silenced],
    }


def _finding_lines(group: FindingGroup) -> Iterator[Line]:
    yield [
        Span(f"{group.severity}[{group.rule}]", _SEVERITY_STYLES[group.severity]),
        Span(f" {group.subject}".rstrip(), "bold"),
    ]
    for case in group.cases:
        for line in case.message.splitlines():
            yield [Span(f"  {line}")]
        if len(case.chain) > 1:
            yield [Span(f"  {' -> '.join(case.chain)}", "dim")]
        for line in group.describe_binaries(case):
            yield [Span(f"    {line}")]
    for fix in group.fixes:
        yield [Span(f"  fix: {fix}")]
    yield _BLANK_LINE
