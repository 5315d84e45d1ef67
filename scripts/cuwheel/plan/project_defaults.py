"""Fill in what a matrix file leaves out, from the project's [tool.cuwheel] and the settings of its build backend.

The matrix file, .github/cuwheel.yml, lists the systems and versions (its axes) to build and test. To wrap a wheel is to
make it work with several CUDA majors, such as 12 and 13.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cuwheel.catalog.versions import (
    LATEST,
    PythonVersion,
    parse_cuda,
    parse_cuda_major,
    parse_default_major,
    parse_torch,
    version_tuple,
)
from cuwheel.config import DEFAULT_CUDA
from cuwheel.config.project_metadata import guess_abi
from cuwheel.deps import toolkit_lock
from cuwheel.plan import systems
from cuwheel.plan.axes import PYPI_CUDA
from cuwheel.plan.matrix_spec import BuildStrategy, MatrixSpec, TorchAbi
from cuwheel.plan.torch_headers import guess_torch_abi
from cuwheel.results.matrix import CPU
from cuwheel.util.text import read_toml
from cuwheel.wheel.target import allows_python

_PREFERRED_PYTHONS = ("3.12", "3.13", "3.14", "3.11", "3.10", "3.9", "3.8")


@dataclass(frozen=True)
class ProjectSettings:
    """The settings that bear on a matrix. Each field has the name of its setting, for `Settings.select`."""

    cuda: str  # the version to build with
    lock: str  # a file that pins the CUDA toolkit
    majors: tuple[str, ...]  # the CUDA majors that the wheel is wrapped to work with
    default_major: str  # the major whose NVIDIA packages a wrapped wheel installs when no extra is given
    pythons: tuple[str, ...]  # versions, or paths of interpreters
    torch: str  # the version to build against
    cpu_only: bool


def fill_in(spec: MatrixSpec, settings: ProjectSettings) -> MatrixSpec:
    """Return the spec with a value for everything that the matrix file leaves out."""
    project = Path(spec.project)
    requires_python = _read_requires_python(project)
    majors = sorted({parse_cuda_major(text, "--majors") for text in settings.majors})
    parse_default_major(settings.default_major)  # called only so that a bad value raises before any job starts

    axes = dict(spec.axes)
    axes["os"] = axes["os"] or (systems.LINUX,)
    axes["torch"] = axes["torch"] or (_default_torch(settings.torch),)
    axes["cuda"] = axes["cuda"] or _default_cudas(settings, majors, with_torch=all(axes["torch"]))
    axes["python"] = axes["python"] or _default_pythons(settings.pythons, requires_python)
    # `abi` says which Pythons one wheel serves, and `torch_abi` whether it uses torch's stable ABI or its C++ one.
    spec = replace(spec, axes=axes, abi=spec.abi or guess_abi(project), requires_python=requires_python)
    if any(spec.values_on("torch")):
        spec = replace(spec, torch_abi=spec.torch_abi or guess_torch_abi(project))
    return replace(spec, build=spec.build or _default_strategy(spec, majors))


def _default_strategy(spec: MatrixSpec, majors: Sequence[int]) -> BuildStrategy:
    """Return whether to build once for all the listed CUDA versions, once for each major, or once for each version."""
    if len(majors) > 1:
        return BuildStrategy.ONCE
    if any(spec.values_on("torch")) and spec.torch_abi == TorchAbi.CXX:
        return BuildStrategy.EACH_VERSION  # a torch's builds for two CUDA releases can differ in their C++ ABI
    return BuildStrategy.EACH_MAJOR


def _default_torch(torch_setting: str) -> str:
    if not torch_setting:
        return ""
    return parse_torch(torch_setting) or LATEST


def _read_requires_python(project: Path) -> str:
    path = project / "pyproject.toml"
    if not path.is_file():
        return ""
    project_table = read_toml(path).get("project")
    if not isinstance(project_table, dict):
        return ""
    return str(project_table.get("requires-python", ""))


def _default_cudas(settings: ProjectSettings, majors: Sequence[int], with_torch: bool) -> tuple[str, ...]:
    """Return the CUDA that the project builds with, and then the later majors that it is wrapped for.

    If every build has a torch (`with_torch`) and no setting names a CUDA, it is that of torch's build on PyPI.
    """
    if settings.cpu_only:
        return (CPU,)
    locked_cuda = _read_locked_cuda(settings.lock)
    if with_torch and not (settings.cuda or locked_cuda or majors):
        return (PYPI_CUDA,)
    fallback = str(majors[0]) if majors else DEFAULT_CUDA
    build_cuda = parse_cuda(settings.cuda or locked_cuda or fallback)
    if not build_cuda:
        return (LATEST,)
    build_major = version_tuple(build_cuda)[0]
    later_majors = [str(major) for major in majors if major > build_major]
    return (build_cuda, *later_majors)


def _read_locked_cuda(lock: str) -> str:
    """Return the version of the first toolkit in a lock file, or an empty string if there is no lock."""
    if not lock:
        return ""
    versions = (toolkit.version for toolkit in toolkit_lock.read(Path(lock)).values())
    return next(versions, "")


def _default_pythons(pythons_setting: Sequence[str], requires_python: str) -> tuple[str, ...]:
    """Return the versions that the setting `pythons` lists, or else the most preferred that the project allows."""
    listed_versions = [str(version) for version in map(PythonVersion.parse, pythons_setting) if version]
    if listed_versions:
        return tuple(dict.fromkeys(listed_versions))
    for version in _PREFERRED_PYTHONS:
        if allows_python(requires_python, version):
            return (version,)
    return (_PREFERRED_PYTHONS[0],)
