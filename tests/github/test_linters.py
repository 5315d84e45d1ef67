"""The actions, the workflows, the starters and what `init` writes pass GitHub's parser, actionlint and zizmor.

A starter is a file of workflows/ that users copy. It names this repository as `OWNER/cuwheel@COMMIT`, and so do the
workflows that `cuwheel init` writes here. In the reusable workflows, `uses: $/PATH` names an action of this repository.

`run_checked` runs a command that must succeed, and returns its output.
`conda_program` and `npm_package` install a tool, and return its path.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from cuwheel.init import init
from cuwheel.init.destinations import PublishDestination, keep_jobs_for
from tests.support.kit import REPO_ROOT, run_checked
from tests.support.projects import write_project
from tests.support.setups import PUBLISH_JOB_YAML
from tests.support.tools import conda_program, node_folder, npm_package

ACTIONS = [REPO_ROOT / "action.yml", *sorted(REPO_ROOT.glob("actions/**/action.yml"))]
WORKFLOWS = sorted([*REPO_ROOT.glob(".github/workflows/*.yml"), *REPO_ROOT.glob("workflows/*.yml")])
A_HASH = "1" * 40
# Each is a file of this repository, a piece of it, what to put in its place, and words of the error that this causes.
MISTAKES = [
    (".github/workflows/wheels.yml", "needs: plan", "needs: plna", "unknown job 'plna'"),
    (".github/workflows/wheels.yml", "${{ matrix.runs_on }}", "${{ secrets.LABEL }}", "named-value: 'secrets'"),
    ("workflows/release.yml", "release: true", "relaese: true", "relaese is not defined"),
    ("actions/jobs/test/action.yml", "toJSON(inputs)", "toJSON(needs)", "named-value: 'needs'"),
]


def write_with_init(folder, uses):
    """Run `init` in a new project. Return its workflows, a copy with the manual's PyPI job, and one with fewer jobs."""
    write_project(folder, {"setup.py": ""})
    assert not init(folder, uses=uses, publish_to="pages,pypi").failed
    workflows = folder / ".github/workflows"
    (workflows / "publishing.yml").write_text((workflows / "wheels.yml").read_text() + PUBLISH_JOB_YAML)
    only_releases = keep_jobs_for([PublishDestination.RELEASES], (workflows / "release.yml").read_text())
    (workflows / "only-releases.yml").write_text(only_releases)
    return sorted(workflows.iterdir())


@pytest.fixture
def written(tmp_path):
    """Return the workflows of `write_with_init`, which name this repository as the starters do."""
    return write_with_init(tmp_path / "user", "OWNER/cuwheel@COMMIT")


def copy_for_linting(folder, workflows, replacements):
    """Make a repository of the actions and some workflows, which all go where linters look for workflows.

    `replacements` maps regular expressions to what takes their place in each workflow.
    """
    shutil.copytree(REPO_ROOT / "actions", folder / "actions")
    shutil.copy(REPO_ROOT / "action.yml", folder)
    shutil.copytree(REPO_ROOT / ".github", folder / ".github")
    for path in workflows:
        text = path.read_text()
        for pattern, replacement in replacements.items():
            text = re.sub(pattern, replacement, text)
        name = path.name
        if path not in WORKFLOWS:
            name = f"init-{name}"
        (folder / ".github/workflows" / name).write_text(text)
    run_checked("git", "init", "-q", folder)


def parse_as_github_does(paths):
    """Return the errors that GitHub's own parser finds in each file."""
    parser = npm_package("@actions/workflow-parser", "0.3.61")
    errors = json.loads(
        run_checked(node_folder() / "node", REPO_ROOT / "tests/support/workflow_parser.mjs", parser, REPO_ROOT, *paths)
    )
    return [errors[str(path)] for path in paths]


def run_zizmor(folder):
    script_folders = [Path(sys.executable).parent, *(Path(entry, "bin") for entry in sys.path)]
    zizmor = shutil.which("zizmor", path=os.pathsep.join(map(str, script_folders)))
    return run_checked(zizmor, "--offline", "--persona=pedantic", "--strict-collection", ".", cwd=folder)


def test_githubs_parser_takes_every_file(written):
    paths = [*ACTIONS, *WORKFLOWS, *written]

    assert parse_as_github_does(paths) == [[]] * len(paths)


def test_githubs_parser_rejects_a_mistake(tmp_path):
    paths = []
    for number, (name, piece, mistake, _) in enumerate(MISTAKES):
        write_project(tmp_path / str(number), {name: (REPO_ROOT / name).read_text().replace(piece, mistake)})
        paths.append(tmp_path / str(number) / name)

    for errors, (*_, words) in zip(parse_as_github_does(paths), MISTAKES, strict=True):
        assert words in "\n".join(errors)


def test_actionlint(tmp_path, written):
    """With `./` for this repository, actionlint checks each `with:` against the action.

    It knows neither `$/` nor `job.workflow_repository` yet. GitHub's parser sees the files as they are.
    """
    replacements = {
        r"uses: \$/": "uses: ./",
        r"OWNER/cuwheel/(\S+)@COMMIT": r"./\1",
        r"\bjob\.workflow_repository": "github.repository",
    }
    copy_for_linting(tmp_path / "copy", [*WORKFLOWS, *written], replacements)

    assert run_checked(conda_program("actionlint", "actionlint"), "-shellcheck=", "-pyflakes=", cwd="copy") == ""


def test_zizmor(tmp_path):
    """COMMIT is replaced by a hash, as a user would do. .github/zizmor.yml has the one exception to zizmor's rules."""
    copy_for_linting(tmp_path, WORKFLOWS, {"@COMMIT": f"@{A_HASH} # v1"})

    assert "No findings to report" in run_zizmor(tmp_path)


def test_zizmor_passes_what_init_writes_with_no_configuration(tmp_path):
    write_with_init(tmp_path, f"acme/cuwheel@{A_HASH}")

    assert "No findings to report" in run_zizmor(tmp_path)


def test_the_schemas(written):
    validate = (sys.executable, "-m", "check_jsonschema", "--builtin-schema")

    assert "ok" in run_checked(*validate, "vendor.github-actions", *ACTIONS)
    assert "ok" in run_checked(*validate, "vendor.github-workflows", *WORKFLOWS, *written)
