"""Model what a wrapper that `cuwheel wrap` generated does at its first call.

A wrapper stands in for one of NVIDIA's libraries. When a function is first called, it opens the real library of any
CUDA major (12 for CUDA 12.4) that it supports. Only its search among the installed packages, the "site", is modelled.
`Wrapped` is the wheel's record of one such library, and a `Fault` is one reason why a load fails.

A `Process` is a simulated process, and a `LoadedBinary` is a `File`, an installed binary, that it has loaded. A
`ScriptRunner` makes loads in it, and records each as an attempt. A canonical name is a library's name as the loader
compares it, which on Windows is in lower case.
"""

from collections.abc import Collection

from cuwheel.binary.facts import BinaryFormat, Symbols
from cuwheel.catalog import libraries, releases, wrapping
from cuwheel.loader.glibc import undefined_symbols
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault, FaultKind, LoadedBinary
from cuwheel.loader.script_runner import ScriptRunner
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.wheel.wrap_record import Wrapped


def find_candidates(wrapped: Wrapped, site: SitePackagesModel) -> list[File]:
    """Return the installed files that the wrapper accepts for a library, those of the newest major first."""
    accepted = []
    for major, soname in wrapped.sonames_by_major.items():
        for file in site.files_named(soname):
            version = site.wheels[file.package].listing.version
            package_major = releases.package_major(file.package, str(version))
            if package_major is None or package_major == int(major):
                accepted.append(file)
    return accepted


def open_wrapped(process: Process, wrapper: LoadedBinary, wrapped: Wrapped, extras: Collection[str]) -> list[Fault]:
    """Open the real library as the wrapper does, by full path and after its own needs, and return the faults.

    If the wheel is installed with the extra for a major, such as `cu12`, that major is preferred.
    """
    requested_majors = [major for major in wrapped.sonames_by_major if wrapping.extra_for_major(major) in extras]
    library = _choose_library(process, wrapped, requested_majors)
    if library is None:
        return _report_not_installed(wrapper, wrapped, requested_majors)

    runner = ScriptRunner(process, wrapper.file.package)
    for file in (library, *_find_companions(library, process.site)):
        runner.open_after_its_needs(file, rtld_global=False)
    faults = [fault for attempt in runner.attempts for fault in attempt.faults]

    provider = process.loaded.get(library.path)
    if provider is None:  # another copy was loaded already
        provider = process.loaded_by_name[process.canonical_name(library.name)]
    undefined = undefined_symbols(Symbols.of(wrapped.symbols), [provider.file.binary])
    if undefined:
        faults.append(Fault(FaultKind.NO_SYMBOL, wrapper, provider.file.name, tuple(sorted(undefined)), provider))
    return faults


def _choose_library(process: Process, wrapped: Wrapped, requested_majors: list[str]) -> File | None:
    """Prefer a requested major, then a file that is loaded already, and then the newest major."""
    requested_names = {process.canonical_name(wrapped.sonames_by_major[major]) for major in requested_majors}

    def preference(file: File) -> tuple[bool, bool]:
        is_requested = process.canonical_name(file.name) in requested_names
        return is_requested, file.path in process.loaded

    return max(find_candidates(wrapped, process.site), key=preference, default=None)


def _report_not_installed(wrapper: LoadedBinary, wrapped: Wrapped, requested_majors: list[str]) -> list[Fault]:
    """Return the fault for an absent library, or none if the wheel leaves installing it to the user."""
    if requested_majors:
        major = requested_majors[0]
    elif wrapped.optional:
        return []
    else:
        major = wrapped.default or next(iter(wrapped.sonames_by_major))  # `default` is installed without an extra
    # Here `symbols` holds the major.
    return [Fault(FaultKind.NOT_INSTALLED, wrapper, wrapped.sonames_by_major[major], (major,))]


def _find_companions(file: File, site: SitePackagesModel) -> list[File]:
    """Return the files beside a library that the wrapper opens with it, such as NVRTC's builtins."""
    library = libraries.identify(file.name)
    if library is None:
        return []
    wrappable = wrapping.wrappable_libraries().get(library.name)
    if wrappable is None:
        return []
    prefix = wrappable.windows_companion if file.binary.format == BinaryFormat.PE else wrappable.companion
    if not prefix:
        return []
    return [other for other in site.installed if other.folder == file.folder and other.name.startswith(prefix)]
