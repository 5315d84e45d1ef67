"""Model the loads that happen only when a function of a loaded binary is first called.

These are Windows' delay imports, the parts that NVIDIA's libraries open at run time ("sublibraries", such as cuDNN's
engines), and the libraries that a wrapper from `cuwheel wrap` opens.

A "site" is a model of the installed binaries, an "attempt" is one load by Python code, and a `Fault` is one reason why
a load fails. A wrapper is a small library that stands in for an NVIDIA library and forwards calls to it.
A wheel's `wrapped` has a record for each such library. `winmode` is the flags of Windows' LoadLibraryEx. NVRTC is
NVIDIA's run-time compiler, and its "builtins" are a sublibrary of it.
"""

import fnmatch
from collections.abc import Collection
from dataclasses import replace

from cuwheel.catalog import libraries
from cuwheel.loader import wrappers
from cuwheel.loader.attempts import Attempt
from cuwheel.loader.ordering import sort_dependencies_first
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault, FaultKind, LoadedBinary
from cuwheel.loader.scopes import lookup_scope
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.loader.step_targets import compile_glob
from cuwheel.loader.windows_loader import NO_FLAGS


class FirstCalls:
    """Simulates the first calls into loaded binaries. `extras` are the extras that the wheel is installed with."""

    def __init__(self, site: SitePackagesModel, extras: Collection[str]) -> None:
        self._site = site
        self._extras = extras
        self._wrapper_members = {wrapped.wrapper for wheel in site.wheels.values() for wrapped in wheel.wrapped}

    def call_after(self, attempt: Attempt) -> Attempt:
        """Call into every binary in a copy of an attempt's process. Return the outcome as a new attempt."""
        pending = [loaded for loaded in attempt.process.loaded.values() if self._may_load_later(loaded.file)]
        process = attempt.process.fork() if pending else attempt.process
        faults = []
        for loaded in pending:  # the list grows during the loop
            count_before = len(process.loaded)
            faults += process.call_delay_imports(loaded)
            faults += self._open_sublibraries(process, loaded)
            faults += self._open_wrapped_libraries(process, loaded)
            pending += process.loaded_since(count_before)
        return replace(attempt, faults=tuple(faults), process=process, at_first_call=True)

    def _may_load_later(self, file: File) -> bool:
        """Return whether a binary has delay imports, has a library's name among its strings, or is a wrapper."""
        return bool(file.binary.delayed or file.binary.mentions) or file.member in self._wrapper_members

    def _open_sublibraries(self, process: Process, opener: LoadedBinary) -> list[Fault]:
        """Open the parts that a binary loads at run time, if it is one of NVIDIA's libraries, even a renamed one."""
        binary = opener.file.binary
        # `linked_as` is the name that the linker gave a DLL, and `mentions` are the library names among its strings.
        original_name = binary.soname or binary.linked_as or opener.file.name
        patterns = libraries.opened_by(original_name, binary.version_definitions, binary.mentions)
        faults = []
        for pattern in self._sort_basic_parts_first(patterns):
            faults += self._open_sublibrary(process, opener, pattern)
        return faults

    def _sort_basic_parts_first(self, names: list[str]) -> list[str]:
        """Put each sublibrary after those that it links, since a program calls those first, as to get a handle.

        The order decides whose search path finds a part: the opener's, or that of another part.
        """

        def parts_linked_by(file: File) -> list[File]:
            return [copy for name in file.binary.needs if name in names for copy in self._site.files_named(name)]

        files = [copy for name in names for copy in self._site.files_named(name)]
        installed_names = [file.name for file in sort_dependencies_first(files, parts_linked_by)]
        return list(dict.fromkeys([*(name for name in installed_names if name in names), *names]))

    def _open_sublibrary(self, process: Process, opener: LoadedBinary, name_pattern: str) -> list[Fault]:
        """Open the first installed name that matches the pattern and that the opener can find."""
        regex = compile_glob(name_pattern, ignore_case=False)
        names = sorted({file.name for file in self._site.files_matching(regex)})
        if not names:
            names = [name_pattern]
        for name in names:
            if process.would_open(name, opener, winmode=NO_FLAGS):
                return process.open(name, opener, winmode=NO_FLAGS)
        if _has_builtins_in_scope(process, opener, name_pattern):
            return []
        return [Fault(FaultKind.NO_SUBLIBRARY, opener, names[0])]

    def _open_wrapped_libraries(self, process: Process, loaded: LoadedBinary) -> list[Fault]:
        wheel = self._site.wheels.get(loaded.file.package)
        if wheel is None:
            return []
        faults = []
        for wrapped in wheel.wrapped:
            # A wrapper also stands in for libraries that it never opens, such as one that the wheel never calls.
            if wrapped.wrapper == loaded.file.member and wrapped.opened:
                faults += wrappers.open_wrapped(process, loaded, wrapped, self._extras)
        return faults


def _has_builtins_in_scope(process: Process, opener: LoadedBinary, name: str) -> bool:
    """Return whether NVRTC can do without opening its builtins, as their symbols are in its scope already.

    On Linux it asks dlsym first. So a copy under any name will do, if it is global or was linked together with NVRTC.
    """
    wanted = libraries.identify(name)
    if process.machine.windows or wanted is None or wanted.name != "nvrtc-builtins":
        return False
    any_renamed_copy = name.replace(".so", "*.so") + "*"
    # `lookup_scope` is what was global when NVRTC was loaded, and all that was opened with it.
    scope = (*process.global_scope, *lookup_scope(opener, process))
    return any(fnmatch.fnmatchcase(loaded.file.name, any_renamed_copy) for loaded in scope)
