"""Run the manual's recipe under the real cibuildwheel, in an old Debian that is set up as a manylinux image is.

cibuildwheel runs `before-all`, builds, runs the repair command, demands exactly one wheel in a folder that it has made,
and installs that wheel with pip for the test command. A stand-in for `docker` enters the container by chroot.

From the shared fixtures and helpers:
- `Container` is a copy of a Debian with glibc 2.31, g++ 10, Python 3.9 and no CUDA. `PYTHON_PREFIX` has Python 3.12.
- `container.sh` runs a shell script within, and `container.prefix()` is the words that run any command there.
  `assert_gemm_works_in` installs a wheel of examples/gemm in the container, and imports it.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import fake_docker
from tests.support.containers import PLATFORM_TAG, PYTHON_PREFIX, Container, assert_gemm_works_in
from tests.support.kit import REPO_ROOT, read_dynamic_entries, run_captured, unzip_wheels, uv_install, write_script

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.version_info < (3, 11), reason="cibuildwheel needs 3.11")]
# What cibuildwheel and the recipe use of a manylinux image. There, too, pipx puts root's programs on PATH.
MAKE_MANYLINUX = f"""
mkdir -p /opt/python/cp39-cp39/bin
ln -s /usr/bin/python3.9 /opt/python/cp39-cp39/bin/python
{PYTHON_PREFIX}/bin/python -m pip install build
{PYTHON_PREFIX}/bin/python -m venv /opt/tools
/opt/tools/bin/pip install pipx
ln -s /opt/tools/bin/pipx /usr/local/bin/pipx
"""
IMAGES_VARIABLES = {"AUDITWHEEL_PLAT": PLATFORM_TAG, "PIPX_BIN_DIR": "/usr/local/bin", "CIBUILDWHEEL": "1"}
OPTIONS = {
    "CIBW_BUILD": "cp312-*",
    "CIBW_CONFIG_SETTINGS": "cmake.define.CMAKE_CUDA_ARCHITECTURES=90",
    "CIBW_TEST_COMMAND": "python -c 'import gemm; gemm.cublas_version(); print(open(\"/proc/self/maps\").read())'",
    "CIBW_AUDIT_COMMAND": "",  # abi3audit, for which cibuildwheel would download virtualenv from GitHub
}


@pytest.fixture
def container(tmp_path):
    """Yield a container like a manylinux image's, with this checkout in /src. Its gigabytes are removed after."""
    manylinux = Container.create(tmp_path / "root")
    manylinux.variables |= IMAGES_VARIABLES
    manylinux.sh(MAKE_MANYLINUX)
    manylinux.copy_cuwheel("/src")
    yield manylinux
    shutil.rmtree(tmp_path)


def read_recipe():
    """Return the manual's settings for cibuildwheel, changed only to install cuwheel from /src."""
    blocks = re.findall(r"```toml\n(.*?)```", (REPO_ROOT / "docs/ship.md").read_text(), re.DOTALL)
    (recipe,) = [block for block in blocks if "[tool.cibuildwheel" in block]
    recipe, count = re.subn(r"git\+https://\S+@COMMIT", "/src", recipe)
    assert count == 1
    return recipe


def run_cibuildwheel(container, recipe):
    """Build examples/gemm with this recipe in place of its own settings for cuwheel. Return the `CompletedProcess`."""
    project = shutil.copytree(REPO_ROOT / "examples/gemm", Path("gemm"))
    pyproject = project / "pyproject.toml"
    pyproject.write_text(pyproject.read_text().partition("[tool.cuwheel]")[0] + recipe)
    Path("bin").mkdir()
    write_script(Path("bin/docker"), f'#!/bin/sh\nexec "{sys.executable}" "{fake_docker.__file__}" "$@"\n')
    variables = {
        "PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}",
        "PYTHONPATH": str(uv_install(Path("tool").absolute(), "cibuildwheel==4.4.0")),
        "CIBW_CACHE_PATH": str(Path("cache").absolute()),
        "FAKE_DOCKER": json.dumps({"root": str(container.root), "prefix": container.prefix()}),
    }
    return run_captured(sys.executable, "-m", "cibuildwheel", cwd=project, env=os.environ | OPTIONS | variables)


def test_the_recipe_gives_a_wheel_that_needs_no_toolkit(container, tmp_path):
    done = run_cibuildwheel(container, read_recipe())

    assert done.returncode == 0, done.stdout + done.stderr
    (tested_cublas,) = set(
        re.findall(r"/\S+/libcublas\.so\S*$", done.stdout.partition("Testing wheel")[2], re.MULTILINE)
    )
    assert "/venv/lib/python3.12/site-packages/nvidia/" in tested_cublas
    (wheel,) = Path("gemm/wheelhouse").iterdir()
    assert wheel.name == f"gemm-0.1.0-cp310-abi3-{PLATFORM_TAG}.whl"
    (extension,) = unzip_wheels(tmp_path / "site", wheel).glob("gemm/_core*")
    assert not re.search("/usr/local|/root", str(read_dynamic_entries(extension)))

    container.sh("rm /usr/local/cuda; mv ~root/.cache/cuwheel ~root/moved")
    assert_gemm_works_in(container, f"/output/{wheel.name}")


def test_a_toolkit_that_cannot_be_installed_ends_the_run_before_the_build(container):
    done = run_cibuildwheel(container, read_recipe().replace("cublas", "cublass"))

    assert done.returncode != 0
    assert "has no component 'cublass'" in done.stderr
    assert "Building wheel" not in done.stdout
