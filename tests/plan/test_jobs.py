"""Test how `cuwheel plan` turns a matrix file into the jobs of a GitHub workflow.

The file lists systems, CUDA versions, Pythons, GPU architectures and runners (test machines). A cell is one build or
test that it asks for. A cell that cannot work is dropped, with a reason. A `build` job makes wheels, and a `smoke` job
installs and tests them. A sweep is the scheduled check of wheels against their newest dependencies.

A build job's `majors` are the CUDA majors, such as 12 and 13, that its one wheel must run with. Its `bounds` is
`symbols` if the wheel must also run with older NVIDIA packages than it was built with.

From the shared fixtures and helpers:
- `plan` writes a matrix file, and runs `cuwheel plan` on it.
- `describe_jobs` returns one line for each job, with the values of the named fields and nothing for an empty one.
- Exit code 2 means bad input.
- `drop_reasons` gives the reason for each dropped cell, under its runner (or `build`) and its CUDA version.
- `FULL_MATRIX` asks for Linux and Windows, CUDA 11.8, 12.4, 12.8 and 13.0, Python 3.10 and 3.12, and sm_70, sm_90 and
  sm_120. Its runners are `V100` (driver 535), `sm_90` (driver 580) and `desk` (Windows, sm_120, driver 570). It
  excludes CUDA 11 on Windows and Python 3.10 on the V100, and adds one build for linux-aarch64. Its `pull-request`
  section has only Linux, CUDA 13.0 and the runner `sm_90`.
"""

import json

import pytest

from cuwheel.plan import PlanOptions
from cuwheel.plan import plan as plan_from_python
from tests.support.kit import REPO_ROOT
from tests.support.plans import FULL_MATRIX, describe_jobs, drop_reasons, list_jobs

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux
TWO_MINORS_ON_ONE_RUNNER = "cuda: [12.4, 12.6]\nrunners: {labels: gpu, gpu: A100}\n"


def test_each_major_is_built_once_with_the_architectures_that_its_nvcc_has(plan):
    ran = plan(FULL_MATRIX)

    assert describe_jobs(ran, "build", "os", "cuda", "python", "arch", "bounds") == [
        "linux 11.8 3.10 sm_70, sm_90",
        "linux 11.8 3.12 sm_70, sm_90",
        "linux 12.8 3.10 sm_70, sm_90, sm_120 symbols",
        "linux 12.8 3.12 sm_70, sm_90, sm_120 symbols",
        "linux 13.0 3.10 sm_90, sm_120",
        "linux 13.0 3.12 sm_90, sm_120",
        "linux-aarch64 13.0 3.12 sm_90, sm_120",
        "windows 12.8 3.10 sm_70, sm_90, sm_120 symbols",
        "windows 12.8 3.12 sm_70, sm_90, sm_120 symbols",
        "windows 13.0 3.10 sm_90, sm_120",
        "windows 13.0 3.12 sm_90, sm_120",
    ]


def test_every_version_that_can_run_is_tested_and_the_rest_are_dropped(plan):
    ran = plan(FULL_MATRIX)

    tests = describe_jobs(ran, "smoke", "runner", "cuda", "build")
    assert [line for line in tests if "3.12" in line] == [
        "V100 11.8 build-linux-cuda11.8-py3.12",
        "sm_90 11.8 build-linux-cuda11.8-py3.12",
        "V100 12.4 build-linux-cuda12.8-py3.12",
        "sm_90 12.4 build-linux-cuda12.8-py3.12",
        "V100 12.8 build-linux-cuda12.8-py3.12",
        "sm_90 12.8 build-linux-cuda12.8-py3.12",
        "sm_90 13.0 build-linux-cuda13.0-py3.12",
        "desk 12.8 build-windows-cuda12.8-py3.12",
    ]
    assert "V100 3.10" not in describe_jobs(ran, "smoke", "runner", "python")
    assert drop_reasons(ran) == {
        "V100 13.0": "driver 535 is too old: CUDA 13.0 needs driver 580",
        "desk 12.4": "the nvcc of CUDA 12.4 lacks sm_120",
        "desk 13.0": "driver 570 is too old: CUDA 13.0 needs driver 580",
    }


