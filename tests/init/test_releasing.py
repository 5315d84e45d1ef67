"""Whole runs of the release workflow that `init` writes, under act, the local runner of GitHub Actions.

From the shared fixtures and helpers:
- `repository` is a user's git repository. Its `run` runs a workflow with act, with no network but the test's servers.
- `FakePages` is a fake of GitHub with releases, issues, a git repository and a Pages site.
- `torches` has small stand-ins for torch. An extension for one minor release does not load with another.
- `gpu_runner` returns the matrix file's entry for a runner with a fake driver. `BACKEND` builds the wheel `tiny`.
- `links` is a folder of wheels for --find-links.
- A run's `jobs` has the result of each job that ran, and `files(name)` lists the files of one of its artifacts.
- A "night" is a scheduled run, which builds the wheels that the release still lacks. A "label" is a local version such
  as +cu130, which PyPI refuses. `combine: true` joins the wheels of several builds, the "parts", into one.
"""

import sys
from pathlib import Path

import pytest

from cuwheel.init import init
from tests.support import torches
from tests.support.fake_github import FAKE_GITHUB_TOKEN
from tests.support.fake_pages import FakePages
from tests.support.kit import compile_extension, run_checked, write_demo_wheel
from tests.support.projects import own_backend_table
from tests.support.setups import MATRIX_FILE, RELEASE_WORKFLOW, git
from tests.support.workflow_parts import BACKEND, gpu_runner

pytest_plugins = ["tests.support.acting"]
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("toolkit")]

PYTHON = f"3.{sys.version_info.minor}"
TORCHES = ("2.90", "2.91", "2.92", "2.93")  # later than any that cuwheel's table has
TORCH_TAG = f"cp3{sys.version_info.minor}-cp3{sys.version_info.minor}-manylinux_2_28_x86_64"
# Returns the wheel that the test has compiled for the build's torch.
TORCH_BACKEND = """
import glob, importlib.metadata, os, shutil
def build_wheel(folder, *_, **__):
    assert not [name for name, value in os.environ.items() if "secret" in value]
    torch = importlib.metadata.version("torch").rpartition(".")[0]
    assert torch != os.environ.get("BROKEN_TORCH"), "this torch has changed its API"
    return os.path.basename(shutil.copy(glob.glob(f"compiled/{torch}/*.whl")[0], folder))
"""


@pytest.fixture
def github(repository, tmp_path):
    fake = FakePages(repository.serve, tmp_path / "server", repository.artifact_store)
    repository.env |= fake.env
    return fake


def set_up(repository, github, *, name, backend, matrix, settings=""):
    """Write a project and its workflows, and tag that as v1.0. A later commit breaks the default branch's build."""
    metadata = f"[project]\nname = '{name}'\nversion = '1.0'\n[tool.cuwheel]\narch = 'sm_90'\n{settings}"
    repository.write("pyproject.toml", own_backend_table() + metadata)
    repository.write("backend.py", backend)
    assert not init(repository.path, uses="OWNER/cuwheel@COMMIT", publish_to="pages,pypi").failed
    repository.write(MATRIX_FILE, f"python: {PYTHON}\n{matrix}")
    git("add", ".", cwd=repository.path)
    git("commit", "-qm", "Release", cwd=repository.path)
    git("tag", "v1.0", cwd=repository.path)
    github.tags.add("v1.0")
    repository.write("backend.py", "raise SystemExit('only the tag may be built')")
    git("commit", "-qam", "Start on the next release", cwd=repository.path)


def run(repository, event, **variables):
    payload = {"ref": "refs/tags/v1.0"} if event == "push" else None
    workflow = (repository.path / RELEASE_WORKFLOW).read_text()
    return repository.run(workflow, event, payload, secrets={"GITHUB_TOKEN": FAKE_GITHUB_TOKEN}, **variables)


def offer_torch(links, torch):
    torches.publish(links, f"{torch}.0", "13.0", tag=TORCH_TAG, loads_cudnn=False)  # that cuDNN is CUDA 12's


def built_torches(finished):
    return [torch for torch in TORCHES if any(f"torch {torch}" in job for job in finished.jobs)]


def released_wheels(github):
    return sorted(name for name in github.files_of("v1.0") if name.endswith(".whl"))


def install_and_import(repository, github, links, torch):
    """Install the wheel for one torch from the served index with pip, in the namespace, and import it."""
    environment = repository.work_folder / f"user-{torch}"
    run_checked(sys._base_executable, "-m", "venv", "--without-pip", environment)
    options = f"--isolated --python {environment}/bin/python install --no-cache-dir --find-links {links}"
    index = f"{github.site_url}whl/cu130torch{torch}"
    script = (
        f"{sys._base_executable} -m pip {options} --index-url {index} demo && {environment}/bin/python -c"
        ' \'import demo, importlib.metadata as m; print(m.version("demo"), m.version("torch"))\''
    )
    code, output = repository.run_in_namespace(["/usr/bin/env", "PIP_CONFIG_FILE=/dev/null", "sh", "-c", script])
    assert code == 0, output
    return output.splitlines()[-1]


