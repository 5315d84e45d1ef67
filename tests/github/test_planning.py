"""Test what the plan action asks GitHub: which runners are online, whether a fork started it, and the last sweep's run.

The action turns a matrix file into jobs. Its output `smoke` lists the jobs that test a wheel, and is empty if there are
none. Its result has a *cell* for each planned build or test. A sweep is the scheduled check of wheels against their
newest dependencies. It keeps its state in an artifact, and the output `last-run` is the id of the workflow run that has
the latest state.

From the shared fixtures and helpers:
- `github` is a fake of GitHub's API for the repository acme/demo, and accepts only `FAKE_GITHUB_TOKEN`. Each `Fault` in
  its `faults` makes one request fail. The client makes four attempts before it gives up.
- `github` also sets the variables of run 9 on the branch main. Each folder `RUN/NAME` in its `artifact_store` is an
  artifact.
- `torches.publish` writes a stand-in for torch, of a version and for a CUDA, into `links`, a folder of wheels.
- Exit code 2 means that the input is bad.
"""

import json
from pathlib import Path

import pytest

from cuwheel.github import planning
from tests.support import torches
from tests.support.fake_github import FAKE_GITHUB_TOKEN, Fault

SELF_HOSTED_H100 = "labels: [self-hosted, H100]"


def plan(runner=SELF_HOSTED_H100, **inputs):
    """Run the action on a matrix with one GPU runner, whose keys are given as YAML. Return the result and outputs."""
    Path("matrix.yml").write_text(f"runners: [{{gpu: 90, {runner}}}]")
    return planning.run_plan({"file": "matrix.yml", **inputs})


def why_no_gpu_job(runner=SELF_HOSTED_H100, token=FAKE_GITHUB_TOKEN):
    """Return the reason why the runner gets no job, or "" if it gets one."""
    result, outputs = plan(runner, runners_token=token)
    reason = result.cells[1].reason  # the first cell is the build
    assert bool(outputs["smoke"]) != bool(reason)
    return reason


def test_the_inputs_say_where_torch_is_looked_for(github, links):
    torches.publish(links, "2.30.0", "13.4", tag="cp312-cp312-manylinux_2_28_x86_64")
    Path("matrix.yml").write_text("torch: latest\npython: 3.12")

    result, _ = planning.run_plan({"file": "matrix.yml", "no_index": "true", "find_links": str(links)})

    assert [job.torch for job in result.matrix.build.include] == ["2.30"]


def test_runners_are_looked_up_in_the_repository_and_its_organization(github):
    assert why_no_gpu_job() == "no runner has the labels self-hosted, H100"
    assert why_no_gpu_job(f"{SELF_HOSTED_H100}, on-demand: true") == ""
    assert why_no_gpu_job("labels: larger-gpu") == ""

    for number in range(230):  # more than two pages
        github.add_runner(f"other-{number}", "t4")
    github.add_runner("box", "h100", status="offline")
    assert why_no_gpu_job() == "its runner is offline: box"

    github.add_runner("shared", "linux", "h100", owner="orgs/acme")
    assert why_no_gpu_job() == ""


def test_only_its_own_runners_count_for_a_group(github):
    github.add_runner("elsewhere", "h100")
    github.add_runner("asleep", "h100", status="offline", owner="orgs/acme", group="GPUs")

    assert why_no_gpu_job("group: gpus") == "its runner is offline: asleep"
    assert why_no_gpu_job(f"group: gpus, {SELF_HOSTED_H100}") == "its runner is offline: asleep"
    assert why_no_gpu_job("group: gpus, labels: [self-hosted, a100]").startswith("no runner in the group gpus has")
    assert why_no_gpu_job("group: unseen, labels: [self-hosted, a100]") == ""
    assert why_no_gpu_job("group: gpus", token="expired") == ""

    github.groups["GPUs"]["hosted-runners"].append({"id": 9, "name": "larger-gpu"})
    assert why_no_gpu_job("group: gpus") == ""


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("runner", "runs_on"),
    [
        ("group: gpus", {"group": "gpus"}),
        ("group: gpus, labels: h100", {"group": "gpus", "labels": ["h100"]}),
        ("labels: h100", ["h100"]),
    ],
)
def test_runs_on_is_in_the_form_that_a_workflow_takes(github, runner, runs_on):
    _result, outputs = plan(runner)

    assert json.loads(outputs["smoke"])["include"][0]["runs_on"] == runs_on


