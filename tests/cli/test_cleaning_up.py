"""A damaged cache, an interrupted command, and credentials that must not be left anywhere."""

import base64
import contextlib
import gzip
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import mirrors
from tests.support.indexes import index_of
from tests.support.kit import ROOT, extension, library, package, sh
from tests.support.projects import project
from tests.support.releases import publish_demo

PASSWORD = "hunter2-0123456789abcdef"
HARM = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "emptied": lambda path: path.write_bytes(b""),
    "removed": Path.unlink,
}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def no_pip_settings(monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in ("PIP_INDEX_URL", "PIP_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("name", ["bin/nvcc", "cuwheel-toolkit.json", "cuwheel-inventory.json"])
def test_a_damaged_toolkit_is_made_again(cuwheel, tmp_path, name, harm):
    flags = ("toolkit", "install", "12.6", "--source", "redist", "--mirror", mirrors.small(tmp_path / "mirror"))
    root = Path(cuwheel(*flags).json["toolkit"]["root"])
    nvcc = (root / "bin/nvcc").read_bytes()
    HARM[harm](root / name)
    assert (cuwheel(*flags).json["toolkit"]["root"], (root / "bin/nvcc").read_bytes()) == (str(root), nvcc)
    assert "from the cache" in cuwheel(*flags).step("toolkit")["reason"]


def test_a_header_that_the_user_patched_is_left(cuwheel, tmp_path):
    flags = ("toolkit", "install", "12.6", "--source", "redist", "--mirror", mirrors.small(tmp_path / "mirror"))
    (header := Path(cuwheel(*flags).json["toolkit"]["root"], "include/cuda_runtime.h")).write_text("// mine")
    assert (cuwheel(*flags).code, header.read_text()) == (0, "// mine")


@pytest.mark.parametrize("harm", HARM)
def test_a_damaged_download_or_record_is_made_again(cuwheel, serve, links, no_pip_settings, harm):
    demo, index = publish_demo(links), f"http://{serve(index_of(links))}/simple"
    assert cuwheel("patch", "demo", "--index-url", index).code == 0
    for path in (*Path("cache").glob("wheels/*/*.whl"), *Path("cache").glob("*/*.json.gz")):
        HARM[harm](path)
    ran = cuwheel("patch", "demo", "--index-url", index, "-o", "again")
    assert (ran.code, ran.path.read_bytes()) == (0, Path("wheelhouse", demo.name).read_bytes())


def test_a_record_of_the_wrong_shape_is_made_again(offline, tmp_path):
    before = offline("check", path := package(tmp_path, extension(runpath="/opt")))
    [record] = Path("cache/facts-1").iterdir()
    record.write_bytes(gzip.compress(gzip.decompress(record.read_bytes()).replace(b'["/opt"]', b"[7]")))
    assert offline("check", path).wheel["findings"] == before.wheel["findings"] != []


def test_the_launcher_mends_its_environment():
    """With its smallest lock."""
    code = "import launcher, os; os.execl(python := launcher.environment(['bench']), python, '-m', 'wheel', 'version')"
    sh(*(command := (sys._base_executable, "-E", "-c", code)), cwd=ROOT / "scripts")
    [environment] = Path("cache/environments").iterdir()
    for pattern in ("locks/bench/wheel/__main__.py", "lib/*/site-packages/locks.pth"):
        next(environment.glob(pattern)).write_text("")
        assert sh(*command, cwd=ROOT / "scripts").startswith("wheel ")
    assert [path.name for path in Path("cache/environments").iterdir()] == [environment.name]


def test_what_a_killed_job_left_is_cleared_in_time(offline, tmp_path):
    for name, age in (("old", 7), ("running", 1)):
        Path("cache/tmp", name, "files").mkdir(parents=True)
        os.utime(Path("cache/tmp", name), (time.time() - age * 86400,) * 2)
    offline("check", package(tmp_path, extension()))
    assert os.listdir("cache/tmp") == ["running"]


def interrupted(number, ready, *arguments):
    """Send a signal to the command alone, as a runner does, once `ready` holds. Nothing that it started may be left."""
    env = os.environ | {"PYTHONPATH": str(ROOT / "scripts"), "MARK": (mark := os.getcwd())}
    command = [sys.executable, "-m", "cuwheel", *map(str, arguments)]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        while not ready():
            assert child.poll() is None, child.stderr.read()
            time.sleep(0.01)
        child.send_signal(number)
        err = child.communicate(timeout=60)[1]
    assert (child.returncode, err.splitlines()[-1], "Traceback" in err) == (130, "cuwheel: interrupted", False)
    assert (os.listdir("cache/tmp"), list(Path().glob("wheelhouse/*"))) == ([], [])
    assert [path for path in Path("/proc").glob("[0-9]*/environ") if f"MARK={mark}\0".encode() in _read(path)] == []


def _read(path):
    try:
        return path.read_bytes()
    except OSError:
        return b""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_import_is_ended(tmp_path, number):
    path = package(tmp_path, extension(), init=f"import time; open({str(tmp_path / 'on')!r}, 'w'); time.sleep(600)")
    interrupted(number, (tmp_path / "on").exists, "smoke", path, "--no-index")


def test_an_interrupted_build_is_ended(tmp_path, toolkit):
    backend = f"import time\ndef build_wheel(*_, **__): open({str(tmp_path / 'on')!r}, 'w'); time.sleep(600)"
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    project(tmp_path / "project", {"backend.py": backend, "pyproject.toml": system})
    Path("cache").mkdir()
    Path("cache/toolkits").symlink_to(toolkit.parent.parent)
    interrupted(signal.SIGINT, (tmp_path / "on").exists, "ship", "project")


def test_an_edit_that_hangs_in_lief_is_ended(tmp_path):
    def stop_the_worker():
        for path in Path("/proc").glob("[0-9]*"):
            if b"lief_worker" in _read(path / "cmdline") and f"MARK={tmp_path}\0".encode() in _read(path / "environ"):
                os.kill(int(path.name), signal.SIGSTOP)
                return True
        return False

    path = package(tmp_path, library())
    interrupted(signal.SIGTERM, stop_the_worker, "patch", path, "--no-index", "--set-rpath", "/a/long/path" * 9)


@pytest.mark.parametrize("status", [None, 401, 404])
def test_credentials_reach_no_output_lock_or_cache(cuwheel, serve, links, tmp_path, no_pip_settings, status):
    """With servers that want the password and get it, and with ones that fail."""

    def guarded(handler):
        class Guarded(handler):
            def log_message(self, *_):
                pass

            def do_GET(self):  # noqa: N802
                sent = base64.b64decode((self.headers["Authorization"] or "").partition(" ")[2]).decode()
                with contextlib.suppress(ConnectionError):
                    self.send_error(status or 401) if status or sent != f"me:{PASSWORD}" else super().do_GET()

        return f"http://me:{PASSWORD}@{serve(Guarded)}"

    publish_demo(links)
    mirror, index = guarded(mirrors.handler(mirrors.small(tmp_path / "mirror"), [])), guarded(index_of(links))
    signed = f"{index}/t/{PASSWORD}/wheels?signature={PASSWORD}"
    commands = [
        ("toolkit", "lock", "12.6", "--source", "redist", "--mirror", mirror),
        ("toolkit", "install", "--lock", "cuwheel-toolkit.lock", "--mirror", mirror),
        ("sweep", "demo", "--smoke", "--index-url", f"{index}/simple", "--state", "state.json", "--junit", "junit.xml"),
        ("toolkit", "install", "12.6", "--source", "conda", "--conda-channel", f"{index}/t/{PASSWORD}/channel"),
        ("check", package("dist", extension(), ["absent"]), "--no-index", "--find-links", signed),
    ]
    for number, command in enumerate(commands):
        ran = cuwheel(*command, "--verbose", "--format", ("json", "markdown")[number % 2])
        assert (PASSWORD in ran.out + ran.err, ran.code == 0) == (False, not status and number < 3), ran.err
    kept = (path for path in tmp_path.rglob("*") if path.is_file() and "repodata" not in path.parts)  # rattler's own
    contents = {path: gzip.decompress(_read(path)) if path.suffix == ".gz" else _read(path) for path in kept}
    assert [path for path, content in contents.items() if PASSWORD.encode() in content or PASSWORD in str(path)] == []


@pytest.mark.parametrize("password", [f"a/{PASSWORD}", f"1#{PASSWORD}", f"[{PASSWORD}"])
def test_a_password_that_breaks_its_address_is_not_shown(cuwheel, password):
    ran = cuwheel("toolkit", "install", "12.6", "--source", "redist", "--mirror", f"http://me:{password}@127.0.0.1:1")
    assert (ran.code, PASSWORD in ran.out + ran.err, "--mirror is not a valid address" in ran.err) == (2, False, True)
