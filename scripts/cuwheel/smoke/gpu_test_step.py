"""The step `gpu-test` of `cuwheel smoke`: run the user's test command, or else the project's tests, on the GPU.

Without a GPU the tests run only if the wheel has no CUDA, or if the user says that they need no GPU.

A wheel that works with several CUDA majors, such as 12 and 13, is tested in one environment for each. A `Mapped` is a
CUDA library that a process had loaded.

An `InstalledPackage` is the wheel as installed in one environment. The `Runner` describes this machine's driver and
GPUs. A `StepOutcome` holds a step's status, a line for the user, and its findings: the faults of the wheel.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cuwheel.host.installed_package import InstalledPackage
from cuwheel.results import Finding, Mapped, Runner, Severity, Status
from cuwheel.smoke.outcome import StepOutcome, merge_libraries
from cuwheel.smoke.project_tests import ProjectTests

log = logging.getLogger(__name__)
_FAILURE_OUTPUT_LINES = 40


@dataclass(frozen=True)
class GpuTestOptions:
    """What this step needs of the settings. Each field has the name of its setting."""

    test_command: str
    test_requires: tuple[str, ...]
    test_timeout: int
    cpu_only: bool  # the wheel has no CUDA
    cpu_tests: bool  # the tests are to run without a GPU too


@dataclass(frozen=True)
class _TestCommand:
    """The tests to run in each environment."""

    command: Sequence[str] | str  # a string is for the shell
    requires: list[str]
    cwd: Path | None  # None for an empty folder
    timeout: int


def run_gpu_tests(
    package: InstalledPackage,
    with_other_majors: Mapping[int, InstalledPackage],
    runner: Runner,
    options: GpuTestOptions,
    project_tests: ProjectTests | None,
    known_libraries: list[Mapped],
) -> StepOutcome:
    """Run the step: in the package's first environment, and then in that of each other CUDA major.

    `known_libraries` are the CUDA libraries that earlier steps saw. Only newly loaded libraries are judged.
    """
    if runner.gpus:
        device = runner.gpus[0].name
    elif options.cpu_only or options.cpu_tests:
        device = "CPU"
    else:
        return StepOutcome.skipped_without_gpu(runner)
    tests = _choose_command(options, project_tests)
    if tests is None:
        return StepOutcome.skipped(f"there are no tests to run on the {device}; give --test-command")

    packages_by_place = {f"the {device}": package}
    for major, other_package in with_other_majors.items():
        packages_by_place[f"the {device} with CUDA {major}"] = other_package

    reasons = []
    findings = []
    for place, package_there in packages_by_place.items():
        outcome = _run_in_environment(tests, package_there, place, known_libraries)
        reasons.append(outcome.reason)
        findings += outcome.findings
        known_libraries = merge_libraries(known_libraries, outcome.libraries or ())
    return StepOutcome("; ".join(reasons), findings=findings, libraries=known_libraries)


def warn_if_gpu_is_unused(outcome: StepOutcome, earlier_outcomes: Sequence[StepOutcome]) -> None:
    """Add a warning to this skipped step's outcome, unless an earlier step tried kernels or a library on the GPU."""
    for earlier in earlier_outcomes:
        # The loads of GPU code, and the test calls into CUDA's libraries.
        tries_gpu = earlier.kernels or earlier.operations
        if tries_gpu and (earlier.findings or earlier.status != Status.SKIPPED):
            return
    outcome.reason = f"nothing ran on the GPU, and {outcome.reason}"
    message = (
        "Nothing ran on the GPU: no device code was loaded, no CUDA library was tried, and there are no tests."
        " So this run shows only that the wheel imports."
    )
    fix = "give --test-command a program that launches a kernel"
    outcome.findings.append(Finding("gpu-unused", Severity.WARNING, None, None, message, fix))


def _choose_command(options: GpuTestOptions, project_tests: ProjectTests | None) -> _TestCommand | None:
    """Return the user's command, which runs in the working folder, or else the project's tests, or None."""
    requires = list(options.test_requires)
    if project_tests:
        requires += project_tests.requires
    if options.test_command:
        return _TestCommand(options.test_command, requires, Path.cwd(), options.test_timeout)
    if project_tests:
        return _TestCommand(project_tests.command, requires, None, options.test_timeout)
    return None


def _run_in_environment(
    tests: _TestCommand, package: InstalledPackage, place: str, known_libraries: list[Mapped]
) -> StepOutcome:
    """Run the tests in one package's environment, which messages call `place`. Return only the libraries they add."""
    if tests.requires:
        package.environment.install(tests.requires)
        package = replace(package, installation=package.environment.read_installation())
    log.info("testing on %s", place)
    # `mapped_paths` are the shared libraries that the command's Python processes loaded.
    finished, mapped_paths = package.environment.run_watched(tests.command, tests.cwd, tests.timeout)

    findings = []
    if finished.code:
        message = f"On {place}, the test command {finished.ending}.\n{finished.tail(_FAILURE_OUTPUT_LINES)}".strip()
        findings.append(Finding("test-failed", Severity.ERROR, None, None, message, "see the output above"))
    new_paths = set(mapped_paths) - {library.path for library in known_libraries}
    new_libraries = package.describe_libraries(new_paths, reported_versions={})
    findings += package.global_library_findings(new_libraries)  # for libraries from outside the environment

    last_line = finished.tail(1).strip("= ")  # pytest puts its summary between rows of equals signs
    reason = f"on {place}: {last_line or 'the command succeeded'}"
    return StepOutcome(reason, findings=findings, libraries=new_libraries)
