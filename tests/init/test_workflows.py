"""The workflows that `init` writes: who owns their jobs, and whole runs under act, the local runner of GitHub Actions.

GitHub gives a workflow that is called from another owner's repository no self-hosted runner. So the workflows of
`cuwheel init` must hold their jobs themselves. A "cell" is one build or test in a run's report, and a sweep is the
scheduled check of wheels against their newest dependencies.

From the shared fixtures and helpers:
- `WHEELS_WORKFLOW` and `SWEEP` are the paths of the two workflows, and `MATRIX_FILE` that of the file which lists their
  jobs.
- `demo` makes the current folder a small project.
- `repository` is a user's git repository. Its `run` runs a workflow with act, with no network. There,
  `OWNER/cuwheel@COMMIT` leads to this checkout.
- `BACKEND` builds the wheel `tiny` with nvcc. `gpu_runner` returns the entry of a runner with a fake driver.
- `fill_caches` runs cuwheel beforehand, to download what a workflow will need.
- `list_jobs` returns the planned jobs of one kind, such as `build`. `PUBLISH_JOB_YAML` is the example job in
  docs/init.md.
- `toolkit` puts CUDA 13.0 into the cache.
"""

import re
import sys
from pathlib import Path

import pytest
import yaml

from cuwheel.init import init
from tests.support.acting import fill_caches
from tests.support.fake_github import FAKE_GITHUB_TOKEN, FakeGitHub
from tests.support.kit import REPO_ROOT
from tests.support.plans import list_jobs
from tests.support.projects import own_backend_table
from tests.support.setups import MATRIX_FILE, PUBLISH_JOB_YAML, SWEEP, WHEELS_WORKFLOW, replace_in_file
from tests.support.workflow_parts import BACKEND, gpu_runner

pytest_plugins = ["tests.support.acting"]

PYTHON = f"3.{sys.version_info.minor}"
THIS_CHECKOUT = "OWNER/cuwheel@COMMIT"
PUSHED_TAG = {"ref": "refs/tags/v1"}
OWN_RUNNERS = """
builders: {linux: [self-hosted, big]}
runners:
  - {labels: [self-hosted, h100], gpu: H100}
"""


def find_self_hosted_jobs(path, plan, is_called=False):
    """Yield each job that a plan sends to a self-hosted runner, as its id and whether it is in a called workflow."""
    for job_id, job in yaml.safe_load(Path(path).read_text())["jobs"].items():
        if "uses" in job:
            called = re.search(r"\.github/workflows/[^@]+", job["uses"])[0]
            yield from find_self_hosted_jobs(REPO_ROOT / called, plan, is_called=True)
            continue
        labels = str(job["runs-on"])
        if "matrix.runs_on" in labels:
            output = re.search(r"needs\.plan\.outputs\.(\w+)", job["strategy"]["matrix"])[1]
            labels = str([planned["runs_on"] for planned in list_jobs(plan, output)])
        if "self-hosted" in labels:
            yield job_id, is_called


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("workflow", "jobs", "is_called"),
    [
        (WHEELS_WORKFLOW, ["build", "test"], False),
        (SWEEP, ["build", "sweep"], False),
        # These two call a reusable workflow. They show that the search can find such a job.
        (REPO_ROOT / "workflows/build-and-test.yml", ["build", "smoke"], True),
        (REPO_ROOT / "workflows/nightly-sweep.yml", ["build", "sweep"], True),
    ],
)
def test_no_job_of_a_called_workflow_is_self_hosted_in_what_init_writes(demo, cuwheel, workflow, jobs, is_called):
    cuwheel("init")
    MATRIX_FILE.write_text(MATRIX_FILE.read_text() + OWN_RUNNERS)

    found = list(find_self_hosted_jobs(workflow, cuwheel("plan")))

    assert found == [(job_id, is_called) for job_id in jobs]


