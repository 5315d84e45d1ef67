"""Say why a cell of a matrix can never work, and so is dropped. An empty string means that it can work.

A cell is one build or test: a combination of system and versions, on one runner. `spec` is the parsed matrix file, and
`grid` lists the builds of torch that exist.

SASS is machine code for one GPU architecture. PTX is portable code, which the driver compiles for a GPU that the wheel
has no SASS for. A build is taken to have SASS for each of its architectures, and PTX for the newest.

A `SharedBuild` is one build, whose wheels may serve several combinations. A runner is a machine with a GPU that tests
them. `newest_release_within` turns a CUDA version into a minor release: `12` into the newest 12.x that is known.

A "floor" is the oldest driver for something: for a CUDA major, or for a version of PTX. ALL_MAJOR is nvcc's
`all-major`, which compiles for the first architecture of each generation.
"""

from cuwheel.catalog import gpus, releases
from cuwheel.catalog.releases import newest_release_within
from cuwheel.catalog.tables import load_table
from cuwheel.plan import systems, torch_axis
from cuwheel.plan.axes import Combination
from cuwheel.plan.matrix_spec import GpuRunner, MatrixSpec
from cuwheel.plan.nvcc_targets import compilable_archs, release_numbers
from cuwheel.plan.shared_builds import SharedBuild
from cuwheel.plan.torch_grid import TorchGrid
from cuwheel.wheel.target import allows_python

_FIRST_FREE_THREADED_MINOR = 13
_NEWER_THAN_ANY_PTX = "99"  # stands for the PTX version of a CUDA release that the catalog lacks


def why_combination_is_impossible(combination: Combination, spec: MatrixSpec, grid: TorchGrid) -> str:
    """Return why the project can have no wheel for this system and these versions."""
    if combination.os == systems.MACOS:
        return "macOS has no CUDA"
    python = combination.python_version
    if python.free_threaded and python.minor < _FIRST_FREE_THREADED_MINOR:
        return "free-threaded Pythons begin with 3.13"
    if not allows_python(spec.requires_python, python.dotted):
        return f"the project requires Python {spec.requires_python}"
    return torch_axis.why_torch_is_missing(combination, grid)


def why_nothing_compiles(archs: tuple[str, ...], cuda: str) -> str:
    """Return a reason if a CUDA version can compile for none of the GPU architectures that are asked for."""
    if archs and not compilable_archs(archs, cuda):
        return f"the nvcc of CUDA {cuda} lacks {', '.join(archs)}"
    return ""


def why_runner_cannot_test(runner: GpuRunner, build: SharedBuild, cuda: str) -> str:
    """Return why a build's wheel cannot run on a runner, with the libraries of the version `cuda`."""
    needed_driver = releases.major_floor(release_numbers(cuda)[0])  # the oldest driver for this CUDA major
    if runner.driver and runner.driver < needed_driver:
        return f"driver {runner.driver} is too old: CUDA {cuda} needs {releases.describe_driver(needed_driver)}"
    if not runner.gpu.compiled_by(newest_release_within(cuda)):
        return f"the nvcc of CUDA {cuda} lacks {runner.gpu.arch}"
    if not build.arch:  # the build chooses for itself, so there is nothing to judge
        return ""
    if _has_sass_for(runner.gpu, build):
        return ""
    if not _has_ptx_for(runner.gpu, build):
        return f"the wheel is built for {', '.join(build.arch)}, which {runner.gpu.arch} cannot run"
    return _why_driver_cannot_compile_ptx(runner, build.cuda)


def _has_sass_for(gpu: gpus.Gpu, build: SharedBuild) -> bool:
    if gpus.ALL_MAJOR in build.arch and gpu.compiled_by(newest_release_within(build.cuda)):
        return True
    return any(gpu.accepts("sass", sm, suffix) for sm, suffix in _list_named_archs(build))


def _has_ptx_for(gpu: gpus.Gpu, build: SharedBuild) -> bool:
    if gpus.ALL_MAJOR in build.arch:
        return True
    newest_sm, suffix = max(_list_named_archs(build))
    return gpu.accepts("ptx", newest_sm, suffix)


def _list_named_archs(build: SharedBuild) -> list[tuple[int, str]]:
    """Return each architecture other than `all-major` as its number and suffix: `sm_90a` as (90, "a")."""
    return [(gpus.parse(arch).sm, gpus.suffix(arch)) for arch in build.arch if arch != gpus.ALL_MAJOR]


def _why_driver_cannot_compile_ptx(runner: GpuRunner, built_with: str) -> str:
    release_facts = load_table("releases")["releases"].get(newest_release_within(built_with), {})
    needed_driver = releases.ptx_floor(release_facts.get("ptx", _NEWER_THAN_ANY_PTX))
    if runner.driver and runner.driver < needed_driver:
        return (
            f"driver {runner.driver} is too old: {runner.gpu.arch} would compile the PTX of CUDA {built_with}, "
            f"with {releases.describe_driver(needed_driver)}"
        )
    return ""
