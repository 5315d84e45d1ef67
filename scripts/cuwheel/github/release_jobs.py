"""Run the actions that only a release workflow has. None runs code of a project or a wheel, so each may hold a token.

    jobs/release    finds the release that the run is for, before the plan is made
    jobs/publish    uploads the wheels that passed
    jobs/index      lists them in the index on GitHub Pages
    jobs/issue      records the builds that failed, and keeps an issue open while one does

A run for a tag makes that tag's release. Any other run *completes* a release: it builds what the matrix has and the
release lacks. The state says which builds have failed before. The actions' own steps download the artifacts that pass
between jobs into the runner's temporary folder, and name the same folders as this module.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from cuwheel.analysis.job_reports import PLAN_FILE, JobReports, read_report
from cuwheel.cli.arguments import Invocation
from cuwheel.cli.execution import execute
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.errors import InputError
from cuwheel.github import release_failures, release_issue
from cuwheel.github.event import WorkflowEvent, tag_of_this_run
from cuwheel.github.jobs import ReleaseAction
from cuwheel.github.pages import has_wheels_from_publish, update_index
from cuwheel.github.planning import find_last_run
from cuwheel.github.publishing import run_publish_action
from cuwheel.github.release_failures import Failure
from cuwheel.remote.github_api import AccessDeniedError, GitHubApi
from cuwheel.remote.github_releases import GitHubReleases, Release, require_tag_name
from cuwheel.results import Result, Step
from cuwheel.wheel.name import parse_name

_Outputs = dict[str, str]
_WHEELS_FOLDER = "cuwheel-wheels"
_REPORTS_FOLDER = "cuwheel-reports"
_STATE_FILE = "cuwheel-state/failures.json"
_PUBLISH_JOB = "publish"
_HARMLESS_JOB_RESULTS = ("success", "skipped")  # GitHub's words


def run_release_action(action: ReleaseAction, inputs: Mapping[str, str]) -> tuple[Result, _Outputs]:
    """Run one of the actions, and return its result and its own outputs."""
    _require(inputs, "token")
    if action in (ReleaseAction.DRY_RUN, ReleaseAction.PUBLISH):
        return _publish(inputs, dry_run=action == ReleaseAction.DRY_RUN)
    outputs: _Outputs = {}

    def run(invocation: Invocation, settings: Settings, result: Result) -> None:
        if action == ReleaseAction.RELEASE:
            outputs.update(_find_release(inputs, result))
        elif action == ReleaseAction.INDEX:
            outputs.update(_index(inputs, result))
        else:
            _keep_issue(inputs, result, outputs)

    # `execute` shows the progress and records any error. The command that it is told of is not run.
    return execute(Invocation.from_flags(Command.PUBLISH, [], {}), run).result, outputs


def _find_release(inputs: Mapping[str, str], result: Result) -> _Outputs:
    """Return the tag to build, which is empty if there is nothing to do, and the page of its release if it has one."""
    github = GitHubReleases(token=inputs["token"])
    with result.step("release") as step:
        if tag := tag_of_this_run():
            if inputs.get("tag", tag) != tag:
                raise InputError(f"this run is for the tag {tag}; start it from a branch to complete another release")
            release = github.find_published(tag)
            step.reason = f"{tag} has a release already" if release else f"{tag} has no release yet"
            if release:
                _require_changeable(release, github)
            return {"tag": tag, "url": release.url if release else ""}
        release = _find_release_to_complete(inputs.get("tag", ""), github, step)
    if release is None:
        return {}
    last_run = find_last_run(f"{inputs.get('name', '')}-failures", inputs["token"], result)
    outputs = {"tag": release.tag, "url": release.url, "last-run": last_run}
    if last_run and WorkflowEvent.of_this_run().name == "schedule":  # a run that someone has started tries every build
        outputs["failures"] = str(_temporary(_STATE_FILE))
    return outputs


def _require_changeable(release: Release, github: GitHubReleases) -> None:
    """Raise before any build if a tag's release was made immutable before it got its wheels."""
    if release.is_immutable and not has_wheels_from_publish(github, release.tag):
        raise InputError(
            f"the release {release.tag} is published and immutable, so it can get no wheels. Push a new tag, and let"
            " this workflow make its release, or save the release as a draft"
        )


def _find_release_to_complete(tag: str, github: GitHubReleases, step: Step) -> Release | None:
    """Return the release of a tag, or without one the latest. Skip the step if there is none that can be completed."""
    if tag:
        require_tag_name(tag)
        release = github.find_published(tag)
        if release is None:
            raise InputError(f"{tag} has no published release; to make one, start the workflow from that tag")
    else:
        release = github.find_latest()
    if release is None:
        step.skip("there is no release yet")
    elif release.is_immutable:
        step.skip(f"the release {release.tag} is immutable, so only a new release can bring new wheels")
    elif not tag and not has_wheels_from_publish(github, release.tag):
        step.skip(f"cuwheel did not publish {release.tag}; to add wheels to it, start the workflow with that tag")
    else:
        step.reason = f"completing {release.tag}"
        return release
    return None


