"""Ask the driver and NVML about the GPUs. This creates no context."""

from __future__ import annotations

import contextlib
import ctypes
from ctypes import byref, c_int, c_void_p
from typing import Any, Callable

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


class Failed(Exception):  # noqa: N818
    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} returned {status}")
        self.status = status


class Library:
    """Every function returns 0 for success, or raises Failed. An absent one raises AttributeError."""

    def __init__(self, name: str, mode: int = ctypes.DEFAULT_MODE) -> None:
        self.raw = ctypes.CDLL(name, mode)

    def __getattr__(self, name: str) -> Callable[..., None]:
        function = self.raw[name]

        def call(*arguments: Any) -> None:
            status = function(*arguments)
            if status:
                raise Failed(name, status)

        return call


def made(function: Callable[..., None], *arguments: Any, kind: Any = c_void_p) -> Any:
    """What a function stores through its first argument."""
    result = kind()
    function(byref(result), *arguments)
    return result


def enter(index: int) -> Library:
    """The driver, with that GPU's primary context current. cudart and the libraries use the same one."""
    cuda = Library("libcuda.so.1")
    cuda.cuInit(0)
    cuda.cuCtxSetCurrent(made(cuda.cuDevicePrimaryCtxRetain, made(cuda.cuDeviceGet, index, kind=c_int)))
    return cuda


def _text(function: Callable[..., None], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(256)
    function(buffer, len(buffer), *arguments)
    return buffer.value.decode(errors="replace")


def _nvml(emit: Callable[..., None]) -> Library | None:
    try:
        nvml = Library("libnvidia-ml.so.1")
        nvml.nvmlInit_v2()
        emit(
            driver=_text(nvml.nvmlSystemGetDriverVersion), nvml_gpus=made(nvml.nvmlDeviceGetCount_v2, kind=c_int).value
        )
    except (OSError, AttributeError, Failed) as error:
        emit(nvml_status=getattr(error, "status", None))
        return None
    return nvml


def _gpu(cuda: Library, nvml: Library | None, index: int) -> dict[str, Any]:
    device = made(cuda.cuDeviceGet, index, kind=c_int)
    facts: dict[str, Any] = {"index": index, "name": _text(cuda.cuDeviceGetName, device)}
    with contextlib.suppress(AttributeError):
        facts["arch"] = "sm_" + "".join(
            str(made(cuda.cuDeviceGetAttribute, a, device, kind=c_int).value) for a in (_MAJOR, _MINOR)
        )
    with contextlib.suppress(AttributeError, Failed):  # a MIG instance may not be told its GPU's memory
        if nvml:
            handle, memory = c_void_p(), (ctypes.c_ulonglong * 3)()
            nvml.nvmlDeviceGetHandleByPciBusId_v2(_text(cuda.cuDeviceGetPCIBusId, device).encode(), byref(handle))
            nvml.nvmlDeviceGetMemoryInfo(handle, memory)
            facts.update(total_mib=memory[0] >> 20, free_mib=memory[1] >> 20)
    return facts


def run(emit: Callable[..., None]) -> None:
    nvml = _nvml(emit)
    try:
        cuda = Library("libcuda.so.1")
    except OSError as error:
        emit(no_library=str(error))
        return
    with open("/proc/self/maps", errors="replace") as maps:
        emit(library=next((line[line.index("/") :].strip() for line in maps if "/libcuda.so" in line), "libcuda.so.1"))
    try:
        with contextlib.suppress(AttributeError, Failed):
            emit(cuda=made(cuda.cuDriverGetVersion, kind=c_int).value)
        cuda.cuInit(0)
        count = made(cuda.cuDeviceGetCount, kind=c_int).value if hasattr(cuda, "cuDeviceGetCount") else 1
        emit(gpus=[_gpu(cuda, nvml, index) for index in range(count)])
    except Failed as error:
        emit(status=error.status)
