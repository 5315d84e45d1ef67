"""Test the GitHub issue in which a sweep tracks what is broken.

A sweep is the scheduled check of wheels against their newest dependencies. It gives a `Swept` for each wheel in each
*cell*, which is one job of its matrix. A `Swept` has the wheel's `problems`, the earlier problems that are now `cured`,
and in `unknown` the reason why the wheel could not be judged.

From the shared fixtures and helpers:
- `github` is a fake of GitHub's API for the repository acme/demo, and accepts only `FAKE_GITHUB_TOKEN`. Each `Fault` in
  its `faults` makes one request fail. The client makes four attempts before it gives up.
- `github.writes` lists the requests that changed something. `pauses` lists the seconds that the client would have slept
  for.
"""

import time
from dataclasses import replace

import pytest

from cuwheel.github import tracking
from cuwheel.results import Result
from cuwheel.results.matrix import Problem, Swept
from tests.support.fake_github import FAKE_GITHUB_TOKEN, Fault

# The fields are a key, a message, the day on which it began, its cause, and the dependency that caused it.
PROBLEM = Problem("missing-symbol a.so", "undefined symbol @someone </td> -->", "2026-01-02", "x 2 broke it", "x==2")
# What a sweep may find for one wheel. The fields are the cell, the wheel's description, its file name, and the versions
# of its dependencies and of the machine's CUDA.
HEALTHY = Swept("cpu", "demo (py3, linux-x86_64)", "demo-1.0.whl", {}, {})
BROKEN = replace(HEALTHY, problems=(PROBLEM,))
WORSE = replace(HEALTHY, problems=(PROBLEM, Problem("import-failed", "no")))
FIXED = replace(HEALTHY, cured=(PROBLEM,))


def track(*entries, name="nightly", token=FAKE_GITHUB_TOKEN):
    """Bring the issue up to date with one sweep's entries. Return the error, or else a note of what was done."""
    result = Result(sweep=list(entries))
    tracking.track(result, name, token)
    return result.error or result.steps[0].reason


def test_one_issue_lives_through_breaks_and_fixes(github):
    assert track(HEALTHY) == "nothing is broken"
    assert track(BROKEN) == "opened #1"
    assert track(BROKEN) == "#1 is up to date"
    assert track(WORSE) == "updated #1"
    assert track(FIXED) == "closed #1"
    assert track(HEALTHY) == "nothing is broken"
    assert track(BROKEN) == "reopened #1"

    comment_and_edit = ["POST", "PATCH"]
    assert [method for method, _path in github.writes] == ["POST"] + comment_and_edit * 3
    (issue,) = github.issues
    assert issue["title"] == "x 2 broke demo"
    assert issue["state"] == "open"
    assert "install with x\\<2" in issue["body"]
    assert "\\@\u2060someone \\</td\\> --\\>" in issue["body"]  # the word joiner prevents a mention

    assert track(BROKEN, name="another") == "opened #2"


def test_an_issue_that_a_maintainer_closed_stays_closed_until_something_changes(github):
    track(BROKEN)
    github.issues[0]["state"] = "closed"

    assert track(BROKEN) == "#1 is up to date"
    assert github.issues[0]["state"] == "closed"
    assert track(WORSE) == "reopened #1"


def test_a_cell_that_was_not_judged_does_not_close_the_issue(github):
    track(BROKEN)

    track(replace(HEALTHY, unknown="its runner is offline"), replace(HEALTHY, cell="other"))

    assert github.issues[0]["state"] == "open"
    assert len(github.writes) == 1


def test_the_issue_is_found_on_a_late_page_without_its_label_and_cannot_be_forged(github):
    track(BROKEN)
    (issue,) = github.issues
    issue["labels"] = []
    for _ in range(250):
        github.add_issue()
    github.add_issue(body=issue["body"])  # by a visitor
    github.add_issue(body=issue["body"], labels=[tracking.LABEL], bot=True, pull_request={})

    assert track(FIXED) == "closed #1"


def test_a_long_report_fits(github):
    problems = tuple(Problem(f"missing-symbol {n}.so", "x" * 300, culprit=f"package{n}==1") for n in range(3000))
    very_broken = replace(HEALTHY, problems=problems)

    assert track(very_broken) == "opened #1"
    assert track(very_broken) == "#1 is up to date"


def test_a_write_that_fails_after_taking_effect_is_not_made_twice(github):
    github.faults = [Fault("GET", 503), Fault("POST", 502, takes_effect=True)]
    assert track(BROKEN) == "opened #1"

    github.faults = [Fault("POST", 502, takes_effect=True), Fault("PATCH", 500)]
    assert track(FIXED) == "closed #1"

    assert len(github.issues) == 1
    assert len(github.comments) == 1
    assert github.faults == []


def limit_resets_in(seconds):
    """Return the answer to a request that is over the primary rate limit."""
    headers = {"x-ratelimit-remaining": 0, "x-ratelimit-limit": 1000, "x-ratelimit-reset": int(time.time()) + seconds}
    return Fault("GET", 403, headers)


def test_rate_limits_are_waited_out_as_documented(github, pauses):
    github.faults = [Fault("GET", 429, {"retry-after": 7}), limit_resets_in(200), Fault("GET", 403)]
    assert track(BROKEN) == "opened #1"
    assert pauses == [7, pytest.approx(190, abs=12), 60]  # 60 seconds is the wait when no header gives a time

    github.faults = [limit_resets_in(3000)]
    assert "403 API rate limit exceeded" in track(FIXED)

    github.faults = [Fault("GET", 500)] * 4
    assert "500 Server Error" in track(FIXED)


def test_a_read_only_token_is_reported_and_a_wrong_one_fails(github):
    github.read_only = True
    result = Result(sweep=[BROKEN])

    tracking.track(result, "nightly", FAKE_GITHUB_TOKEN)

    assert result.exit_code == 0
    assert result.steps[0].status == "skipped"
    assert "`issues: write`" in result.steps[0].reason
    assert track(BROKEN, token="expired").endswith("401 Bad credentials")
    assert "one\ntwo" not in track(BROKEN, token="one\ntwo")
