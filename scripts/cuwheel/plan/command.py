"""The entry function of `cuwheel plan`: read the matrix file, lay out its jobs, and check that GitHub can run them.

A cell is one build or test that the file asks for. Each cell gets a job, or else a reason why it has none.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cuwheel import config
from cuwheel.errors import InputError
from cuwheel.plan import matrix_file, project_defaults, runner_entries
from cuwheel.plan.matrix_builder import MatrixBuilder
from cuwheel.plan.matrix_spec import MatrixSpec, RunsOn
from cuwheel.plan.options import PlanOptions
from cuwheel.plan.project_defaults import ProjectSettings
from cuwheel.results import Result
from cuwheel.results.matrix import Cell, CellStatus, Matrix
from cuwheel.util.text import counted

_DEFAULT_FILES = (".github/cuwheel.yml", ".github/cuwheel.yaml")
_MOST_JOBS = 256  # GitHub's limit
_FORK_REFUSAL = "a pull request from a fork stays off self-hosted runners unless the workflow sets allow-forks"


def plan(
    file: str,
    occasion: PlanOptions,
    result: Result | None = None,
    absent: Callable[[RunsOn], str] | None = None,
) -> Result:
    """Plan the jobs of a matrix file, and return the result with its `matrix` and its `cells`.

    An empty `file` stands for .github/cuwheel.yml. If that does not exist, the plan is one build with the project's
    own settings. `occasion` says what kind of workflow run is planned, such as a fork's pull request.
    `absent` returns why a self-hosted runner cannot take a job now, or an empty string if it can.
    """
    result = result or Result()
    options = occasion  # the parameter keeps its public name from earlier releases

    def why_unavailable(runs_on: RunsOn) -> str:
        if runs_on.is_github_hosted:
            return ""
        if options.fork:
            return _FORK_REFUSAL
        if absent is None:  # the runners cannot be looked up, so all are taken to be there
            return ""
        return absent(runs_on)

    with result.step("plan") as step:
        builder = MatrixBuilder(_read_spec(file, options), why_unavailable)
        builder.add_all(options)
        _refuse_too_many_jobs(builder.matrix)
        result.cells = builder.cells  # the reasons are reported even if every cell is dropped
        _refuse_empty_matrix(builder.cells)
        result.matrix = builder.matrix
        step.reason = _summarise(builder.matrix, builder.cells)
    return result


def _read_spec(file: str, options: PlanOptions) -> MatrixSpec:
    """Return what the matrix file asks for, with what it leaves out taken from the project's own files."""
    path = file or _find_default_file()
    spec = matrix_file.read_spec(path, options.section, options.overrides)
    project = Path(spec.project)
    if not project.is_dir():
        raise InputError(f"{path}: the project {spec.project} is not a folder")
    if options.fork:
        spec = _use_github_builders(spec)
    project_settings = config.load({}, project).select(ProjectSettings)
    return project_defaults.fill_in(spec, project_settings)


def _find_default_file() -> str:
    """Return the path of the default matrix file, or an empty string if there is none."""
    for path in _DEFAULT_FILES:
        if Path(path).exists():
            return path
    return ""


def _use_github_builders(spec: MatrixSpec) -> MatrixSpec:
    """Move every build to GitHub-hosted runners. A fork controls its matrix file, so no other label is trusted."""
    builders = runner_entries.default_builders()
    for system, runs_on in spec.builders.items():
        if runs_on.is_github_hosted:
            builders[system] = runs_on
    return replace(spec, builders=builders)


def _refuse_too_many_jobs(matrix: Matrix) -> None:
    job_count = len(matrix.build.include) + len(matrix.smoke.include)
    if job_count > _MOST_JOBS:
        raise InputError(f"the matrix has {job_count} jobs, and GitHub runs at most {_MOST_JOBS}; exclude some")


def _refuse_empty_matrix(cells: list[Cell]) -> None:
    if all(cell.status == CellStatus.DROPPED for cell in cells):
        distinct_reasons = dict.fromkeys(cell.reason for cell in cells)
        explanation = "; ".join(distinct_reasons) or "every cell is excluded"
        raise InputError(f"the matrix is empty: {explanation}")


def _summarise(matrix: Matrix, cells: list[Cell]) -> str:
    """Return a line such as `2 builds and 4 tests; 1 cell dropped`."""
    parts = [f"{counted(len(matrix.build.include), 'build')} and {counted(len(matrix.smoke.include), 'test')}"]
    statuses = [cell.status for cell in cells]
    if CellStatus.DROPPED in statuses:
        parts.append(f"{counted(statuses.count(CellStatus.DROPPED), 'cell')} dropped")
    if CellStatus.NOT_RUN in statuses:
        parts.append(f"{counted(statuses.count(CellStatus.NOT_RUN), 'cell')} cannot run now")
    return "; ".join(parts)
