"""Windows' job objects. A job holds a process and all that it starts, and they end with whoever holds the job."""

import contextlib
import ctypes
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from ctypes.wintypes import HANDLE
from typing import Any

assert sys.platform == "win32"

SUSPENDED = 0x4  # a creation flag
_ACCOUNTING, _LIMITS = 1, 9  # classes of information
_NO_CRASH_DIALOG, _END_ON_CLOSE = 0x400, 0x2000
_NO_LOADER_DIALOG = 0x1  # an error mode, which children inherit
_PATIENCE = 10  # seconds; a process that is stuck in a driver cannot be ended
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = HANDLE
_kernel.SetErrorMode(_kernel.GetErrorMode() | _NO_LOADER_DIALOG)


@contextlib.contextmanager
def holding(child: "subprocess.Popen[Any]") -> Iterator[None]:
    """Run a child that was made SUSPENDED. Afterwards, what is left of its tree has ended and closed its files.

    No process may leave the job: if any might, all that a virtual environment's Python starts would, unasked.
    """
    job, handle = HANDLE(_kernel.CreateJobObjectW(None, None)), HANDLE(int(vars(child)["_handle"]))
    limits = struct.pack("16xI", _END_ON_CLOSE | _NO_CRASH_DIALOG).ljust(
        144 if ctypes.sizeof(HANDLE) == 8 else 112, b"\0"
    )
    try:
        if not (
            _kernel.SetInformationJobObject(job, _LIMITS, limits, len(limits))
            and _kernel.AssignProcessToJobObject(job, handle)
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        ctypes.WinDLL("ntdll").NtResumeProcess(handle)
        yield
    finally:
        _kernel.TerminateJobObject(job, 1)
        child.kill()
        deadline = time.monotonic() + _PATIENCE
        while _running(job) and time.monotonic() < deadline:
            time.sleep(0.01)
        _kernel.CloseHandle(job)


def _running(job: HANDLE) -> int:
    counts = ctypes.create_string_buffer(48)
    _kernel.QueryInformationJobObject(job, _ACCOUNTING, counts, len(counts), None)
    return int(struct.unpack_from("40xI", counts)[0])
