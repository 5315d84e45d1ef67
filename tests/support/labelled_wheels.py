"""Write small wheels of `demo` as a project has them for several CUDA versions, GPUs and torches.

A wheel's kernels are fatbins that are written by hand. One for torch really fails to import with another minor version
of the stand-in from `torches.py`.
"""

from tests.support import fatbins, torches
from tests.support.kit import extension, library, package


def kernels(cuda, targets):
    """Return a library with device code for targets such as `sm_80 compute_80`, as a CUDA release compiles it."""
    entries = [
        fatbins.entry(target, fatbins.code(target, lines=2).replace(b"12.6", cuda.encode()))
        for target in targets.split()
    ]
    return fatbins.in_library(fatbins.fatbin(*entries))


def labelled_wheel(folder, version, *, cuda="", targets="sm_80 sm_90", torch="", **options):
    """Write a wheel and return its path. Its module has `BUILD`, which is the version with its label."""
    files = {"demo/libdemo.so": kernels(cuda, targets)} if cuda else {}
    init = f"from . import _core\nBUILD = {version!r}\n"
    if not torch:
        return package(folder, extension(), init=init, files=files, version=version, **options)
    symbol = torches.cxx_symbol(torch)
    module = extension(symbol, links=[library("libc10.so", defines=(symbol,))])
    options.setdefault("requires", [f"torch=={torch}.*"])
    return package(folder, module, init=f"import torch\n{init}", files=files, version=version, **options)


def write_torch_grid(folder):
    """Write the wheels of a project that uses torch: an old release, a new one in five builds, and a pre-release."""
    labelled_wheel(folder, "0.9+cu126torch2.8", cuda="12.6", targets="sm_70 sm_80 sm_90", torch="2.8")
    labelled_wheel(folder, "1.0+cu126torch2.9", cuda="12.6", targets="sm_70 sm_80 sm_90", torch="2.9")
    labelled_wheel(folder, "1.0+cu128torch2.9", cuda="12.8", targets="sm_80 sm_90 sm_120", torch="2.9")
    labelled_wheel(folder, "1.0+cu130torch2.9", cuda="13.0", targets="sm_80 sm_90 sm_120", torch="2.9")
    labelled_wheel(folder, "1.0+cu130torch2.11", cuda="13.0", targets="sm_80 sm_90 compute_90", torch="2.11")
    labelled_wheel(folder, "1.0+cputorch2.9", torch="2.9")
    labelled_wheel(folder, "2.0rc1+cu128torch2.9", cuda="12.8", torch="2.9")
