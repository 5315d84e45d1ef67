"""The variables under which a build finds the chosen toolkit, and no other."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cuwheel.catalog.gpus import Gpu

_SEARCH_PATHS = (
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "CMAKE_PREFIX_PATH",
)
_SIGNS_OF_CUDA = ("libcudart.so*", "cuda_runtime.h", "bin/nvcc")
_ROOTS = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR")


def for_build(root: Path, gpus: Sequence[Gpu], inherited: Mapping[str, str]) -> dict[str, str]:
    env = {**inherited, **dict.fromkeys(_ROOTS, str(root)), "CUDACXX": str(root / "bin" / "nvcc")}
    env["PATH"] = os.pathsep.join([str(root / "bin"), inherited.get("PATH", os.defpath)])
    for name in _SEARCH_PATHS:
        if kept := [
            folder for folder in env.pop(name, "").split(os.pathsep) if folder and not _is_only_cuda(Path(folder))
        ]:
            env[name] = os.pathsep.join(kept)
    if gpus:
        env["CUDAARCHS"] = ";".join([*(f"{gpu.sm}-real" for gpu in gpus[:-1]), str(gpus[-1].sm)])
        env["TORCH_CUDA_ARCH_LIST"] = ";".join(f"{gpu.sm // 10}.{gpu.sm % 10}" for gpu in gpus) + "+PTX"
    return env


def _is_only_cuda(folder: Path) -> bool:
    """A toolkit's folder, as opposed to a general prefix, such as conda's, that the build may need for more."""
    named = any(re.fullmatch(r"cuda(-?toolkit)?[-_]?[\d.]*", part.lower()) for part in folder.parts)
    return named and any(any(folder.glob(sign)) for sign in _SIGNS_OF_CUDA)
