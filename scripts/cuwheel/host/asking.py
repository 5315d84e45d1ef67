"""Run a probe in a child process, outside any source tree, and collect what it said."""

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

_START = Path(__file__).parent / "probes" / "start.py"


@dataclass(frozen=True)
class Reply:
    outcome: process.ProcessResult
    events: list[dict[str, Any]]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The last value of each key. Tables add up."""
        facts: dict[str, Any] = {}
        for key, value in (pair for event in self.events for pair in event.items()):
            facts[key] = facts.get(key, {}) | value if isinstance(value, dict) else value
        return facts

    @property
    def death(self) -> str:
        """How Python ended, with its last output."""
        return f"Python {self.outcome.ending}\n{self.outcome.tail()}".strip()


@dataclass(frozen=True)
class Asker:
    cache: Cache
    python: str = sys.executable
    env: Mapping[str, str] | None = None
    isolated: bool = True  # ignore PYTHONPATH and the user's own site-packages

    def ask(self, probe: str, limit: float, more: Mapping[str, str] | None = None, **request: Any) -> Reply:
        with self.cache.scratch() as folder:
            (folder / "request").write_text(json.dumps({"limit": limit, **request}), "utf-8")
            (folder / "events").touch()
            command = [self.python, *["-I"] * self.isolated, "-B", "-u", str(_START), probe, "request", "events"]
            env = {**(os.environ if self.env is None else self.env), **(more or {})}
            outcome = process.run(command, env=env, cwd=folder, timeout=limit, thorough=True)
            lines = (folder / "events").read_text("utf-8").split("\n")[:-1]  # the last may be half written
        return Reply(outcome, [json.loads(line) for line in lines])
