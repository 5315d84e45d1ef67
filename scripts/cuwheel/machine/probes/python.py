"""Describe this Python."""

from __future__ import annotations

import platform
import sys
from typing import Callable


def run(emit: Callable[..., None]) -> None:
    emit(
        version=platform.python_version(),
        paths=sys.path,
        system=f"{platform.machine()}, {' '.join(platform.libc_ver())}",
    )
