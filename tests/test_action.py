"""The actions, run by act."""

import json
import os
import shutil
import sys

import pytest
import yaml

from acting import act
from cuwheel import config
from cuwheel.github import runner, setup_cuda
from cuwheel.results import Finding, Result, WheelResult
from cuwheel.toolkit.components import Wanted
from kit import ROOT, sh

WORKFLOW = """
on: push
jobs:
  wheel:
    runs-on: builder
    steps:
      - id: ship
        uses: cuwheel/cuwheel@v1
        with:
          project: {project}
          arch: sm_80, sm_90
          python: {python}
      - if: always()
        shell: sh
        env:
          OUTPUTS: ${{{{ toJSON(steps.ship.outputs) }}}}
          WHEEL: ${{{{ steps.ship.outputs.wheel }}}}
          REPORT: ${{{{ steps.ship.outputs.report }}}}
        run: printf %s "$OUTPUTS" > "$KEEP/outputs.json"; cp "$WHEEL" "$KEEP"; cp "$REPORT" "$KEEP/report.json"
"""
SETUP = """
on: push
jobs:
  cuda:
    runs-on: builder
    steps:
      - id: cuda
        uses: cuwheel/cuwheel/actions/setup-cuda@v1
        with:
          cuda: 12.6.3
          method: network
          sub-packages: '["nvcc", "cudart-dev", "thrust"]'
          non-cuda-sub-packages: '["libnvjitlink-dev"]'
          python: {python}
      - shell: sh
        env:
          OUTPUTS: ${{{{ toJSON(steps.cuda.outputs) }}}}
        run: printf %s "$OUTPUTS" > "$KEEP/outputs.json"; env > "$KEEP/env"; nvcc --version > "$KEEP/nvcc"
"""


@pytest.fixture
def shipping(tmp_path):
    project = shutil.copytree(ROOT / "examples/gemm", tmp_path / "repository/my project")
    sh(sys._base_executable, ROOT / "scripts/run.py", "ship", project, "--arch", "90", "-o", tmp_path / "warm")

    def run():
        done = act(project.parent, WORKFLOW.format(project=project, python=sys._base_executable), KEEP=tmp_path)
        assert (tmp_path / "outputs.json").exists(), done.stdout
        return done, json.loads((tmp_path / "outputs.json").read_text())

    return run, project


def test_setup_cuda_gives_the_usual_actions_outputs_and_variables(tmp_path):
    sh(sys._base_executable, ROOT / "scripts/run.py", "toolkit", "install", "12.6.3", "--components", "nvjitlink")
    done = act(tmp_path / "repository", SETUP.format(python=sys._base_executable), KEEP=tmp_path)
    assert done.returncode == 0, done.stdout
    outputs = json.loads((tmp_path / "outputs.json").read_text())
    env = dict(line.partition("=")[::2] for line in (tmp_path / "env").read_text().splitlines())
    root = outputs["CUDA_PATH"]
    assert (outputs["cuda"], "release 12.6" in (tmp_path / "nvcc").read_text()) == ("12.6.3", True)
    assert [env[name] for name in ("CUDA_HOME", "CUDA_PATH", env["CUDA_PATH_VX_Y"], "CUDA_PATH_V12_6")] == [root] * 4
    assert env["PATH"].split(":")[0] == f"{root}/bin"
    folders = env["LD_LIBRARY_PATH"].split(":")
    assert (folders[0], [one for one in folders if not one or "stubs" in one]) == (f"{root}/lib64", [])
    assert os.path.exists(f"{root}/lib64/libnvJitLink.so")
    assert ("::notice title=the input method is" in done.stdout, "use-github-cache is" in done.stdout) == (True, False)


def test_setup_cuda_installs_the_whole_toolkit_unless_told_otherwise():
    assert setup_cuda.flags({"sub_packages": "[]"})["components"] is None
    assert {"cublas", "cufft", "cuobjdump"} <= set(Wanted.of(setup_cuda.flags({})["fallbacks"]["components"]).names)


def test_one_step_gets_a_wheel_and_a_broken_wheel_fails_the_job(shipping, tmp_path):
    run, project = shipping
    done, outputs = run()
    assert (done.returncode, outputs["ok"], outputs["cuda-version"][:4]) == (0, "true", "13.0"), done.stdout
    assert (tmp_path / os.path.basename(outputs["wheel"])).stat().st_size > 100_000
    assert json.loads((tmp_path / "report.json").read_text())["wheels"][0]["binaries"][0]["sass"] == ["sm_80", "sm_90"]
    assert "## cuwheel passed" in done.stdout

    with (project / "src/module.cpp").open("a") as source:
        source.write('extern "C" int never_defined(); extern "C" int broken() { return never_defined(); }')
    done, outputs = run()
    assert (done.returncode, outputs["ok"]) == (1, "false")
    assert "::error title=missing-symbol gemm/_core.abi3.so::" in done.stdout
    assert "## cuwheel failed" in done.stdout


@pytest.mark.parametrize(
    ("folder", "others"),
    [(".", {"project"}), ("actions/setup-cuda", {"sub_packages", "non_cuda_sub_packages", *setup_cuda._MEANINGLESS})],
)
def test_an_action_is_valid_and_its_inputs_are_settings(folder, others):
    validate = (sys.executable, "-m", "check_jsonschema", "--builtin-schema")
    sh(*validate, "vendor.github-actions", ROOT / folder / "action.yml")
    sh(*validate, "vendor.github-workflows", *ROOT.glob(".github/workflows/*.yml"))
    action = yaml.safe_load((ROOT / folder / "action.yml").read_text())
    assert {name.replace("-", "_") for name in action["inputs"]} - config._DEFAULTS.keys() == {"python", *others}
    assert all("${{" not in step["run"] for step in action["runs"]["steps"])
    manual = (ROOT / "docs/action.md").read_text()
    assert [name for name in (*action["inputs"], *action["outputs"]) if f"`{name}`" not in manual] == []


def test_users_text_cannot_become_a_command_or_an_output(capsys, tmp_path, monkeypatch):
    findings = [
        Finding("missing-library", "error", "a::b,c", None, "100%\n::set-output name=x::y\r##[error]", "fix")
    ] * 12
    runner.annotate(Result(wheels=[WheelResult("x.whl", findings=findings)], exit_code=1))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 10
    assert (
        lines[0]
        == r"::error title=missing-library a%3A%3Ab%2Cc::100%25%0A: :set-output name=x::y\r## [error]%0Afix: fix"
    )

    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    runner.set_outputs({"wheel": "a\nok=true"})
    head, *value, end = (tmp_path / "output").read_text().splitlines()
    assert (head, value) == (f"wheel<<{end}", ["a", "ok=true"])
    runner.append_summary("é\n" * 1_000_000)
    assert (tmp_path / "summary").stat().st_size <= 1 << 20
