"""Libraries with real device code, from nvcc."""

import functools
import tempfile
from pathlib import Path

from tests.support.kit import sh

_KERNEL = """
__global__ void kernel{0}(int *x) {{ *x = 42; }}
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
def compiled(toolkit, *units, flags=()):
    """One translation unit, and so one fatbin, for each string of targets such as "sm_80 compute_80".

    `launchN` returns 0 if unit N's kernel runs, else CUDA's error.
    """
    with tempfile.TemporaryDirectory() as folder:
        for number, targets in enumerate(units):
            Path(folder, f"{number}.cu").write_text(_KERNEL.format(number))
            codes = [f"-gencode=arch=compute_{target.partition('_')[2]},code={target}" for target in targets.split()]
            sh(toolkit / "bin/nvcc", "-c", "-Xcompiler=-fPIC", *codes, *flags, f"{number}.cu", cwd=folder)
        sh(
            toolkit / "bin/nvcc",
            "-shared",
            *(codes if "-rdc=true" in flags else ()),
            *(f"{number}.o" for number in range(len(units))),
            "-o",
            "out.so",
            cwd=folder,
        )
        return Path(folder, "out.so").read_bytes()
