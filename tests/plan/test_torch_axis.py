"""Test the axis `torch` of a matrix file: which builds `cuwheel plan` makes of it, and how it labels their wheels.

A label is the local part of a wheel's version. A cell is one build or test, and is dropped if it cannot work. An
axis is one of the file's lists. A "dispatch" is a run that is started by hand, for a part of the matrix. A sweep is the
scheduled run with the newest dependencies.

From the shared fixtures and helpers:
- `plan` writes a matrix file, and runs `cuwheel plan` on it. PyTorch's index is an empty folder unless a test names
  one, so the builds of torch then come from cuwheel's own table.
- `describe_jobs` returns one line for each job, with the values of the named fields and nothing for an empty one.
- `links` is a folder that serves as the package index, and `serve` starts a server on loopback.
- `torches.index_handler` serves a folder as PyTorch's index does. `torches.publish` writes a small wheel of torch.
"""

import itertools
from pathlib import Path

import pytest

from tests.support import torches
from tests.support.plans import describe_jobs, list_jobs

LINUX = "manylinux_2_28_x86_64"
# Source code that uses only torch's stable ABI, so that one build serves every later torch.
STABLE_SOURCE = "#include <torch/csrc/stable/library.h>\n"
# An index on which the table is out of date: (version, CUDA label, platforms, Pythons).
FUTURE_TORCHES = [
    ("2.30.0", "cu130", [LINUX, "win_amd64", "manylinux_2_28_aarch64"], ["312", "313"]),
    ("2.30.0", "cpu", [LINUX, "macosx_14_0_arm64"], ["312"]),
    ("2.31.0", "cu130", [LINUX, "win_amd64"], ["312"]),
    ("2.31.1", "cu134", [LINUX], ["312", "314t"]),
    ("2.32.0", "cu134", [LINUX], ["312"]),
    ("2.33.0rc1", "cu134", [LINUX], ["312"]),
]


@pytest.fixture
def plan_with_index(plan, serve, links, tmp_path):
    """Return a function like `plan`, for which PyTorch's index has the wheels of `FUTURE_TORCHES`."""
    folder = tmp_path / "pytorch"
    for version, label, platforms, pythons in FUTURE_TORCHES:
        page = folder / label / "torch"
        page.mkdir(parents=True, exist_ok=True)
        for platform, python in itertools.product(platforms, pythons):
            (page / f"torch-{version}+{label}-cp{python.rstrip('t')}-cp{python}-{platform}.whl").touch()
    address = f"http://{serve(torches.index_handler(folder))}"
    flags = ["--torch-index-url", address, "--index-url", links.as_uri()]
    return lambda matrix, **keywords: plan(matrix, *flags, **keywords)


def reasons(ran):
    """Return the distinct reasons for which cells were dropped."""
    return {cell["reason"] for cell in ran.json["cells"] if cell["status"] == "dropped"}


def test_pairs_that_torch_lacks_are_dropped_with_the_reason(plan_with_index):
    ran = plan_with_index(
        "os: [linux, windows]\ntorch: [2.30, 2.31.1, 2.40]\ncuda: [cu130, 13.4]\npython: [3.12, 3.14t]"
    )

    assert describe_jobs(ran, "build", "os", "torch", "cuda", "python", "label") == [
        "linux 2.30 13.0 3.12 cu130torch2.30",
        "linux 2.31.1 13.4 3.12 cu134torch2.31",
        "linux 2.31.1 13.4 3.14t cu134torch2.31",
        "windows 2.30 13.0 3.12 cu130torch2.30",
    ]
    assert reasons(ran) == {
        "there is no torch 2.40",
        "torch 2.30 has no build for CUDA 13.4 on linux, only for 13.0",
        "torch 2.30 has no build for CUDA 13.4 on windows, only for 13.0",
        "torch 2.30 has no build for Python 3.14t here, only for 3.12, 3.13",
        "torch 2.31.1 has no build for CUDA 13.0 on linux, only for 13.4",
        "torch 2.31.1 has no build with CUDA on windows",
    }
    assert "warnings" not in ran.json


@pytest.mark.parametrize(
    ("matrix", "expected_builds"),
    [
        ("torch: latest", ["2.32 13.4"]),  # a release candidate does not count
        ("torch: latest-3\ncuda: all", ["2.30 13.0", "2.31 13.0", "2.31 13.4", "2.32 13.4"]),
        ("torch: latest-3\ncuda: all\nexclude: [{torch: latest}, {cuda: 13.0}]", ["2.31 13.4"]),
        ("torch: 2.31\ncuda: latest", ["2.31 13.4"]),
        ("torch: 2.30\ninclude: [{torch: latest}]", ["2.30 13.0", "2.32 13.4"]),
    ],
)
def test_latest_and_all_mean_what_the_index_has(plan_with_index, matrix, expected_builds):
    assert describe_jobs(plan_with_index(matrix), "build", "torch", "cuda") == expected_builds


