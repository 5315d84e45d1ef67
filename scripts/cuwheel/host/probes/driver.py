"""Ask the driver and NVML about the GPUs. This creates no context."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from ctypes import byref, c_int, c_void_p
from typing import Any, Callable

from .watcher import mapped

# On Windows the driver is in System32, where cudart takes it from. Older drivers keep NVML in a folder of its own.
_IN_SYSTEM32 = 0x800
_CRASH = 0xC0000005 - 2**32  # os.kill makes this the exit code there
if sys.platform == "win32":
    _DRIVER = "nvcuda.dll"
    _NVML = ["nvml.dll", os.path.expandvars(r"%ProgramW6432%\NVIDIA Corporation\NVSMI\nvml.dll")]
else:
    _DRIVER, _NVML = "libcuda.so.1", ["libnvidia-ml.so.1"]
_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


class Failed(Exception):  # noqa: N818
    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} returned {status}")
        self.status = status


class Library:
    """Every function returns 0 for success, or raises Failed. An absent one raises AttributeError."""

    def __init__(self, name: str, loaded: bool = False) -> None:
        """With `loaded`, `name` is the path of a library that the process has already."""
        if sys.platform == "win32":
            self.raw = ctypes.CDLL(name, winmode=None if os.path.isabs(name) else _IN_SYSTEM32)
        else:
            self.raw = ctypes.CDLL(name, os.RTLD_NOLOAD if loaded else ctypes.DEFAULT_MODE)

    def __getattr__(self, name: str) -> Callable[..., None]:
        function = self.raw[name]

        def call(*arguments: Any) -> None:
            try:
                status = function(*arguments)
            except OSError as crash:  # only on Windows does ctypes catch one. The process is not fit to go on.
                print(f"{name} crashed: {crash}", file=sys.stderr, flush=True)
                os.kill(os.getpid(), _CRASH)
                raise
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
    cuda = Library(_DRIVER)
    cuda.cuInit(0)
    cuda.cuCtxSetCurrent(made(cuda.cuDevicePrimaryCtxRetain, made(cuda.cuDeviceGet, index, kind=c_int)))
    return cuda


def _text(function: Callable[..., None], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(256)
    function(buffer, len(buffer), *arguments)
    return buffer.value.decode(errors="replace")


def _nvml(emit: Callable[..., None]) -> Library | None:
    try:
        try:
            nvml = Library(_NVML[0])
        except OSError:
            nvml = Library(_NVML[-1])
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
        cuda = Library(_DRIVER)
    except OSError as error:
        emit(no_library=str(error))
        return
    paths = (path for path in mapped() if os.path.basename(path).lower().startswith(("libcuda.so", "nvcuda.dll")))
    emit(library=next(paths, _DRIVER))
    try:
        with contextlib.suppress(AttributeError, Failed):
            emit(cuda=made(cuda.cuDriverGetVersion, kind=c_int).value)
        cuda.cuInit(0)
        count = made(cuda.cuDeviceGetCount, kind=c_int).value if hasattr(cuda, "cuDeviceGetCount") else 1
        emit(gpus=[_gpu(cuda, nvml, index) for index in range(count)])
    except Failed as error:
        emit(status=error.status)
