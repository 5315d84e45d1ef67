"""Test each of cuwheel's GitHub Actions alone, in a workflow of a user's repository.

The root action, `ship`, runs the commands that the others run singly: `build` a wheel, `wrap` it so that it opens
CUDA's libraries at their first call, `patch` its binaries and requirements, `check` it without running it, and
`smoke`-test it by importing it. A sweep is the scheduled check of wheels against their newest dependencies.

A workflow's steps leave what a test wants to see in the folder $KEEP.

From the shared fixtures and helpers:
- `repository` is a user's git repository. Its `run` runs a workflow with act, the local runner of GitHub Actions, and
  returns the jobs' results, the outputs, the annotations and the log. `OWNER/cuwheel@COMMIT` leads to this checkout.
- `fill_caches` runs cuwheel beforehand, to download what a workflow will need. The workflows have no network.
- `plain_gemm` copies examples/gemm, a small project that uses cuBLAS, without its settings.
- `publish_demo` writes the wheel `demo` and its dependencies into the folder `links`. `demo` calls the function
  `cublasNew`.
- `publish_cublas` adds a version of cuBLAS with the given functions. A version without `cublasNew` breaks `demo`.
- `FakeGitHub` is a fake of GitHub's API, which accepts only `FAKE_GITHUB_TOKEN`.
- Exit code 1 means that a fault was found or a step failed.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from tests.support import samples
from tests.support.acting import fill_caches
from tests.support.fake_github import FAKE_GITHUB_TOKEN, FakeGitHub
from tests.support.kit import REPO_ROOT, compile_extension, run_captured, run_checked, write_demo_wheel
from tests.support.projects import plain_gemm
from tests.support.releases import publish_cublas, publish_demo

pytest_plugins = ["tests.support.acting"]

# The start of a workflow with one job. Each of the next four texts is a list of steps to append to it.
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
# `majors: 13` keeps smoke from installing the libraries of CUDA 11 and 12, which `fill_caches` does not download.
STEPS = """
      - {id: build, uses: OWNER/cuwheel/actions/build@COMMIT, with: {project: my project, arch: 90, output: built}}
      - id: wrap
        uses: OWNER/cuwheel/actions/wrap@COMMIT
        with: {wheels: "${{ steps.build.outputs.wheels }}", default-major: build, majors: 13, output: wrapped}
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
# An __init__.py that fails if the token is in the environment of its process, or of the parent.
LOOKS_FOR_THE_TOKEN = f"""
import os
for pid in ('self', os.getppid()):
    assert b'{FAKE_GITHUB_TOKEN}' not in open(f'/proc/{{pid}}/environ', 'rb').read()
from . import _core
"""
# In a mount namespace, this makes `tools` read-only and hides the shells. Then it runs its arguments without root.
IMITATE_A_CONTAINER = """
mount -t tmpfs -o ro none tools
for shell in sh bash; do mount --bind /dev/null $(realpath /bin/$shell); done
exec {unshare} --map-user=1001 --map-group=1001 "$@"
"""


def read_variables(path):
    """Return the variables in a file that holds the output of `env`."""
    variables = {}
    for line in path.read_text().splitlines():
        name, _, value = line.partition("=")
        variables[name] = value
    return variables


def test_setup_cuda_sets_the_outputs_and_variables_that_cuda_workflows_expect(repository, tmp_path):
    fill_caches("toolkit", "install", "12.6.3", "--components", "nvjitlink")

    run = repository.run(JOB + SETUP, KEEP=tmp_path)

    assert run.jobs == {"job": "success"}, run.log
    assert run.outputs("cuda")["cuda"] == "12.6.3"
    assert "release 12.6" in (tmp_path / "nvcc").read_text()
    assert {(annotation.level, annotation.title) for annotation in run.annotations} == {
        ("notice", "the input method is ignored"),
        ("notice", "static libraries are left out"),
    }

    root = run.outputs("cuda")["CUDA_PATH"]
    env = read_variables(tmp_path / "env")
    for name in ("CUDA_HOME", "CUDA_PATH", env["CUDA_PATH_VX_Y"], "CUDA_PATH_V12_6"):
        assert env[name] == root
    assert env["PATH"].split(":")[0] == f"{root}/bin"
    library_folders = env["LD_LIBRARY_PATH"].split(":")
    assert library_folders[0] == f"{root}/lib64"
    assert "" not in library_folders  # an empty entry would stand for the current folder
    assert "stubs" not in env["LD_LIBRARY_PATH"]
    assert os.path.exists(f"{root}/lib64/libnvJitLink.so")


def test_one_step_builds_a_wheel_and_a_broken_one_fails_the_job(repository, tmp_path):
    project = plain_gemm(repository.path / "my project")
    with (project / "src/module.cpp").open("a") as source:
        source.write('extern "C" int never_defined(); extern "C" int broken() { return never_defined(); }')
    # Fill the caches from the broken source, because check then downloads numpy to look for the missing symbol.
    fill_caches("ship", project, "--arch", "90", "-o", tmp_path / "warm", code=1)

    run = repository.run(JOB + SHIP, KEEP=tmp_path)

    assert run.jobs == {"job": "failure"}, run.log
    outputs = run.outputs("ship")
    assert outputs["ok"] == "false", run.log
    assert outputs["cuda-version"].startswith("13.0")
    assert (tmp_path / os.path.basename(outputs["wheel"])).stat().st_size > 100_000
    report = json.loads((tmp_path / "report.json").read_text())
    # `sass` lists the GPU architectures that the binary has machine code for.
    assert report["wheels"][0]["binaries"][0]["sass"] == ["sm_80", "sm_90"]
    assert "missing-symbol gemm/_core.abi3.so" in run.titles("error")
    assert "## cuwheel failed" in run.summary


