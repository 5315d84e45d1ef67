"""Find another installed copy of a library that failed to load. Such a copy explains why the load failed.

The "importer" is the binary that needs a library, and the "provider" is the copy that it got. A `SitePackagesModel` is
a model of the installed binaries. A CUDA "major" is 12 for CUDA 12.4.

Loads are simulated. A `LoadFailure` pairs an `attempt` to load a binary with its `fault`, the cause. It is `required`
if the wheel cannot work without that load. A `File` is an installed binary, and a `LoadedBinary` is a `File` in a
simulated process.
"""

from cuwheel.catalog import libraries
from cuwheel.loader.records import Fault, FaultKind, LoadedBinary
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.loader.site import File, SitePackagesModel

WRONG_MAJOR_REASON = "the newest versions give another CUDA major"  # why `check` then tries no older versions


def is_library_absent(fault: Fault) -> bool:
    """Return whether the loader, or a wrapper from `cuwheel wrap`, found no library at all."""
    return fault.kind in (FaultKind.NOT_FOUND, FaultKind.NOT_INSTALLED)


def find_copy_of_other_major(fault: Fault, site: SitePackagesModel) -> File | None:
    """Return a dependency's copy of a CUDA library for another major, if the wanted library is not installed."""
    wanted = libraries.identify(fault.library)
    if wanted is None or not wanted.majors or site.files_named(fault.library):
        return None
    for file in site.installed:
        library = libraries.identify(file.name)
        if library is None or library.name != wanted.name or site.is_own(file):
            continue
        if library.majors and library.majors != wanted.majors:
            return file
    return None


def fails_for_other_major(simulation: LoadSimulation) -> bool:
    """Return whether the wheel does not work because its dependencies give another CUDA major.

    That must be fixed before its version ranges matter, and trying other versions would download a second CUDA.
    """
    required_faults = (failure.fault for failure in simulation.failures if failure.required)
    return any(find_copy_of_other_major(fault, simulation.site) for fault in required_faults)


def find_unreached_copy(failure: LoadFailure, site: SitePackagesModel) -> File | None:
    """Return an installed file with the name and architecture of a library that the loader did not find."""
    if failure.fault.kind != FaultKind.NOT_FOUND:
        return None
    name = failure.fault.library.rpartition("/")[2]
    architecture = failure.attempt.process.machine.architecture
    return next((file for file in site.files_named(name) if file.binary.machine == architecture), None)


def find_displaced_copy(
    simulation: LoadSimulation, importer: LoadedBinary | None, name: str, provider: LoadedBinary | None
) -> File | None:
    """Return the file that an importer would have found, had another package's copy not been loaded first."""
    if importer is None or provider is None:
        return None
    process = simulation.new_process()
    # On Windows, search every folder that was given to add_dll_directory, except the folder of the winning copy.
    added_folders = (folder for attempt in simulation.attempts for folder in attempt.process.dll_directories)
    process.dll_directories = [folder for folder in dict.fromkeys(added_folders) if folder != provider.file.folder]
    found = process.would_find_on_disk(name, importer)
    if found and found.file and found.file.package != provider.file.package:
        return found.file
    return None
