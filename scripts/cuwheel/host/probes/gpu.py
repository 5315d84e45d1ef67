"""Use a GPU for the test computations: copy arrays to and from it, and launch a kernel.

`cuwheel smoke` tests each CUDA library that a wheel loads, such as cuBLAS, with a small computation whose answer is
known. Those tests use this module for their inputs and results. They run in a child process that ends soon, so nothing
is freed.

The NVIDIA driver is called through ctypes. Many of its functions store their result through a pointer in the first
argument. `output_of(function, *rest)` supplies that pointer, and returns the result.
"""

from __future__ import annotations

import ctypes
from ctypes import c_float, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple, Sequence

from .cuda_api import open_driver_on, output_of


class Answer(NamedTuple):
    """What a computation gave, and what it should have given."""

    actual: Sequence[float]
    expected: Sequence[float]


class Gpu:
    """One GPU, ready for use. `arch` is its architecture, such as `sm_90`.

    Its primary context, the driver's state that all CUDA libraries in a process share, is made the current context.
    """

    def __init__(self, index: int, arch: str) -> None:
        self.driver = open_driver_on(index)
        self.arch = arch

    def upload(self, values: Sequence[float], ctype: Any = c_float) -> c_void_p:
        """Copy values into a new array on the GPU, and return its address."""
        host_array = (ctype * len(values))(*values)
        size = c_size_t(ctypes.sizeof(host_array))
        device_array: c_void_p = output_of(self.driver.cuMemAlloc_v2, size)
        self.driver.cuMemcpyHtoD_v2(device_array, host_array, size)
        return device_array

    def download(self, device_array: c_void_p, count: int, ctype: Any = c_float) -> list[float]:
        """Wait for the GPU, and return the first `count` values of an array on it."""
        host_array = (ctype * count)()
        self.driver.cuCtxSynchronize()
        self.driver.cuMemcpyDtoH_v2(host_array, device_array, c_size_t(ctypes.sizeof(host_array)))
        return list(host_array)

    def launch(self, image: Any, kernel_name: bytes) -> list[float]:
        """Run a kernel in one GPU thread, and return the int that it stores through its argument, as a list of one.

        `image` is the compiled code: a cubin (machine code) or PTX (intermediate code). The result has the type that
        `Answer.actual` takes, a list of numbers, so that it is compared like the result of any other computation.
        """
        result = self.upload([0], c_int)
        # A driver that lacks this function raises AttributeError, and the caller then skips the test. Look it up before
        # loading the image, since an error from the load would count as a failed test instead.
        get_function = self.driver.cuModuleGetFunction
        module = output_of(self.driver.cuModuleLoadData, image)
        kernel = output_of(get_function, module, kernel_name)
        grid = (1, 1, 1)
        block = (1, 1, 1)
        shared_bytes = 0
        stream = None
        arguments = (c_void_p * 1)(ctypes.addressof(result))
        self.driver.cuLaunchKernel(kernel, *grid, *block, shared_bytes, stream, arguments, None)
        return self.download(result, 1, c_int)
