"""Each action alone, run by act from another repository."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cuwheel.catalog.components import Wanted
from cuwheel.config.choices import Command
from cuwheel.github import annotations, inputs, runner, setup_cuda
from cuwheel.results import Finding, Result, WheelResult
from tests.support import samples
from tests.support.acting import launch
from tests.support.hub import TOKEN, Hub
from tests.support.kit import ROOT, extension, package, sh
from tests.support.projects import plain_gemm
from tests.support.releases import publish_cublas, publish_demo

pytest_plugins = ["tests.support.acting"]
JOB = """
on: push
jobs:
  job:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
"""
SHIP = """
      - id: ship
        uses: OWNER/cuwheel@COMMIT
        with:
          project: my project
          arch: sm_80, sm_90
      - if: always()
        shell: sh
        env:
          WHEEL: ${{ steps.ship.outputs.wheel }}
          REPORT: ${{ steps.ship.outputs.report }}
        run: cp "$WHEEL" "$REPORT" "$KEEP"
"""
SETUP = """
      - id: cuda
        uses: OWNER/cuwheel/actions/setup-cuda@COMMIT
        with:
          cuda: 12.6.3
          method: network
          sub-packages: '["nvcc", "cudart-dev", "thrust"]'
          non-cuda-sub-packages: '["libnvjitlink-dev"]'
      - shell: sh
        run: env > "$KEEP/env"; nvcc --version > "$KEEP/nvcc"