def test_each_system_is_built_on_a_github_hosted_runner(plan):
    ran = plan(FULL_MATRIX)

    builders = {job["os"]: (job["runs_on"], job["interpreter"]) for job in list_jobs(ran, "build")}
    assert builders["linux-aarch64"] == (["ubuntu-24.04-arm"], "python3")
    assert builders["windows"] == (["windows-2022"], "python")


def test_every_cell_has_a_unique_id(plan):
    ids = [cell["id"] for cell in plan(FULL_MATRIX).json["cells"]]

    assert len(set(ids)) == len(ids)


def test_a_pull_request_gets_its_own_section(plan):
    ran = plan(FULL_MATRIX, "--section", "pull-request")

    assert describe_jobs(ran, "smoke", "id") == ["sm_90-linux-cuda13.0-py3.10", "sm_90-linux-cuda13.0-py3.12"]


def test_flags_replace_the_lists_of_the_file(plan):
    ran = plan(FULL_MATRIX, "--only-os", "ubuntu-22.04", "--only-cuda", "12; 13", "--only-python", "3.13")

    assert describe_jobs(ran, "build", "id") == ["build-linux-cuda12-py3.13", "build-linux-cuda13-py3.13"]
    assert list_jobs(ran, "build")[0]["runs_on"] == ["ubuntu-22.04"]


def test_a_sweep_tests_only_the_newest_cuda_of_each_major(plan):
    ran = plan(TWO_MINORS_ON_ONE_RUNNER, "--section", "sweep")

    assert describe_jobs(ran, "smoke", "runner", "cuda", "gpu") == ["cpu 12", "A100 12 sm_80"]


def test_the_latest_cuda_gets_a_build_of_its_own(plan):
    ran = plan(TWO_MINORS_ON_ONE_RUNNER + "sweep: {cuda: [12, latest], build: once}", "--section", "sweep")

    assert describe_jobs(ran, "build", "cuda", "majors") == ["12 12", "latest"]


def test_a_sweep_of_published_wheels_builds_nothing(plan):
    ran = plan(TWO_MINORS_ON_ONE_RUNNER, "--section", "sweep", "--published")

    assert list_jobs(ran, "build") == []
    assert describe_jobs(ran, "smoke", "id", "build") == ["cpu-linux-py3.12", "a100-linux-py3.12"]


@pytest.mark.parametrize(
    ("matrix", "pyproject", "expected_builds"),
    [
        ("", "", ["13.0 3.12"]),  # the defaults
        ("", "[project]\nrequires-python = '>=3.13'\n[tool.cuwheel]\ncuda = '12.6'", ["12.6 3.13"]),
        ("cuda: [12.10, 12.9]\npython: 3.10", "", ["12.10 3.10"]),  # 12.10 and 3.10 are not read as 12.1 and 3.1
        ("cuda: [12.6, 12, 12.6.3]", "", ["12 3.12"]),  # one build serves a whole major
        ("cuda: [12.6, 12.8]\nbuild: each-version", "", ["12.6 3.12", "12.8 3.12"]),
        ("cuda: [13, 12.6, 12.4]\nbuild: once", "", ["12.6 3.12 12, 13"]),
        ("cuda: [12, 13]", "[tool.cuwheel]\nmajors = '12, 13'", ["12 3.12 12, 13"]),
        ("", "[tool.cuwheel]\ncuda = '12.6'\nmajors = [12, 13]", ["12.6 3.12 12, 13"]),
        # CUDA 11.8 cannot compile for sm_120, so one build is not enough.
        ("cuda: [11.8, 12, 13]\nbuild: once\narch: [80, 120]", "", ["11.8 3.12 11", "12 3.12 12, 13"]),
        (
            "python: [3.12, 3.10, 3.13t]",
            "[tool.scikit-build]\nwheel.py-api = 'cp310'",  # the stable ABI, which free-threaded 3.13t lacks
            ["13.0 3.10, 3.12", "13.0 3.13t"],
        ),
        ("python: [3.12, 3.13t]", "[tool.scikit-build.wheel]\npy-api = 'py3'", ["13.0 3.12, 3.13t"]),
        ("python: [3.12, 3.13]", "[tool.meson-python]\nlimited-api = true", ["13.0 3.12, 3.13"]),
        ("python: [3.12, 3.13]", "# py-api = 'py3'", ["13.0 3.12", "13.0 3.13"]),  # a comment does not count
        ("python: [3.12, 3.13]\nabi: py3", "", ["13.0 3.12, 3.13"]),
    ],
)
def test_the_fewest_builds_are_planned(plan, matrix, pyproject, expected_builds):
    """Each expected build is written as its CUDA version, its Python versions, and its `majors` if it has any."""
    ran = plan(matrix, pyproject=pyproject)

    assert describe_jobs(ran, "build", "cuda", "python", "majors") == expected_builds


