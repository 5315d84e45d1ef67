"""Test that no command writes over one of its inputs, or writes two outputs to one file.

`patch`, `wrap` and `repair` each write changed copies of wheels. `sweep` checks wheels, and keeps its results in a
"state" file. `plan` lists a workflow's jobs, and `report` merges their reports.

From the shared fixtures and helpers:
- `offline` runs cuwheel with the empty cache `cache` and no package index. Exit code 2 means bad input.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`.
- `run_step` runs a GitHub action's step, and returns its exit code.
"""

import os
import sys
from pathlib import Path

import pytest

from tests.support.action_steps import run_step
from tests.support.kit import compile_extension, compile_library, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
COMMANDS_THAT_WRITE_WHEELS = [("patch",), ("patch", "--set-rpath", "$ORIGIN"), ("wrap",), ("repair",)]
TAG = "py3-none-manylinux_2_17_x86_64"
# With this code, `patch` and `repair` change a wheel's tag to manylinux_2_34.
NEEDS_GLIBC_2_34 = "int pthread_create(); int start(void) { return pthread_create(0, 0, 0, 0); }"


def demo(folder, tag=TAG, code=""):
    """Write a wheel whose content differs from that of any other folder's or tag's."""
    return write_demo_wheel(folder, compile_extension(code=code), files={"demo/origin.txt": f"{folder} {tag}"}, tag=tag)


def read_files():
    """Return the content of each file in the test's folder, apart from the cache."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.parts[0] != "cache"}


@pytest.fixture
def refused(offline):
    """Return a function that runs a command, asserts that it is refused and changes no file, and returns the error."""

    def run(*arguments):
        before = read_files()
        ran = offline(*arguments)
        assert read_files() == before
        assert ran.code == 2, ran.err
        return ran.json["error"]

    return run


@pytest.mark.parametrize("command", COMMANDS_THAT_WRITE_WHEELS, ids=" ".join)
@pytest.mark.parametrize("output", ["b", "link-to-b", "a/../b"])
def test_one_wheel_is_not_written_over_another_input(refused, command, output):
    demo("a")
    second = demo("b")
    Path("link-to-b").symlink_to("b")

    assert refused(*command, "a", "b", "-o", output).startswith(f"{second} would be overwritten")


@pytest.mark.parametrize("command", COMMANDS_THAT_WRITE_WHEELS, ids=" ".join)
def test_two_wheels_are_not_written_under_one_name(refused, command):
    first = demo("a")
    second = demo("b")

    assert refused(*command, "a", "b", "-o", "out").startswith(f"{first} and {second} would both be written")


@pytest.mark.parametrize("command", ["patch", "repair"])
def test_two_wheels_that_a_new_tag_gives_one_name_are_refused(refused, command):
    demo("a", "py3-none-manylinux_2_17_x86_64", NEEDS_GLIBC_2_34)
    demo("a", "py3-none-manylinux_2_28_x86_64", NEEDS_GLIBC_2_34)

    assert "would both be written to out/demo-1.0-py3-none-manylinux_2_34_x86_64.whl" in refused(
        command, "a", "-o", "out"
    )


@pytest.mark.parametrize("command", ["patch", "repair"])
def test_a_new_tag_does_not_make_a_wheel_replace_another_input(refused, command):
    demo("a", code=NEEDS_GLIBC_2_34)
    second = demo("b", "py3-none-manylinux_2_34_x86_64")

    assert refused(command, "a", "b", "-o", "b").startswith(f"{second} would be overwritten")


def test_two_wheels_of_one_name_are_patched_if_a_new_tag_tells_them_apart(offline):
    demo("a")
    demo("b", code=NEEDS_GLIBC_2_34)

    assert offline("patch", "a", "b", "-o", "out").code == 0
    assert len(os.listdir("out")) == 2


@pytest.mark.parametrize("make_link", [os.symlink, os.link])
def test_an_input_that_is_a_link_into_the_output_folder_is_not_replaced(refused, make_link):
    for folder in ("a", "out"):
        Path(folder).mkdir()
        Path(folder, "libone.so").write_bytes(compile_library(f"lib{folder}.so"))
    make_link(Path("out/libone.so").absolute(), "libtwo.so")

    error = refused("patch", "a/libone.so", "libtwo.so", "--set-rpath", "/x", "-o", "out")

    assert error.startswith("libtwo.so would be overwritten")


def test_two_bare_binaries_are_not_written_under_one_name_but_one_may_be_named_twice(refused, offline):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        Path(folder, "libone.so").write_bytes(compile_library(f"lib{folder}.so"))

    assert "would both be written" in refused("patch", "a/libone.so", "b/libone.so", "--set-rpath", "/x")
    assert offline("patch", "a/libone.so", "./a/libone.so", "--set-rpath", "/x").code == 0


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_names_that_differ_in_case_clash_where_the_file_system_ignores_case(offline):
    write_wheel("a", "demo", tag="py3-none-win_amd64")
    write_wheel("b", "Demo", tag="py3-none-win_amd64")

    ran = offline("wrap", "a", "b", "-o", "out")

    if sys.platform == "win32":
        assert "would both be written" in ran.json["error"]
        assert not Path("out").exists()
    else:
        assert len(os.listdir("out")) == 2


def test_no_wheel_is_written_if_a_later_one_is_refused(refused):
    demo("a")
    write_wheel("b", "other", tag="py3-none-macosx_11_0_arm64")

    assert "patch edits only wheels for" in refused("patch", "a", "b")


@pytest.mark.parametrize("victim", ["a/demo-1.0-py3-none-any.whl", "blob", "pyproject.toml", "pins.txt", "state.json"])
def test_a_junit_file_replaces_no_input_and_no_state(refused, offline, victim):
    path = write_wheel("a", "demo", tag="py3-none-any")
    path.rename("blob")
    path.symlink_to("../blob")
    Path("pyproject.toml").write_text("[tool.cuwheel]\nconstraint = 'pins.txt'")
    Path("pins.txt").write_text("numpy<3")
    offline("sweep", "a", "--state", "state.json")

    assert "--junit" in refused("sweep", "a", "--state", "state.json", "--junit", victim)


def test_a_state_does_not_replace_the_report_that_it_is_merged_from(refused, offline):
    Path("matrix.yml").write_text("os: linux\ncuda: 12.6\npython: 3.12")
    plan = offline("plan", "matrix.yml")
    (job,) = plan.json["matrix"]["build"]["include"]
    Path("plan.json").write_text(plan.out)
    report = Path(f"{job['id']}.json")
    report.write_text(offline("sweep", demo("a")).out)

    assert refused("report", ".", "--state", report).startswith(f"{report} would be overwritten")


@pytest.mark.parametrize(
    ("action", "inputs"),
    [
        ("check", {"report_file": f"a/demo-1.0-{TAG}.whl"}),
        ("check", {"report_file": "pyproject.toml", "fail_on": "misspelt"}),
        ("check", {"report_file": "report", "sarif_file": "./report"}),
        ("patch", {"report_file": f"wheelhouse/demo-1.0-{TAG}.whl"}),
        ("sweep", {"report_file": "report", "state": "report"}),
        ("sweep", {"report_file": "report", "junit": "report"}),
    ],
)
def test_an_actions_reports_replace_no_other_file(action, inputs, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path_factory.mktemp("runner")))
    demo("a")
    Path("pyproject.toml").write_text("[tool.cuwheel]\nno-index = true")
    before = read_files()

    assert run_step(action, wheels="a", cache_dir="cache", **inputs) == 2
    assert read_files() == before
