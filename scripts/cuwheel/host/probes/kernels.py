"""Give fatbins to the driver, on one GPU."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import threading
import time
from typing import Any, Callable

from .driver import Failed, enter, made


def run(emit: Callable[..., None], gpu: int, jobs: list[dict[str, Any]], jit_seconds: float) -> None:
    """Jobs that need compiling come last. The driver cannot be interrupted, so their time limit ends the process."""
    try:
        cuda = enter(gpu)
        load = cuda.cuModuleLoadData
    except (Failed, AttributeError) as error:
        emit(no_context=str(error), status=getattr(error, "status", None))
        return
    images: dict[str, mmap.mmap] = {}

    def give_up() -> None:
        emit(out_of_time=True)
        os.kill(os.getpid(), 9)  # an exit would wait for the driver

    timer = threading.Timer(jit_seconds, give_up)
    timer.daemon = True
    for job in jobs:
        if job["path"] not in images:
            with open(job["path"], "rb") as stream:
                images[job["path"]] = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
        if job["jit"] and timer.ident is None:
            timer.start()
        emit(started=job["number"])
        start, status, count = time.monotonic(), 0, None
        try:
            module = made(load, ctypes.byref(ctypes.c_char.from_buffer(images[job["path"]], job["offset"])))
        except Failed as error:
            status = error.status
        else:
            with contextlib.suppress(AttributeError, Failed):  # drivers before 550 cannot count
                count = made(cuda.cuModuleGetFunctionCount, module, kind=ctypes.c_uint).value
            with contextlib.suppress(AttributeError, Failed):
                cuda.cuModuleUnload(module)
        emit(number=job["number"], status=status, kernels=count, seconds=time.monotonic() - start)
    timer.cancel()
