"""Test which jobs use GitHub's cache, and what they keep there. test_workflows.py has two whole runs that do so.

An entry is an archive of folders under a key. `job_preparation.prepare` is a job action's first step, which names the
entries to restore. `prepared_job.review` runs after the job's command, and names those to save.

An entry's kind is `environment` (cuwheel's own dependencies, which its launcher installs), `toolkit` (CUDA), `facts`
(what was read from the wheels' dependencies) or `compiled` (the compiler cache's object files). A folder is finished
once it has an inventory, a list of its files.
"""

import datetime
import json
import os
import sys
import time
from pathlib import Path

import pytest

import job_preparation
from cuwheel.errors import InputError
from cuwheel.github import cache_entries, prepared_job, runner, time_limit
from cuwheel.storage import inventory
from tests.support.kit import REPO_ROOT, run_checked

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act

BUILD = {"id": "build-linux-cuda12.8-py3.12", "cuda": "12.8", "project": "."}


@pytest.fixture(autouse=True)
def _push_to_main(monkeypatch, tmp_path):
    """Set the variables of a push to the default branch, on one of GitHub's runners with an empty cache."""
    Path("event.json").write_text(json.dumps({"repository": {"default_branch": "main"}}))
    variables = {
        "CUWHEEL_CACHE_DIR": str(tmp_path / "cache [1]"),
        "GITHUB_EVENT_NAME": "push",
        "GITHUB_EVENT_PATH": "event.json",
        "GITHUB_REF": "refs/heads/main",
        "GITHUB_RUN_ID": "1",
        "RUNNER_ENVIRONMENT": "github-hosted",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def run_job(monkeypatch):
    """Return a function that prepares and reviews a job. Its argument `restored` has the restored keys by kind."""

    def run(action="jobs/build", job=BUILD, restored=None, has_passed=False, **inputs):
        prepared = {}
        monkeypatch.setattr(runner, "set_outputs", prepared.update)
        monkeypatch.setenv("CUWHEEL_ACTION_INPUTS", json.dumps({"job": json.dumps(job), **inputs}))
        job_preparation.prepare(action)
        steps = {f"restore-{kind}": {"outputs": {"cache-matched-key": key}} for kind, key in (restored or {}).items()}
        monkeypatch.setenv("CUWHEEL_ACTION_STEPS", json.dumps({"prepare": {"outputs": prepared}, **steps}))
        review = prepared_job.review(has_command_passed=has_passed)
        keys_to_save = {name.removeprefix("save-"): key for name, key in review.outputs.items()}
        return review.steps[-1], keys_to_save

    return run


def add_folder(name):
    """Add a finished folder with one header to cuwheel's cache, and return the header."""
    header = Path(os.environ["CUWHEEL_CACHE_DIR"], name, "cuda.h")
    header.parent.mkdir(parents=True, exist_ok=True)
    header.write_text("text")
    inventory.record(header.parent)
    return header


@pytest.mark.parametrize(
    ("event", "ref", "saves"),
    [
        ("push", "refs/heads/main", True),
        ("workflow_dispatch", "refs/heads/main", True),
        ("schedule", "refs/heads/trunk", True),
        ("push", "refs/heads/topic", False),
        ("pull_request", "refs/pull/1/merge", False),
        # These have the default branch's rights, and may run a fork's code.
        ("pull_request_target", "refs/heads/main", False),
        ("workflow_run", "refs/heads/main", False),
        ("issue_comment", "refs/heads/main", False),
    ],
)
def test_every_run_restores_and_only_the_default_branchs_own_saves(run_job, monkeypatch, event, ref, saves):
    monkeypatch.setenv("GITHUB_EVENT_NAME", event)
    monkeypatch.setenv("GITHUB_REF", ref)
    add_folder("toolkits/x86_64/12.8.1-a")

    step, keys = run_job()

    assert step.status == "passed"
    assert list(keys) == ["toolkit"] * saves


@pytest.mark.parametrize(
    ("variables", "action", "inputs", "reason"),
    [
        ({"GITHUB_REF": "refs/tags/v1"}, "jobs/build", {"cache": "always"}, "a release"),
        ({"GITHUB_EVENT_NAME": "release"}, "jobs/plan", {}, "a release"),
        ({}, "jobs/status", {"release": "true"}, "a release"),
        ({}, "jobs/status", {"token": "x"}, "a job that is given a token"),
        ({}, "jobs/plan", {"runners-token": "x"}, "a job that is given a token"),
        ({}, "jobs/build", {"cache": "False"}, "the input cache is false"),
        ({}, "jobs/build", {"cache": "sometimes"}, "the job could not be prepared"),
        ({"RUNNER_ENVIRONMENT": "self-hosted"}, "jobs/test", {}, "a self-hosted runner"),
    ],
)
def test_some_jobs_leave_the_cache_alone_and_say_why(run_job, monkeypatch, variables, action, inputs, reason):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    add_folder("facts-1")

    step, keys = run_job(action, **inputs)

    assert (step.name, step.status) == ("cache", "skipped")
    assert step.reason.startswith(reason)
    assert keys == {}
    assert "-key" not in os.environ["CUWHEEL_ACTION_STEPS"]


def test_a_self_hosted_runner_can_opt_in(run_job, monkeypatch):
    monkeypatch.setenv("RUNNER_ENVIRONMENT", "self-hosted")
    add_folder("facts-1")

    assert list(run_job("jobs/test", cache="always")[1]) == ["facts"]


@pytest.mark.portable
def test_an_entry_is_saved_again_only_for_new_contents_or_a_new_date(run_job, monkeypatch):
    def keys_on(month, day, restored):
        monkeypatch.setattr(cache_entries, "_today", lambda: datetime.date(2027, month, day))
        monkeypatch.setenv("GITHUB_RUN_ID", f"{month}{day}")
        return run_job(restored=restored)[1]

    environment = job_preparation.launcher.ensure_empty_environment()
    for name in (environment / "locks/core", "toolkits/x86_64/12.8.1-a", "facts-1"):
        add_folder(name)
    first = keys_on(3, 1, {})
    assert list(first) == ["environment", "toolkit", "facts"]

    add_folder("facts-1/of-this-runs-wheel")
    assert keys_on(3, 2, first) == {}

    add_folder("toolkits/x86_64/12.8.1-b")
    assert list(keys_on(3, 3, first)) == ["toolkit"]
    assert list(keys_on(3, 8, first)) == ["toolkit", "facts"]
    assert list(keys_on(4, 1, first)) == list(first)


def test_builds_share_their_packages_and_toolkit(run_job):
    environment = job_preparation.launcher.ensure_empty_environment()
    for name in (environment / "locks/core", "toolkits/x86_64/12.8.1-a", "facts-1"):
        add_folder(name)

    _, one = run_job()
    _, other_python = run_job(job=BUILD | {"id": "build-linux-cuda12.8-py3.13"})
    _, other_cuda = run_job(job=BUILD | {"cuda": "12"})

    assert [kind for kind in one if one[kind] == other_python[kind]] == ["environment", "toolkit"]
    assert other_cuda["toolkit"] != one["toolkit"]


@pytest.mark.portable
def test_a_toolkit_that_is_large_or_that_the_build_has_patched_is_not_saved(run_job, monkeypatch):
    header = add_folder("toolkits/x86_64/12.8.1-a")
    with monkeypatch.context() as patch:
        patch.setattr(cache_entries, "LARGEST_TOOLKIT_BYTES", 3)
        step, keys = run_job()
    assert "as quick to fetch" in step.reason
    assert keys == {}

    a_minute_later = header.stat().st_mtime + 60
    os.utime(header, (a_minute_later, a_minute_later))
    step, keys = run_job()
    assert "toolkit not found, not to be saved: the job has changed cuda.h" in step.reason
    assert keys == {}


def test_compiled_objects_are_saved_after_a_failure_and_a_whole_build_drops_those_that_it_did_not_use(run_job):
    def add_object(name, seconds_from_now):
        path = Path(os.environ["CUWHEEL_CACHE_DIR"], "compiled/a/b", name * 38)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (time.time() + seconds_from_now,) * 2)
        return path

    restored = add_object("0", seconds_from_now=-3600)
    used_by_this_job = add_object("1", seconds_from_now=3600)

    _, after_failure = run_job()
    assert list(after_failure) == ["compiled"]
    assert run_job(restored=after_failure)[1] == {}
    assert restored.exists()

    assert list(run_job(restored=after_failure, has_passed=True)[1]) == ["compiled"]
    assert not restored.exists()
    assert used_by_this_job.exists()