def test_latest_stays_within_the_constraints(plan_with_index):
    Path("limits.txt").write_text("torch<2.32\n")

    ran = plan_with_index("torch: [latest, 2.32]", pyproject="[tool.cuwheel]\nconstraint = 'limits.txt'")

    assert describe_jobs(ran, "build", "torch") == ["2.31"]
    assert reasons(ran) == {"there is no torch 2.32 that the constraint torch<2.32 allows"}


def test_the_table_stands_in_for_an_index_that_does_not_answer(plan):
    ran = plan("os: [linux, linux-aarch64]\ntorch: [2.8, 2.9]\ncuda: [12.6, 13.0]", "--no-index")

    assert describe_jobs(ran, "build", "os", "torch", "cuda") == [
        "linux 2.8 12.6",
        "linux 2.9 12.6",
        "linux 2.9 13.0",
        "linux-aarch64 2.9 12.6",
        "linux-aarch64 2.9 13.0",
    ]
    [warning] = ran.json["warnings"]
    assert warning.startswith("PyTorch's index cannot be asked")


def test_a_release_that_the_table_lacks_comes_from_the_package_index(plan, links):
    torches.publish(links, "2.30.0", "13.4", tag=f"cp312-cp312-{LINUX}")

    ran = plan("os: [linux, windows]\ntorch: latest", "--no-index", "--find-links", links)

    assert describe_jobs(ran, "build", "os", "torch", "cuda") == ["linux 2.30 13.4"]
    assert reasons(ran) == {"torch 2.30 has no such build on the package index, and PyTorch's index cannot be asked"}


@pytest.mark.parametrize(
    ("matrix", "settings", "expected_builds"),
    [
        ("torch: [2.9, 2.11]", "", ["2.9 12.8 cu128torch2.9", "2.11 13.0 cu130torch2.11"]),  # as on PyPI
        ("", "torch = '2.9'", ["2.9 12.8"]),  # one build needs no label
        ("torch: 2.8\ncuda: 12\nos: [linux, linux-aarch64]", "", ["2.8 12.8", "2.8 12.9"]),
        (
            "torch: 2.9\ncuda: [12.6, 12.8, cpu]",
            "",
            ["2.9 12.6 cu126torch2.9", "2.9 12.8 cu128torch2.9", "2.9  cputorch2.9"],
        ),
        ("torch: 2.9\ncuda: [12.6, 12.8]\nbuild: each-major", "", ["2.9 12.8"]),
        ("torch: [2.9.0, 2.9.1]", "", ["2.9.0 12.8 cuda12.8.torch2.9.0", "2.9.1 12.8 cuda12.8.torch2.9.1"]),
        # The project's label is kept, and gets only what it lacks.
        ("torch: [2.8, 2.9]", "label = '+pt{torch_nodot}'", ["2.8 12.8 pt28", "2.9 12.8 pt29"]),
        ("torch: [2.8, 2.9]", "label = 'cu{cuda_nodot}'", ["2.8 12.8 cu128.torch2.8", "2.9 12.8 cu128.torch2.9"]),
        ("torch: 2.9\ncuda: [cpu, 13.0]\nlabel: cu{cuda_nodot}", "label = 'x'", ["2.9 13.0 cu130", "2.9  cpu"]),
        ("torch: 2.9\nlabel: abi{cxx11_abi}", "", ["2.9 12.8 abi{cxx11_abi}"]),  # the build fills that in
        ("torch: [2.8, 2.9]\nlabel: none", "", ["2.8 12.8", "2.9 12.8"]),
        ("cuda: [12.8, 13]", "", ["12.8 cu128", "13 cu13"]),
        ("cuda: [12.8, 13]", "name-suffix = 'cu{cuda_major}'", ["12.8", "13"]),
    ],
)
def test_builds_that_would_collide_get_labels(plan, matrix, settings, expected_builds):
    ran = plan(matrix, "--no-index", pyproject=f"[tool.cuwheel]\n{settings}")

    assert describe_jobs(ran, "build", "torch", "cuda", "label") == expected_builds