@pytest.mark.usefixtures("no_pip_settings")
def test_a_tag_is_released_and_the_nights_add_the_wheels_for_new_torches(repository, github, links):
    torches.publish_dependencies(links)
    for torch in TORCHES:
        init_py = "import torch\nfrom . import _core\n"
        write_demo_wheel(repository.path / "compiled" / torch, torches.extension_of(torch), init=init_py)
    for torch in TORCHES[:2]:
        offer_torch(links, torch)
    matrix = f"torch: latest-2\nrunners:\n{gpu_runner(repository, 'hopper', 90)}"
    set_up(repository, github, name="demo", backend=TORCH_BACKEND, matrix=matrix, settings="no-old-cuda = true")
    repository.env |= {"CUWHEEL_NO_INDEX": "1", "CUWHEEL_FIND_LINKS": links}

    before_any_release = run(repository, "schedule")

    assert before_any_release.jobs == {"plan": "success", "issue": "success"}, before_any_release.log

    tagged = run(repository, "push")

    assert tagged.code == 0, tagged.log
    assert built_torches(tagged) == ["2.90", "2.91"]
    assert [name.split("-")[1] for name in released_wheels(github)] == ["1.0+cu130torch2.90", "1.0+cu130torch2.91"]
    assert tagged.files("attested") == released_wheels(github)
    assert "pypi" not in tagged.jobs
    first_files = github.files_of("v1.0")

    offer_torch(links, "2.92")
    first_night = run(repository, "schedule")

    assert first_night.code == 0, first_night.log
    assert built_torches(first_night) == ["2.92"]
    assert github.files_of("v1.0").items() > first_files.items()
    for torch in TORCHES[:3]:
        assert install_and_import(repository, github, links, torch) == f"1.0+cu130torch{torch} {torch}.0"

    github.writes.clear()
    second_night = run(repository, "schedule")

    assert second_night.jobs == dict.fromkeys(["plan", "status", "index", "issue"], "success"), second_night.log
    assert github.writes == github.issues == []
    assert len(github.built_commits) == 2

    offer_torch(links, "2.93")
    failing_nights = [run(repository, "schedule", BROKEN_TORCH="2.93") for _ in range(4)]

    assert [built_torches(night) for night in failing_nights] == [["2.93"], ["2.93"], ["2.93"], []]
    [issue] = github.issues
    assert issue["state"] == "open"
    assert "torch 2.93" in issue["body"].replace("\\", "")
    assert len(released_wheels(github)) == 3

    by_hand = run(repository, "workflow_dispatch")

    assert by_hand.code == 0, by_hand.log
    assert issue["state"] == "closed"
    assert install_and_import(repository, github, links, "2.93") == "1.0+cu130torch2.93 2.93.0"


def test_a_wheel_without_a_label_goes_to_pypi_too_and_a_failed_test_releases_nothing(repository, github):
    github.immutable = True
    repository.write("kernel.cu", "__global__ void twice(float *x) { *x *= 2; }")
    matrix = f"cuda: 13.0\nrunners:\n{gpu_runner(repository, 'hopper', 90)}"
    set_up(repository, github, name="tiny", backend=BACKEND, matrix=matrix)

    failed = run(repository, "push", CUWHEEL_TEST_COMMAND="exit 1")

    assert failed.jobs["status"] == "failure", failed.log
    assert failed.jobs.keys().isdisjoint(["publish", "index", "pypi"])
    assert github.releases == []

    passed = run(repository, "push")

    assert passed.code == 0, passed.log
    assert passed.files("published") == released_wheels(github) != []
    assert (
        Path(passed.artifacts, "published", *released_wheels(github)).read_bytes() in github.files_of("v1.0").values()
    )
    assert b"tiny-1.0" in github.read("whl/simple/tiny/index.html")
    assert b"Fake 90" in github.read("whl/cuwheel-index.json")


def test_a_combined_wheel_is_released_without_its_parts(repository, github):
    write_demo_wheel(repository.path / "compiled", compile_extension())
    backend = "import glob, os, shutil\ndef build_wheel(folder, *_, **__):\n"
    backend += "    return os.path.basename(shutil.copy(glob.glob('compiled/*.whl')[0], folder))\n"
    set_up(repository, github, name="demo", backend=backend, matrix="cuda: [cpu, 13.0]\ncombine: true")

    tagged = run(repository, "push")

    assert tagged.code == 0, tagged.log
    assert [name.split("-")[1] for name in released_wheels(github)] == ["1.0"]
    assert tagged.files("published") == released_wheels(github)
    assert run(repository, "schedule").jobs == dict.fromkeys(["plan", "status", "index", "issue"], "success")