@pytest.mark.parametrize(("environment", "hands_on"), [("github-hosted", True), ("self-hosted", False)])
def test_only_a_runner_with_an_empty_disk_hands_its_objects_to_the_next_attempt(
    run_job, monkeypatch, environment, hands_on
):
    monkeypatch.setenv("RUNNER_ENVIRONMENT", environment)
    monkeypatch.setenv("GITHUB_REF", "refs/tags/v1")

    run_job()

    assert ("resume-folder" in os.environ["CUWHEEL_ACTION_STEPS"]) == hands_on


def test_a_build_stops_before_the_jobs_limit():
    """A job may take 360 minutes by default. Some of its time is kept for the steps after the build."""
    assert time_limit.seconds_for_build({}, seconds_spent=60) == (360 - 20 - 1) * 60
    assert time_limit.seconds_for_build({"timeout_minutes": "20"}, seconds_spent=0) == 15 * 60
    with pytest.raises(InputError, match="whole minutes"):
        time_limit.seconds_for_build({"timeout_minutes": "6h"}, seconds_spent=0)


def test_the_first_step_needs_only_the_standard_library():
    """cuwheel.util.text is ruled out too, since its TOML parser needs tomli on Python 3.10."""
    code = "import sys; sys.path[:0] = sys.argv[1:]; import job_preparation; print(*sys.modules)"

    modules = run_checked(sys._base_executable, "-I", "-S", "-c", code, REPO_ROOT / "scripts").split()

    assert "cuwheel.github.cache_entries" in modules
    assert "cuwheel.util.text" not in modules
