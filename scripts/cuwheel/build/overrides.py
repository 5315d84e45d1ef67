"""Apply the `[[tool.cuwheel.overrides]]` whose selectors match a build."""

import re
from dataclasses import dataclass, replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cuwheel.config import Override, Settings
from cuwheel.errors import InputError
from cuwheel.util.text import suggestion
from cuwheel.wheel.target import Target

_SYSTEMS = ["linux", "linux-x86_64", "linux-aarch64", "windows"]
_ABSENT = ("none", "cpu")  # these select a build without CUDA, or without torch
_EXAMPLES = {"cuda": "12, 12.8 or >=12.8", "torch": "2.9 or >=2.8,<2.11", "python": "3.12, 3.13t or >=3.12"}
_PLAIN_VERSION = re.compile(r"(?P<number>[0-9]{1,2}(\.[0-9]+)?)(\.[*x])?(?P<free_threaded>t?)")


@dataclass(frozen=True)
class Combination:
    """What an override can select by, besides this machine's system. An absent CUDA or torch is empty."""

    cuda: str
    torch: str
    python: str
    free_threaded: bool = False


def validate(settings: Settings) -> None:
    """Refuse a selector that cannot be read, also one that this build would not reach."""
    for override in settings.overrides:
        for axis, choices in override.select:
            for choice in choices:
                _choice_matches(axis, choice, Combination("13.0", "2.9", "3.12"))


def applied(settings: Settings, combination: Combination) -> Settings:
    """Return the settings for one build. A later override wins over an earlier one."""
    for override in settings.overrides:
        if _selects(override, combination):
            settings = with_override(settings, override)
    return replace(settings, overrides=())


def with_override(settings: Settings, override: Override) -> Settings:
    """Return the settings with an override's values. Its variables are added to the others, and replace no table."""
    values = dict(override.values)
    values["build_environment"] = (*settings.build_environment, *values.get("build_environment", ()))
    return replace(settings, **values)


def _selects(override: Override, combination: Combination) -> bool:
    for axis, choices in override.select:
        if not any(_choice_matches(axis, choice, combination) for choice in choices):
            return False
    return True


def _choice_matches(axis: str, choice: str, combination: Combination) -> bool:
    where = f"tool.cuwheel.overrides: select.{axis}"
    choice = choice.lower()
    if axis == "os":
        if choice not in _SYSTEMS:
            raise InputError(f"{where} cannot be {choice!r}; {suggestion(choice, _SYSTEMS)}")
        target = Target.chosen()
        return choice in (target.system, f"{target.system}-{target.machine}")
    version: str = getattr(combination, axis)
    if choice in _ABSENT and axis != "python":
        return not version
    if plain := _PLAIN_VERSION.fullmatch(choice):
        if plain["free_threaded"] and not combination.free_threaded:
            return False
        choice = f"=={plain['number']}.*"
    try:
        allowed = SpecifierSet(choice)
    except InvalidSpecifier:
        raise InputError(
            f"{where} cannot be {choice!r}; give a major, a minor, or a range, such as {_EXAMPLES[axis]}"
        ) from None
    return bool(version) and allowed.contains(version)
