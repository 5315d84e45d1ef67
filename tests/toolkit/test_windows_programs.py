"""Test a real CUDA toolkit for Windows under Wine, and the output of `cuwheel toolkit env` in cmd and PowerShell.

From the shared fixtures and helpers:
- `wine.python` runs code in a Windows Python under Wine, and `wine.path` gives a file's Windows path.
- `PRINT_LOADED_DLLS` is Python code that prints the path of each loaded DLL.
- `windows_toolkit` is the folder of CUDA 13.0 with the library nvfatbin, which cuwheel installed from PyPI under Wine.
- `wine.host` turns a Windows path into the host's path. `wine.provide("test")` installs the test tools, such as CMake.
- `wine.run` runs a Windows program, with its keywords as environment variables. `wine.cuwheel` runs cuwheel there.
- `dlls.compile_dll` builds a DLL from C code. `conda_program` installs a conda package, and returns one of its
  programs.
"""

import os
import re

import pytest

from cuwheel.render import shell
from tests.support import dlls
from tests.support.kit import run_checked
from tests.support.small_toolkits import list_toolkit_files
from tests.support.tools import conda_program
from tests.support.wine import PRINT_LOADED_DLLS

# PTX is NVIDIA's intermediate code, which ptxas compiles.
EMPTY_KERNEL_PTX = ".version 9.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n"
# There is no C++ compiler to build with, so this project stops with an error that lists the libraries it found.
CMAKE_LISTS = r"""cmake_minimum_required(VERSION 3.30)
project(p NONE)
set(CMAKE_SIZEOF_VOID_P 8)
find_package(CUDAToolkit REQUIRED)
message(FATAL_ERROR "found ${CUDAToolkit_VERSION}\n ${CUDA_nvfatbin_LIBRARY}\n ${CUDA_cudart_static_LIBRARY}")
"""
NVFATBIN_USER = """
int nvFatbinVersion(int *, int *);
__declspec(dllexport) int major(void) { int v[2]; nvFatbinVersion(v, v + 1); return v[0]; }
"""


def test_nvcc_and_ptxas_run_from_a_toolkit_that_was_installed_under_wine(wine, windows_toolkit, tmp_path):
    (tmp_path / "k.ptx").write_text(EMPTY_KERNEL_PTX)

    nvcc_version = wine.run(windows_toolkit / "bin/nvcc.exe", "--version").stdout
    wine.run(windows_toolkit / "bin/ptxas.exe", "-arch=sm_90", "k.ptx", "-o", "k.cubin")

    assert "release 13.0, V13.0." in nvcc_version
    assert (tmp_path / "k.cubin").read_bytes().startswith(b"\x7fELF")  # compiled GPU code is an ELF file on Windows too


def test_cmake_finds_a_generated_import_library_and_it_leads_to_the_real_dll(wine, windows_toolkit, tmp_path):
    wine.provide("test")
    cmake = min(wine.cache.glob("environments/*/locks/test/cmake/data/bin/cmake.exe"))
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_LISTS)
    flags = ("-GNinja", f"-DCMAKE_MAKE_PROGRAM={wine.path(cmake)}", "-Bbuild")

    cmake_output = wine.run(cmake, *flags, CUDAToolkit_ROOT=windows_toolkit).stderr

    found_libraries = [wine.host(path) for path in re.findall(r"Z:/.*\.lib", cmake_output)]
    import_library = windows_toolkit / "lib/x64/nvfatbin.lib"
    assert found_libraries == [import_library, windows_toolkit / "lib/x64/cudart_static.lib"], cmake_output

    (tmp_path / "user.dll").write_bytes(dlls.compile_dll("user.dll", code=NVFATBIN_USER, flags=[str(import_library)]))
    dll_folder = windows_toolkit / "bin/x64"
    program = f"import ctypes, os; os.add_dll_directory({wine.path(dll_folder)!r})\n"
    program += "print(ctypes.CDLL('./user.dll').major())"

    major, *loaded_modules = wine.python(program + PRINT_LOADED_DLLS).stdout.splitlines()

    assert major == "13"
    assert dll_folder / "nvfatbin_130_0.dll" in map(wine.host, loaded_modules)


@pytest.mark.slow
def test_an_installed_toolkit_is_a_local_source(wine, windows_toolkit, tmp_path):
    flags = ("--source", "local", "--local", windows_toolkit, "--cache-dir", tmp_path / "cache")

    ran = wine.cuwheel("toolkit", "install", "13.0", *flags)

    assert ran.code == 0, ran.err
    compiler_files = {name for name in list_toolkit_files(windows_toolkit) if "nvfatbin" not in name.lower()}
    assert list_toolkit_files(wine.host(ran.json["toolkit"]["root"])) == compiler_files


def test_variables_reach_cmd_as_they_are(wine, tmp_path):
    value = "C:\\100%PATH% & (more) ^ !x!"  # has the characters that are special to cmd
    (tmp_path / "env.bat").write_text(shell.render({"NAME": value}, "cmd") + "@set NAME\n", newline="\r\n")

    output = wine.run("cmd", "/q", "/c", "env.bat").stdout

    assert output.splitlines()[-1] == f"NAME={value}"


@pytest.mark.slow
def test_variables_reach_powershell_as_they_are_in_any_code_page():
    # PowerShell takes the curly quote \u2019 for a quote too. The other characters are outside ASCII or special.
    value = "\xe9it's \u2019 $(x) \u4e16\U0001f600"
    env = os.environ | {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}

    script = shell.render({"NAME": value}, "powershell")
    output = run_checked(conda_program("powershell", "pwsh"), "-NoProfile", "-c", f"{script}$env:NAME", env=env)

    assert script.isascii()
    assert output == f"{value}\n"
