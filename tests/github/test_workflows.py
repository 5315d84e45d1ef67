"""The reusable workflows and the starters, run by act from another repository."""

import json
import os
import re
import sys

import pytest

from tests.support.acting import launch, spelt_out
from tests.support.hub import TOKEN, Hub
from tests.support.indexes import index_of
from tests.support.kit import ROOT, library
from tests.support.releases import publish_cublas, publish_demo

pytest_plugins = ["tests.support.acting"]
PYTHON = "{}.{}".format(*sys.version_info)
# A project that builds in two seconds, with nvcc and no package.
BACKEND = """
import os, subprocess, zipfile

def build_wheel(folder, *_, **__):
    assert not [name for name, value in os.environ.items() if "secret" in value]
    subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", "kernel.cu", "-o", "libkernel.so"], check=True)
    with zipfile.ZipFile(os.path.join(folder, name := "tiny-1.0-py3-none-linux_x86_64.whl"), "w") as wheel:
        wheel.write("libkernel.so", "tiny/libkernel.so")
        wheel.writestr("tiny/__init__.py", "import ctypes, os; ctypes.CDLL(os.path.join(__path__[0], 'libkernel.so'))")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0\\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-linux_x86_64\\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    return name
"""
PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""


def starter(name):
    return (ROOT / "workflows" / f"{name}.yml").read_text()


def gpu_runner(repository, name, arch, driver=580):
    """A matrix file's entry for a runner whose Python has the fake driver on its search path."""
    folder = repository.top / name
    folder.mkdir()
    for soname in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (folder / soname).write_bytes(library(soname, code=(ROOT / "tests/support/fake_driver.c").read_text()))
    (folder / "python").write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={folder} FAKE_GPUS={arch} exec python3 "$@"\n')
    (folder / "python").chmod(0o755)
    keys = f"name: {name}, labels: [self-hosted, {name}], gpu: sm_{arch}, driver: {driver}"
    return f"  - {{{keys}, interpreter: {folder}/python}}\n"


@pytest.fixture
def project(repository, toolkit):
    repository.write("pyproject.toml", PROJECT)
    repository.write("backend.py", BACKEND)
    repository.write("kernel.cu", "__global__ void twice(float *x) { *x *= 2; }")
    repository.hub = Hub(repository.serve, repository.store)
    repository.env |= repository.hub.env
    return repository


def matrix(repository, *runners, more="arch: [sm_80, sm_90]"):
    text = f"cuda: [13.0]\npython: [{PYTHON}]\n{more}\nrunners:\n{''.join(runners)}"
    repository.write(".github/cuwheel.yml", text)


def statuses(run, artifact="cuwheel-report"):
    return {cell["column"]: (cell["status"], cell["reason"]) for cell in run.report(artifact)["cells"]}


def job(column, cuda="CUDA 13.0, "):
    return f"{column} (linux, {cuda}Python {PYTHON})"


def own(name):
    """One of this project's workflows, started by an event and not by a caller."""
    return spelt_out((ROOT / ".github/workflows" / name).read_text())


def test_the_release_starter_builds_once_tests_on_each_gpu_and_publishes(project):
    matrix(project, gpu_runner(project, "hopper", 90), gpu_runner(project, "volta", 70))
    run = project.run(starter("release"), "push", {"ref": "refs/tags/v1"}, GH_TOKEN="a secret")
    names = ("plan", job("build"), job("hopper"), "status", "publish")
    assert (run.jobs, run.code) == (dict.fromkeys(names, "success"), 0), run.log
    assert statuses(run) == {
        "build": ("passed", ""),
        "hopper": ("passed", ""),
        "volta": ("dropped", "the nvcc of CUDA 13.0 lacks sm_70"),
    }
    assert "| linux | 13.0 | \u2705 passed | \u2705 passed | dropped |" in run.summary
    [name] = run.files("published")
    built = run.artifacts / f"cuwheel-wheels-build-linux-cuda13.0-py{PYTHON}" / name
    assert built.read_bytes() == (run.artifacts / "published" / name).read_bytes()
    smoked = run.report(f"cuwheel-job-{(cell := f'hopper-linux-cuda13.0-py{PYTHON}')}", f"{cell}.json")["wheels"][0]
    assert (os.path.basename(smoked["path"]), smoked["kernels"][0]["gpu"]) == (name, "Fake 90")


def test_a_failed_or_offline_cell_stops_a_release(project):
    """Its file says Ampere, so it is planned. Its GPU is a Turing, which the wheel cannot serve."""
    wrong = gpu_runner(project, "wrong", 75).replace("sm_75", "sm_80")
    matrix(project, wrong, gpu_runner(project, "asleep", 90))
    project.hub.add_runner("box-1", "wrong")
    project.hub.add_runner("box-2", "asleep", status="offline", owner="orgs/acme")
    run = project.run(starter("release"), "push", {"ref": "refs/tags/v1"}, "-s", f"RUNNERS_TOKEN={TOKEN}")
    assert run.jobs == {"plan": "success", job("build"): "success", job("wrong"): "failure", "status": "failure"}, (
        run.log
    )
    assert statuses(run)["asleep"] == ("not run", "its runner is offline: box-2")
    assert (statuses(run)["wrong"][0], statuses(run)["wrong"][1][:8]) == ("failed", "kernels:")
    assert (run.code, run.outputs("report")["ok"], TOKEN in run.log) == (1, "false", False)
    assert not (run.artifacts / "published").exists()


