"""Toolkits for Windows: small ones in each source's layout, and PyPI's real one under Wine."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from cuwheel.binary import implib
from cuwheel.render import shell
from tests.support import dlls, mirrors
from tests.support.kit import ROOT, sh
from tests.support.tools import conda_program
from tests.support.wine import MODULES

DEEP = "thrust/" + "a_folder_with_a_long_name/" * 5 + "header.h"
PROPS = "visual_studio_integration/MSBuildExtensions/CUDA 13.0.props"
TREE = {  # as NVIDIA's installer has it
    "bin/nvcc.exe",
    "bin/nvcc.profile",
    "bin/x64/cublas64_13.dll",
    "include/cuda_runtime.h",
    f"include/{DEEP}",
    "lib/cmake/thrust/thrust-config.cmake",
    "lib/x64/cudart.lib",
    "lib/x64/cublas.lib",
}
PROFILE = 'INCLUDES += "-I$(TOP)/include{}/cccl"'
# Windows refuses a plain path of 260 characters, and Wine does not.
STRICT = r"""
import os, sys
def refuse(event, arguments):
    for path in arguments[:2] if event == "open" or event.startswith(("os.", "shutil.")) else ():
        if isinstance(path, str | os.PathLike) and len(text := os.fspath(path)) >= 248 and text[:4] != "\\\\?\\":
            os._exit(print("too long:", event, text, flush=True) or 99)
sys.platform == "win32" and sys.addaudithook(refuse)
from cuwheel.cli import main
sys.exit(main(sys.argv[1:]))
"""


def cublas():
    return dlls.dll("cublas64_13.dll", defines=["cublasCreate_v2", "hidden @9 NONAME"])


def archives(folder):
    """The layout of NVIDIA's archives."""
    packages = {
        "cuda_nvcc": {"bin/nvcc.exe": "", "bin/nvcc.profile": PROFILE.format("")},
        "cuda_cudart": {"include/cuda_runtime.h": "", "lib/x64/cudart.lib": ""},
        "cuda_cccl": {f"include/{DEEP}": "", "lib/cmake/thrust/thrust-config.cmake": ""},
        "libcublas": {"bin/x64/cublas64_13.dll": "", "lib/x64/cublas.lib": "NVIDIA's own"},
        "visual_studio_integration": {PROPS: ""},
    }
    return mirrors.publish(
        folder, "13.0.2", {name: ("13.0.1", one) for name, one in packages.items()}, "windows-x86_64"
    )


def channel(folder):
    """That of conda-forge's recipes."""
    nvcc = {"Library/bin/nvcc.exe": "", "Library/bin/nvcc.profile": PROFILE.format("/targets/$(_WIN_PLATFORM_)")}
    cccl = {f"Library/include/targets/x64/{DEEP}": "", "Library/lib/x64/cmake/thrust/thrust-config.cmake": ""}
    packages = {
        "cuda-nvcc-impl": ({}, ["cuda-nvcc-dev_win-64"]),
        "cuda-nvcc-dev_win-64": (nvcc, []),
        "cuda-cudart-dev": ({"Library/include/cuda_runtime.h": "", "Library/lib/cudart.lib": ""}, []),
        "cuda-cudart-static": ({}, []),
        "cuda-cccl_win-64": (cccl, []),
        "libcublas": ({"Library/bin/x64/cublas64_13.dll": ""}, []),
        "libcublas-dev": ({"Library/lib/cublas.lib": "NVIDIA's own"}, ["libcublas"]),
    }
    return mirrors.channel(folder, "win-64", "13.0.1", packages)


def wheels(folder):
    """That of NVIDIA's wheels."""
    packages = {
        "nvidia-cuda-nvcc": {"bin/nvcc.exe": "", "bin/nvcc.profile": PROFILE.format("")},
        "nvidia-cuda-runtime": {"include/cuda_runtime.h": "", "lib/x64/cudart.lib": ""},
        "nvidia-cuda-cccl": {f"include/{DEEP}": "", "lib/cmake/thrust/thrust-config.cmake": ""},
        "nvidia-cublas": {"bin/x86_64/cublas64_13.dll": cublas()},
    }
    for name, members in packages.items():
        dlls.wheel(folder, name, "13.0.1", {f"nvidia/cu13/{member}": data for member, data in members.items()})
    return folder


@pytest.fixture
def install(cuwheel, tmp_path):
    def run(*flags):
        ran = cuwheel("toolkit", "install", "13.0", "--platform", "win_amd64", "--cache-dir", tmp_path / "c", *flags)
        assert ran.code == 0, ran.err
        return Path(ran.json["toolkit"]["root"])

    return run


def files_of(root):
    names = {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}
    return {name for name in names if not name.startswith(("licenses/", "cuwheel-"))}


@pytest.mark.portable
@pytest.mark.parametrize("source", ["redist", "conda", "local"])
def test_each_source_gives_the_installers_tree(install, serve, tmp_path, source):
    flags = {
        "redist": lambda: ("--mirror", f"http://{serve(mirrors.handler(archives(tmp_path), []))}"),
        "conda": lambda: ("--conda-channel", channel(tmp_path / "channel")),
        "local": lambda: ("--local", wheels(tmp_path / "wheels")),
    }[source]()
    root = install("--source", source, "--components", "cublas", *flags)
    assert (files_of(root), (root / "bin/nvcc.profile").read_text()) == (TREE, PROFILE.format(""))
    made = implib.library("cublas64_13.dll", ["cublasCreate_v2"], "x86_64")
    assert (root / "lib/x64/cublas.lib").read_bytes() == (made if source == "local" else b"NVIDIA's own")


