"""The probe that has the driver load fatbins, the containers of device code, on one GPU. No kernel is launched.

Its events:
    no_context, status                 why the GPU cannot be used; nothing follows
    started                            the number of the job that is about to be loaded
    number, status, kernels, seconds   how that job went: the driver's status, and how many kernels it has if known
    out_of_time                        the time for compiling PTX is spent, and the process ends

A probe is a script that runs in a child process, and reports by calling `emit`. Each call is an event. A fatbin holds
machine code, or PTX that the driver must compile just in time (JIT).

A call into the driver raises CudaError if it fails, and AttributeError if the driver lacks the function. `output_of`
calls a function that stores its result through its first argument, and returns that result. A "module" is a loaded
fatbin.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import threading
import time
from typing import Any, Callable

from .cuda_api import CudaError, Library, open_driver_on, output_of, status_of

_CUDA_SUCCESS = 0
_CU_JIT_INPUT_FATBINARY = 2
_SIGKILL = 9  # Windows has no such signal, and takes it for the exit code


def run(emit: Callable[..., None], gpu: int, jobs: list[dict[str, Any]], jit_seconds: float) -> None:
    """Load each job's fatbin, which is at `offset` in the file `path`, on the GPU of this index.

    A job with `parts` has those fatbins linked and loaded instead. Each is an offset and a size.

    The jobs marked `jit`, whose PTX the driver must compile, come last and share `jit_seconds` in total. The driver
    cannot be interrupted, so that limit ends the process.
    """
    try:
        driver = open_driver_on(gpu)
        load_module = driver.cuModuleLoadData
    except (CudaError, AttributeError) as error:
        emit(no_context=str(error), status=status_of(error))
        return

    def give_up() -> None:
        emit(out_of_time=True)
        os.kill(os.getpid(), _SIGKILL)  # an exit would wait for the driver

    jit_timer = threading.Timer(jit_seconds, give_up)
    jit_timer.daemon = True
    files: dict[str, mmap.mmap] = {}
    for job in jobs:
        path = job["path"]
        if path not in files:
            files[path] = _map_file(path)
        timer_is_started = jit_timer.ident is not None
        if job["jit"] and not timer_is_started:
            jit_timer.start()

        emit(started=job["number"])
        start_time = time.monotonic()
        try:
            if job["parts"]:
                module = _link_and_load(driver, files[path], job["parts"])
            else:
                module = output_of(load_module, _address_in(files[path], job["offset"]))
        except CudaError as error:
            status = error.status
            kernel_count = None
        else:
            status = _CUDA_SUCCESS
            kernel_count = _count_kernels(driver, module)
            with contextlib.suppress(AttributeError, CudaError):
                driver.cuModuleUnload(module)
        emit(number=job["number"], status=status, kernels=kernel_count, seconds=time.monotonic() - start_time)
    jit_timer.cancel()


def _link_and_load(driver: Library, file: mmap.mmap, parts: list[list[int]]) -> Any:
    """Have the driver link relocatable fatbins, and return the module that it loads from the outcome."""
    link = ctypes.c_void_p()
    driver.cuLinkCreate_v2(0, None, None, ctypes.byref(link))
    try:
        for offset, size in parts:
            fatbin = _address_in(file, offset)
            driver.cuLinkAddData_v2(link, _CU_JIT_INPUT_FATBINARY, fatbin, ctypes.c_size_t(size), None, 0, None, None)
        cubin = ctypes.c_void_p()
        driver.cuLinkComplete(link, ctypes.byref(cubin), ctypes.byref(ctypes.c_size_t()))
        return output_of(driver.cuModuleLoadData, cubin)
    finally:
        driver.cuLinkDestroy(link)


def _address_in(file: mmap.mmap, offset: int) -> Any:
    return ctypes.byref(ctypes.c_char.from_buffer(file, offset))


def _map_file(path: str) -> mmap.mmap:
    """Map a file as copy-on-write, since ctypes takes the address only of memory that can be written."""
    with open(path, "rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)


def _count_kernels(driver: Library, module: ctypes.c_void_p) -> int | None:
    """Return how many kernels a loaded module has, or None. Drivers before 550 cannot count them."""
    try:
        return int(output_of(driver.cuModuleGetFunctionCount, module, ctype=ctypes.c_uint).value)
    except (AttributeError, CudaError):
        return None
