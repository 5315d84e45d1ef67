"""Apply the `[[tool.cuwheel.overrides]]` whose selectors match a build.

A selector names an axis (os, cuda, torch or python) and some choices for it, such as `cuda = ["12", ">=13.1"]`.
An `Override` has `select`, its pairs of axis and choices, and `values`, its pairs of setting name and value.
"""

import re
from dataclasses import dataclass, replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cuwheel.catalog import releases
from cuwheel.catalog.versions import PythonVersion, major_minor, parse_cuda
from cuwheel.config.settings import Override, Settings
from cuwheel.errors import InputError
from cuwheel.util.text import did_you_mean
from cuwheel.wheel.target import Target

_SYSTEMS = ["linux", "linux-x86_64", "linux-aarch64", "windows"]
_WORDS_FOR_ABSENT = ("none", "cpu")  # these select a build without CUDA, or without torch
_EXAMPLES = {"cuda": "12, 12.8 or >=12.8", "torch": "2.9 or >=2.8,<2.11", "python": "3.12, 3.13t or >=3.12"}
# A choice that is the start of a version, on any axis: 12, 12.x, 2.9 or 3.13t. Any other is a specifier.
_VERSION_PREFIX = re.compile(r"(?P<numbers>[0-9]{1,2}(\.[0-9]+)?)(\.[*x])?(?P<free_threaded>t?)")


@dataclass(frozen=True)
class BuildVersions:
    """The versions of one build, each as a major and a minor. An absent CUDA or torch is empty."""

    cuda: str
    torch: str
    python: str
    free_threaded: bool = False
    system: str = ""  # one of linux-x86_64, linux-aarch64 and windows-x86_64; empty for this machine's


def validate_selectors(overrides: tuple[Override, ...]) -> None:
    """Raise an error for a malformed selector, even in an override that matches no build of this run."""
    any_build = BuildVersions("13.0", "2.9", "3.12")
    for override in overrides:
        for axis, choices in override.select:
            for choice in choices:
                _choice_matches(axis, choice, any_build)  # called only so that it can raise


def apply_matching(settings: Settings, versions: BuildVersions) -> Settings:
    """Return the settings for one build. A later override wins over an earlier one."""
    for override in settings.overrides:
        if _selects(override, versions):
            settings = apply(settings, override)
    return replace(settings, overrides=())


def for_cell(settings: Settings, cuda: str, torch: str, python: str, system: str = "") -> Settings:
    """Return the settings for the versions that a CI matrix names, such as CUDA `12`, torch `2.9.1` and Python `3.13t`.

    `cuda` is empty for a build without CUDA. A major alone, or `latest`, stands for its newest known release.
    """
    python_version = PythonVersion.parse(python)
    if python_version is None:
        raise InputError(f"{python!r} is not a Python version; give one such as 3.12 or 3.13t")
    if cuda:
        cuda = releases.newest_release_within(cuda)
    versions = BuildVersions(cuda, major_minor(torch), python_version.dotted, python_version.free_threaded, system)
    return apply_matching(settings, versions)


def apply(settings: Settings, override: Override) -> Settings:
    """Return the settings with an override's values. `build_environment` is appended to, and not replaced."""
    values = dict(override.values)
    values["build_environment"] = (*settings.build_environment, *values.get("build_environment", ()))
    return replace(settings, **values)


def _selects(override: Override, versions: BuildVersions) -> bool:
    for axis, choices in override.select:
        if not any(_choice_matches(axis, choice, versions) for choice in choices):
            return False
    return True


def _choice_matches(axis: str, choice: str, versions: BuildVersions) -> bool:
    choice = choice.lower()
    refusal = f"tool.cuwheel.overrides: select.{axis} cannot be {choice!r}"
    if axis == "os":
        if choice not in _SYSTEMS:
            raise InputError(f"{refusal}; {did_you_mean(choice, _SYSTEMS)}")
        target = Target.from_options(versions.system)
        return choice in (target.system, f"{target.system}-{target.machine}")
    version: str = getattr(versions, axis)
    if choice in _WORDS_FOR_ABSENT and axis != "python":
        return not version
    if axis == "cuda" and choice.startswith("cu"):  # such as cu126
        choice = major_minor(parse_cuda(choice))
    if prefix := _VERSION_PREFIX.fullmatch(choice):
        if prefix["free_threaded"] and not versions.free_threaded:
            return False
        choice = f"=={prefix['numbers']}.*"
    try:
        allowed = SpecifierSet(choice)
    except InvalidSpecifier:
        raise InputError(f"{refusal}; give a major, a minor, or a range, such as {_EXAMPLES[axis]}") from None
    return bool(version) and allowed.contains(version)
