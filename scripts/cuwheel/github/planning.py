"""actions/plan: the event chooses the section, and GitHub's API says which runners are there."""

import json
import os
from collections.abc import Mapping
from typing import Any

from cuwheel.cli.commands import execute
from cuwheel.errors import CuwheelError, InputError
from cuwheel.github.event import Event
from cuwheel.github.fleet import Fleet
from cuwheel.plan.spec import SECTIONS
from cuwheel.remote.github_api import Api
from cuwheel.results import Result, Status
from cuwheel.util import serialize
from cuwheel.util.text import boolean


def run(flags: Mapping[str, Any]) -> tuple[Result, dict[str, str]]:
    event = Event.of_this_run()
    section = flags["section"] or "pull-request" * event.is_pull_request
    if section not in ("", *SECTIONS):
        raise InputError(f"the input section cannot be {section!r}; the choices are {', '.join(SECTIONS)}")
    fork = event.is_from_fork and not boolean(flags.get("allow_forks", False), "the input allow-forks")
    fleet = Fleet(flags.get("runners_token", ""), event.in_organization)
    result, _ = execute({**flags, "section": section, "fork": fork, "absent": fleet.absent})
    if fleet.step:
        result.steps.append(fleet.step)
    outputs = dict.fromkeys(("build", "smoke", "last-run"), "")
    for name, jobs in serialize.dump(result.matrix).items() if result.matrix else ():
        outputs[name] = (
            json.dumps(jobs, separators=(",", ":")) if jobs["include"] else ""
        )  # GitHub fails on an empty one
    if flags.get("last_artifact") and not result.exit_code:
        outputs["last-run"] = _last_run(flags["last_artifact"], flags.get("token", ""), result)
    return result, outputs


def _last_run(artifact: str, token: str, result: Result) -> str:
    """The newest other run on this branch that left such an artifact. A fork can give its branch any name.

    If that cannot be asked, the plan fails: a sweep that went on would forget what broke a wheel, and when.
    """
    here = os.environ.get("GITHUB_HEAD_REF") or os.environ.get("GITHUB_REF_NAME")
    try:
        with result.step("history") as step:
            api = Api(token)
            runs = [
                run["id"]
                for one in api.pages(f"/repos/{api.repository}/actions/artifacts", "artifacts", name=artifact)
                if not one["expired"] and (run := one.get("workflow_run"))
                if run.get("head_branch") == here and run.get("head_repository_id") == run.get("repository_id")
                if str(run["id"]) != os.environ.get("GITHUB_RUN_ID")
            ]
            step.reason = f"from run {max(runs)}" if runs else f"no earlier run left the artifact {artifact}"
            step.status = step.status if runs else Status.SKIPPED
            return str(max(runs, default=""))
    except CuwheelError as error:
        result.error, result.exit_code = f"the last sweep cannot be found: {error}", error.exit_code
        return ""
