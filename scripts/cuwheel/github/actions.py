"""Run the Python step of a GitHub action: read its inputs, run its command, and hand the result to the runner.

An action is named after its command, except `setup-cuda`, `track` and the job actions of the module `jobs`. A sweep is
the scheduled check of wheels against their newest dependencies. `track` is the second step of the sweep action, and
updates a GitHub issue with what broke.
That step is separate because it needs a GitHub token, and the first step runs wheels' code, which must not see it.
The action `report` runs no code of a project or a wheel, so it may hold the token and update the issue itself.

The module `runner` talks to the program that runs the GitHub job: it sets the step's outputs and writes its summary.
The job actions each do all of one job of a workflow. They run in a "cell", which is one system, CUDA and Python of the
matrix. `smoke` is the command that installs and imports a wheel.
"""

import functools
import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cuwheel import render
from cuwheel.cli.arguments import Invocation
from cuwheel.cli.dispatch import run_index
from cuwheel.cli.execution import execute, load_settings
from cuwheel.cli.report_files import refuse_clashing_reports
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.github import annotations, cache_bound, jobs, prepared_job, runner, setup_cuda
from cuwheel.github.inputs import read_inputs, to_invocation
from cuwheel.github.jobs import JobAction, ReleaseAction
from cuwheel.render import json_report, markdown, sarif
from cuwheel.results import Result, Severity
from cuwheel.storage.files import atomic_write

_SETUP_CUDA = "setup-cuda"
_TRACK = "track"
_Outputs = dict[str, str]


def run_action(action: str) -> int:
    """Run an action, and return its step's exit code."""
    inputs = read_inputs()
    report_path = ""
    # The runner must not take a line that a build or a wheel prints, such as `::error::`, as a command.
    with runner.workflow_commands_stopped():
        try:
            if action in list(JobAction):
                inputs = jobs.add_command_inputs(JobAction(action), inputs)
            elif action in list(Command):
                _refuse_clashing_reports(Command(action), inputs)
            result, own_outputs = _run_command(action, inputs)
        except CuwheelError as error:
            result = Result(error=str(error), exit_code=error.exit_code)
            own_outputs = {}
        # A job action's earlier steps, such as restoring GitHub's cache, come first in the report.
        preparation = prepared_job.review(has_command_passed=not result.failed)
        result.steps[:0] = preparation.steps
        if action != _TRACK:
            # This prunes the cache of a self-hosted runner, if it has grown too large.
            cache_bound.keep_to_size(result, inputs)
            report_path = _save_reports(result, inputs)
        render.write(result, "text")
    if result.failed or action != ReleaseAction.DRY_RUN:  # the real run follows, and says it all again
        # Every job of a run would give the same notice about the cache.
        steps = [step for step in result.steps if step.name != prepared_job.CACHE_STEP]
        annotations.annotate(replace(result, steps=steps))
        runner.append_summary(markdown.render(result))
    if action == _SETUP_CUDA:
        runner.set_outputs(setup_cuda.export_toolkit(inputs, result))
    else:
        runner.set_outputs(common_outputs(result, report_path) | own_outputs | preparation.outputs)
    return result.exit_code


def common_outputs(result: Result, report_path: str) -> _Outputs:
    """Return every output that a result can give. Each action.yml declares only the outputs that apply."""
    wheel_paths = [os.path.abspath(wheel.path) for wheel in result.wheels if os.path.isfile(wheel.path)]
    severities = [finding.severity for wheel in result.wheels for finding in wheel.findings]
    # `cuwheel wrap` lets a wheel choose among CUDA major versions, such as 12 and 13, at run time. It does so by adding
    # wrapper libraries, and `wheel.wrapping` has a record of each.
    majors: set[int] = set()
    for wheel in result.wheels:
        for wrapping in wheel.wrapping or ():
            majors.update(wrapping.majors)
    problems = [problem for entry in result.sweep or () for problem in entry.problems]
    culprits = {problem.culprit for problem in problems if problem.culprit}  # dependency releases that broke a wheel
    gpus = result.runner.gpus if result.runner else ()  # `result.runner` describes the machine's driver and GPUs
    return {
        "ok": json.dumps(result.exit_code == 0),
        "report": report_path,
        "wheel": wheel_paths[0] if wheel_paths else "",
        "wheels": "\n".join(wheel_paths),
        "errors": str(severities.count(Severity.ERROR)),
        "warnings": str(severities.count(Severity.WARNING)),
        "majors": ", ".join(map(str, sorted(majors))),
        "gpu": gpus[0].arch if gpus else "",
        "culprits": "\n".join(sorted(culprits)),
        "cuda-version": result.toolkit.version if result.toolkit else "",
        "cuda-root": result.toolkit.root if result.toolkit else "",
        "folder": os.path.abspath(result.index.folder) if result.index else "",
    }