def test_a_dispatch_for_one_cell_gives_it_its_usual_label(plan):
    ran = plan("torch: [2.9, 2.10]", "--no-index", "--only-torch", "2.10")

    assert describe_jobs(ran, "build", "id", "label") == ["build-linux-cuda12.8-torch2.10-py3.12 cu128torch2.10"]


@pytest.mark.parametrize(
    ("matrix", "expected_labels"),
    [
        ("cuda: [12.8, 13.0]", ["", ""]),
        ("cuda: [12.8, 13.0]\nlabel: auto", ["cu128", "cu130"]),
        ("cuda: [12.8, 13.0]\ntorch: 2.9", ["cu128torch2.9", "cu130torch2.9"]),
    ],
)
def test_keep_names_gives_no_labels_unless_the_matrix_has_torch_or_asks_for_them(plan, matrix, expected_labels):
    # With --keep-names, wheels that differ only in their CUDA version get no label to tell them apart.
    assert describe_jobs(plan(matrix, "--no-index", "--keep-names"), "build", "label") == expected_labels


def test_a_stable_abi_extension_is_built_once_and_tested_with_each_torch(plan):
    Path("op.cu").write_text(STABLE_SOURCE)
    runners = "runners: [{labels: gpu, gpu: H100}]\nexclude: [{torch: 2.12, gpu: H100}]"

    ran = plan(f"torch: [2.12, 2.10, 2.11]\ncuda: 13\n{runners}", "--no-index")

    [build] = list_jobs(ran, "build")
    assert (build["torch"], build["label"]) == ("2.10", "")
    assert describe_jobs(ran, "smoke", "runner", "torch") == ["cpu 2.12", "H100 2.10", "H100 2.11"]
    assert set(describe_jobs(ran, "smoke", "build")) == {build["id"]}


def test_a_stable_abi_extension_is_built_for_each_cuda_major_with_the_oldest_torch_that_has_it(plan):
    ran = plan("torch: [2.8, 2.9, 2.12]\ncuda: all\ntorch-abi: stable", "--no-index")

    assert describe_jobs(ran, "build", "torch", "cuda", "label") == ["2.8 12.9 cu129", "2.9 13.0 cu130"]


def test_one_header_of_the_cxx_interface_means_a_build_for_each_torch(plan):
    Path("op.cu").write_text(STABLE_SOURCE)
    Path("more.h").write_text('#  include "ATen/ATen.h"\n')

    assert describe_jobs(plan("torch: [2.10, 2.11]\ncuda: 13", "--no-index"), "build", "torch") == ["2.10", "2.11"]


def test_a_sweep_takes_a_cuda_that_its_torch_has(plan):
    ran = plan("torch: 2.9\ncuda: [12.6, 12.8]", "--no-index", "--section", "sweep")

    assert describe_jobs(ran, "smoke", "runner", "torch", "cuda") == ["cpu 2.9 12.8"]


def test_the_grid_has_a_column_for_torch(plan):
    """The grid is the table of cells in the text output."""
    ran = plan("torch: [2.10, 2.8]\ncuda: 13.0\npython: [3.12, 3.13]", "--no-index", "--format", "text")

    assert ran.out.splitlines()[:3] == [
        "OS     CUDA  torch  build    Python",
        "linux  13.0  2.8    dropped  3.12, 3.13",
        "linux  13.0  2.10   planned  3.12, 3.13",
    ]
    assert "dropped: build (linux, CUDA 13.0, torch 2.8, Python 3.12, 3.13): torch 2.8 has no build" in ran.out


def test_the_grid_lists_the_pythons_of_a_job_that_builds_several(plan):
    ran = plan("cuda: 12.8\npython: [3.13t, 3.10, 3.13]\ngroup-pythons: true", "--no-index", "--format", "text")

    assert "linux  12.8  planned  3.10, 3.13, 3.13t\n" in ran.out


def test_the_grid_counts_each_status_where_the_pythons_differ(plan):
    ran = plan("torch: 2.8\ncuda: 12.8\npython: [3.13, 3.14]", "--no-index", "--format", "text")

    assert "1 planned, 1 dropped  3.13, 3.14\n" in ran.out


def test_the_grid_counts_each_python_of_a_job_that_builds_several(plan):
    matrix = "torch: 2.8\ncuda: 12.8\npython: [3.12, 3.13, 3.14]\ngroup-pythons: true"

    ran = plan(matrix, "--no-index", "--format", "text")

    assert "2 planned, 1 dropped  3.12, 3.13, 3.14\n" in ran.out
