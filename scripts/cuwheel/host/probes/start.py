"""Run one of the probes in this folder: `python start.py PROBE REQUEST_FILE EVENTS_FILE`.

The request is a JSON object: `limit`, the seconds after which this process will be killed, and the arguments of the
probe's `run`. Each event that the probe emits is appended to the events file as a line of JSON. The last is `done`.

A probe is a module that inspects the Python or the GPU under test, and reports in "events" by calling `emit`.
"""

from __future__ import annotations

import faulthandler
import importlib
import importlib.util
import json
import os
import sys
from types import ModuleType
from typing import Any

_PACKAGE_NAME = "_cuwheel_probes"


def main() -> None:
    """Run the probe that the command line names."""
    probe_name, request_path, events_path = sys.argv[1:]
    del sys.argv[1:]  # the package under test may look at them
    with open(request_path, encoding="utf-8") as stream:
        request = json.load(stream)
    _enable_tracebacks(time_limit=request.pop("limit"))

    with open(events_path, "a", encoding="utf-8", buffering=1) as events:  # each line is written at once

        def emit(**event: Any) -> None:
            events.write(json.dumps(event) + "\n")

        _import_probe(probe_name).run(emit, **request)
        emit(done=True)


def _import_probe(name: str) -> ModuleType:
    """Import a probe under a private package name, so that no file here hides a module of the environment."""
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    spec = importlib.util.spec_from_file_location(_PACKAGE_NAME, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[_PACKAGE_NAME] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{_PACKAGE_NAME}.{name}")


def _enable_tracebacks(time_limit: float) -> None:
    """Have Python print where it is at a crash, and just before the time limit, which shows where a hang is."""
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        options["c_stack"] = False  # the C stack would push the last output out of view
    faulthandler.enable(**options)
    faulthandler.dump_traceback_later(max(time_limit - 0.5, 0.1))


if __name__ == "__main__":
    main()
