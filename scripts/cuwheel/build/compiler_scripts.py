"""Put the compiler shim in the place of a build's compilers, on Linux.

The shim, the package `compiler_shim`, makes a compile independent of the build's folders, and serves it from a cache.
A build reaches it through scripts that have the names of the C and C++ compilers and come first on PATH, and through
the nvcc of its CUDA_HOME. So it works alike for every backend, and under any launcher that a project sets.

A `ShimSetup` holds what the shim must know of one build. `FixedPathFolders` makes folders of scripts that have the same
path in every build.
"""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import cuwheel
from cuwheel.build.workspace import FixedPathFolders
from cuwheel.compiler_shim.protocol import SHIM_VARIABLE, ShimSetup
from cuwheel.util import process

_COMPILER_NAME = re.compile(r"([\w.-]+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")
_COMPILER_VARIABLES = ("CC", "CXX")
_RUN_SHIM = (
    "import sys; sys.path.append(sys.argv.pop(1)); from cuwheel.compiler_shim.main import main; sys.exit(main())"
)
# A reused build folder may call this script after the build, so it works without the shim too. It takes its folder off
# PATH, since the compiler may itself be a script that looks there for the next one of its name.
_COMPILER_SCRIPT = """#!/bin/sh
# {stamp}
folder={folder}
case $PATH in *"$folder":*) PATH=${{PATH%%"$folder":*}}${{PATH#*"$folder":}} ;; esac
case " $* " in *" -c "* | *" @"*) exec ${{{shim}:+"${shim}"}} {compiler} "$@" ;; esac
exec {compiler} "$@"
"""


def put_shim_in_place(env: Mapping[str, str], setup: ShimSetup, folders: FixedPathFolders) -> dict[str, str]:
    """Return a build's environment, changed so that its compilers are called through the shim."""
    scripts = {}
    for name, compiler in _find_compilers(env["PATH"]).items():
        # In a shell, `${0%/*}` is the script's own folder, and `${0%/*/*}` the one above it.
        scripts[name] = _compiler_script(compiler, folder="${0%/*}")
    # A variable may name a compiler by its path, with a launcher before it and flags after it.
    paths_by_variable = {variable: _find_compiler_path(env.get(variable, "")) for variable in _COMPILER_VARIABLES}
    paths_by_variable = {variable: path for variable, path in paths_by_variable.items() if path}
    for variable, path in paths_by_variable.items():
        scripts[f"{variable}/{os.path.basename(path)}"] = _compiler_script(path, folder="${0%/*/*}")
    folder = folders.make("compilers", scripts=scripts)

    changed = {SHIM_VARIABLE: str(_write_shim_script(setup)), "PATH": f"{folder}{os.pathsep}{env['PATH']}"}
    for variable, path in paths_by_variable.items():
        changed[variable] = env[variable].replace(path, str(folder / variable / os.path.basename(path)), 1)
    return {**env, **changed}


def _find_compilers(search_path: str) -> dict[str, str]:
    """Return the path of each C or C++ compiler on a search path, by its name."""
    compilers: dict[str, str] = {}
    for folder in search_path.split(os.pathsep):
        if not os.path.isabs(folder) or not os.path.isdir(folder) or not os.access(folder, os.R_OK):
            continue
        for name in sorted(filter(_COMPILER_NAME.fullmatch, os.listdir(folder))):
            if _is_program(os.path.join(folder, name)):
                compilers.setdefault(name, os.path.join(folder, name))
    return compilers


def _find_compiler_path(command: str) -> str:
    """Return the word of a command that is the full path of a compiler, or an empty string."""
    for word in command.split():
        if os.path.isabs(word) and _COMPILER_NAME.fullmatch(os.path.basename(word)) and _is_program(word):
            return word
    return ""


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _compiler_script(compiler: str, folder: str) -> str:
    """Return the script for one compiler. `folder` is a shell's expression for the folder that is put on PATH."""
    status = os.stat(compiler)
    stamp = f"{status.st_size} {status.st_mtime_ns}"  # so that a project's own cache notices another compiler
    return _COMPILER_SCRIPT.format(stamp=stamp, folder=folder, shim=SHIM_VARIABLE, compiler=shlex.quote(compiler))


def _write_shim_script(setup: ShimSetup) -> Path:
    """Write the script that runs the shim for this build."""
    setup_file = Path(setup.scratch, "compiler-shim.json")
    setup_file.write_text(json.dumps(setup._asdict()), "utf-8")
    package_parent = Path(cuwheel.__file__).parent.parent
    command = [process.base_python(), "-I", "-S", "-c", _RUN_SHIM, str(package_parent), str(setup_file)]
    script = Path(setup.scratch, "compiler-shim")
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', "utf-8")
    script.chmod(0o755)
    return script
