"""The actions and workflows against the command line, the docs and the linters. No linter reads a composite."""

import os
import re
import shutil
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

import generated_files
from cuwheel.cli.arguments import flags_of
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.config.option import options_of
from cuwheel.github import inputs, setup_cuda
from cuwheel.github.actions import common_outputs
from cuwheel.results import Result
from cuwheel.results.matrix import BuildJob, SmokeJob
from tests.support.acting import STAND_INS
from tests.support.kit import ROOT, sh
from tests.support.tools import conda_program

ACTIONS = {path.parent.name: path for path in sorted(ROOT.glob("actions/*/action.yml"))}
WORKFLOWS = sorted([*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("workflows/*.yml")])
# What the actions' own layer reads, besides the flags of their commands.
EVERY = {"python", "report-file"}
OWN_INPUTS = {
    "check": {"sarif-file"},
    "plan": {"allow-forks", "runners-token", "last-artifact", "token"},
    "report": {"needs", "token", "name"},
    "sweep": {"token", "name"},
    "setup-cuda": {
        "cuda",
        "sub-packages",
        "non-cuda-sub-packages",
        *(n.replace("_", "-") for n in setup_cuda.IGNORED_INPUTS),
    },
}
OWN_OUTPUTS = {
    "plan": {"build", "smoke", "last-run"},
    "report": {"issue"},
    "track": {"issue"},
    "install": {"cuda", "CUDA_PATH"},
}
# As released. None may go.
PROMISED = {
    "ship": (
        "project cuda components source mirror lock pythons manylinux majors default-major arch driver output fail-on"
        " require-gpu test-command find-links constraint cache-dir python",
        "wheel wheels ok report cuda-version cuda-root",
    ),
}


def load(path):
    return yaml.load(path.read_text(), yaml.BaseLoader)


def section(page, title):
    return re.search(rf"(?ms)^## {re.escape(title)}\n(.*?)(?=^## |\Z)", (ROOT / "docs" / page).read_text())[1]


@pytest.mark.parametrize("name", ACTIONS)
def test_an_actions_inputs_are_its_commands_flags(name):
    action = load(ACTIONS[name])
    flags = {option.key for option in flags_of(Command("toolkit install" if name == "setup-cuda" else name))}
    known = {
        *flags,
        *EVERY,
        *OWN_INPUTS.get(name, ()),
        inputs.OPERAND_INPUTS.get(name, "wheels"),
        *inputs.RENAMED_INPUTS,
    }
    assert action["inputs"].keys() - known == set()
    source = "".join(
        path.read_text() for name in ("github", "cli") for path in ROOT.glob(f"scripts/cuwheel/{name}/*.py")
    )
    assert [one for one in OWN_INPUTS.get(name, ()) if f'"{one.replace("-", "_")}"' not in source] == []
    assert all(len(one["description"]) > 15 for one in (*action["inputs"].values(), *action["outputs"].values()))
    for promised, kind in zip(PROMISED.get(name, ("", "")), ("inputs", "outputs"), strict=True):
        assert set(promised.split()) <= action[kind].keys()


@pytest.mark.parametrize("name", ACTIONS)
def test_an_actions_expressions_name_what_exists(name):
    action, text = load(ACTIONS[name]), ACTIONS[name].read_text()
    steps = {step["id"]: step for step in action["runs"]["steps"]}
    assert set(re.findall(r"\binputs\.([\w-]+)", text)) <= action["inputs"].keys()
    for step, output in re.findall(r"steps\.([\w-]+)\.outputs\.([\w-]+)", text):
        assert (step in steps, output in {*common_outputs(Result(), ""), *OWN_OUTPUTS.get(step, ())}) == (True, True)
    assert all(output["value"].endswith(f".outputs.{key} }}}}") for key, output in action["outputs"].items())
    assert f'sys.argv[1:] = ["{name}"]' in action["runs"]["steps"][0]["run"]
    for step in steps.values():
        assert ("${{" in step["run"], step["shell"].endswith("}} -I {0}"), "uses" in step) == (False, True, False)
        assert step["env"]["CUWHEEL_ACTION_INPUTS"] == "${{ toJSON(inputs) }}"


