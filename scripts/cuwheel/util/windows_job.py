"""Run a process in a Windows job object. A job holds a process and all that it starts, and they end when it closes.

The constants and the layouts are those of the Win32 API.
"""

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

SUSPENDED = 0x4  # CREATE_SUSPENDED, for subprocess.Popen's `creationflags`
_BASIC_ACCOUNTING_INFORMATION = 1
_BASIC_ACCOUNTING_SIZE = 48
_EXTENDED_LIMIT_INFORMATION = 9
_EXTENDED_LIMIT_SIZE = 144 if ctypes.sizeof(HANDLE) == 8 else 112
_LIMIT_DIE_ON_UNHANDLED_EXCEPTION = 0x400  # no dialog after a crash
_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
_SEM_FAILCRITICALERRORS = 0x1  # no dialog for a missing DLL; children inherit this error mode
_SECONDS_TO_END = 10  # a process that is stuck in a driver cannot be ended

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = HANDLE
_kernel32.SetErrorMode(_kernel32.GetErrorMode() | _SEM_FAILCRITICALERRORS)


@contextlib.contextmanager
def holding(child: "subprocess.Popen[Any]") -> Iterator[None]:
    """Put a child that was made SUSPENDED into a job, and let it run. Afterwards its tree has ended.

    Breaking away from the job is not allowed. If it were, every process that a virtual environment's Python starts
    would silently leave it.
    """
    job = HANDLE(_kernel32.CreateJobObjectW(None, None))
    process = HANDLE(int(vars(child)["_handle"]))
    limit_flags = _LIMIT_KILL_ON_JOB_CLOSE | _LIMIT_DIE_ON_UNHANDLED_EXCEPTION

    # LimitFlags is at offset 16 of JOBOBJECT_EXTENDED_LIMIT_INFORMATION.
    limits = struct.pack("16xI", limit_flags).ljust(_EXTENDED_LIMIT_SIZE, b"\0")
    try:
        _check(_kernel32.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, limits, len(limits)))
        _check(_kernel32.AssignProcessToJobObject(job, process))
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
        yield
    finally:
        _kernel32.TerminateJobObject(job, 1)
        child.kill()
        deadline = time.monotonic() + _SECONDS_TO_END
        while _count_active_processes(job) and time.monotonic() < deadline:  # until their files are closed
            time.sleep(0.01)
        _kernel32.CloseHandle(job)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


def _count_active_processes(job: HANDLE) -> int:
    accounting = ctypes.create_string_buffer(_BASIC_ACCOUNTING_SIZE)
    _kernel32.QueryInformationJobObject(job, _BASIC_ACCOUNTING_INFORMATION, accounting, len(accounting), None)
    (active_processes,) = struct.unpack_from("40xI", accounting)  # ActiveProcesses is at offset 40
    return int(active_processes)
