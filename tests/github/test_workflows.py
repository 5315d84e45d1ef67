"""Test the reusable workflows and the starters, from a user's repository.

A *starter* is a file of workflows/, which a user copies and which calls a reusable workflow of .github/workflows/. The
report has a *cell* for each build and for each test on a runner, in the *column* `build`, `cpu` or the runner's name.
The *matrix file*, .github/cuwheel.yml, lists the versions and the runners. A sweep is the scheduled check of wheels
against their newest dependencies. GitHub's cache keeps cuwheel's *environment*, whose first part is named `core`, the
CUDA *toolkit*, and the *facts* that were read from dependencies' wheels.

From the shared fixtures and helpers:
- `repository` is a user's git repository. Its `run` runs a workflow with act, the local runner of GitHub Actions, and
  returns the jobs' results, the outputs, the annotations and the log. `OWNER/cuwheel@COMMIT` leads to this checkout.
- `fill_caches` runs cuwheel beforehand, to download what a workflow will need. The workflows have no network.
- `BACKEND` is a tiny build backend that calls nvcc, and `own_backend_table` is the [build-system] that names it.
- `gpu_runner` returns the matrix file's entry for a runner with a fake GPU of the given architecture.
- `RegistryProxy` lets a workflow reach the package index after all, and notes what is fetched. `env_for_sole_index`
  returns the variables that hide pip's other sources.
- `write_fake_driver` writes a fake NVIDIA driver, version 580.95.05, whose GPU has the architecture in FAKE_GPUS.
- `publish_demo` writes the wheel `demo` and its dependencies into the folder `links`. `demo` calls the function
  `cublasNew`.
- `publish_cublas` adds a version of cuBLAS with the given functions. A version without `cublasNew` breaks `demo`.
- `toolkit` installs CUDA 13.0 from PyPI, and is its folder.
- Exit code 1 means that a fault was found or a step failed.
"""

import json
import os
import re
import sys

import pytest

from cuwheel.catalog.tables import load_table
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from cuwheel.remote.conda import Channel
from cuwheel.remote.download import DownloadProgress, DownloadSource, download
from cuwheel.wheel.target import Target
from tests.support.acting import expand_self_references, fill_caches
from tests.support.fake_github import FAKE_GITHUB_TOKEN, FakeGitHub
from tests.support.indexes import make_index_handler
from tests.support.kit import REPO_ROOT
from tests.support.projects import own_backend_table
from tests.support.registry_proxy import RegistryProxy, env_for_sole_index
from tests.support.releases import publish_cublas, publish_demo
from tests.support.workflow_parts import BACKEND, gpu_runner

pytest_plugins = ["tests.support.acting"]

PYTHON = f"3.{sys.version_info.minor}"
PUSHED_TAG = {"ref": "refs/tags/v1"}
OWN_PULL_REQUEST = {"pull_request": {"head": {"repo": {"full_name": "acme/demo"}}}}
KERNEL = "__global__ void twice(float *x) { *x *= 2; }"
JOB_TOKEN = {"GITHUB_TOKEN": FAKE_GITHUB_TOKEN}


@pytest.fixture
def github(repository):
    """Return the `FakeGitHub` that the repository's workflows talk to."""
    fake = FakeGitHub(repository.serve, repository.artifact_store)
    repository.env |= fake.env
    return fake


@pytest.fixture
def project(repository, github, toolkit):
    """Return the `Repository`, with a tiny CUDA project in it and its toolkit in the cache."""
    repository.write("pyproject.toml", own_backend_table())
    repository.write("backend.py", BACKEND)
    repository.write("kernel.cu", KERNEL)
    return repository


def starter(name):
    """Return the text of a starter."""
    return (REPO_ROOT / "workflows" / f"{name}.yml").read_text()


def reusable(name):
    """Return the text of a reusable workflow, fit to be started by an event and not by a caller."""
    return expand_self_references((REPO_ROOT / ".github/workflows" / f"{name}.yml").read_text())


