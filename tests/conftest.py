"""The fixtures that all tests share, and the hooks that choose which tests run on Windows.

Every test runs in an empty temporary folder, and sees no CUWHEEL_* variable of the developer but CUWHEEL_CACHE_DIR.
"""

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
from cuwheel.storage.cache import default_cache_folder
from tests.support.kit import ENV_TO_FIND_DRIVER, Ran, run_python, write_demo_wheel, write_fake_driver
from tests.support.tools import skip_unless_in_ci

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_WINDOWS_MARK = re.compile(r"mark\.(portable|on_windows)")
# The driver gives its CUDA version as 1000 * major + 10 * minor.
_PRINT_GPU_AND_DRIVER = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
major = ctypes.c_int()
minor = ctypes.c_int()
version = ctypes.c_int()
assert cuda.cuInit(0) == 0
assert cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0) == 0
cuda.cuDriverGetVersion(ctypes.byref(version))
print(f"sm_{major.value}{minor.value} {version.value // 1000}.{version.value % 1000 // 10}")
"""


def pytest_configure(config):
    """Register the markers that say on which system a test runs."""
    config.addinivalue_line("markers", "portable: runs on Windows too, as it needs no gcc, no ELF loader and no Wine")
    config.addinivalue_line("markers", "on_windows: runs on Windows alone. From Linux, test_windows.py runs it in Wine")


def pytest_ignore_collect(collection_path):
    """Keep the folder tests/build, which pytest skips by default because of its name.

    On Windows, leave out each module that marks no test for Windows, as such a module may not even import.
    """
    if collection_path == Path(__file__).parent / "build":
        return False
    if sys.platform != "win32" or not collection_path.match("test_*.py"):
        return None
    if _WINDOWS_MARK.search(collection_path.read_text("utf-8")):
        return None  # False would overrule pytest's other reasons to ignore a file
    return True


def pytest_collection_modifyitems(config, items):
    """Deselect the tests that are not for this operating system."""
    config.hook.pytest_deselected(items=[item for item in items if not _runs_on_this_system(item)])
    items[:] = [item for item in items if _runs_on_this_system(item)]


def _runs_on_this_system(item):
    if item.get_closest_marker("on_windows"):
        return sys.platform == "win32"
    if item.get_closest_marker("portable"):
        return True
    return sys.platform != "win32"


@pytest.fixture(scope="session", autouse=True)
def no_mirror(tmp_path_factory):
    """Replace NVIDIA's and PyTorch's servers with an empty folder, so that no test contacts them. Return the folder."""
    folder = tmp_path_factory.mktemp("mirror")
    os.environ["CUWHEEL_MIRROR"] = str(folder)
    os.environ["CUWHEEL_TORCH_INDEX_URL"] = str(folder)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _no_compiler_cache():
    """Keep the builds of fixtures that several tests share from passing on what an earlier run has compiled."""
    os.environ["CUWHEEL_NO_COMPILER_CACHE"] = "1"


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path, no_mirror):
    """Hide the developer's settings: change to an empty folder, and remove CUWHEEL_* but CUWHEEL_CACHE_DIR."""
    for name in list(os.environ):
        if name.startswith("CUWHEEL_") and name != "CUWHEEL_CACHE_DIR":
            monkeypatch.delenv(name)
    monkeypatch.delenv("RUNNER_ENVIRONMENT", raising=False)  # on a self-hosted runner, an action would prune the cache
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUWHEEL_MIRROR", str(no_mirror))
    monkeypatch.setenv("CUWHEEL_TORCH_INDEX_URL", str(no_mirror))
    monkeypatch.setenv("CUWHEEL_NO_COMPILER_CACHE", "1")  # no test is to pass on what an earlier one has compiled


@pytest.fixture
def cuwheel(capfd):
    """Return a function that runs a command line in this process, and returns a `Ran`.

    A `Ran` holds the exit code, the output and the JSON report. The command uses the developer's own cache and package
    index. The format is JSON unless the arguments name another.
    """

    def run(*arguments):
        argv = [str(argument) for argument in arguments]
        if "--format" not in argv:
            argv += ["--format", "json"]
        sigterm_handler = signal.getsignal(signal.SIGTERM)
        capfd.readouterr()  # drop what the test has printed so far
        try:
            code = cli.main(argv)
        except SystemExit as error:
            code = error.code
        finally:
            signal.signal(signal.SIGTERM, sigterm_handler)
        captured = capfd.readouterr()
        return Ran(code, captured.out, captured.err)

    return run


@pytest.fixture
def links(tmp_path):
    """Return an empty folder for `--find-links`. A test publishes a package by writing its wheel there."""
    folder = tmp_path / "links"
    folder.mkdir()
    return folder


