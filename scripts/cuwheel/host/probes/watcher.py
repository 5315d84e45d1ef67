"""List the shared libraries that this process has mapped, that is, loaded.

The other scripts of this folder call `mapped_libraries`. This file is also copied alone into a test environment, where
a .pth file imports it in every Python process. If the variable that REPORTS_VARIABLE names holds a folder, each process
writes its list there when it exits.
"""

from __future__ import annotations

import atexit
import json
import os
import re
import sys

REPORTS_VARIABLE = "CUWHEEL_PROBE_REPORTS"

if sys.platform == "win32":
    _CURRENT_PROCESS = -1
    _MAX_MODULES = 65536
    _MAX_PATH_LENGTH = 32768
    _LONG_PATH_PREFIX = r"^\\\\\?\\(?=.:)"  # \\?\ before a drive letter

    def mapped_libraries() -> list[str]:
        """Return the real path of each DLL in this process, sorted."""
        import ctypes

        kernel32 = ctypes.WinDLL("kernel32")
        modules = (ctypes.c_void_p * _MAX_MODULES)()
        bytes_used = ctypes.c_ulong()
        process = ctypes.c_void_p(_CURRENT_PROCESS)
        kernel32.K32EnumProcessModules(process, modules, ctypes.sizeof(modules), ctypes.byref(bytes_used))
        module_count = bytes_used.value // ctypes.sizeof(ctypes.c_void_p)

        paths = []
        buffer = ctypes.create_unicode_buffer(_MAX_PATH_LENGTH)
        for module in modules[1:module_count]:  # the first is the program
            if kernel32.GetModuleFileNameW(ctypes.c_void_p(module), buffer, len(buffer)):
                path = re.sub(_LONG_PATH_PREFIX, "", buffer.value)
                paths.append(os.path.realpath(path))  # Windows spells it as it was asked for, not as it is on disk
        return sorted(paths)

else:

    def mapped_libraries() -> list[str]:
        """Return the real path of each shared library in this process, sorted."""
        paths = set()
        with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as maps:
            for line in maps:
                if "/" in line and ".so" in line:
                    paths.add(line[line.index("/") :].rstrip("\n"))
        return sorted(paths)


def _write_report() -> None:
    report_path = os.path.join(os.environ[REPORTS_VARIABLE], f"{os.getpid()}.json")
    with open(report_path, "w", encoding="utf-8") as stream:
        json.dump(mapped_libraries(), stream)


if REPORTS_VARIABLE in os.environ:
    atexit.register(_write_report)