def _publish(inputs: Mapping[str, str], *, dry_run: bool) -> tuple[Result, _Outputs]:
    """Run `publish` on all the run's wheels. A dry run comes first, and names the wheels to attest."""
    _require(inputs, "tag")
    command_inputs = {
        "token": inputs["token"],
        "tag": inputs["tag"],
        # Each build has a subfolder, so that two wheels of one name are noticed.
        "wheels": "\n".join(map(str, sorted(_temporary(_WHEELS_FOLDER).rglob("*.whl")))),
        "reports": str(_temporary(_REPORTS_FOLDER)),
        "skip_failed": json.dumps(not tag_of_this_run()),
        "dry_run": json.dumps(dry_run),
    }
    if not command_inputs["wheels"]:
        raise InputError("no build of this run has left a wheel")
    result, outputs = run_publish_action(command_inputs)
    names = [parse_name(os.path.basename(path)) for path in outputs.get("wheels", "").splitlines()]
    is_for_pypi = any(name.version.local is None for name in names)  # PyPI takes no local version
    return result, outputs | {"has-unlabelled": json.dumps(is_for_pypi)}


def _index(inputs: Mapping[str, str], result: Result) -> _Outputs:
    _require(inputs, "tag", "branch", "folder")
    wheels = _temporary(_WHEELS_FOLDER)
    reports = _temporary(_REPORTS_FOLDER)
    return {"url": update_index(inputs, result, wheels_folder=wheels, reports_folder=reports)}


def _keep_issue(inputs: Mapping[str, str], result: Result, outputs: _Outputs) -> None:
    """Write the new state and update the issue. Add `state` and `issue` to the outputs."""
    job_results, tag, release_url = _read_needs(inputs.get("needs", ""))
    failed_jobs = [job for job, outcome in job_results.items() if outcome not in _HARMLESS_JOB_RESULTS]
    problems = [f"The job {job} ended in {job_results[job]}." for job in failed_jobs]
    failures: list[Failure] = []

    plan_file = _temporary(_REPORTS_FOLDER) / PLAN_FILE
    if "plan" in failed_jobs:  # the last state stays in force
        if plan_file.exists():
            problems.append(read_report(plan_file).error or "")
    elif tag:
        failures = _record_failures(job_results, release_url, result)
        outputs["state"] = str(_temporary(_STATE_FILE))  # it is uploaded even if the issue cannot be reached
    if failures:  # these say more than the jobs that failed with them
        problems = [f"The job index ended in {job_results['index']}."] if "index" in failed_jobs else []

    with result.step("issue") as step:
        api = GitHubApi(inputs["token"])
        try:
            update = release_issue.update_issue(
                api, name=inputs.get("name", ""), tag=tag, failures=failures, problems=list(filter(None, problems))
            )
        except AccessDeniedError as error:
            step.skip(f"{error}; the repository needs issues, and the token `issues: write`")
            return
        step.reason = update.description
    outputs["issue"] = update.number


def _record_failures(job_results: Mapping[str, str], release_url: str, result: Result) -> list[Failure]:
    """Replace the state with what this run adds to it, and return the failures of this release."""
    state = _temporary(_STATE_FILE)
    with result.step("failures") as step:
        try:
            earlier = release_failures.read_failures(state)
        except InputError as error:  # only a run that someone has started gets past the plan with such a state
            result.warnings = [f"the builds' attempts are counted anew: {error}"]
            earlier = []
        upload_problem = ""
        if job_results.get(_PUBLISH_JOB) != "success":
            upload_problem = f"it passed, and the job publish ended in {job_results.get(_PUBLISH_JOB)}"
        reports = JobReports.from_folder(_temporary(_REPORTS_FOLDER))
        failures = release_failures.update_failures(
            earlier, reports, release=release_url, upload_problem=upload_problem
        )
        release_failures.write_failures(state, failures)
        of_this_release = [failure for failure in failures if failure.release == release_url]
        step.reason = f"{len(of_this_release)} of the builds did not reach the release"
    return of_this_release


def _read_needs(needs: str) -> tuple[dict[str, str], str, str]:
    """Return how each earlier job ended, and the tag and the release's page that the job `plan` has output."""
    try:
        jobs = json.loads(needs)
        outputs = jobs["plan"].get("outputs") or {}
        return {name: job["result"] for name, job in jobs.items()}, outputs.get("tag", ""), outputs.get("release", "")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError("the input needs must be toJSON(needs), with the job plan among them") from None


def _temporary(name: str) -> Path:
    return Path(os.environ.get("RUNNER_TEMP", ""), name)


def _require(inputs: Mapping[str, str], *names: str) -> None:
    for name in names:
        if not inputs.get(name):
            raise InputError(f"the input {name} is required")
