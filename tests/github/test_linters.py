"""The actions, the workflows and the starters pass actionlint, zizmor and GitHub's schemas.

A starter is a file of workflows/ that users copy. It names this repository as `OWNER/cuwheel@COMMIT`. In the reusable
workflows, `uses: $/PATH` names an action of this repository.
"""

import os
import re
import shutil
import sys
from pathlib import Path

from tests.support.kit import ROOT, sh
from tests.support.tools import conda_program

ACTIONS = [ROOT / "action.yml", *sorted(ROOT.glob("actions/*/action.yml"))]
WORKFLOWS = sorted([*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("workflows/*.yml")])


def copy_for_linting(folder, replacements):
    """Make a repository of the actions and workflows, with the starters where linters look for workflows.

    `replacements` maps regular expressions to what takes their place in each workflow.
    """
    shutil.copytree(ROOT / "actions", folder / "actions")
    shutil.copy(ROOT / "action.yml", folder)
    shutil.copytree(ROOT / ".github", folder / ".github")
    for path in WORKFLOWS:
        text = path.read_text()
        for pattern, replacement in replacements.items():
            text = re.sub(pattern, replacement, text)
        (folder / ".github/workflows" / path.name).write_text(text)
    sh("git", "init", "-q", folder)


def test_actionlint(tmp_path):
    """actionlint does not know `$/` yet. With `./` for this repository, it checks each `with:` against the action."""
    copy_for_linting(tmp_path, {r"uses: \$/": "uses: ./", r"OWNER/cuwheel/(\S+)@COMMIT": r"./\1"})

    assert sh(conda_program("actionlint", "actionlint"), "-shellcheck=", "-pyflakes=") == ""


def test_zizmor(tmp_path):
    """COMMIT is replaced by a hash, as a user would do. .github/zizmor.yml has the one exception to zizmor's rules."""
    copy_for_linting(tmp_path, {"@COMMIT": f"@{'1' * 40} # v1"})
    script_folders = [Path(sys.executable).parent, *(Path(folder, "bin") for folder in sys.path)]
    zizmor = shutil.which("zizmor", path=os.pathsep.join(map(str, script_folders)))

    assert "No findings to report" in sh(zizmor, "--offline", "--persona=pedantic", "--strict-collection", ".")


def test_the_schemas():
    validate = (sys.executable, "-m", "check_jsonschema", "--builtin-schema")

    assert "ok" in sh(*validate, "vendor.github-actions", *ACTIONS)
    assert "ok" in sh(*validate, "vendor.github-workflows", *WORKFLOWS)
