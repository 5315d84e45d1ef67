"""Describe the Python that runs this file. It is a probe: a script in a child process that reports through `emit`."""

from __future__ import annotations

import platform
import sys
import sysconfig
from typing import Callable


def run(emit: Callable[..., None]) -> None:
    """Report Python's version, its sys.path, and the system, as in `x86_64, glibc 2.36`."""
    if sys.platform == "win32":
        windows = sys.getwindowsversion()
        system = f"Windows {windows.major}.{windows.minor}.{windows.build}"
    else:
        system = " ".join(platform.libc_ver())
    version = platform.python_version()
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        version += "t"
    emit(version=version, paths=sys.path, system=f"{platform.machine()}, {system}")
