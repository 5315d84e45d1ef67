"""An action's inputs as the flags of its command."""

import json
import os
import re
from typing import Any

from cuwheel.cli.arguments import COMMANDS, defaults, is_switch
from cuwheel.errors import InputError
from cuwheel.util.text import boolean

# The input that gives each command its argument, where that is not `wheels`.
SUBJECTS = {"ship": "project", "build": "project", "plan": "file", "report": "reports"}
# `python` is the interpreter that runs an action, so the flag of that name has another.
RENAMED = {"environment": "python"}


def read() -> dict[str, str]:
    """Those that are not empty. They leave the environment, so that no build sees them."""
    inputs = json.loads(os.environ.pop("CUWHEEL_ACTION_INPUTS", "{}"))
    texts = {name.lower().replace("-", "_"): str(value).strip() for name, value in inputs.items() if value is not None}
    return {RENAMED.get(name, name): text for name, text in texts.items() if text and name != "python"}


def flags(command: str, inputs: dict[str, str]) -> dict[str, Any]:
    given = {
        name: boolean(text, f"the input {name.replace('_', '-')}") if is_switch(name) else text
        for name, text in inputs.items()
    }
    name = SUBJECTS.get(command, "wheels")
    subjects = [line.strip() for line in inputs.get(name, "." * (name == "project")).splitlines() if line.strip()]
    if name == "wheels":
        subjects = [word for line in subjects for word in _requirements(line)]
    if not subjects and not COMMANDS[command][1].startswith("["):
        raise InputError(f"the input {name} is required")
    verbose = os.environ.get("RUNNER_DEBUG") == "1"
    subject = {"subjects": subjects, "subject": next(iter(subjects), "")}
    return {**defaults(command), **given, "command": command, "verbose": verbose, **subject}


def _requirements(line: str) -> list[str]:
    """A dispatch form has one line for a list. A comma before a name parts it; `a>=1,<2` and `a[x,y]` stay whole."""
    return [line] if os.path.exists(line) else re.split(r",\s*(?=[A-Za-z])(?![^\[]*\])", line)
