"""Import a package, bind its wrappers, and try the CUDA libraries that it loaded."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import re
from typing import Any, Callable

from . import operations
from .driver import Failed, Library
from .watcher import mapped


def run(
    emit: Callable[..., None],
    modules: list[str],
    wrappers: list[str],
    later: list[dict[str, Any]],
    asked_by: dict[str, dict[str, str]],
    gpu: dict[str, Any] | None,
    operate: bool,
) -> None:
    """`later` holds the binaries that a user may load after the import. Of each group, one is enough."""
    for module in modules:
        emit(importing=module)
        try:
            importlib.import_module(module)
        except BaseException as error:
            emit(error=f"{type(error).__name__}: {error}", mapped=mapped())
            return
    emit(imported=True, mapped=mapped())
    for group in later:
        if set(mapped()).isdisjoint(group["paths"]):
            emit(loading=group["member"])
            problem = _load(group)
            emit(loading=None, not_loaded={group["member"]: problem} if problem else {})
    now = mapped()
    emit(absent=sum(ctypes.CDLL(path).cuwheel_bind_all() for path in wrappers if path in now))
    emit(mapped_later=mapped())
    known = {name.lower(): name for name in (*asked_by, *operations.NAMES)}
    libraries = [(known[_stem(path)], path) for path in mapped() if _stem(path) in known]
    emit(versions={path: _version(path, asked_by[name]) for name, path in libraries if name in asked_by})
    if operate:
        operations.run(emit, libraries, gpu)


def _stem(path: str) -> str:
    """`cublaslt` for libcublasLt.so.12 and for cublasLt64_12.dll."""
    name = os.path.basename(path).lower()
    match = re.match(r"([a-z_-]+?)(?:64)?_\d" if name.endswith(".dll") else r"lib(\w+)", name)
    return match[1] if match else ""


def _load(group: dict[str, Any]) -> str:
    """As `from package import module` does, since a package may prepare for that in its __getattr__."""
    problem = ""
    for path in group["paths"] if not group["module"] else [""]:
        try:
            parent, _, name = group["module"].rpartition(".")
            if path:
                ctypes.CDLL(path)
            elif not (parent and hasattr(importlib.import_module(parent), name)):
                importlib.import_module(group["module"])
            return ""
        except BaseException as error:
            problem = f"{type(error).__name__}: {error}".partition("\n")[0]
    return problem


def _version(path: str, asked_by: dict[str, str]) -> str:
    with contextlib.suppress(OSError, AttributeError, Failed):
        library, parts = Library(path, loaded=True), [ctypes.c_int() for _ in range(3)]
        if "pair" in asked_by:
            getattr(library, asked_by["pair"])(ctypes.byref(parts[0]), ctypes.byref(parts[1]))
            return f"{parts[0].value}.{parts[1].value}"
        for number, part in enumerate(parts):
            getattr(library, asked_by["property"])(number, ctypes.byref(part))
        return ".".join(str(part.value) for part in parts)
    return ""
