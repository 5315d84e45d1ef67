"""Test what `cuwheel plan` gives to single cells, the builds and tests of a matrix: GPUs, containers and machines.

From the shared fixtures and helpers:
- `plan` writes a matrix file, and runs `cuwheel plan` on it.
- `describe_jobs` returns one line for each `build` or `smoke` (test) job, with the values of the named fields.
  `list_jobs` returns the jobs whole.

A builder is a machine that builds, and a runner one with a GPU that tests. `build: once` makes one wheel for the oldest
CUDA major and wraps it, so that it opens the libraries of any of its `majors` at run time. A `label` is a local version
such as +cu12. A sweep is a scheduled run, and `--fork` plans for a pull request from a fork.
"""

import pytest

from tests.support.plans import describe_jobs, list_jobs

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux
OVERRIDES = """
[tool.cuwheel]
arch = ["sm_75"]

[[tool.cuwheel.overrides]]
select = { cuda = ">=13" }
arch = ["sm_90", "sm_120"]

[[tool.cuwheel.overrides]]
select = { os = "windows", cuda = "cu128" }
arch = ["sm_86"]
"""


@pytest.mark.parametrize(
    ("more_keys", "linux_12", "linux_13", "windows"),
    [
        ("", "sm_75", "sm_90, sm_120", "sm_86"),
        ("arch: 80", "sm_80", "sm_90, sm_120", "sm_86"),
        ("include: [{cuda: 13, arch: 89}]", "sm_75", "sm_89", "sm_86"),
    ],
)
def test_the_most_specific_arch_wins(plan, more_keys, linux_12, linux_13, windows):
    matrix = f"os: [linux, windows]\ncuda: [12.8, 13]\nexclude: [{{os: windows, cuda: 13}}]\n{more_keys}"

    ran = plan(matrix, pyproject=OVERRIDES)

    assert describe_jobs(ran, "build", "arch") == [linux_12, linux_13, windows]


def test_a_runner_is_judged_by_its_cells_own_arch(plan):
    ran = plan("cuda: [12.8, 13]\nrunners: [{labels: gpu, gpu: T4}]", pyproject=OVERRIDES)

    assert describe_jobs(ran, "smoke", "cuda") == ["12.8"]


@pytest.mark.parametrize(
    ("entry", "expected_builds"),
    [
        ("{cuda: 12.4, arch: 80}", ["12.8 sm_80, sm_90"]),  # the shared build has that GPU
        ("{cuda: 12.4, arch: 70}", ["12.4 sm_70", "12.8 sm_80, sm_90"]),
        ("{cuda: 12.4, container: old}", ["12.4 sm_80, sm_90 old", "12.8 sm_80, sm_90"]),
        ("{cuda: 13.0, arch: 120}", ["12.8 sm_80, sm_90", "13.0 sm_120"]),  # it matches nothing, so it adds a cell
    ],
)
def test_a_cell_gets_its_own_build_if_the_shared_one_would_not_do(plan, entry, expected_builds):
    ran = plan(f"cuda: [12.4, 12.8]\narch: [80, 90]\ninclude: [{entry}]")

    assert describe_jobs(ran, "build", "cuda", "arch", "container") == expected_builds


@pytest.mark.parametrize(
    ("flags", "expected_build"),
    [
        (["--only-cuda", "13.0"], "sm_120 new"),
        (["--section", "sweep"], "sm_120 new"),
        (["--section", "pull-request"], "sm_80 new"),  # that section has an arch of its own
    ],
)
def test_a_cell_is_built_alike_in_a_part_of_the_matrix(plan, flags, expected_build):
    matrix = "cuda: [12.8, 13.0]\ninclude: [{cuda: 13, arch: 120, container: new}]\n"
    sections = "sweep: {cuda: 13}\npull-request: {cuda: 13, arch: 80}"

    assert describe_jobs(plan(matrix + sections, *flags), "build", "arch", "container") == [expected_build]


