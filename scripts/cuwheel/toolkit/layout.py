"""Turn the files of NVIDIA's wheels into the tree that build systems expect of a CUDA toolkit."""

import re
import shutil
from pathlib import Path

from cuwheel import process
from cuwheel.errors import MachineError


def complete(root: Path) -> None:
    """Every link is relative, so the tree can be moved."""
    (root / "lib64").symlink_to("lib")
    for library in sorted((root / "lib").glob("lib*.so.*")):
        link = library.with_name(library.name.partition(".so.")[0] + ".so")
        if not link.exists():
            link.symlink_to(library.name)
    _make_driver_stub(root)


def _make_driver_stub(root: Path) -> None:
    """A libcuda.so to link against, with every function that cuda.h declares. It is never loaded."""
    header = (root / "include" / "cuda.h").read_text("utf-8", "replace")
    names = set(re.findall(r"CUresult\s+CUDAAPI\s+(cu\w+)\s*\(", header))
    names |= set(re.findall(r"#\s*define\s+cu\w+\s+(?:__CUDA_API_PT\w\w\()?(cu\w+)", header))
    for kind, name in re.findall(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)", header):
        names.add(f"{name}_{kind.lower()}")
    stubs = root / "lib" / "stubs"
    stubs.mkdir(exist_ok=True)
    source = stubs / "libcuda.c"
    source.write_text(
        "".join(f"int {name}(void) {{ return 34; }}\n" for name in sorted(names))
    )  # CUDA_ERROR_STUB_LIBRARY
    compiler = next(filter(None, map(shutil.which, ("cc", "gcc", "c++", "g++", "clang"))), None)
    if compiler is None:
        raise MachineError("no C++ compiler is on PATH, and nvcc needs one; install g++")
    command = [
        compiler,
        "-x",
        "c",
        source.name,
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-Wl,-soname,libcuda.so.1",
        "-o",
        "libcuda.so",
    ]
    if (outcome := process.run(command, cwd=stubs)).code:
        raise MachineError(f"{compiler} cannot build a shared library:\n{outcome.tail()}")
    source.unlink()
