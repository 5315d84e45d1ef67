"""Test `combine: true` in the matrix file: how it is planned, and that the workflows test and publish the joined wheel.

The matrix file lists the versions to build for, and `cuwheel plan` turns it into jobs. A job's `combining` names the
builds that are joined with its own. The status job is the one that gathers the others' reports, with a "cell" for each
job. A sweep is the scheduled check of wheels, and a starter is a workflow of workflows/ that users copy.

From the shared fixtures and helpers:
- `repository` is a user's git repository. Its `run` runs a workflow with act, the local runner of GitHub Actions.
- `gpu_runner` returns the matrix file's entry for a runner with a fake GPU of the given architecture.
- `list_jobs` returns a plan's `build` jobs, which make wheels, or its `smoke` jobs, which test them.
- `write_report` writes the report of a job that has tested a wheel.
- `Proof` is what `cuwheel publish` asks whether a wheel has passed its tests.
- `links` is a folder of wheels for --find-links. `toolkit` installs CUDA 13.0 from PyPI, and is its folder.
- Exit code 2 means that the input is bad.
"""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from cuwheel.analysis.job_reports import JobReports
from cuwheel.config import Settings
from cuwheel.errors import StepError
from cuwheel.github.combining import join_for_publishing
from cuwheel.publish.proof import Proof
from cuwheel.results import Result
from cuwheel.storage.files import sha256_of
from tests.support.fake_github import FakeGitHub
from tests.support.job_reports import write_report
from tests.support.kit import REPO_ROOT, write_wheel
from tests.support.plans import list_jobs
from tests.support.projects import own_backend_table
from tests.support.workflow_parts import gpu_runner

pytest_plugins = ["tests.support.acting"]

# It builds libtiny_cuda.so or libtiny_cpu.so, and the package loads all that it finds.
BACKEND = """
import os, subprocess, zipfile

def build_wheel(folder, *_, **__):
    library = f"libtiny_{os.environ['BACKEND']}.so"
    command = {"cuda": ["nvcc", "-Xcompiler=-fPIC", "kernel.cu"], "cpu": ["gcc", "-fPIC", "plain.c"]}
    subprocess.run([*command[os.environ["BACKEND"]], "-shared", "-o", library], check=True)
    with zipfile.ZipFile(os.path.join(folder, name := "tiny-1.0-py3-none-linux_x86_64.whl"), "w") as wheel:
        wheel.write(library, f"tiny/{library}")
        wheel.writestr("tiny/__init__.py", "import ctypes, glob; [*map(ctypes.CDLL, glob.glob(__path__[0] + '/*.so'))]")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0\\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-linux_x86_64\\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    return name
"""
SETTINGS = """
[tool.cuwheel]
build-environment = { BACKEND = "cuda" }

[[tool.cuwheel.overrides]]
select = { cuda = "none" }
build-environment = { BACKEND = "cpu" }
"""


def plan(cuwheel, matrix, *flags, settings=""):
    """Write a matrix file that has `combine: true`, and a project's settings, and run `cuwheel plan`."""
    Path("matrix.yml").write_text(f"combine: true\n{matrix}")
    Path("pyproject.toml").write_text(f'[project]\nname = "demo"\nversion = "1.0"\n[tool.cuwheel]\n{settings}')
    return cuwheel("plan", "matrix.yml", *flags)


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_the_builds_of_each_system_and_python_are_joined_and_tested_together(cuwheel):
    matrix = "os: [linux, windows]\ncuda: [12.8, 13.0, cpu]\npython: [3.11, 3.12]"

    ran = plan(cuwheel, matrix, settings='first-wins = ["*_cpu.so"]')

    tested = {job["combining"]["id"]: job["combining"] for job in list_jobs(ran, "smoke")}
    assert sorted(tested) == ["linux-py3.11", "linux-py3.12", "windows-py3.11", "windows-py3.12"]
    assert tested["linux-py3.12"] == {
        "id": "linux-py3.12",
        "builds": [f"build-linux-{backend}-py3.12" for backend in ("cuda12.8", "cuda13.0", "cpu")],
        "py3_none": False,
        "first_wins": ["*_cpu.so"],
    }
    assert all(job["id"] in tested[job["combining"]["id"]]["builds"] for job in list_jobs(ran, "build"))


@pytest.mark.quick
def test_a_project_without_pythons_abi_gets_one_wheel_for_each_system_and_a_sweep_gets_none(cuwheel):
    matrix = "cuda: [12.8, 13.0]\npython: [3.11, 3.12]\nabi: py3"

    builds = list_jobs(plan(cuwheel, matrix), "build")
    swept = list_jobs(plan(cuwheel, matrix, "--section", "sweep"), "build")

    assert [(job["combining"]["id"], job["combining"]["py3_none"]) for job in builds] == [("linux", True)] * 2
    assert [job.get("combining") for job in swept] == [None, None]


