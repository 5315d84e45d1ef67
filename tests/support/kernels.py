"""Compile libraries with real GPU code, with nvcc.

A fatbin is the container of one source file's GPU code. A target such as `sm_80` gives machine code, and `compute_80`
gives PTX, the intermediate code that the driver compiles at run time.
"""

import functools
import tempfile
from pathlib import Path

from tests.support.kit import run_checked

CALL_ACROSS_FILES = "-DCALL_ACROSS_FILES"  # with this flag, each kernel calls a device function of the second unit
_SOURCE_TEMPLATE = """
#ifdef CALL_ACROSS_FILES
__device__ int answer1();
__device__ int answer{0}() {{ return 42; }}
__global__ void kernel{0}(int *x) {{ *x = answer1(); }}
#else
__global__ void kernel{0}(int *x) {{ *x = 42; }}
#endif
extern "C" int launch{0}() {{
    int *device, host = 0;
    cudaMalloc(&device, sizeof host);
    kernel{0}<<<1, 1>>>(device);
    int status = cudaGetLastError();
    cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost);
    return status ? status : host - 42;
}}
"""


@functools.cache
def compile_kernels(toolkit, *units, flags=()):
    """Return the bytes of a library with a translation unit, and so a fatbin, for each string like "sm_80 compute_80".

    Its function `launchN` returns 0 if the kernel of unit N runs, and otherwise CUDA's error.
    """
    nvcc = toolkit / "bin/nvcc"
    with tempfile.TemporaryDirectory() as folder:
        objects = []
        for number, targets in enumerate(units):
            Path(folder, f"{number}.cu").write_text(_SOURCE_TEMPLATE.format(number))
            run_checked(nvcc, "-c", "-Xcompiler=-fPIC", *_gencode_flags(targets), *flags, f"{number}.cu", cwd=folder)
            objects.append(f"{number}.o")

        link_flags = []
        if "-rdc=true" in flags:  # relocatable device code is linked for its targets too
            link_flags = _gencode_flags(units[-1])
        run_checked(nvcc, "-shared", *link_flags, *objects, "-o", "out.so", cwd=folder)
        return Path(folder, "out.so").read_bytes()


def _gencode_flags(targets):
    """Return nvcc's flags for a string of targets such as "sm_80 compute_80"."""
    flags = []
    for target in targets.split():
        architecture = target.partition("_")[2]
        flags.append(f"-gencode=arch=compute_{architecture},code={target}")
    return flags
