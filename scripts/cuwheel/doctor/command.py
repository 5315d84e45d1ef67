"""The entry function of `cuwheel doctor`: find the installed packages, look at the GPU, and diagnose each package.

The "runner" is this machine, with its driver and GPUs. It is "sick" if its driver or GPU is faulty. A "step" is one
stage of the command, as listed in the result.

An `Installation` lists the distributions that a Python environment has, as a `release` (name and version) each. The
`WheelStore` reads and caches what their files hold. `settings.select` picks the settings that a class of options names.

A MachineError says that this machine or its network failed, and an InputError that the arguments are wrong.
"""

import dataclasses
import os
import sys

from cuwheel.analysis.findings import validate_ignores
from cuwheel.analysis.options import CheckOptions
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from cuwheel.doctor.discovery import FoundPackages, find_packages, is_nvidia_package
from cuwheel.doctor.index_step import compare_with_index
from cuwheel.doctor.package_diagnosis import diagnose
from cuwheel.doctor.privacy import SecretScrubber
from cuwheel.errors import InputError, MachineError
from cuwheel.host import gpu_health
from cuwheel.host.installed_package import ImportOptions, InstalledPackage
from cuwheel.host.python_environment import find_users_pythons
from cuwheel.results import Result, Runner, Severity, Step, System, tally

# No other environment variable is ever shown.
_SHOWN_VARIABLES = (
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "CONDA_PREFIX",
    "CUWHEEL_USE",  # chooses the CUDA major that a wheel from `cuwheel wrap` loads
)


def doctor(name: str, python: str, settings: Settings, result: Result | None = None) -> Result:
    """Diagnose an installed package or, without a name, every package that uses CUDA.

    `python` is the interpreter or environment to look at, and by default the user's own. Secrets and the home folder
    are removed from the result, also if this raises, so that it can be pasted into a public bug report.
    """
    result = result or Result()
    if sys.platform not in ("linux", "win32"):
        raise MachineError("doctor runs on Linux and Windows only")
    validate_ignores(settings.ignore)  # raises if a setting names an unknown rule
    scrubber = SecretScrubber(os.environ)
    try:
        pythons = [python] if python else find_users_pythons()
        packages = find_packages(name, pythons, WheelStore(settings.package_source_options))
        result.system = _describe_system(packages)
        runner = _inspect_runner(settings, result)
        step = _diagnose_packages(packages, runner, settings, result)
        compare_with_index(packages, runner, settings.package_source_options, settings.ignore, result)
        _judge(step, packages, runner, result)
    except (InputError, MachineError) as error:
        raise type(error)(scrubber.scrub_text(str(error))) from None
    finally:
        for field in dataclasses.fields(result):
            setattr(result, field.name, scrubber.scrub_value(getattr(result, field.name)))
    return result


def _describe_system(packages: FoundPackages) -> System:
    versions = {}
    for name, release in sorted(packages.installation.releases.items()):
        if name in packages.names or is_nvidia_package(name):
            versions[name] = str(release.version)
    return System(
        python=f"{packages.installation.python} ({packages.environment.python})",
        platform=packages.environment.system,
        variables={variable: os.environ[variable] for variable in _SHOWN_VARIABLES if variable in os.environ},
        packages=versions,
    )


def _inspect_runner(settings: Settings, result: Result) -> Runner:
    """Look at this machine's driver and GPUs, as the step `runner`."""
    with result.step("runner") as step:
        runner = gpu_health.inspect_runner(settings.cache)
        result.runner = runner
        step.reason = str(runner)
        if runner.sick:
            result.fail(step, step.reason, MachineError.exit_code)
        elif not runner.gpus:
            step.skip(step.reason)
    return runner


def _diagnose_packages(packages: FoundPackages, runner: Runner, settings: Settings, result: Result) -> Step:
    """Import each package and explain what goes wrong, as the step `doctor`. Return that step, yet to be judged."""
    with result.step("doctor") as step:
        import_options = settings.select(ImportOptions)
        check_options = settings.select(CheckOptions)
        wheels = []  # the result for each package, in the form that other commands use for a wheel
        for name in packages.names:
            package = InstalledPackage(
                packages.environment, packages.installation, name, settings.extra, import_options
            )
            wheels.append(diagnose(package, runner, check_options, os.environ))
        result.wheels = wheels
    return step


def _judge(step: Step, packages: FoundPackages, runner: Runner, result: Result) -> None:
    """Give the step `doctor` its verdict, which counts the findings of the step `index` too."""
    loaded = f"{', '.join(packages.names)} can be loaded"
    if any(wheel.fails(Severity.ERROR) for wheel in result.wheels):
        result.fail(step, tally(result.wheels))  # `tally` counts the errors and warnings in words
    elif not packages.names:
        step.skip("no installed package uses CUDA")
    elif runner.sick:
        step.reason = f"{loaded}, and the driver is at fault"
    else:
        step.reason = f"all is well: {loaded}"
        findings = [finding for wheel in result.wheels for finding in wheel.findings]
        has_part_that_fails = any(finding.rule == "missing-library" for finding in findings)
        if has_part_that_fails or any(wheel.fails(Severity.WARNING) for wheel in result.wheels):
            step.reason = f"{loaded}, with {tally(result.wheels)}"
        if not runner.gpus:
            step.reason += "; nothing was tried on a GPU"
