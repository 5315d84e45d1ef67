"""The kinds of value that an option can have, and how each is parsed from what a user typed.

A value arrives as text from a flag, a variable or a GitHub action's input, as a list of texts from a repeated flag,
or as any TOML value from pyproject.toml. Each parser takes `where`, which names the place in an error message.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cuwheel.catalog.versions import PythonVersion
from cuwheel.config.choices import ToolkitSource
from cuwheel.errors import InputError
from cuwheel.util.enums import StrEnum
from cuwheel.util.sizes import parse_size
from cuwheel.util.text import did_you_mean, parse_boolean

_VARIABLE_NAME = re.compile(r"[A-Za-z_][\w.-]*=")


@dataclass(frozen=True)
class OptionKind:
    """A type of option: how its value is parsed, and what shape its flag has."""

    parse: Callable[[Any, str], Any]  # takes the value, and where it is from
    default: Any = ""  # used if the option gives no default
    is_switch: bool = False  # its flag takes no value
    is_list: bool = False  # its flag may be repeated
    accumulates: bool = False  # values from pyproject.toml, variables and flags are concatenated
    input_hint: str = ""  # how to write it as an action's input, which is always one text


def parse_text(value: Any, where: str) -> str:
    """Return a string or a whole number as text, without the spaces around it."""
    if isinstance(value, bool) or not isinstance(value, str | int) or "\0" in str(value):
        raise InputError(f"{where} must be text, not {value!r}")
    return str(value).strip()


def parse_texts(value: Any, where: str) -> list[str]:
    """Return each item of a list as text. A single value counts as a list of one."""
    if isinstance(value, list):
        return [parse_text(item, where) for item in value]
    return [parse_text(value, where)]


def _parse_list(separator: str, value: Any, where: str) -> tuple[str, ...]:
    """Split each text at the regular expression `separator`, and drop the empty pieces."""
    items = []
    for text in parse_texts(value, where):
        items += [item.strip() for item in re.split(separator, text)]
    return tuple(filter(None, items))


def _parse_requirements(value: Any, where: str) -> tuple[str, ...]:
    """Return one requirement for each line, and refuse a line that is none."""
    lines = _parse_list(r"[\r\n]", value, where)
    if not lines:
        return ()
    from packaging.requirements import InvalidRequirement, Requirement  # slow to import

    for line in lines:
        try:
            is_requirement = not Requirement(line).name.endswith(".whl")
        except InvalidRequirement:
            is_requirement = False
        if not is_requirement:
            raise InputError(
                f"{where}: {line!r} is not a requirement; give one at a time, such as torch==2.9.1,"
                " and for a wheel on disk its name, with its folder as --find-links"
            )
    return lines


def _parse_pythons(value: Any, where: str) -> tuple[str, ...]:
    """Split a list of versions and paths. A path may hold spaces, so a space splits only in front of a version."""
    pythons = []
    for item in _parse_list(r"[\r\n,;]", value, where):
        first_word, *later_words = re.findall(r"\s*\S+", item)  # each with the spaces before it
        pythons.append(first_word)
        for word in later_words:
            if PythonVersion.parse(word):
                pythons.append(word.strip())
            else:
                pythons[-1] += word
    return tuple(pythons)


def _parse_variables(value: Any, where: str) -> tuple[str, ...]:
    """Return KEY=VALUE for each entry of a table, each item of a list, or each line of a text."""
    entries = []
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, bool):  # scripts compare with 1, ON, TRUE or true, and only the user knows which
                raise InputError(f'{where}.{key} must be the text that the build expects, such as "1" or "TRUE"')
        for key, item in value.items():
            entries.append(key + "=" + parse_text(item, f"{where}.{key}"))
    else:
        for text in parse_texts(value, where):
            entries += [line.strip() for line in text.splitlines() if line.strip()]
    for entry in entries:
        if not _VARIABLE_NAME.match(entry):
            raise InputError(f"{where}: write each variable as KEY=VALUE, with no space around the =, not {entry!r}")
    return tuple(entries)


def _parse_shell_commands(value: Any, where: str) -> str:
    """Join a list of commands into one, which stops at the first that fails."""
    return " && ".join(parse_texts(value, where)).replace("\r\n", "\n")


def _parse_toolkit_sources(value: Any, where: str) -> str:
    """Return `auto` or the names of sources, in lower case and joined by commas."""
    # A source is a place that a CUDA toolkit can come from, such as NVIDIA's server or conda.
    known = ["auto", *ToolkitSource]
    names = WORDS.parse(value, where)
    for name in names:
        if name.lower() not in known:
            raise InputError(f"{where} cannot be {name!r}; {did_you_mean(name, known)}")
    return ",".join(names).lower() or "auto"


def _parse_count(value: Any, where: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", str(value).strip()):
        raise InputError(f"{where} must be a whole number from 1 on, not {value!r}")
    return int(value)


def _parse_seconds(value: Any, where: str, least: int = 0) -> int:
    if not re.fullmatch(r"[0-9]{1,7}", str(value).strip()) or int(value) < least:
        raise InputError(f"{where} must be a whole number of seconds, not {value!r}")
    return int(value)


def _parse_size(value: Any, where: str) -> str:
    """Return a size such as 20G as it was typed, once it is known to be one."""
    text = parse_text(value, where)
    parse_size(text, where)
    return text


def one_of(choices: type[StrEnum]) -> OptionKind:
    """Return the kind of an option that is a member of this enum, in any letter case."""

    def parse(value: Any, where: str) -> StrEnum:
        text = parse_text(value, where)
        if text.lower() not in list(choices):
            raise InputError(f"{where} cannot be {text!r}; {did_you_mean(text, list(choices))}")
        return choices(text.lower())

    return OptionKind(parse)


TEXT = OptionKind(parse_text)
SWITCH = OptionKind(parse_boolean, default=False, is_switch=True, input_hint="Give true or false.")
COUNT = OptionKind(_parse_count, default=0)
SECONDS = OptionKind(_parse_seconds)
TIMEOUT = OptionKind(functools.partial(_parse_seconds, least=1))
SIZE = OptionKind(_parse_size)
SHELL_COMMANDS = OptionKind(_parse_shell_commands)
TOOLKIT_SOURCES = OptionKind(_parse_toolkit_sources)
WORDS = OptionKind(functools.partial(_parse_list, r"[\s,;]"), default=(), is_list=True)
PYTHONS = OptionKind(_parse_pythons, default=(), is_list=True)
# For paths, patterns and requirements, which may hold spaces and commas.
LINES = OptionKind(
    functools.partial(_parse_list, r"[\r\n]"), default=(), is_list=True, input_hint="Give one on each line."
)
REQUIREMENTS = OptionKind(_parse_requirements, default=(), is_list=True, input_hint=LINES.input_hint)
VARIABLES = OptionKind(_parse_variables, default=(), is_list=True, accumulates=True, input_hint=LINES.input_hint)
