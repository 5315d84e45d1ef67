"""`ship` with Windows Python under Wine, with stand-ins for Visual Studio and for the compiling.

`ship` builds a wheel, repairs it, checks it and imports it. Each stage is a *step* of its report. The step `wrap` makes
a binary call CUDA through a small DLL, named `cuwheel_*`, which opens CUDA's DLLs at their first call.
`--no-lowest` and `--no-old-cuda` skip the imports with the lowest allowed dependencies and with an old CUDA on PATH.

From the shared fixtures and helpers:
- `wine` runs Windows programs, Windows Python and cuwheel. `wine.path` turns a Linux path into a Windows path, and
  `wine.host` does the reverse. `wine.provide` installs tools that cuwheel would install on first use.
- `windows_toolkit` is the root of a real CUDA 13.0 for Windows.
- `studios.install` writes the stand-in for Visual Studio. MSVC 14.44 is its newest release that CUDA 13.0 accepts.
- `dlls.compile_pyd` compiles an extension module, and `dlls.write_windows_wheel` puts it into the wheel `demo`.
"""

import json
from pathlib import Path

import pytest

from tests.support import dlls, studios
from tests.support.kit import read_member
from tests.support.projects import own_backend_table, write_project

# Compiles nothing. It records the variables, the cl and the nvcc that a build would see, and hands over a ready wheel.
BACKEND = """
import glob, json, os, shutil, subprocess
def build_wheel(folder, *_, **__):
    seen = {"cl": shutil.which("cl"), "nvcc": subprocess.check_output("nvcc --version", text=True), **os.environ}
    json.dump(seen, open("seen.json", "w"))
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], folder))
"""


@pytest.fixture
def project_folder(tmp_path):
    """Return a project that has `BACKEND`, and a space in its path."""
    return write_project(tmp_path / "a project", {"pyproject.toml": own_backend_table(), "backend.py": BACKEND})


@pytest.fixture
def ship(wine, project_folder, tmp_path):
    """Return a function that ships the project, asserts that it succeeds, and returns the run with its report.

    The wheel that is "built" has one requirement, and an extension with `imports`, a list of functions for each DLL.
    """

    def run(imports, requirement, *flags):
        wine.provide("lief", "ziglang", "delvewheel")
        dlls.write_windows_wheel(project_folder, dlls.compile_pyd(imports), [requirement])
        vswhere_folder = studios.install(tmp_path / "Files (x86)", to_windows_path=wine.path)
        env = {"WINEPATH": vswhere_folder, "CUDA_PATH": r"C:\decoy"}  # the build must not see this CUDA_PATH
        ran = wine.cuwheel("ship", project_folder, "--source", "pypi", *flags, timeout=900, **env)
        assert ran.code == 0, ran.json["steps"]
        return ran

    return run


def test_ship_runs_every_step_under_wine(ship, project_folder, wine, windows_toolkit):
    flags = ("--components", "nvfatbin", "--arch", "80,90", "--no-lowest", "--no-old-cuda")

    ran = ship({"nvfatbin_130_0.dll": ["nvFatbinVersion"]}, "nvidia-nvfatbin==13.0.85", *flags)

    assert ran.step("build")["reason"].endswith("win_amd64.whl, with MSVC 14.44.35207")  # the newest that nvcc accepts
    recorded = json.loads((project_folder / "seen.json").read_text())
    assert r"\14.44.35207\bin\HostX64\x64" in recorded["cl"]
    assert "release 13.0" in recorded["nvcc"]
    for name in ("CUDA_PATH", "CUDA_PATH_V13_0", "CUDATOOLKIT_ROOT"):
        assert wine.host(recorded[name]) == windows_toolkit
    assert recorded["CMAKE_GENERATOR"] == "Ninja"
    assert recorded["CXX"] == "cl"
    assert recorded["DISTUTILS_USE_SDK"] == "1"
    assert recorded["CUDAARCHS"] == "80-real;90"  # machine code for both, and PTX for only the newest

    # `smoke` really imports the wheel, and `prediction` compares that with what `check` expects of such an import.
    for name in ("patch", "check", "smoke", "prediction"):
        assert ran.step(name)["status"] == "passed"
    (library,) = ran.wheel["libraries"]
    assert library["name"] == "nvfatbin_130_0.dll"
    assert library["package"] == "nvidia-nvfatbin"
    assert ran.path.parent == Path("wheelhouse").resolve()


@pytest.mark.slow
def test_ship_wraps_under_wine_and_reaches_real_cublas(ship):
    flags = ("--components", "cublas", "--no-lowest", "--no-old-cuda")

    ran = ship({"cublas64_13.dll": ["cublasGetProperty"]}, "nvidia-cublas>=13,<14", *flags)

    assert ran.step("wrap")["status"] == "passed"
    assert b"cuwheel_" in read_member(ran.path, "demo/_core.pyd")
    packages = {library["name"]: library["package"] for library in ran.wheel["libraries"]}
    assert packages["cublas64_13.dll"] == "nvidia-cublas"
