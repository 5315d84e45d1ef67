"""A planned matrix, and what became of it. The field names are those of the JSON output, so none may be renamed."""

from dataclasses import dataclass

# A cell's status is one of these until its job reports that it passed or failed.
PLANNED, DROPPED, NOT_RUN = "planned", "dropped", "not run"
BUILD, CPU = "build", "cpu"


@dataclass(frozen=True)
class Job:
    """An entry of a GitHub matrix."""

    id: str  # unique, the same from run to run, and safe in the name of a file or an artifact
    name: str
    runs_on: tuple[str, ...]
    interpreter: str  # the Python that runs cuwheel there
    project: str
    os: str
    cuda: str
    python: str


@dataclass(frozen=True)
class BuildJob(Job):
    arch: str
    majors: str
    bounds: str


@dataclass(frozen=True)
class SmokeJob(Job):
    build: str  # the id of the job whose wheels it takes; empty for published wheels
    runner: str
    gpu: str  # empty for a sweep's job on a CPU


@dataclass(frozen=True)
class Builds:
    include: tuple[BuildJob, ...]


@dataclass(frozen=True)
class Smokes:
    include: tuple[SmokeJob, ...]


@dataclass(frozen=True)
class Matrix:
    build: Builds
    smoke: Smokes


@dataclass(frozen=True)
class Cell:
    """A place in the grid of OS by CUDA by GPU, whether or not a job fills it."""

    id: str
    os: str
    cuda: str
    python: str
    column: str  # BUILD, CPU or a runner's name
    status: str = PLANNED
    reason: str = ""
    required: bool = True  # if it does not run, the whole fails

    def __str__(self) -> str:
        return ", ".join(
            filter(None, (self.os, self.cuda and f"CUDA {self.cuda}", self.python and f"Python {self.python}"))
        )


@dataclass(frozen=True)
class Problem:
    """Something that a sweep found broken."""

    key: str  # the same for as long as the problem is
    message: str
    since: str = ""  # the day of the sweep that first found it
    cause: str = ""
    culprit: str = ""  # the release that brought it, as `name==version`, if a trial showed that


@dataclass(frozen=True)
class Swept:
    """One wheel in one cell of a sweep."""

    cell: str
    subject: str  # the same for every version of the wheel
    wheel: str
    dependencies: dict[str, str]
    machine: dict[str, str]  # what else its outcome may hang on: the toolkit and the driver
    problems: tuple[Problem, ...] = ()
    cured: tuple[Problem, ...] = ()  # since the sweep before
    unknown: str = ""  # why it could not be judged this time. The rest is then from the last sweep that could.
