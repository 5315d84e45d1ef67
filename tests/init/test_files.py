"""`init` loses nothing of the user's, and writes all its files or none.

The fixture `demo` makes the current folder a small project.

From the shared fixtures and helpers:
- `cuwheel` runs the command line. Exit code 2 means bad input, and 3 a fault of the machine.
- `init` writes `MATRIX_FILE`, the file that lists what to build, and two workflows: `WHEELS_WORKFLOW` builds the
  wheels, and `SWEEP` checks them on a schedule. `USES_REFERENCE` is the repository and commit that the workflows take
  cuwheel from.
- `statuses` gives what a run did with each file, and `next_steps` its advice to the user.
- `read_all_files` returns the content of every file below a folder, and `write_project` writes files into one.
- A test that is marked `portable` runs on Windows too.
"""

import codecs
import errno
import os
from pathlib import Path

import pytest

from cuwheel import config
from cuwheel.init import changes
from tests.support.projects import write_project
from tests.support.setups import (
    MATRIX_FILE,
    SWEEP,
    USES_REFERENCE,
    WHEELS_WORKFLOW,
    next_steps,
    read_all_files,
    statuses,
)

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("demo")]
PYPROJECT = Path("pyproject.toml")


@pytest.mark.portable
def test_a_second_run_changes_nothing(cuwheel):
    first = cuwheel("init", "--uses", USES_REFERENCE)
    after_first = read_all_files()
    second = cuwheel("init")

    assert statuses(first) == {"pyproject.toml": "updated"} | dict.fromkeys(
        [MATRIX_FILE.name, WHEELS_WORKFLOW.name, SWEEP.name], "written"
    )
    assert set(statuses(second).values()) == {"kept"}
    assert second.json["setup"]["uses"] == USES_REFERENCE
    assert next_steps(second) == ""
    assert read_all_files() == after_first


@pytest.mark.portable
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "codec"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_pyproject_keeps_its_bytes_and_gets_the_table_in_its_own_form(cuwheel, mark, codec, line_end):
    old = mark + f"[project]{line_end}name = 'demo'  # Ünïcode, and no last newline".encode(codec)
    PYPROJECT.write_bytes(old)

    ran = cuwheel("init")

    assert PYPROJECT.read_bytes().startswith(old)
    added = PYPROJECT.read_bytes().removeprefix(old).decode(codec)
    assert added.startswith(f"{line_end}{line_end}[tool.cuwheel]{line_end}")
    assert added.count(line_end) == added.count("\n")
    assert config.load({}).manylinux == "2_28"
    assert ("Save pyproject.toml as UTF-8" in next_steps(ran)) == (codec != "utf-8")


@pytest.mark.parametrize(
    "text",
    ["[tool.cuwheel]", "[Tool.CuWheel]", "tool.cuwheel.jobs = 2", "[[tool.cuwheel.overrides]]\nselect.os = 'linux'"],
)
def test_settings_in_any_form_are_kept(cuwheel, text):
    PYPROJECT.write_text(text)

    assert statuses(cuwheel("init"))["pyproject.toml"] == "kept"
    assert PYPROJECT.read_text() == text


def test_a_table_that_cannot_be_appended_is_printed(cuwheel):
    PYPROJECT.write_text("tool = {ruff = {}}")

    assert 'manylinux = "2_28"' in next_steps(cuwheel("init"))
    assert PYPROJECT.read_text() == "tool = {ruff = {}}"


def test_the_mode_of_pyproject_stays(cuwheel):
    PYPROJECT.chmod(0o640)

    assert statuses(cuwheel("init"))["pyproject.toml"] == "updated"
    assert PYPROJECT.stat().st_mode & 0o777 == 0o640


