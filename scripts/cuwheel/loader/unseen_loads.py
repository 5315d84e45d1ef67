"""Tell whether a library that a simulated load does not find may have been loaded before, by code that was not seen.

An `Attempt` is one load by Python code, in a modelled `process`, and a `Fault` is one reason why it fails. The `site`
holds the installed binaries, each a `File`. An attempt is `certain` unless it is under a condition that cannot be
decided, and `is_guessed` if no Python code was seen to make it. `fatbins` are a binary's containers of CUDA kernels.
"""

import posixpath

from cuwheel.loader.attempts import Attempt
from cuwheel.loader.glibc import expand_origin
from cuwheel.loader.records import Fault, FaultKind
from cuwheel.loader.scopes import dependency_closure
from cuwheel.loader.site import File

_RUNTIME = "libcudart"
_NAMED_BY_STATIC_RUNTIME = "libcuda.so.1"


def may_follow_one_of(working_loads: list[Attempt], attempt: Attempt) -> bool:
    """Return whether a load lacks a library that one of these loads brings, and may come after that one."""
    if attempt.certain and not attempt.is_guessed:  # its place in the order is known
        return False
    absent_names = [fault.library for fault in attempt.faults if fault.kind == FaultKind.NOT_FOUND]
    copies = [copy for name in absent_names for copy in attempt.process.site.files_named(name)]
    if not copies:
        return False
    for load in working_loads:
        target = load.process.loaded.get(load.target.path) if load.target else None
        if target and any(loaded.file in copies for loaded in dependency_closure(target, load.process)):
            return True
    return False


def may_be_opened_for_kernels(fault: Fault, attempt: Attempt) -> bool:
    """Return whether a fault is the lack of a CUDA runtime that a dependency in use may have opened, as JAX does.

    A binary registers its kernels with the runtime when it is loaded. So one that neither links a runtime nor holds a
    static one must open it then.
    """
    if fault.kind != FaultKind.NOT_FOUND or not fault.library.startswith(_RUNTIME):
        return False
    site = attempt.process.site
    runtime_folders = {copy.folder for copy in site.files_named(fault.library)}
    in_use = {loaded.file.package for loaded in attempt.process.loaded.values() if not site.is_own(loaded.file)}
    openers = [file for file in site.installed if file.package in in_use and _must_open_runtime(file)]
    searched = {posixpath.normpath(expand_origin(entry, file)) for file in openers for entry in file.binary.search_path}
    return not searched.isdisjoint(runtime_folders)


def _must_open_runtime(file: File) -> bool:
    binary = file.binary
    # `mentions` are the library names among its strings, and `needs` the libraries that it links.
    if not binary.fatbins or _NAMED_BY_STATIC_RUNTIME in binary.mentions:
        return False
    return not any(name.startswith(_RUNTIME) for name in binary.needs)
