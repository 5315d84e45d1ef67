"""Describe this Python."""

from __future__ import annotations

import platform
import sys
from typing import Callable


def run(emit: Callable[..., None]) -> None:
    if sys.platform == "win32":
        system = "Windows {}.{}.{}".format(*sys.getwindowsversion()[:3])
    else:
        system = " ".join(platform.libc_ver())
    emit(version=platform.python_version(), paths=sys.path, system=f"{platform.machine()}, {system}")