@pytest.mark.parametrize("name", ACTIONS)
def test_the_manual_has_each_input_and_output_and_no_other(name):
    action, text = load(ACTIONS[name]), section("action.md", name)
    settings = {"inputs": {option.key for option in options_of(Settings).values()}, "outputs": set()}
    for kind in ("inputs", "outputs"):
        listed = re.search(rf"(?ms)^{kind.title()}: (.*?)\.$", text)[1]
        assert sorted(re.findall("`(.*?)`", listed)) == sorted(action[kind].keys() - EVERY - settings[kind])
    described = section("action.md", "Inputs and outputs") + text.partition("Inputs:")[0]
    described += re.sub("`--", "`", (ROOT / "docs/settings.md").read_text())
    assert [key for key in (*action["inputs"], *action["outputs"]) if not re.search(f"`{key}[` ]", described)] == []


def test_what_is_made_from_the_table_of_options_is_current():
    """Each setting is thus an input of its commands' actions. If this fails, run scripts/generate.py."""
    expected = generated_files.expected_texts()
    assert [path for path, text in expected.items() if path.read_text("utf-8") != text] == []


def test_the_root_action_is_actions_ship():
    root, twin = (
        load(ROOT / "action.yml"),
        yaml.load(ACTIONS["ship"].read_text().replace('"..", ', ""), yaml.BaseLoader),
    )
    assert root == twin | {"name": "cuwheel"}


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_a_workflow_uses_what_the_plan_gives_and_expands_nothing_in_a_script(path):
    workflow = load(path)
    assert "write" not in str(workflow["permissions"])
    for job in workflow["jobs"].values():
        source = re.search(r"outputs\.(build|smoke)", str(job.get("strategy", "")))
        for key in re.findall(r"matrix\.(\w+)", str(job)) if source else ():
            assert key in [field.name for field in fields(BuildJob if source[1] == "build" else SmokeJob)]
        assert not (source and re.search(r"token|secrets\.", str(job)))  # these jobs run a project's code
        for step in job.get("steps", ()):
            used = step.get("uses", "").partition("@")[0]
            assert "${{" not in step.get("run", "")
            assert used not in STAND_INS or step.get("with", {}).keys() <= set(STAND_INS[used].split())


@pytest.mark.parametrize("name", ["wheels.yml", "sweep.yml"])
def test_the_manual_has_a_workflows_inputs(name):
    triggers, text = load(ROOT / ".github/workflows" / name)["on"], section("workflows.md", name)
    call = triggers["workflow_call"]
    assert set(re.findall(r"(?m)^\| `([\w-]+)` \| (?:input|secret|output)", text)) == {
        *call["inputs"],
        *call["secrets"],
        *call["outputs"],
    }
    assert triggers["workflow_dispatch"]["inputs"].keys() <= call["inputs"].keys()


def copy(folder, *replacements):
    """The actions and workflows, with the starters among them."""
    shutil.copytree(ROOT / "actions", folder / "actions")
    shutil.copy(ROOT / "action.yml", folder)
    shutil.copytree(ROOT / ".github", folder / ".github")
    for path in WORKFLOWS:
        text = path.read_text()
        for pattern, replacement in replacements:
            text = re.sub(pattern, replacement, text)
        (folder / ".github/workflows" / path.name).write_text(text)
    sh("git", "init", "-q", folder)


def test_actionlint(tmp_path):
    """It does not know `$/` yet. With `./` for this repository, it checks every `with:` against the action too."""
    copy(tmp_path, (r"uses: \$/", "uses: ./"), (r"OWNER/cuwheel/(\S+)@COMMIT", r"./\1"))
    assert sh(conda_program("actionlint", "actionlint"), "-shellcheck=", "-pyflakes=") == ""


def test_zizmor(tmp_path):
    """A starter's COMMIT is for its user to fill in. The one exception is in .github/zizmor.yml, with its reason."""
    copy(tmp_path, ("@COMMIT", f"@{'1' * 40} # v1"))
    folders = [Path(sys.executable).parent, *(Path(folder, "bin") for folder in sys.path)]
    zizmor = shutil.which("zizmor", path=os.pathsep.join(map(str, folders)))
    assert "No findings to report" in sh(zizmor, "--offline", "--persona=pedantic", "--strict-collection", ".")


def test_the_schemas():
    validate = (sys.executable, "-m", "check_jsonschema", "--builtin-schema")
    assert "ok" in sh(*validate, "vendor.github-actions", ROOT / "action.yml", *ACTIONS.values())
    assert "ok" in sh(*validate, "vendor.github-workflows", *WORKFLOWS)
