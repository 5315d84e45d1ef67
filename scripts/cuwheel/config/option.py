"""Describe an option: one row of the tables in settings.py and cli/arguments.py.

A table is a dataclass whose fields are made by `option`. An option's flag, variable, key in pyproject.toml, action
input and row in the manual are all made from that one description.
"""

import dataclasses
import functools
import keyword
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from cuwheel.config.choices import Command
from cuwheel.config.kinds import OptionKind


@dataclass(frozen=True)
class Section:
    """A group of options, which --help and the manual list under one title."""

    title: str
    commands: Collection[Command]  # the commands that take its options, unless an option lists others


@dataclass(frozen=True)
class Option:
    """All that is known of one option."""

    section: Section
    kind: OptionKind | None  # parses its value; None for a list of tables, which only pyproject.toml can hold
    help: str  # a phrase, with `backticks` around what is typed
    default: Any
    commands: Collection[Command]  # the commands that take it as a flag
    name: str = ""  # the name of its field, such as fail_on; `options_of` fills this in
    metavar: str | tuple[str, ...] = ""  # several for a flag that takes several values
    alias: str = ""  # another spelling of its flag, such as -o
    choices: tuple[str, ...] = ()  # for argparse to check; a setting has the kind `one_of` instead
    default_text: str = ""  # the default in words, if the value does not say it
    manual: str = ""  # the page of docs/ that says more
    is_path: bool = False  # in pyproject.toml, it is relative to that file
    may_be_path: bool = False  # it is a name, or else a path, which is known by its slash
    is_address: bool = False  # it may be a URL, with a password in it
    is_destination: bool = False  # a path that cuwheel writes to, which a downloaded sdist may not choose
    is_per_run: bool = False  # all the builds of a run share it, so [[tool.cuwheel.overrides]] cannot set it

    @property
    def key(self) -> str:
        """Return its name in pyproject.toml and among an action's inputs, such as `fail-on`."""
        return self.name.removesuffix("_").replace("_", "-")

    @property
    def flag(self) -> str:
        """Return its flag, such as `--fail-on`."""
        return f"--{self.key}"

    @property
    def variable(self) -> str:
        """Return its environment variable, such as `CUWHEEL_FAIL_ON`."""
        return f"CUWHEEL_{self.name.removesuffix('_').upper()}"

    @property
    def described_default(self) -> str:
        """Return the default for a reader, or an empty string if there is nothing to say."""
        if self.default_text:
            return self.default_text
        if self.default:
            return f"`{self.default}`"
        return ""


def option(section: Section, kind: OptionKind | None, help: str, **details: Any) -> Any:
    """Return a dataclass field that describes an option. `details` are further fields of `Option`."""
    details.setdefault("commands", section.commands)
    if kind is not None:
        details.setdefault("default", kind.default)
    description = Option(section, kind, help, **details)
    return dataclasses.field(default=description.default, metadata={"option": description})


def field_name(key: str) -> str:
    """Return the name of the field for a key or an input: `fail_on` for `fail-on`, and `with_` for Python's `with`."""
    name = key.lower().replace("-", "_")
    if keyword.iskeyword(name):
        return f"{name}_"
    return name


@functools.cache
def options_of(table: Any) -> dict[str, Option]:
    """Return the options of a dataclass that was made with `option`, by the names of their fields."""
    return {
        field.name: dataclasses.replace(field.metadata["option"], name=field.name)
        for field in dataclasses.fields(table)
    }
