"""Measure a binary that `cuwheel wrap` has wrapped against one that links cuBLAS directly: an import, a call, a GEMM.

A wrapped binary calls cuBLAS through a small library, the wrapper, which opens cuBLAS at the first call. A GEMM is a
product of matrices.

`wrapper.py DIR` keeps the two binaries in DIR. `wrapper.py DIR CUBLAS_DIR` only measures them, with that cuBLAS and
the standard library alone, so it runs on a GPU machine that has no network. Their source is wrapper.cpp.
"""

import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

BENCHMARKS = Path(__file__).resolve().parent
DIRECT_BINARY = "direct.so"
WRAPPED_BINARY = "bench/wrapped.so"
# Loads the binary in its argument, and prints the milliseconds that this took and the process's peak megabytes.
IMPORT_PROGRAM = (
    "import ctypes, sys, time; start = time.perf_counter(); ctypes.CDLL(sys.argv[1]); end = time.perf_counter();"
    " print((end - start) * 1e3, next(int(l.split()[1]) for l in open('/proc/self/status') if 'VmHWM' in l) / 1e3)"
)
CALLS_PER_ROUND = 2_000_000
GEMMS_PER_ROUND_BY_SIZE = {64: 1000, 4096: 5}


class ImportCost(NamedTuple):
    """What it takes to load a binary into a new Python."""

    milliseconds: float
    megabytes: float


def build_binaries(folder):
    """Put the direct binary and its wrapped copy into a folder. Return the folder of the cuBLAS that they link."""
    sys.path.insert(0, str(BENCHMARKS.parent))
    from cuwheel import config, toolkit, wrap
    from cuwheel.results import Result
    from tests.support.kit import run_checked, unzip_wheels, write_wheel

    settings = config.load({})
    result = Result()
    root = Path(toolkit.install("13.0", ["cublas"], settings, result).root)
    direct = folder / DIRECT_BINARY
    run_checked(
        root / "bin/nvcc", "-O2", "-shared", "-Xcompiler=-fPIC", BENCHMARKS / "wrapper.cpp", "-lcublas", "-o", direct
    )
    with tempfile.TemporaryDirectory() as scratch:
        unwrapped = write_wheel(scratch, "bench", files={WRAPPED_BINARY: direct.read_bytes()})
        wrap.wrap([str(unwrapped)], Path(scratch, "out"), settings, result)
        unzip_wheels(folder, result.wheels[0].path)
    return root / "lib"


def compare(measure, direct, wrapped, rounds):
    """Return the medians of `measure(direct)` and `measure(wrapped)`. They take turns to go first, to share noise."""
    direct_values = []
    wrapped_values = []
    for number in range(rounds):
        if number % 2:
            direct_values.append(measure(direct))
            wrapped_values.append(measure(wrapped))
        else:
            wrapped_values.append(measure(wrapped))
            direct_values.append(measure(direct))
    return statistics.median(direct_values), statistics.median(wrapped_values)


def measure_import(binary, cublas_folder):
    """Return the cost of loading a binary in a new process."""
    inherited = os.environ.get("LD_LIBRARY_PATH", cublas_folder)
    variables = os.environ | {"LD_LIBRARY_PATH": f"{cublas_folder}:{inherited}"}
    output = subprocess.check_output([sys.executable, "-c", IMPORT_PROGRAM, binary], env=variables)
    milliseconds, megabytes = output.split()
    return ImportCost(float(milliseconds), float(megabytes))


def load_binary(path):
    """Load one of the two binaries into this process."""
    binary = ctypes.CDLL(str(path))
    binary.call.restype = ctypes.c_double
    binary.gemm.restype = ctypes.c_double
    return binary


def time_call(binary):
    """Return the nanoseconds of one call to cuBLAS's cheapest function."""
    return binary.call(ctypes.c_long(CALLS_PER_ROUND))


def time_gemm(binary, size, count):
    """Return the mean microseconds of some products of square matrices, or a negative number without a GPU."""
    return binary.gemm(size, ctypes.c_long(count)) / 1e3


def print_measurements(folder, cublas_folder):
    """Measure the two binaries in a folder, and print the table."""
    paths = (folder / DIRECT_BINARY, folder / WRAPPED_BINARY)
    rows = {}
    rows["import, ms"] = compare(lambda path: measure_import(path, cublas_folder).milliseconds, *paths, rounds=11)
    rows["peak memory after the import, MB"] = compare(
        lambda path: measure_import(path, cublas_folder).megabytes, *paths, rounds=3
    )

    for name in ("libcublasLt.so.13", "libcublas.so.13"):
        ctypes.CDLL(str(cublas_folder / name))
    binaries = [load_binary(path) for path in paths]
    rows["a call, ns"] = compare(time_call, *binaries, rounds=101)

    warm_up_times = [time_gemm(binary, size=64, count=1) for binary in binaries]
    has_gpu = min(warm_up_times) > 0
    if has_gpu:
        for size, count in GEMMS_PER_ROUND_BY_SIZE.items():
            time_this_gemm = partial(time_gemm, size=size, count=count)
            rows[f"SGEMM of size {size}, us"] = compare(time_this_gemm, *binaries, rounds=201)

    print("| | direct | wrapped | ratio |\n|---|---|---|---|")
    for name, (direct, wrapped) in rows.items():
        print(f"| {name} | {direct:.2f} | {wrapped:.2f} | {wrapped / direct:.3f} |")
    if not has_gpu:
        print("GEMM was skipped: there is no GPU.")


def main(binaries_folder="", cublas_folder=""):
    """Build the binaries unless a cuBLAS is given, and measure them."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(binaries_folder or scratch).absolute()
        folder.mkdir(exist_ok=True)
        if not cublas_folder:
            cublas_folder = build_binaries(folder)
        print_measurements(folder, Path(cublas_folder))


if __name__ == "__main__":
    main(*sys.argv[1:3])
