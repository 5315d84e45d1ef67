"""Run a command as an action. scripts/action.py starts this, through the launcher."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cuwheel import cli, render
from cuwheel.cli.commands import execute
from cuwheel.errors import CuwheelError, MachineError
from cuwheel.github import inputs, runner, setup_cuda
from cuwheel.render import machine, markdown
from cuwheel.results import Result, Severity
from cuwheel.storage.files import atomic_write


def run(action: str) -> int:
    given = inputs.read()
    with runner.commands_stopped():
        try:
            result, outputs = _act(action, given)
        except CuwheelError as error:
            result, outputs = Result(error=str(error), exit_code=error.exit_code), {}
        saved = _save(result, given) if action != "track" else ""
        render.write(result, "text")
    runner.annotate(result)
    runner.append_summary(markdown.render(result))
    if action == "setup-cuda":
        runner.set_outputs(setup_cuda.conclude(given, result))
    else:
        runner.set_outputs(outputs_of(result, saved) | outputs)
    return result.exit_code


def _act(action: str, given: dict[str, str]) -> tuple[Result, dict[str, str]]:
    """The result, and the outputs that only this action has."""
    if action == "setup-cuda":
        return execute(setup_cuda.flags(given))[0], {}
    if action == "track":
        from cuwheel.merge import read

        result = Result(sweep=read(Path(os.environ["CUWHEEL_ACTION_REPORT"])).sweep)
        outputs, result.sweep = _track(result, given), None  # the step before has shown it
        return result, outputs
    flags = inputs.flags(action, given)
    if action == "plan":
        from cuwheel.github import planning

        return planning.run(flags)
    result = execute(flags)[0]
    return result, _track(result, flags) if action == "report" else {}


def _track(result: Result, given: Mapping[str, Any]) -> dict[str, str]:
    if not (result.sweep and given.get("token")):
        return {}
    from cuwheel.github import tracking

    return {"issue": tracking.track(result, given.get("name", "cuwheel"), given["token"])}


def _save(result: Result, given: Mapping[str, str]) -> str:
    """Write the JSON report, and SARIF if it is asked for. Returns the report's path."""
    try:
        path = given.get("report_file") or Path(
            tempfile.mkdtemp("", "cuwheel-", os.environ.get("RUNNER_TEMP")), "report.json"
        )
        for name, as_text in ((given.get("sarif_file"), machine.as_sarif), (path, machine.as_json)):
            if name:
                with atomic_write(Path(name)) as stream:
                    stream.write(as_text(result).encode())
    except OSError as error:
        result.error, result.exit_code = f"cannot write {error.filename}: {error.strerror}", MachineError.exit_code
        return ""
    return os.path.abspath(path)


def outputs_of(result: Result, report_path: str) -> dict[str, str]:
    """Each action declares those that apply to it."""
    wheels = [os.path.abspath(wheel.path) for wheel in result.wheels if os.path.isfile(wheel.path)]
    severities = [finding.severity for wheel in result.wheels for finding in wheel.findings]
    majors = {major for wheel in result.wheels for one in wheel.wrapping or () for major in one.majors}
    culprits = {problem.culprit for entry in result.sweep or () for problem in entry.problems} - {""}
    return {
        "ok": json.dumps(result.exit_code == 0),
        "report": report_path,
        "wheel": next(iter(wheels), ""),
        "wheels": "\n".join(wheels),
        "errors": str(severities.count(Severity.ERROR)),
        "warnings": str(severities.count(Severity.WARNING)),
        "majors": ", ".join(map(str, sorted(majors))),
        "gpu": next((gpu.arch for gpu in (result.runner.gpus if result.runner else ())), ""),
        "culprits": "\n".join(sorted(culprits)),
        "cuda-version": result.toolkit.version if result.toolkit else "",
        "cuda-root": result.toolkit.root if result.toolkit else "",
    }


if __name__ == "__main__":
    sys.exit(cli.guarded(lambda: run(sys.argv[1])))
