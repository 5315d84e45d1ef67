import http.server
import os
import re
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import settings

from cuwheel import cli
from cuwheel.storage.cache import default_root
from tests.support.kit import DRIVER, ROOT, Ran, library, package, python
from tests.support.tools import unavailable

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
_QUERY = """
import ctypes
cuda, major, minor, version = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
assert not (cuda.cuInit(0) or cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0))
cuda.cuDriverGetVersion(ctypes.byref(version))
print(f"sm_{major.value}{minor.value} {version.value // 1000}.{version.value % 1000 // 10}")
"""


def pytest_configure(config):
    config.addinivalue_line("markers", "portable: runs on Windows too, as it needs no gcc, no ELF loader and no Wine")
    config.addinivalue_line("markers", "on_windows: runs on Windows alone. From Linux, test_windows.py runs it in Wine")


def pytest_ignore_collect(collection_path):
    """On Windows, the other modules may not even import."""
    if sys.platform == "win32" and collection_path.match("test_*.py"):
        return not re.search(r"mark\.(portable|on_windows)", collection_path.read_text("utf-8")) or None
    return None


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        if item.get_closest_marker("on_windows"):
            return sys.platform == "win32"
        return sys.platform != "win32" or item.get_closest_marker("portable")

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.fixture(scope="session", autouse=True)
def no_mirror(tmp_path_factory):
    """An empty folder in the place of NVIDIA's and PyTorch's servers, which no test may dial."""
    folder = tmp_path_factory.mktemp("mirror")
    os.environ["CUWHEEL_MIRROR"] = os.environ["CUWHEEL_TORCH_INDEX_URL"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path, no_mirror):
    for name in [name for name in os.environ if name.startswith("CUWHEEL_") and name != "CUWHEEL_CACHE_DIR"]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUWHEEL_MIRROR", str(no_mirror))
    monkeypatch.setenv("CUWHEEL_TORCH_INDEX_URL", str(no_mirror))


@pytest.fixture
def cuwheel(capfd):
    """Run the command line, with the user's own cache and index. The format is JSON unless one is given."""

    def run(*arguments):
        handler = signal.getsignal(signal.SIGTERM)
        capfd.readouterr()
        try:
            code = cli.main([*map(str, arguments), *([] if "--format" in arguments else ["--format", "json"])])
        except SystemExit as error:
            code = error.code
        finally:
            signal.signal(signal.SIGTERM, handler)
        return Ran(code, *capfd.readouterr())

    return run


@pytest.fixture
def links(tmp_path):
    (tmp_path / "links").mkdir()
    return tmp_path / "links"


@pytest.fixture
def offline(cuwheel, links, tmp_path, monkeypatch):
    """Run it with an empty cache, and no packages but those in `links`."""
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    return lambda *arguments: cuwheel(
        *arguments, "--no-index", "--find-links", links, "--cache-dir", tmp_path / "cache"
    )


@pytest.fixture
def serve():
    """Start an HTTP server on loopback with this handler, and return its address."""
    servers = []

    def start(handler):
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return f"127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def toolkit():
    """CUDA 13.0 from PyPI. Never the machine's own."""
    from cuwheel.config import load
    from cuwheel.results import Result
    from cuwheel.toolkit import install

    return Path(install("13.0", ["cublas"], load({}), Result()).root)


@pytest.fixture
def offline_build(offline, toolkit, zig_cache, tmp_path):
    """As `offline`, with the toolkits and zig's stubs of the user's cache."""
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/toolkits").symlink_to(toolkit.parent.parent)
    (tmp_path / "cache/zig").symlink_to(zig_cache)
    return offline


@pytest.fixture(scope="session")
def zig_cache():
    """Building glibc's stubs takes zig ten seconds, so tests with a cache of their own borrow this part."""
    (default_root() / "zig").mkdir(parents=True, exist_ok=True)
    return default_root() / "zig"


@pytest.fixture(scope="session")
def wrap_once(tmp_path_factory):
    """The wrapped wheel of a package with this extension module."""
    from cuwheel.config import Settings
    from cuwheel.results import Result
    from cuwheel.wrap import wrap

    wheels = {}

    def wrapped(binary, files=None):
        if binary not in wheels:
            folder, result = tmp_path_factory.mktemp("wrapped"), Result()
            wrap([str(package(folder, binary, files=files))], folder / "out", Settings(no_index=True), result)
            wheels[binary] = result.wheels[0].path
        return wheels[binary]

    return wrapped


@pytest.fixture(scope="session")
def wine():
    """Windows Python under Wine: see wine.py."""
    from tests.support.wine import prepared

    if not shutil.which("wine"):
        unavailable("Wine is not installed")
    with prepared().running() as running:
        yield running


@pytest.fixture(scope="session")
def windows_toolkit(wine):
    """CUDA 13.0 from PyPI, with its smallest library, as cuwheel installs it under Wine."""
    ran = wine.cuwheel("toolkit", "install", "13.0", "--components", "nvfatbin", "--source", "pypi")
    assert ran.code == 0, ran.err
    return wine.host(ran.json["toolkit"]["root"])


@pytest.fixture(scope="session")
def gpu():
    """Its architecture, and its driver's CUDA version."""
    done = python(_QUERY, **DRIVER)
    if done.returncode:
        pytest.skip("no NVIDIA GPU")
    return done.stdout.split()


@pytest.fixture
def fake_driver(tmp_path_factory, monkeypatch):
    """Put fake_driver.c on the search path, with its settings: `gpus="90"` sets FAKE_GPUS. Returns its folder."""
    folder = tmp_path_factory.mktemp("driver")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (folder / name).write_bytes(library(name, code=(ROOT / "tests/support/fake_driver.c").read_text()))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def install(gpus="90", **more):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
        for name, value in {"gpus": gpus, **more}.items():
            monkeypatch.setenv(f"FAKE_{name.upper()}", str(value))
        return folder

    return install