@pytest.mark.parametrize("example", ["gemm", "sparse"])
def test_an_abi3_example_is_built_once_for_all_its_pythons(plan, example):
    quoted_folder = json.dumps(str(REPO_ROOT / "examples" / example))

    ran = plan(f"project: {quoted_folder}\npython: [3.9, 3.10, 3.13]")

    assert describe_jobs(ran, "build", "python") == ["3.10, 3.13"]
    assert set(drop_reasons(ran).values()) == {"the project requires Python >=3.10"}


def matrix_with_one_runner(arch, runner_keys):
    """Return a matrix file that builds for `arch` with CUDA 12.8, and tests on one runner with these keys."""
    return f"cuda: 12.8\narch: {arch}\nrunners: [{{labels: gpu, {runner_keys}}}]"


@pytest.mark.parametrize(
    ("arch", "runner_keys", "expected_start"),
    [
        ("sm_90", "gpu: A100", "the wheel is built for sm_90, which sm_80 cannot run"),
        ("sm_90a", "gpu: B200", "the wheel is built for sm_90a, which sm_100 cannot run"),
        ("sm_80", "gpu: H100, driver: 535", "driver 535 is too old: sm_90 would compile the PTX of CUDA 12.8, with"),
    ],
)
def test_a_gpu_that_the_wheel_cannot_serve_is_dropped(plan, arch, runner_keys, expected_start):
    ran = plan(matrix_with_one_runner(arch, runner_keys))

    [reason] = drop_reasons(ran).values()
    assert reason.startswith(expected_start)
    assert list_jobs(ran, "smoke") == []


@pytest.mark.parametrize(
    ("arch", "runner_keys"),
    [
        ("sm_80", "gpu: H100, driver: 570"),  # the driver compiles the wheel's intermediate code, PTX
        ("sm_80", "gpu: L4, driver: 535"),  # as a later GPU of the same generation
        ("all-major", "gpu: T4, driver: 525"),
    ],
)
def test_a_gpu_that_the_wheel_can_serve_is_tested(plan, arch, runner_keys):
    ran = plan(matrix_with_one_runner(arch, runner_keys))

    assert drop_reasons(ran) == {}
    assert len(list_jobs(ran, "smoke")) == 1


def matrix_with_runners(count):
    """Return a matrix file with one build, and this many runners that test it."""
    entries = [f"- {{labels: gpu, gpu: 90, name: r{number}}}\n" for number in range(count)]
    return "runners:\n" + "".join(entries)


def test_256_jobs_are_allowed(plan):
    """That is GitHub's limit. The one build job counts too."""
    ran = plan(matrix_with_runners(255))

    assert len(list_jobs(ran, "smoke")) == 255


def test_257_jobs_are_refused(plan):
    ran = plan(matrix_with_runners(256))

    assert ran.code == 2
    assert "257 jobs" in ran.err


def test_the_python_function_returns_the_result():
    result = plan_from_python("", PlanOptions(overrides={"cuda": "12.6"}))

    assert [job.id for job in result.matrix.build.include] == ["build-linux-cuda12.6-py3.12"]
