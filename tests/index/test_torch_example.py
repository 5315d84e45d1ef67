"""Build the torch example for two real torch versions, and let the index's page lead real pip and real uv to each.

The wheels are built by `cuwheel ship`, with CUDA from PyPI. Everything but the example comes from the package index.

Among the fixtures, `browser` is a headless Chromium, whose `fill` sets fields of the page's form. `serve` starts an
HTTP server on loopback.
"""

import os
import shlex
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from cuwheel.storage.cache import default_cache_folder
from tests.support.kit import REPO_ROOT, run_captured, run_checked
from tests.support.static_sites import serve_folder

pytestmark = pytest.mark.slow
TORCHES = ("2.11", "2.12")
PRINT_VERSIONS = """
import importlib.metadata, rmsnorm, torch
print(importlib.metadata.version("rmsnorm-example"), torch.__version__.rpartition(".")[0], torch.ops.rmsnorm.forward)
"""


@pytest.fixture
def example_wheels(cuwheel):
    """Build the wheels, and return their folder."""
    for torch in TORCHES:
        # The last two flags skip the imports with the lowest allowed dependencies and with an old CUDA installed.
        flags = ["--torch", torch, "--arch", "9.0", "--no-lowest", "--no-old-cuda"]
        ran = cuwheel("ship", REPO_ROOT / "examples/rmsnorm", *flags, "-o", "dist")
        assert ran.code == 0, ran.out
    return Path("dist")


def test_pip_and_uv_install_the_wheel_for_each_torch_and_it_imports(cuwheel, example_wheels, browser, serve):
    # --variants also lists the wheels as variants of PEP 825, among which an installer chooses by driver and GPU.
    assert cuwheel("index", example_wheels, "-o", "site", "--variants").code == 0
    address = serve_folder(serve, "site")
    browser.open(f"{address}/")
    uv = [find_uv_bin(), "--cache-dir", default_cache_folder() / "uv"]

    for torch in TORCHES:
        python = Path(f"env-{torch}/bin/python").absolute()
        run_checked(sys.executable, "-m", "venv", "--without-pip", f"env-{torch}")
        expected = f"0.1.0+cu130torch{torch} {torch} rmsnorm.forward\n"

        # uv starts from an empty environment, and installs torch too.
        browser.fill(python=f"3.{sys.version_info.minor}", torch=torch, installer="uv")
        run_checked(*uv, *shlex.split(browser.text("#command"))[1:], "--python", python)
        assert run_checked(python, "-I", "-c", PRINT_VERSIONS) == expected

        # pip starts from that torch, with the wheel for the other one.
        (wrong,) = (wheel for wheel in example_wheels.glob("*.whl") if f"torch{torch}" not in wheel.name)
        run_checked(*uv, "pip", "install", "--no-deps", wrong, "--python", python)
        browser.fill(torch="", pasted=run_checked(*uv, "pip", "list", "--python", python), installer="pip")
        run_checked(sys.executable, "-m", "pip", "--python", python, *shlex.split(browser.text("#command"))[1:])
        assert run_checked(python, "-I", "-c", PRINT_VERSIONS) == expected

    # Among the variants, uv takes that for the newest torch, and none for a driver or a GPU that cannot run it.
    run_checked(*uv, "pip", "uninstall", "rmsnorm-example", "--python", python)
    install = [*uv, "pip", "install", "rmsnorm-example", "--python", python, "--preview-features", "wheel-variants"]
    for cuda_of_driver, capability, suits in (("12.8", "9.0", False), ("13.0", "8.0", False), ("13.0", "9.0", True)):
        machine = {
            "NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION": cuda_of_driver,
            "NV_VARIANT_PROVIDER_FORCE_SM_ARCH": capability,
        }
        done = run_captured(*install, "--extra-index-url", f"{address}/simple", env=os.environ | machine)
        assert (done.returncode == 0) == suits, done.stderr
    assert run_checked(python, "-I", "-c", PRINT_VERSIONS) == f"0.1.0 {TORCHES[-1]} rmsnorm.forward\n"
