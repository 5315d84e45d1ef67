"""Make the environment variables that lead build systems and shells to a CUDA toolkit."""

import os
from collections.abc import Mapping
from pathlib import Path

from cuwheel.catalog.versions import version_tuple
from cuwheel.results import Toolkit

# Each build system reads a different one of these variables.
_ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR")


def nvcc_path(root: Path) -> Path:
    """Return the compiler of the toolkit in `root`, whether that is for Windows or for Linux."""
    windows_program = root / "bin" / "nvcc.exe"
    if windows_program.is_file():
        return windows_program
    return root / "bin" / "nvcc"


def root_variables(root: Path) -> dict[str, str]:
    """Return the variables that name a toolkit's folder, and the one that names its compiler."""
    variables = dict.fromkeys(_ROOT_VARIABLES, str(root))
    variables["CUDACXX"] = str(nvcc_path(root))
    return variables


def versioned_variables(toolkit: Toolkit) -> dict[str, str]:
    """Return the variables, such as CUDA_PATH_V12_6, that NVIDIA's installer sets on Windows for its MSBuild files."""
    major, minor = version_tuple(toolkit.version)[:2]
    name = f"CUDA_PATH_V{major}_{minor}"
    return {name: toolkit.root, "CUDA_PATH_VX_Y": name}


def search_path_folders(root: Path) -> dict[str, list[str]]:
    """Return the folders to put in front of PATH and, for a Linux toolkit, of LD_LIBRARY_PATH.

    `lib/stubs` is never among them, since a stub that is loaded hides the real driver.
    """
    program_folders = (root / "bin", root / "bin" / "x64", root / "bin" / "arm64")
    folders_by_variable = {"PATH": [str(folder) for folder in program_folders if folder.is_dir()]}
    if (root / "lib64").is_dir():
        folders_by_variable["LD_LIBRARY_PATH"] = [str(root / "lib64")]
    return folders_by_variable


def shell_variables(toolkit: Toolkit, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return all that a shell must set to use a toolkit, with the `inherited` search paths behind the toolkit's."""
    root = Path(toolkit.root)
    variables = root_variables(root) | versioned_variables(toolkit)
    for name, own_folders in search_path_folders(root).items():
        entries = [*own_folders, *inherited.get(name, "").split(os.pathsep)]
        non_empty = [entry for entry in entries if entry]  # an empty entry would stand for the working folder
        variables[name] = os.pathsep.join(dict.fromkeys(non_empty))
    return variables
