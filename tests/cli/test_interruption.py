"""A command that gets a signal ends at once, and leaves no process, scratch folder or partial output behind.

`smoke` imports a wheel, `ship` starts by building one, and `patch` edits a wheel's binaries. An edit that needs more
room is made with the library LIEF, in a separate process. An interrupted command exits with 130.

From the shared fixtures and helpers:
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `toolkit` is the root folder of a real CUDA 13.0 with cuBLAS.
- `own_backend_table` is the `[build-system]` table of a project that is built by its backend.py.
"""

import http.server
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support.kit import REPO_ROOT, compile_extension, compile_library, write_demo_wheel
from tests.support.lock_holders import wait_until
from tests.support.projects import own_backend_table, write_project


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))


def code_that_hangs(marker_file):
    """Return one line of Python that creates the file `marker_file`, and then sleeps for ten minutes."""
    return f"import time; open({str(marker_file)!r}, 'w'); time.sleep(600)"


def read_process_file(path):
    """Return the bytes of a file in /proc, or b"" if its process has ended or is another user's."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def find_started_processes():
    """Return the /proc folder of this test's command, and of each process that inherited its variable MARK."""
    mark = f"MARK={os.getcwd()}\0".encode()
    return [folder for folder in Path("/proc").glob("[0-9]*") if mark in read_process_file(folder / "environ")]


def assert_ends_cleanly(arguments, signal_number, is_ready):
    """Start cuwheel, wait for `is_ready()`, signal only its main process as CI does, and assert that nothing stays."""
    env = os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts"), "MARK": os.getcwd()}
    command = [sys.executable, "-m", "cuwheel", *map(str, arguments)]

    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        while not is_ready():
            assert child.poll() is None, child.stderr.read()
            time.sleep(0.01)
        child.send_signal(signal_number)
        try:
            _, stderr = child.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            for process in find_started_processes():  # otherwise the end of the `with` would wait for ever
                os.kill(int(process.name), signal.SIGKILL)
            raise

    assert child.returncode == 130
    assert stderr.splitlines()[-1] == "cuwheel: interrupted"
    assert "Traceback" not in stderr
    assert os.listdir("cache/tmp") == []
    assert list(Path().glob("wheelhouse/*")) == []
    assert find_started_processes() == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_import_is_ended(tmp_path, signal_number):
    importing = tmp_path / "importing"
    wheel = write_demo_wheel(tmp_path, compile_extension(), init=code_that_hangs(importing))

    assert_ends_cleanly(["smoke", wheel, "--no-index"], signal_number, is_ready=importing.exists)


def test_an_interrupted_build_is_ended(tmp_path, toolkit):
    building = tmp_path / "building"
    backend = f"def build_wheel(*_, **__): {code_that_hangs(building)}"
    write_project(tmp_path / "project", {"backend.py": backend, "pyproject.toml": own_backend_table()})
    Path("cache").mkdir()
    Path("cache/toolkits").symlink_to(toolkit.parent.parent)

    assert_ends_cleanly(["ship", "project"], signal.SIGINT, is_ready=building.exists)


def test_a_check_is_ended_while_the_index_stalls(tmp_path, serve, no_pip_settings):
    asked = threading.Event()
    test_is_over = threading.Event()

    class StallingIndex(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            test_is_over.wait()

    wheel = write_demo_wheel(tmp_path, compile_extension(), ["helper"])
    arguments = ["check", wheel, "--index-url", f"http://{serve(StallingIndex)}/simple"]

    try:
        assert_ends_cleanly(arguments, signal.SIGINT, is_ready=asked.is_set)
    finally:
        test_is_over.set()


def test_an_edit_that_hangs_in_lief_is_ended(tmp_path):
    def freeze_the_worker():
        """Stop the process in which the command runs LIEF, and return whether there is one yet."""
        for process in find_started_processes():
            if b"lief_worker" in read_process_file(process / "cmdline"):
                os.kill(int(process.name), signal.SIGSTOP)
                return True
        return False

    # The path does not fit in place, so the edit needs LIEF.
    arguments = [
        "patch",
        write_demo_wheel(tmp_path, compile_library()),
        "--no-index",
        "--set-rpath",
        "/a/long/path" * 9,
    ]

    assert_ends_cleanly(arguments, signal.SIGTERM, is_ready=freeze_the_worker)


def test_an_import_and_its_daemon_do_not_outlive_a_killed_smoke(tmp_path):
    importing = tmp_path / "importing"
    daemon = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)"
    wheel = write_demo_wheel(tmp_path, compile_extension(), init=f"{daemon}\n{code_that_hangs(importing)}")
    env = os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts"), "MARK": os.getcwd()}

    try:
        with subprocess.Popen([sys.executable, "-m", "cuwheel", "smoke", wheel, "--no-index"], env=env) as child:
            is_importing = wait_until(importing.exists)
            child.kill()

        assert is_importing
        assert wait_until(lambda: find_started_processes() == [])
    finally:
        for process in find_started_processes():
            os.kill(int(process.name), signal.SIGKILL)