@pytest.mark.quick
@pytest.mark.parametrize("path", [WHEELS_WORKFLOW, SWEEP])
def test_the_jobs_are_wired_as_in_the_reusable_workflow(demo, cuwheel, path):
    """Neither may gain a condition, a field of the matrix or another pin of `checkout` without the other."""
    cuwheel("init")
    ours, reusable = (yaml.safe_load(file.read_text())["jobs"].values() for file in (path, REPO_ROOT / path))

    for job, twin in zip(ours, reusable, strict=True):
        for key in ("if", "strategy", "container", "timeout-minutes"):
            assert job.get(key) == twin.get(key)
        assert job["steps"][:-1] == twin["steps"][:-1]


@pytest.fixture
def github(repository):
    """Return the `FakeGitHub` that the repository's workflows talk to."""
    fake = FakeGitHub(repository.serve, repository.artifact_store)
    repository.env |= fake.env
    return fake


def set_up_tiny(repository, settings=""):
    """Write a tiny CUDA project for this Python, and run `init` in it."""
    metadata = f"[project]\nname = 'tiny'\nversion = '1.0'\nrequires-python = '=={PYTHON}.*'\n"
    repository.write("pyproject.toml", own_backend_table() + metadata + settings)
    repository.write("backend.py", BACKEND)
    repository.write("kernel.cu", "__global__ void twice(float *x) { *x *= 2; }")
    assert not init(repository.path, uses=THIS_CHECKOUT).failed


def add_gpu_runner(repository):
    replace_in_file(repository.path / MATRIX_FILE, "# runners:\n", f"runners:\n{gpu_runner(repository, 'hopper', 90)}")


def statuses_by_column(run, artifact="cuwheel-report"):
    """Return the status of each cell in a run's report, by its column: `build`, or the name of its test machine."""
    assert run.code == 0, run.log
    return {cell["column"]: cell["status"] for cell in run.report(artifact)["cells"]}


@pytest.mark.usefixtures("github", "toolkit")
def test_a_project_goes_from_plan_to_status_with_a_gpu_runner(repository):
    """The project has settings, so that it takes the toolkit that other tests have fetched."""
    set_up_tiny(repository, "[tool.cuwheel]\ncuda = '13.0'\narch = 'sm_90'")
    add_gpu_runner(repository)

    run = repository.run((repository.path / WHEELS_WORKFLOW).read_text())

    assert statuses_by_column(run) == {"build": "passed", "hopper": "passed"}
    assert run.jobs["plan"] == run.jobs["status"] == "success"


@pytest.mark.slow
@pytest.mark.usefixtures("github")
def test_the_defaults_pass_with_no_gpu_runner_and_publish_a_wheel_that_pypi_takes(repository):
    set_up_tiny(repository)
    fill_caches("ship", repository.path, "--cuda", "12.8", "-o", repository.work_folder / "unused")

    run = repository.run((repository.path / WHEELS_WORKFLOW).read_text() + PUBLISH_JOB_YAML, "push", PUSHED_TAG)

    assert statuses_by_column(run) == {"build": "passed"}
    assert run.files("published") == ["tiny-1.0-py3-none-manylinux_2_28_x86_64.whl"]
    assert "GPU" in run.summary


@pytest.mark.slow
def test_the_sweep_passes_and_then_opens_an_issue(repository, github):
    fill_caches("toolkit", "install", "13")
    set_up_tiny(repository, "[tool.cuwheel]\ncuda = '13.0'\narch = 'sm_90'")
    add_gpu_runner(repository)
    workflow = (repository.path / SWEEP).read_text()

    healthy = repository.run(workflow, "schedule", secrets={"GITHUB_TOKEN": FAKE_GITHUB_TOKEN})

    assert statuses_by_column(healthy, "cuwheel-sweep-report") == {
        "build": "passed",
        "cpu": "passed",
        "hopper": "passed",
    }
    assert github.issues == []

    repository.write("kernel.cu", "#error removed")
    broken = repository.run(workflow, "schedule", secrets={"GITHUB_TOKEN": FAKE_GITHUB_TOKEN})

    assert broken.jobs["status"] == "failure", broken.log
    (issue,) = github.issues
    assert "No version has changed" in issue["body"]  # so the first run's state was found