def test_a_runner_that_cannot_be_looked_up_gets_its_job(github):
    github.runners["orgs/acme"] = None  # the token may not list the organization's runners

    assert why_no_gpu_job() == ""
    assert why_no_gpu_job(token="expired") == ""
    assert why_no_gpu_job(token="") == ""

    result, _outputs = plan()
    assert result.steps[-1].status == "skipped"
    assert "no runners-token" in result.steps[-1].reason


@pytest.mark.quick
@pytest.mark.parametrize(
    ("event", "payload", "inputs", "gets_gpu_job"),
    [
        # The repository itself, in another letter case.
        ("pull_request", {"pull_request": {"head": {"repo": {"full_name": "Acme/demo"}}}}, {}, True),
        ("pull_request", {"pull_request": {"head": {"repo": {"full_name": "other/demo"}}}}, {}, False),
        ("pull_request", {"pull_request": {"head": {"repo": {"full_name": "x/demo"}}}}, {"allow_forks": "true"}, True),
        # A fork that has been deleted.
        ("pull_request_target", {"pull_request": {"head": {"repo": None}}}, {"allow_forks": "false"}, False),
        ("workflow_run", {"workflow_run": {"head_repository": {"full_name": "other/demo"}}}, {}, False),
        ("push", {}, {}, True),
    ],
)
def test_only_a_fork_is_kept_off_the_runners(github, monkeypatch, event, payload, inputs, gets_gpu_job):
    Path("event.json").write_text(json.dumps(payload))
    monkeypatch.setenv("GITHUB_EVENT_NAME", event)
    monkeypatch.setenv("GITHUB_EVENT_PATH", "event.json")

    _result, outputs = plan(**inputs)

    assert bool(outputs["smoke"]) == gets_gpu_job


@pytest.mark.quick
@pytest.mark.parametrize(
    ("matrix", "workflow_repository", "needs"),
    [
        ("runners: [{gpu: 90, labels: [self-hosted, h100]}]", "other/cuwheel", "[self-hosted, h100]"),
        ("builders: {linux: {group: big, labels: ubuntu-24.04}}", "other/cuwheel", "the group big"),
        ("builders: {linux: larger-64-cores}", "other/cuwheel", "[larger-64-cores]"),
        ("builders: {linux: ubuntu-22.04}\nos: [linux, windows]", "other/cuwheel", None),
        ("runners: [{gpu: 90, labels: [self-hosted, h100]}]", "ACME/cuwheel", None),
    ],
)
def test_another_owners_workflow_gets_only_standard_runners(github, matrix, workflow_repository, needs):
    """GitHub would never start such a job, so the plan must fail. `needs` is the runner that its error names."""
    Path("matrix.yml").write_text(matrix)

    result, outputs = planning.run_plan({"file": "matrix.yml", "workflow_repository": workflow_repository})

    assert bool(outputs["build"]) == (needs is None)
    if needs:
        assert result.exit_code == 2
        assert f"none of acme's own runners, and the matrix needs {needs}\nfix: run `cuwheel init`" in result.error


@pytest.mark.quick
def test_a_forks_pull_request_is_planned_in_another_owners_workflow_as_it_gets_no_such_runner(github, monkeypatch):
    Path("event.json").write_text(json.dumps({"pull_request": {"head": {"repo": {"full_name": "stranger/demo"}}}}))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request")
    monkeypatch.setenv("GITHUB_EVENT_PATH", "event.json")

    assert plan(workflow_repository="other/cuwheel")[0].exit_code == 0
    assert plan(workflow_repository="other/cuwheel", allow_forks="true")[0].exit_code == 2


def test_the_last_sweep_is_an_earlier_run_of_this_repository_and_branch(github):
    def find_last_run():
        result, outputs = plan(last_artifact="state", token=FAKE_GITHUB_TOKEN)
        return result.error or outputs["last-run"]

    own_run = {"id": 50, "repository_id": 1, "head_repository_id": 1, "head_branch": "main"}
    github.other_artifacts = [
        {"expired": False, "workflow_run": own_run | {"head_repository_id": 2}},
        {"expired": False, "workflow_run": own_run | {"head_branch": "topic"}},
        {"expired": False, "workflow_run": None},
        {"expired": True, "workflow_run": own_run},
    ]
    assert find_last_run() == ""

    for run_id in ("3", "7", "9"):  # 9 is the current run
        (github.artifact_store / run_id / "state").mkdir(parents=True)
    assert find_last_run() == "7"

    github.faults = [Fault("GET", 500)] * 4
    assert find_last_run().startswith("the last sweep cannot be found")
