"""Diagnose one installed package.

A real import decides whether anything is wrong. A simulation of the system's loader, as in `cuwheel check`, explains
why. Each problem is reported as a "finding".

A `RealImport` records the import, which runs in a child process. Its `succeeded` covers the import statements alone.
Its `failure` also covers the package's other binaries, which are loaded afterwards, and `not_loaded` lists those that
failed.

A `LoadFailure` is a load that fails in the simulation. Its `fault` is the cause, and it is `required` if the package
cannot work without that load. `at_first_call` marks a load that happens only when a CUDA function is first called.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from cuwheel.analysis import as_installed, messages, summary
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.findings import add_findings
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules import driver_floor, missing_arch, ptx_too_new
from cuwheel.catalog import wrapping
from cuwheel.doctor.explainer import FailureExplainer
from cuwheel.host import gpu_health
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.host.real_import import RealImport, run_import
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.results import Finding, Runner, Severity, WheelResult


def diagnose(
    package: InstalledPackage, runner: Runner, options: CheckOptions, variables: Mapping[str, str]
) -> WheelResult:
    """Import a package, and return what is wrong with it on this machine.

    `runner` describes the machine's driver and GPUs, and `variables` are its environment variables.
    """
    real_import = run_import(package)
    has_driver = bool(runner.cuda or runner.gpus)
    # `hints` are the user's settings about what is loaded first, and what is optional.
    simulation = as_installed.predict(
        package.installation, package.name, package.extras, variables, has_driver, package.options.hints
    )
    explainer = FailureExplainer(package, real_import, simulation, runner, variables)

    findings = _explain_failures(real_import, simulation, explainer)
    if not real_import.failure:
        findings += _explain_optional_failures(real_import, explainer)
        findings += _note_global_libraries(package, real_import)
    findings += _check_device_code(package, runner, options)

    location = package.installation.releases[package.name].location
    wheel = WheelResult(location, summary.describe_binaries(package.facts), libraries=real_import.libraries)
    add_findings(findings, wheel, options.ignore)
    return wheel


def _explain_failures(
    real_import: RealImport, simulation: LoadSimulation, explainer: FailureExplainer
) -> list[Finding]:
    """Return one error for each distinct fix or, if the simulation predicts no failure, the real import's error."""
    # Of the failures that share a fix, only the first is reported. It takes the list position of the last.
    failures = _select_failures(real_import, simulation)
    findings_by_fix = {finding.fix: finding for finding in map(explainer.explain, reversed(failures))}
    if real_import.failure and not findings_by_fix:
        message = messages.capitalise(real_import.failure).strip()
        fix = explainer.suggest_general_fix()
        return [Finding("import-failed", Severity.ERROR, binary=None, library=None, message=message, fix=fix)]
    return list(reversed(findings_by_fix.values()))


def _select_failures(real_import: RealImport, simulation: LoadSimulation) -> list[LoadFailure]:
    """Return the simulated failures that the real import confirms, or that happen too late for it to have seen."""
    if not real_import.succeeded:
        at_import = as_installed.import_failures(simulation)
        if at_import:
            return at_import
    # NOT_INSTALLED means that a forwarding library from `cuwheel wrap` found no CUDA package. It may still find the
    # machine's own CUDA, so only the real import can tell.
    required = [
        failure for failure in simulation.failures if failure.required and failure.fault.kind != FaultKind.NOT_INSTALLED
    ]
    if real_import.failure:
        return required
    return [failure for failure in required if failure.attempt.at_first_call]


def _explain_optional_failures(real_import: RealImport, explainer: FailureExplainer) -> Iterator[Finding]:
    """Yield a finding for each binary that does not load, and that the package can be imported without.

    It is a warning if one of the package's requirements is not met, and otherwise a note.
    """
    install_command = explainer.command_to_meet_requirements()
    for member, error in real_import.not_loaded.items():
        if wrapping.DRIVER_SONAME in error:  # an absent driver is reported separately
            continue
        message = f"The package can be imported, but this part of it does not load: {error}"
        if install_command:
            message += ". A package that is required is absent, or of another version."
            yield Finding("missing-library", Severity.WARNING, member, None, message, fix=install_command)
        else:
            yield Finding("missing-library", Severity.NOTE, member, None, message, fix="nothing, unless you use it")


def _note_global_libraries(package: InstalledPackage, real_import: RealImport) -> Iterator[Finding]:
    """Yield a note for each CUDA library that was loaded from outside the environment's packages."""
    for finding in package.global_library_findings(real_import.libraries):
        what_was_loaded = finding.message.partition(" A machine")[0]  # the rest is a warning to the maintainer
        yield Finding(
            finding.rule,
            Severity.NOTE,
            binary=None,
            library=finding.library,
            message=f"{what_was_loaded} That works here.",
            fix="nothing, while that CUDA stays as it is",
        )


def _check_device_code(package: InstalledPackage, runner: Runner, options: CheckOptions) -> Iterator[Finding]:
    """Check that the package's GPU code runs on this machine's GPUs and driver.

    Yield the first finding of each rule, with advice for a user instead of for the wheel's maintainer.
    """
    archs = tuple(gpu.arch for gpu in runner.gpus if gpu.arch)
    driver = gpu_health.driver_branch(runner)  # such as "580"
    if not archs or not driver:
        return
    # Run three rules of `cuwheel check`, as if it had been given this machine's GPUs as --arch and its --driver.
    context = WheelContext(package.facts, replace(options, arch=archs, driver=driver), package.installation.target)
    older_build = f"a build of {package.name} for CUDA {runner.cuda} or older"
    fix_by_check = {
        driver_floor.check_wheel: f"upgrade the NVIDIA driver, or install {older_build}",
        missing_arch.check_wheel: f"install a build of {package.name} that supports {', '.join(dict.fromkeys(archs))}",
        ptx_too_new.check_wheel: "upgrade the NVIDIA driver",
    }
    for check, fix in fix_by_check.items():
        if finding := next(check(context), None):
            yield replace(finding, fix=fix)
