"""Run a probe: `start.py NAME REQUEST EVENTS`."""

from __future__ import annotations

import faulthandler
import importlib
import importlib.util
import json
import os
import sys
from typing import Any


def main() -> None:
    """The probes are imported under a name of their own, so that they hide no module of the environment."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = importlib.util.spec_from_file_location("_cuwheel_probes", os.path.join(here, "__init__.py"))
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    name, request_path, events_path = sys.argv[1:]
    del sys.argv[1:]
    with open(request_path, encoding="utf-8") as stream:
        request = json.load(stream)
    brief: dict[str, Any] = {"c_stack": False} if sys.version_info >= (3, 14) else {}  # it would bury the last output
    faulthandler.enable(**brief)
    faulthandler.dump_traceback_later(max(request.pop("limit") - 0.5, 0.1))  # shows where a hang is
    with open(events_path, "a", encoding="utf-8", buffering=1) as events:

        def emit(**event: Any) -> None:
            events.write(json.dumps(event) + "\n")

        importlib.import_module(f"{spec.name}.{name}").run(emit, **request)
        emit(done=True)


if __name__ == "__main__":
    main()