def test_the_msbuild_files_join_a_compiler_from_another_source(install, tmp_path):
    mirror = archives(tmp_path / "mirror").as_uri()
    flags = ("--local", wheels(tmp_path / "wheels"), "--mirror", mirror, "--source", "local,redist")
    assert f"extras/{PROPS}" in files_of(install(*flags, "--components", "visual_studio_integration"))


def test_a_tree_from_before_import_libraries_is_made_again(install, tmp_path):
    flags = ("--source", "redist", "--mirror", archives(tmp_path / "mirror"))
    old = install(*flags).rename(tmp_path / "c/toolkits/windows-x86_64/13.0.2-00000000")
    assert install(*flags) == old
    record = json.loads((old / "cuwheel-toolkit.json").read_text())
    (old / "cuwheel-toolkit.json").write_text(json.dumps({k: v for k, v in record.items() if k != "layout"}))
    assert install(*flags) != old


@pytest.mark.portable
def test_no_path_is_too_long_to_install_or_to_prune(tmp_path):
    cache = tmp_path / ("x" * (150 - len(str(tmp_path))))
    assert len(str(cache / "toolkits" / DEEP)) > 260
    fetching = (
        "install",
        "13.0",
        "--source",
        "redist",
        "--mirror",
        archives(tmp_path / "m"),
        "--platform",
        "win_amd64",
    )
    for arguments in (fetching, ("prune", "--max-size", "0")):
        command = [sys.executable, "-c", STRICT, "toolkit", *arguments, "--cache-dir", cache]
        sh(*command, env=os.environ | {"PYTHONPATH": str(ROOT / "scripts")})
    assert list(cache.rglob("*.h")) == []


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize("name", ["a.dll", "cublas64_13.dll", "cublasLt64_13.dll", "cudnn_ops64_10.dll"])
def test_an_import_library_has_the_bytes_that_llvm_writes(name, machine):
    functions = ("zed", "abc", "a_function_with_a_long_name")
    assert implib.library(name, functions, machine) == dlls.import_library(name, functions, machine)


def test_nvcc_and_ptxas_run_from_a_toolkit_that_was_installed_under_wine(wine, windows_toolkit, tmp_path):
    assert "release 13.0, V13.0." in wine.run(windows_toolkit / "bin/nvcc.exe", "--version").stdout
    (tmp_path / "k.ptx").write_text(".version 9.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n")
    wine.run(windows_toolkit / "bin/ptxas.exe", "-arch=sm_90", "k.ptx", "-o", "k.cubin")
    assert (tmp_path / "k.cubin").read_bytes()[:4] == b"\x7fELF"


def test_cmake_finds_a_generated_import_library_and_it_leads_to_the_real_dll(wine, windows_toolkit, tmp_path):
    wine.provide("test")
    (cmake,) = sorted(wine.cache.glob("environments/*/locks/test/cmake/data/bin/cmake.exe"))[:1]
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.30)\nproject(p NONE)\nset(CMAKE_SIZEOF_VOID_P 8)\n"
        "find_package(CUDAToolkit REQUIRED)\n"
        'message(FATAL_ERROR "found ${CUDAToolkit_VERSION}\\n ${CUDA_nvfatbin_LIBRARY}\\n'
        ' ${CUDA_cudart_static_LIBRARY}")'
    )
    options = ("-GNinja", f"-DCMAKE_MAKE_PROGRAM={wine.path(cmake)}", "-Bbuild")
    said = wine.run(cmake, *options, CUDAToolkit_ROOT=windows_toolkit).stderr
    libraries = [wine.host(path) for path in re.findall(r"Z:/.*\.lib", said)]
    assert libraries == [windows_toolkit / "lib/x64" / name for name in ("nvfatbin.lib", "cudart_static.lib")], said
    code = "int nvFatbinVersion(int *, int *);\n"
    code += "__declspec(dllexport) int major(void) { int v[2]; nvFatbinVersion(v, v + 1); return v[0]; }"
    (tmp_path / "user.dll").write_bytes(dlls.dll("user.dll", code=code, flags=[str(libraries[0])]))
    load = f"import ctypes, os; os.add_dll_directory({wine.path(windows_toolkit / 'bin/x64')!r})\n"
    answer, *modules = wine.python(load + "print(ctypes.CDLL('./user.dll').major())" + MODULES).stdout.splitlines()
    assert (answer, windows_toolkit / "bin/x64/nvfatbin_130_0.dll" in map(wine.host, modules)) == ("13", True)


@pytest.mark.slow
def test_an_installed_toolkit_is_a_local_source(wine, windows_toolkit, tmp_path):
    flags = ("--source", "local", "--local", windows_toolkit, "--cache-dir", tmp_path / "cache")
    ran = wine.cuwheel("toolkit", "install", "13.0", *flags)
    assert ran.code == 0, ran.err
    taken = files_of(wine.host(ran.json["toolkit"]["root"]))
    assert taken == {name for name in files_of(windows_toolkit) if "nvfatbin" not in name.lower()}


def test_variables_reach_cmd_as_they_are(wine, tmp_path):
    value = "C:\\100%PATH% & (more) ^ !x!"
    (tmp_path / "env.bat").write_text(shell.render({"NAME": value}, "cmd") + "@set NAME\n", newline="\r\n")
    assert wine.run("cmd", "/q", "/c", "env.bat").stdout.splitlines()[-1] == f"NAME={value}"


@pytest.mark.slow
def test_variables_reach_powershell_as_they_are_in_any_code_page():
    value = "\xe9it's \u2019 $(x) \u4e16\U0001f600"
    lines = shell.render({"NAME": value}, "powershell")
    env = os.environ | {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    assert (
        lines.isascii(),
        sh(conda_program("powershell", "pwsh"), "-NoProfile", "-c", f"{lines}$env:NAME", env=env),
    ) == (True, f"{value}\n")