def test_the_single_actions_pass_a_wheel_along_and_do_not_change_the_jobs_environment(repository, tmp_path):
    project = plain_gemm(repository.path / "my project")
    fill_caches("ship", project, "--arch", "90", "-o", tmp_path / "warm")
    packages_before = run_checked(sys._base_executable, "-E", "-m", "pip", "list")

    run = repository.run(JOB + STEPS, KEEP=tmp_path)

    for step in ("build", "wrap", "dry", "patch", "smoke"):
        assert run.outputs(step).get("ok") == "true", run.log
    assert Path(run.outputs("build")["wheel"]).parent.name == "built"
    assert Path(run.outputs("wrap")["wheel"]).parent.name == "wrapped"
    assert run.outputs("wrap")["majors"] == "13"
    workspace = (tmp_path / "workspace").read_text().split()
    assert "wheelhouse" in workspace
    assert "dry" not in workspace

    assert 'name="smoke"' in (tmp_path / "junit.xml").read_text()
    if not run.outputs("smoke").get("gpu"):
        assert "gpu-test was skipped" in run.titles("notice")

    assert run.outputs("check").get("ok") == "false", run.log
    assert run.outputs("check")["errors"] == "1"
    sarif = json.loads((tmp_path / "found.sarif").read_text())
    assert sarif["runs"][0]["results"][0]["ruleId"] == "missing-arch"

    assert (tmp_path / "packages").read_text() == packages_before
    # The fixture puts the folder of its fake sudo first on PATH, so no action has put anything before it.
    assert read_variables(tmp_path / "env")["PATH"].split(":")[0] == str(repository.sudo.parent)


def test_sweep_alone_keeps_an_issue_and_no_wheel_sees_its_token(repository, links, tmp_path):
    github = FakeGitHub(repository.serve)
    publish_demo(links).unlink()  # its dependencies stay, and the next lines publish another demo
    binary = compile_extension("cublasNew", links=[samples.fake_cublas()], rpath=samples.RPATH_TO_CUBLAS)
    write_demo_wheel(links, binary, ["nvidia-cublas-cu12>=12.6"], init=LOOKS_FOR_THE_TOKEN)
    env = {"KEEP": tmp_path, "GITHUB_TOKEN": FAKE_GITHUB_TOKEN, "CUWHEEL_NO_INDEX": 1, **github.env}

    healthy = repository.run(JOB + SWEEP, secrets={"ISSUES": FAKE_GITHUB_TOKEN}, **env)

    assert healthy.jobs == {"job": "success"}, healthy.log
    assert healthy.outputs("sweep")["issue"] == ""
    assert github.issues == []

    publish_cublas(links, "12.8.3.14", "cublasOld")
    broken = repository.run(JOB + SWEEP, secrets={"ISSUES": FAKE_GITHUB_TOKEN}, **env)

    assert broken.jobs == {"job": "failure"}, broken.log
    assert broken.outputs("sweep")["issue"] == "1", broken.log
    assert github.issues[0]["title"] == "nvidia-cublas-cu12 12.8.3.14 broke demo"


def test_an_action_runs_in_a_container_with_no_shell_no_root_and_a_read_only_tool_cache(tmp_path):
    """The action's script is started as the runner starts a step there, without act.

    The inputs and the context `runner` have the host's paths, which do not exist here, unlike the variables'.
    """
    for folder in ("tools", "temp"):
        (tmp_path / folder).mkdir()
    wheel = write_demo_wheel(tmp_path, compile_extension("undefined"))
    inputs = {"wheels": f"/host/jobs/{wheel.name}", "report-file": "/host/jobs/temp/found.json"}
    env = {name: value for name, value in os.environ.items() if not name.startswith(("CUWHEEL_", "PYTHON"))}
    env |= {
        "CUWHEEL_ACTION_INPUTS": json.dumps(inputs),
        "CUWHEEL_ACTION_RUNNER": json.dumps({"temp": "/host/jobs/temp", "tool_cache": "/host/tools"}),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "RUNNER_TOOL_CACHE": str(tmp_path / "tools"),
        "RUNNER_TEMP": str(tmp_path / "temp"),
    }
    container = IMITATE_A_CONTAINER.format(unshare=shutil.which("unshare"))
    step = [sys._base_executable, "-I", REPO_ROOT / "scripts/action.py", "check"]

    done = run_captured("unshare", "-rm", "sh", "-ec", container, "-", *step, env=env)

    assert done.returncode == 1, done.stderr
    assert "::error title=missing-symbol" in done.stdout, done.stderr
    assert (tmp_path / "temp/cuwheel/environments").is_dir()
    outputs = (tmp_path / "output").read_text().splitlines()
    assert str(tmp_path / "temp/found.json") in outputs  # the job's later steps run in the container too
    assert str(wheel) in outputs
    assert json.loads((tmp_path / "temp/found.json").read_text())["ok"] is False
