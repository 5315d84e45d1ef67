"""The entry function of `cuwheel plan`: read the matrix file, lay out its jobs, and check that GitHub can run them.

A cell is one build or test that the file asks for. Each cell gets a job, or else a reason why it has none. `spec` is
the parsed file, and a label is a local version that tells the wheels of two builds apart. A sweep is the scheduled
check of wheels against their newest dependencies.

`options.overrides` are lists, given as flags, that replace the file's lists for one run. They have nothing to do with
`settings.overrides`, the project's [[tool.cuwheel.overrides]].

A section is a table of the file that replaces top-level keys for one kind of run, a pull request or a sweep. A
`RunsOn` is the kind of machine that a job runs on. `options.published` means that the wheels come from an index, so
nothing is built. `oversights` words the warnings about parts of the file that do nothing, or not what they seem to.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cuwheel import config
from cuwheel.config import Settings, overrides
from cuwheel.errors import InputError
from cuwheel.plan import labels, matrix_file, oversights, project_defaults, runner_entries
from cuwheel.plan.build_groups import BuildGroup, group_into_jobs
from cuwheel.plan.combining import list_first_parts, plan_combining
from cuwheel.plan.matrix_builder import MatrixBuilder, build_job_id
from cuwheel.plan.matrix_spec import MatrixSection, MatrixSpec, RunsOn, VersionLabelling
from cuwheel.plan.options import PlanOptions
from cuwheel.plan.project_defaults import ProjectSettings
from cuwheel.plan.shared_builds import SharedBuild
from cuwheel.plan.torch_grid import TorchGrid
from cuwheel.plan.wanted_builds import WantedBuilds, find_wanted
from cuwheel.results import Result
from cuwheel.results.matrix import CPU, IMPORTS_STEP, Cell, CellStatus, Matrix
from cuwheel.util.text import count_with_noun, list_first_few

DEFAULT_FILES = (".github/cuwheel.yml", ".github/cuwheel.yaml")
_MOST_JOBS = 256  # GitHub's limit
_FORK_REFUSAL = "a pull request from a fork stays off self-hosted runners unless the workflow sets allow-forks"


def plan(
    file: str,
    occasion: PlanOptions,
    result: Result | None = None,
    absent: Callable[[RunsOn], str] | None = None,
    flags: Mapping[str, Any] | None = None,
) -> Result:
    """Plan the jobs of a matrix file, and return the result with its `matrix` and its `cells`.

    An empty `file` stands for .github/cuwheel.yml. If that does not exist, the plan is one build with the project's
    own settings. `occasion` says what kind of workflow run is planned, such as a fork's pull request.
    `absent` returns why a self-hosted runner cannot take a job now, or an empty string if it can.
    `flags` are settings that win over the project's, which are loaded here because the file names the project.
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
        _refuse_unused_options(options)
        path = file or find_default_file()
        as_written = matrix_file.read_spec(path, options.section, options.overrides)
        if not Path(as_written.project).is_dir():
            raise InputError(f"{path}: the project {as_written.project} is not a folder")
        settings = config.load(flags or {}, Path(as_written.project))
        overrides.validate_selectors(settings.overrides)
        spec = _complete(as_written, options, settings)
        # A run whose flags replace some lists must label its wheels as a run with the file's own lists would.
        flags_replace_lists = any(text.strip() for text in options.overrides.values())
        without_flags = spec
        if flags_replace_lists:
            without_flags = _complete(matrix_file.read_spec(path, options.section, {}), options, settings)

        is_whole_matrix = not flags_replace_lists and not options.section
        sections = _read_sections(path, as_written, options, settings) if is_whole_matrix else {}

        grid = _read_torch_grid([spec, without_flags, *sections.values()], settings)
        wanted = find_wanted(spec, options, settings, grid)
        builder = MatrixBuilder(spec, why_unavailable)
        gap_warnings: list[str] = []
        if options.published:
            builder.add_tests_of_published_wheels(wanted)
        else:
            usual_builds = find_wanted(without_flags, options, settings, grid).builds
            # The scheme is what the labels must include for the builds to get distinct names.
            scheme = labels.choose_scheme([wanted.builds, usual_builds], spec)
            missing = _leave_out_published(wanted.builds, scheme, builder, options, settings)
            if options.missing_from:
                gap_warnings += oversights.in_labels(as_written, spec, wanted, scheme)
            _add_jobs(group_into_jobs(missing, spec, scheme), wanted, scheme, builder, options, settings)

        warnings = [*grid.warnings, *gap_warnings, *oversights.in_lists(as_written, settings.pythons, wanted)]
        for section, section_spec in sections.items():
            of_section = find_wanted(section_spec, replace(options, section=section), settings, grid)
            warnings += oversights.in_section(section, of_section, wanted)
        if is_whole_matrix:  # a part of the matrix may leave much unused
            warnings += oversights.in_machines(spec, wanted)
        result.warnings = warnings or None
        _refuse_too_many_jobs(builder.matrix)
        result.cells = builder.cells  # the reasons are reported even if every cell is dropped
        _refuse_empty_matrix(builder.cells)
        result.matrix = builder.matrix
        step.reason = _summarise(builder.matrix, builder.cells)
    # `untested` has the combinations of versions with which no job imports a wheel.
    if builder.untested:
        with result.step(IMPORTS_STEP) as step:
            rows = list_first_few([f"({cell})" for cell in builder.untested])
            step.skip(f"no job imports the wheels with {rows}; add a GPU runner, or `cpu-tests: true`")
    return result


