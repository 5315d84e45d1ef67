"""The launcher and the portable tests, with Windows Python under Wine."""

import os
import re
import time

import pytest

from tests.support import dlls
from tests.support.kit import ROOT, wheel

USER = """
import ctypes, os, signal, subprocess, time
signal.signal(signal.SIGINT, lambda *_: None)
launcher = subprocess.Popen({}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
while launcher.poll() is None and not os.path.exists("beat"):
    time.sleep(0.05)
{}
print(launcher.communicate()[0], launcher.returncode, sep="", file=open("said", "w"))
time.sleep(0.3)
"""


def test_the_portable_tests_pass(wine, tmp_path):
    wine.provide("lief", "ziglang", "py-rattler", "auditwheel", "delvewheel", "ghapi", "test")
    flags = ("-q", "-p", "no:cacheprovider", "--tb=short", "--basetemp", tmp_path / "with spaces")
    done = wine.run(wine.interpreter, ROOT / "scripts" / "test.py", "-n0", *flags, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 20


def test_reports_are_utf_8_whatever_the_code_page(wine, tmp_path):
    path = wheel(tmp_path / "caf\xe9 \u4e16", "demo", files={"demo/__init__.py": ""}, tag=dlls.WINDOWS)
    assert wine.run(wine.interpreter, "-c", "import sys; print(sys.stdout.encoding)").stdout == "cp1252\n"
    ran = wine.cuwheel("check", path.with_name("\u754c.whl"), "--no-index", "--format", "text")
    assert (ran.code, "caf\xe9 \u4e16" in ran.err, "Traceback" in ran.err) == (2, True, False), ran.err


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)", "cuwheel: interrupted\n130\n"),
        pytest.param("launcher.kill()", "\n1\n", marks=pytest.mark.slow),
    ],
    ids=["Ctrl-C", "a kill"],
)
def test_nothing_outlives_the_launcher(wine, tmp_path, ending, said):
    """The import under test is four processes down."""
    beating = f"import time\nwhile True: open({wine.path('beat')!r}, 'a').write('.'); time.sleep(0.05)"
    path = wheel(tmp_path, "demo", files={"demo/__init__.py": beating}, tag=dlls.WINDOWS)
    command = [wine.path(wine.interpreter), wine.path(ROOT / "scripts/run.py"), "smoke", wine.path(path), "--no-index"]
    (tmp_path / "user.py").write_text(USER.format(command, ending))
    in_a_console = "import subprocess as s; s.run([sys.executable, 'user.py'], creationflags=s.CREATE_NO_WINDOW)"
    wine.python(in_a_console, timeout=200)
    beats = os.path.getsize("beat")
    time.sleep(0.3)
    assert ((tmp_path / "said").read_text().endswith(said), os.path.getsize("beat")) == (True, beats)


@pytest.mark.slow
def test_a_python_without_pip_installs_a_lock_that_holds_pip(wine, tmp_path):
    (tmp_path / "pip.txt").write_text(
        re.search(r"(?m)^pip==.*(\n .*)+", (ROOT / "scripts/locks/test.txt").read_text())[0]
    )
    done = wine.python("import launcher as l; l._install(l.Path('pip.txt'), l.Path('out'))", ROOT / "scripts")
    assert (tmp_path / "out/pip").is_dir(), done.stderr


def test_an_action_runs_with_the_runners_variables(wine, tmp_path):
    (tmp_path / "matrix.yml").write_bytes("os: windows\r\npython: 3.10\r\n".encode("utf-16"))
    files = {"GITHUB_OUTPUT": tmp_path / "output", "GITHUB_STEP_SUMMARY": tmp_path / "summary", "RUNNER_TEMP": tmp_path}
    step = (wine.interpreter, "-I", ROOT / "scripts/action.py", "plan")
    done = wine.run(*step, CUWHEEL_ACTION_INPUTS='{"file": "matrix.yml"}', GITHUB_EVENT_PATH=None, **files)
    assert (done.returncode, '"runs_on":["windows-2022"]' in (tmp_path / "output").read_text()) == (0, True), (
        done.stderr
    )
    assert "| windows | 13.0 | planned |" in (tmp_path / "summary").read_text()