def write_matrix(repository, *runners, more_keys="arch: [sm_80, sm_90]"):
    """Write a matrix file with CUDA 13.0, this Python, and entries from `gpu_runner`."""
    text = f"cuda: [13.0]\npython: [{PYTHON}]\n{more_keys}\nrunners:\n{''.join(runners)}"
    repository.write(".github/cuwheel.yml", text)


def job(column, cuda="13.0"):
    """Return the name of a column's job. A test of a published wheel has no CUDA version."""
    if cuda is None:
        return f"{column} (linux, Python {PYTHON})"
    return f"{column} (linux, CUDA {cuda}, Python {PYTHON})"


def ccache_channel(folder):
    """Copy ccache's packages from conda-forge into a folder, since a job has no network, and return the folder."""
    store = WheelStore(Settings().package_source_options)
    channel = Channel(store.options, Target.from_options())
    for filename, sha256 in load_table("ccache")["packages"][channel.subdir].items():
        path = f"{channel.subdir}/{filename}"
        download(DownloadSource(filename, channel.url(path), sha256), folder / path, store.client, DownloadProgress())
    return folder


def cells(run):
    """Return the status and the reason of each cell in a run's report, by column."""
    return {cell["column"]: (cell["status"], cell["reason"]) for cell in run.report()["cells"]}


def test_the_release_starter_builds_once_tests_on_each_gpu_and_publishes(project):
    write_matrix(project, gpu_runner(project, "hopper", 90), gpu_runner(project, "volta", 70))

    run = project.run(starter("release"), "push", PUSHED_TAG, GH_TOKEN="a secret")

    assert run.jobs == dict.fromkeys(("plan", job("build"), job("hopper"), "status", "publish"), "success"), run.log
    assert run.code == 0, run.log
    assert cells(run) == {
        "build": ("passed", ""),
        "hopper": ("passed", ""),
        "volta": ("dropped", "the nvcc of CUDA 13.0 lacks sm_70"),
    }
    assert "| linux | 13.0 | \u2705 passed | \u2705 passed | dropped |" in run.summary

    (wheel_name,) = run.files("published")
    built = run.artifacts / f"cuwheel-wheels-build-linux-cuda13.0-py{PYTHON}" / wheel_name
    assert built.read_bytes() == (run.artifacts / "published" / wheel_name).read_bytes()

    job_id = f"hopper-linux-cuda13.0-py{PYTHON}"
    tested = run.report(f"cuwheel-job-{job_id}", f"{job_id}.json")["wheels"][0]
    assert os.path.basename(tested["path"]) == wheel_name
    assert tested["kernels"][0]["gpu"] == "Fake 90"


def test_a_failed_or_offline_cell_stops_a_release(project, github):
    """The matrix file says that `wrong` has an sm_80, so it gets a job. It has an sm_75, which the wheel lacks."""
    write_matrix(project, gpu_runner(project, "wrong", 75, declared_arch=80), gpu_runner(project, "asleep", 90))
    github.add_runner("box-1", "wrong")
    github.add_runner("box-2", "asleep", status="offline", owner="orgs/acme")

    run = project.run(starter("release"), "push", PUSHED_TAG, secrets={"RUNNERS_TOKEN": FAKE_GITHUB_TOKEN})

    expected_jobs = {"plan": "success", job("build"): "success", job("wrong"): "failure", "status": "failure"}
    assert run.jobs == expected_jobs, run.log
    assert cells(run)["asleep"] == ("not run", "its runner is offline: box-2")
    status, reason = cells(run)["wrong"]
    assert status == "failed"
    assert reason.startswith("kernels:")
    assert run.code == 1
    assert run.outputs("report")["ok"] == "false"
    assert FAKE_GITHUB_TOKEN not in run.log
    assert not (run.artifacts / "published").exists()