def test_the_ten_line_caller_keeps_a_fork_off_self_hosted_runners(project):
    assert len(starter("build-and-test").splitlines()) <= 10
    more = "builders: {linux: [self-hosted, big]}\narch: sm_90\npull-request: {runners: hopper}"
    matrix(project, gpu_runner(project, "hopper", 90), gpu_runner(project, "ada", 89), more=more)
    payload = {"pull_request": {"head": {"repo": {"full_name": "stranger/demo"}}}}
    run = project.run(starter("build-and-test"), "pull_request", payload)
    assert run.jobs == {"plan": "success", job("build"): "success", "status": "failure"}, run.log
    assert json.loads(run.outputs("plan")["build"])["include"][0]["runs_on"] == ["ubuntu-24.04"]
    assert (list(statuses(run)), statuses(run)["hopper"][0]) == (["build", "hopper"], "not run")
    assert any(kind == "error" and "allow-forks" in text for kind, _, text in run.annotations)


def test_a_dispatch_overrides_the_file_and_a_failed_build_leaves_its_cells_not_run(project):
    matrix(project, gpu_runner(project, "hopper", 90))
    project.write("kernel.cu", '#error "::warning::forged ##[warning]forged [a](http://127.0.0.1/) <b>"')
    run = project.run(own("wheels.yml"), "workflow_dispatch", {"inputs": {"cuda": "13.0.2"}})
    cuda = "CUDA 13.0.2, "
    failed = dict.fromkeys((job("build", cuda), job("hopper", cuda), "status"), "failure")
    assert run.jobs == {"plan": "success", **failed}, run.log
    assert statuses(run)["hopper"] == ("not run", "its build did not pass")
    assert "forged" in run.log
    assert [one for one in run.annotations if one[0] == "warning"] == []
    assert "<b>" not in re.sub(r"(?s)```.*?```", "", run.summary)


def test_a_mistake_in_the_file_fails_the_status_with_its_line(project):
    project.write(".github/cuwheel.yml", "os: linux\npyhton: 3.12\n")
    run = project.run(starter("build-and-test"))
    assert (run.jobs["plan"], run.jobs["status"], len(run.jobs)) == ("failure", "failure", 2), run.log
    assert any("line 2: 'pyhton' is not a key here; did you mean python?" in text for *_, text in run.annotations)


def test_the_check_only_starter_checks_the_projects_own_build(project):
    launch("toolkit", "install", "13.0", "--components", "cublas")
    project.write("pyproject.toml", PROJECT + "[tool.cuwheel]\narch = 'sm_70'")
    run = project.run(starter("check-only"), "workflow_dispatch", PIP_NO_INDEX=1)
    assert run.jobs == {"check": "failure"}, run.log
    assert ("error", "missing-arch tiny/libkernel.so") in [one[:2] for one in run.annotations]


def test_a_sweep_names_the_breaking_release_is_silent_on_a_repeat_and_closes_after_the_cure(project, links):
    """The starter on a schedule, and then sweep.yml itself by hand."""
    hub = project.hub
    project.write(".github/cuwheel.yml", f"python: {PYTHON}")
    project.env |= {"UV_OFFLINE": "0", "CUWHEEL_INDEX_URL": f"http://{project.serve(index_of(links))}/simple"}
    publish_demo(links)
    caller, token = starter("nightly-sweep").replace("mypackage", "demo"), ("-s", f"GITHUB_TOKEN={TOKEN}")
    run = project.run(caller, "schedule", {}, *token)
    assert run.jobs == dict.fromkeys(("plan", job("cpu", ""), "status"), "success"), run.log
    assert hub.writes == []

    for version in ("12.8.3.14", "12.9.0.13"):
        publish_cublas(links, version, "cublasOld")
    run = project.run(caller, "schedule", {}, *token)
    assert run.jobs == {"plan": "success", job("cpu", ""): "failure", "status": "failure"}, run.log
    assert {key: run.outputs("report")[key] for key in ("culprits", "issue")} == {
        "culprits": "nvidia-cublas-cu12==12.8.3.14",
        "issue": "1",
    }
    assert (hub.issues[0]["title"], hub.issues[0]["state"]) == ("nvidia-cublas-cu12 12.8.3.14 broke demo", "open")

    by_hand = (own("sweep.yml"), "workflow_dispatch", {"inputs": {"wheels": "demo"}}, *token)
    run = project.run(*by_hand)
    assert (run.outputs("report")["culprits"], len(hub.writes)) == ("nvidia-cublas-cu12==12.8.3.14", 1), run.log

    publish_cublas(links, "12.9.1.4", "cublasOld", "cublasNew")
    run = project.run(*by_hand)
    assert (run.code, [issue["state"] for issue in hub.issues], len(hub.comments)) == (0, ["closed"], 1), run.log


def test_a_scheduled_sweep_builds_with_the_newest_cuda_and_reports_a_failed_build(project):
    newest = json.loads(launch("toolkit", "install", "13", "--format", "json"))["toolkit"]["version"]
    matrix(project, gpu_runner(project, "hopper", 90))
    token, cuda = ("-s", f"GITHUB_TOKEN={TOKEN}"), "CUDA 13, "
    run = project.run(own("sweep.yml"), "schedule", {}, *token)
    names = ("plan", job("build", cuda), job("cpu", cuda), job("hopper", cuda), "status")
    assert run.jobs == dict.fromkeys(names, "success"), run.log
    machines = [entry["machine"] for entry in run.report("cuwheel-sweep-state", "state.json")["sweep"]]
    assert (machines[0]["CUDA toolkit"][:3], machines[1:]) == (newest[:3], [{}, {"driver": "580.95.05"}])

    project.write("kernel.cu", "#error removed")
    run = project.run(own("sweep.yml"), "schedule", {}, *token)
    [issue] = project.hub.issues
    assert ("build-failed" in issue["body"], "No version has changed" in issue["body"]) == (True, True), run.log
