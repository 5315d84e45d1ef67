"""The probe that asks the NVIDIA driver, and its management library NVML, about the GPUs. It creates no context.

Its events:
    driver, nvml_gpus   the driver's version and the number of GPUs, as NVML gives them
    nvml_status         instead, the status that NVML failed with, or None if it is absent
    no_library          why the driver's library cannot be loaded; nothing follows
    library, cuda       that library's path, and the newest CUDA that it runs, such as 12080
    gpus                the fields of a `results.GpuFound` for each GPU
    status              instead, the status that the driver failed with

A probe is a script that runs in a child process, and reports by calling `emit`. Each call is an event.

A `Library` exposes a shared library's C functions. It raises CudaError if one fails, and AttributeError if one is
missing. `int_output_of` calls a function that stores an int through its first argument, and returns that int.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from typing import Any, Callable

from .cuda_api import DRIVER_LIBRARY, CudaError, Library, int_output_of, status_of
from .watcher import mapped_libraries

CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
_MEBIBYTE = 1024 * 1024


class _NvmlMemory(ctypes.Structure):
    """NVML's nvmlMemory_t, in bytes."""

    _fields_ = (("total", ctypes.c_ulonglong), ("free", ctypes.c_ulonglong), ("used", ctypes.c_ulonglong))


def run(emit: Callable[..., None]) -> None:
    """Report the driver and its GPUs, or why there are none."""
    nvml = _start_nvml(emit)
    try:
        driver = Library(DRIVER_LIBRARY)
    except OSError as error:
        emit(no_library=str(error))
        return
    emit(library=_driver_path())
    with contextlib.suppress(AttributeError, CudaError):
        emit(cuda=int_output_of(driver.cuDriverGetVersion))
    try:
        driver.cuInit(0)
        gpus = [_describe_gpu(driver, nvml, index) for index in range(_count_gpus(driver))]
    except CudaError as error:
        emit(status=error.status)
        return
    emit(gpus=gpus)


def _open_nvml() -> Library:
    if sys.platform == "win32":
        try:
            return Library("nvml.dll")
        except OSError:  # older drivers keep it in a folder of its own
            return Library(os.path.expandvars(r"%ProgramW6432%\NVIDIA Corporation\NVSMI\nvml.dll"))
    return Library("libnvidia-ml.so.1")


def _start_nvml(emit: Callable[..., None]) -> Library | None:
    """Report what NVML says of the driver, and return NVML if it works."""
    try:
        nvml = _open_nvml()
        nvml.nvmlInit_v2()
        driver_version = _text_output_of(nvml.nvmlSystemGetDriverVersion)
        gpu_count = int_output_of(nvml.nvmlDeviceGetCount_v2)
    except (OSError, AttributeError, CudaError) as error:
        emit(nvml_status=status_of(error))
        return None
    emit(driver=driver_version, nvml_gpus=gpu_count)
    return nvml


def _driver_path() -> str:
    """Return the path of the driver's library that is loaded, or else its bare name."""
    for path in mapped_libraries():
        if os.path.basename(path).lower().startswith(("libcuda.so", "nvcuda.dll")):
            return path
    return DRIVER_LIBRARY


def _count_gpus(driver: Library) -> int:
    """Return the number of GPUs. A driver that starts, and has no function to count them, is taken to have one."""
    if not hasattr(driver, "cuDeviceGetCount"):
        return 1
    return int_output_of(driver.cuDeviceGetCount)


def _describe_gpu(driver: Library, nvml: Library | None, index: int) -> dict[str, Any]:
    """Return a GPU's name and, where they can be had, its architecture and its memory."""
    device = int_output_of(driver.cuDeviceGet, index)
    gpu: dict[str, Any] = {"index": index, "name": _text_output_of(driver.cuDeviceGetName, device)}
    with contextlib.suppress(AttributeError):
        major = int_output_of(driver.cuDeviceGetAttribute, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        minor = int_output_of(driver.cuDeviceGetAttribute, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
        gpu["arch"] = f"sm_{major}{minor}"
    if nvml:
        with contextlib.suppress(AttributeError, CudaError):  # NVML may refuse this for a partition of a GPU (MIG)
            memory = _memory_of(nvml, pci_bus_id=_text_output_of(driver.cuDeviceGetPCIBusId, device))
            gpu["total_mib"] = memory.total // _MEBIBYTE
            gpu["free_mib"] = memory.free // _MEBIBYTE
    return gpu


def _memory_of(nvml: Library, pci_bus_id: str) -> _NvmlMemory:
    device = ctypes.c_void_p()
    nvml.nvmlDeviceGetHandleByPciBusId_v2(pci_bus_id.encode(), ctypes.byref(device))
    memory = _NvmlMemory()
    nvml.nvmlDeviceGetMemoryInfo(device, ctypes.byref(memory))
    return memory


def _text_output_of(function: Callable[..., None], *arguments: Any) -> str:
    """Call a function whose first two arguments are a buffer and its size, and return the text that it stores."""
    buffer = ctypes.create_string_buffer(256)
    function(buffer, len(buffer), *arguments)
    return buffer.value.decode(errors="replace")
