"""Find what an edited workflow lacks of its template's wiring.

A workflow from `cuwheel init` first makes a "plan", the list of builds and tests, which its later jobs run as a matrix.
The wiring is what carries that plan from job to job: the jobs, their `needs` and conditions, the values that come from
the matrix, the checkouts, and the steps that run cuwheel's actions under actions/jobs/. So is the name of the check
that a branch's rules require. All else is the user's to change, such as the triggers, other names, permissions and
timeouts, and any further job, step or input.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from cuwheel.init import yaml_text

_JOB_ACTION = re.compile(r"/(actions/jobs/\w+)@")
_READS_THE_PLAN = re.compile(r"\b(needs|matrix|steps\.(plan|release))\b")
# The input `section` picks a part of the file that lists the builds, and `sweep` marks the scheduled workflow's jobs.
# `release` demands wheels that can be published together, and `cache: false` keeps GitHub's cache out of a release.
_ALWAYS_WIRING = ("if", "section", "sweep", "release", "cache")  # their values matter, and may not read the plan
_STEP_IDS = ("plan", "release", "publish")  # the jobs' outputs name them
_COMPARED_APART = ("name", "needs", "steps")  # keys of a job
_REQUIRED_CHECK = "wheels / status"
_CHECKOUT = "actions/checkout"
_FORK_GUARD = "github.event.repository.fork"  # a project that is itself a fork has to take that condition out
_NOT_PART_OF_AN_EXPRESSION = re.compile(r"\$\{\{|\}\}|\s")


def find_faults(template: str, text: str) -> list[str]:
    """Return a sentence for each piece of wiring that the workflow `text` lacks."""
    workflow = yaml_text.parse_table(text)
    if workflow is None:
        return ["it is not valid YAML"]
    jobs = _as_table(workflow.get("jobs"))
    faults: list[str] = []
    for job_id, wanted in _as_table(yaml_text.parse_table(template))["jobs"].items():
        if job_id in jobs:
            faults += _compare_job(wanted, _as_table(jobs[job_id]), f"jobs.{job_id}")
        else:
            faults.append(f"jobs.{job_id} is missing")
    return faults


def _compare_job(wanted: Mapping[str, Any], job: Mapping[str, Any], where: str) -> Iterator[str]:
    if wanted.get("name") == _REQUIRED_CHECK and job.get("name") != _REQUIRED_CHECK:
        yield f"{where}.name must be {_REQUIRED_CHECK}, or a rule that requires that check waits for ever"
    yield from _compare_checkouts(wanted, job, where)
    for needed in _as_list(wanted.get("needs")):
        if needed not in _as_list(job.get("needs")):
            yield f"{where}.needs must have {needed}"
    yield from _compare_values({key: wanted[key] for key in wanted if key not in _COMPARED_APART}, job, where)
    steps = _steps_by_job_action(job)
    for action, wanted_step in _steps_by_job_action(wanted).items():
        if action in steps:
            yield from _compare_values(wanted_step, steps[action], f"{where}.steps[{action}]")
        else:
            yield f"{where} has no step that uses {action}"


def _compare_checkouts(wanted: Mapping[str, Any], job: Mapping[str, Any], where: str) -> Iterator[str]:
    """Yield a sentence for each checkout that a job lacks, or that is of the wrong commit or in the wrong place."""
    checkouts = _list_checkouts(job)
    for wanted_step in _list_checkouts(wanted):
        if not checkouts:
            yield f"{where} has no step that uses {_CHECKOUT}"
            return
        wanted_inputs = {"with": wanted_step["with"]}
        faults = [list(_compare_values(wanted_inputs, step, f"{where}.steps[{_CHECKOUT}]")) for step in checkouts]
        yield from min(faults, key=len)


def _list_checkouts(job: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the steps that check the repository out, with GitHub's action or one that takes its place."""
    steps = map(_as_table, _as_list(job.get("steps")))
    return [step for step in steps if "checkout" in str(step.get("uses", "")).lower()]


def _compare_values(wanted: Mapping[str, Any], table: Mapping[str, Any], where: str) -> Iterator[str]:
    """Yield a sentence for each value of the wiring that a table lacks.

    The table's value need only contain the wanted one, since the user may have extended an expression.
    """
    for key, value in wanted.items():
        if isinstance(value, dict):
            yield from _compare_values(value, _as_table(table.get(key)), f"{where}.{key}")
        elif key == "release" and table.get(key) == "true":  # every run is then held to what a release needs
            continue
        elif _is_wiring(key, value) and _bare(value) not in _bare(str(table.get(key, ""))):
            yield f"{where}.{key} must be {value}"


def _is_wiring(key: str, value: str) -> bool:
    if _FORK_GUARD in value:
        return False
    is_named_step = key == "id" and value in _STEP_IDS
    return is_named_step or key in _ALWAYS_WIRING or _READS_THE_PLAN.search(value) is not None


def _bare(expression: str) -> str:
    """Return an expression without what GitHub ignores in it: its braces, spaces and letter case."""
    return _NOT_PART_OF_AN_EXPRESSION.sub("", expression).lower()


def _steps_by_job_action(job: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    steps = {}
    for step in map(_as_table, _as_list(job.get("steps"))):
        if action := _JOB_ACTION.search(str(step.get("uses"))):
            steps[action[1]] = step
    return steps


def _as_table(value: object) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {}


def _as_list(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    if value:
        return [value]
    return []
