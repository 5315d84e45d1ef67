"""Compare the YAML files of the actions and workflows with cuwheel's command line and its manual.

A job action, in actions/jobs, does all of one job of a workflow, with the artifact and cache actions. Each other action
runs one command of cuwheel, and takes that command's flags as inputs. The action `plan` outputs the matrices `build`
and `smoke`, whose entries are a `BuildJob` and a `SmokeJob`, a job that tests a wheel. `ship`, the root action, builds,
repairs and tests a wheel. `sweep` is the scheduled check of wheels, and `report` merges the reports of a run's jobs.

No linter reads a composite action's steps, so these tests do. test_linters.py has what linters can check.

From the shared fixtures and helpers:
- `STAND_INS` lists the third-party actions that the tests of workflows replace, with the inputs that each stand-in
  supports.
- `CACHE_OUTPUTS` names the outputs of GitHub's cache action.
"""

import re
from dataclasses import fields

import pytest
import yaml

import generated_files
from cuwheel.cli.arguments import flags_of
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.config.option import options_of
from cuwheel.github import inputs, setup_cuda
from cuwheel.github.actions import common_outputs
from cuwheel.github.cache_entries import EntryKind
from cuwheel.github.jobs import JobAction
from cuwheel.results import Result
from cuwheel.results.matrix import BuildJob, SmokeJob
from tests.support.acting import CACHE_OUTPUTS, STAND_INS
from tests.support.kit import REPO_ROOT

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act

ACTIONS = {path.parent.name: path for path in sorted(REPO_ROOT.glob("actions/*/action.yml"))}
JOB_ACTIONS = {f"jobs/{path.parent.name}": path for path in sorted(REPO_ROOT.glob("actions/jobs/*/action.yml"))}
ALL_ACTIONS = ACTIONS | JOB_ACTIONS
WORKFLOWS = sorted([*REPO_ROOT.glob(".github/workflows/*.yml"), *REPO_ROOT.glob("workflows/*.yml")])
# The inputs that are not flags of a command: first the inputs of every action, then the inputs of single actions.
COMMON_INPUTS = {"python", "report-file", "max-size"}
OWN_INPUTS = {
    "check": {"sarif-file"},
    "plan": {"allow-forks", "runners-token", "last-artifact", "token", "workflow-repository"},
    "report": {"needs", "token", "name"},
    "sweep": {"token", "name"},
    "index": {"token"},
    "publish": {"token"},
    "setup-cuda": {
        "cuda",
        "sub-packages",
        "non-cuda-sub-packages",
        *(name.replace("_", "-") for name in setup_cuda.IGNORED_INPUTS),
    },
}
# The outputs that a step sets besides the common ones, by the step's id.
OWN_OUTPUTS = {
    "plan": {"build", "smoke", "last-run"},
    "report": {"issue"},
    "track": {"issue"},
    "publish": {"url", "has-unlabelled"},
    "release": {"tag", "url", "last-run", "failures"},
    "index": {"url"},
    "issue": {"issue", "state"},
    "build": {"upload", "retention-days", "timed-out"},
    "prepare": {"may-save", "resume-folder"},
    "status": {"combined", "issue", "state"},
    "install": {"cuda", "CUDA_PATH"},
}
# What the steps of a job action tell each other about GitHub's cache.
# An `EntryKind` is what one cache entry holds, such as the toolkit.
CACHE_ENTRY_OUTPUTS = {name for kind in EntryKind for name in (f"{kind}-key", f"{kind}-path", f"save-{kind}")}
# The inputs and outputs of `ship` as it was first released. None may be removed.
PROMISED_INPUTS = (
    "project cuda components source mirror lock pythons manylinux majors default-major arch driver output fail-on"
    " require-gpu test-command find-links constraint cache-dir python"
)
PROMISED_OUTPUTS = "wheel wheels ok report cuda-version cuda-root"


def parse_yaml(text):
    """Parse YAML with every scalar as a string, so that the key `on` does not become True."""
    return yaml.load(text, yaml.BaseLoader)


def read_section(page, title):
    """Return the text under a second-level heading of a page in docs/."""
    text = (REPO_ROOT / "docs" / page).read_text()
    return re.search(rf"(?ms)^## {re.escape(title)}\n(.*?)(?=^## |\Z)", text)[1]


