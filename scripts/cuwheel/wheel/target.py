"""Describe a target: the system, CPU and Python that wheels are installed for. They need not be this computer's.

A target tells which wheels install on it, and which requirements' markers hold there.
"""

import platform
import re
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cuwheel.catalog import platforms
from cuwheel.catalog.versions import PythonVersion, version_tuple
from cuwheel.errors import InputError
from cuwheel.util.enums import StrEnum
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.name import parse_name

_MACHINES_BY_SPELLING = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_WINDOWS_MACHINE_NAMES = {"x86_64": "AMD64", "aarch64": "ARM64"}
_WINDOWS_PLATFORM = re.compile(r"(?<!dar)win")
_GLIBC_LINUX_PLATFORM = re.compile(r"(?<!musl)linux")

# Minor versions of glibc 2.
_NEWEST_GLIBC = 39
_OLDEST_MANYLINUX_GLIBC = 5

_LEGACY_LINUX_TAGS = ("manylinux2014", "manylinux2010", "manylinux1", "linux")
_PYTHON_MINORS = range(6, 30)  # the 3.x versions that are tried for a wheel
_PYTHON_3_PREFIXES = ("py3", "cp3")  # how the interpreter tags that CPython 3 may install begin


class OperatingSystem(StrEnum):
    """A system that CUDA runs on."""

    LINUX = "linux"
    WINDOWS = "windows"


@dataclass(frozen=True)
class Target:
    """A platform and a version of CPython."""

    system: OperatingSystem
    machine: str  # the CPU architecture: x86_64 or aarch64
    python: str  # such as 3.12
    glibc: int = _NEWEST_GLIBC  # the minor version: 28 for glibc 2.28
    free_threaded: bool = field(default=False, repr=False)  # keys in the cache are made from the repr

    @classmethod
    def from_options(cls, platform_name: str = "", python: str = "") -> "Target":
        """Make the target of --platform and --python-version, with this computer's values for what they leave out."""
        platform_name = _complete_platform_name(platform_name)
        system = _system_of(platform_name)
        machine = machine_of(platform_name)
        if system is None or machine is None:
            examples = "manylinux_2_28_x86_64, manylinux_2_28_aarch64 or win_amd64"
            raise InputError(f"{platform_name!r} is not a platform that has CUDA wheels; give one such as {examples}")
        python_version = _parse_python_option(python)
        glibc = platforms.promised_glibc(platform_name) or (2, _NEWEST_GLIBC)  # (2, 28) for manylinux_2_28
        return cls(system, machine, python_version.dotted, glibc[1], python_version.free_threaded)

    @classmethod
    def for_wheel(cls, listing: WheelListing, platform_name: str = "", python: str = "") -> "Target":
        """Make a target for a wheel: its platform with the newest glibc, and the allowed Python nearest to `python`.

        `platform_name` is used only if the wheel is tagged `any`.
        """
        if listing.platforms[0] != "any":
            platform_name = listing.platforms[0]
        requested = cls.from_options(platform_name, python)
        wheel_tags = parse_name(listing.filename).tags
        free_threaded = requested.free_threaded
        # A wheel with an ABI decides for itself whether its Python is free-threaded, as in `cp313t`.
        if not any(tag.abi == "none" for tag in wheel_tags):
            free_threaded_of_abis = {tag.abi.endswith("t") for tag in wheel_tags}
            if free_threaded not in free_threaded_of_abis:
                free_threaded = not free_threaded
        requested_minor = requested._python_minor
        nearest_first = sorted(_PYTHON_MINORS, key=lambda minor: (abs(minor - requested_minor), -minor))
        for minor in nearest_first:
            is_allowed = allows_python(listing.requires_python, f"3.{minor}")
            if is_allowed and any(_tag_allows_python(tag, minor) for tag in wheel_tags):
                return cls(requested.system, requested.machine, f"3.{minor}", free_threaded=free_threaded)
        return cls(requested.system, requested.machine, requested.python)

    @property
    def windows(self) -> bool:
        """Return whether the system is Windows."""
        return self.system == OperatingSystem.WINDOWS

    @property
    def python_name(self) -> str:
        """Return the Python as users type it, such as `3.12` or `3.13t`."""
        return str(PythonVersion(self._python_minor, self.free_threaded))

    @property
    def triple(self) -> str:
        """Return the platform as uv's --python-platform spells it, with the newest glibc whatever `glibc` is."""
        if self.windows:
            return f"{self.machine}-pc-windows-msvc"
        return f"{self.machine}-manylinux_2_{_NEWEST_GLIBC}"

    def rank(self, filename: str) -> int | None:
        """Return how well a wheel's tags fit, where lower is better, or None if the wheel does not install here."""
        ranks = [self._ranks_by_tag[tag] for tag in parse_name(filename).tags if tag in self._ranks_by_tag]
        return min(ranks, default=None)

    def active_requirements(self, requirements: Iterable[Requirement], extras: Iterable[str] = ()) -> list[Requirement]:
        """Return the requirements whose markers hold here, when these extras are asked for."""
        extras = ("", *extras)
        return [needed for needed in requirements if any(self._marker_holds(needed, extra) for extra in extras)]

    def _marker_holds(self, requirement: Requirement, extra: str) -> bool:
        if requirement.marker is None:
            return True
        key = (str(requirement.marker), extra)
        if key not in self._verdicts_on_markers:
            try:
                verdict = requirement.marker.evaluate({**self._marker_environment, "extra": extra})
            except (ValueError, KeyError):
                message = f"the requirement {str(requirement)!r} has a marker that cannot be evaluated"
                raise InputError(message) from None
            self._verdicts_on_markers[key] = verdict
        return self._verdicts_on_markers[key]

    @cached_property
    def _verdicts_on_markers(self) -> dict[tuple[str, str], bool]:
        """Return the memo of `_marker_holds`. Evaluating a marker is slow, and many requirements have the same."""
        return {}

    @property
    def _python_minor(self) -> int:
        return version_tuple(self.python)[1]

    @cached_property
    def _marker_environment(self) -> dict[str, str]:
        environment = {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self.machine,
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
        }
        if self.windows:
            environment["os_name"] = "nt"
            environment["sys_platform"] = "win32"
            environment["platform_system"] = "Windows"
            environment["platform_machine"] = _WINDOWS_MACHINE_NAMES[self.machine]
        return environment

    @cached_property
    def _ranks_by_tag(self) -> dict[tags.Tag, int]:
        """Number every tag that installs here, in pip's order of preference."""
        version = (3, self._python_minor)
        interpreter = f"cp3{self._python_minor}"
        abi = f"{interpreter}t" if self.free_threaded else interpreter
        platform_tags = self._platform_tags()
        best_first = [
            *tags.cpython_tags(version, abis=[abi], platforms=platform_tags),
            *tags.compatible_tags(version, interpreter, platform_tags),
        ]
        ranks: dict[tags.Tag, int] = {}
        for rank, tag in enumerate(best_first):
            ranks.setdefault(tag, rank)
        return ranks

    def _platform_tags(self) -> list[str]:
        """Return the platform tags that install here, the best first."""
        if self.windows:
            return [f"win_{_WINDOWS_MACHINE_NAMES[self.machine].lower()}"]
        glibc_minors = reversed(range(_OLDEST_MANYLINUX_GLIBC, self.glibc + 1))
        manylinux_tags = [f"manylinux_2_{minor}" for minor in glibc_minors]
        return [f"{tag}_{self.machine}" for tag in (*manylinux_tags, *_LEGACY_LINUX_TAGS)]


