"""Test what actions/setup-cuda installs and says for the inputs of Jimver/cuda-toolkit, on Linux and on Windows.

The toolkits are small fakes. A component, or sub-package, is a part of the toolkit that can be installed by itself. The
integration is the component with the files by which MSBuild compiles CUDA.

From the shared fixtures and helpers:
- `mirrors` writes folders in the layout of NVIDIA's server or of a conda channel.
- `wine` runs Windows programs. `studios` is a stand-in for Visual Studio.
- `wine.path` gives a file's Windows path, and `wine.host` does the reverse.
- The launcher makes the environment that cuwheel runs in, and `wine.provide` installs files of scripts/locks for it.
"""

import json
import re
from pathlib import Path

import pytest

from cuwheel.github.actions import run_action
from tests.support import mirrors, studios
from tests.support.kit import REPO_ROOT

CUBLAS = {"include/cublas_v2.h": "", "lib/libcublas.so.12": ""}
MSBUILD_FILES = ("CUDA 13.0.props", "CUDA 13.0.targets", "CUDA 13.0.xml", "Nvda.Build.CudaTasks.v13.0.dll")
# No compiler can be run, so this stops once CMake has chosen the CUDA that it would compile with.
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.30)
project(p NONE)
message(FATAL_ERROR "${CMAKE_GENERATOR} has CUDA '${CMAKE_VS_PLATFORM_TOOLSET_CUDA}'")
"""
NOT_FOUND = "CMake's Visual Studio generator will not find this CUDA"
# Runs the action in the environment that tests share, and with a cache of toolkits of its own.
RUN_ACTION = """
import os, subprocess, sys
scripts, cache = sys.argv[1:]
sys.path.insert(0, scripts)
import launcher
python = launcher.ensure_environment([])
variables = os.environ | {"CUWHEEL_CACHE_DIR": cache, "PYTHONPATH": scripts}
sys.exit(subprocess.call([python, "-m", "cuwheel.github", "setup-cuda"], env=variables))
"""


def list_annotations(log):
    """Return each annotation's message, by its level and title."""
    return dict(re.findall(r"^::(\w+ title=.*?)::(.*)", log, re.MULTILINE))


@pytest.fixture
def setup_cuda(tmp_path, monkeypatch, capfd):
    """Return a function that runs the action, and returns the toolkit's files and the annotations.

    The source is a conda channel, which has cuBLAS, its static library in a package of its own, and cuFFT.
    """
    packages = {
        "cuda-nvcc-impl": ({"bin/nvcc": ""}, []),
        "cuda-cudart-dev": ({"include/cuda_runtime.h": ""}, []),
        "cuda-cudart-static": ({}, []),
        "cuda-cccl_linux-64": ({}, []),
        "libcublas-dev": (CUBLAS, []),
        "libcublas-static": ({"lib/libcublas_static.a": ""}, []),
        "libcufft-dev": ({"include/cufft.h": ""}, []),
    }
    channel = mirrors.make_conda_channel(tmp_path / "channel", "linux-64", "12.6.3", packages)
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"):
        monkeypatch.setenv(name, str(tmp_path / name))

    def run(**inputs):
        inputs |= {"cuda": "12.6", "source": "conda", "conda-channel": str(channel), "platform": "linux_x86_64"}
        monkeypatch.setenv("CUWHEEL_ACTION_INPUTS", json.dumps(inputs))
        code = run_action("setup-cuda")
        annotations = list_annotations(capfd.readouterr().out)
        if code:
            return set(), annotations
        root = Path(re.findall(r"CUDA_PATH<<\w+\n(.*)", (tmp_path / "GITHUB_OUTPUT").read_text())[-1])
        return {path.name for path in root.rglob("*")}, annotations

    return run


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_the_driver_is_ignored_with_a_notice_and_does_not_stand_for_the_whole_toolkit(setup_cuda):
    files, annotations = setup_cuda(sub_packages='["Display.Driver", "visual_studio_integration"]')

    assert "nvcc" in files
    assert "cublas_v2.h" not in files
    driver, integration = annotations.pop("notice title=some sub-packages are ignored").split("%0A")
    assert driver.startswith("Display.Driver: no driver is installed")
    assert integration == "visual_studio_integration: it is for Windows only."
    assert annotations == {}


@pytest.mark.quick
def test_a_refused_package_is_one_error(setup_cuda):
    _, annotations = setup_cuda(sub_packages='["nvcc", "cross-sbsa"]')

    assert list(annotations) == ["error title=cuwheel"]
    assert "cross-compiling" in annotations["error title=cuwheel"]


@pytest.mark.quick
@pytest.mark.parametrize(
    "inputs",
    [{}, {"sub_packages": '["libraries-dev"]'}, {"sub_packages": "[]", "non_cuda_sub_packages": '["libcublas"]'}],
)
def test_static_libraries_that_nvidias_installer_gives_are_said_to_be_missing(setup_cuda, inputs):
    files, annotations = setup_cuda(**inputs)

    assert {"cublas_v2.h", "cufft.h"} <= files
    assert "libcublas_static.a" not in files
    notice = annotations["notice title=static libraries are left out"]
    assert "of cublas, cufft; to link them, add a component such as cublas-static, or libraries-static" in notice