def test_the_users_own_files_are_kept_and_the_workflow_goes_beside_them(cuwheel, demo):
    write_project(demo, {WHEELS_WORKFLOW: "name: Mine", ".github/cuwheel.yaml": "cuda: 13"})
    SWEEP.write_bytes(b"# caf\xe9")
    before = read_all_files(".github")

    assert cuwheel("init", "--check").code == 1
    ran = cuwheel("init", "--uses", USES_REFERENCE)

    assert read_all_files(".github").items() > before.items()
    assert not MATRIX_FILE.exists()
    assert statuses(ran)["cuwheel-wheels.yml"] == statuses(ran)["cuwheel-sweep.yml"] == "written"
    assert "Delete yours" in next_steps(ran)
    assert cuwheel("init", "--check").code == 0

    WHEELS_WORKFLOW.unlink()
    assert set(statuses(cuwheel("init")).values()) == {"kept"}


def test_nothing_is_written_through_a_link(cuwheel, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "shared.toml").write_text("")
    PYPROJECT.unlink()
    PYPROJECT.symlink_to(elsewhere / "shared.toml")
    WHEELS_WORKFLOW.parent.mkdir(parents=True)
    WHEELS_WORKFLOW.symlink_to(elsewhere / "absent.yml")
    MATRIX_FILE.symlink_to(elsewhere / "absent.yml")

    ran = cuwheel("init")

    assert ran.code == 0, ran.err
    assert read_all_files(elsewhere) == {elsewhere / "shared.toml": b""}
    assert all(path.is_symlink() for path in (PYPROJECT, WHEELS_WORKFLOW, MATRIX_FILE))


@pytest.mark.parametrize(
    ("spoil", "code", "message"),
    [
        (lambda: PYPROJECT.write_text("[project"), 2, "is not valid TOML"),
        (lambda: PYPROJECT.write_text("project = 1"), 2, "project must be a table"),
        (lambda: PYPROJECT.write_text("[tool.cuwheel]\narhc = 1"), 2, "did you mean arch?"),
        (lambda: PYPROJECT.write_text("project.requires-python = '<3'"), 2, "requires Python <3"),
        (PYPROJECT.unlink, 2, "is not a Python project"),
        (lambda: Path("setup.cfg").write_text("name = demo"), 2, "setup.cfg cannot be read"),
        (lambda: Path(".github").symlink_to(".git"), 2, "is a symbolic link"),
        (
            lambda: write_project(Path(), {WHEELS_WORKFLOW: "", WHEELS_WORKFLOW.with_name("cuwheel-wheels.yml"): ""}),
            2,
            "rename one",
        ),
        (lambda: PYPROJECT.chmod(0o444), 3, "it is read-only"),
        (lambda: write_project(Path(), {WHEELS_WORKFLOW.parent: "a file"}), 3, "nothing was changed"),
    ],
)
def test_an_obstacle_is_one_error_and_changes_nothing(cuwheel, spoil, code, message):
    spoil()
    before = read_all_files()

    ran = cuwheel("init")

    assert (ran.code, ran.err.count("\n")) == (code, 1), ran.err
    assert message in ran.err
    assert read_all_files() == before


def test_a_folder_that_does_not_exist(cuwheel):
    assert "absent is not a folder" in cuwheel("init", "absent").err


@pytest.mark.parametrize(
    ("error", "code"), [(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 3), (KeyboardInterrupt, 130)]
)
@pytest.mark.parametrize("set_up_before", [False, True])
def test_a_failure_at_the_third_file_undoes_the_first_two(cuwheel, monkeypatch, error, code, set_up_before):
    if set_up_before:
        cuwheel("init", "--uses", "OWNER/cuwheel@COMMIT")
    before = read_all_files()
    atomic_write = changes.atomic_write
    paths = []

    def fail_once(path):
        paths.append(path)
        if len(paths) == 3:
            raise error
        return atomic_write(path)

    monkeypatch.setattr(changes, "atomic_write", fail_once)

    assert cuwheel("init", "--uses", USES_REFERENCE).code == code
    assert read_all_files() == before


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_the_report_says_what_was_found_and_done_and_what_is_next(cuwheel, output_format):
    ran = cuwheel("init", "--format", output_format)

    for words in ("setuptools.build_meta", "written", ".github/workflows/wheels.yml", "wheels / status"):
        assert words in ran.out
