"""Make the environment variables under which a build finds the chosen toolkit, and no other.

`inherited` is the environment that the build would otherwise have, and `host` its C++ compiler.

"The shim" is nvcc_shim.py, a script that stands in for nvcc and adds the GPU architectures that were asked for. With
`ArchOverrideMode.FORCE`, those replace the architectures that the build itself names.
"""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from cuwheel.build import nvcc_shim, toolkit_view
from cuwheel.build.architectures import Architectures
from cuwheel.build.host_compiler import HostCompiler
from cuwheel.build.nvcc_shim import ArchOverrideMode
from cuwheel.config import project_sources
from cuwheel.host import toolkit_variables
from cuwheel.util import process

_SEARCH_PATHS: tuple[str, ...] = (
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "CMAKE_PREFIX_PATH",
)
if sys.platform == "win32":
    _SEARCH_PATHS += ("INCLUDE", "LIB")
_SIGNS_OF_CUDA = ("libcudart.so*", "cudart.lib", "cuda_runtime.h", "nvcc", "nvcc.exe", "bin/nvcc", "bin/nvcc.exe")
_PATH_FLAG = "--orig_src_path_name"  # tells the tools that nvcc runs which path to record for a source file
_ZIP_EPOCH = "315532800"  # 1980, the earliest date that a zip can hold
_TOOLCHAIN = Path(__file__).with_name("toolchain.cmake")
_JOB_VARIABLES = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS")
# Replaces setuptools' `build` folder. It lies at the same depth, since scripts reach their sources from it by `../..`.
SETUPTOOLS_FOLDER = ".cuwheel-build"


def for_cuda(
    root: Path, project: Path, architectures: Architectures, host: HostCompiler, inherited: Mapping[str, str]
) -> dict[str, str]:
    """Return the environment of a CUDA build. `root` is the toolkit, or a folder of links to it with the shim."""
    env = _without_other_cuda(host, inherited)
    if sys.platform == "win32" and architectures.mode is ArchOverrideMode.FORCE:
        # Put the shim between torch's builder and nvcc.
        command = toolkit_view.shim_command(Path(nvcc_shim.__file__), toolkit_variables.nvcc_path(root), architectures)
        env.setdefault("PYTORCH_NVCC", subprocess.list2cmdline(command))
    env |= toolkit_variables.root_variables(root)
    env |= {"CUDAHOME": str(root), "FORCE_CUDA": "1"}
    env |= architectures.variables
    env.setdefault("TORCH_CUDA_ARCH_LIST", architectures.for_torch)  # torch would ask the build machine's GPU
    env |= _cmake_toolchain_variables(architectures.mode.value, architectures.for_cmake, inherited)
    _prepend(env, "PATH", toolkit_variables.search_path_folders(root)["PATH"])
    if sys.platform != "win32":
        _prepend(env, "LIBRARY_PATH", [str(root / "lib64"), str(root / "lib64" / "stubs")])
    flags = [*env.get("NVCC_APPEND_FLAGS", "").split(), *_reproducibility_flags(root, project, env)]
    # On Windows no shim adds the architectures. So they are appended here, unless the build gives nvcc its own.
    if sys.platform == "win32" and not project_sources.chooses_architectures(project):
        flags += architectures.nvcc_flags
    if flags:
        env["NVCC_APPEND_FLAGS"] = " ".join(flags)
    return env


def for_cpu(host: HostCompiler, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the environment of a build that finds no toolkit and no GPU, as far as variables can hide them."""
    env = _without_other_cuda(host, inherited)
    for name in (*toolkit_variables.root_variables(Path()), "CUDAHOME"):
        env.pop(name, None)
        env.pop(name.upper(), None)
    env["PATH"] = _without_cuda_folders(env["PATH"])
    env |= {"FORCE_CUDA": "0", "CUDA_VISIBLE_DEVICES": "-1"}
    return env | _cmake_toolchain_variables("cpu-only", "", inherited)


def for_jobs(jobs: int) -> dict[str, str]:
    """Return the variables that limit how many compilers torch's builder, CMake and cargo run at once."""
    return dict.fromkeys(_JOB_VARIABLES, str(jobs))


def against_stale_builds(scratch: Path, config_settings: Sequence[str]) -> dict[str, str]:
    """Return the variables that keep a backend from reusing an earlier build, which may be of another CUDA."""
    setuptools = scratch / "setuptools.cfg"
    setuptools.write_text(f"[build]\nbuild_base = {SETUPTOOLS_FOLDER}\n[build_ext]\nforce = 1\n", "utf-8")
    env = {"DIST_EXTRA_CONFIG": str(setuptools), "CARGO_TARGET_DIR": str(scratch / "cargo")}
    if not any("build-dir=" in setting for setting in config_settings):  # the variable would win over the user's
        env["SKBUILD_BUILD_DIR"] = str(scratch / "cmake")
    return env


def _without_other_cuda(host: HostCompiler, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the inherited environment with the host compiler, and with no toolkit on its search paths."""
    env = {"SOURCE_DATE_EPOCH": _ZIP_EPOCH, "PATH": os.defpath, **inherited}
    env |= host.variables
    if host.folder:
        _prepend(env, "PATH", [str(host.folder)])
    for name in _SEARCH_PATHS:
        if kept := _without_cuda_folders(env.pop(name, "")):
            env[name] = kept
    return env


def _without_cuda_folders(search_path: str) -> str:
    folders = search_path.split(os.pathsep)
    return os.pathsep.join(folder for folder in folders if folder and not _is_toolkit_folder(Path(folder)))


def _prepend(env: dict[str, str], name: str, folders: Sequence[str]) -> None:
    env[name] = os.pathsep.join(filter(None, [*folders, env.get(name)]))


def _cmake_toolchain_variables(mode: str, architectures: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make CMake read toolchain.cmake, and the variables which that file reads."""
    return {
        "CMAKE_TOOLCHAIN_FILE": _TOOLCHAIN.as_posix(),
        "CUWHEEL_CMAKE_USERS_TOOLCHAIN": inherited.get("CMAKE_TOOLCHAIN_FILE", ""),
        "CUWHEEL_CMAKE_MODE": mode,
        "CUWHEEL_CMAKE_ARCHITECTURES": architectures,
    }


def _reproducibility_flags(root: Path, project: Path, env: Mapping[str, str]) -> list[str]:
    """Return the flags that make a build the same in any folder.

    nvcc puts a hash of a source's full path into the names of its private kernels, unless it is given another path.
    The file's name is hashed too, so a fixed path is safe as long as no two sources have the same name.
    """
    nvcc = root / "bin" / "nvcc"
    if project_sources.repeats_cuda_names(project) or not nvcc.exists():  # Windows has nvcc.exe, and is untried
        return []
    steps = process.run([nvcc, "--dryrun", "-c", "-x", "cu", os.devnull], env=env, logged=False).output
    if _PATH_FLAG not in steps:
        return []
    return [f"-X{tool}={_PATH_FLAG}=source" for tool in ("cudafe", "cicc")]  # two of the tools that nvcc runs


def _is_toolkit_folder(folder: Path) -> bool:
    """Return whether it is a toolkit's folder, and not a general prefix such as conda's, which a build may need."""
    is_named_for_cuda = any(re.fullmatch(r"cuda(-?toolkit)?[-_]?[\d.]*", part.lower()) for part in folder.parts)
    return is_named_for_cuda and any(any(folder.glob(sign)) for sign in _SIGNS_OF_CUDA)
