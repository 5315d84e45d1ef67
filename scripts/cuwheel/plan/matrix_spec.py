"""What a matrix file, .github/cuwheel.yml, asks for, once it is parsed.

An axis is a key whose list is multiplied with the others, such as `cuda`. A combination has one value from each axis.
A cell is the build of a combination, or its test on one runner.
"""

import re
from dataclasses import dataclass

from cuwheel.catalog import gpus
from cuwheel.config.choices import PythonAbi
from cuwheel.plan import systems
from cuwheel.plan.axes import AxisValues
from cuwheel.util.enums import StrEnum

_SLUG_WORD = re.compile(r"[a-z0-9._]+")
_LONGEST_SLUG = 60


class MatrixSection(StrEnum):
    """A table of the file that replaces keys of the top level, for one kind of workflow run."""

    PULL_REQUEST = "pull-request"
    SWEEP = "sweep"  # a scheduled run with the newest CUDA and dependencies


class BuildStrategy(StrEnum):
    """The values of the key `build`: how many builds serve the CUDA versions that are listed."""

    EACH_MAJOR = "each-major"  # one build for each major, such as 12, with its newest listed version
    EACH_VERSION = "each-version"
    ONCE = "once"  # one build with the oldest major, which `cuwheel wrap` makes load later majors' libraries too


class TorchAbi(StrEnum):
    """The values of the key `torch-abi`: which torch releases one wheel of the project serves."""

    CXX = "cxx"  # only the minor release that it was built against, as it uses torch's C++ interface
    STABLE = "stable"  # that release and all later ones


class VersionLabelling(StrEnum):
    """Whether wheels that would have one file name get a label: a local version such as +cu128."""

    AUTO = "auto"
    NONE = "none"


@dataclass(frozen=True)
class Container:
    """The container that a job runs in. One with no image stands for the machine itself."""

    image: str = ""  # it may have placeholders, such as {cuda}
    options: str = ""  # more arguments for `docker create`
    interpreter: str = ""  # the command of the Python that runs cuwheel in it


@dataclass(frozen=True)
class RunsOn:
    """The kind of machine that a job runs on."""

    labels: tuple[str, ...]  # as for GitHub's `runs-on`
    interpreter: str  # the command of the Python that runs cuwheel there
    on_demand: bool = False  # the runner is registered with GitHub only while it has a job
    group: str = ""  # the group of runners that it must be in
    container: Container | None = None

    @property
    def is_github_hosted(self) -> bool:
        """Return whether the labels name one of GitHub's own runners, and not a self-hosted one."""
        return not self.group and len(self.labels) == 1 and systems.is_github_label(self.labels[0])


@dataclass(frozen=True)
class GpuRunner:
    """An entry of `runners`: a machine with a GPU, on which wheels are tested."""

    name: str  # its column in the report
    slug: str  # its name as it stands in the ids of its jobs
    runs_on: RunsOn
    os: str
    gpu: gpus.Gpu
    driver: int | None  # the branch of NVIDIA's driver, such as 535, if the file gives it
    optional: bool  # the workflow may pass although this runner's tests did not run


@dataclass(frozen=True)
class CellSelector:
    """An entry of `include` or `exclude`."""

    location: str  # its file and line, for a message
    axes: AxisValues  # an axis with no values stands for all of its values
    runner_names: tuple[str, ...] | None  # None if the entry names no runner and no GPU
    blank_keys: tuple[str, ...] = ()  # the keys that it has with nothing behind them
    # An entry of `include` may give these to the builds of its cells.
    arch: tuple[str, ...] = ()
    container: Container | None = None

    @property
    def changes_builds(self) -> bool:
        """Return whether it has `arch` or `container`."""
        return bool(self.arch) or self.container is not None


@dataclass(frozen=True)
class MatrixSpec:
    """The top level of the file, or one section laid over it.

    What the file leaves out is empty or None, until `project_defaults.fill_in` takes it from the project.
    """

    project: str  # the project's folder
    axes: AxisValues  # the listed values of each axis, by the axis's key
    arch: tuple[str, ...]  # the GPU architectures to build for; empty leaves the choice to the build
    build: BuildStrategy | None
    abi: PythonAbi | None
    torch_abi: TorchAbi | None
    label: str  # a template for every wheel's local version
    labelling: VersionLabelling | None
    container: Container | None  # for the builds on Linux
    free_disk: bool  # on a GitHub-hosted runner, first delete the preinstalled software that no wheel needs
    swap: int  # the GB of swap space to add on a GitHub-hosted runner
    cpu_tests: bool  # every combination is also tested on its builder, which has no GPU
    builders: dict[str, RunsOn]  # where the wheels of each system are built
    os_labels: dict[str, list[str]]  # by system: the `runs-on` labels, such as ubuntu-22.04, that `os` names
    runners: tuple[GpuRunner, ...]  # all that the file defines
    default_runner_names: tuple[str, ...]  # the runners that test a combination, before `include` and `exclude`
    include: tuple[CellSelector, ...]
    build_changes: tuple[CellSelector, ...]  # the entries of `include` that have `arch` or `container`
    exclude: tuple[CellSelector, ...]
    combine: bool = False  # the builds for one system, torch and Python are joined into one wheel
    group_pythons: bool = False  # the builds that differ only in their Python share a job
    requires_python: str = ""  # from the project's pyproject.toml
    inherits_exclude: bool = False  # `exclude` was written for other lists, so it may rightly match nothing

    def values_on(self, key: str) -> list[str]:
        """Return every value that the file names on an axis: in its list, and in `include`."""
        values = list(self.axes[key])
        for selector in self.include:
            values += selector.axes[key]
        return values


def slugify(name: str) -> str:
    """Return a name as it stands in a job's id: `RTX 4090` as `rtx-4090`. What is not ASCII is left out."""
    return "-".join(_SLUG_WORD.findall(name.lower()))[:_LONGEST_SLUG]
