"""Test what `cuwheel ship` prints, and what it leaves behind when it is cancelled.

`ship` builds a wheel, repairs it, checks it and imports it. Each of these stages is a *step* in its output. `repair`
runs the steps that follow the build. An interrupted command exits with 130.

From the shared fixtures and helpers:
- `offline_build` runs cuwheel with CUDA 13.0 in its cache and no package index.
- `recording_project` writes a project whose backend compiles nothing. The backend runs build.sh if there is one, and
  returns a wheel that the test put into the project's folder.
- `demo_project` is a `recording_project` that already has its wheel.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.support.kit import REPO_ROOT, compile_extension, write_demo_wheel
from tests.support.projects import demo_project, recording_project


def test_the_built_wheel_outlives_a_cancelled_ship(offline_build, tmp_path):
    importing = tmp_path / "importing"  # made by the smoke test's import, which then hangs
    folder = recording_project(tmp_path / "demo")
    write_demo_wheel(folder, compile_extension(), init=f"import time; open({str(importing)!r}, 'w'); time.sleep(600)")
    command = [sys.executable, "-m", "cuwheel", "ship", folder, "--no-index", "--cache-dir", tmp_path / "cache"]
    env = os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")}

    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not importing.exists():
            time.sleep(0.05)
        child.send_signal(signal.SIGTERM)
        _, stderr = child.communicate(timeout=60)

    (kept,) = Path("wheelhouse/unfinished").iterdir()
    assert child.returncode == 130
    assert str(kept) in stderr
    assert offline_build("repair", kept, "-o", "repaired").code == 0


def test_text_output_has_one_line_per_step_and_a_short_summary(offline_build, tmp_path):
    ran = offline_build("ship", demo_project(tmp_path / "demo"), "--format", "text")

    steps, summary, wheel_path = ran.out.strip().split("\n\n")
    passed_steps = [line.split()[0] for line in steps.splitlines() if " passed " in line]
    # `smoke` is the real import, and `prediction` compares its outcome with what `check` expected.
    assert passed_steps == ["toolkit", "build", "patch", "check", "smoke", "prediction"]
    assert "edits" not in summary
    assert Path(wheel_path).is_file()
    assert ran.err == ""


def test_a_failure_is_printed_once_and_verbose_adds_only_the_builds_output(offline_build, tmp_path):
    folder = demo_project(tmp_path / "demo", files={"build.sh": "echo 'a.c:1:2: error: it is wrong'; exit 1"})

    plain = offline_build("ship", folder, "--format", "text")

    assert [line.split()[0] for line in plain.out.splitlines()] == ["toolkit", "build", "ccache", "wrap,"]
    everything = plain.out + plain.err
    assert everything.count("it is wrong") == 1
    assert everything.count("the build failed") == 1

    verbose = offline_build("ship", folder, "--format", "text", "-v")

    assert verbose.err.count("it is wrong") == 2
    # These would come from the calls with which cuwheel probes gcc and nvcc.
    assert "#define" not in verbose.err
    assert "sm_90" not in verbose.err


def test_the_short_summary_says_how_to_see_the_edits(offline_build, tmp_path):
    folder = recording_project(tmp_path / "demo")
    write_demo_wheel(folder, compile_extension(runpath="/opt/elsewhere"))

    brief = offline_build("ship", folder, "--format", "text")
    verbose = offline_build("ship", folder, "--format", "text", "--verbose")

    assert "--verbose lists each edit" in brief.out
    assert "--verbose lists each edit" not in verbose.out
    assert "  edits\n    demo/_core.abi3.so: " in verbose.out
