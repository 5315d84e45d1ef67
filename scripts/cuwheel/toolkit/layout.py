"""Put unpacked parts together into the tree that build systems expect of a CUDA toolkit.

Every link is relative, so the tree can be moved. Windows gets copies instead. The same parts always give the same tree.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from cuwheel.binary import stub
from cuwheel.errors import MachineError
from cuwheel.storage import inventory
from cuwheel.toolkit import windows
from cuwheel.toolkit.unpack import LINKS
from cuwheel.wheel.target import Target

_STUB_STATUS = 34  # CUDA_ERROR_STUB_LIBRARY
_PROFILE = {
    "TOP": "= $(_HERE_)/..",
    "CICC_PATH": "= $(TOP)/nvvm/bin",
    "NVVMIR_LIBRARY_DIR": "= $(TOP)/nvvm/libdevice",
    "LD_LIBRARY_PATH": "+= $(TOP)/lib:",
    "PATH": "+= $(CICC_PATH):$(_HERE_):",
    "INCLUDES": '+= "-I$(TOP)/include" $(_SPACE_)',
    "SYSTEM_INCLUDES": '+= "-isystem" "$(TOP)/include/cccl" $(_SPACE_)',
    "LIBRARIES": '=+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"',
}


def assemble(parts: Sequence[Path], root: Path, target: Target) -> None:
    """Files are shared with the parts where the file system allows. If two parts have one, the first wins."""

    def place(name: str) -> str:
        return windows.place(name, target.machine) if target.system == "windows" else name

    links: dict[str, str] = {}
    root.mkdir(parents=True)
    for part in parts:
        links = json.loads((part / LINKS).read_bytes()) | links
        for folder, _, names in os.walk(part):
            within = Path(folder).relative_to(part).as_posix()
            files = {name: root / place(f"{within}/{name}") for name in names if name not in (LINKS, inventory.NAME)}
            for parent in {path.parent for path in files.values()}:
                parent.mkdir(parents=True, exist_ok=True)
            for name, path in files.items():
                _share(Path(folder, name), path)
    for name, goal in sorted(links.items(), key=lambda pair: pair[1] in links):
        _link(root, place(name), place(goal), copy=target.system == "windows")
    if not (root / "include" / "cuda_runtime.h").is_file() or not any(root.glob("bin/nvcc*")):
        raise MachineError("the components that were fetched hold no nvcc or no cuda_runtime.h")
    if target.system == "linux":
        _complete(root, target.machine)
    else:
        for path, content in windows.additions(root, target.machine, _driver_functions(root)):
            _replace(path, content)


def _share(source: Path | str, destination: Path | str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        if not os.path.exists(destination):
            shutil.copy(source, destination)


def _link(root: Path, name: str, goal: str, copy: bool = False) -> None:
    """Neither end may pass through another link to a folder, since `..` would then mean something else."""
    path, target = root / name, root / goal
    through = [
        parent for end in (path, target) for parent in end.parents if root in parent.parents and parent.is_symlink()
    ]
    if through or os.path.lexists(path) or not target.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if not copy and sys.platform != "win32":  # there, a symbolic link takes a privilege
        path.symlink_to(os.path.relpath(target, path.parent))
    elif target.is_file():
        _share(target, path)
    elif not copy and target not in path.parents:
        shutil.copytree(target, path, copy_function=_share)


def _complete(root: Path, machine: str) -> None:
    (root / "lib").mkdir(exist_ok=True)
    for library in sorted((root / "lib").glob("lib*.so.*")):
        _link(root, f"lib/{library.name.partition('.so.')[0]}.so", f"lib/{library.name}")
    _link(root, "nvvm/lib64/libnvvm.so", "lib/libnvvm.so")
    profile = root / "bin" / "nvcc.profile"
    if not profile.is_file() or re.search(r"TOP\s*=.*_TARGET_DIR_|\.\./\.\./", profile.read_text("utf-8", "replace")):
        lines = (
            f"{key} {text}\n"
            for key, text in _PROFILE.items()
            if "cccl" not in text or (root / "include/cccl").is_dir()
        )
        _replace(profile, "".join(lines).encode())  # conda's is patched for its own layout
    if not (root / "lib/stubs/libcuda.so").is_file():
        _replace(
            root / "lib/stubs/libcuda.so", stub.library("libcuda.so.1", _driver_functions(root), machine, _STUB_STATUS)
        )
    _link(root, "lib64", "lib")


def _replace(path: Path, content: bytes) -> None:
    """A file of the tree may be the part's own, so it is never written in place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    path.chmod(0o644)


def _driver_functions(root: Path) -> list[str]:
    """Every function that the driver's headers declare, under each name that their macros give it."""
    headers = [path for path in root.glob("include/cuda*.h") if re.fullmatch(r"cuda([A-Z]\w*)?\.h", path.name)]
    text = "".join(path.read_text("utf-8", "replace") for path in headers)
    names = set(re.findall(r"CUresult\s+CUDAAPI\s+(cu\w+)\s*\(", text))
    names |= set(re.findall(r"#\s*define\s+cu\w+\s+(?:__CUDA_API_PT\w\w\()?(cu\w+)", text))
    names |= {f"{name}_{kind.lower()}" for kind, name in re.findall(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)", text)}
    return sorted(names)
