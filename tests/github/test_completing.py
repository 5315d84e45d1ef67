"""The scheduled runs of a release workflow: which release they complete, what they give up on, and their issue.

To complete a release is to build and upload the wheels that it lacks. The "state" counts the failed attempts at each
"cell", which is one build of the matrix. A build's label is the local part of its wheel's version, such as `cu128`.

`run_night` calls the actions' Python steps in the workflow's order, and writes the builds' reports itself. It keeps
the state as an artifact, as the actions' other steps would. `github` is a fake of GitHub.

Among the fixtures, `pauses` lists the seconds that the API client asked to sleep for. `serve` starts an HTTP server on
loopback.
"""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from cuwheel.github import jobs
from cuwheel.github.jobs import JobAction, ReleaseAction
from cuwheel.github.planning import run_plan
from cuwheel.github.release_jobs import run_release_action
from cuwheel.render import json_report
from tests.support.fake_github import FAKE_GITHUB_TOKEN
from tests.support.fake_releases import FakeReleases
from tests.support.job_reports import write_report
from tests.support.kit import write_wheel

MATRIX = Path("today/.github/cuwheel.yml")
PUBLISHED = {f"demo-1.0+cu126-py3-none-linux_x86_64.whl{suffix}": b"x" for suffix in ("", ".metadata")}
STATE = Path("temp/cuwheel-state/failures.json")


@pytest.fixture
def github(serve, pauses, monkeypatch, tmp_path):
    github = FakeReleases(serve, tmp_path / "artifacts")
    variables = {"GITHUB_REF": "refs/heads/main", "GITHUB_REF_NAME": "main", "RUNNER_TEMP": str(tmp_path / "temp")}
    for name, value in {**github.env, **variables, "GITHUB_EVENT_NAME": "schedule"}.items():
        monkeypatch.setenv(name, value)
    for name in ("GITHUB_EVENT_PATH", "GITHUB_HEAD_REF"):
        monkeypatch.delenv(name, raising=False)
    MATRIX.parent.mkdir(parents=True)
    MATRIX.write_text("cuda: [12.6, 12.8, 13.0]\nbuild: each-version\narch: sm_90")
    return github


def call(action, **inputs):
    return run_release_action(action, {"token": FAKE_GITHUB_TOKEN, "name": "cuwheel", **inputs})


@pytest.fixture
def run_night(github, monkeypatch):
    """Return a function that makes one run in which the builds for some CUDAs fail, and returns the CUDAs built."""
    github.add_release("v1.0", PUBLISHED)
    run_ids = itertools.count(1)

    def run(*failing, event="schedule", index_result="success"):
        run_id = next(run_ids)
        monkeypatch.setenv("GITHUB_RUN_ID", str(run_id))
        monkeypatch.setenv("GITHUB_EVENT_NAME", event)
        shutil.rmtree("temp", ignore_errors=True)
        Path("temp/cuwheel-reports").mkdir(parents=True)

        _, release = call(ReleaseAction.RELEASE)
        if release["last-run"]:
            shutil.copytree(f"artifacts/{release['last-run']}/cuwheel-failures", STATE.parent)
        inputs = {"matrix_checkout": "today", "missing_from": release["url"], "failures": release.get("failures", "")}
        plan, _ = run_plan(jobs.add_command_inputs(JobAction.PLAN, {"token": FAKE_GITHUB_TOKEN, **inputs}))
        Path("temp/cuwheel-reports/plan.json").write_text(json_report.render(plan))
        builds = plan.matrix.build.include if plan.matrix else ()
        for job in builds:
            path = write_wheel(f"temp/cuwheel-wheels/{job.id}", "demo", f"1.0+{job.label}")
            write_report(f"temp/cuwheel-reports/{job.id}.json", path, failure="<b>@all" if job.cuda in failing else "")

        plan_outputs = {"tag": release["tag"], "release": release["url"]}
        needs = {
            "plan": {"result": "failure" if plan.failed else "success", "outputs": plan_outputs},
            "publish": {"result": "skipped"},
            "index": {"result": index_result},
        }
        if builds:
            needs["publish"]["result"] = "failure" if call(ReleaseAction.PUBLISH, tag="v1.0")[0].failed else "success"
        result, outputs = call(ReleaseAction.ISSUE, needs=json.dumps(needs))
        assert not result.failed, result.error
        if "state" in outputs:
            shutil.copytree(STATE.parent, f"artifacts/{run_id}/cuwheel-failures")
        return [job.cuda for job in builds]

    return run


