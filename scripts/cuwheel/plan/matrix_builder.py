"""Lay out a matrix: a job for each cell that can run, and a reason for each that cannot.

The report is a grid. Its rows are combinations (of OS, CUDA, Python), and its columns are `build`, `cpu` and the GPU
runners. A cell is one place in it. A cell is "dropped" if it can never work, and "not run" if it has no machine now.

`spec` is the parsed matrix file. A smoke job tests the wheels of a build job. A sweep is the scheduled check of wheels
against their newest dependencies.
"""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace

from cuwheel.catalog.versions import LATEST
from cuwheel.config import Bounds
from cuwheel.plan import combinations, drop_reasons
from cuwheel.plan.axes import Combination
from cuwheel.plan.combinations import RunnersByCombination
from cuwheel.plan.matrix_spec import BuildStrategy, GpuRunner, MatrixSection, MatrixSpec, RunsOn, slugify
from cuwheel.plan.options import PlanOptions
from cuwheel.plan.shared_builds import SharedBuild, group_into_builds
from cuwheel.results.matrix import BUILD, CPU, BuildJob, Builds, Cell, CellStatus, Job, Matrix, SmokeJob, Smokes


@dataclass
class MatrixBuilder:
    """The cells and the jobs of one plan, collected in the order in which they are reported."""

    spec: MatrixSpec
    why_unavailable: Callable[[RunsOn], str]  # why such a machine cannot take a job now; empty if it can
    cells: list[Cell] = field(default_factory=list)
    _build_jobs: list[BuildJob] = field(default_factory=list)
    _smoke_jobs: list[SmokeJob] = field(default_factory=list)

    @property
    def matrix(self) -> Matrix:
        """Return the jobs that have been added."""
        return Matrix(Builds(tuple(self._build_jobs)), Smokes(tuple(self._smoke_jobs)))

    def add_all(self, options: PlanOptions) -> None:
        """Add every cell that the spec asks for."""
        wanted = combinations.expand(self.spec)
        if options.published:
            any_cuda = combinations.change_cuda(wanted, lambda combination: "")
            self._add_tests_of_published_wheels(any_cuda)
        elif options.section == MatrixSection.SWEEP:  # a sweep looks at today's newest release of each major
            newest_cudas = combinations.change_cuda(wanted, lambda combination: combination.cuda_major)
            self._add_builds_and_tests(newest_cudas, with_cpu_tests=True)
        else:
            self._add_builds_and_tests(wanted, with_cpu_tests=False)

    def _add_tests_of_published_wheels(self, wanted: RunnersByCombination) -> None:
        for combination in self._drop_impossible(wanted, column=CPU):
            self._add_cpu_test(combination, build_cell=None)
            for runner in wanted[combination]:
                self._add_gpu_test(combination, runner, build_cell=None)

    def _add_builds_and_tests(self, wanted: RunnersByCombination, with_cpu_tests: bool) -> None:
        possible = self._drop_impossible(wanted, column=BUILD)
        for build in group_into_builds(possible, self.spec):
            build_cell = self._add_build(build)
            if with_cpu_tests:
                self._add_cpu_test(build.first_combination, build_cell)
            for combination in build.combinations:
                for runner in wanted[combination]:
                    reason = drop_reasons.why_runner_cannot_test(runner, build, combination.cuda)
                    if reason:
                        self._add_dropped_cell(combination, runner.name, reason)
                    else:
                        self._add_gpu_test(combination, runner, build_cell)

    def _drop_impossible(self, wanted: Iterable[Combination], column: str) -> list[Combination]:
        """Add a dropped cell in `column` for each combination that can have no wheel, and return the others."""
        possible = []
        for combination in wanted:
            reason = drop_reasons.why_combination_is_impossible(combination, self.spec)
            if reason:
                self._add_dropped_cell(combination, column, reason)
            else:
                possible.append(combination)
        return possible

    def _add_dropped_cell(self, combination: Combination, column: str, reason: str) -> None:
        cell = _make_cell(combination, column)
        self.cells.append(replace(cell, status=CellStatus.DROPPED, reason=reason, required=False))

    def _add_build(self, build: SharedBuild) -> Cell:
        """Add a build's cell, and its job if it can run. Return the cell."""
        oldest_python = replace(build.first_combination, python=build.pythons[0])  # the id names this Python
        cell = replace(_make_cell(oldest_python, BUILD), python=", ".join(build.pythons))
        missing_archs = [arch for arch in self.spec.arch if arch not in build.arch]
        if missing_archs:
            cell = replace(cell, reason=f"without {', '.join(missing_archs)}, which its nvcc lacks")

        runs_on = self.spec.builders[cell.os]
        obstacle = self.why_unavailable(runs_on)
        if obstacle:
            cell = replace(cell, status=CellStatus.NOT_RUN, reason=obstacle)
        else:
            self._build_jobs.append(self._make_build_job(cell, runs_on, build))
        self.cells.append(cell)
        return cell

    def _add_cpu_test(self, combination: Combination, build_cell: Cell | None) -> None:
        """Add a check and an import on the machine that builds, so that a sweep needs no GPU runner."""
        self._add_test(_make_cell(combination, CPU), self.spec.builders[combination.os], build_cell, gpu="")

    def _add_gpu_test(self, combination: Combination, runner: GpuRunner, build_cell: Cell | None) -> None:
        cell = replace(_make_cell(combination, runner.name), required=not runner.optional)
        self._add_test(cell, runner.runs_on, build_cell, gpu=runner.gpu.arch)

    def _add_test(self, cell: Cell, runs_on: RunsOn, build_cell: Cell | None, gpu: str) -> None:
        """Add a test's cell, and its job if it can run. A published wheel has no `build_cell`."""
        if build_cell and build_cell.status != CellStatus.PLANNED:
            obstacle = "its build cannot run"
        else:
            obstacle = self.why_unavailable(runs_on)
        if obstacle:
            self.cells.append(replace(cell, status=CellStatus.NOT_RUN, reason=obstacle))
            return
        self.cells.append(cell)
        build_id = build_cell.id if build_cell else ""
        job = self._make_job(cell, runs_on)
        self._smoke_jobs.append(SmokeJob(**asdict(job), build=build_id, runner=cell.column, gpu=gpu))

    def _make_build_job(self, cell: Cell, runs_on: RunsOn, build: SharedBuild) -> BuildJob:
        """Return a build's job. An empty `majors` or `bounds` leaves the project's own setting in force.

        `majors` are the CUDA majors that the one wheel must run with. `bounds` is `symbols` if the wheel must allow
        NVIDIA packages older than the build's: it then requires the oldest versions that have every symbol it uses.
        """
        majors = ""
        if self.spec.build == BuildStrategy.ONCE and LATEST not in build.cuda_majors:
            majors = ", ".join(build.cuda_majors)
        bounds = Bounds.SYMBOLS if build.serves_older_cuda else ""
        job = self._make_job(cell, runs_on)
        return BuildJob(**asdict(job), arch=", ".join(build.arch), majors=majors, bounds=bounds)

    def _make_job(self, cell: Cell, runs_on: RunsOn) -> Job:
        """Return the fields that a build job and a test job share."""
        return Job(
            id=cell.id,
            name=f"{cell.column} ({cell})",
            runs_on=runs_on.labels,
            interpreter=runs_on.interpreter,
            project=self.spec.project,
            os=cell.os,
            cuda=cell.cuda,
            python=cell.python,
        )


def _make_cell(combination: Combination, column: str) -> Cell:
    """Return a planned cell, with an id such as `build-linux-cuda12.6-py3.12`."""
    id_parts = [column, combination.os]
    if combination.cuda:
        id_parts.append(f"cuda{combination.cuda}")
    id_parts.append(f"py{combination.python}")
    return Cell(id="-".join(map(slugify, id_parts)), column=column, **asdict(combination))
