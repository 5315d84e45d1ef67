"""Fill the grid: a job for each cell that can run, and a reason for each that cannot."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from cuwheel.catalog.versions import numbers
from cuwheel.plan import limits
from cuwheel.plan.points import Build, Point
from cuwheel.plan.spec import LATEST, Host, Runner, Spec, slug
from cuwheel.results.matrix import BUILD, CPU, DROPPED, NOT_RUN, PLANNED, BuildJob, Cell, Job, SmokeJob


@dataclass
class Board:
    spec: Spec
    obstacle: Callable[[Host], str]  # why no job can be given to a host now
    cells: list[Cell] = field(default_factory=list)
    builds: list[BuildJob] = field(default_factory=list)
    smokes: list[SmokeJob] = field(default_factory=list)

    def drop(self, point: Point, column: str, reason: str) -> None:
        self.cells.append(replace(_cell(point, column), status=DROPPED, reason=reason, required=False))

    def add_build(self, build: Build) -> Cell:
        point = Point(build.points[0].os, build.cuda, ", ".join(build.pythons))
        lacking = [name for name in self.spec.arch if name not in build.arch]
        note = f"without {', '.join(lacking)}, which its nvcc lacks" if lacking else ""
        cell, job = self._place(replace(_cell(point, BUILD), reason=note), self.spec.builders[point.os])
        majors = sorted({one.major for one in build.points}) if self.spec.build == "once" else []
        older = any(numbers(limits.release_of(p.cuda)) < numbers(limits.release_of(build.cuda)) for p in build.points)
        if job:
            wrapping = ", ".join(majors) if LATEST not in majors else ""
            self.builds.append(
                BuildJob(**asdict(job), arch=", ".join(build.arch), majors=wrapping, bounds="symbols" * older)
            )
        return cell

    def add_cpu_test(self, point: Point, built: Cell | None) -> None:
        """A sweep checks and imports a wheel where it would be built, so that it needs no GPU runner."""
        self._add_test(point, CPU, self.spec.builders[point.os], built, None)

    def add_smokes(self, point: Point, build: Build | None, built: Cell | None) -> None:
        for runner in point.runners:
            if build and (reason := limits.of_runner(runner, point.cuda, build.cuda, build.arch)):
                self.drop(point, runner.name, reason)
            else:
                self._add_test(point, runner.name, runner.host, built, runner)

    def _add_test(self, point: Point, column: str, host: Host, built: Cell | None, runner: Runner | None) -> None:
        cell = replace(_cell(point, column), required=not (runner and runner.optional))
        cell, job = self._place(cell, host, "its build cannot run" if built and built.status != PLANNED else "")
        if job:
            self.smokes.append(
                SmokeJob(
                    **asdict(job),
                    build=built.id if built else "",
                    runner=column,
                    gpu=runner.gpu.arch if runner else "",
                )
            )

    def _place(self, cell: Cell, host: Host, hindrance: str = "") -> tuple[Cell, Job | None]:
        if reason := hindrance or self.obstacle(host):
            self.cells.append(replace(cell, status=NOT_RUN, reason=reason))
            return self.cells[-1], None
        self.cells.append(cell)
        name = f"{cell.column} ({cell})"
        return cell, Job(
            cell.id, name, host.labels, host.interpreter, self.spec.project, cell.os, cell.cuda, cell.python
        )


def _cell(point: Point, column: str) -> Cell:
    parts = (column, point.os, point.cuda and f"cuda{point.cuda}", f"py{point.python.partition(',')[0]}")
    return Cell("-".join(slug(part) for part in parts if part), point.os, point.cuda, point.python, column)