def test_the_ten_line_caller_keeps_a_fork_off_self_hosted_runners(project):
    assert len(starter("build-and-test").splitlines()) <= 10
    more_keys = "builders: {linux: [self-hosted, big]}\narch: sm_90\npull-request: {runners: hopper}"
    write_matrix(project, gpu_runner(project, "hopper", 90), gpu_runner(project, "ada", 89), more_keys=more_keys)
    from_a_fork = {"pull_request": {"head": {"repo": {"full_name": "stranger/demo"}}}}

    run = project.run(starter("build-and-test"), "pull_request", from_a_fork)

    assert run.jobs == {"plan": "success", job("build"): "success", "status": "failure"}, run.log
    assert json.loads(run.outputs("plan")["build"])["include"][0]["runs_on"] == ["ubuntu-24.04"]
    assert list(cells(run)) == ["build", "hopper"]
    status, _reason = cells(run)["hopper"]
    assert status == "not run"
    errors = [annotation.text for annotation in run.annotations if annotation.level == "error"]
    assert any("allow-forks" in text for text in errors)


def test_a_dispatch_overrides_the_file_and_a_failed_build_leaves_its_cells_not_run(project, toolkit):
    """The compiler's message imitates workflow commands and markup, and none of that may take effect."""
    write_matrix(project, gpu_runner(project, "hopper", 90))
    project.write("kernel.cu", '#error "::warning::forged ##[warning]forged [a](http://127.0.0.1/) <b>"')
    release = toolkit.name.partition("-")[0]  # such as 13.0.3; the jobs have no network to fetch another

    run = project.run(reusable("wheels"), "workflow_dispatch", {"inputs": {"cuda": release}})

    assert run.jobs == {
        "plan": "success",
        job("build", cuda=release): "failure",
        job("hopper", cuda=release): "failure",
        "status": "failure",
    }, run.log
    assert cells(run)["hopper"] == ("not run", "its build did not pass")
    assert "forged" in run.log
    assert run.titles("warning") == []
    outside_code_blocks = re.sub(r"(?s)```.*?```", "", run.summary)
    assert "<b>" not in outside_code_blocks


def test_another_owners_workflow_fails_at_once_if_the_matrix_has_a_self_hosted_runner(project):
    """act lacks `job.workflow_repository`, so the test puts a name in its place."""
    write_matrix(project, gpu_runner(project, "hopper", 90))
    workflow = reusable("wheels").replace("job.workflow_repository", "'other/cuwheel'")

    run = project.run(workflow, "workflow_dispatch")

    assert run.jobs == {"plan": "failure", "status": "failure"}, run.log
    assert any("[self-hosted, hopper]" in text and "cuwheel init" in text for _, _, text in run.annotations)


def test_a_mistake_in_the_file_fails_the_status_with_its_line(project):
    """The jobs are GitHub's own here, and its cache is down, which must not keep them from running."""
    project.write(".github/cuwheel.yml", "os: linux\npyhton: 3.12\n")

    run = project.run(starter("build-and-test"), RUNNER_ENVIRONMENT="github-hosted", CACHE_IS_DOWN=1)

    assert "the cache service is down" in run.log
    assert run.jobs == {"plan": "failure", "status": "failure"}, run.log
    message = "line 2: 'pyhton' is not a key here; did you mean python?"
    assert any(message in annotation.text for annotation in run.annotations)


