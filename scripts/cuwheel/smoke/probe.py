"""Runs inside the environment under test, so it uses the standard library alone.

As a module, imported by a .pth file, it notes what each Python process had mapped when it exits. As a script it
imports packages, or looks for a GPU, and writes a report.
"""

import atexit
import ctypes
import importlib
import json
import os
import sys
from typing import Any

REPORTS = "CUWHEEL_PROBE_REPORTS"


def mapped() -> list[str]:
    with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as stream:
        return sorted({line[line.index("/") :].rstrip("\n") for line in stream if "/" in line and ".so" in line})


def report(**facts: Any) -> None:
    with open(os.path.join(os.environ[REPORTS], f"{os.getpid()}.json"), "w", encoding="utf-8") as stream:
        json.dump(facts, stream)


def find_gpu() -> dict[str, Any]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"problem": "no NVIDIA driver is installed"}
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    status = (
        driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0) or driver.cuDeviceGetName(name, 256, device)
    )
    return {"problem": f"the NVIDIA driver offers no GPU (error {status})"} if status else {"gpu": name.value.decode()}


def use(modules: list[str], wrappers: list[str]) -> dict[str, Any]:
    for module in modules:
        try:
            importlib.import_module(module)
        except BaseException as error:
            return {"module": module, "error": f"{type(error).__name__}: {error}", "mapped": mapped()}
    absent = sum(ctypes.CDLL(wrapper).cuwheel_bind_all() for wrapper in wrappers)
    return {"absent": absent, "mapped": mapped()}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    report(**(use(request["modules"], request["wrappers"]) if request else find_gpu()))
elif REPORTS in os.environ:
    atexit.register(lambda: report(mapped=mapped()))
