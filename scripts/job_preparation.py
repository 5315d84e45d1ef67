"""Run the first step of a job action: make room on a hosted runner, and say what to restore from GitHub's cache.

The step's outputs are `KIND-key` and `KIND-path` for each entry to restore, `may-save`, `started-at`, and `report`, a
JSON list of what was done or skipped. cuwheel/github/prepared_job.py reads them in the step that runs the command.
`resume-folder` is the compiler cache, if a build that is stopped must hand that to the run's next attempt.

The launcher is the script that keeps a virtual environment with cuwheel's own dependencies. This runs before that
environment is restored, so it imports only those modules of cuwheel that need nothing installed. If it fails, the job
goes on without a cache, and the next step reports any bad input.

A job action is one of actions/jobs, which does all of one job of a workflow. A wheel's "facts" are what was read from
it, and a build's "objects" are the files in the compiler cache.
"""

import json
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import launcher
from cuwheel.github import cache_entries, cache_policy, hosted_runner, runner
from cuwheel.github.cache_entries import ActionsCacheEntry
from cuwheel.github.event import WorkflowEvent
from cuwheel.storage import compiled_objects

_EXIT_BAD_INPUT = 2  # as for cuwheel's InputError
_WORDS_FOR_NO = ("", "0", "false", "no", "off")


def prepare(action: str) -> int:
    """Prepare the job of an action such as `jobs/build`, and return the step's exit code."""
    inputs = {name: str(value).strip() for name, value in json.loads(os.environ["CUWHEEL_ACTION_INPUTS"]).items()}
    try:
        # The job's entry in the CI matrix that `cuwheel plan` laid out.
        job = dict(json.loads(inputs.get("job", "{}")))
        mode = cache_policy.read_mode(inputs)  # the input `cache`
    except (ValueError, TypeError):
        print("The job is not prepared, since an input is wrong. The next step says which.")
        return _EXIT_BAD_INPUT

    outputs = {"started-at": str(time.time())}
    report = []
    if job.get("free_disk"):
        report.append(_run_step("free-disk", hosted_runner.free_disk))
    if job.get("swap"):
        report.append(_run_step("swap", lambda: hosted_runner.add_swap(job["swap"])))

    event = WorkflowEvent.of_this_run()
    is_release = inputs.get("release", "").lower() not in _WORDS_FOR_NO
    reason = cache_policy.why_not_restore(mode, event, is_release, _has_secret(action, inputs))
    starts_with_empty_disk = hosted_runner.is_github_hosted() or mode == cache_policy.CacheMode.ALWAYS
    if action == "jobs/build" and starts_with_empty_disk:  # any other may hold what other repositories have compiled
        outputs["resume-folder"] = str(launcher.cache_root() / compiled_objects.FOLDER_NAME)
    if reason:
        report.append({"name": "cache", "status": "skipped", "reason": reason})
    else:
        outputs["may-save"] = json.dumps(cache_policy.may_save(event))
        for entry in _list_entries(action, inputs, job):
            outputs[f"{entry.kind}-key"] = entry.prefix
            outputs[f"{entry.kind}-path"] = "\n".join(entry.patterns)
    runner.set_outputs(outputs | {"report": json.dumps(report)})
    return 0


def _run_step(name: str, do_step: Callable[[], str]) -> dict[str, Any]:
    """Call a function that returns what it did, and return the fields of a report's `Step`."""
    start = time.monotonic()
    try:
        reason = do_step()
        status = "passed"
    except hosted_runner.SkippedError as error:
        reason = str(error)
        status = "skipped"
    return {"name": name, "status": status, "reason": reason, "seconds": round(time.monotonic() - start, 2)}


def _has_secret(action: str, inputs: Mapping[str, str]) -> bool:
    """Return whether the action has a token that can do more than read the repository."""
    if action == "jobs/status":
        return bool(inputs.get("token"))
    return bool(inputs.get("runners-token"))


def _list_entries(action: str, inputs: Mapping[str, str], job: Mapping[str, Any]) -> list[ActionsCacheEntry]:
    """Return the cache's entries: the environment, a build's toolkit and objects, and the facts about dependencies."""
    is_build = action == "jobs/build"
    environment = launcher.ensure_empty_environment()  # made if absent, since the packages are restored into it
    entries = [cache_entries.environment_entry(environment, is_build)]
    if is_build and job.get("cuda"):
        entries.append(cache_entries.toolkit_entry(launcher.cache_root(), job["cuda"]))
    if job:
        identity = [inputs.get("name", ""), job.get("project", ""), job.get("id", "")]
        entries.append(cache_entries.facts_entry(launcher.cache_root(), identity))
        if is_build:
            entries.append(cache_entries.compiled_entry(launcher.cache_root(), identity))
    return entries
