"""Published Windows wheels, checked here and run under Wine. The first run downloads about 4 GB."""

import pytest

from tests.support import dlls
from tests.support.dll_samples import Tried

pytestmark = pytest.mark.slow
WINDOWS = ("--platform", "win_amd64", "--python-version", "3.11", "--no-lowest")
COMPILE = """
import ctypes, demo
nvrtc, program = ctypes.CDLL("{0}"), ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {{}}", b"k.cu", 0, None, None)
print(nvrtc.nvrtcCompileProgram(program, 0, None))
"""
DESCRIBE = "import ctypes, demo; print(ctypes.CDLL('{0}').cudnnCreateTensorDescriptor(ctypes.byref(ctypes.c_void_p())))"


def errors(ran):
    assert ran.code in (0, 1), ran.err
    return [found for found in ran.found if found.startswith("error")]


def test_astra_2_5_0_reaches_both_dlls(cuwheel, wine, tmp_path):
    ran = cuwheel("check", "astra-toolbox==2.5.0", *WINDOWS)
    (library,) = next(node["needs"] for node in ran.wheel["tree"] if node["needs"])
    assert (ran.code, ran.found, {node["name"]: node["how"] for node in library["needs"]}) == (
        0,
        ["warning[missing-library]"],
        dict.fromkeys(("cudart64_12.dll", "cufft64_11.dll"), "add_dll_directory"),
    )
    assert ran.findings("missing-library")[0]["library"] == "MSVCP140.dll"
    site = dlls.installed(
        tmp_path / "site",
        "--no-deps",
        "astra-toolbox==2.5.0",
        *(f"{name}=={version}" for name, version in ran.wheel["dependencies"].items() if name.startswith("nvidia")),
    )
    # Its import goes on to NumPy, which is not installed. The DLLs are loaded before that.
    code = f"sys.path.append({wine.path(site)!r})\ntry: import astra\nexcept ImportError: pass"
    origins = Tried(wine, tmp_path, code=code).origins("cufft64_11.dll")
    assert [origin.partition("/site/")[2] for origin in origins] == ["nvidia/cufft/bin"]


def test_bitsandbytes_finds_no_cublas_in_the_torch_of_the_index(cuwheel):
    """That torch is for the CPU on Windows."""
    ran = cuwheel("check", "bitsandbytes==0.50.2", *WINDOWS)
    lacking = {one["library"] for one in ran.findings("missing-library") if one["severity"] == "error"}
    assert (errors(ran), lacking) == (["error[missing-library]"], {"cublas64_13.dll", "cublasLt64_13.dll"})
    assert "sm_90" in next(one["sass"] for one in ran.wheel["binaries"] if "cuda128" in one["path"])


@pytest.mark.parametrize("requirement", ["torch==2.14.1", "cupy-cuda12x[ctk]==14.3.0"])
def test_healthy_wheels(cuwheel, requirement):
    assert errors(cuwheel("check", requirement, *WINDOWS)) == []


@pytest.mark.parametrize(
    ("requirement", "name", "function", "code"),
    [
        ("nvidia-cuda-nvrtc-cu12==12.9.86", "nvrtc64_120_0.dll", "nvrtcVersion", COMPILE),
        ("nvidia-cuda-nvrtc==13.5.79", "nvrtc64_130_0.dll", "nvrtcVersion", COMPILE),
        ("nvidia-cudnn-cu12==9.29.0.40", "cudnn64_9.dll", "cudnnGetVersion", DESCRIBE),
    ],
    ids=("nvrtc 12", "nvrtc 13", "cudnn"),
)
def test_nvidias_libraries_need_their_parts_loaded(cuwheel, wine, tmp_path, requirement, name, function, code):
    init = "import glob, os, sys\nfor site in sys.path:\n"
    init += "    for path in glob.glob(site + '/nvidia/**/*.dll', recursive=True):\n"
    init += "        os.add_dll_directory(os.path.dirname(path))\nfrom . import _core\n"
    path = dlls.package(tmp_path, dlls.extension({name: [function]}), [requirement], init)
    code = f"sys.path.append({wine.path(dlls.installed(tmp_path / 'real', requirement))!r})\n{code.format(name)}"
    assert errors(cuwheel("check", path, *WINDOWS)) == ["error[missing-sublibrary]"]
    ran = cuwheel("patch", path, "-o", "out", *WINDOWS[:-1])
    printed = [Tried(wine, tmp_path, one, code=code).printed for one in (path, ran.path)]
    assert (errors(ran), printed[0] != "0", printed[1]) == ([], True, "0")
