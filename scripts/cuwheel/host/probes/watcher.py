"""Note what a process has mapped. Copied into an environment and imported by a .pth file, it does so at exit."""

from __future__ import annotations

import atexit
import json
import os
import re
import sys

REPORTS = "CUWHEEL_PROBE_REPORTS"


def mapped() -> list[str]:
    if sys.platform == "win32":  # it names a module as it was asked for, so each is looked up for its true spelling
        import ctypes

        kernel, name = ctypes.WinDLL("kernel32"), ctypes.create_unicode_buffer(32768)
        modules, size = (ctypes.c_void_p * 65536)(), ctypes.c_ulong()
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
        return sorted(
            os.path.realpath(re.sub(r"^\\\\\?\\(?=.:)", "", name.value))
            for module in modules[1 : size.value // ctypes.sizeof(ctypes.c_void_p)]  # the first is the program
            if kernel.GetModuleFileNameW(ctypes.c_void_p(module), name, len(name))
        )
    with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as stream:
        return sorted({line[line.index("/") :].rstrip("\n") for line in stream if "/" in line and ".so" in line})


def _report() -> None:
    with open(os.path.join(os.environ[REPORTS], f"{os.getpid()}.json"), "w", encoding="utf-8") as stream:
        json.dump(mapped(), stream)


if REPORTS in os.environ:
    atexit.register(_report)
