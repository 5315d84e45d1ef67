"""Test installing CUDA toolkits for Windows, from small fake packages in the layout of each source.

The sources are `redist` (NVIDIA's download server), `conda` and `local` (here a folder of wheels). Each must give the
tree that NVIDIA's installer makes. If a DLL comes without an import library (a .lib file), cuwheel generates one.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
- `installed_root` asserts that a run succeeded, and returns the folder of the installed toolkit.
- `serve` starts a local HTTP server with a handler class, and returns its `HOST:PORT`.
- `mirrors` writes folders in the layout of NVIDIA's server or of a conda channel. `dlls.import_library` has LLVM write
  a .lib file.
"""

import json
import os
import sys

import pytest

from cuwheel.binary import implib
from tests.support import dlls, mirrors
from tests.support.kit import REPO_ROOT, run_checked
from tests.support.small_toolkits import installed_root, list_toolkit_files

DEEP_HEADER = "thrust/" + "a_folder_with_a_long_name/" * 5 + "header.h"  # makes a path exceed Windows' limit
MSBUILD_PROPS = "visual_studio_integration/MSBuildExtensions/CUDA 13.0.props"
# The files that every source must give, where NVIDIA's installer puts them.
INSTALLERS_TREE = {
    "bin/nvcc.exe",
    "bin/nvcc.profile",
    "bin/x64/cublas64_13.dll",
    "include/cuda_runtime.h",
    f"include/{DEEP_HEADER}",
    "lib/cmake/thrust/thrust-config.cmake",
    "lib/x64/cudart.lib",
    "lib/x64/cublas.lib",
}
NVCC_PROFILE = 'INCLUDES += "-I$(TOP)/include/cccl"'
# conda-forge's profile names conda's own folder of headers. cuwheel must rewrite it to NVCC_PROFILE.
CONDAS_NVCC_PROFILE = 'INCLUDES += "-I$(TOP)/include/targets/$(_WIN_PLATFORM_)/cccl"'
NVIDIAS_IMPORT_LIBRARY = b"NVIDIA's own"  # content that tells a shipped .lib file from a generated file
# Windows refuses a plain path of 260 characters, or of 248 for a folder, and Wine does not. This script runs cuwheel,
# and exits if cuwheel uses such a path.
CUWHEEL_REFUSING_LONG_PATHS = r"""
import os, sys

def refuse_long_paths(event, arguments):
    if event != "open" and not event.startswith(("os.", "shutil.")):
        return
    for argument in arguments[:2]:
        if isinstance(argument, str | os.PathLike):
            path = os.fspath(argument)
            if len(path) >= 248 and path[:4] != "\\\\?\\":
                print("too long:", event, path, flush=True)
                os._exit(99)

if sys.platform == "win32":
    sys.addaudithook(refuse_long_paths)
from cuwheel.cli import main
sys.exit(main(sys.argv[1:]))
"""


def make_redist_mirror(folder):
    """Make a mirror with a toolkit in the layout of NVIDIA's archives."""
    members_by_package = {
        "cuda_nvcc": {"bin/nvcc.exe": "", "bin/nvcc.profile": NVCC_PROFILE},
        "cuda_cudart": {"include/cuda_runtime.h": "", "lib/x64/cudart.lib": ""},
        "cuda_cccl": {f"include/{DEEP_HEADER}": "", "lib/cmake/thrust/thrust-config.cmake": ""},
        "libcublas": {"bin/x64/cublas64_13.dll": "", "lib/x64/cublas.lib": NVIDIAS_IMPORT_LIBRARY},
        "visual_studio_integration": {MSBUILD_PROPS: ""},
    }
    # As on NVIDIA's server, a package's version (13.0.1) differs from that of the CUDA release that lists it (13.0.2).
    packages = {name: ("13.0.1", members) for name, members in members_by_package.items()}
    return mirrors.publish(folder, "13.0.2", packages, "windows-x86_64")


def make_conda_channel(folder):
    """Make a channel with a toolkit in the layout of conda-forge's recipes."""
    nvcc = {"Library/bin/nvcc.exe": "", "Library/bin/nvcc.profile": CONDAS_NVCC_PROFILE}
    cccl = {f"Library/include/targets/x64/{DEEP_HEADER}": "", "Library/lib/x64/cmake/thrust/thrust-config.cmake": ""}
    packages = {
        # Each package has its files, and the names of the packages that it depends on.
        "cuda-nvcc-impl": ({}, ["cuda-nvcc-dev_win-64"]),
        "cuda-nvcc-dev_win-64": (nvcc, []),
        "cuda-cudart-dev": ({"Library/include/cuda_runtime.h": "", "Library/lib/cudart.lib": ""}, []),
        "cuda-cudart-static": ({}, []),
        "cuda-cccl_win-64": (cccl, []),
        "libcublas": ({"Library/bin/x64/cublas64_13.dll": ""}, []),
        "libcublas-dev": ({"Library/lib/cublas.lib": NVIDIAS_IMPORT_LIBRARY}, ["libcublas"]),
    }
    return mirrors.make_conda_channel(folder, "win-64", "13.0.1", packages)


