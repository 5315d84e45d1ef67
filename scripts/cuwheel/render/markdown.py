"""Render a result as Markdown, for a GitHub step summary or a pull request.

The report is a series of tables, first for the whole command and then for each wheel. Empty tables are left out.

A finding is a fault or risk in a wheel. `result.cells` are the builds and tests of a matrix, and `result.sweep` is what
a scheduled check against the newest dependencies found. Of a wheel, `grid` says which GPUs and drivers run its kernels,
`operations` are test calls into CUDA's libraries, and `scenarios` are the kinds of installation that were checked. A
fatbin is a container of GPU code in a binary.

`Setup` is what `cuwheel init` found and wrote, and `Available` is a CUDA release that can be installed.

`combined_from` lists the builds of one release, such as for the CPU and for CUDA, that were joined into a wheel.
"""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

from cuwheel.render import matrix_tables, phrases
from cuwheel.render.cache_table import tabulate_cache
from cuwheel.render.grouping import group_by_cause
from cuwheel.render.markdown_syntax import escape, format_code_block, format_table
from cuwheel.render.size_tables import tabulate_size
from cuwheel.render.table import Table
from cuwheel.results import Available, Finding, GridRow, KernelsLoaded, Result, Setup, Step, WheelResult


def render(result: Result, tree: bool = True) -> str:
    """Return the report. With `tree`, each wheel's dependency tree is in it, folded."""
    verdict = "failed" if result.failed else "passed"
    blocks = [f"## cuwheel {verdict}"]
    if result.error:
        blocks.append(format_code_block(result.error))
    blocks += _format_filled_tables(_list_command_tables(result))
    for wheel in result.wheels:
        blocks += _render_wheel(wheel, tree)
    return "\n\n".join(blocks) + "\n"


def _render_wheel(wheel: WheelResult, with_tree: bool) -> Iterator[str]:
    """Yield the blocks of one wheel's section."""
    heading = f"### {escape(os.path.basename(wheel.path))}"
    if wheel.cell:  # in the merged report of a matrix, the job that the wheel is from
        heading += f" ({escape(wheel.cell)})"
    yield heading
    if not wheel.findings:
        yield "No findings."
    yield from _format_filled_tables(_list_wheel_tables(wheel))
    if with_tree:
        tree = "\n".join(phrases.draw_tree(wheel.tree or ()))
        if tree:
            yield f"<details><summary>What loads what</summary>\n\n{format_code_block(tree)}\n\n</details>"


def _format_filled_tables(tables: Iterable[Table]) -> list[str]:
    return [format_table(table) for table in tables if table.rows]


def _list_command_tables(result: Result) -> Iterator[Table]:
    """Yield the tables that are not about one wheel."""
    step_rows = [[step.name, step.status, f"{step.seconds:.1f}", step.reason] for step in result.steps]
    yield Table(["step", "status", "seconds", "details"], step_rows)
    if result.system:
        yield Table(["environment", ""], phrases.list_system_facts(result.system))
    if result.available:  # the CUDA releases that can be installed
        yield _tabulate_toolkits(result.available)
    if result.cells:
        yield matrix_tables.tabulate_statuses(result.cells, with_emoji=True)
        yield matrix_tables.tabulate_reasons(result.cells)
    if result.matrix:
        yield matrix_tables.tabulate_jobs(result.matrix)
    if result.cache:  # how much disk cuwheel's own cache takes, from `cuwheel cache`
        yield tabulate_cache(result.cache)
    if result.publication:
        rows = [
            [os.path.basename(wheel.path), result.publication.describe_status(wheel), wheel.reason]
            for wheel in result.publication.wheels
        ]
        yield Table(["wheel", "status", "tests"], rows)
    if result.index:
        changes = result.index.changes
        yield Table(["wheel", "change"], [[filename, verb] for verb in changes for filename in changes[verb]])
    yield Table(["warnings"], [[warning] for warning in result.warnings or ()])
    if result.sweep:
        yield matrix_tables.tabulate_sweep(result.sweep)
    if result.setup:  # what `cuwheel init` found and wrote
        yield from _list_setup_tables(result.setup)


def _list_setup_tables(setup: Setup) -> Iterator[Table]:
    yield Table(["found", ""], [*setup.found.items(), ("uses", setup.uses)])
    rows = [[file.path, file.status, "\n".join([file.reason, *file.differences]).strip()] for file in setup.files]
    yield Table(["file", "status", "details"], rows)
    yield Table(["next steps"], [[next_step] for next_step in setup.next_steps])


