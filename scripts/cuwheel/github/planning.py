"""Run actions/plan, which turns the matrix file (.github/cuwheel.yml) into a workflow's build and test jobs.

The event chooses which section of the file applies, and GitHub's API says which self-hosted runners are online. A sweep
is a scheduled workflow that checks wheels against their newest dependencies. Each sweep uploads its state as a workflow
artifact, and the next sweep downloads that state to tell what has changed.

The plan is the list of those jobs. A "section" is a part of the file that changes the matrix for pull requests or for
sweeps.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cuwheel.cli.arguments import Arguments, Invocation
from cuwheel.cli.dispatch import plan_options
from cuwheel.cli.execution import execute
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.config.option import options_of
from cuwheel.errors import CuwheelError, InputError
from cuwheel.github import called_workflow
from cuwheel.github.event import WorkflowEvent
from cuwheel.github.inputs import to_invocation
from cuwheel.github.release_failures import list_held_back, read_failures
from cuwheel.github.self_hosted import SelfHostedRunners
from cuwheel.plan import plan
from cuwheel.remote.github_api import GitHubApi
from cuwheel.results import Result
from cuwheel.util import serialize
from cuwheel.util.text import parse_boolean


def run_plan(inputs: Mapping[str, str]) -> tuple[Result, dict[str, str]]:
    """Return the plan, and the action's outputs.

    `build` and `smoke` are the JSON matrices of the build jobs and the test jobs. `last-run` is the id of the previous
    sweep's workflow run, and is looked up only if the input `last-artifact` names the artifact with its state.
    """
    invocation = to_invocation(Command.PLAN, inputs)
    event = WorkflowEvent.of_this_run()
    section = _choose_section(invocation.arguments.section, event)
    is_untrusted_fork = event.is_from_fork and not parse_boolean(
        inputs.get("allow_forks", False), "the input allow-forks"
    )
    options = plan_options(replace(invocation.arguments, section=section, fork=is_untrusted_fork))
    options = replace(options, token=inputs.get("token", ""))
    runners = SelfHostedRunners(inputs.get("runners_token", ""), event.may_be_in_organization)

    def plan_with_runners(invocation: Invocation, settings: Settings, result: Result) -> None:
        # The repository that holds this reusable workflow. If it has another owner, GitHub as a rule gives its jobs
        # none of the caller's own runners.
        workflow_repository = inputs.get("workflow_repository", "")
        flags = invocation.setting_flags
        run_options = options
        if inputs.get("failures"):  # the file that says which builds of a release have failed in earlier runs
            failures = read_failures(Path(inputs["failures"]))
            # A build is held back, and gets no job, once it has failed too often.
            run_options = replace(options, held_back=list_held_back(failures, release=options.missing_from))
        if called_workflow.has_another_owner(workflow_repository):
            # A runner that is offline today is just as far out of reach, so none is looked up.
            plan(invocation.operand, run_options, result, flags=flags)
            called_workflow.require_hosted_runners(workflow_repository, result)
        else:
            plan(invocation.operand, run_options, result, runners.why_unavailable, flags)

    # `execute` loads the settings, calls the function, and records any error in the result.
    result = execute(invocation, plan_with_runners).result
    if runners.lookup_step:
        result.steps.append(runners.lookup_step)
    outputs = {"build": "", "smoke": "", "last-run": ""}
    if result.matrix:
        for name, matrix in serialize.dump(result.matrix).items():
            jobs = [_with_group_in_runs_on(job) for job in matrix["include"]]
            if jobs:  # GitHub fails a job whose matrix is empty, so that output stays empty
                outputs[name] = json.dumps({"include": jobs}, separators=(",", ":"))
    if inputs.get("last_artifact") and result.exit_code == 0:
        outputs["last-run"] = find_last_run(inputs["last_artifact"], inputs.get("token", ""), result, run_name="sweep")
    return result, outputs


def _with_group_in_runs_on(job: dict[str, Any]) -> dict[str, Any]:
    """Return a job of the matrix with `runs_on` as a workflow's `runs-on` takes it, which is a mapping for a group."""
    if not job["runner_group"]:
        return job
    runs_on = {"group": job["runner_group"]}
    if job["runs_on"]:
        runs_on["labels"] = job["runs_on"]
    return job | {"runs_on": runs_on}


def _choose_section(section: str, event: WorkflowEvent) -> str:
    """Return the section that the input names, or else `pull-request` for a pull request."""
    if not section:
        return "pull-request" if event.is_pull_request else ""
    choices = options_of(Arguments)["section"].choices
    if section not in choices:
        raise InputError(f"the input section cannot be {section!r}; the choices are {', '.join(choices)}")
    return section


def find_last_run(artifact_name: str, token: str, result: Result, *, run_name: str = "run") -> str:
    """Return the id of the newest earlier workflow run that uploaded this artifact, or an empty string.

    The lookup is reported as the step `history`. If GitHub cannot be asked, the plan fails, because a sweep without its
    previous state would forget what broke a wheel, and when.
    """
    try:
        with result.step("history") as step:
            api = GitHubApi(token)
            artifacts = api.list_all(f"/repos/{api.repository}/actions/artifacts", "artifacts", name=artifact_name)
            runs = [artifact.get("workflow_run") for artifact in artifacts if not artifact["expired"]]
            run_ids = [run["id"] for run in runs if run and _is_other_run_of_this_branch(run)]
            if not run_ids:
                step.skip(f"no earlier run left the artifact {artifact_name}")
                return ""
            step.reason = f"from run {max(run_ids)}"
            return str(max(run_ids))
    except CuwheelError as error:
        result.error = f"the last {run_name} cannot be found: {error}"
        result.exit_code = error.exit_code
        return ""


def _is_other_run_of_this_branch(run: Mapping[str, Any]) -> bool:
    """Return whether `run`, a record from the API, is another workflow run on this branch of this repository.

    Runs from forks never count, because a fork can give its branch any name.
    """
    this_branch = os.environ.get("GITHUB_HEAD_REF") or os.environ.get("GITHUB_REF_NAME")
    is_from_fork = run.get("head_repository_id") != run.get("repository_id")
    is_this_run = str(run["id"]) == os.environ.get("GITHUB_RUN_ID")
    return run.get("head_branch") == this_branch and not is_from_fork and not is_this_run
