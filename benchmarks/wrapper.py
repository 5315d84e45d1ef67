"""The wrapper against direct linking: a call, a GEMM and an import.

`wrapper.py DIR` keeps the two binaries in DIR. `wrapper.py DIR CUBLAS_DIR` only measures them, with that cuBLAS and
the standard library alone, so it runs on a GPU machine that has no network.
"""

import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
IMPORT = (
    "import ctypes, sys, time; start = time.perf_counter(); ctypes.CDLL(sys.argv[1]); end = time.perf_counter();"
    " print((end - start) * 1e3, next(int(l.split()[1]) for l in open('/proc/self/status') if 'VmHWM' in l) / 1e3)"
)


def prepare(folder):
    """Returns cuBLAS's folder."""
    sys.path.insert(0, str(HERE.parent))
    from cuwheel import config, toolkit, wrap
    from cuwheel.results import Result
    from tests.support.kit import sh, unpack, wheel

    settings, result, direct = config.load({}), Result(), folder / "direct.so"
    root = Path(toolkit.install("13.0", ["cublas"], settings, result).root)
    sh(root / "bin/nvcc", "-O2", "-shared", "-Xcompiler=-fPIC", HERE / "wrapper.cpp", "-lcublas", "-o", direct)
    with tempfile.TemporaryDirectory() as scratch:
        built = wheel(scratch, "bench", files={"bench/wrapped.so": direct.read_bytes()})
        wrap.wrap([str(built)], Path(scratch, "out"), settings, result)
        unpack(folder, result.wheels[0].path)
    return root / "lib"


def alternately(rounds, first, second):
    """The median of each, taken in turns so that both meet the same noise."""
    pairs = [(first(), second()) if number % 2 else (second(), first())[::-1] for number in range(rounds)]
    return [statistics.median(column) for column in zip(*pairs, strict=True)]


def measure(folder, cublas):
    paths = (folder / "direct.so", folder / "bench/wrapped.so")
    env = os.environ | {"LD_LIBRARY_PATH": f"{cublas}:{os.environ.get('LD_LIBRARY_PATH', cublas)}"}

    def imported(path, column):
        return lambda: float(subprocess.check_output([sys.executable, "-c", IMPORT, path], env=env).split()[column])

    rows = {
        "import, ms": alternately(11, *(imported(path, 0) for path in paths)),
        "peak memory after the import, MB": alternately(3, *(imported(path, 1) for path in paths)),
    }
    for name in ("libcublasLt.so.13", "libcublas.so.13"):
        ctypes.CDLL(str(cublas / name))
    direct, wrapped = (ctypes.CDLL(str(path)) for path in paths)
    for function in (direct.call, direct.gemm, wrapped.call, wrapped.gemm):
        function.restype = ctypes.c_double
    count = ctypes.c_long(2_000_000)
    rows["a call, ns"] = alternately(101, lambda: direct.call(count), lambda: wrapped.call(count))
    for size, repeats in ((64, 1000), (4096, 5)) if min(direct.gemm(64, 1), wrapped.gemm(64, 1)) > 0 else ():
        times = [lambda one=one, n=size, k=repeats: one.gemm(n, ctypes.c_long(k)) / 1e3 for one in (direct, wrapped)]
        rows[f"SGEMM of size {size}, us"] = alternately(201, *times)
    print("| | direct | wrapped | ratio |\n|---|---|---|---|")
    for name, (one, other) in rows.items():
        print(f"| {name} | {one:.2f} | {other:.2f} | {other / one:.3f} |")
    if len(rows) == 3:
        print("GEMM was skipped: there is no GPU.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as default:
        place = Path(sys.argv[1] if sys.argv[1:] else default).absolute()
        place.mkdir(exist_ok=True)
        measure(place, Path(sys.argv[2]) if sys.argv[2:] else prepare(place))