def names_listed_after(label, text):
    """Return, sorted, the names in backticks in the sentence that starts with `label:`."""
    sentence = re.search(rf"(?ms)^{label}: (.*?)\.$", text)[1]
    return sorted(re.findall("`(.*?)`", sentence))


@pytest.mark.parametrize("name", ACTIONS)
def test_an_actions_inputs_are_its_commands_flags(name):
    action = parse_yaml(ACTIONS[name].read_text())
    command = Command("toolkit install" if name == "setup-cuda" else name)
    known_inputs = {
        *(option.key for option in flags_of(command)),
        *COMMON_INPUTS,
        *OWN_INPUTS.get(name, ()),
        # The input for the command's positional argument, and the inputs that are named unlike their flags.
        inputs.OPERAND_INPUTS.get(name, "wheels"),
        *inputs.RENAMED_INPUTS,
    }

    assert action["inputs"].keys() - known_inputs == set()
    for definition in (*action["inputs"].values(), *action["outputs"].values()):
        assert len(definition["description"]) > 15


@pytest.mark.parametrize("name", OWN_INPUTS)
def test_the_code_reads_each_of_an_actions_own_inputs(name):
    modules = [*REPO_ROOT.glob("scripts/cuwheel/github/*.py"), *REPO_ROOT.glob("scripts/cuwheel/cli/*.py")]
    source = "".join(path.read_text() for path in modules)

    for key in OWN_INPUTS[name]:
        assert f'"{key.replace("-", "_")}"' in source


def test_ship_keeps_the_inputs_and_outputs_of_its_first_release():
    action = parse_yaml(ACTIONS["ship"].read_text())

    assert set(PROMISED_INPUTS.split()) <= action["inputs"].keys()
    assert set(PROMISED_OUTPUTS.split()) <= action["outputs"].keys()


@pytest.mark.parametrize("name", ALL_ACTIONS)
def test_an_actions_expressions_name_what_exists(name):
    text = ALL_ACTIONS[name].read_text()
    action = parse_yaml(text)
    steps = action["runs"]["steps"]

    assert set(re.findall(r"\binputs\.([\w-]+)", text)) <= action["inputs"].keys()
    for step_id, output in re.findall(r"steps\.([\w-]+)\.outputs\.([\w-]+)", text):
        assert step_id in [step.get("id") for step in steps]
        assert output in {
            *common_outputs(Result(), ""),  # the names that any command's result gives
            *OWN_OUTPUTS.get(step_id, ()),
            *CACHE_ENTRY_OUTPUTS,
            *CACHE_OUTPUTS,
        }
    job_class = BuildJob if name == JobAction.BUILD else SmokeJob
    assert set(re.findall(r"fromJSON\(inputs.job\)\.(\w+)", text)) <= {field.name for field in fields(job_class)}
    for key, output in action["outputs"].items():
        assert output["value"].endswith(f".outputs.{key} }}}}")


@pytest.mark.parametrize("name", ALL_ACTIONS)
def test_an_actions_steps_run_its_command_in_python_and_take_inputs_only_as_json(name):
    steps = parse_yaml(ALL_ACTIONS[name].read_text())["runs"]["steps"]
    if name in JOB_ACTIONS:
        steps = [step for step in steps if "uses" not in step]

    assert any(f'sys.argv[1:] = ["{name}"]' in step["run"] for step in steps)
    for step in steps:
        assert "${{" not in step["run"]
        assert step["env"]["CUWHEEL_ACTION_RUNNER"] == "${{ toJSON(runner) }}"  # for paths in a container
        assert step["shell"].endswith("}} -I {0}")
        assert step["env"]["CUWHEEL_ACTION_INPUTS"] == "${{ toJSON(inputs) }}"


@pytest.mark.parametrize("name", JOB_ACTIONS)
def test_a_job_action_uses_only_pinned_actions_with_stand_ins_and_never_fails_for_the_cache(name):
    steps = parse_yaml(JOB_ACTIONS[name].read_text())["runs"]["steps"]

    for step in steps:
        if "uses" in step:
            action, _, commit = step["uses"].partition("@")
            assert re.fullmatch("[0-9a-f]{40}", commit)
            assert step["with"].keys() <= set(STAND_INS[action].split())
        is_for_the_cache = step.get("id") == "prepare" or "actions/cache/" in step.get("uses", "")
        assert (step.get("continue-on-error") == "true") == is_for_the_cache
        if "actions/cache/" in step.get("uses", ""):  # its condition, key and path are all for one kind of entry
            assert len([kind for kind in EntryKind if kind in str(step)]) == 1