def machine_of(platform_name: str) -> str | None:
    """Return `x86_64` or `aarch64` for a platform tag or the like, or None if it names neither."""
    for spelling, machine in _MACHINES_BY_SPELLING.items():
        if spelling in platform_name.lower():
            return machine
    return None


def is_cuda_platform(platform_tag: str) -> bool:
    """Return whether wheels with this tag can be installed where CUDA runs."""
    if platform_tag == "any":
        return True
    return _system_of(platform_tag) is not None and machine_of(platform_tag) is not None


def allows_python(requires_python: str, python: str) -> bool:
    """Return whether a Requires-Python allows a Python such as `3.12`. An invalid value allows every Python."""
    try:
        return SpecifierSet(requires_python).contains(f"{python}.99")  # .99 stands for its last patch release
    except InvalidSpecifier:
        return True


def _system_of(platform_name: str) -> OperatingSystem | None:
    if _WINDOWS_PLATFORM.search(platform_name):
        return OperatingSystem.WINDOWS
    if _GLIBC_LINUX_PLATFORM.search(platform_name):
        return OperatingSystem.LINUX
    return None


def _complete_platform_name(platform_name: str) -> str:
    """Return the name in lower case. An empty one gets this computer's system, and a bare system gets its CPU."""
    if not platform_name:
        platform_name = "windows" if sys.platform == "win32" else "linux"  # from macOS, Linux wheels are meant
    if platform_name.lower() in ("linux", "windows"):
        platform_name += f"_{platform.machine()}"
    return platform_name.lower()


def _parse_python_option(text: str) -> PythonVersion:
    """Return the version that --python-version gives, or this Python's if it is empty.

    The option takes `3.12`, `3.12.4`, `312`, `cp312` and `py312` only, each with `t` for a free-threaded build.
    """
    if not text:
        return PythonVersion(sys.version_info.minor, free_threaded=bool(sysconfig.get_config_var("Py_GIL_DISABLED")))
    version = PythonVersion.parse(text)
    has_other_spelling = text != text.strip().lower() or text.startswith("python")
    if version is None or has_other_spelling:
        raise InputError(f"{text!r} is not a Python version; give one such as 3.12")
    return version


def _tag_allows_python(tag: tags.Tag, minor: int) -> bool:
    """Return whether a wheel with this tag installs on CPython 3.`minor`."""
    if tag.interpreter in _PYTHON_3_PREFIXES:  # it names no minor version
        return True
    version = PythonVersion.parse(tag.interpreter)
    if version is None or version.free_threaded or not tag.interpreter.startswith(_PYTHON_3_PREFIXES):
        return False
    is_for_one_version = tag.interpreter.startswith("cp") and not tag.abi.startswith("abi3")
    if is_for_one_version:
        return minor == version.minor
    return minor >= version.minor
