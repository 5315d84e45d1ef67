"""The step `majors` of `cuwheel smoke`: try a wrapped wheel with the CUDA majors that the first import did not use.

`cuwheel smoke` installs a wheel and imports it. That "first import" uses one CUDA major, such as 12. A wrapped wheel
can use others too: it holds a wrapper, a small library that opens CUDA's libraries at the first call. The wheel "spans"
the majors that the wrapper can choose among, and has an extra for each, such as `cu12`, which installs NVIDIA's
libraries of that major.

A `RealImport` records an import of the package in a child process, as opposed to the import that `cuwheel check` only
simulates. Its `libraries` are the CUDA libraries that the process loaded, each a `Mapped`. `Mapped.package` is the name
of the distribution that installed the library, such as nvidia-cublas-cu12. Every other `package` in this file is the
wheel under test, as installed in one environment.

The `Runner` describes this machine's driver and GPUs. Its `cuda` is the newest CUDA that the driver runs, or None
without a driver. A `StepOutcome` holds a step's status, a line for the user, and its findings: the faults of the wheel.

A `Step` is just a name, a status and a reason. Here it records an "operation", a small test computation in one CUDA
library, or a "skipped scenario", a major that could not be tried.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports. Its
`listing` has its name, version, requirements and file names.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cuwheel.catalog import releases, torch, wrapping
from cuwheel.catalog.versions import version_tuple
from cuwheel.errors import MachineError
from cuwheel.host.gpu_health import first_gpu
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.host.real_import import RealImport, run_import
from cuwheel.remote.http import ServerError
from cuwheel.results import Mapped, Runner, Status, Step
from cuwheel.smoke import library_step, prediction
from cuwheel.smoke.outcome import ENVIRONMENT_IS_FIXED, StepOutcome, condense_install_error, merge_libraries
from cuwheel.smoke.under_test import PackageUnderTest
from cuwheel.wheel.facts import WheelFacts

log = logging.getLogger(__name__)
MAJOR_VARIABLE = "CUWHEEL_USE"  # the environment variable that holds a wrapper to one major


class MajorsTried(NamedTuple):
    """The step's outcome, and for each major that works, the package in an environment with that major's libraries."""

    outcome: StepOutcome
    packages: dict[int, InstalledPackage]


class _MajorUnavailableError(Exception):
    """A major cannot be tried on this machine. The message says why."""


def spanned_majors(wheel: WheelFacts) -> list[int]:
    """Return the majors that the wheel's wrappers choose among and that it has an extra for, newest first."""
    majors: set[int] = set()
    for wrapped in wheel.wrapped:  # one record for each library that a wrapper stands in for
        majors.update(map(int, wrapped.sonames_by_major))
    return sorted((major for major in majors if wrapping.extra_for_major(major) in wheel.listing.extras), reverse=True)


def try_other_majors(
    under_test: PackageUnderTest, first_import: RealImport, runner: Runner, earlier_operations: Sequence[Step]
) -> MajorsTried:
    """Run the step: install, import and try the wheel in a new environment for each other major.

    `earlier_operations` are the operations of the first import. The outcome lists them together with the new ones.
    """
    obstacle = _why_major_is_fixed(under_test, first_import.package)
    if obstacle:
        return MajorsTried(StepOutcome.skipped(obstacle), {})

    outcome = StepOutcome()
    packages = {}
    tried_majors = _majors_of(first_import.libraries)
    libraries = first_import.libraries
    operations = list(earlier_operations)
    for major in spanned_majors(first_import.package.facts):
        if major in tried_majors:
            continue
        try:
            package = _install_with_major(under_test, major, runner)
        except _MajorUnavailableError as error:
            outcome.skipped_scenarios.append(Step(f"CUDA {major}", Status.SKIPPED, str(error)))
            continue
        tried_majors.add(major)
        real_import = run_import(package, try_libraries=True, gpu=first_gpu(runner))
        libraries = merge_libraries(libraries, real_import.libraries)
        judged = _judge_major(real_import, major, runner)
        outcome.findings += judged.findings
        # Each real import is compared with the simulation of `cuwheel check`. A later step reports how many imports
        # were compared, and the disagreements: the cases where the simulation was wrong.
        outcome.disagreements += judged.disagreements
        outcome.imports_compared += judged.imports_compared
        operations += judged.operations or ()
        if not real_import.failure:
            packages[major] = package

    if packages or outcome.findings:
        outcome.reason = f"with the libraries of CUDA {' and '.join(map(str, sorted(tried_majors)))}"
        outcome.libraries = libraries
        outcome.operations = operations or None
    else:
        reasons = [f"{scenario.name}: {scenario.reason}" for scenario in outcome.skipped_scenarios]
        outcome.status = Status.SKIPPED
        outcome.reason = "; ".join(reasons) or "each was tried already"
    return MajorsTried(outcome, packages)


def _why_major_is_fixed(under_test: PackageUnderTest, package: InstalledPackage) -> str:
    """Return why no other major is to be tried, or an empty string."""
    if not package.environment.is_new:  # the user named an existing environment to test in
        return ENVIRONMENT_IS_FIXED
    if torch.PACKAGE in package.installation.releases:  # torch is installed in the environment
        return "torch decides its CUDA major"
    major_in_variable = package.environment.variables.get(MAJOR_VARIABLE, "")
    asked_extras = {*under_test.extras, wrapping.extra_for_major(major_in_variable)}
    for major in spanned_majors(package.facts):
        if wrapping.extra_for_major(major) in asked_extras:
            return f"CUDA {major} was asked for"
    return ""


def _majors_of(libraries: Iterable[Mapped]) -> set[int]:
    """Return the majors of NVIDIA's packages that these libraries came from."""
    majors = (releases.package_major(loaded.package, loaded.version or "0") for loaded in libraries if loaded.package)
    return {major for major in majors if major}


def _install_with_major(under_test: PackageUnderTest, major: int, runner: Runner) -> InstalledPackage:
    """Install the wheel with a major's extra, in a new environment that holds its wrapper to that major."""
    if runner.cuda and major > version_tuple(runner.cuda)[0]:
        raise _MajorUnavailableError(f"the driver runs only CUDA {runner.cuda}")
    extra = wrapping.extra_for_major(major)
    extras = (*under_test.extras, extra)
    log.info("installing it with the extra %s", extra)
    environment = under_test.create_environment(folder_name=extra)
    # The wheel's requirements outside any extra may install a newer major too, which the wrapper would prefer.
    environment.variables[MAJOR_VARIABLE] = str(major)
    try:
        under_test.install_wheel_alone(environment)
        installation = environment.install(under_test.requirements(extras))
    except ServerError:  # a server failed, which says nothing of this major
        raise
    except MachineError as error:  # the installer failed, which is no fault of the wheel
        raise _MajorUnavailableError(f"its packages cannot be installed: {condense_install_error(error)}") from None
    return under_test.as_installed_in(environment, installation, extras)


def _judge_major(real_import: RealImport, major: int, runner: Runner) -> StepOutcome:
    """Judge the import with one major and, if that worked, its libraries and their operations."""
    outcome = prediction.judge_import(
        real_import,
        runner,
        circumstances=f"With the extra {wrapping.extra_for_major(major)}",
        rule="import-failed",
        fix=f"leave {major} out of --majors",
    )
    if real_import.failure:
        return outcome
    outcome.operations = [
        replace(operation, name=f"{operation.name} of CUDA {major}")
        for operation in library_step.list_operations(real_import)
    ]
    outcome.findings += real_import.global_library_findings()  # for CUDA libraries from outside the environment
    outcome.findings += library_step.operation_findings(outcome.operations)
    return outcome
