"""The first step of `cuwheel smoke`, itself named `smoke`: install the package and import it.

A wrapped wheel holds a wrapper, a small library that opens CUDA's libraries at the first call, from whichever CUDA
major (12 or 13, say) is installed. To map a library is to load it into the process. A finding is a fault of the wheel.

A `RealImport` records an import of the package in a child process, as opposed to the simulated import of `cuwheel
check`. Its `libraries` are the CUDA libraries that were mapped. Its `package` is the wheel as installed, and a `member`
is a file's path in the wheel.

The `Runner` describes this machine's driver and GPUs. Its `cuda` is the newest CUDA that the driver runs, or None
without a driver. An environment `is_new` if cuwheel made it, and the user did not name it.
"""

from dataclasses import replace

from cuwheel.catalog import libraries, wrapping
from cuwheel.catalog.versions import version_tuple
from cuwheel.catalog.wrapping import DRIVER_SONAME
from cuwheel.errors import MachineError
from cuwheel.host.gpu_health import first_gpu
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.host.real_import import RealImport, run_import
from cuwheel.remote.http import ServerError
from cuwheel.results import Finding, Runner, Severity, Status, Step
from cuwheel.smoke import prediction
from cuwheel.smoke.outcome import StepOutcome
from cuwheel.smoke.under_test import PackageUnderTest
from cuwheel.util.text import list_first_few


def import_package(package: InstalledPackage, runner: Runner) -> RealImport:
    """Import the installed package, and give each CUDA library that it maps a small computation."""
    return run_import(package, try_libraries=True, gpu=first_gpu(runner))


def retry_with_cuda_extra(under_test: PackageUnderTest, first_import: RealImport, runner: Runner) -> RealImport:
    """Return the import to judge, which is mostly `first_import`.

    A wrapped wheel may leave its CUDA libraries to an extra such as `cu12`. If it then finds none in its environment,
    it is imported once more, with such an extra installed.
    """
    with_libraries = _install_cuda_extra(under_test, first_import, runner)
    if with_libraries is None:
        return first_import
    return import_package(with_libraries, runner)


def _install_cuda_extra(
    under_test: PackageUnderTest, first_import: RealImport, runner: Runner
) -> InstalledPackage | None:
    """Install the extra of the newest CUDA major that can be had. Return None if none is needed, or none installs."""
    package = first_import.package
    majors = _majors_left_to_extras(first_import)
    user_chose_major = any(wrapping.extra_for_major(major) in package.extras for major in majors)
    if user_chose_major or not package.environment.is_new or not _lacks_own_libraries(first_import):
        return None

    for major in sorted(majors, reverse=True):
        if runner.cuda and major > version_tuple(runner.cuda)[0]:
            continue
        extras = (*package.extras, wrapping.extra_for_major(major))
        try:
            installation = package.environment.install(under_test.requirements(extras))
            return under_test.as_installed_in(package.environment, installation, extras)
        except ServerError:
            raise
        except MachineError:  # the installer failed
            continue
    return None


def _majors_left_to_extras(real_import: RealImport) -> set[int]:
    """Return the CUDA majors whose libraries the wheel may install only through an extra.

    These are the majors of each wrapper for which the wheel requires no CUDA by default, and of each wrapper that the
    import did not load although it loaded other binaries of the wheel.
    """
    imported_members = {file.member for file in real_import.binaries_at_import}
    majors: set[int] = set()
    # `facts` is what was read from the wheel's files.
    # There is a record for each library that a wrapper stands in for. It is `optional` if the user must choose a CUDA.
    for wrapped in real_import.package.facts.wrapped:
        is_loaded_later = imported_members and wrapped.wrapper not in imported_members
        if wrapped.optional or is_loaded_later:
            majors.update(map(int, wrapped.sonames_by_major))
    return majors


def _lacks_own_libraries(real_import: RealImport) -> bool:
    """Return whether a wrapper could not find some CUDA function, or a library came from outside the environment."""
    if real_import.unbound_function_count:
        return True
    # `loaded.package` is the distribution that installed the library. The driver never comes from one.
    return any(
        loaded.package is None and not libraries.driver_library_of(loaded.name) for loaded in real_import.libraries
    )


def judge_first_import(real_import: RealImport, runner: Runner) -> StepOutcome:
    """Return the step's outcome. A package that links the driver is not failed on a machine that has none."""
    environment = real_import.package.environment
    circumstances = "In a new environment" if environment.is_new else f"With {environment.python}"
    # This gives a finding if the import failed, and compares the import with the simulation of `cuwheel check`.
    outcome = prediction.judge_import(
        real_import, runner, circumstances=circumstances, rule="import-failed", fix="cuwheel check may name the cause"
    )
    outcome.reason = _describe(real_import)
    outcome.libraries = real_import.libraries

    if outcome.findings and not runner.cuda and _is_for_lack_of_driver(outcome.findings[0]):
        fix = "test it on a GPU; cuwheel wrap lets it load without the driver"
        outcome.findings = [replace(outcome.findings[0], rule="driver-link", severity=Severity.WARNING, fix=fix)]
        outcome.status = Status.SKIPPED
        outcome.reason = "it links the driver, and this machine has none"
    outcome.findings += real_import.global_library_findings()  # a library came from outside the environment
    outcome.findings += real_import.driver_floor_findings(runner)  # the driver is too old for its CUDA major

    # The wheel's other CUDA binaries were loaded after the import. List each optional one that failed as skipped.
    for member, reason in real_import.not_loaded.items():
        if not real_import.is_required(member):
            outcome.skipped_scenarios.append(Step(f"loading {member}", Status.SKIPPED, reason))
    return outcome


def _describe(real_import: RealImport) -> str:
    """Return a line on what was imported, and which CUDA libraries that loaded."""
    package = real_import.package
    # The later modules were imported after the top-level ones, to reach the wheel's other binaries.
    modules = list_first_few([*package.modules, *real_import.later_modules], 6) or "nothing, as it has no module"
    mapped = list_first_few([loaded.name for loaded in real_import.libraries], 4) or "no CUDA library"
    description = f"imported {modules}, which loaded {mapped}"
    if package.extras:
        description += f"; with the extra {', '.join(package.extras)}"
    return description


def _is_for_lack_of_driver(failure: Finding) -> bool:
    """Return whether an import failed because the driver's library is absent."""
    if prediction.is_windows_loader_error(failure.message):
        # Windows does not say which DLL it missed, so trust the library that `cuwheel check` predicted.
        return libraries.is_driver_library(failure.library or "")
    return f"{DRIVER_SONAME}: cannot open" in failure.message
