"""`ship` with Windows Python under Wine, with stand-ins for Visual Studio and for the compiling."""

import json
from pathlib import Path

import pytest

from tests.support import dlls, studios
from tests.support.kit import member
from tests.support.projects import project

# It stands for a compiler: it notes what a build would see, and hands over a wheel that is made already.
BACKEND = """
import glob, json, os, shutil, subprocess
def build_wheel(folder, *_, **__):
    seen = {"cl": shutil.which("cl"), "nvcc": subprocess.check_output("nvcc --version", text=True), **os.environ}
    json.dump(seen, open("seen.json", "w"))
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], folder))
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture
def ship(wine, tmp_path):
    def run(imports, requirement, *flags):
        wine.provide("lief", "ziglang", "delvewheel")
        folder = project(tmp_path / "a project", {"pyproject.toml": PYPROJECT, "backend.py": BACKEND})
        dlls.package(folder, dlls.extension(imports), [requirement])
        installer = studios.install(tmp_path / "Files (x86)", wine.path)
        ran = wine.cuwheel(
            "ship", folder, "--source", "pypi", *flags, WINEPATH=installer, CUDA_PATH=r"C:\decoy", timeout=900
        )
        assert ran.code == 0, ran.json["steps"]
        return ran, json.loads((folder / "seen.json").read_text())

    return run


def test_ship_runs_every_step_under_wine(ship, wine, windows_toolkit):
    flags = ("--components", "nvfatbin", "--arch", "80,90", "--no-lowest", "--no-old-cuda")
    ran, seen = ship({"nvfatbin_130_0.dll": ["nvFatbinVersion"]}, "nvidia-nvfatbin==13.0.85", *flags)
    assert ran.step("build")["reason"].endswith("win_amd64.whl, with MSVC 14.44.35207")  # by the real host_config.h
    assert (r"\14.44.35207\bin\HostX64\x64" in seen["cl"], "release 13.0" in seen["nvcc"]) == (True, True)
    assert {wine.host(seen[name]) for name in ("CUDA_PATH", "CUDA_PATH_V13_0", "CUDATOOLKIT_ROOT")} == {windows_toolkit}
    assert [seen[name] for name in ("CMAKE_GENERATOR", "CXX", "DISTUTILS_USE_SDK", "CUDAARCHS")] == [
        "Ninja",
        "cl",
        "1",
        "80-real;90",
    ]
    assert [ran.step(name)["status"] for name in ("patch", "check", "smoke", "prediction")] == ["passed"] * 4
    assert [(one["name"], one["package"]) for one in ran.wheel["libraries"]] == [
        ("nvfatbin_130_0.dll", "nvidia-nvfatbin")
    ]
    assert ran.path.parent == Path("wheelhouse").resolve()


@pytest.mark.slow
def test_ship_wraps_under_wine_and_reaches_real_cublas(ship):
    flags = ("--components", "cublas", "--no-lowest", "--no-old-cuda")
    ran, _ = ship({"cublas64_13.dll": ["cublasGetProperty"]}, "nvidia-cublas>=13,<14", *flags)
    assert (ran.step("wrap")["status"], b"cuwheel_" in member(ran.path, "demo/_core.pyd")) == ("passed", True)
    assert {one["name"]: one["package"] for one in ran.wheel["libraries"]}["cublas64_13.dll"] == "nvidia-cublas"
