"""The probe that imports a package, loads the rest of its CUDA binaries, and tries the CUDA libraries that they use.

Its events, in order:
    importing            the module that is about to be imported
    error or imported    how the imports ended, with `mapped`: the libraries in the process. Nothing follows an error.
    loading, not_loaded  the binary that is being loaded after the import, and {binary: why} for one that fails
    reached              {module: True} for a module that was imported to load such a binary
    absent               how many functions the wrappers of `cuwheel wrap` cannot find
    mapped_later         the libraries in the process after all that
    versions             {path: the version that a CUDA library gives}
The events of operations.py follow.

A probe is a script that runs in a child process, and reports by calling `emit`. Each call is an event. A wrapper is a
library that `cuwheel wrap` adds to a wheel, which finds CUDA's functions at run time.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import re
from typing import Any, Callable, Iterable

from . import operations
from .cuda_api import CudaError, Library
from .watcher import mapped_libraries

_VERSION_PROPERTIES = (0, 1, 2)  # CUDA's MAJOR_VERSION, MINOR_VERSION and PATCH_LEVEL


def run(
    emit: Callable[..., None],
    modules: list[str],
    wrappers: list[str],
    later: list[dict[str, Any]],
    asked_by: dict[str, dict[str, str]],
    gpu: dict[str, Any] | None,
    operate: bool,
) -> None:
    """Import `modules`, and report what that loads.

    `wrappers` are the paths of the package's wrappers.

    `later` holds the binaries that a user may load after the import. Each has its `member`, the path in the wheel; the
    `paths` of its builds for several CUDA versions, of which only one must load; its `module` if it is an extension;
    and its `loader`, a Python module that loads it, if there is one.

    `asked_by` names, for each CUDA library, the function that returns its version. With `operate`, each library is
    given a small test computation, on `gpu` if there is one.
    """
    for module in modules:
        emit(importing=module)
        try:
            importlib.import_module(module)
        except BaseException as error:
            emit(error=_describe(error), mapped=mapped_libraries())
            return
    emit(imported=True, mapped=mapped_libraries())

    for binary in later:
        _load_unless_loaded(emit, binary)
    emit(absent=_bind_wrappers(wrappers))
    emit(mapped_later=mapped_libraries())

    libraries = _mapped_cuda_libraries([*asked_by, *operations.LIBRARY_NAMES])
    emit(versions={path: _query_version(path, asked_by[name]) for name, path in libraries if name in asked_by})
    if operate:
        operations.run(emit, libraries, gpu)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _load_unless_loaded(emit: Callable[..., None], binary: dict[str, Any]) -> None:
    """Load one entry of `later`, and report how that went."""
    if not set(mapped_libraries()).isdisjoint(binary["paths"]):
        return
    emit(loading=binary["member"])
    not_loaded = {}
    try:
        if binary["loader"]:
            with contextlib.suppress(ModuleNotFoundError):  # it may need an optional package
                importlib.import_module(binary["loader"])
                emit(reached={binary["loader"]: True})
        if binary["module"]:
            _import_from_parent(binary["module"])
            emit(reached={binary["module"]: True})
        elif set(mapped_libraries()).isdisjoint(binary["paths"]):
            _load_any(binary["paths"])
    except BaseException as error:
        first_line = _describe(error).partition("\n")[0]
        not_loaded[binary["member"]] = first_line
    emit(loading=None, not_loaded=not_loaded)


def _import_from_parent(module: str) -> None:
    """Import as `from package import module` does, since a package may prepare for that in its __getattr__."""
    package, _, name = module.rpartition(".")
    if package and hasattr(importlib.import_module(package), name):
        return
    importlib.import_module(module)


def _load_any(paths: list[str]) -> None:
    """Load the first of these libraries that loads. If none does, raise the error of the last."""
    for path in paths[:-1]:
        try:
            ctypes.CDLL(path)
        except Exception:
            continue
        return
    ctypes.CDLL(paths[-1])


def _bind_wrappers(wrappers: list[str]) -> int:
    """Have each wrapper that is loaded look up (bind) all its CUDA functions, and return how many were not found."""
    mapped = mapped_libraries()
    return sum(ctypes.CDLL(path).cuwheel_bind_all() for path in wrappers if path in mapped)


def _mapped_cuda_libraries(names: Iterable[str]) -> list[tuple[str, str]]:
    """Return the name and the path of each mapped library that has one of these names."""
    names_by_stem = {name.lower(): name for name in names}
    libraries = []
    for path in mapped_libraries():
        name = names_by_stem.get(_library_stem(path))
        if name:
            libraries.append((name, path))
    return libraries


def _library_stem(path: str) -> str:
    """Return `cublaslt` for libcublasLt.so.12 and for cublasLt64_12.dll."""
    file_name = os.path.basename(path).lower()
    if file_name.endswith(".dll"):
        match = re.match(r"([a-z_-]+?)(?:64)?_\d", file_name)
    else:
        match = re.match(r"lib(\w+)", file_name)
    if match is None:
        return ""
    return match[1]


def _query_version(path: str, version_function: dict[str, str]) -> str:
    """Return the version that a loaded library gives, or an empty string.

    `version_function` is {"pair": a name like nvrtcVersion} or {"property": a name like cublasGetProperty}.
    """
    try:
        # A `Library` exposes the C functions of a shared library, and raises CudaError if one fails.
        library = Library(path, already_loaded=True)
        if "pair" in version_function:
            return _version_from_pair(getattr(library, version_function["pair"]))
        return _version_from_properties(getattr(library, version_function["property"]))
    except (OSError, AttributeError, CudaError):
        return ""


def _version_from_pair(get_version: Callable[..., None]) -> str:
    major = ctypes.c_int()
    minor = ctypes.c_int()
    get_version(ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value}"


def _version_from_properties(get_property: Callable[..., None]) -> str:
    parts = []
    for version_property in _VERSION_PROPERTIES:
        part = ctypes.c_int()
        get_property(version_property, ctypes.byref(part))
        parts.append(str(part.value))
    return ".".join(parts)