def test_containers_are_for_linux_and_bring_their_own_python(plan):
    ran = plan("""
os: [linux, linux-aarch64, windows]
cuda: [12.8.1, cpu]
container: "acme/cuda:{cuda}-devel"
builders: {linux-aarch64: {container: acme/manylinux_2_28_aarch64}}
include: [{os: linux, cuda: cpu, container: none}]
runners: [{labels: gpu, gpu: 90, container: {image: "debian:13", options: [--gpus all, --ipc=host], interpreter: py}}]
""")

    assert describe_jobs(ran, "build", "os", "container", "interpreter") == [
        "linux acme/cuda:12.8.1-devel python3",
        "linux  python3",
        *2 * ["linux-aarch64 acme/manylinux_2_28_aarch64 /opt/python/cp312-cp312/bin/python"],
        *2 * ["windows  python"],
    ]
    assert list_jobs(ran, "build")[2]["runs_on"] == ["ubuntu-24.04-arm"]
    assert describe_jobs(ran, "smoke", "container", "container_options", "interpreter") == [
        "debian:13 --gpus all --ipc=host py"
    ]


def test_a_build_without_cuda_has_no_gpus_and_is_tested_on_its_builder(plan):
    ran = plan("cuda: [13.0, cpu]\narch: 90\npython: [3.11, 3.12]\nabi: abi3\nrunners: [{labels: gpu, gpu: H100}]")

    without_cuda = list_jobs(ran, "build")[1]
    assert without_cuda["id"] == "build-linux-cpu-py3.11"
    assert (without_cuda["cuda"], without_cuda["arch"], without_cuda["cpu_only"]) == ("", "", True)
    tests = describe_jobs(ran, "smoke", "id")
    assert tests == ["h100-linux-cuda13.0-py3.11", "h100-linux-cuda13.0-py3.12", "cpu-linux-cpu-py3.12"]


def test_once_does_not_wrap_a_cuda_wheel_for_the_cpu(plan):
    assert describe_jobs(plan("cuda: [cpu, 12, 13]\nbuild: once"), "build", "label", "majors") == ["cu12 12, 13", "cpu"]


def test_cpu_tests_adds_a_test_on_the_builder_for_each_cell(plan):
    ran = plan("cuda: [12.4, 12.8]\ncpu-tests: true")

    tests = [(job["cuda"], job["runs_on"], job["gpu"], job["cpu_tests"]) for job in list_jobs(ran, "smoke")]
    assert tests == [("12.4", ["ubuntu-24.04"], "", True), ("12.8", ["ubuntu-24.04"], "", True)]
    assert [step["name"] for step in ran.json["steps"]] == ["plan"]


def test_free_disk_and_swap_go_to_the_linux_builders(plan):
    ran = plan("os: [linux, windows]\nfree-disk: yes\nswap: 10 GB\nrunners: [{labels: gpu, gpu: 90}]")

    jobs = [*list_jobs(ran, "build"), *list_jobs(ran, "smoke")]
    assert [(job["free_disk"], job["swap"]) for job in jobs] == [(True, 10), (False, 0), (False, 0)]


GROUPS = "builders: {linux: {group: Big ones, labels: ubuntu-24.04}}\nrunners: [{group: GPU pool, gpu: 90}]"


def test_a_job_may_ask_for_a_runner_group(plan):
    ran = plan(GROUPS)

    jobs = [*list_jobs(ran, "build"), *list_jobs(ran, "smoke")]
    assert [(job["runner_group"], job["runs_on"]) for job in jobs] == [("Big ones", ["ubuntu-24.04"]), ("GPU pool", [])]


def test_a_fork_gets_no_runner_group_even_with_a_label_of_githubs(plan):
    ran = plan(GROUPS, "--fork")

    assert describe_jobs(ran, "build", "runner_group") == [""]
    assert list_jobs(ran, "smoke") == []


def test_runners_may_be_named_in_any_alphabet(plan):
    names = ["显卡", "Стойка", "Шкаф", "机器 1", "主机 1", "Büro"]
    entries = "".join(f"- {{labels: gpu, gpu: 90, name: {name}}}\n" for name in names)

    ran = plan(f"runners:\n{entries}exclude: [{{runner: ШКАФ}}]")

    assert describe_jobs(ran, "smoke", "runner") == [name for name in names if name != "Шкаф"]
    ids = describe_jobs(ran, "smoke", "id")
    assert len(set(ids)) == len(ids)
    assert "".join(ids).isascii()
    assert ids[-1] == "b-ro-linux-cuda13.0-py3.12"  # a sweep's stored history goes by this id


def test_a_build_job_keeps_the_ptx_that_it_would_not_get_anyway(plan):
    ran = plan("cuda: 12.8\narch: [8.0+PTX, 9.0a+PTX]")

    assert ran.json["matrix"]["build"]["include"][0]["arch"] == "sm_80+PTX, sm_90a"
