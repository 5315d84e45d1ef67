"""`ship` on examples/sparse, and on extensions built against the real torch. test_ship.py has examples/gemm.

`ship` builds a wheel, repairs it, checks it and imports it. It *wraps* examples/sparse: the wheel then opens CUDA's
libraries at their first call, and works with both *majors*, CUDA 12 and CUDA 13. `--no-lowest` skips the import with
the oldest dependencies.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- A run's `wheel` is its report on the first wheel, `path` is that wheel's file, and `found` lists its errors and
  warnings as `severity[rule]`.
- In a report, `sass` lists the GPU architectures that a binary has machine code for.
- `write_torch_project` writes a small project that is built against torch 2.11. `read_requires_dist` lists a wheel's
  requirements.
"""

import shutil
import sys

import pytest

from tests.support.kit import REPO_ROOT, read_requires_dist, run_checked, run_python, uv_install
from tests.support.projects import write_torch_project

# Prints the majors of the NVRTC and the nvJitLink that were loaded, and part of the magic number of their output.
USE_SPARSE = """
import sparse
versions = sparse.versions()
print(versions['nvrtc'][0], versions['nvJitLink'][0], sparse.machine_code('x', 90)[1:4])
"""


def test_the_setuptools_example_ships_and_reaches_real_libraries_of_both_majors(cuwheel, tmp_path):
    folder = shutil.copytree(REPO_ROOT / "examples/sparse", "sparse")

    ran = cuwheel("ship", folder, "--arch", "80", "--no-lowest")

    assert ran.code == 0, ran.err
    assert ran.found == []
    assert ran.json["toolkit"]["version"].startswith("12.6")
    assert ran.wheel["binaries"][0]["sass"] == ["sm_80"]
    assert ran.wheel["wrapping"][0]["majors"] == [12, 13]
    for major in (12, 13):
        site = uv_install(tmp_path / str(major), f"sparse-example[cu{major}] @ {ran.path.absolute().as_uri()}")
        assert run_python(USE_SPARSE, site).stdout == f"{major} {major} b'ELF'\n"


@pytest.mark.slow
def test_a_torch_extension_ships(cuwheel, tmp_path):
    ran = cuwheel("ship", write_torch_project(tmp_path / "doubler"), "--arch", "90", "--no-lowest")

    assert ran.code == 0, ran.out
    assert ran.step("smoke")["status"] == "passed", ran.out
    assert ran.wheel["binaries"][0]["sass"] == ["sm_90"]
    assert "manylinux" in ran.path.name
    assert [binary["path"] for binary in ran.wheel["binaries"] if "torch" in binary["path"]] == []


@pytest.mark.slow
def test_the_torch_example_ships_and_pip_brings_a_torch_that_imports_it(cuwheel):
    ran = cuwheel("ship", REPO_ROOT / "examples/rmsnorm")

    assert ran.code == 0, ran.out
    assert ran.found == []
    assert read_requires_dist(ran.path)[:2] == ["numpy", "torch==2.11.*"]

    run_checked(sys.executable, "-m", "venv", "env")
    run_checked("env/bin/python", "-m", "pip", "install", "--no-compile", ran.path)
    assert run_python("import rmsnorm", interpreter="env/bin/python").returncode == 0
