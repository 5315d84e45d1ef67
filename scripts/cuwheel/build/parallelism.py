"""Work out how many compilers a build may run at once without running out of memory."""

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path

_GIB = 1 << 30
_MEMORY_PER_JOB = 2 * _GIB
_MEMORY_PER_TORCH_JOB = 4 * _GIB  # nvcc reads all of torch's headers once for each architecture
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_jobs(with_torch: bool) -> int:
    """Return one job for each core, or fewer if the memory would not hold them."""
    return jobs_for(_cores(), _available_memory(), with_torch)


def jobs_for(cores: int, memory: int, with_torch: bool) -> int:
    """Return the number of jobs for this many cores and bytes of memory."""
    per_job = _MEMORY_PER_TORCH_JOB if with_torch else _MEMORY_PER_JOB
    return max(1, min(cores, memory // per_job))


if sys.platform == "win32":

    def _cores() -> int:
        return os.cpu_count() or 1

    def _available_memory() -> int:
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its own size
        ctypes.WinDLL("kernel32").GlobalMemoryStatusEx(status)
        return int(status[2])  # ullAvailPhys

else:

    def _cores() -> int:
        return len(os.sched_getaffinity(0))

    def _available_memory() -> int:
        """Return the bytes that the system can give, and no more than a container's limit."""
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
        with contextlib.suppress(OSError):
            if match := re.search(r"MemAvailable:\s+(\d+) kB", Path("/proc/meminfo").read_text("ascii")):
                limits.append(int(match[1]) * 1024)
        for path in _CONTAINER_LIMITS:
            with contextlib.suppress(OSError, ValueError):  # `max` stands for no limit
                limits.append(int(Path(path).read_text("ascii")))
        return min(limits)
