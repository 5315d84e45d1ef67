"""Find a ccache or sccache of the user's own, and lead CMake and torch's builder to it."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

_CONFIG_FILES = {"sccache": ["sccache/config"], "ccache": ["ccache/ccache.conf", "~/.ccache/ccache.conf"]}


def find_program(env: Mapping[str, str]) -> str:
    """Return the sccache or ccache on PATH that the user has set up, or an empty string.

    On Windows, where cuwheel has no cache, any sccache counts. A ccache there is most often Perl's old one.
    """
    if sys.platform == "win32":
        return shutil.which("sccache", path=env.get("PATH")) or ""
    config_home = env.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    for name, config_files in _CONFIG_FILES.items():
        has_variable = any(variable.startswith(f"{name.upper()}_") for variable in env)
        has_file = any(os.path.isfile(os.path.join(config_home, os.path.expanduser(path))) for path in config_files)
        program = shutil.which(name, path=env.get("PATH"))
        if program and (has_variable or has_file):
            return program
    return ""


def launcher_variables(program: str, nvcc: Path | None) -> dict[str, str]:
    """Return the variables that put the program before each compiler."""
    variables = {
        "CMAKE_C_COMPILER_LAUNCHER": program,
        "CMAKE_CXX_COMPILER_LAUNCHER": program,
        "CMAKE_CUDA_COMPILER_LAUNCHER": program,
        "CCACHE_NOHASHDIR": "1",  # a backend builds in a new folder each time
        "CCACHE_COMPILERCHECK": "%compiler% --version",
    }
    if nvcc is None:
        return variables
    if sys.platform == "win32":
        return variables | {"PYTORCH_NVCC": subprocess.list2cmdline([program, str(nvcc)])}
    # This nvcc is a script that adds GPU architectures after the cache has seen a command line, so it is hashed too.
    return variables | {
        "PYTORCH_NVCC": shlex.join([program, str(nvcc)]),
        "CCACHE_EXTRAFILES": str(nvcc),
        "SCCACHE_EXTRAFILES": str(nvcc),
    }