def _refuse_unused_options(options: PlanOptions) -> None:
    if options.missing_from and options.published:
        raise InputError("--published plans no build, so it does not go with --missing-from")
    if (options.package or options.package_version) and not options.missing_from:
        raise InputError("--package and --package-version have no effect without --missing-from")


def _leave_out_published(
    builds: list[SharedBuild], scheme: labels.Scheme, builder: MatrixBuilder, options: PlanOptions, settings: Settings
) -> list[SharedBuild]:
    """Return what is still to be built, and give `builder` the cells of the builds that are published."""
    if not options.missing_from:
        return builds
    from cuwheel.plan.gaps import find_published  # the clients are slow to import

    published = find_published(options, Path(builder.spec.project), builds, settings.package_source_options)
    missing = []
    for build in builds:
        needed = published.without_served_pythons(build, scheme, is_combined=builder.spec.combine)
        if needed is None:
            builder.add_published_build(build)
        else:
            missing.append(needed)
    return missing


def _add_jobs(
    groups: list[BuildGroup],
    wanted: WantedBuilds,
    scheme: labels.Scheme,
    builder: MatrixBuilder,
    options: PlanOptions,
    settings: Settings,
) -> None:
    """Give `builder` each group of builds with its tests, unless it is held back for having failed too often."""
    # A "combining" is one wheel that is joined from several builds, its parts. `first_wins` has patterns for the files
    # that may differ between them.
    builder.combinings = plan_combining(groups, builder.spec, first_wins=settings.first_wins)
    # A build job imports only its own part. A GPU runner may be absent, so a CPU tests each combined wheel.
    always_on_cpu = list_first_parts(groups, builder.spec)
    if options.section == MatrixSection.SWEEP:
        always_on_cpu = [build for group in groups for build in group.builds]
    to_run = []
    for group in groups:
        if options.missing_from and build_job_id(group) in options.held_back:
            builder.add_held_back_build(group, options.held_back[build_job_id(group)])
        else:
            to_run.append(group)
    builder.add_builds_and_tests(wanted, to_run, scheme, always_on_cpu=always_on_cpu)


def _complete(spec: MatrixSpec, options: PlanOptions, settings: Settings) -> MatrixSpec:
    """Return the spec as it applies to this run, with what the file leaves out taken from the project.

    Labelling is turned off for a sweep. `keep_names` turns it off too, unless the matrix has a torch or a build without
    CUDA, or the file has the key `label`.
    """
    if options.fork:
        spec = _use_github_builders(spec)
    spec = project_defaults.fill_in(spec, settings.select(ProjectSettings))
    differs_only_in_cuda = not any(spec.values_on("torch")) and CPU not in spec.values_on("cuda")
    keeps_names = options.keep_names and differs_only_in_cuda and spec.labelling is None
    if keeps_names or options.section == MatrixSection.SWEEP:  # a sweep's wheels are never put in one place
        spec = replace(spec, labelling=VersionLabelling.NONE)
    if options.section == MatrixSection.SWEEP:  # it has to tell which build a new release breaks
        spec = replace(spec, combine=False, group_pythons=False)
    return spec


def _read_sections(
    path: str, top_level: MatrixSpec, options: PlanOptions, settings: Settings
) -> dict[MatrixSection, MatrixSpec]:
    """Return the spec of each section that differs from the top level, for a warning about those that do not fit it."""
    sections = {}
    for section in MatrixSection:
        as_written = matrix_file.read_spec(path, section, {})
        if as_written != top_level and not options.published:
            sections[section] = _complete(as_written, replace(options, section=section), settings)
    return sections


def _read_torch_grid(specs: list[MatrixSpec], settings: Settings) -> TorchGrid:
    """Return the builds of torch that exist. A matrix without torch asks no index, and gets an empty grid."""
    torches = [value for spec in specs for value in spec.values_on("torch") if value]
    if not torches:
        return TorchGrid()
    from cuwheel.deps.store import WheelStore  # the clients are slow to import
    from cuwheel.plan.torch_sources import read_grid

    cudas = [value for spec in specs for value in spec.values_on("cuda")]
    return read_grid(WheelStore(settings.package_source_options), settings.torch_index_url, torches, cudas)


def find_default_file(checkout: Path = Path()) -> str:
    """Return the path of a repository's default matrix file, or an empty string if there is none."""
    for name in DEFAULT_FILES:
        if (checkout / name).exists():
            return (checkout / name).as_posix()
    return ""


def _use_github_builders(spec: MatrixSpec) -> MatrixSpec:
    """Move every build to GitHub-hosted runners. A fork controls its matrix file, and could name any machine."""
    builders = runner_entries.default_builders()
    for system, runs_on in spec.builders.items():
        if runs_on.is_github_hosted:
            builders[system] = runs_on
        else:
            builders[system] = replace(builders[system], container=runs_on.container)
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
    builds = count_with_noun(len(matrix.build.include), "build")
    tests = count_with_noun(len(matrix.smoke.include), "test")
    parts = [f"{builds} and {tests}"]
    statuses = [cell.status for cell in cells]
    if CellStatus.PUBLISHED in statuses:
        parts.append(f"{count_with_noun(statuses.count(CellStatus.PUBLISHED), 'build')} published already")
    if CellStatus.DROPPED in statuses:
        parts.append(f"{count_with_noun(statuses.count(CellStatus.DROPPED), 'cell')} dropped")
    if CellStatus.NOT_RUN in statuses:
        parts.append(f"{count_with_noun(statuses.count(CellStatus.NOT_RUN), 'cell')} cannot run now")
    return "; ".join(parts)
