"""Lay out a matrix: a job for each cell that can run, and a reason for each that cannot.

The report is a grid. Its rows are combinations (of a system and versions), and its columns are `build`, `cpu` and the
GPU runners. A cell is one place in it. It is "dropped" if it can never work, and "not run" if it has no machine now.

`spec` is the parsed matrix file. A smoke job tests the wheels of a build job. One in the column `cpu` does so on the
builder, the machine that builds. A label is a wheel's local version, and a `Scheme` says what labels the builds get.

`WantedBuilds` is what one workflow run is to build and test. A `SharedBuild` is one build and the combinations that its
wheels serve. Its `own_combination` has the versions that it is built with. A `BuildGroup` has the builds of one job.

`Builds` and `Smokes` hold the build jobs and the smoke-test jobs, each as a workflow's `strategy.matrix`.

The builds that a `Combining` joins differ only in their CUDA version.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace

from cuwheel.catalog.versions import LATEST
from cuwheel.config import LowerBoundPolicy
from cuwheel.config.templates import Placeholders
from cuwheel.plan import drop_reasons, labels, systems
from cuwheel.plan.axes import Combination
from cuwheel.plan.build_groups import BuildGroup
from cuwheel.plan.labels import Scheme
from cuwheel.plan.matrix_spec import BuildStrategy, Container, GpuRunner, MatrixSpec, RunsOn
from cuwheel.plan.nvcc_targets import format_arch_input
from cuwheel.plan.shared_builds import SharedBuild
from cuwheel.plan.wanted_builds import WantedBuilds
from cuwheel.results.matrix import (
    BUILD,
    CPU,
    BuildJob,
    Builds,
    Cell,
    CellStatus,
    Combining,
    Job,
    Matrix,
    SmokeJob,
    Smokes,
)


@dataclass
class MatrixBuilder:
    """The cells and the jobs of one plan, collected in the order in which they are reported."""

    spec: MatrixSpec
    why_unavailable: Callable[[RunsOn], str]  # why such a machine cannot take a job now; empty if it can
    cells: list[Cell] = field(default_factory=list)
    untested: list[Cell] = field(default_factory=list)  # the combinations that have a wheel, but no job that imports it
    combinings: list[Combining] = field(default_factory=list)  # the wheels that are joined from several builds
    _build_jobs: list[BuildJob] = field(default_factory=list)
    _smoke_jobs: list[SmokeJob] = field(default_factory=list)

    @property
    def matrix(self) -> Matrix:
        """Return the jobs that have been added."""
        return Matrix(Builds(tuple(self._build_jobs)), Smokes(tuple(self._smoke_jobs)))

    def add_tests_of_published_wheels(self, wanted: WantedBuilds) -> None:
        """Add a test on the builder, and one on each GPU runner, for each combination."""
        for combination, reason in wanted.impossible.items():
            self._drop(_make_cell(combination, CPU), reason)
        for combination, runners in wanted.runners.items():
            if combination in wanted.impossible:
                continue
            self._add_cpu_test(combination, build_cell=None)
            for runner in runners:
                self._add_gpu_test(combination, runner, build_cell=None)

    def add_builds_and_tests(
        self,
        wanted: WantedBuilds,
        groups: Sequence[BuildGroup],
        scheme: Scheme,
        *,
        always_on_cpu: Sequence[SharedBuild],
    ) -> None:
        """Add a job for each group, with its tests. The builds in `always_on_cpu` get a test that needs no GPU."""
        for combination, reason in wanted.impossible.items():
            self._drop(_make_cell(combination, BUILD), reason)
        for group in groups:
            build_cell = self._add_build(group, labels.make_label(group.first, scheme))
            for build in group.builds:
                self._add_tests_of(build, build_cell, wanted, always_on_cpu=build in always_on_cpu)

    def add_published_build(self, build: SharedBuild) -> None:
        """Add the cell of a build whose wheels are published already. It gets no job, and no tests."""
        cell = _make_build_cell(BuildGroup((build,)))
        self.cells.append(replace(cell, status=CellStatus.PUBLISHED, required=False))

    def add_held_back_build(self, group: BuildGroup, reason: str) -> None:
        """Add the cell of a build job that is not to be tried now. It does not fail the run."""
        self.cells.append(replace(_make_build_cell(group), status=CellStatus.NOT_RUN, reason=reason, required=False))

    def _add_tests_of(self, build: SharedBuild, build_cell: Cell, wanted: WantedBuilds, *, always_on_cpu: bool) -> None:
        # The runners are judged first, since a combination that none can test may need a test on the CPU.
        reasons = {}
        for combination in build.combinations:
            for runner in wanted.runners[combination]:
                reasons[combination, runner] = drop_reasons.why_runner_cannot_test(runner, build, combination.cuda)
        on_gpu = [combination for (combination, _), reason in reasons.items() if not reason]
        on_cpu = self._choose_cpu_tests(build, on_gpu, always=always_on_cpu)

        for combination in on_cpu:
            self._add_cpu_test(combination, build_cell)
        for (combination, runner), reason in reasons.items():
            if reason:
                self._drop(_make_cell(combination, runner.name, runner.slug), reason)
            else:
                self._add_gpu_test(combination, runner, build_cell)
        tested = [build.own_combination, *on_cpu, *on_gpu]
        self.untested += [_make_cell(other, CPU) for other in build.combinations if other not in tested]

    def _choose_cpu_tests(self, build: SharedBuild, on_gpu: list[Combination], always: bool) -> list[Combination]:
        """Return the combinations that get a test job on the builder. The build job imports its own combination.

        `on_gpu` are those that a GPU runner tests. With `always`, at least one combination is returned.
        """
        # `cpu_tests` asks that every combination is also tested on its builder.
        if self.spec.cpu_tests and build.cuda != CPU:
            return list(build.combinations)
        chosen = []
        if always:
            chosen.append(replace(build.combinations[0], cuda=build.cuda))
        if build.cuda == CPU:  # no GPU runner takes such a wheel
            return chosen + [other for other in build.combinations if other not in (build.own_combination, *chosen)]
        tested_torches = {build.torch, *(combination.torch for combination in on_gpu)}
        for combination in build.combinations:  # a wheel on torch's stable ABI is tested with each torch
            if combination.torch not in tested_torches:
                tested_torches.add(combination.torch)
                chosen.append(combination)
        return chosen

    def _drop(self, cell: Cell, reason: str) -> None:
        self.cells.append(replace(cell, status=CellStatus.DROPPED, reason=reason, required=False))

    def _add_build(self, group: BuildGroup, label: str) -> Cell:
        """Add the cell of a group of builds, and its job if it can run. Return the cell."""
        cell = _make_build_cell(group)
        build = group.first
        # The recipe has the GPU architectures and the container that the matrix file and the project ask for.
        missing_archs = [arch for arch in build.recipe.arch if arch not in build.arch]
        if missing_archs:
            cell = replace(cell, reason=f"without {', '.join(missing_archs)}, which its nvcc lacks")

        runs_on = replace(self.spec.builders[cell.os], container=build.recipe.container)
        obstacle = self.why_unavailable(runs_on)
        if obstacle:
            cell = replace(cell, status=CellStatus.NOT_RUN, reason=obstacle)
        else:
            self._build_jobs.append(self._make_build_job(cell, runs_on, build, label))
        self.cells.append(cell)
        return cell

    def _add_cpu_test(self, combination: Combination, build_cell: Cell | None) -> None:
        self._add_test(_make_cell(combination, CPU), self.spec.builders[combination.os], build_cell, gpu="")

    def _add_gpu_test(self, combination: Combination, runner: GpuRunner, build_cell: Cell | None) -> None:
        cell = replace(_make_cell(combination, runner.name, runner.slug), required=not runner.optional)
        self._add_test(cell, runner.runs_on, build_cell, gpu=runner.gpu.arch)

    def _add_test(self, cell: Cell, runs_on: RunsOn, build_cell: Cell | None, gpu: str) -> None:
        """Add a test's cell, and its job if it can run. A published wheel has no `build_cell`."""
        if build_cell:
            cell = replace(cell, build=build_cell.id)
        if build_cell and build_cell.status != CellStatus.PLANNED:
            obstacle = "its build cannot run"
        else:
            obstacle = self.why_unavailable(runs_on)
        if obstacle:
            self.cells.append(replace(cell, status=CellStatus.NOT_RUN, reason=obstacle))
            return
        self.cells.append(cell)
        cpu_tests = self.spec.cpu_tests and not gpu
        job = self._make_job(cell, runs_on)
        self._smoke_jobs.append(
            SmokeJob(**vars(job), build=cell.build, runner=cell.column, gpu=gpu, cpu_tests=cpu_tests)
        )

    def _make_build_job(self, cell: Cell, runs_on: RunsOn, build: SharedBuild, label: str) -> BuildJob:
        """Return a build's job. An empty `majors` or `bounds` leaves the project's own setting in force.

        `majors` are the CUDA majors that the one wheel must run with. `bounds` is `symbols` if the wheel must allow
        NVIDIA packages older than the build's: it then requires the oldest versions that have every symbol it uses.
        """
        majors = ""
        if self.spec.build == BuildStrategy.ONCE and build.cuda not in (LATEST, CPU):
            majors = ", ".join(build.cuda_majors)
        bounds = LowerBoundPolicy.SYMBOLS if build.serves_older_cuda else ""
        job = self._make_job(cell, runs_on)
        return BuildJob(**vars(job), arch=format_arch_input(build.arch), majors=majors, bounds=bounds, label=label)

    def _make_job(self, cell: Cell, runs_on: RunsOn) -> Job:
        """Return the fields that a build job and a test job share."""
        name = f"{cell.column} ({cell})"
        cuda = "" if cell.cuda == CPU else cell.cuda
        container = runs_on.container or Container()
        oldest_python = cell.python.partition(",")[0]
        placeholders = Placeholders(self.spec.project, oldest_python, cuda, cell.torch)
        is_on_linux_builder = cell.column in (BUILD, CPU) and cell.os != systems.WINDOWS
        return Job(
            id=cell.id,
            name=name,
            runs_on=runs_on.labels,
            interpreter=container.interpreter or runs_on.interpreter,
            project=self.spec.project,
            os=cell.os,
            cuda=cuda,
            python=cell.python,
            torch=cell.torch,
            cpu_only=cell.cuda == CPU,
            runner_group=runs_on.group,
            container=placeholders.fill(container.image, f"the container of {name}"),
            container_options=container.options,
            free_disk=self.spec.free_disk and is_on_linux_builder,
            swap=self.spec.swap if is_on_linux_builder else 0,
            combining=next((one for one in self.combinings if (cell.build or cell.id) in one.builds), None),
        )


def build_job_id(group: BuildGroup) -> str:
    """Return the id of a build job and its cell. It names only the oldest Python."""
    return _make_build_cell(group).id


def _make_build_cell(group: BuildGroup) -> Cell:
    return replace(_make_cell(group.first.own_combination, BUILD), python=", ".join(group.pythons))


def _make_cell(combination: Combination, column: str, slug: str = "") -> Cell:
    """Return a planned cell, with an id such as `build-linux-cuda12.6-py3.12`. `slug` is a runner's name in ASCII."""
    id_parts = [slug or column, combination.os]
    if combination.is_cpu_only:
        id_parts.append(CPU)
    elif combination.cuda:
        id_parts.append(f"cuda{combination.cuda}")
    if combination.torch:
        id_parts.append(f"torch{combination.torch}")
    id_parts.append(f"py{combination.python}")
    return Cell(id="-".join(id_parts), column=column, **asdict(combination))
