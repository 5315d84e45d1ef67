"""A planned matrix of jobs, and what became of it. The field names are those of the JSON output."""

from dataclasses import dataclass

from cuwheel.util.enums import StrEnum


class CellStatus(StrEnum):
    """What became of a cell."""

    PLANNED = "planned"
    DROPPED = "dropped"  # the combination cannot exist
    NOT_RUN = "not run"  # it could, but no runner took it
    PASSED = "passed"
    FAILED = "failed"


# The columns of the grid that are not named after a GPU runner.
BUILD = "build"
CPU = "cpu"


@dataclass(frozen=True)
class Job:
    """An entry of a GitHub matrix."""

    id: str  # unique, the same from run to run, and safe in the name of a file or an artifact
    name: str
    runs_on: tuple[str, ...]  # the runner's labels
    interpreter: str  # the Python that runs cuwheel there
    project: str
    os: str
    cuda: str
    python: str


@dataclass(frozen=True)
class BuildJob(Job):
    """A job that builds wheels. Its own fields are the values of the settings with those names."""

    arch: str
    majors: str
    bounds: str


@dataclass(frozen=True)
class SmokeJob(Job):
    """A job that tests wheels."""

    build: str  # the id of the job whose wheels it takes; empty for published wheels
    runner: str  # its name in the matrix file
    gpu: str  # empty for a sweep's job on a CPU


@dataclass(frozen=True)
class Builds:
    """The build jobs, in the form of a workflow's `strategy.matrix`."""

    include: tuple[BuildJob, ...]


@dataclass(frozen=True)
class Smokes:
    """The test jobs, in the form of a workflow's `strategy.matrix`."""

    include: tuple[SmokeJob, ...]


@dataclass(frozen=True)
class Matrix:
    """All the jobs of a plan."""

    build: Builds
    smoke: Smokes


@dataclass(frozen=True)
class Cell:
    """A place in the report's grid, whether or not a job fills it. Its row is its system, CUDA and Python."""

    id: str
    os: str
    cuda: str
    python: str
    column: str  # BUILD, CPU or a GPU runner's name
    status: CellStatus = CellStatus.PLANNED
    reason: str = ""
    required: bool = True  # the whole run fails if this cell does not run

    def __str__(self) -> str:
        parts = [self.os]
        if self.cuda:
            parts.append(f"CUDA {self.cuda}")
        if self.python:
            parts.append(f"Python {self.python}")
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Problem:
    """Something that a sweep, a scheduled check with the newest dependencies, found broken."""

    key: str  # the same for as long as the problem lasts
    message: str
    since: str = ""  # the day of the sweep that first found it
    cause: str = ""  # what changed then, in words
    culprit: str = ""  # the release that brought it, as `name==version`, if trying the releases showed that


@dataclass(frozen=True)
class Swept:
    """What a sweep found of one wheel in one cell."""

    cell: str
    subject: str  # the wheel's package and platform, which are the same for every version
    wheel: str  # its file name
    dependencies: dict[str, str]  # the version of each
    machine: dict[str, str]  # what else the outcome may hang on: the toolkit and the driver
    problems: tuple[Problem, ...] = ()
    cured: tuple[Problem, ...] = ()  # those that are gone since the sweep before
    unknown: str = ""  # why it could not be judged this time. The rest is then from the last sweep that could.