def _list_wheel_tables(wheel: WheelResult) -> Iterator[Table]:
    yield _tabulate_findings(wheel.findings)
    # These are the findings that the setting `ignore` matches. Each one's own `silenced` is the reason given there.
    yield _tabulate_silenced(wheel.silenced)
    yield Table(["needs", ""], phrases.list_needs(wheel))
    if wheel.grid:
        yield _tabulate_gpu_support(wheel.grid)
    if wheel.size:
        yield tabulate_size(wheel.size)
    # What `cuwheel wrap` did to make the wheel open CUDA's libraries at run time.
    yield Table(["wrapped"], [[line] for line in phrases.describe_wrapping(wheel)])
    # What `cuwheel slim` saved by dropping GPU code, and whom the wheel then no longer serves.
    yield Table([phrases.slimmed_or_not_slimmed(wheel)], [[line] for line in phrases.describe_slimming(wheel)])
    yield Table(["combined from"], [[part.path] for part in wheel.combined_from or ()])
    if wheel.edits:
        yield Table(["edited", "change", "reason"], [[edit.file, edit.change, edit.reason] for edit in wheel.edits])
    if wheel.kernels:
        yield _tabulate_kernels(wheel.kernels)
    if wheel.operations:
        yield _tabulate_outcomes("operation in", wheel.operations)
    # These are the CUDA libraries that a real import loaded, or "mapped".
    if wheel.libraries:
        library_rows = [[library.path, phrases.describe_origin(library)] for library in wheel.libraries]
        yield Table(["mapped", "from"], library_rows)
    if wheel.scenarios:
        yield _tabulate_outcomes("tried with", wheel.scenarios)


def _tabulate_toolkits(releases: Sequence[Available]) -> Table:
    rows = [[release.version, ", ".join(release.sources), "\n".join(release.installed)] for release in releases]
    return Table(["CUDA", "sources", "installed"], rows)


def _tabulate_findings(findings: Sequence[Finding]) -> Table:
    rows = []
    for group in group_by_cause(findings):
        what_happens = "\n".join(group.describe())
        rows.append([group.severity, group.rule, group.subject, what_happens, "\n".join(group.fixes)])
    return Table(["severity", "rule", "binary", "what happens", "fix"], rows)


def _tabulate_silenced(findings: Sequence[Finding]) -> Table:
    rows = [[finding.rule, finding.binary or "", finding.silenced or ""] for finding in findings]
    return Table(["silenced", "binary", "reason"], rows)


def _tabulate_gpu_support(grid: Sequence[GridRow]) -> Table:
    """Return how the kernels run on each GPU under each driver. Neighbouring drivers that agree share a column."""
    driver_ranges = _group_agreeing_drivers(grid)
    headings = ["GPU"]
    for drivers in driver_ranges:
        if len(drivers) == 1:
            headings.append(drivers[0])
        else:
            headings.append(f"{drivers[0]}-{drivers[-1]}")
    rows = []
    for gpu in grid:
        support = [gpu.drivers[drivers[0]] for drivers in driver_ranges]
        rows.append([f"{gpu.generation} ({gpu.arch})", *support])
    return Table(headings, rows)


def _group_agreeing_drivers(grid: Sequence[GridRow]) -> list[list[str]]:
    """Return the drivers, with neighbours grouped if every GPU has the same support under them."""

    def support_under(driver: str) -> list[str]:
        return [gpu.drivers[driver] for gpu in grid]

    return [list(drivers) for _, drivers in itertools.groupby(grid[0].drivers, key=support_under)]


def _tabulate_kernels(loads: Sequence[KernelsLoaded]) -> Table:
    rows = []
    for load in loads:
        # The fatbins that were not tried on the GPU, counted by the reason.
        left_out = ", ".join(f"{count} {reason}" for reason, count in load.left_out.items())
        rows.append([load.binary, load.gpu, str(load.fatbins), str(load.kernels or ""), left_out])
    return Table(["device code", "GPU", "fatbins", "kernels", "left out"], rows)


def _tabulate_outcomes(first_heading: str, steps: Sequence[Step]) -> Table:
    return Table([first_heading, "result", "details"], [[step.name, step.status, step.reason] for step in steps])
