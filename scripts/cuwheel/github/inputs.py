"""Turn an action's inputs into a call of its command. An input has the name of the flag that it stands for.

An `Invocation` is such a call: a command, its flags and its "operands", which are its positional arguments.
"""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from cuwheel.cli.arguments import Invocation, flags_of
from cuwheel.config.choices import Command
from cuwheel.config.option import field_name
from cuwheel.errors import InputError
from cuwheel.util.text import parse_boolean

# The input that gives a command its operands, where that is not `wheels`.
OPERAND_INPUTS = {Command.SHIP: "project", Command.BUILD: "project", Command.PLAN: "file", Command.REPORT: "reports"}
# The input `python` is the interpreter that runs the action, so the flag --python is the input `environment`.
RENAMED_INPUTS = {"environment": "python"}
# A comma before a name, and outside brackets. So `a>=1,<2` and `a[x,y]` stay whole.
_BETWEEN_REQUIREMENTS = re.compile(r",\s*(?=[A-Za-z])(?![^\[]*\])")


def read_inputs() -> dict[str, str]:
    """Return the inputs that are not empty, under names such as `fail_on`.

    They are taken out of the environment, so that no build sees them.
    """
    inputs = {}
    for key, value in json.loads(os.environ.pop("CUWHEEL_ACTION_INPUTS", "{}")).items():
        name = field_name(key)
        if name != "python" and value is not None and str(value).strip():
            inputs[RENAMED_INPUTS.get(name, name)] = str(value).strip()
    return inputs


def to_invocation(command: Command, inputs: Mapping[str, str]) -> Invocation:
    """Return the call of a command that an action's inputs stand for."""
    flags = to_flags(command, inputs)
    return Invocation.from_flags(command, _operands(command, inputs), flags)


def to_flags(command: Command, inputs: Mapping[str, str]) -> dict[str, Any]:
    """Return the inputs as the values of flags. A job that is re-run with debug logging gets --verbose."""
    flags: dict[str, Any] = dict(inputs)
    for option in flags_of(command):
        if option.name in inputs and option.kind and option.kind.is_switch:
            flags[option.name] = parse_boolean(inputs[option.name], f"the input {option.key}")
    flags["verbose"] = os.environ.get("RUNNER_DEBUG") == "1"
    return flags


def _operands(command: Command, inputs: Mapping[str, str]) -> list[str]:
    """Return the command's operands (its positional arguments). The input lists one on each line."""
    name = OPERAND_INPUTS.get(command, "wheels")
    lines = [line.strip() for line in inputs.get(name, "").splitlines() if line.strip()]
    if not lines and name == "project":
        return ["."]
    if not lines and command not in (Command.PLAN, Command.INDEX):  # plan has a default file, and index may only yank
        raise InputError(f"the input {name} is required")
    if name == "wheels":
        return [wheel for line in lines for wheel in _split_requirements(line)]
    return lines


def _split_requirements(line: str) -> list[str]:
    """Split a line at its commas unless it is a path. GitHub's form for a manual run has only one-line fields."""
    if os.path.exists(line):
        return [line]
    return _BETWEEN_REQUIREMENTS.split(line)