@pytest.mark.quick
def test_a_toolkit_without_static_libraries_is_not_taken_from_the_cache_when_they_are_asked_for(setup_cuda):
    without, annotations = setup_cuda(components="libraries")
    with_static, _ = setup_cuda(components="libraries-static")

    assert annotations == {}
    assert with_static - without == {"libcublas_static.a"}


class WindowsRunner:
    """A machine under Wine with Visual Studio. Of its two sources, conda comes first and lacks the integration."""

    def __init__(self, wine, folder):
        self.wine = wine
        self.folder = folder
        self.installer = studios.install(folder, wine.path)
        # Visual Studio's folder BuildCustomizations, into which the integration's files go.
        self.customizations = studios.add_ide(self.installer, wine.path)
        conda_packages = {
            "cuda-nvcc-impl": ({"Library/bin/nvcc.exe": ""}, []),
            "cuda-cudart-dev": ({"Library/include/cuda_runtime.h": ""}, []),
            "cuda-cudart-static": ({}, []),
            "cuda-cccl_win-64": ({}, []),
        }
        mirrors.make_conda_channel(folder / "channel", "win-64", "13.0.1", conda_packages)
        integration = {f"visual_studio_integration/MSBuildExtensions/{name}": name for name in MSBUILD_FILES}
        archives = {
            "cuda_nvcc": ("13.0.1", {"bin/nvcc.exe": ""}),
            "cuda_cudart": ("13.0.1", {"include/cuda_runtime.h": ""}),
            "cuda_cccl": ("13.0.1", {}),
            "visual_studio_integration": ("13.0.1", integration),
        }
        mirrors.publish(folder / "mirror", "13.0.2", archives, "windows-x86_64")
        wine.provide("core", "py-rattler", "test")

    def setup_cuda(self, kind="github-hosted", **inputs):
        """Run the action on a runner of this kind, and return its annotations."""
        inputs |= {"cuda": "13.0", "no-index": "true", "conda-channel": self.wine.path(self.folder / "channel")}
        done = self.wine.run(
            *(self.wine.interpreter, "-I", "-c", RUN_ACTION, REPO_ROOT / "scripts", self.folder / "cache"),
            CUWHEEL_ACTION_INPUTS=json.dumps(inputs),
            CUWHEEL_MIRROR=self.folder / "mirror",
            GITHUB_ENV=self.folder / "env",
            RUNNER_ENVIRONMENT=kind,
            WINEPATH=self.installer,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return list_annotations(done.stdout)

    def cmake(self, build_folder):
        """Run the real CMake with no generator, toolset or variable of CUDA's, and return its errors."""
        cmake = min(self.wine.cache.glob("environments/*/locks/test/cmake/data/bin/cmake.exe"))
        (self.folder / "CMakeLists.txt").write_text(CMAKE_LISTS)
        return self.wine.run(cmake, "-B", build_folder, cwd=self.folder, WINEPATH=self.installer).stderr


def test_a_plain_cmake_finds_the_toolkit_with_its_visual_studio_generator(wine, tmp_path):
    runner = WindowsRunner(wine, tmp_path)
    assert "Visual Studio 17 2022 has CUDA ''" in runner.cmake("before")

    annotations = runner.setup_cuda()

    assert annotations == {}
    assert "Visual Studio 17 2022 has CUDA '13.0'" in runner.cmake("after")
    assert {path.name: path.read_text() for path in runner.customizations.iterdir()} == {n: n for n in MSBUILD_FILES}
    toolkit = re.search(r"CUDA_PATH_V13_0<<\w+\n(.*)", (tmp_path / "env").read_text())[1]  # which those files read
    assert (wine.host(toolkit) / "bin/nvcc.exe").is_file()


@pytest.mark.slow
def test_a_self_hosted_runners_visual_studio_is_changed_only_when_asked_and_loses_nothing(wine, tmp_path):
    runner = WindowsRunner(wine, tmp_path)

    annotations = runner.setup_cuda("self-hosted")

    assert "only if you name visual-studio-integration" in annotations[f"notice title={NOT_FOUND}"]
    assert list(runner.customizations.iterdir()) == []

    for name in ("CUDA 13.0.xml", "CUDA 13.2.props"):
        (runner.customizations / name).write_text("the machine's own")
    annotations = runner.setup_cuda("self-hosted", sub_packages='["nvcc", "visual_studio_integration"]')

    assert "also has CUDA 13.2" in annotations[f"warning title={NOT_FOUND}"]
    assert "has CUDA '13.2'" in runner.cmake("build")
    assert (runner.customizations / "CUDA 13.0.props").is_file()
    assert (runner.customizations / "CUDA 13.0.xml").read_text() == "the machine's own"


@pytest.mark.slow
def test_the_whole_toolkit_comes_without_the_integration_if_no_source_has_it(wine, tmp_path):
    runner = WindowsRunner(wine, tmp_path)
    (tmp_path / "mirror/redistrib_13.0.2.json").unlink()

    annotations = runner.setup_cuda()

    assert annotations[f"warning title={NOT_FOUND}"].endswith("Give CMake -G Ninja.")