"""
STEPS = """
      - {id: build, uses: OWNER/cuwheel/actions/build@COMMIT, with: {project: my project, arch: 90, output: built}}
      - id: wrap
        uses: OWNER/cuwheel/actions/wrap@COMMIT
        with: {wheels: "${{ steps.build.outputs.wheels }}", default-major: build, output: wrapped}
      - {id: dry, uses: OWNER/cuwheel/actions/patch@COMMIT, with: {wheels: wrapped, dry-run: true, output: dry}}
      - {id: patch, uses: OWNER/cuwheel/actions/patch@COMMIT, with: {wheels: wrapped/*.whl, dry-run: false}}
      - id: smoke
        uses: OWNER/cuwheel/actions/smoke@COMMIT
        with: {wheels: "${{ steps.patch.outputs.wheel }}", junit: "${{ env.KEEP }}/junit.xml", no-old-cuda: true}
      - id: check
        uses: OWNER/cuwheel/actions/check@COMMIT
        with: {wheels: wheelhouse, arch: sm_75, sarif-file: "${{ env.KEEP }}/found.sarif"}
      - if: always()
        shell: sh
        run: ls > "$KEEP/workspace"; env > "$KEEP/env"; python3 -m pip list > "$KEEP/packages"
"""
SWEEP = """
      - id: sweep
        uses: OWNER/cuwheel/actions/sweep@COMMIT
        with:
          wheels: demo
          state: ${{ env.KEEP }}/state.json
          smoke: true
          token: ${{ secrets.ISSUES }}
          find-links: ${{ env.KEEP }}/links
"""


@pytest.fixture
def project(repository, tmp_path):
    folder = plain_gemm(repository.path / "my project")
    launch("ship", folder, "--arch", "90", "-o", tmp_path / "warm")
    return folder


def variables(path):
    return dict(line.partition("=")[::2] for line in path.read_text().splitlines())


def test_setup_cuda_gives_the_usual_actions_outputs_and_variables(repository, tmp_path):
    launch("toolkit", "install", "12.6.3", "--components", "nvjitlink")
    run = repository.run(JOB + SETUP, KEEP=tmp_path)
    assert run.jobs == {"job": "success"}, run.log
    env, root = variables(tmp_path / "env"), run.outputs("cuda")["CUDA_PATH"]
    assert (run.outputs("cuda")["cuda"], "release 12.6" in (tmp_path / "nvcc").read_text()) == ("12.6.3", True)
    assert [env[name] for name in ("CUDA_HOME", "CUDA_PATH", env["CUDA_PATH_VX_Y"], "CUDA_PATH_V12_6")] == [root] * 4
    assert env["PATH"].split(":")[0] == f"{root}/bin"
    folders = env["LD_LIBRARY_PATH"].split(":")
    assert (folders[0], [one for one in folders if not one or "stubs" in one]) == (f"{root}/lib64", [])
    assert os.path.exists(f"{root}/lib64/libnvJitLink.so")
    assert [one[:2] for one in run.annotations] == [("notice", "the input method is ignored")]


def test_setup_cuda_installs_the_whole_toolkit_unless_told_otherwise():
    assert setup_cuda.named_components({"sub_packages": "[]"}) == []
    assert {"cublas", "cufft", "cuobjdump"} <= set(Wanted.of(setup_cuda.DEFAULT_COMPONENTS).names)


def test_one_step_builds_a_wheel_and_a_broken_one_fails_the_job(repository, tmp_path):
    project = plain_gemm(repository.path / "my project")
    with (project / "src/module.cpp").open("a") as source:
        source.write('extern "C" int never_defined(); extern "C" int broken() { return never_defined(); }')
    launch("ship", project, "--arch", "90", "-o", tmp_path / "warm", code=1)  # it looks for the symbol in numpy too
    run = repository.run(JOB + SHIP, KEEP=tmp_path)
    outputs = run.outputs("ship")
    assert (run.jobs, outputs["ok"], outputs["cuda-version"][:4]) == ({"job": "failure"}, "false", "13.0"), run.log
    assert (tmp_path / os.path.basename(outputs["wheel"])).stat().st_size > 100_000
    assert json.loads((tmp_path / "report.json").read_text())["wheels"][0]["binaries"][0]["sass"] == ["sm_80", "sm_90"]
    assert ("error", "missing-symbol gemm/_core.abi3.so") in [one[:2] for one in run.annotations]
    assert "## cuwheel failed" in run.summary


def test_the_steps_as_actions_hand_a_wheel_along_and_leave_the_job_alone(repository, project, tmp_path):
    packages = sh(sys._base_executable, "-E", "-m", "pip", "list")
    run = repository.run(JOB + STEPS, KEEP=tmp_path)
    names = ("build", "wrap", "dry", "patch", "smoke", "check")
    assert [run.outputs(name).get("ok") for name in names] == [*["true"] * 5, "false"], run.log
    assert [Path(run.outputs(name)["wheel"]).parent.name for name in names[:2]] == ["built", "wrapped"]
    assert ("13" in run.outputs("wrap")["majors"], run.outputs("check")["errors"]) == (True, "1")
    assert {"dry", "wheelhouse"} & set((tmp_path / "workspace").read_text().split()) == {"wheelhouse"}
    assert json.loads((tmp_path / "found.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "missing-arch"
    assert 'name="smoke"' in (tmp_path / "junit.xml").read_text()
    assert ("notice", "gpu-test was skipped") in [one[:2] for one in run.annotations] or run.outputs("smoke")["gpu"]
    assert (tmp_path / "packages").read_text() == packages
    assert variables(tmp_path / "env")["PATH"].split(":")[0] == os.path.dirname(sys._base_executable)


def test_sweep_alone_keeps_an_issue_and_no_wheel_sees_its_token(repository, links, tmp_path):
    hub = Hub(repository.serve)
    publish_demo(links).unlink()
    spy = (
        f"import os\nassert not any(b'{TOKEN}' in open(f'/proc/{{pid}}/environ', 'rb').read() for pid in"
        " ('self', os.getppid()))\n"
    )
    binary = extension("cublasNew", links=[samples.cublas()], rpath=samples.TO_CUBLAS)
    package(links, binary, ["nvidia-cublas-cu12>=12.6"], f"{spy}from . import _core")
    given = (JOB + SWEEP, "push", None, "-s", f"ISSUES={TOKEN}")
    env = {"KEEP": tmp_path, "GITHUB_TOKEN": TOKEN, "CUWHEEL_NO_INDEX": 1, **hub.env}
    run = repository.run(*given, **env)
    assert (run.jobs, run.outputs("sweep")["issue"], hub.issues) == ({"job": "success"}, "", []), run.log
    publish_cublas(links, "12.8.3.14", "cublasOld")
    run = repository.run(*given, **env)
    assert (run.jobs, run.outputs("sweep")["issue"]) == ({"job": "failure"}, "1"), run.log
    assert hub.issues[0]["title"] == "nvidia-cublas-cu12 12.8.3.14 broke demo"


def test_in_a_container_with_no_shell_no_root_and_a_tool_cache_that_is_not_its_own(tmp_path):
    """As the runner starts a step there. The user namespace has no root, and the tool cache is mounted read-only."""
    for folder in ("tools", "temp"):
        (tmp_path / folder).mkdir()
    wheel = package(tmp_path, extension("undefined"))
    env = {name: value for name, value in os.environ.items() if not name.startswith(("CUWHEEL_", "PYTHON"))} | {
        "CUWHEEL_ACTION_INPUTS": json.dumps({"wheels": wheel.name}),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "RUNNER_TOOL_CACHE": str(tmp_path / "tools"),
        "RUNNER_TEMP": str(tmp_path / "temp"),
    }
    hide = (
        "mount -t tmpfs -o ro none tools; for s in sh bash; do mount --bind /dev/null $(realpath /bin/$s);"
        f' done; exec {shutil.which("unshare")} --map-user=1001 --map-group=1001 "$@"'
    )
    step = [sys._base_executable, "-I", ROOT / "scripts/action.py", "check"]
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-ec", hide, "-", *step], env=env, capture_output=True, text=True, check=False
    )
    assert (done.returncode, "::error title=missing-symbol" in done.stdout) == (1, True), done.stderr
    assert ((tmp_path / "temp/cuwheel/environments").is_dir(), "ok<<" in (tmp_path / "output").read_text()) == (
        True,
        True,
    )


@pytest.mark.parametrize(
    ("text", "wheels"),
    [
        ("a, b==1.0,c[x,y]>=1,<2", ["a", "b==1.0", "c[x,y]>=1,<2"]),
        ("my wheels/*.whl\r\n\n  dist ", ["my wheels/*.whl", "dist"]),
    ],
)
def test_the_list_of_wheels(text, wheels):
    assert inputs.to_invocation(Command.CHECK, {"wheels": text}).operands == wheels


def test_users_text_cannot_become_a_command_or_an_output(capsys, tmp_path, monkeypatch):
    findings = [
        Finding("missing-library", "error", "a::b,c", None, "100%\n::set-output name=x::y\r##[error]", "fix")
    ] * 12
    annotations.annotate(Result(wheels=[WheelResult("x.whl", findings=findings)], exit_code=1))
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
