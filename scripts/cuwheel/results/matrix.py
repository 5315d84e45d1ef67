"""Describe the jobs that `cuwheel plan` makes for a GitHub workflow, and their outcomes.

The report on a matrix is a grid. Each row is a system, CUDA, torch and Python, each column is the build or a test
machine, and each place in it is a cell. A sweep is a scheduled check of wheels against their newest dependencies. The
field names are those of the JSON output.
"""

from dataclasses import KW_ONLY, dataclass

from cuwheel.util.enums import StrEnum


class CellStatus(StrEnum):
    """What became of a cell."""

    PLANNED = "planned"
    DROPPED = "dropped"  # the combination cannot exist
    NOT_RUN = "not run"  # it could exist, but it got no job, or its job left no report or had the wrong GPU
    PASSED = "passed"
    FAILED = "failed"
    PUBLISHED = "published"  # its wheels are on the index of --missing-from, so it got no job


# The columns of the grid that are not named after a GPU runner.
BUILD = "build"
CPU = "cpu"  # also the value of `cuda` that stands for no CUDA
IMPORTS_STEP = "imports"  # a plan reports this step as skipped if no job imports a wheel with some listed versions


@dataclass(frozen=True)
class Combining:
    """A wheel that is joined from those of several builds. Its other fields are passed to `cuwheel combine`."""

    id: str  # such as linux-py3.12; safe in the name of an artifact
    builds: tuple[str, ...]  # the ids of the build jobs, in the order in which their wheels are joined
    py3_none: bool = False  # the combined wheel is tagged `py3-none`, as no binary in it uses Python
    first_wins: tuple[str, ...] = ()  # patterns for files that may differ between the builds; the first's copy is used


@dataclass(frozen=True)
class Job:
    """An entry of a GitHub matrix."""

    id: str  # unique, the same from run to run, and safe in the name of a file or an artifact
    name: str
    runs_on: tuple[str, ...]  # the runner's labels
    interpreter: str  # the Python that runs cuwheel there
    project: str  # the project's folder
    os: str  # such as linux or windows
    cuda: str  # the CUDA version to build or test with; empty for a published wheel, and with `cpu_only`
    python: str  # the Python version to test with, or the comma-separated versions to build for
    _: KW_ONLY
    torch: str = ""  # the torch version to build or test with; empty if the matrix has none
    cpu_only: bool = False  # the wheel is built without CUDA
    runner_group: str = ""  # the group of runners that must take the job; `runs_on` may then be empty
    container: str = ""  # the image to run in; empty to run on the machine itself
    container_options: str = ""  # more arguments for `docker create`, such as `--gpus all`
    free_disk: bool = False  # on a GitHub-hosted runner, first delete the preinstalled software that no wheel needs
    swap: int = 0  # the GB of swap space to add on a GitHub-hosted runner
    combining: Combining | None = None  # the combined wheel that it builds a part of, or tests


@dataclass(frozen=True)
class BuildJob(Job):
    """A job that builds wheels. Its extra fields are passed to `cuwheel ship`; an empty one sets nothing."""

    arch: str  # the GPU architectures to compile for, such as `sm_80, sm_90`
    majors: str  # the CUDA major versions that the one wheel must run with, such as `12, 13`
    # The word `symbols` makes the wheel require the oldest NVIDIA packages that serve it, and not the build's versions.
    bounds: str
    label: str = ""  # the wheels' local version, such as `cu128torch2.9`


@dataclass(frozen=True)
class SmokeJob(Job):
    """A job that smoke-tests wheels: it installs and imports them and, with a GPU, runs them."""

    build: str  # the id of the job whose wheels it takes; empty for published wheels
    runner: str  # the GPU runner's name in the matrix file, or CPU
    gpu: str  # the GPU's architecture, such as sm_90; empty for a job without a GPU
    cpu_tests: bool = False  # the project's tests are run although the job has no GPU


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
    """A place in the report's grid, whether or not a job fills it. Its row is its system and versions."""

    id: str
    os: str
    cuda: str  # a version; CPU for a build without CUDA; empty for a published wheel
    python: str
    column: str  # BUILD, CPU or a GPU runner's name
    status: CellStatus = CellStatus.PLANNED
    reason: str = ""
    required: bool = True  # the whole run fails if this cell does not run
    torch: str = ""
    build: str = ""  # for a test, the id of the cell that builds its wheels

    @property
    def pythons(self) -> list[str]:
        """Return each Python that `python` lists. A build's cell may have several."""
        return self.python.split(", ")

    def __str__(self) -> str:
        parts = [self.os]
        if self.cuda == CPU:
            parts.append("no CUDA")
        elif self.cuda:
            parts.append(f"CUDA {self.cuda}")
        if self.torch:
            parts.append(f"torch {self.torch}")
        if self.python:
            parts.append(f"Python {self.python}")
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Problem:
    """Something that a sweep found broken."""

    key: str  # identifies the problem from one sweep to the next
    message: str
    since: str = ""  # the day of the sweep that first found it
    cause: str = ""  # what changed then, in words
    culprit: str = ""  # the dependency release that caused it, as `name==version`, if a search found it


@dataclass(frozen=True)
class Swept:
    """What a sweep found of one wheel in one cell."""

    cell: str  # the cell's id, or the name that `sweep --cell` gave
    subject: str  # the wheel's package and platform, and its version if a sweep has several
    wheel: str  # its file name
    dependencies: dict[str, str]  # the version of each dependency that this sweep used
    machine: dict[str, str]  # the versions of the CUDA toolkit and the driver, which also affect the outcome
    problems: tuple[Problem, ...] = ()
    cured: tuple[Problem, ...] = ()  # the previous sweep's problems that are gone
    # The reason why this sweep could not judge the wheel; the other fields are then from the last sweep that could.
    unknown: str = ""
