"""The variables that lead to a toolkit."""

import os
from collections.abc import Mapping
from pathlib import Path

from cuwheel.catalog import numbers
from cuwheel.results import Toolkit

_ROOTS = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR")


def roots(root: Path) -> dict[str, str]:
    nvcc = next((path for path in [root / "bin" / "nvcc.exe"] if path.is_file()), root / "bin" / "nvcc")
    return {**dict.fromkeys(_ROOTS, str(root)), "CUDACXX": str(nvcc)}


def folders(root: Path) -> dict[str, list[str]]:
    """What goes in front of each search path. Never `lib/stubs`: a stub that is loaded hides the real driver."""
    programs = [str(path) for path in (root / "bin", root / "bin" / "x64", root / "bin" / "x86_64") if path.is_dir()]
    return {"PATH": programs, **({"LD_LIBRARY_PATH": [str(root / "lib64")]} if (root / "lib64").is_dir() else {})}


def for_shell(toolkit: Toolkit, inherited: Mapping[str, str]) -> dict[str, str]:
    """No search path gets an empty entry, which would stand for the working folder."""
    root, versioned = Path(toolkit.root), "CUDA_PATH_V{}_{}".format(*numbers(toolkit.version))
    paths = {
        name: os.pathsep.join(dict.fromkeys(filter(None, [*first, *inherited.get(name, "").split(os.pathsep)])))
        for name, first in folders(root).items()
    }
    return {**roots(root), versioned: toolkit.root, "CUDA_PATH_VX_Y": versioned, **paths}
