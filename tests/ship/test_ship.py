"""Test `cuwheel ship` on examples/gemm, with NVIDIA's real compiler and cuBLAS. Most tests look at one shared run.

`ship` builds a wheel, repairs it, checks it and imports it. Each stage is a *step* of its report. The example's
settings ask for CUDA 12.8, manylinux_2_28 and both *majors*, CUDA 12 and CUDA 13. So the wheel gets a *wrapper*, a
small library that opens either cuBLAS at the first call. In the report, `sass` lists the GPU architectures that a
binary has machine code for.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- `toolkit` is the root folder of a real CUDA 13.0 with cuBLAS.
- `plain_gemm` copies the example without its settings.
- `run_python` runs code with a folder of installed packages. `PRINT_LOADED_LIBRARIES` is code that prints the path of
  each loaded library.
- `read_dynamic_entries` reads the search paths of an ELF file.
"""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.errors import assert_error
from tests.support.kit import (
    PRINT_LOADED_LIBRARIES,
    REPO_ROOT,
    read_dynamic_entries,
    read_member,
    run_checked,
    run_python,
    unzip_wheels,
    uv_install,
    write_script,
)
from tests.support.projects import plain_gemm

# `smoke` imports the wheel. `majors`, `old-cuda` and `lowest` do so again: with each other major, with an old CUDA on
# the search path, and with the lowest allowed dependencies. `prediction` compares the outcomes with those of `check`.
CPU_STEPS = ("toolkit", "build", "wrap", "patch", "check", "smoke", "majors", "old-cuda", "lowest", "prediction")
GPU_STEPS = ("runner", "kernels", "libraries", "gpu-test")
DECOY_FILES = (
    "bin/nvcc",
    "bin/ptxas",
    "include/cuda_runtime.h",
    "include/cublas_v2.h",
    "lib64/libcudart.so",
    "lib64/libcublas.so.13",
)


def install_decoy_cuda(root):
    """Write a CUDA installation that breaks whatever uses it, and return every variable that leads to it."""
    for name in DECOY_FILES:
        write_script(root / name, "#!/bin/false\n#error the machine's CUDA was used\n")
    return {
        "CUDA_HOME": str(root),
        "CUDA_PATH": str(root),
        "CUDAToolkit_ROOT": str(root),
        "CUDACXX": f"{root}/bin/nvcc",
        "CPATH": f"{root}/include",
        "PATH": f"{root}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{root}/lib64",
        "LIBRARY_PATH": f"{root}/lib64",
    }


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Ship the example as the README says, on a machine that has a decoy CUDA, and return the JSON report."""
    folder = tmp_path_factory.mktemp("ship with spaces")
    env = os.environ | install_decoy_cuda(folder / "cuda")
    arguments = ("ship", REPO_ROOT / "examples/gemm", "-o", folder / "out", "--format", "json")
    return json.loads(run_checked(sys.executable, REPO_ROOT / "scripts/run.py", *arguments, env=env))


@pytest.fixture(scope="module")
def shipped(report):
    """Return the report's entry for its only wheel."""
    (wheel,) = report["wheels"]
    return wheel


@pytest.fixture(scope="module")
def site(shipped, tmp_path_factory):
    """Return a folder in which the wheel and NumPy are installed, without cuBLAS."""
    folder = unzip_wheels(tmp_path_factory.mktemp("site"), shipped["path"])
    return uv_install(folder, "numpy")


def test_every_step_is_reported(report, shipped):
    gpu_status = "passed" if Path("/dev/nvidiactl").exists() else "skipped"

    statuses = {step["name"]: step["status"] for step in report["steps"]}

    assert statuses.pop("ccache") == "skipped"
    assert statuses == dict.fromkeys(CPU_STEPS, "passed") | dict.fromkeys(GPU_STEPS, gpu_status)
    assert report["toolkit"]["version"].startswith("12.8.")
    assert report["toolkit"]["source"] == "conda"
    assert shipped["findings"] == []


def test_cublas_came_from_its_wheel(shipped):
    cublas_libraries = [library for library in shipped["libraries"] if library["name"].startswith("libcublas")]

    assert {library["name"]: library["package"] for library in cublas_libraries} == {
        "libcublas.so.12": "nvidia-cublas-cu12",
        "libcublasLt.so.12": "nvidia-cublas-cu12",
        "libcublas.so.13": "nvidia-cublas",
        "libcublasLt.so.13": "nvidia-cublas",
    }


def test_the_example_is_one_wheel_for_both_majors_and_every_gpu(shipped):
    path = Path(shipped["path"])

    assert path.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    assert shipped["requires"]["majors"] == [12, 13]
    assert shipped["binaries"][0]["sass"] == ["sm_50", "sm_60", "sm_70", "sm_80", "sm_90", "sm_100", "sm_120"]
    assert os.listdir(path.parent) == [path.name]


def test_each_extra_has_a_lower_bound(shipped):
    metadata = read_member(shipped["path"], "gemm-0.1.0.dist-info/METADATA").decode()

    assert [line for line in metadata.splitlines() if "nvidia" in line] == [
        'Requires-Dist: nvidia-cublas-cu12>=12.8.3.14; extra == "cu12"',
        'Requires-Dist: nvidia-cublas<14,>=13; extra == "cu13"',
    ]


def test_the_extension_links_no_cuda_and_keeps_no_build_path(report, shipped, site):
    core = site / "gemm/_core.abi3.so"
    linked_names = " ".join(line.split()[0] for line in run_checked("ldd", core).splitlines())
    entries = read_dynamic_entries(core)

    for word in ("cuda", "cublas", "libnv"):
        assert word not in linked_names
    assert entries["RUNPATH"] + entries["RPATH"] == ["$ORIGIN/../gemm.libs"]
    assert report["toolkit"]["root"].encode() not in core.read_bytes()
    assert "manylinux" in shipped["path"]


def test_the_package_imports_with_no_cuda_installed(site):
    done = run_python("import gemm" + PRINT_LOADED_LIBRARIES, site)

    assert done.returncode == 0
    assert "libcublas" not in done.stdout
    assert "libcudart" not in done.stdout


def test_the_wrapper_reaches_real_cublas(site, toolkit):
    done = run_python("import gemm; print(gemm.cublas_version()[0])" + PRINT_LOADED_LIBRARIES, site, CUDA_HOME=toolkit)

    major, *loaded_libraries = done.stdout.splitlines()
    assert major == "13"
    assert str(toolkit / "lib/libcublas.so.13") in loaded_libraries


def test_a_failed_build_shows_the_compilers_error(cuwheel, tmp_path):
    broken = plain_gemm(tmp_path / "broken")
    (broken / "src/module.cpp").write_text("int x = undeclared_name;")

    ran = cuwheel("ship", broken, "--arch", "90")

    assert_error(ran, 1, "undeclared_name")
    assert ran.err.count("cuwheel: error:") == 1
    toolkit_status, build_status, *later_statuses = [step["status"] for step in ran.json["steps"]]
    assert toolkit_status == "passed"
    assert build_status == "failed"
    assert later_statuses == ["skipped"] * 12
    assert not (tmp_path / "wheelhouse").exists()
