"""Parse and compare the versions that users type: of Python, CUDA and torch.

A GPU architecture is parsed in `gpus`, and a driver version in `releases`.
"""

import functools
import re
from dataclasses import dataclass

from cuwheel.catalog.tables import load_table
from cuwheel.errors import InputError

LATEST = "latest"
_PYTHON = re.compile(r"(?:cp|py|python)?3\.?(?P<minor>[0-9]{1,2})(?P<micro>\.[0-9]+)?(?P<free_threaded>t?)")
_CUDA = re.compile(r"[0-9]+(\.[0-9]+){0,2}")
_CUDA_DECORATION = re.compile(r"^(v|cu|cuda)(?=[0-9])|\.x$")  # as in v12.6, cu12, cuda12.6 and 12.x
_CUDA_WITHOUT_DOT = re.compile(r"(?P<major>[1-9][0-9])(?P<minor>[0-9]{1,2})")  # as in PyTorch's cu126
_CUDA_MAJOR = re.compile(r"(?:cu|cuda)?(?P<major>[1-9][0-9])(?:\.?x)?")
_TORCH = re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){1,2}")
_OLDEST_BUILD_PYTHON = 8  # 3.8


@functools.cache
def version_tuple(version: str) -> tuple[int, ...]:
    """Return `12.10` as (12, 10), for comparing. Parts that are not numbers are dropped."""
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


def major_minor(version: str) -> str:
    """Return `12.6` for `12.6.3`."""
    return ".".join(map(str, version_tuple(version)[:2]))


def version_starts_with(version: str, prefix: str) -> bool:
    """Return whether `version` begins with the numbers of `prefix`. An empty prefix matches every version."""
    leading = version_tuple(prefix)
    return version_tuple(version)[: len(leading)] == leading


@dataclass(frozen=True)
class PythonVersion:
    """A CPython 3 version, as in `3.13` or `3.13t`."""

    minor: int
    free_threaded: bool = False
    has_micro: bool = False  # it was typed with a third number, which is not kept

    @classmethod
    def parse(cls, text: str) -> "PythonVersion | None":
        """Read `3.12`, `312`, `cp312`, `python3.12`, `3.12.4` or `3.13t`. Return None for anything else."""
        match = _PYTHON.fullmatch(text.strip().lower())
        if match is None:
            return None
        return cls(int(match["minor"]), bool(match["free_threaded"]), bool(match["micro"]))

    @property
    def dotted(self) -> str:
        """Return `3.13`, for a free-threaded build too."""
        return f"3.{self.minor}"

    @property
    def is_build_target(self) -> bool:
        """Return whether cuwheel can be asked to build for it. It cannot choose a micro version such as 3.12.4."""
        return self.minor >= _OLDEST_BUILD_PYTHON and not self.has_micro

    def __str__(self) -> str:
        if self.free_threaded:
            return f"{self.dotted}t"
        return self.dotted


def parse_cuda(text: str) -> str:
    """Return a CUDA version such as `12`, `12.6` or `12.6.3`, or an empty string for the latest. `cu126` is 12.6."""
    version = _CUDA_DECORATION.sub("", text.strip().lower())
    if version == LATEST:
        return ""
    if match := _CUDA_WITHOUT_DOT.fullmatch(version):
        version = f"{match['major']}.{match['minor']}"
    if not _CUDA.fullmatch(version):
        raise InputError(f"{text!r} is not a CUDA version; give one such as 12, 12.6, 12.6.3 or latest")
    asked = version_tuple(version)
    oldest = load_table("toolkit")["oldest"]
    if asked < version_tuple(oldest)[: len(asked)]:
        raise InputError(f"CUDA {version} cannot be installed: the oldest that can is {oldest}")
    return ".".join(map(str, asked))


def parse_cuda_major(text: str, flag: str, other_choices: str = "") -> int:
    """Return 12 for `12`, `12.x`, `cu12` or `cuda12x`. The error names the flag, and what else that takes."""
    match = _CUDA_MAJOR.fullmatch(text.lower())
    if match is None:
        raise InputError(f"{flag}: {text!r} is not a CUDA major; give one such as 12{other_choices}")
    return int(match["major"])


def parse_torch(text: str) -> str:
    """Return a torch version such as `2.9` or `2.9.1`, or an empty string for the latest."""
    version = text.strip().lower().removeprefix("v")
    if version == LATEST:
        return ""
    if not _TORCH.fullmatch(version):
        raise InputError(f"{text!r} is not a torch version; give one such as 2.9, 2.9.1 or latest")
    return version


def parse_default_major(text: str) -> str:
    """Return a value of --default-major as `12`, `build` or `none`, or an empty string if the flag is not given.

    That flag names the CUDA major whose NVIDIA packages a wrapped wheel requires when it is installed without an extra.
    `build` is the major that the wheel was built with, and with `none` it requires no such package.
    """
    word = text.lower()
    if word in ("", "build", "none"):
        return word
    return str(parse_cuda_major(word, "--default-major", ", build or none"))