@pytest.mark.slow
def test_a_second_run_restores_its_caches_and_a_damaged_one_fails_nothing(project):
    """Each job starts with nothing on its disk. The wheel needs cuRAND, so that there are facts to keep."""
    proxy = RegistryProxy(project.serve)
    project.env |= proxy.env | env_for_sole_index(proxy.env["PIP_INDEX_URL"])
    project.env |= {"CUWHEEL_NO_LOWEST": 1, "CUWHEEL_NO_OLD_CUDA": 1}
    project.imitate_hosted_runners()
    project.write("backend.py", BACKEND.replace('"kernel.cu",', '"kernel.cu", "-lcurand",'))
    project.write("kernel.cu", "#include <curand.h>\nvoid version(int *v) { curandGetVersion(v); }\n" + KERNEL)
    project.write(".github/cuwheel.yml", f"cuda: [13.0]\npython: [{PYTHON}]\narch: sm_90\nfree-disk: true\nswap: 1")

    def run_starter(event="push", payload=None):
        """Run the workflow, which must pass. Return the reason of each step of its build."""
        proxy.transfers.clear()
        run = project.run(starter("build-and-test"), event, payload)
        assert run.jobs == dict.fromkeys(("plan", job("build"), "status"), "success"), run.log
        build_id = f"build-linux-cuda13.0-py{PYTHON}"
        return {
            step["name"]: step["reason"] for step in run.report(f"cuwheel-job-{build_id}", f"{build_id}.json")["steps"]
        }

    first = run_starter()

    keys = project.cache_keys
    assert [key.split("-")[1] for key in keys] == ["environment", "environment", "facts", "toolkit"], first
    assert {"uv", "lief", "nvidia_cuda_nvcc", "nvidia_curand"} <= {name.split("-")[0] for name in proxy.packages()}
    assert list(first)[:3] == ["free-disk", "swap", "cache"]
    assert "swapon" in project.sudo.with_suffix(".log").read_text()  # a stand-in, which does nothing

    second = run_starter()

    assert second["cache"] == "environment restored; toolkit restored; facts restored; compiled not found"
    assert second["toolkit"].endswith("from the cache")
    assert proxy.packages("pip") == []
    # A file list that was read by range requests is read once more. No wheel is downloaded.
    by_cuwheel = [transfer for transfer in proxy.transfers if transfer.client == "cuwheel"]
    assert all(transfer.size <= 1 << 16 for transfer in by_cuwheel if transfer.name.endswith(".whl"))
    installed_for_the_import = ["nvidia_cuda_runtime", "nvidia_curand"]  # cuRAND requires the first
    assert [name.split("-")[0] for name in proxy.packages("uv")] == installed_for_the_import
    assert project.cache_keys == keys

    for entry in [*project.cache_store.glob("*/*/*-core-*"), *project.cache_store.glob("*/*/*-toolkit-*")]:
        os.truncate(entry, entry.stat().st_size // 2)
    assert "toolkit not found" in run_starter("pull_request", OWN_PULL_REQUEST)["cache"]
    assert project.cache_keys == keys


@pytest.mark.slow
def test_a_build_that_was_stopped_carries_on_from_githubs_cache_or_from_its_own_artifact(project):
    proxy = RegistryProxy(project.serve)
    project.env |= proxy.env | env_for_sole_index(proxy.env["PIP_INDEX_URL"])
    project.env |= {"CUWHEEL_NO_LOWEST": 1, "CUWHEEL_NO_OLD_CUDA": 1, "CUWHEEL_NO_COMPILER_CACHE": 0}
    project.env["CUWHEEL_CONDA_CHANNEL"] = ccache_channel(project.work_folder / "channel")
    project.imitate_hosted_runners()
    compile_and_stall = 'subprocess.run("nvcc -c kernel.cu && sleep $STALL", shell=True, check=True)\n    '
    project.write("backend.py", BACKEND.replace("subprocess.run(", compile_and_stall + "subprocess.run("))
    project.write(".github/cuwheel.yml", f"cuda: [13.0]\npython: [{PYTHON}]\narch: sm_90")
    build_id = f"build-linux-cuda13.0-py{PYTHON}"

    def run_starter(**variables):
        run = project.run(starter("build-and-test"), **variables)
        artifacts = project.artifact_store / str(variables["GITHUB_RUN_ID"])
        return run, json.loads((artifacts / f"cuwheel-job-{build_id}/{build_id}.json").read_text())

    run, report = run_starter(GITHUB_RUN_ID=1, STALL=600, CUWHEEL_BUILD_TIMEOUT=40)

    assert run.jobs[job("build")] == "failure"
    assert "run it again, and it carries on" in report["error"]

    run, report = run_starter(GITHUB_RUN_ID=2, STALL=0)

    assert run.jobs[job("build")] == "success", run.log
    assert report["compiler_cache"]["hits"] == 1

    (entry,) = project.cache_store.glob("*/*/cuwheel-compiled-*")
    entry.unlink()
    run, report = run_starter(GITHUB_RUN_ID=1, GITHUB_RUN_ATTEMPT=2, STALL=0)

    assert run.jobs[job("build")] == "success", run.log
    assert "compiled not found" in run.log
    assert report["compiler_cache"]["hits"] == 1


def test_the_check_only_starter_checks_the_projects_own_build(project):
    fill_caches("toolkit", "install", "13.0", "--components", "cublas")
    project.write("pyproject.toml", own_backend_table() + "[tool.cuwheel]\narch = 'sm_70'")

    run = project.run(starter("check-only"), "workflow_dispatch", PIP_NO_INDEX=1)

    assert run.jobs == {"check": "failure"}, run.log
    assert "missing-arch tiny/libkernel.so" in run.titles("error")


def test_a_sweep_names_the_breaking_release_is_silent_on_a_repeat_and_closes_after_the_fix(project, github, links):
    """The starter runs twice on a schedule, and then sweep.yml itself is started twice by hand."""
    project.write(".github/cuwheel.yml", f"python: {PYTHON}")
    project.env |= {"UV_OFFLINE": "0", "CUWHEEL_INDEX_URL": f"http://{project.serve(make_index_handler(links))}/simple"}
    publish_demo(links)

    def sweep_on_schedule():
        return project.run(starter("nightly-sweep").replace("mypackage", "demo"), "schedule", secrets=JOB_TOKEN)

    def sweep_by_hand():
        return project.run(reusable("sweep"), "workflow_dispatch", {"inputs": {"wheels": "demo"}}, secrets=JOB_TOKEN)

    healthy = sweep_on_schedule()

    assert healthy.jobs == {"plan": "success", job("cpu", cuda=None): "success", "status": "success"}, healthy.log
    assert github.writes == []

    for version in ("12.8.3.14", "12.9.0.13"):
        publish_cublas(links, version, "cublasOld")
    broken = sweep_on_schedule()

    assert broken.jobs == {"plan": "success", job("cpu", cuda=None): "failure", "status": "failure"}, broken.log
    assert broken.outputs("report")["culprits"] == "nvidia-cublas-cu12==12.8.3.14"
    assert broken.outputs("report")["issue"] == "1"
    assert github.issues[0]["title"] == "nvidia-cublas-cu12 12.8.3.14 broke demo"
    assert github.issues[0]["state"] == "open"

    still_broken = sweep_by_hand()

    assert still_broken.outputs("report")["culprits"] == "nvidia-cublas-cu12==12.8.3.14", still_broken.log
    assert len(github.writes) == 1, still_broken.log

    publish_cublas(links, "12.9.1.4", "cublasOld", "cublasNew")
    fixed = sweep_by_hand()

    assert fixed.code == 0, fixed.log
    assert [issue["state"] for issue in github.issues] == ["closed"]
    assert len(github.comments) == 1


@pytest.mark.slow
def test_a_scheduled_sweep_builds_with_the_newest_cuda_and_reports_a_failed_build(project, github):
    newest_cuda = json.loads(fill_caches("toolkit", "install", "13", "--format", "json"))["toolkit"]["version"]
    write_matrix(project, gpu_runner(project, "hopper", 90))

    healthy = project.run(reusable("sweep"), "schedule", secrets=JOB_TOKEN)

    matrix_jobs = [job(column, cuda="13") for column in ("build", "cpu", "hopper")]
    assert healthy.jobs == dict.fromkeys(("plan", *matrix_jobs, "status"), "success"), healthy.log
    build, cpu_test, gpu_test = healthy.report("cuwheel-sweep-state", "state.json")["sweep"]
    assert build["machine"]["CUDA toolkit"][:3] == newest_cuda[:3]
    assert cpu_test["machine"] == {}
    assert gpu_test["machine"] == {"driver": "580.95.05"}

    project.write("kernel.cu", "#error removed")
    broken = project.run(reusable("sweep"), "schedule", secrets=JOB_TOKEN)

    (issue,) = github.issues
    assert "build-failed" in issue["body"], broken.log
    assert "No version has changed" in issue["body"], broken.log
