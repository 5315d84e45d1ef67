"""Run a probe in a child process, outside any source tree, and collect what it reports.

A probe is one of the scripts in `probes/`, which inspect a Python or a GPU. It reports in events, each a JSON object.
Events are written as they happen, so the events before a crash or a hang are kept.
"""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cuwheel.storage.cache import Cache
from cuwheel.util import process

_START_SCRIPT = Path(__file__).parent / "probes" / "start.py"
_REQUEST_FILE = "request"
_EVENTS_FILE = "events"


@dataclass(frozen=True)
class ProbeReport:
    """The events that a probe emitted, and how its process ended."""

    process: process.ProcessResult
    events: list[dict[str, Any]]

    @cached_property
    def values(self) -> dict[str, Any]:
        """Return the last value that the events gave each key. Dictionaries are merged instead of replaced."""
        values: dict[str, Any] = {}
        for event in self.events:
            for key, value in event.items():
                if isinstance(value, dict):
                    values[key] = values.get(key, {}) | value
                else:
                    values[key] = value
        return values

    def describe_exit(self) -> str:
        """Return how Python ended, with its last output."""
        return f"Python {self.process.ending}\n{self.process.tail()}".strip()


@dataclass(frozen=True)
class ProbeRunner:
    """A Python to run probes in."""

    cache: Cache
    python: str = sys.executable
    variables: Mapping[str, str] | None = None  # its environment variables; by default, those of this process
    isolated: bool = True  # ignore PYTHONPATH and the user's own site-packages

    def run(
        self, probe: str, timeout: float, extra_variables: Mapping[str, str] | None = None, **arguments: Any
    ) -> ProbeReport:
        """Run the probe of this name with `arguments`, and kill it after `timeout` seconds."""
        command = [self.python]
        if self.isolated:
            command.append("-I")
        command += ["-B", "-u", str(_START_SCRIPT), probe, _REQUEST_FILE, _EVENTS_FILE]

        variables = self.variables
        if variables is None:
            variables = os.environ
        variables = {**variables, **(extra_variables or {})}

        with self.cache.scratch() as folder:
            (folder / _REQUEST_FILE).write_text(json.dumps({"limit": timeout, **arguments}), "utf-8")
            (folder / _EVENTS_FILE).touch()
            # `end_daemons` also ends what the probe started outside its process group.
            finished = process.run(command, env=variables, cwd=folder, timeout=timeout, end_daemons=True)
            lines = (folder / _EVENTS_FILE).read_text("utf-8").split("\n")
        complete_lines = lines[:-1]  # what follows the last newline may be half written
        return ProbeReport(finished, [json.loads(line) for line in complete_lines])
