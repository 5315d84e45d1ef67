"""Put parts together into the tree that build systems expect of a CUDA toolkit.

A part is one unpacked archive, with a JSON file that lists the links which the archive had. The same parts always give
the same tree. Every link is relative, so the tree can be moved. Windows gets copies instead of links.

The driver's stub is a libcuda.so that has the driver's function names and does nothing, to link against without a
driver.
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
from cuwheel.toolkit import windows_tree
from cuwheel.toolkit.unpacking import LINKS_FILE
from cuwheel.wheel.target import Target

_CUDA_ERROR_STUB_LIBRARY = 34  # what each function of the driver's stub returns
# The lines of bin/nvcc.profile, which tells nvcc where the rest of its toolkit is.
_NVCC_PROFILE = {
    "TOP": "= $(_HERE_)/..",
    "CICC_PATH": "= $(TOP)/nvvm/bin",
    "NVVMIR_LIBRARY_DIR": "= $(TOP)/nvvm/libdevice",
    "LD_LIBRARY_PATH": "+= $(TOP)/lib:",
    "PATH": "+= $(CICC_PATH):$(_HERE_):",
    "INCLUDES": '+= "-I$(TOP)/include" $(_SPACE_)',
    "SYSTEM_INCLUDES": '+= "-isystem" "$(TOP)/include/cccl" $(_SPACE_)',
    "LIBRARIES": '=+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"',
}
_PROFILE_FOR_CONDAS_LAYOUT = re.compile(r"TOP\s*=.*_TARGET_DIR_|\.\./\.\./")

_DRIVER_HEADER = re.compile(r"cuda([A-Z]\w*)?\.h")  # cuda.h and cudaGL.h, but not cuda_runtime.h
_DECLARED_FUNCTION = re.compile(r"CUresult\s+CUDAAPI\s+(cu\w+)\s*\(")
_RENAMED_FUNCTION = re.compile(r"#\s*define\s+cu\w+\s+(?:__CUDA_API_PT\w\w\()?(cu\w+)")  # as to cuMemAlloc_v2
_PER_THREAD_FUNCTION = re.compile(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)")  # the macro adds _ptds or _ptsz


def assemble_tree(parts: Sequence[Path], root: Path, target: Target) -> None:
    """Make a toolkit in `root`, a new folder. If two parts have a file or a link of one name, the first wins.

    Raise MachineError, which blames the archives' source and not the user, if nvcc or the runtime's header is missing.
    """
    root.mkdir(parents=True)
    links: dict[str, str] = {}  # each link's destination. Both paths are from the root.
    for part in parts:
        links = json.loads((part / LINKS_FILE).read_bytes()) | links
        _add_files_of_part(part, root, target)

    links_to_links_last = sorted(links, key=lambda name: links[name] in links)
    for name in links_to_links_last:
        link = _path_in_tree(name, target)
        destination = _path_in_tree(links[name], target)
        _add_link(root, link, destination, for_windows=target.system == "windows")

    if not (root / "include" / "cuda_runtime.h").is_file() or not any(root.glob("bin/nvcc*")):
        raise MachineError("the components that were fetched hold no nvcc or no cuda_runtime.h")
    if target.system == "linux":
        _complete_for_linux(root, target.machine)
    else:
        for path, content in windows_tree.generate_files(root, target.machine, _list_driver_functions(root)):
            _replace_file(path, content)


def _path_in_tree(path_in_part: str, target: Target) -> str:
    if target.system == "windows":
        return windows_tree.path_in_tree(path_in_part, target.machine)
    return path_in_part


def _add_files_of_part(part: Path, root: Path, target: Target) -> None:
    for folder, _, names in os.walk(part):
        folder_in_part = Path(folder).relative_to(part).as_posix()
        destinations = {}
        for name in names:
            if name not in (LINKS_FILE, inventory.FILENAME):  # the cache's own records of the part
                destinations[name] = root / _path_in_tree(f"{folder_in_part}/{name}", target)
        for parent in {destination.parent for destination in destinations.values()}:
            parent.mkdir(parents=True, exist_ok=True)
        for name, destination in destinations.items():
            _hard_link_or_copy(Path(folder, name), destination)


def _hard_link_or_copy(source: Path | str, destination: Path | str) -> None:
    """Share a file where the file system allows it, and copy it elsewhere. A file that exists is left alone."""
    try:
        os.link(source, destination)
    except OSError:
        if not os.path.exists(destination):
            shutil.copy(source, destination)


def _add_link(root: Path, link_name: str, destination_name: str, *, for_windows: bool = False) -> None:
    """Make a link within the tree, unless its name is taken or it would lead nowhere.

    A toolkit for Windows gets a copy of a file instead, and nothing for a folder.
    """
    link = root / link_name
    destination = root / destination_name
    # Past a link to a folder, `..` would mean something else.
    if _passes_through_link(link, root) or _passes_through_link(destination, root):
        return
    if os.path.lexists(link) or not destination.exists():
        return

    link.parent.mkdir(parents=True, exist_ok=True)
    if not for_windows and sys.platform != "win32":  # on Windows, a symbolic link needs a privilege
        link.symlink_to(os.path.relpath(destination, link.parent))
    elif destination.is_file():
        _hard_link_or_copy(destination, link)
    elif not for_windows and destination not in link.parents:
        shutil.copytree(destination, link, copy_function=_hard_link_or_copy)


def _passes_through_link(path: Path, root: Path) -> bool:
    """Return whether a folder between `root` and `path` is a symbolic link."""
    return any(root in parent.parents and parent.is_symlink() for parent in path.parents)


def _complete_for_linux(root: Path, machine: str) -> None:
    """Add what NVIDIA's installer gives and some sources lack: `.so` links, nvcc.profile, the stub and `lib64`."""
    (root / "lib").mkdir(exist_ok=True)
    for library in sorted((root / "lib").glob("lib*.so.*")):
        stem = library.name.partition(".so.")[0]
        _add_link(root, f"lib/{stem}.so", f"lib/{library.name}")
    _add_link(root, "nvvm/lib64/libnvvm.so", "lib/libnvvm.so")

    profile = root / "bin" / "nvcc.profile"
    if not profile.is_file() or _PROFILE_FOR_CONDAS_LAYOUT.search(profile.read_text("utf-8", "replace")):
        _replace_file(profile, _make_nvcc_profile(root).encode())

    driver_stub = root / "lib/stubs/libcuda.so"
    if not driver_stub.is_file():
        functions = _list_driver_functions(root)
        _replace_file(driver_stub, stub.library("libcuda.so.1", functions, machine, _CUDA_ERROR_STUB_LIBRARY))
    _add_link(root, "lib64", "lib")


def _make_nvcc_profile(root: Path) -> str:
    variables = dict(_NVCC_PROFILE)
    if not (root / "include/cccl").is_dir():
        del variables["SYSTEM_INCLUDES"]
    return "".join(f"{name} {assignment}\n" for name, assignment in variables.items())


def _replace_file(path: Path, content: bytes) -> None:
    """Write a new file. An existing file may be a hard link into a part, so it is never written in place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    path.chmod(0o644)


def _list_driver_functions(root: Path) -> list[str]:
    """Return every function that the driver's headers declare, under each name that their macros give it."""
    headers = [path for path in root.glob("include/cuda*.h") if _DRIVER_HEADER.fullmatch(path.name)]
    text = "".join(path.read_text("utf-8", "replace") for path in headers)
    names = set(_DECLARED_FUNCTION.findall(text))
    names.update(_RENAMED_FUNCTION.findall(text))
    for suffix, name in _PER_THREAD_FUNCTION.findall(text):
        names.add(f"{name}_{suffix.lower()}")
    return sorted(names)
