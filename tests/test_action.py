"""The root action, run by act in a network namespace that has loopback alone."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from conftest import unavailable
from cuwheel import config
from cuwheel.cache import default_root
from cuwheel.github import runner
from cuwheel.results import Finding, Result, WheelResult
from kit import ROOT, sh
from tools import conda_program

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
# Brings loopback up without iproute2, refuses to go on if the namespace has any other interface, then starts act.
ISOLATED = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
flags = lambda name: fcntl.ioctl(socket.socket(), 0x8913, struct.pack("40s", name.encode()))[16]
up = [name for _, name in socket.if_nameindex() if flags(name) & 1]
assert up == ["lo"], up
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def act(tmp_path):
    if subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
        unavailable("no network namespace can be made, and act must not run outside one")
    program, repository = conda_program("act", "act"), tmp_path / "repository"
    library = shutil.copytree(
        ROOT, tmp_path / "library", ignore=shutil.ignore_patterns(".git", ".*_cache", ".venv", "__pycache__")
    )
    project = shutil.copytree(ROOT / "examples/gemm", repository / "my project")
    (repository / ".github/workflows").mkdir(parents=True)
    (repository / ".github/workflows/wheel.yml").write_text(
        WORKFLOW.format(project=project, python=sys._base_executable)
    )
    sh("git", "init", "-q", cwd=repository)
    # The namespace has no network, so the same command fills the caches first.
    sh(sys._base_executable, ROOT / "scripts/run.py", "ship", project, "--arch", "90", "-o", tmp_path / "warm")

    def run():
        variables = {
            "UV_OFFLINE": 1,
            "CUWHEEL_CACHE_DIR": os.environ.get("CUWHEEL_CACHE_DIR") or default_root(),
            "KEEP": tmp_path,
        }
        flags = [f"--env={name}={value}" for name, value in variables.items()]
        flags += [
            "-P",
            "builder=-self-hosted",
            "--container-daemon-socket",
            "-",
            "--action-offline-mode",
            "--no-cache-server",
            "--json",
        ]
        flags += ["--local-repository", f"cuwheel/cuwheel@v1={library}", "--action-cache-path", tmp_path / "act"]
        env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        command = ["unshare", "-rn", sys.executable, "-c", ISOLATED, program, *flags]
        done = subprocess.run(
            command, cwd=repository, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
        assert (tmp_path / "outputs.json").exists(), done.stdout
        return done, json.loads((tmp_path / "outputs.json").read_text())

    return run, project


def test_one_step_gets_a_wheel_and_a_broken_wheel_fails_the_job(act, tmp_path):
    run, project = act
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


def test_the_action_is_valid_and_its_inputs_are_settings():
    sh(sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.github-actions", ROOT / "action.yml")
    sh(
        sys.executable,
        "-m",
        "check_jsonschema",
        "--builtin-schema",
        "vendor.github-workflows",
        *ROOT.glob(".github/workflows/*.yml"),
    )
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    assert {name.replace("-", "_") for name in action["inputs"]} - config._DEFAULTS.keys() == {"project", "python"}
    assert all("${{" not in step["run"] for step in action["runs"]["steps"])
    manual = (ROOT / "docs/action.md").read_text()
    assert [name for name in (*action["inputs"], *action["outputs"]) if f"| `{name}` |" not in manual] == []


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