def make_wheels(folder):
    """Make a folder with a toolkit in the layout of NVIDIA's wheels, in which cuBLAS has no import library."""
    # `hidden` is exported only by the ordinal 9, with no name, so the generated import library must leave it out.
    cublas = dlls.compile_dll("cublas64_13.dll", defines=["cublasCreate_v2", "hidden @9 NONAME"])
    members_by_package = {
        "nvidia-cuda-nvcc": {"bin/nvcc.exe": "", "bin/nvcc.profile": NVCC_PROFILE},
        "nvidia-cuda-runtime": {"include/cuda_runtime.h": "", "lib/x64/cudart.lib": ""},
        "nvidia-cuda-cccl": {f"include/{DEEP_HEADER}": "", "lib/cmake/thrust/thrust-config.cmake": ""},
        "nvidia-cublas": {"bin/x86_64/cublas64_13.dll": cublas},
    }
    for name, members in members_by_package.items():
        files = {f"nvidia/cu13/{member}": content for member, content in members.items()}
        dlls.wheel(folder, name, "13.0.1", files)
    return folder


@pytest.fixture
def install(cuwheel, tmp_path):
    """Return a function that installs CUDA 13.0 for Windows into the cache `c`, and returns the toolkit's folder."""

    def run(*flags):
        ran = cuwheel("toolkit", "install", "13.0", "--platform", "win_amd64", "--cache-dir", tmp_path / "c", *flags)
        return installed_root(ran)

    return run


@pytest.mark.portable  # runs on Windows as well as on Linux
@pytest.mark.parametrize("source", ["redist", "conda", "local"])
def test_each_source_gives_the_installers_tree(install, serve, tmp_path, source):
    expected_import_library = NVIDIAS_IMPORT_LIBRARY
    if source == "redist":
        address = serve(mirrors.make_handler(make_redist_mirror(tmp_path), requests=[]))
        flags = ("--mirror", f"http://{address}")
    elif source == "conda":
        flags = ("--conda-channel", make_conda_channel(tmp_path / "channel"))
    else:
        flags = ("--local", make_wheels(tmp_path / "wheels"))
        expected_import_library = implib.library("cublas64_13.dll", ["cublasCreate_v2"], "x86_64")

    root = install("--source", source, "--components", "cublas", *flags)

    assert list_toolkit_files(root) == INSTALLERS_TREE
    assert (root / "bin/nvcc.profile").read_text() == NVCC_PROFILE
    assert (root / "lib/x64/cublas.lib").read_bytes() == expected_import_library


def test_the_msbuild_files_join_a_compiler_from_another_source(install, tmp_path):
    mirror = make_redist_mirror(tmp_path / "mirror")
    flags = ("--source", "local,redist", "--local", make_wheels(tmp_path / "wheels"), "--mirror", mirror.as_uri())

    root = install(*flags, "--components", "visual_studio_integration")

    assert f"extras/{MSBUILD_PROPS}" in list_toolkit_files(root)


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_toolkit_cached_by_an_older_cuwheel_is_installed_again(install, tmp_path):
    flags = ("--source", "redist", "--mirror", make_redist_mirror(tmp_path / "mirror"))
    # A toolkit's folder is named VERSION-ID. A made-up id tells this folder from that of a new installation.
    old_root = install(*flags).rename(tmp_path / "c/toolkits/windows-x86_64/13.0.2-00000000")
    assert install(*flags) == old_root  # it is reused while its record is current

    record_path = old_root / "cuwheel-toolkit.json"
    record = json.loads(record_path.read_text())
    # `layout` is the version of the toolkit's layout. A cuwheel that generated no import libraries did not record it.
    del record["layout"]
    record_path.write_text(json.dumps(record))

    assert install(*flags) != old_root


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_install_and_prune_work_with_paths_past_the_windows_limit(tmp_path):
    cache = tmp_path / ("x" * (150 - len(str(tmp_path))))  # a path of about 150 characters
    assert len(str(cache / "toolkits" / DEEP_HEADER)) > 260
    mirror = make_redist_mirror(tmp_path / "m")

    def run_toolkit_strictly(*arguments):
        command = [sys.executable, "-c", CUWHEEL_REFUSING_LONG_PATHS, "toolkit", *arguments, "--cache-dir", cache]
        run_checked(*command, env=os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")})

    run_toolkit_strictly("install", "13.0", "--source", "redist", "--mirror", mirror, "--platform", "win_amd64")
    run_toolkit_strictly("prune", "--max-size", "0")

    assert list(cache.rglob("*.h")) == []


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
# An archive's member header holds a name of up to 15 characters. These DLL names are shorter, equal and longer.
@pytest.mark.parametrize("name", ["a.dll", "cublas64_13.dll", "cublasLt64_13.dll", "cudnn_ops64_10.dll"])
def test_an_import_library_has_the_bytes_that_llvm_writes(name, machine):
    functions = ("zed", "abc", "a_function_with_a_long_name")  # unsorted, and of several lengths

    assert implib.library(name, functions, machine) == dlls.import_library(name, functions, machine)
