"""Test `cuwheel check` on published Windows wheels, and confirm its verdicts under Wine.

The first run downloads about 4 GB. A "sublibrary" is a DLL that one of NVIDIA's libraries opens by name at run time.
`cuwheel patch` writes a copy of a wheel with its faults fixed.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
- A run has an exit `code` and a `json` report. `wheel` is the report's first wheel, and `path` is that wheel's file.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `dlls.compile_pyd` builds an extension module, and `dlls.write_windows_wheel` puts it into the Windows wheel `demo`.
- `WineRun` installs wheels under Wine, and by default imports `demo` and calls its extension module. It tells the
  first line that it `printed`, and the `origins` (folders) of a loaded DLL.
- `dlls.installed` installs real Windows wheels into a folder.
- `wine` runs a Windows Python under Wine.
"""

import pytest

from tests.support import dlls
from tests.support.dll_samples import WineRun

pytestmark = pytest.mark.slow
FOR_WINDOWS = ("--platform", "win_amd64", "--python-version", "3.11")

ADD_EVERY_NVIDIA_FOLDER = """
import glob, os, sys
for site in sys.path:
    for path in glob.glob(site + '/nvidia/**/*.dll', recursive=True):
        os.add_dll_directory(os.path.dirname(path))
from . import _core
"""
# Each of these scripts makes a library open the further DLLs that it needs, and prints a status: 0 for success.
COMPILE_WITH_NVRTC = """
import ctypes, demo
nvrtc = ctypes.CDLL("{dll}")
program = ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {{}}", b"k.cu", 0, None, None)
print(nvrtc.nvrtcCompileProgram(program, 0, None))
"""
CREATE_CUDNN_DESCRIPTOR = """
import ctypes, demo
print(ctypes.CDLL("{dll}").cudnnCreateTensorDescriptor(ctypes.byref(ctypes.c_void_p())))
"""


@pytest.fixture
def check(cuwheel):
    """Return a function that checks a wheel for Windows, without trying older releases of NVIDIA's packages."""
    return lambda wheel: cuwheel("check", wheel, *FOR_WINDOWS, "--no-lowest")


def errors_of(ran):
    """Return a command's errors as `error[rule]`, and assert that it reached a verdict: exit code 0 or 1."""
    assert ran.code in (0, 1), ran.err
    return [found for found in ran.found if found.startswith("error")]


def test_astra_2_5_0_reaches_both_dlls(check, wine, tmp_path):
    ran = check("astra-toolbox==2.5.0")

    assert ran.code == 0
    assert ran.found == ["warning[missing-library]"]
    assert ran.findings("missing-library")[0]["library"] == "MSVCP140.dll"
    # Each node of `tree` is a binary. `needs` has the nodes of the DLLs that it links, and `how` says how it was found.
    (astra_dll,) = next(node["needs"] for node in ran.wheel["tree"] if node["needs"])
    how_found = {node["name"]: node["how"] for node in astra_dll["needs"]}
    assert how_found == {"cudart64_12.dll": "add_dll_directory", "cufft64_11.dll": "add_dll_directory"}

    dependencies = ran.wheel["dependencies"]
    nvidia_pins = [f"{name}=={version}" for name, version in dependencies.items() if name.startswith("nvidia")]
    site = dlls.installed(tmp_path / "site", "--no-deps", "astra-toolbox==2.5.0", *nvidia_pins)
    # Its import goes on to NumPy, which is not installed. The DLLs are loaded before that.
    code = f"sys.path.append({wine.path(site)!r})\ntry: import astra\nexcept ImportError: pass"
    origins = WineRun(wine, tmp_path, code=code).origins("cufft64_11.dll")

    assert [origin.partition("/site/")[2] for origin in origins] == ["nvidia/cufft/bin"]


def test_bitsandbytes_finds_no_cublas_in_the_torch_of_the_index(check):
    """On Windows, the torch of the package index is for the CPU."""
    ran = check("bitsandbytes==0.50.2")

    assert errors_of(ran) == ["error[missing-library]"]
    missing = {finding["library"] for finding in ran.findings("missing-library") if finding["severity"] == "error"}
    assert missing == {"cublas64_13.dll", "cublasLt64_13.dll"}
    for_cuda_12_8 = next(binary for binary in ran.wheel["binaries"] if "cuda128" in binary["path"])
    assert "sm_90" in for_cuda_12_8["sass"]  # the architectures that it has machine code for


@pytest.mark.parametrize("requirement", ["torch==2.14.1", "cupy-cuda12x[ctk]==14.3.0"])
def test_healthy_wheels_have_no_errors(check, requirement):
    assert errors_of(check(requirement)) == []


@pytest.mark.parametrize(
    ("requirement", "dll", "function", "use_library"),
    [
        ("nvidia-cuda-nvrtc-cu12==12.9.86", "nvrtc64_120_0.dll", "nvrtcVersion", COMPILE_WITH_NVRTC),
        ("nvidia-cuda-nvrtc==13.5.79", "nvrtc64_130_0.dll", "nvrtcVersion", COMPILE_WITH_NVRTC),
        ("nvidia-cudnn-cu12==9.29.0.40", "cudnn64_9.dll", "cudnnGetVersion", CREATE_CUDNN_DESCRIPTOR),
    ],
    ids=("nvrtc 12", "nvrtc 13", "cudnn"),
)
def test_the_dlls_that_nvrtc_and_cudnn_open_must_be_preloaded_and_patch_does_it(
    check, cuwheel, wine, tmp_path, requirement, dll, function, use_library
):
    path = dlls.write_windows_wheel(
        tmp_path, dlls.compile_pyd({dll: [function]}), [requirement], init=ADD_EVERY_NVIDIA_FOLDER
    )
    real_site = dlls.installed(tmp_path / "real", requirement)
    code = f"sys.path.append({wine.path(real_site)!r})\n{use_library.format(dll=dll)}"

    assert errors_of(check(path)) == ["error[missing-sublibrary]"]
    assert WineRun(wine, tmp_path, path, code=code).printed != "0"

    patched = cuwheel("patch", path, "-o", "out", *FOR_WINDOWS)

    assert errors_of(patched) == []
    assert WineRun(wine, tmp_path, patched.path, code=code).printed == "0"
