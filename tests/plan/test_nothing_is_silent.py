"""Test that `cuwheel plan` heeds every part of a matrix file, or warns that it has no effect.

From the shared fixtures and helpers:
- `plan` writes a matrix file, and runs `cuwheel plan` on it.
- `describe_jobs` returns one line for each `build` or `smoke` (test) job, with the values of the named fields.
- `FULL_MATRIX` is a large, valid matrix file.

The matrix file lists the systems and versions to build for, and the GPU "runners" to test on. A "cell" is one build or
test. A runner's `labels` are GitHub's, whereas the key `label` is a wheel's local version. A "dispatch" is a run that
is started by hand, whose flags such as --only-os replace the file's lists. A "section", such as `pull-request` or
`sweep` (the scheduled run), changes the matrix for one kind of run. A "builder" is a runner that builds wheels.

Exit code 2 means that the input is bad.
"""

import pytest

from tests.support.plans import FULL_MATRIX, describe_jobs

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux
RUNNER = "runners: [{labels: gpu, gpu: H100}]\n"


@pytest.mark.parametrize(
    ("systems", "labels", "expected_system"),
    [
        ("linux-aarch64", "gpu", "linux-aarch64"),
        ("[windows, macos]", "gpu", "windows"),
        ("[linux, linux-aarch64, windows]", "gpu", "linux"),
        ("[linux, linux-aarch64, windows]", "[self-hosted, ARM64]", "linux-aarch64"),
        ("[linux, linux-aarch64, windows]", "[self-hosted, Windows, X64]", "windows"),
        ("[linux-aarch64, windows]", "[self-hosted, Linux]", "linux-aarch64"),
    ],
)
def test_a_runner_without_an_os_gets_the_one_that_it_must_have(plan, systems, labels, expected_system):
    ran = plan(f"os: {systems}\nrunners: [{{labels: {labels}, gpu: H100}}]")

    assert describe_jobs(ran, "smoke", "os") == [expected_system]


def test_a_dispatch_for_another_system_does_not_move_a_runner_there(plan):
    assert describe_jobs(plan(RUNNER, "--only-os", "windows"), "smoke", "os") == []


def test_the_setting_pythons_is_taken_in_any_spelling(plan):
    ran = plan("", pyproject="[tool.cuwheel]\npythons = ['cp310', 'python3.11', '3.13t', '/opt/bin/python']")

    assert describe_jobs(ran, "build", "python") == ["3.10", "3.11", "3.13t"]
    [warning] = ran.json["warnings"]
    assert "'/opt/bin/python', which is no version" in warning


def test_a_blank_gpu_in_exclude_removes_nothing(plan):
    ran = plan(f"{RUNNER}exclude:\n- cuda: 13\n  gpu:\n")

    assert len(describe_jobs(ran, "smoke", "build")) == 1
    (warning,) = ran.json["warnings"]
    assert warning.endswith("cuwheel.yml, line 3: exclude: `gpu` is blank, and so names no runner")


@pytest.mark.parametrize(
    ("matrix", "expected_warning"),
    [
        ("exclude:\n- {cuda: 12.8}", "line 2: exclude: this entry matches no cell"),
        (f"{RUNNER}exclude: [{{gpu: A100}}]", "line 2: exclude: this entry matches no cell"),
        ("cuda: [12, 13]\nexclude: [{cuda: 12, python: }]", "`python` is blank, and so stands for every value"),
        (f"os: [linux-aarch64, windows]\n{RUNNER}", "the runner H100 tests nothing: its `os` is linux"),
        (f"{RUNNER}exclude: [{{runner: gpu}}]", "the runner H100 tests nothing: no cell with CUDA is left to it"),
        ("builders: {windows: big}", "the builder for windows builds nothing"),
        ("os: windows\ncontainer: debian", "`container` has no effect"),
        ("container: debian\nswap: 8", "`free-disk` and `swap` have no effect on a build in a container"),
        ("torch: [latest, latest-1]", "`latest-N` is the N newest releases"),
    ],
)
def test_a_part_without_effect_gets_a_warning(plan, matrix, expected_warning):
    ran = plan(matrix, "--no-index")

    assert ran.code == 0
    assert expected_warning in ran.json["warnings"][-1]


@pytest.mark.parametrize("flags", [[], ["--section", "pull-request"], ["--only-os", "linux"], ["--section", "sweep"]])
def test_a_sound_file_gets_no_warning_for_any_part_of_it(plan, flags):
    assert "warnings" not in plan(FULL_MATRIX, *flags).json


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_a_warning_is_printed(plan, output_format):
    assert "this entry matches no cell" in plan("exclude: [{cuda: 12}]", "--format", output_format).out


def test_a_version_that_no_job_imports_with_is_named(plan):
    # The report's first step is the planning. The second says which wheels no job of either kind would import.
    _, imports = plan("cuda: [12.4, 12.8]").json["steps"]

    assert imports["status"] == "skipped"
    assert imports["reason"].startswith("no job imports the wheels with (linux, CUDA 12.4, Python 3.12);")


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ("os: [ubuntu-22.04, ubuntu-24.04]", "so only ubuntu-22.04 builds"),
        ("os: [linux, windows]\ninclude: [{os: windows, container: foo}]", "`container` has no effect"),
        ("cuda: 12.7", "knows of no CUDA 12.7"),
        ("cuda: 21.8", "knows of no CUDA 21.8"),
        ("python: 3.31", "knows of no Python 3.31"),
        ("arch: [sm_80, sm_68]", "no GPU with the architecture sm_68"),
        ("torch: 2.9\ncuda: 12.8\npull-request: {torch: 2.14}", "`pull-request` builds nothing"),
        ("torch: 2.9\npull-request: {torch: 2.14}", "builds for torch 2.14, which the top level does not"),
    ],
)
def test_what_looks_like_a_mistake_gets_a_warning(plan, matrix, expected):
    ran = plan(matrix, "--no-index")

    assert ran.code == 0
    assert [warning for warning in ran.json["warnings"] if expected in warning]


@pytest.mark.parametrize("label", ["my label!", "cu${{ matrix.cuda }}"])
def test_a_label_that_no_version_can_have_is_refused(plan, label):
    ran = plan(f"cuda: 12.8\nlabel: '{label}'")

    assert ran.code == 2
    assert "letters and digits" in ran.err


@pytest.mark.parametrize(
    ("options", "is_warned"), [("--ipc=host", True), ("--gpus all", False), ("--device=nvidia.com/gpu=all", False)]
)
def test_a_gpu_runners_container_must_be_given_the_gpu(plan, options, is_warned):
    ran = plan(f"runners: [{{labels: gpu, gpu: 90, container: {{image: debian, options: {options}}}}}]")

    assert ("gets no GPU" in ran.out) == is_warned


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_labels_containers_and_groups_are_shown(plan, output_format):
    matrix = "cuda: [12.8, 13.0]\ncontainer: debian\nrunners: [{group: lab, gpu: H100}]"

    lines = plan(matrix, "--format", output_format).out.replace("|", " ").splitlines()

    assert ["job", "label", "container", "group"] in [line.split() for line in lines]
    assert [line.split()[-2:] for line in lines if "debian" in line] == [["cu128", "debian"], ["cu130", "debian"]]
    assert len([line for line in lines if line.split()[-1:] == ["lab"]]) == 2
    assert "group" not in plan("cuda: 13.0", "--format", output_format).out
