"""`init --check`, and a later `init`, on workflows that time and their owner have changed.

The fixture `demo` makes the current folder a small project.

From the shared fixtures and helpers:
- `cuwheel` runs the command line. `init` writes the workflows at the paths `WHEELS_WORKFLOW` and `SWEEP`, a scheduled
  check.
- `USES_REFERENCE` is the repository and commit that they take cuwheel from. That commit is forty times the digit 1.
- `PUBLISH_JOB_YAML` is the job that docs/init.md tells users to add. `replace_in_file` replaces a text that a file must
  have.
- `read_all_files` returns the content of every file in the project. `statuses` returns what a run says of each file, by
  name, and `differences` what it says is out of date, as one text.
- Exit code 1 means that a fault was found or a step failed.
"""

import re
import shutil

import pytest

from cuwheel.init import workflow_text
from tests.support.setups import (
    PUBLISH_JOB_YAML,
    SWEEP,
    USES_REFERENCE,
    WHEELS_WORKFLOW,
    differences,
    read_all_files,
    replace_in_file,
    statuses,
)

OTHER_USES = f"acme/cuwheel@{'2' * 40}"
CONTAINER = re.compile(r"    container:\n.*\n.*\n")


@pytest.fixture(autouse=True)
def _set_up(demo, cuwheel):
    assert cuwheel("init", "--uses", USES_REFERENCE).code == 0


@pytest.fixture
def from_older_cuwheel(cuwheel, monkeypatch, tmp_path_factory):
    """Write the workflows again, from templates that know nothing of containers."""
    templates = shutil.copytree(workflow_text._TEMPLATES, tmp_path_factory.mktemp("older") / "templates")
    for path in templates.iterdir():
        path.write_text(CONTAINER.sub("", path.read_text()))
    shutil.rmtree(WHEELS_WORKFLOW.parent)
    with monkeypatch.context() as patch:
        patch.setattr(workflow_text, "_TEMPLATES", templates)
        cuwheel("init", "--uses", USES_REFERENCE)


def check(cuwheel, *arguments):
    """Run `init --check`, and assert that it writes nothing."""
    before = read_all_files()
    ran = cuwheel("init", "--check", *arguments)
    assert read_all_files() == before
    return ran


def move_pins_as_dependabot_does():
    for path in (WHEELS_WORKFLOW, SWEEP):
        text = re.sub(r"checkout@.*", f"checkout@{'8' * 40} # v8.0.0", path.read_text())
        path.write_text(text.replace("1" * 40, f"{'2' * 40} # v2"))


@pytest.mark.parametrize(
    "change",
    [
        lambda: None,
        move_pins_as_dependabot_does,
        lambda: WHEELS_WORKFLOW.write_bytes(WHEELS_WORKFLOW.read_bytes().replace(b"\n", b"\r\n")),
        lambda: WHEELS_WORKFLOW.write_text(WHEELS_WORKFLOW.read_text().rstrip(), "utf-16"),
        lambda: WHEELS_WORKFLOW.write_text(WHEELS_WORKFLOW.read_text() + PUBLISH_JOB_YAML),
        lambda: WHEELS_WORKFLOW.write_text(re.sub(r"(?m)^#.*\n", "", WHEELS_WORKFLOW.read_text())),
        lambda: WHEELS_WORKFLOW.write_text(
            re.sub(r"(?ms)^on:.*?\n\n|^ +only-.*?\n", "", WHEELS_WORKFLOW.read_text()) + "on: push"
        ),
        lambda: WHEELS_WORKFLOW.rename(WHEELS_WORKFLOW.with_name("release.yaml")),
        lambda: replace_in_file(WHEELS_WORKFLOW, '["main"]', "[main, release/*]"),
        lambda: replace_in_file(WHEELS_WORKFLOW, "ubuntu-24.04", "[self-hosted, small]"),
        lambda: replace_in_file(WHEELS_WORKFLOW, "needs: plan", "needs: [lint, plan]"),
        lambda: replace_in_file(
            WHEELS_WORKFLOW, "${{ needs.plan.outputs.build != '' }}", "needs.plan.outputs.build!='' && vars.BUILD"
        ),
        lambda: replace_in_file(WHEELS_WORKFLOW, "toJSON", "toJson"),
        lambda: replace_in_file(WHEELS_WORKFLOW, "release: ${{ github.ref_type == 'tag' }}", "release: true"),
        lambda: replace_in_file(WHEELS_WORKFLOW, '    tags: ["**"]\n', ""),
        lambda: replace_in_file(WHEELS_WORKFLOW, "actions/checkout@", "useblacksmith/checkout@"),
        lambda: replace_in_file(WHEELS_WORKFLOW, "    steps:\n", "    steps:\n      - run: df\n"),
        lambda: replace_in_file(SWEEP, 'PUBLISHED_WHEELS: ""', "PUBLISHED_WHEELS: demo"),
    ],
)
def test_an_ordinary_change_is_up_to_date_and_is_kept(cuwheel, change):
    change()
    before = read_all_files()

    assert check(cuwheel).code == 0
    assert cuwheel("init").code == 0
    assert read_all_files() == before