def test_the_plan_job_has_the_plan_actions_inputs_but_those_that_it_sets():
    of_job = parse_yaml(JOB_ACTIONS[JobAction.PLAN].read_text())["inputs"].keys()
    of_action = parse_yaml(ACTIONS["plan"].read_text())["inputs"].keys()

    settings = {option.key for option in options_of(Settings).values()}  # a job takes these from the project
    assert of_action - of_job - settings == {"last-artifact", "report-file"}
    assert of_job - of_action == {"name", "cache", "failures", "matrix-checkout"}


@pytest.mark.parametrize("name", ALL_ACTIONS)
def test_the_manual_has_each_input_and_output_and_no_other(name):
    action = parse_yaml(ALL_ACTIONS[name].read_text())
    section = read_section("action.md", name)
    settings = {option.key for option in options_of(Settings).values()}
    if name in JOB_ACTIONS:  # a job takes its settings from the project, so each of its inputs is its own
        settings = set()

    assert names_listed_after("Inputs", section) == sorted(action["inputs"].keys() - COMMON_INPUTS - settings)
    assert names_listed_after("Outputs", section) == sorted(action["outputs"].keys() - COMMON_INPUTS)

    introduction, _, _ = section.partition("Inputs:")
    settings_page = (REPO_ROOT / "docs/settings.md").read_text().replace("`--", "`")
    descriptions = read_section("action.md", "Inputs and outputs") + introduction + settings_page
    if name in JOB_ACTIONS:
        descriptions += read_section("action.md", "The job actions") + read_section("action.md", "plan")
    for key in (*action["inputs"], *action["outputs"]):
        assert re.search(f"`{key}[` ]", descriptions), f"{key} is not described"


def test_the_files_generated_from_the_options_are_up_to_date():
    """This ensures that each setting is an input of the actions that use it. If this fails, run scripts/generate.py."""
    expected = generated_files.expected_texts()

    assert [path for path, text in expected.items() if path.read_text("utf-8") != text] == [], "run scripts/generate.py"


def test_the_root_action_is_actions_ship():
    """The two files differ only in the action's name, and in their relative paths to scripts/."""
    root_action = parse_yaml((REPO_ROOT / "action.yml").read_text())
    ship_at_the_root = parse_yaml(ACTIONS["ship"].read_text().replace('"..", ', ""))

    assert root_action == ship_at_the_root | {"name": "cuwheel"}


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_a_workflow_uses_what_the_plan_gives_and_expands_nothing_in_a_script(path):
    workflow = parse_yaml(path.read_text())

    assert "write" not in str(workflow["permissions"])
    for job in workflow["jobs"].values():
        plan_output = re.search(r"outputs\.(build|smoke)", str(job.get("strategy", "")))
        if plan_output:
            job_class = {"build": BuildJob, "smoke": SmokeJob}[plan_output[1]]
            assert set(re.findall(r"matrix\.(\w+)", str(job))) <= {field.name for field in fields(job_class)}
            assert not re.search(r"token|secrets\.", str(job))  # these jobs run a project's code

        for step in job.get("steps", ()):
            assert "${{" not in step.get("run", "")
            action, _, _ = step.get("uses", "").partition("@")
            if action in STAND_INS:
                assert step.get("with", {}).keys() <= set(STAND_INS[action].split())


@pytest.mark.parametrize("name", ["wheels.yml", "sweep.yml"])
def test_the_manual_has_a_workflows_inputs(name):
    triggers = parse_yaml((REPO_ROOT / ".github/workflows" / name).read_text())["on"]
    call = triggers["workflow_call"]

    in_table = re.findall(r"(?m)^\| `([\w-]+)` \| (?:input|secret|output)", read_section("workflows.md", name))

    assert set(in_table) == {*call["inputs"], *call["secrets"], *call["outputs"]}
    assert triggers["workflow_dispatch"]["inputs"].keys() <= call["inputs"].keys()