def test_a_build_is_tried_in_three_runs_and_then_only_by_hand(github, run_night):
    assert run_night("13.0") == ["12.8", "13.0"]
    [issue] = github.issues
    assert issue["title"] == "The release v1.0 lacks the wheels of 1 build"
    assert "<b>@all" not in issue["body"]
    assert len(github.files_of("v1.0")) == 4

    assert [run_night("13.0") for _ in range(4)] == [["13.0"], ["13.0"], [], []]
    assert issue["state"] == "open"
    assert "no longer tried" in issue["body"]
    assert len(github.comments) == 1

    assert run_night("13.0", event="workflow_dispatch") == ["13.0"]
    assert run_night() == []
    assert run_night(event="workflow_dispatch") == ["13.0"]
    assert issue["state"] == "closed"
    assert run_night() == []
    assert (len(github.issues), len(github.comments)) == (1, 2)


def test_excluding_a_failing_build_closes_the_issue(github, run_night):
    run_night("13.0")
    MATRIX.write_text(MATRIX.read_text() + "\nexclude: [{cuda: 13.0}]")

    assert run_night() == []
    assert github.issues[0]["state"] == "closed"


def test_a_new_release_starts_without_failures(github, run_night):
    for _ in range(3):
        run_night("13.0")
    github.add_release("v1.0.post1", PUBLISHED)

    assert "13.0" in run_night()


def test_an_upload_that_keeps_failing_counts_too(github, run_night):
    github.releases[0]["upload_url"] = f"{github.storage_url}/elsewhere"

    assert [len(run_night()) for _ in range(4)] == [2, 2, 2, 0]
    assert "the job publish ended in failure" in github.issues[0]["body"]


def test_a_failed_plan_or_index_opens_the_issue_and_keeps_the_state(github, run_night):
    run_night("13.0")
    matrix = MATRIX.read_text()
    MATRIX.write_text("cudda: 13")

    run_night()

    assert "cudda" in github.issues[0]["body"]
    MATRIX.write_text(matrix)
    assert [run_night("13.0") for _ in range(3)] == [["13.0"], ["13.0"], []]
    run_night(event="workflow_dispatch", index_result="failure")
    assert (github.issues[0]["state"], github.issues[0]["title"]) == ("open", "The release workflow has failed")


@pytest.mark.parametrize("state", ['{"schema": 2}', "{"])
def test_a_state_that_cannot_be_read_stops_a_scheduled_run_and_not_one_by_hand(github, run_night, state):
    run_night("13.0")
    Path("artifacts/1/cuwheel-failures/failures.json").write_text(state)

    assert run_night() == []
    assert "start the workflow by hand" in github.issues[0]["body"]
    assert run_night(event="workflow_dispatch") == ["13.0"]


def test_the_first_format_of_the_state_is_read(github, run_night):
    failure = {"cell": "build-linux-cuda13.0-py3.12", "versions": "linux", "attempts": 3, "reason": "it failed"}
    state = {"schema": 1, "failures": [{"release": github.releases[0]["html_url"], **failure}]}
    Path("artifacts/0/cuwheel-failures").mkdir(parents=True)
    Path("artifacts/0/cuwheel-failures/failures.json").write_text(json.dumps(state))

    assert run_night() == ["12.8"]


@pytest.mark.parametrize(
    ("arrange", "words"),
    [
        (lambda github: github.add_release("nightly", PUBLISHED, prerelease=True), "there is no release yet"),
        (lambda github: github.add_release("v1", PUBLISHED).update(immutable=True), "is immutable"),
        (lambda github: github.add_release("v1", {"old.whl": b"x"}), "cuwheel did not publish v1"),
    ],
)
def test_a_release_that_cannot_be_completed_is_left_alone(github, arrange, words):
    arrange(github)

    result, outputs = call(ReleaseAction.RELEASE)

    assert (result.failed, outputs) == (False, {})
    assert words in result.steps[0].reason


def test_a_tag_is_refused_before_any_build_if_its_release_is_already_immutable(github, monkeypatch):
    monkeypatch.setenv("GITHUB_REF", "refs/tags/v1")
    assert call(ReleaseAction.RELEASE)[1] == {"tag": "v1", "url": ""}

    github.add_release("v1").update(immutable=True)
    assert "can get no wheels" in call(ReleaseAction.RELEASE)[0].error
