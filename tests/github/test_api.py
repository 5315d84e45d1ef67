"""The tracking issue, the runners and the last sweep, against GitHub's API on loopback."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest

from cuwheel.github import planning, tracking
from cuwheel.remote import github_api
from cuwheel.results import Result
from cuwheel.results.matrix import Problem, Swept
from tests.support.hub import TOKEN, Hub

WELL = Swept("cpu", "demo (py3, linux-x86_64)", "demo-1.0.whl", {}, {})
PROBLEM = Problem("missing-symbol a.so", "undefined symbol @someone </td> -->", "2026-01-02", "x 2 broke it", "x==2")
BROKEN = replace(WELL, problems=(PROBLEM,))
WORSE = replace(WELL, problems=(PROBLEM, Problem("import-failed", "no")))
CURED = replace(WELL, cured=(PROBLEM,))


@pytest.fixture
def hub(serve, monkeypatch, tmp_path):
    made = Hub(serve, tmp_path / "artifacts")
    made.pauses = []
    for name, value in {**made.env, "GITHUB_REF_NAME": "main", "GITHUB_RUN_ID": "9"}.items():
        monkeypatch.setenv(name, value)
    for name in ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_HEAD_REF"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(github_api, "time", type("Clock", (), {"time": time.time, "sleep": made.pauses.append}))
    return made


def track(*entries, name="nightly", token=TOKEN):
    result = Result(sweep=list(entries))
    tracking.track(result, name, token)
    return result.error or result.steps[0].reason


def test_one_issue_lives_through_breaks_and_cures(hub):
    told = [track(entry) for entry in (WELL, BROKEN, BROKEN, WORSE, CURED, WELL, BROKEN)]
    assert told == [
        *("nothing is broken", "opened #1", "#1 is up to date", "updated #1"),
        *("closed #1", "nothing is broken", "reopened #1"),
    ]
    assert [verb for verb, _ in hub.writes] == ["POST", *["POST", "PATCH"] * 3]
    [issue] = hub.issues
    assert (issue["title"], issue["state"], "install with x\\<2" in issue["body"]) == ("x 2 broke demo", "open", True)
    assert "\\@\u2060someone \\</td\\> --\\>" in issue["body"]
    assert track(BROKEN, name="another") == "opened #2"


def test_an_issue_that_a_maintainer_closed_stays_closed_until_something_changes(hub):
    track(BROKEN)
    hub.issues[0]["state"] = "closed"
    assert (track(BROKEN), hub.issues[0]["state"], track(WORSE)) == ("#1 is up to date", "closed", "reopened #1")


def test_a_cell_that_was_not_judged_does_not_close_it(hub):
    track(BROKEN)
    track(replace(WELL, unknown="its runner is offline"), replace(WELL, cell="other"))
    assert (hub.issues[0]["state"], len(hub.writes)) == ("open", 1)


def test_it_is_found_on_a_late_page_without_its_label_and_cannot_be_forged(hub):
    track(BROKEN)
    hub.issues[0]["labels"] = []
    for _ in range(250):
        hub.add_issue()
    hub.add_issue(body=hub.issues[0]["body"])
    hub.add_issue(body=hub.issues[0]["body"], labels=[tracking.LABEL], bot=True, pull_request={})
    assert track(CURED) == "closed #1"


def test_a_long_report_fits(hub):
    problems = tuple(Problem(f"missing-symbol {n}.so", "x" * 300, culprit=f"package{n}==1") for n in range(3000))
    assert [track(replace(WELL, problems=problems)) for _ in range(2)] == ["opened #1", "#1 is up to date"]


def test_a_write_that_fails_after_taking_effect_is_not_made_twice(hub):
    hub.faults = [("GET", 503, {}, False), ("POST", 502, {}, True)]
    assert track(BROKEN) == "opened #1"
    hub.faults = [("POST", 502, {}, True), ("PATCH", 500, {}, False)]
    assert (track(CURED), len(hub.issues), len(hub.comments), hub.faults) == ("closed #1", 1, 1, [])


def test_rate_limits_are_waited_out_as_documented(hub):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-limit": 1000, "x-ratelimit-reset": int(time.time()) + 200}
    hub.faults = [("GET", 429, {"retry-after": 7}, False), ("GET", 403, spent, False), ("GET", 403, {}, False)]
    assert (track(BROKEN), hub.pauses) == ("opened #1", [7, pytest.approx(190, abs=12), 60])
    hub.faults = [("GET", 403, spent | {"x-ratelimit-reset": int(time.time()) + 3000}, False)]
    assert "403 API rate limit exceeded" in track(CURED)
    hub.faults = [("GET", 500, {}, False)] * 4
    assert "500 Server Error" in track(CURED)


def test_a_read_only_token_is_reported_and_a_wrong_one_fails(hub):
    hub.read_only, result = True, Result(sweep=[BROKEN])
    tracking.track(result, "nightly", TOKEN)
    assert (result.exit_code, result.steps[0].status, "`issues: write`" in result.steps[0].reason) == (
        0,
        "skipped",
        True,
    )
    assert track(BROKEN, token="expired").endswith("401 Bad credentials")
    assert "one\ntwo" not in track(BROKEN, token="one\ntwo")


def plan(runner="labels: [self-hosted, H100]", **given):
    Path("matrix.yml").write_text(f"runners: [{{gpu: 90, {runner}}}]")
    return planning.run_plan({"file": "matrix.yml", **given})


def absence(runner="labels: [self-hosted, H100]", token=TOKEN):
    result, outputs = plan(runner, runners_token=token)
    assert bool(outputs["smoke"]) != bool(result.cells[1].reason)
    return result.cells[1].reason


def test_runners_are_looked_up_in_the_repository_and_its_organization(hub):
    assert absence() == "no runner has the labels self-hosted, H100"
    assert (absence("labels: [self-hosted, H100], on-demand: true"), absence("labels: larger-gpu")) == ("", "")
    for number in range(230):
        hub.add_runner(f"other-{number}", "t4")
    hub.add_runner("box", "h100", status="offline")
    assert absence() == "its runner is offline: box"
    hub.add_runner("shared", "linux", "h100", owner="orgs/acme")
    assert absence() == ""


def test_a_runner_that_cannot_be_looked_up_gets_its_job(hub):
    hub.runners["orgs/acme"] = None
    assert (absence(), absence(token="expired"), absence(token="")) == ("", "", "")
    assert (plan()[0].steps[-1].status, "no runners-token" in plan()[0].steps[-1].reason) == ("skipped", True)


@pytest.mark.parametrize(
    ("event", "payload", "given", "planned"),
    [
        ("pull_request", {"pull_request": {"head": {"repo": {"full_name": "Acme/demo"}}}}, {}, True),
        ("pull_request", {"pull_request": {"head": {"repo": {"full_name": "other/demo"}}}}, {}, False),
        ("pull_request", {"pull_request": {"head": {"repo": {"full_name": "x/demo"}}}}, {"allow_forks": "true"}, True),
        ("pull_request_target", {"pull_request": {"head": {"repo": None}}}, {"allow_forks": "false"}, False),
        ("workflow_run", {"workflow_run": {"head_repository": {"full_name": "other/demo"}}}, {}, False),
        ("push", {}, {}, True),
    ],
)
def test_only_a_fork_is_kept_off_the_runners(hub, monkeypatch, event, payload, given, planned):
    Path("event.json").write_text(json.dumps(payload))
    monkeypatch.setenv("GITHUB_EVENT_NAME", event)
    monkeypatch.setenv("GITHUB_EVENT_PATH", "event.json")
    assert bool(plan(**given)[1]["smoke"]) == planned


def test_the_last_sweep_is_this_branchs_own(hub):
    def last():
        result, outputs = plan(last_artifact="state", token=TOKEN)
        return result.error or outputs["last-run"]

    own = {"id": 50, "repository_id": 1, "head_repository_id": 1, "head_branch": "main"}
    runs = [own | {"head_repository_id": 2}, own | {"head_branch": "topic"}, None]
    hub.foreign = [{"expired": False, "workflow_run": run} for run in runs] + [{"expired": True, "workflow_run": own}]
    assert last() == ""
    for run in (3, 7, 9):
        (hub.store / str(run) / "state").mkdir(parents=True)
    assert last() == "7"
    hub.faults = [("GET", 500, {}, False)] * 4
    assert last().startswith("the last sweep cannot be found")
