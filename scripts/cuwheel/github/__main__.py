"""Run a command as an action. The launcher starts this for `--action COMMAND`."""

import json
import os
import sys
import tempfile

from cuwheel import cli, report
from cuwheel.cli.commands import execute
from cuwheel.github import runner, setup_cuda
from cuwheel.report import machine, markdown
from cuwheel.results import Result


def run(command: str) -> int:
    inputs = json.loads(os.environ.pop("CUWHEEL_ACTION_INPUTS", "{}"))
    given = {name.replace("-", "_"): str(value).strip() or None for name, value in inputs.items() if value is not None}
    flags = {**given, "command": command, "subjects": [given.get("project") or "."]}
    if command == "setup-cuda":
        flags = setup_cuda.flags(given)
    with runner.commands_stopped():
        result, _ = execute({**flags, "verbose": os.environ.get("RUNNER_DEBUG") == "1"})
        report.write(result, "text")
    runner.annotate(result)
    runner.append_summary(markdown.render(result))
    runner.set_outputs(setup_cuda.conclude(given, result) if command == "setup-cuda" else _outputs(result))
    return result.exit_code


def _outputs(result: Result) -> dict[str, str]:
    descriptor, path = tempfile.mkstemp(".json", "cuwheel-", os.environ.get("RUNNER_TEMP"))
    with open(descriptor, "w", encoding="utf-8") as stream:
        stream.write(machine.as_json(result))
    return {
        "ok": json.dumps(result.exit_code == 0),
        "report": path,
        "wheel": next((os.path.abspath(wheel.path) for wheel in result.wheels if os.path.isfile(wheel.path)), ""),
        "wheels": "\n".join(os.path.abspath(wheel.path) for wheel in result.wheels if os.path.isfile(wheel.path)),
        "cuda-version": result.toolkit.version if result.toolkit else "",
        "cuda-root": result.toolkit.root if result.toolkit else "",
    }


if __name__ == "__main__":
    sys.exit(cli.guarded(lambda: run(sys.argv[1])))
