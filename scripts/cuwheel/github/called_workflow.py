"""Refuse a plan whose jobs GitHub would never start, because they are in another owner's reusable workflow.

A called workflow gets its caller's own runners, self-hosted or larger ones, only if both have one owner or are in one
enterprise. Otherwise such a job fails with no hint of the fix, or waits for a day.

A plan is the list of a workflow's jobs, in `result.matrix`: `build` has those that build wheels, and `smoke` those that
test them. `result.cells` is the same plan as the report shows it.
"""

import os

from cuwheel.errors import InputError
from cuwheel.plan import RunsOn
from cuwheel.results import Result
from cuwheel.results.matrix import Job
from cuwheel.util.text import list_first_few


def has_another_owner(workflow_repository: str) -> bool:
    """Return whether the job's workflow is known to be in a repository of another owner than the one that runs it."""
    return bool(workflow_repository) and _owner_of(workflow_repository).lower() != _caller().lower()


def require_hosted_runners(workflow_repository: str, result: Result) -> None:
    """Raise an error, and take the jobs out of the plan, if any is not for one of GitHub's standard runners."""
    if result.matrix is None:
        return
    jobs: list[Job] = [*result.matrix.build.include, *result.matrix.smoke.include]
    runners = list(dict.fromkeys(_describe_runner(job) for job in jobs if not _is_for_standard_runner(job)))
    if not runners:
        return
    result.matrix = None
    result.cells = None
    with result.step("runners"):  # this reports a failed step, and lets the error through
        raise InputError(
            f"GitHub gives a workflow of {workflow_repository} none of {_caller()}'s own runners,"
            f" and the matrix needs {list_first_few(runners)}\n"
            "fix: run `cuwheel init`, which writes a workflow of your own, or call a fork of"
            f" {workflow_repository} that {_caller()} owns. If both owners are in one enterprise, set same-enterprise."
        )


def _caller() -> str:
    return _owner_of(os.environ.get("GITHUB_REPOSITORY", ""))


def _owner_of(repository: str) -> str:
    return repository.partition("/")[0]


def _is_for_standard_runner(job: Job) -> bool:
    # A `RunsOn` is what a job asks of its runner. `interpreter` is the Python that runs cuwheel there.
    return RunsOn(job.runs_on, job.interpreter, group=job.runner_group).is_github_hosted


def _describe_runner(job: Job) -> str:
    if job.runner_group:
        return f"the group {job.runner_group}"
    return f"[{', '.join(job.runs_on)}]"