@pytest.mark.parametrize(
    ("path", "old", "new", "fault"),
    [
        (WHEELS_WORKFLOW, "[plan, build, test]", "[plan, build]", "jobs.status.needs must have test"),
        (WHEELS_WORKFLOW, "always()", "success()", "jobs.status.if must be ${{ always() }}"),
        (WHEELS_WORKFLOW, "${{ matrix.runs_on }}", "ubuntu-24.04", "jobs.test.runs-on must be ${{ matrix.runs_on }}"),
        (WHEELS_WORKFLOW, "  test:\n", "  gpu:\n", "jobs.test is missing"),
        (WHEELS_WORKFLOW, "- id: plan", "- id: matrix", "jobs.plan.steps[actions/jobs/plan].id must be plan"),
        (WHEELS_WORKFLOW, "actions/jobs/build", "actions/ship", "jobs.build has no step that uses actions/jobs/build"),
        (
            WHEELS_WORKFLOW,
            f"test@{'1' * 40}",
            "test@v2",
            f"one version of cuwheel, and use {USES_REFERENCE} and acme/cuwheel@v2",
        ),
        (WHEELS_WORKFLOW, "\njobs:", "\n<<<<<<< HEAD\njobs:", "it is not valid YAML"),
        (WHEELS_WORKFLOW, "actions/checkout@", "actions/cache@", "jobs.build has no step that uses actions/checkout"),
        (WHEELS_WORKFLOW, "release: $", "# release: $", "with.release must be ${{ github.ref_type == 'tag' }}"),
        (WHEELS_WORKFLOW, "name: wheels / status", "name: done", "jobs.status.name must be wheels / status"),
        (SWEEP, "section: sweep", "section: pull-request", "with.section must be sweep"),
    ],
)
def test_an_edit_that_breaks_the_wiring_is_named_and_not_undone(cuwheel, path, old, new, fault):
    replace_in_file(path, old, new)
    before = read_all_files()

    for ran in (check(cuwheel), cuwheel("init")):
        assert ran.code == 1
        assert statuses(ran)[path.name] == "out of date"
        assert fault in differences(ran)
    assert read_all_files() == before


@pytest.mark.usefixtures("from_older_cuwheel")
def test_an_older_workflow_is_refreshed_with_its_pins_branches_and_line_ends(cuwheel):
    move_pins_as_dependabot_does()
    replace_in_file(WHEELS_WORKFLOW, '["main"]', "[trunk] # ours")
    WHEELS_WORKFLOW.write_bytes(WHEELS_WORKFLOW.read_bytes().replace(b"\n", b"\r\n"))
    old_lines = WHEELS_WORKFLOW.read_bytes().splitlines(keepends=True)

    stale = check(cuwheel)

    assert stale.code == 1
    assert statuses(stale) == {"wheels.yml": "out of date", "sweep.yml": "out of date"}
    assert "+    container:" in differences(stale)

    assert statuses(cuwheel("init"))["wheels.yml"] == "updated"

    new_lines = WHEELS_WORKFLOW.read_bytes().splitlines(keepends=True)
    (lost_line,) = set(old_lines) - set(new_lines)
    assert lost_line.startswith(b"# cuwheel init: wheels ")
    assert b"    container:\r\n" in new_lines
    assert check(cuwheel).code == 0


@pytest.mark.usefixtures("from_older_cuwheel")
def test_an_older_workflow_that_was_edited_is_up_to_date_once_its_owner_has_added_what_is_named(cuwheel):
    WHEELS_WORKFLOW.write_text(WHEELS_WORKFLOW.read_text() + PUBLISH_JOB_YAML)

    ran = cuwheel("init")

    assert statuses(ran) == {
        "cuwheel.yml": "kept",
        "pyproject.toml": "kept",
        "wheels.yml": "out of date",
        "sweep.yml": "updated",
    }
    assert "jobs.build.container.image must be ${{ matrix.container }}" in differences(ran)

    container = "container: {image: '${{ matrix.container }}', options: '${{ matrix.container_options }}'}"
    replace_in_file(WHEELS_WORKFLOW, "    strategy:\n", f"    {container}\n    strategy:\n")
    assert check(cuwheel).code == 0


def test_another_uses_moves_only_the_workflow_that_was_not_edited(cuwheel):
    replace_in_file(SWEEP, "* * 1", "* * *")
    sweep = SWEEP.read_text()
    wheels = WHEELS_WORKFLOW.read_text()

    assert check(cuwheel, "--uses", USES_REFERENCE).code == 0
    assert set(statuses(check(cuwheel, "--uses", OTHER_USES)).values()) == {"out of date"}
    ran = cuwheel("init", "--uses", OTHER_USES)

    assert ran.code == 1
    assert differences(ran) == f"it uses {USES_REFERENCE}, and not {OTHER_USES}"
    assert SWEEP.read_text() == sweep
    assert WHEELS_WORKFLOW.read_text() == wheels.replace("1" * 40, "2" * 40)


def test_a_comment_on_one_of_several_equal_steps_is_an_edit(cuwheel):
    WHEELS_WORKFLOW.write_text(WHEELS_WORKFLOW.read_text().replace("# v7.0.1", "# v7.0.1, as Ann asked", 1))

    cuwheel("init", "--uses", OTHER_USES)

    assert WHEELS_WORKFLOW.read_text().count("as Ann asked") == 1


def test_a_repository_may_do_without_the_sweep_and_not_without_the_wheels(cuwheel):
    SWEEP.unlink()
    assert check(cuwheel).code == 0
    assert "sweep.yml" not in statuses(cuwheel("init", "--no-sweep"))
    assert not SWEEP.exists()

    assert statuses(cuwheel("init"))["sweep.yml"] == "written"
    assert "1" * 40 in SWEEP.read_text()

    WHEELS_WORKFLOW.unlink()
    assert statuses(check(cuwheel)) == {"wheels.yml": "out of date", "sweep.yml": "kept"}