@pytest.mark.quick
def test_builds_with_names_of_their_own_are_refused_before_any_is_built(cuwheel):
    ran = plan(cuwheel, "cuda: [12.8, 13.0]", settings='name-suffix = "cu{cuda_major}"')

    assert ran.code == 2
    assert "name-suffix" in ran.err


@pytest.mark.quick
def test_a_published_combined_wheel_stands_for_all_its_builds(cuwheel, links):
    write_wheel(links, "demo", tag="cp311-cp311-manylinux_2_28_x86_64")

    ran = plan(cuwheel, "cuda: [12, 13.0, cpu]\npython: [3.11, 3.12]", "--missing-from", links)

    assert [job["python"] for job in list_jobs(ran, "build")] == ["3.12"] * 3


@pytest.mark.quick
def test_the_status_job_writes_the_combined_wheel_only_if_those_bytes_were_tested(cuwheel):
    ran = plan(cuwheel, "cuda: [12.8, 13.0]")
    Path("plan.json").write_text(ran.out)
    (test_job,) = list_jobs(ran, "smoke")
    folders = [f"parts/cuwheel-parts-linux-py3.12-{build}" for build in test_job["combining"]["builds"]]
    parts = [write_wheel(folder, "demo", files={f"demo/{number}.txt": ""}) for number, folder in enumerate(folders)]
    tested = cuwheel("combine", *parts, "-o", "tested").path

    def run_status():
        result = Result()
        places = {"downloads": Path("parts"), "folder": Path("out")}
        join_for_publishing(JobReports.from_folder(Path()), **places, settings=Settings(no_index=True), result=result)
        return [Path(written.path).read_bytes() for written in result.wheels]

    assert run_status() == []
    write_report(f"{test_job['id']}.json", tested)
    assert run_status() == [tested.read_bytes()]

    write_wheel(folders[0], "demo", files={"demo/rebuilt.txt": ""})
    with pytest.raises(StepError, match="was run again after a test"):
        run_status()
    parts[0].unlink()
    with pytest.raises(StepError, match="there is no wheel from build-linux-cuda12"):
        run_status()


@pytest.mark.slow
def test_the_release_starter_tests_and_publishes_the_combined_wheel_alone(repository, toolkit, tmp_path):
    repository.env |= FakeGitHub(repository.serve, repository.artifact_store).env
    repository.write("pyproject.toml", own_backend_table() + SETTINGS)
    repository.write("backend.py", BACKEND)
    repository.write("kernel.cu", "__global__ void twice(float *x) { *x *= 2; }")
    repository.write("plain.c", "void twice(float *x) { *x *= 2; }")
    matrix = f"cuda: [13.0, cpu]\npython: [3.{sys.version_info.minor}]\narch: [sm_90]\ncombine: true\nrunners:\n"
    repository.write(".github/cuwheel.yml", matrix + gpu_runner(repository, "hopper", 90))

    run = repository.run((REPO_ROOT / "workflows/release.yml").read_text(), "push", {"ref": "refs/tags/v1"})

    assert run.code == 0, run.log
    assert {cell["column"] for cell in run.report()["cells"] if cell["status"] == "passed"} == {
        "build",
        "cpu",
        "hopper",
    }
    (published,) = (run.artifacts / "published").iterdir()
    assert published.name.startswith("tiny-1.0-py3-none-")
    with zipfile.ZipFile(published) as archive:
        assert {"tiny/libtiny_cpu.so", "tiny/libtiny_cuda.so"} <= set(archive.namelist())

    reports = tmp_path / "reports"
    for artifact in run.artifacts.glob("cuwheel-job-*"):
        shutil.copytree(artifact, reports, dirs_exist_ok=True)
    assert Proof([str(reports)]).judge(published.name, sha256_of(published)).passed
    for part in run.artifacts.glob("cuwheel-parts-*/*.whl"):
        assert not Proof([str(reports)]).judge(part.name, sha256_of(part)).passed

    # As if a build had been run again, and the tests had not.
    (build_report,) = reports.glob("build-*-cpu-*.json")
    report = json.loads(build_report.read_text())
    report["wheels"][0]["sha256"] = "0" * 64
    build_report.write_text(json.dumps(report))
    assert "another build's wheel" in Proof([str(reports)]).judge(published.name, sha256_of(published)).reason
