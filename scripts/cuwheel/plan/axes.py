"""Define the axes of a matrix: the keys of .github/cuwheel.yml whose lists are multiplied, as in a GitHub matrix.

To add an axis, give it an entry in `MATRIX_AXES` and a field of the same name in `Combination`. Its key is then
accepted everywhere in the file, and each of its values gets separate builds. Then give it a default in
project_defaults.py, and add it to the jobs and the report in matrix_builder.py.

The values in `CUDAS_OF_TORCH`, and `latest` on the axis `torch`, depend on which builds of torch exist. torch_axis.py
replaces them with versions.
"""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cuwheel.catalog.versions import LATEST, PythonVersion, parse_cuda, parse_torch, version_starts_with, version_tuple
from cuwheel.errors import InputError
from cuwheel.plan import systems
from cuwheel.results.matrix import CPU

AxisValues = Mapping[str, tuple[str, ...]]  # a list of values for each axis, by the axis's key
ALL_CUDAS = "all"  # each CUDA release that a torch has a build for
PYPI_CUDA = "pypi"  # the CUDA release of the build that `pip install torch` gives on Linux
CUDAS_OF_TORCH = (ALL_CUDAS, PYPI_CUDA)
NEWEST_TORCHES = re.compile(rf"{LATEST}(-(?P<count>[1-9][0-9]?))?")  # `latest-3` is the three newest minor releases
_NONE = "none"


@dataclass(frozen=True)
class Axis:
    """How the values under one key are read and compared."""

    key: str
    parse: Callable[[str], str]  # returns the standard spelling of a value, or raises InputError
    is_covered_by: Callable[[str, str], bool] = operator.eq  # (value, a value in `exclude`) -> is it excluded


@dataclass(frozen=True)
class Combination:
    """One value from each axis, in its standard spelling. Each field is named after its axis's key."""

    os: str  # such as linux-aarch64
    torch: str  # 2.9 or 2.9.1; empty if the matrix names none
    cuda: str  # 12, 12.6, 12.6.3, latest or CPU; empty for a wheel from an index, which is already built
    python: str  # such as 3.12 or 3.13t

    @property
    def is_cpu_only(self) -> bool:
        """Return whether its wheel is built without CUDA."""
        return self.cuda == CPU

    @property
    def cuda_major(self) -> str:
        """Return `12` for CUDA 12.6. A word such as `latest` stays as it is."""
        return self.cuda.partition(".")[0]

    @property
    def python_version(self) -> PythonVersion:
        """Return the Python in the form that can be compared."""
        version = PythonVersion.parse(self.python)
        assert version is not None  # it was parsed when the axis was read
        return version

    def value_on(self, axis: Axis) -> str:
        """Return this combination's value on an axis."""
        value: str = getattr(self, axis.key)
        return value


def _parse_cuda_value(text: str) -> str:
    """Return a version such as `12.6`, or one of the words that may stand in its place."""
    word = text.lower()
    if word in (CPU, _NONE):
        return CPU
    if word in (LATEST, *CUDAS_OF_TORCH):
        return word
    return parse_cuda(text)


def _parse_torch_value(text: str) -> str:
    """Return a version such as `2.9`, a word such as `latest-3`, or an empty string for `none`."""
    word = text.lower()
    if word == _NONE:
        return ""
    if NEWEST_TORCHES.fullmatch(word):
        return word
    return parse_torch(text)


def _is_version_covered_by(version: str, excluded: str) -> bool:
    """Return whether excluding one value excludes `version`. 12 covers every 12.x, and a word only itself."""
    if not version_tuple(excluded):
        return version == excluded
    return version_starts_with(version, excluded)


def _parse_python_value(text: str) -> str:
    version = PythonVersion.parse(text)
    if version is None or not version.is_build_target:
        raise InputError(f"{text!r} is not a Python version from 3.8 on; give one such as 3.12 or 3.13t")
    return str(version)


# Jobs are listed in this order: the first axis varies slowest.
MATRIX_AXES = (
    Axis("os", systems.parse_system),
    Axis("torch", _parse_torch_value, _is_version_covered_by),
    Axis("cuda", _parse_cuda_value, _is_version_covered_by),
    Axis("python", _parse_python_value),
)
AXIS_KEYS = tuple(axis.key for axis in MATRIX_AXES)
