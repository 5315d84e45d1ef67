"""Call the NVIDIA driver and CUDA's libraries through ctypes, with an exception for each status that is a failure."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any, Callable

if sys.platform == "win32":
    DRIVER_LIBRARY = "nvcuda.dll"
else:
    DRIVER_LIBRARY = "libcuda.so.1"

_LOAD_LIBRARY_SEARCH_SYSTEM32 = 0x800
_STATUS_ACCESS_VIOLATION = 0xC0000005 - 2**32  # signed, as os.kill takes it


class CudaError(Exception):
    """A function returned a status other than success."""

    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} returned {status}")
        self.status = status


class Library:
    """A shared library whose functions, which are its attributes, return a status.

    A call raises CudaError unless the status is 0. Naming a function that the library lacks raises AttributeError.
    """

    def __init__(self, name: str, *, already_loaded: bool = False) -> None:
        """Open a library by its name or path. With `already_loaded`, `name` is the path of a loaded library."""
        if sys.platform == "win32":
            if os.path.isabs(name):
                self._cdll = ctypes.CDLL(name)
            else:  # the driver is in System32, which is where cudart takes it from
                self._cdll = ctypes.CDLL(name, winmode=_LOAD_LIBRARY_SEARCH_SYSTEM32)
        elif already_loaded:
            self._cdll = ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
        else:
            self._cdll = ctypes.CDLL(name)

    def __getattr__(self, name: str) -> Callable[..., None]:
        function = self._cdll[name]

        def call(*arguments: Any) -> None:
            try:
                status = function(*arguments)
            except OSError as crash:  # only on Windows does ctypes catch a crash. The process is not fit to go on.
                print(f"{name} crashed: {crash}", file=sys.stderr, flush=True)
                os.kill(os.getpid(), _STATUS_ACCESS_VIOLATION)  # there, the "signal" becomes the exit code
                raise
            if status:
                raise CudaError(name, status)

        return call


def output_of(function: Callable[..., None], *arguments: Any, ctype: Any = ctypes.c_void_p) -> Any:
    """Call a function that stores its result through its first argument, and return that result as a `ctype`."""
    result = ctype()
    function(ctypes.byref(result), *arguments)
    return result


def int_output_of(function: Callable[..., None], *arguments: Any) -> int:
    """Call a function that stores an int through its first argument, and return that."""
    return int(output_of(function, *arguments, ctype=ctypes.c_int).value)


def status_of(error: Exception) -> int | None:
    """Return the status that a function failed with, or None for another kind of error."""
    if isinstance(error, CudaError):
        return error.status
    return None


def open_driver_on(gpu_index: int) -> Library:
    """Return the driver, with a GPU's primary context made current. cudart and the libraries use that same context."""
    driver = Library(DRIVER_LIBRARY)
    driver.cuInit(0)
    # Look these up first, so that a missing function raises AttributeError before the calls below can fail.
    set_current = driver.cuCtxSetCurrent
    retain_primary_context = driver.cuDevicePrimaryCtxRetain
    device = int_output_of(driver.cuDeviceGet, gpu_index)
    set_current(output_of(retain_primary_context, device))
    return driver