def _refuse_clashing_reports(command: Command, inputs: dict[str, str]) -> None:
    """Raise InputError if a report would replace another file of the run.

    The reports' paths are then taken out of `inputs`, since a report is saved after an error too.
    """
    invocation = to_invocation(command, inputs)
    try:
        settings = load_settings(invocation)
    except InputError:  # the command will report it
        settings = Settings()
    reports = {"report-file": inputs.get("report_file", ""), "sarif-file": inputs.get("sarif_file", "")}
    try:
        refuse_clashing_reports(invocation, settings, reports)
    except InputError:
        inputs.pop("report_file", None)
        inputs.pop("sarif_file", None)
        raise


def _run_command(action: str, inputs: Mapping[str, str]) -> tuple[Result, _Outputs]:
    """Return the action's result, and the outputs that only this action has."""
    if action == _SETUP_CUDA:
        return setup_cuda.install_toolkit(inputs), {}
    if action == _TRACK:
        return _track_saved_sweep(inputs)
    if action in (Command.PLAN, JobAction.PLAN):
        from cuwheel.github.planning import run_plan

        return run_plan(inputs)
    if action == Command.REPORT:
        return _run_report(inputs)
    if action == Command.INDEX:  # it runs no code of a wheel, so it may hold a token
        run_with_token = functools.partial(run_index, token=inputs.get("token", ""))
        return execute(to_invocation(Command.INDEX, inputs), run_with_token).result, {}
    if action in list(ReleaseAction):
        from cuwheel.github.release_jobs import run_release_action

        return run_release_action(ReleaseAction(action), inputs)
    if action == Command.PUBLISH:
        from cuwheel.github.publishing import run_publish_action

        return run_publish_action(inputs)
    if action == JobAction.STATUS:
        result, outputs = _run_report(inputs, combines_wheels=True)
        return result, outputs | jobs.status_outputs(inputs, result)
    if action == JobAction.BUILD:
        return jobs.run_build(inputs)
    if action == JobAction.TEST:
        return jobs.run_in_cell(Command.SMOKE, inputs), {}
    if action == JobAction.SWEEP:
        return jobs.run_in_cell(Command.SWEEP, inputs), {}
    return execute(to_invocation(Command(action), inputs)).result, {}


def _run_report(inputs: Mapping[str, str], *, combines_wheels: bool = False) -> tuple[Result, _Outputs]:
    """Run `cuwheel report` with GitHub's `needs` context, and update the tracking issue after a sweep.

    The command merges the JSON reports of a workflow's jobs. `needs` says how each of those jobs ended.
    """
    from cuwheel.merge import merge

    def merge_with_needs(invocation: Invocation, settings: Settings, result: Result) -> None:
        arguments = invocation.arguments
        # `operand` is the folder of the reports, and `state` is the file in which a sweep keeps its last results. The
        # flag `release` asks whether the built wheels can be published together.
        merge(Path(invocation.operand), result, arguments.state, arguments.release, inputs.get("needs", ""))
        if combines_wheels:
            jobs.combine_for_status(inputs, settings, result)

    # `execute` loads the settings and records errors. It calls its second argument instead of the usual command.
    result = execute(to_invocation(Command.REPORT, inputs), merge_with_needs).result
    return result, _update_tracking_issue(result, inputs)


def _track_saved_sweep(inputs: Mapping[str, str]) -> tuple[Result, _Outputs]:
    """Update the tracking issue from the JSON report that the sweep's step has saved."""
    from cuwheel.merge import read_report

    result = Result(sweep=read_report(Path(os.environ["CUWHEEL_ACTION_REPORT"])).sweep)
    outputs = _update_tracking_issue(result, inputs)
    result.sweep = None  # the first step has already reported it
    return result, outputs


def _update_tracking_issue(result: Result, inputs: Mapping[str, str]) -> _Outputs:
    """Record a sweep's problems in a GitHub issue, and return the output `issue`. Without a token, do nothing."""
    if not result.sweep or not inputs.get("token"):
        return {}
    from cuwheel.github import tracking

    return {"issue": tracking.track(result, inputs.get("name", "cuwheel"), inputs["token"])}


def _save_reports(result: Result, inputs: Mapping[str, str]) -> str:
    """Write SARIF if it is asked for, and the JSON report. Return the JSON's path, or record why there is none.

    The exit code of MachineError says that the runner's disk failed, and not the wheel.
    """
    try:
        json_path = inputs.get("report_file")
        if not json_path:
            folder = tempfile.mkdtemp(prefix="cuwheel-", dir=os.environ.get("RUNNER_TEMP"))
            json_path = os.path.join(folder, "report.json")
        if sarif_path := inputs.get("sarif_file"):
            _write(sarif_path, sarif.render(result))
        _write(json_path, json_report.render(result))
    except OSError as error:
        result.error = f"cannot write {error.filename}: {error.strerror}"
        result.exit_code = MachineError.exit_code
        return ""
    return os.path.abspath(json_path)


def _write(path: str, text: str) -> None:
    with atomic_write(Path(path)) as stream:
        stream.write(text.encode())
