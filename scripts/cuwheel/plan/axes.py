"""Define the axes of a matrix: the keys of .github/cuwheel.yml whose lists are multiplied, as in a GitHub matrix.

To add an axis, give it an entry in `AXES` and a field of the same name in `Combination`. Its key is then accepted
everywhere in the file, and each of its values gets separate builds. Then give it a default in project_defaults.py, and
add it to the jobs and the report in matrix_builder.py.
"""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cuwheel.catalog.versions import LATEST, PythonVersion, parse_cuda, starts_with
from cuwheel.errors import InputError
from cuwheel.plan import systems

AxisValues = Mapping[str, tuple[str, ...]]  # a list of values for each axis, by the axis's key
_CUDA_DECORATION = re.compile(r"^cu(da)?(?=\d\d(\.|$))|\.x$", re.IGNORECASE)  # as in cu12, cuda12.6 and 12.x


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
    cuda: str  # 12, 12.6, 12.6.3 or latest; empty for a wheel from an index, which is already built
    python: str  # such as 3.12 or 3.13t

    @property
    def cuda_major(self) -> str:
        """Return `12` for CUDA 12.6, and `latest` for the latest."""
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
    """Return a version such as `12.6`, or `latest`. `parse_cuda` returns an empty string for `latest`."""
    return parse_cuda(_CUDA_DECORATION.sub("", text)) or LATEST


def _is_cuda_covered_by(cuda: str, excluded: str) -> bool:
    """Return whether excluding one version excludes `cuda`. 12 covers every 12.x, and `latest` only itself."""
    if excluded == LATEST:
        return cuda == LATEST
    return starts_with(cuda, excluded)


def _parse_python_value(text: str) -> str:
    version = PythonVersion.parse(text)
    if version is None or not version.is_build_target:
        raise InputError(f"{text!r} is not a Python version from 3.8 on; give one such as 3.12 or 3.13t")
    return str(version)


# Jobs are listed in this order: the first axis varies slowest.
AXES = (
    Axis("os", systems.parse_system),
    Axis("cuda", _parse_cuda_value, _is_cuda_covered_by),
    Axis("python", _parse_python_value),
)
AXIS_KEYS = tuple(axis.key for axis in AXES)
