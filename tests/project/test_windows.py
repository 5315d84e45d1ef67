"""The launcher, an action, and every test marked `portable` or `on_windows`, with Windows Python under Wine.

A `portable` test runs on both Linux and Windows, and an `on_windows` test runs only on Windows.

The launcher is scripts/run.py. It installs cuwheel's dependencies from *locks*, the files of pinned requirements in
scripts/locks, and then starts cuwheel. Exit code 2 means bad input, and 130 an interruption.

From the shared fixtures and helpers:
- `wine` runs Windows programs, Windows Python and cuwheel. `wine.path` turns a Linux path into a Windows path.
  `wine.provide` installs tools that cuwheel would install on first use.
- `dlls.WINDOWS` is the tag of a wheel for Windows.
"""

import os
import re
import time

import pytest

from tests.support import dlls
from tests.support.kit import REPO_ROOT, write_wheel

FEWEST_WINDOWS_TESTS = 20  # fewer would mean that some are no longer collected
# Plays a user at a console: starts the launcher, waits for the file `beat`, and ends the launcher. Then it writes
# the launcher's output and exit code to the file `said`.
USER_SCRIPT = """
import ctypes, os, signal, subprocess, time
signal.signal(signal.SIGINT, lambda *_: None)
launcher = subprocess.Popen({command}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
while launcher.poll() is None and not os.path.exists("beat"):
    time.sleep(0.05)
{ending}
print(launcher.communicate()[0], launcher.returncode, sep="", file=open("said", "w"))
time.sleep(0.3)
"""
PRESS_CTRL_C = "ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)"
# A Ctrl-C reaches every process of a console, so USER_SCRIPT needs a separate console.
RUN_USER_IN_A_CONSOLE = """
import subprocess, sys
subprocess.run([sys.executable, 'user.py'], creationflags=subprocess.CREATE_NO_WINDOW)
"""


def test_the_portable_tests_pass(wine, tmp_path):
    wine.provide("lief", "ziglang", "py-rattler", "auditwheel", "delvewheel", "ghapi", "test")
    flags = ("-q", "-p", "no:cacheprovider", "--tb=short", "--basetemp", tmp_path / "with spaces")

    done = wine.run(wine.interpreter, REPO_ROOT / "scripts" / "test.py", "-n0", *flags, timeout=600)

    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= FEWEST_WINDOWS_TESTS


def test_reports_are_utf_8_whatever_the_code_page(wine, tmp_path):
    folder_name = "caf\xe9 \u4e16"  # the code page cp1252 has the accented e, but not the Chinese character
    existing = write_wheel(tmp_path / folder_name, "demo", files={"demo/__init__.py": ""}, tag=dlls.WINDOWS)
    absent = existing.with_name("\u754c.whl")
    assert wine.run(wine.interpreter, "-c", "import sys; print(sys.stdout.encoding)").stdout == "cp1252\n"

    ran = wine.cuwheel("check", absent, "--no-index", "--format", "text")

    assert ran.code == 2, ran.err
    assert folder_name in ran.err
    assert "Traceback" not in ran.err


@pytest.mark.parametrize(
    ("ending", "output_and_exit_code"),
    [
        pytest.param(PRESS_CTRL_C, "cuwheel: interrupted\n130\n", id="Ctrl-C"),
        pytest.param("launcher.kill()", "\n1\n", id="a kill", marks=pytest.mark.slow),
    ],
)
def test_nothing_outlives_the_launcher(wine, tmp_path, ending, output_and_exit_code):
    """`smoke` imports the wheel four processes below the launcher. While that import runs, the file `beat` grows."""
    heartbeat = f"import time\nwhile True: open({wine.path('beat')!r}, 'a').write('.'); time.sleep(0.05)"
    demo = write_wheel(tmp_path, "demo", files={"demo/__init__.py": heartbeat}, tag=dlls.WINDOWS)
    command = [
        wine.path(wine.interpreter),
        wine.path(REPO_ROOT / "scripts/run.py"),
        "smoke",
        wine.path(demo),
        "--no-index",
    ]
    (tmp_path / "user.py").write_text(USER_SCRIPT.format(command=command, ending=ending))

    wine.python(RUN_USER_IN_A_CONSOLE, timeout=200)

    beats = os.path.getsize("beat")
    time.sleep(0.3)
    assert os.path.getsize("beat") == beats
    assert (tmp_path / "said").read_text().endswith(output_and_exit_code)


@pytest.mark.slow
def test_a_python_without_pip_installs_a_lock_that_holds_pip(wine, tmp_path):
    pip_with_its_hashes = re.search(r"(?m)^pip==.*(\n .*)+", (REPO_ROOT / "scripts/locks/test.txt").read_text())[0]
    (tmp_path / "pip.txt").write_text(pip_with_its_hashes)
    install = "import launcher; from pathlib import Path; launcher._install(Path('pip.txt'), Path('out'))"

    done = wine.python(install, REPO_ROOT / "scripts")

    assert (tmp_path / "out/pip").is_dir(), done.stderr


def test_an_action_runs_with_the_runners_variables(wine, tmp_path):
    # Windows PowerShell saves a file as UTF-16 with CRLF.
    (tmp_path / "matrix.yml").write_bytes("os: windows\r\npython: 3.10\r\n".encode("utf-16"))
    env = {
        "CUWHEEL_ACTION_INPUTS": '{"file": "matrix.yml"}',
        "GITHUB_EVENT_PATH": None,
        "GITHUB_OUTPUT": tmp_path / "output",
        "GITHUB_STEP_SUMMARY": tmp_path / "summary",
        "RUNNER_TEMP": tmp_path,
    }

    done = wine.run(wine.interpreter, "-I", REPO_ROOT / "scripts/action.py", "plan", **env)

    assert done.returncode == 0, done.stderr
    assert '"runs_on":["windows-2022"]' in (tmp_path / "output").read_text()
    assert "| windows | 13.0 | planned |" in (tmp_path / "summary").read_text()
