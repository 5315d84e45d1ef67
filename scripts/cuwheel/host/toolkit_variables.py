"""The variables that lead to a toolkit."""

import os
from collections.abc import Mapping
from pathlib import Path

from cuwheel.catalog.versions import numbers
from cuwheel.results import Toolkit

_ROOTS = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR")


def nvcc(root: Path) -> Path:
    return next((path for path in [root / "bin" / "nvcc.exe"] if path.is_file()), root / "bin" / "nvcc")


def roots(root: Path) -> dict[str, str]:
    return {**dict.fromkeys(_ROOTS, str(root)), "CUDACXX": str(nvcc(root))}


def versioned(toolkit: Toolkit) -> dict[str, str]:
    """As NVIDIA's installer sets them on Windows. Its MSBuild files read the first."""
    name = "CUDA_PATH_V{}_{}".format(*numbers(toolkit.version))
    return {name: toolkit.root, "CUDA_PATH_VX_Y": name}


def folders(root: Path) -> dict[str, list[str]]:
    """What goes in front of each search path. Never `lib/stubs`: a stub that is loaded hides the real driver."""
    programs = [str(path) for path in (root / "bin", root / "bin" / "x64", root / "bin" / "arm64") if path.is_dir()]
    return {"PATH": programs, **({"LD_LIBRARY_PATH": [str(root / "lib64")]} if (root / "lib64").is_dir() else {})}


def for_shell(toolkit: Toolkit, inherited: Mapping[str, str]) -> dict[str, str]:
    """No search path gets an empty entry, which would stand for the working folder."""
    root = Path(toolkit.root)
    paths = {
        name: os.pathsep.join(dict.fromkeys(filter(None, [*first, *inherited.get(name, "").split(os.pathsep)])))
        for name, first in folders(root).items()
    }
    return {**roots(root), **versioned(toolkit), **paths}