@pytest.fixture
def no_pip_settings(monkeypatch):
    """Hide the developer's index and links from cuwheel, which reads pip's settings."""
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in ("PIP_INDEX_URL", "PIP_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def only_loopback(monkeypatch, tmp_path):
    """Leave cuwheel no source but those that the test names, an empty cache, and no patience with a failed request."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("UV_CREDENTIALS_DIR", str(tmp_path / "credentials"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setattr("cuwheel.remote.http._BACKOFF_SECONDS", 0)


@pytest.fixture
def offline(cuwheel, links, tmp_path, monkeypatch):
    """Return a function like `cuwheel`, with the empty cache `tmp_path/cache` and no packages but those in `links`."""
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)

    def run(*arguments):
        return cuwheel(*arguments, "--no-index", "--find-links", links, "--cache-dir", tmp_path / "cache")

    return run


@pytest.fixture
def offline_build(offline, toolkit, zig_cache, tmp_path):
    """Return a function like `offline`, whose cache links to the toolkits and zig's files in the developer's cache."""
    cache = tmp_path / "cache"
    cache.mkdir()
    (cache / "toolkits").symlink_to(toolkit.parent.parent)
    (cache / "zig").symlink_to(zig_cache)
    return offline


@pytest.fixture
def serve():
    """Return a function that starts an HTTP server on loopback with a handler class, and returns `HOST:PORT`."""
    servers = []

    def start(handler):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        servers.append(server)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        return f"127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def toolkit():
    """Install CUDA 13.0 with cuBLAS from PyPI, and return its root. The machine's own toolkit is never used."""
    from cuwheel.config import load
    from cuwheel.results import Result
    from cuwheel.toolkit import install

    return Path(install("13.0", ["cublas"], load({}), Result()).root)


@pytest.fixture(scope="session")
def zig_cache():
    """Return zig's folder in the developer's cache.

    zig is the C compiler that `cuwheel wrap` uses. It takes ten seconds to build its stubs of glibc, so a test that has
    a separate cache links to this folder.
    """
    folder = default_cache_folder() / "zig"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def wrap_with_cache(tmp_path_factory):
    """Return a function that packs an extension module into a wheel, wraps that, and returns the wrapped wheel's path.

    To wrap is to make a wheel open CUDA's libraries at their first call, through a small added library. Each binary is
    wrapped once per pytest run, with the `files` of the first call.
    """
    from cuwheel.config import Settings
    from cuwheel.results import Result
    from cuwheel.wrap import wrap

    wheels_by_binary = {}

    def wrap_binary(binary, files=None):
        if binary not in wheels_by_binary:
            folder = tmp_path_factory.mktemp("wrapped")
            built = write_demo_wheel(folder, binary, files=files)
            result = Result()
            wrap([str(built)], folder / "out", Settings(no_index=True), result)
            wheels_by_binary[binary] = result.wheels[0].path
        return wheels_by_binary[binary]

    return wrap_binary


@pytest.fixture(scope="session")
def wine():
    """Return a running `tests.support.wine.Wine`, which has a Windows Python."""
    from tests.support.wine import prepare_wine

    if not shutil.which("wine"):
        skip_unless_in_ci("Wine is not installed")
    with prepare_wine().running() as running:
        yield running


@pytest.fixture(scope="session")
def windows_toolkit(wine):
    """Have cuwheel, under Wine, install CUDA 13.0 with its smallest library from PyPI. Return the toolkit's root."""
    ran = wine.cuwheel("toolkit", "install", "13.0", "--components", "nvfatbin", "--source", "pypi")
    assert ran.code == 0, ran.err
    return wine.host(ran.json["toolkit"]["root"])  # the Windows path as Linux sees it


@pytest.fixture(scope="session")
def gpu():
    """Return the first GPU's architecture and its driver's CUDA version, as `["sm_90", "12.8"]`. Skip with no GPU."""
    # `run_python` runs code in a child process, and ENV_TO_FIND_DRIVER passes on this machine's LD_LIBRARY_PATH.
    done = run_python(_PRINT_GPU_AND_DRIVER, **ENV_TO_FIND_DRIVER)
    if done.returncode != 0:
        pytest.skip("no NVIDIA GPU")
    return done.stdout.split()


@pytest.fixture
def fake_driver(tmp_path_factory, monkeypatch):
    """Return a function that puts the driver of support/fake_driver.c on LD_LIBRARY_PATH, and returns its folder.

    Each keyword sets one of the fake's variables: `gpus="90"` sets FAKE_GPUS, for one GPU of architecture sm_90.
    """
    folder = tmp_path_factory.mktemp("driver")
    write_fake_driver(folder)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def install(gpus="90", **variables):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
        monkeypatch.setenv("FAKE_GPUS", str(gpus))
        for name, value in variables.items():
            monkeypatch.setenv(f"FAKE_{name.upper()}", str(value))
        return folder

    return install
