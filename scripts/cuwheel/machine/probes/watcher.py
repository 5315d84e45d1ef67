"""Note what a process has mapped. Copied into an environment and imported by a .pth file, it does so at exit."""

from __future__ import annotations

import atexit
import json
import os

REPORTS = "CUWHEEL_PROBE_REPORTS"


def mapped() -> list[str]:
    with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as stream:
        return sorted({line[line.index("/") :].rstrip("\n") for line in stream if "/" in line and ".so" in line})


def _report() -> None:
    with open(os.path.join(os.environ[REPORTS], f"{os.getpid()}.json"), "w", encoding="utf-8") as stream:
        json.dump(mapped(), stream)


if REPORTS in os.environ:
    atexit.register(_report)
