"""`group-pythons: true` in the matrix file: one job builds for all Pythons, and later jobs tell its wheels apart.

From the shared fixtures and helpers:
- `list_jobs` returns a plan's `build` jobs, which make wheels, or its `smoke` jobs, which test them. `describe_jobs`
  gives a line for each, with the values of some fields.
- `write_wheel` writes a wheel, and `links` is a folder that stands for an index.
- `write_report` writes the report of a job that has had some wheels.
- `Proof` is what `cuwheel publish` asks whether a wheel has passed its tests.
- The matrix file lists what to build and test, and a "cell" is one build or test. A job's `label` is its wheels' local
  version. A sweep is the scheduled run.
- `--missing-from` plans only the wheels that an index lacks. `held_back` names the builds that get no job because they
  have failed too often.
- `combine: true` joins the wheels of several builds, the "parts", into one. `join_for_publishing` writes each such
  wheel whose tests have passed.
"""

from pathlib import Path

import pytest

from cuwheel.analysis.job_reports import JobReports
from cuwheel.config import Settings
from cuwheel.github.combining import join_for_publishing
from cuwheel.plan import PlanOptions
from cuwheel.plan import plan as plan_in_process
from cuwheel.publish.proof import Proof
from cuwheel.results import Result
from cuwheel.storage.files import sha256_of
from tests.support.job_reports import write_report
from tests.support.kit import write_wheel
from tests.support.plans import describe_jobs, list_jobs

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
RUNNER = "runners: [{labels: [self-hosted], gpu: H100}]\n"
TAGS = {"3.11": "cp311-cp311-manylinux_2_28_x86_64", "3.12": "cp312-cp312-manylinux_2_28_x86_64"}


@pytest.fixture
def plan(cuwheel):
    """Return a function that writes a matrix file and a project, and runs `cuwheel plan`."""

    def run(matrix, *flags, group_pythons=True):
        Path("matrix.yml").write_text(f"group-pythons: {group_pythons}\n{matrix}")
        Path("pyproject.toml").write_text('[project]\nname = "demo"\nversion = "1.0"\n')
        return cuwheel("plan", "matrix.yml", *flags)

    return run


def test_each_cuda_gets_one_build_job_on_linux_and_the_same_tests(plan):
    matrix = f"os: [linux, windows]\ncuda: [12.8, 13.0]\npython: [3.13t, 3.9, 3.12]\n{RUNNER}"

    grouped = plan(matrix)
    apart = plan(matrix, group_pythons=False)

    builds = describe_jobs(grouped, "build", "id", "label", "python")
    assert builds[:2] == [
        "build-linux-cuda12.8-py3.9 cu128 3.9, 3.12, 3.13t",
        "build-linux-cuda13.0-py3.9 cu130 3.9, 3.12, 3.13t",
    ]
    assert builds[2:] == describe_jobs(apart, "build", "id", "label", "python")[6:]
    assert sorted(describe_jobs(grouped, "smoke", "id")) == sorted(describe_jobs(apart, "smoke", "id"))
    assert set(describe_jobs(grouped, "smoke", "cuda", "build")) == {
        "12.8 build-linux-cuda12.8-py3.9",
        "13.0 build-linux-cuda13.0-py3.9",
    }


@pytest.mark.parametrize(
    ("keys", "flags", "pythons"),
    [
        ("include: [{python: 3.12, arch: sm_90}]", [], ["3.10, 3.11", "3.12"]),
        ("container: 'python:{python}'", [], ["3.10", "3.11", "3.12"]),
        ("label: 'py{python}'", [], ["3.10", "3.11", "3.12"]),
        ("", ["--section", "sweep"], ["3.10", "3.11", "3.12"]),
    ],
)
def test_a_python_that_needs_another_job_gets_it(plan, keys, flags, pythons):
    assert describe_jobs(plan(f"python: [3.10, 3.11, 3.12]\n{keys}", *flags), "build", "python") == pythons


def test_only_the_missing_pythons_are_built_and_they_are_held_back_together(plan, links):
    write_wheel(links, "demo", tag=TAGS["3.11"])

    ran = plan(f"cuda: 13.0\npython: [3.11, 3.12, 3.13]\n{RUNNER}", "--missing-from", links)

    job_id = "build-linux-cuda13.0-py3.12"
    assert describe_jobs(ran, "build", "id", "python") == [f"{job_id} 3.12, 3.13"]
    assert describe_jobs(ran, "smoke", "python", "build") == [f"3.12 {job_id}", f"3.13 {job_id}"]

    held_back = plan_in_process("matrix.yml", PlanOptions(missing_from=str(links), held_back={job_id: "it fails"}))

    assert [(cell.python, cell.status) for cell in held_back.cells] == [
        ("3.11", "published"),
        ("3.12, 3.13", "not run"),
    ]


def test_a_wheel_that_no_gpu_has_run_is_not_credited_with_another_pythons_test(plan, cuwheel):
    ran = plan(f"cuda: 13.0\npython: [3.11, 3.12]\n{RUNNER}exclude: [{{python: 3.11, gpu: H100}}]")
    wheels = {python: write_wheel("dist", "demo", tag=tag) for python, tag in TAGS.items()}
    (build,) = list_jobs(ran, "build")
    (test,) = list_jobs(ran, "smoke")
    write_report(f"reports/{build['id']}.json", *wheels.values())
    write_report(f"reports/{test['id']}.json", wheels["3.12"], gpu="sm_90")
    Path("reports/plan.json").write_text(ran.out)

    report = cuwheel("report", "reports", "--release")

    assert report.code == 0, report.err
    assert report.step("gpu-tests")["reason"].endswith("(linux, CUDA 13.0, Python 3.11)")
    reasons = [Proof(["reports"]).judge(path.name, sha256_of(path)).reason for path in wheels.values()]
    assert reasons == ["passed on build", "passed on build, H100"]


def test_each_pythons_wheel_is_combined_and_written_once_it_is_tested(plan, cuwheel):
    ran = plan("cuda: [12.8, 13.0]\npython: [3.11, 3.12]\ncombine: true")
    Path("plan.json").write_text(ran.out)
    tests = list_jobs(ran, "smoke")
    assert [job["python"] for job in tests] == list(TAGS)
    parts = []
    for build in describe_jobs(ran, "build", "id"):
        folder = f"parts/cuwheel-parts-linux-{build}"
        parts += [write_wheel(folder, "demo", tag=tag, files={f"demo/{build}.txt": ""}) for tag in TAGS.values()]
    assert cuwheel("combine", *parts, "-o", "tested").code == 0
    combined = sorted(Path("tested").iterdir())

    for count, (job, tested) in enumerate(zip(tests, combined, strict=True), start=1):
        write_report(f"{job['id']}.json", tested)
        places = {"downloads": Path("parts"), "folder": Path("out")}
        join_for_publishing(JobReports.from_folder(Path()), **places, settings=Settings(no_index=True), result=Result())

        assert list(map(sha256_of, sorted(Path("out").iterdir()))) == list(map(sha256_of, combined[:count]))
