"""`cuwheel smoke`: install a wheel, import it and, with a GPU, load its kernels and try its libraries.

Each step is a function of another module, and returns a `StepOutcome`. This module runs them in order and records
their outcomes, with their findings (the faults of the wheel), in the result:

    runner        describe this machine's driver and GPUs
    smoke         install and import the wheel
    kernels       load its GPU code
    libraries     run a small computation in each CUDA library that it loads
    majors        try the other CUDA majors of a wrapped wheel, which chooses one (12 or 13, say) at run time
    old-cuda      import it with an old CUDA on the search path
    lowest        import it with the lowest versions of its dependencies
    prediction    compare all that with what `cuwheel check` predicts
    gpu-test      run the project's tests
    with-cuda     confirm that the CUDA release of --with-cuda was loaded

The "first import" is that of the step `smoke`. It is recorded as a `RealImport`, since it runs in a child process,
whereas `cuwheel check` only simulates imports. The `Runner` describes this machine's driver and GPUs. A `Mapped` is a
CUDA library that a process loaded. A `Step` is one line of the report. The `WheelStore` downloads wheels, and caches
their "facts": what was read from their metadata, binaries and code.

A MachineError says that this machine cannot do the test, so that the wheel is not blamed.

A wheel's `listing` has its name, version, requirements and file names.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

import contextlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.analysis.findings import add_findings, validate_ignores
from cuwheel.catalog import wrapping
from cuwheel.catalog.versions import LATEST, major_minor, parse_cuda
from cuwheel.config import Settings
from cuwheel.deps.locate import as_string_list, locate_wheels
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError, MachineError
from cuwheel.host import pythons
from cuwheel.host.gpu_health import inspect_runner
from cuwheel.host.installed_package import ImportOptions, InstalledPackage
from cuwheel.host.real_import import RealImport
from cuwheel.results import Finding, Mapped, Result, Runner, Severity, Status, Step, WheelResult
from cuwheel.smoke import (
    cell,
    frameworks,
    gpu_test_step,
    import_step,
    kernel_step,
    library_step,
    lowest_step,
    majors_step,
    old_cuda_step,
    prediction,
)
from cuwheel.smoke.cell import SmokeOptions
from cuwheel.smoke.fatbin_loading import KernelOptions
from cuwheel.smoke.outcome import StepOutcome
from cuwheel.smoke.project_tests import ProjectTests, find_project_tests
from cuwheel.smoke.under_test import InstallOptions, PackageUnderTest, find_packages_to_test
from cuwheel.storage.files import sha256_of
from cuwheel.util.threads import run_both

# The steps that every run reports. `majors` and `with-cuda` are reported only where they apply.
STEPS = ("runner", "smoke", "kernels", "libraries", "old-cuda", "lowest", "prediction", "gpu-test")
_ALWAYS_FATAL_RULES = ("import-failed", "test-failed")  # whatever --fail-on says
_DOES_NOT_LOAD = "the wheel does not load"


def smoke(
    wheels: Iterable[str],
    settings: Settings,
    result: Result | None = None,
    tests: ProjectTests | None = None,
    python: str = "",
    base: str = "",
    store: WheelStore | None = None,
    major: str = "",
) -> Result:
    """Smoke-test each of `wheels`: paths, folders or requirements.

    `tests` are run on the GPU if the settings name no test command. `python` is an environment to test in, and `base`
    is the Python to make a new one from. `major` holds a wrapped wheel to one CUDA major, unless the user has set
    the variable CUWHEEL_USE, which does the same.
    """
    result = result or Result()
    wheels = as_string_list(wheels)
    if sys.platform not in ("linux", "win32"):
        raise MachineError("smoke runs on Linux and Windows only")
    validate_ignores(settings.ignore)  # raises if a setting names an unknown rule
    store = store or WheelStore(settings.package_source_options)
    variables = {}
    if major:
        variables[majors_step.MAJOR_VARIABLE] = major
    install_options = InstallOptions(
        store,
        settings.select(ImportOptions),
        extras=settings.extra,
        existing_python=python,
        base_python=base,
        variables=variables,
    )

    packages_by_path = {}
    for argument in wheels:
        for package in find_packages_to_test(argument, install_options, settings.platform, settings.python_version):
            packages_by_path[package.path] = package
    for path, package in packages_by_path.items():
        if not any(wheel.path == path for wheel in result.wheels):  # an earlier command may have added it
            result.wheels.append(WheelResult(path, summary.describe_binaries(store.facts(package.release))))

    with result.expecting_steps(STEPS):  # after a failure, those that never ran are listed as skipped
        runner = result.runner or _run_runner_step(settings, result)
        for wheel in result.wheels:
            if wheel.path not in packages_by_path:
                continue
            if located := packages_by_path[wheel.path].wheel:
                wheel.sha256 = sha256_of(located.path)
            with settings.cache.scratch() as scratch, contextlib.ExitStack() as held:
                # A wheel that only a free-threaded Python installs gets one, unless the user has chosen a Python.
                under_test = cell.with_free_threaded_python(packages_by_path[wheel.path], held)
                under_test = replace(under_test, scratch=scratch)
                _WheelRun(under_test, tests, runner, settings, result, wheel).run_steps()
    return result


def smoke_cell(
    wheels: Sequence[str], settings: Settings, result: Result, options: SmokeOptions, store: WheelStore | None = None
) -> None:
    """Run `smoke` as the command line does, for one "cell" of a test matrix: one Python version and one CUDA release.

    `options.python` (--with-python) and `options.cuda` (--with-cuda) are those versions, and either may be empty.
    `options.environment` (--python) is an existing environment, which `smoke` takes as its parameter `python`.
    """
    tests = None
    if options.project:
        tests = find_project_tests(Path(options.project))
    cuda_release = major_minor(parse_cuda(options.cuda or LATEST))  # empty for the latest
    if not options.python and not cuda_release:
        smoke(wheels, settings, result, tests, python=options.environment, store=store)
        return
    if options.environment:
        raise InputError("--with-python and --with-cuda need a new environment, so they do not go with --python")

    major = cuda_release.partition(".")[0]
    asked_pythons = (options.python,) if options.python else ()
    with contextlib.ExitStack() as cleanup:
        python = pythons.find(asked_pythons, settings.package_source_options, cleanup)[0]
        settings = replace(settings, python_version=python.name)
        store = store or WheelStore(settings.package_source_options)
        # Hold NVIDIA's packages to the versions that came with that release.
        store = store.pinned([str(pin) for pin in cell.pins_for_release(cuda_release)])
        located = locate_wheels(wheels, store, settings.platform, settings.python_version)
        for wheel in cell.select_wheels_for(python, located):
            facts = store.facts(wheel.release)  # what has been read from the wheel
            extras = {*settings.extra, *wheel.extras}
            if wrapping.extra_for_major(major) in facts.listing.extras:
                extras.add(wrapping.extra_for_major(major))
            with_extras = replace(settings, extra=tuple(sorted(extras)))
            wrapper_major = major if facts.wrapped else ""
            smoke([str(wheel.path)], with_extras, result, tests, base=python.path, store=store, major=wrapper_major)
    if cuda_release:
        _run_with_cuda_step(cuda_release, result)


def _run_runner_step(settings: Settings, result: Result) -> Runner:
    """Describe this machine. Raise MachineError if it is sick: it should have a working GPU, and has none."""
    with result.step("runner") as step:
        runner = inspect_runner(settings.cache)
        result.runner = runner
        if runner.sick:
            raise MachineError(f"this machine is faulty: {runner.problem}")
        if not runner.gpus and settings.require_gpu:
            raise MachineError(f"a GPU is required, and {runner.problem}")
        step.reason = str(runner)
        if not runner.gpus:
            step.status = Status.SKIPPED
    return runner


def _run_with_cuda_step(cuda_release: str, result: Result) -> None:
    """Fail the run if the wheels loaded the libraries of another CUDA release than the one that was asked for."""
    with result.step("with-cuda") as step:
        loaded_libraries: list[Mapped] = []
        for wheel in result.wheels:
            loaded_libraries += wheel.libraries or ()
        outcome = cell.confirm_release(cuda_release, loaded_libraries)
        step.status = outcome.status
        step.reason = outcome.reason
        if outcome.status == Status.FAILED:
            result.fail(step, outcome.reason)


@dataclass
class _WheelRun:
    """The steps for one wheel, and the place in the result where their outcomes go."""

    under_test: PackageUnderTest
    tests: ProjectTests | None
    runner: Runner
    settings: Settings
    result: Result
    wheel: WheelResult
    outcomes: list[StepOutcome] = field(default_factory=list)  # of the steps so far
    with_other_majors: dict[int, InstalledPackage] = field(default_factory=dict)  # what the step `majors` installed

    def run_steps(self) -> None:
        """Run every step after `runner`. If the import fails, skip the steps that need it."""
        with self.result.step("smoke") as step:
            first_import, findings = self._install_and_import()
            outcome = import_step.judge_first_import(first_import, self.runner)
            outcome.findings += findings
            self._record(step, outcome)

        later_steps = {
            "kernels": self._load_kernels,
            "libraries": library_step.judge_libraries,
            "majors": self._try_other_majors,
            "old-cuda": self._import_with_old_cuda,
            "lowest": self._import_at_lowest,
            "prediction": self._summarise_comparisons,
            "gpu-test": self._run_gpu_tests,
        }
        facts = self.under_test.options.store.facts(self.under_test.release)
        if len(majors_step.spanned_majors(facts)) < 2:  # the wheel has no choice of CUDA major
            del later_steps["majors"]
        for name, run_step in later_steps.items():
            with self.result.step(name) as step:
                if first_import.failure and name not in ("kernels", "prediction"):
                    self._record(step, StepOutcome.skipped(_DOES_NOT_LOAD))
                else:
                    self._record(step, run_step(first_import))

    def _install_and_import(self) -> tuple[RealImport, list[Finding]]:
        """Return the first import, and a finding for each framework that had to be installed for it.

        A framework is a package such as torch, which the wheel may need although it does not require it.
        """
        package = self.under_test.install()
        # Looking for them means reading the dependencies' binaries. Few wheels lack any, so the import does not wait.
        first_import, missing = run_both(
            partial(import_step.import_package, package, self.runner), partial(frameworks.find_missing, package)
        )
        findings: list[Finding] = []
        if with_frameworks := frameworks.install(missing, self.under_test, package):
            self.under_test, package, findings = with_frameworks
            first_import = import_step.import_package(package, self.runner)
        return import_step.retry_with_cuda_extra(self.under_test, first_import, self.runner), findings

    def _load_kernels(self, real_import: RealImport) -> StepOutcome:
        return kernel_step.load_kernels(real_import, self.runner, self.settings.select(KernelOptions))

    def _try_other_majors(self, real_import: RealImport) -> StepOutcome:
        tried = majors_step.try_other_majors(self.under_test, real_import, self.runner, self.wheel.operations or ())
        self.with_other_majors = tried.packages
        return tried.outcome

    def _import_with_old_cuda(self, real_import: RealImport) -> StepOutcome:
        if self.settings.no_old_cuda:
            return StepOutcome.skipped("--no-old-cuda was given")
        is_reported = any(finding.rule == old_cuda_step.RULE for finding in self.wheel.findings)
        folder = self.under_test.scratch / "old"
        return old_cuda_step.import_with_old_cuda(real_import, self.runner, folder, shadowing_is_reported=is_reported)

    def _import_at_lowest(self, real_import: RealImport) -> StepOutcome:
        if self.settings.no_lowest:
            return StepOutcome.skipped("--no-lowest was given")
        return lowest_step.import_at_lowest(self.under_test, real_import, self.runner)

    def _summarise_comparisons(self, real_import: RealImport) -> StepOutcome:
        return prediction.summarise_comparisons(self.outcomes, has_kernels=bool(self.wheel.kernels))

    def _run_gpu_tests(self, real_import: RealImport) -> StepOutcome:
        outcome = gpu_test_step.run_gpu_tests(
            real_import.package,
            self.with_other_majors,
            self.runner,
            self.settings.select(gpu_test_step.GpuTestOptions),
            self.tests,
            known_libraries=self.wheel.libraries or [],
        )
        if self.settings.require_gpu and outcome.status == Status.SKIPPED:
            gpu_test_step.warn_if_gpu_is_unused(outcome, self.outcomes)
        return outcome

    def _record(self, step: Step, outcome: StepOutcome) -> None:
        """Put an outcome into its step and into the wheel's result."""
        self.outcomes.append(outcome)
        step.status = outcome.status
        step.reason = outcome.reason
        if outcome.libraries is not None:
            self.wheel.libraries = outcome.libraries
        if outcome.kernels is not None:
            self.wheel.kernels = outcome.kernels
        # The operations are the small computations that were run in the CUDA libraries.
        if outcome.operations is not None:
            self.wheel.operations = outcome.operations
        # A skipped scenario is something that the step could not try, such as one CUDA major.
        self.wheel.scenarios = [*(self.wheel.scenarios or ()), *outcome.skipped_scenarios] or None
        if outcome.runner_error:  # the machine is at fault, and not the wheel
            raise outcome.runner_error
        self._record_findings(step, outcome.findings)

    def _record_findings(self, step: Step, findings: list[Finding]) -> None:
        """Add findings to the wheel. Unless it is silenced, a fatal finding fails the step and sets the exit code.

        An error that is not fatal, as with `--fail-on never`, only marks the step as failed.
        """
        for finding in add_findings(findings, self.wheel, self.settings.ignore):
            first_line = finding.message.partition("\n")[0]
            if self._is_fatal(finding):
                self.result.fail(step, first_line)
                return
            if finding.severity == Severity.ERROR:
                step.status = Status.FAILED
                step.reason = first_line

    def _is_fatal(self, finding: Finding) -> bool:
        if finding.rule in _ALWAYS_FATAL_RULES:
            return True
        # A throwaway result, to ask whether this one finding is grave enough for --fail-on.
        return WheelResult("", findings=[finding]).fails(self.settings.fail_on)
