"""Write small wheels of `demo` as a project has them for several CUDA versions, GPUs and torches.

A wheel's kernels are fatbins that are written by hand. One for torch really fails to import with another minor version
of the stand-in from `torches.py`, since it needs a `cxx_symbol` that only its own version exports.

A "label" is a wheel's local version, such as cu128. `fatbins.code` makes fake GPU code that names CUDA 12.6 as its
compiler, and `fatbins.fatbin_entry` gives that a header for one target.
"""

from tests.support import fatbins, torches
from tests.support.kit import compile_extension, compile_library, write_demo_wheel


def kernels(cuda, targets):
    """Return a library with device code for targets such as `sm_80 compute_80`, as a CUDA release compiles it."""
    entries = [
        fatbins.fatbin_entry(target, fatbins.code(target, lines=2).replace(b"12.6", cuda.encode()))
        for target in targets.split()
    ]
    return fatbins.elf_with_fatbins(fatbins.fatbin(*entries))


def write_labelled_wheel(folder, version, *, cuda="", targets="sm_80 sm_90", torch="", **options):
    """Write a wheel and return its path. Its module has `BUILD`, which is the version with its label."""
    files = {"demo/libdemo.so": kernels(cuda, targets)} if cuda else {}
    init = f"from . import _core\nBUILD = {version!r}\n"
    if not torch:
        return write_demo_wheel(folder, compile_extension(), init=init, files=files, version=version, **options)
    symbol = torches.cxx_symbol(torch)
    module = compile_extension(symbol, links=[compile_library("libc10.so", defines=(symbol,))])
    options.setdefault("requires", [f"torch=={torch}.*"])
    return write_demo_wheel(folder, module, init=f"import torch\n{init}", files=files, version=version, **options)


def write_torch_grid(folder):
    """Write the wheels of a project that uses torch: an old release, a new one in five builds, and a pre-release."""
    write_labelled_wheel(folder, "0.9+cu126torch2.8", cuda="12.6", targets="sm_70 sm_80 sm_90", torch="2.8")
    write_labelled_wheel(folder, "1.0+cu126torch2.9", cuda="12.6", targets="sm_70 sm_80 sm_90", torch="2.9")
    write_labelled_wheel(folder, "1.0+cu128torch2.9", cuda="12.8", targets="sm_80 sm_90 sm_120", torch="2.9")
    write_labelled_wheel(folder, "1.0+cu130torch2.9", cuda="13.0", targets="sm_80 sm_90 sm_120", torch="2.9")
    write_labelled_wheel(folder, "1.0+cu130torch2.11", cuda="13.0", targets="sm_80 sm_90 compute_90", torch="2.11")
    write_labelled_wheel(folder, "1.0+cputorch2.9", torch="2.9")
    write_labelled_wheel(folder, "2.0rc1+cu128torch2.9", cuda="12.8", torch="2.9")
