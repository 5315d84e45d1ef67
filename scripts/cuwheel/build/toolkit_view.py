"""Make a view of a toolkit for a build: a folder of links to it, in which `bin/nvcc` is a shim.

The shim, nvcc_shim.py, gives the real nvcc the architectures that were asked for.

Build scripts call `$CUDA_HOME/bin/nvcc` as often as `nvcc`, so a shim on PATH alone would be passed by. nvcc finds its
headers and libraries from the path that it was called by, so a view with a plain path also hides a space in the path
of the cache.

An `Architectures` has the `names` of GPU architectures, such as 90a, and a `mode` that says which of nvcc's calls the
shim puts them into.
"""

import contextlib
import shlex
import sys
from pathlib import Path

from cuwheel.build import nvcc_shim
from cuwheel.build.architectures import Architectures
from cuwheel.build.workspace import is_shell_safe_path
from cuwheel.compiler_shim.protocol import LINKS_DESCRIPTOR, NVCC_FOLDER
from cuwheel.storage.cache import Cache, make_cache_key
from cuwheel.storage.files import remove_tree, rename
from cuwheel.util import process

_SHIM = "nvcc_shim.py"


def create(root: Path, architectures: Architectures, cache: Cache, scratch: Path) -> Path:
    """Return the view of a toolkit. On Windows return `root`, as a script cannot stand in for nvcc.exe.

    Every build with these architectures gets the same path, because a reused build folder may have recorded it. But if
    the cache's path is not plain, that is, has a space or a shell's character, the view is made in `scratch`.
    """
    if sys.platform == "win32":
        return root
    shim = Path(nvcc_shim.__file__).read_text("utf-8")
    key = make_cache_key(root, architectures.for_shim, architectures.mode, process.base_python(), shim, NVCC_FOLDER)
    parent = cache.root / "views" if is_shell_safe_path(cache.root) else scratch
    view = parent / f"cuda-{root.name.partition('-')[0]}-{key[:12]}"
    new_view = scratch / "view"
    (new_view / "bin").mkdir(parents=True)
    for entry in (*root.iterdir(), *(root / "bin").iterdir()):
        if entry not in (root / "bin", root / "bin" / "nvcc"):
            (new_view / entry.relative_to(root)).symlink_to(entry)
    (new_view / "bin" / _SHIM).write_text(shim, "utf-8")
    # The real one must be named nvcc too. It prints its name with its version, and CMake looks for that.
    command = shim_command(view / "bin" / _SHIM, view / NVCC_FOLDER / "nvcc", architectures)
    (new_view / "bin" / "nvcc").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', "utf-8")
    (new_view / "bin" / "nvcc").chmod(0o755)
    _add_real_nvcc(new_view / NVCC_FOLDER, root)
    if _file_sizes(view) != _file_sizes(new_view):
        remove_tree(view)
        parent.mkdir(exist_ok=True)
        with contextlib.suppress(OSError):  # another build has just made the same view
            rename(new_view, view)
    remove_tree(new_view)
    return view


def _add_real_nvcc(folder: Path, root: Path) -> None:
    """Make the folder that the real nvcc is run from, also by the compiler shim, which hides a build's paths.

    That shim is another program than nvcc_shim.py. It names files by way of the open file descriptor LINKS_DESCRIPTOR.

    With -lineinfo, ptxas records the date of each source file, which differs in every checkout. Without the descriptor
    that the compiler shim's paths lead through, it finds none of them, and records the date as unknown.
    """
    folder.mkdir()
    for entry in (root / "bin").iterdir():
        if entry.name != "ptxas":
            (folder / entry.name).symlink_to(entry)
    ptxas = shlex.quote(str(root / "bin" / "ptxas"))
    (folder / "ptxas").write_text(f'#!/bin/sh\nexec {ptxas} "$@" {LINKS_DESCRIPTOR}<&-\n', "utf-8")
    (folder / "ptxas").chmod(0o755)


def shim_command(shim: Path, nvcc: Path, architectures: Architectures) -> list[str]:
    """Return the command that stands for nvcc."""
    python = [process.base_python(), "-I", "-S"]
    return [*python, str(shim), str(nvcc), architectures.mode.value, ",".join(architectures.for_shim)]


def _file_sizes(view: Path) -> dict[str, int]:
    """Return the size of each file and link, so that a damaged view can be recognised."""
    paths = (*view.glob("*"), *view.glob("bin/*"), *view.glob(f"{NVCC_FOLDER}/*"))
    files = [path for path in paths if path.name not in ("bin", NVCC_FOLDER)]
    return {str(path.relative_to(view)): path.lstat().st_size for path in files}
