"""The steps of smoke for one wheel."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuwheel.analysis import context
from cuwheel.analysis.findings import add_findings
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules.files import corrupt_binary
from cuwheel.catalog import libraries, torch, wrapping
from cuwheel.catalog.versions import numbers
from cuwheel.catalog.wrapping import DRIVER
from cuwheel.config import Settings
from cuwheel.errors import MachineError
from cuwheel.host import runner as runners
from cuwheel.host.loading import Loading, Package
from cuwheel.results import Finding, Mapped, Result, Runner, Severity, Status, Step, WheelResult
from cuwheel.smoke import kernels, majors, older, operations, prediction
from cuwheel.smoke.setting_up import Subject
from cuwheel.util.text import abbreviated, counted

log = logging.getLogger(__name__)
_ALWAYS_FATAL = ("import-failed", "test-failed")  # whatever --fail-on says


@dataclass(frozen=True)
class Tests:
    """What to run on the GPU when the settings name no command."""

    command: tuple[str, ...]
    requires: tuple[str, ...]


class SkipError(Exception):
    """A step cannot run, and says why."""


@dataclass
class Run:
    subject: Subject
    settings: Settings
    runner: Runner
    result: Result
    wheel: WheelResult
    tests: Tests | None
    loading: Loading = field(init=False)
    disagreements: list[str] = field(default_factory=list)
    compared: int = 0
    other_majors: dict[int, Package] = field(default_factory=dict)  # each in an environment of its own

    def all_steps(self) -> None:
        steps: dict[str, Callable[[Step], None]] = {
            "smoke": self.install_and_import,
            "kernels": self.load_kernels,
            "libraries": self.judge_operations,
            "majors": self.with_each_major,
            "old-cuda": self.with_old_cuda,
            "lowest": self.at_lowest,
            "prediction": self.compare,
            "gpu-test": self.test,
        }
        if len(majors.spanned(self.subject.store.facts(self.subject.release))) < 2:
            del steps["majors"]
        for name, work in steps.items():
            with self.result.step(name) as step:
                try:
                    if name not in ("smoke", "kernels", "prediction") and self.loading.failure:
                        raise SkipError("the wheel does not load")
                    work(step)
                except SkipError as reason:
                    step.status, step.reason = Status.SKIPPED, str(reason)

    def install_and_import(self, step: Step) -> None:
        gpu = next(iter(runners.distinct(self.runner)), None)
        self.loading = self.subject.install(self.subject.folder / "environment").load(gpu=gpu, operate=True)
        for package in self.subject.with_libraries(self.loading, self.runner):
            self.loading = package.load(gpu=gpu, operate=True)
        loading, package = self.loading, self.loading.package
        self.wheel.libraries = loading.mapped
        mapped = abbreviated([one.name for one in loading.mapped], 4) or "no CUDA library"
        step.reason = f"imported {', '.join(package.modules) or 'nothing, as it has no module'}; mapped {mapped}"
        step.reason += f"; with the extra {', '.join(package.extras)}" * bool(package.extras)
        where = "In a new environment" if package.sandbox.new else f"With {package.sandbox.python}"
        findings = self._failure("import-failed", where, loading, "cuwheel check may name the cause")
        if findings and not self.runner.cuda and _lacks_driver(findings[0]):
            fix = "test it on a GPU; cuwheel wrap lets it load without the driver"
            findings = [replace(findings[0], rule="driver-link", severity=Severity.WARNING, fix=fix)]
            step.status, step.reason = Status.SKIPPED, "it links the driver, and this machine has none"
        findings += loading.from_outside()
        self.wheel.scenarios = [*(self.wheel.scenarios or ()), *self._optional_binaries()] or None
        self._report(step, [*findings, *loading.driver_too_old(self.runner)])

    def _optional_binaries(self) -> Iterable[Step]:
        left = self.loading.not_loaded.items()
        return (
            Step(f"loading {member}", Status.SKIPPED, why)
            for member, why in left
            if not self.loading.is_required(member)
        )

    def load_kernels(self, step: Step) -> None:
        package = self.loading.package
        if damaged := list(
            corrupt_binary(context.WheelContext(package.facts, CheckOptions(), package.installation.target))
        ):
            self._report(step, damaged)
            return
        if not any(file.binary.fatbins for file in package.files):
            raise SkipError("it has no device code")
        self._require_gpu()
        findings, self.wheel.kernels = list[Finding](), []
        for gpu in runners.distinct(self.runner):
            if not gpu.arch:
                raise SkipError("the driver does not say which GPU it has")
            test = kernels.KernelTest(package.files, gpu, package.sandbox.asker, self.settings)
            if problem := test.run():
                raise SkipError(problem)
            self.wheel.kernels += test.reports()
            findings += test.findings(self.loading.own_at_import)
            if branch := runners.driver_branch(self.runner):
                self.disagreements += test.disagreements(int(branch))
        step.reason = kernels.summary(self.wheel.kernels)
        if not any(report.fatbins for report in self.wheel.kernels):
            step.status = Status.SKIPPED
        self._report(step, findings)

    def judge_operations(self, step: Step) -> None:
        """They ran in the process that imported the package, so through the very copies that it loaded."""
        if not (tried := operations.verdicts(self.loading)):
            raise SkipError("it loads no CUDA library")
        self.wheel.operations = tried
        step.status = Status.PASSED if any(one.status == Status.PASSED for one in tried) else Status.SKIPPED
        step.reason = operations.summary(tried)
        self._report(step, list(operations.findings(tried)))

    def with_each_major(self, step: Step) -> None:
        """Install, import and try the wheel with each other CUDA major that it spans."""
        tried = majors.loaded(self.loading.mapped)
        not_tried = []
        findings = []
        for major in self._spanned_majors():
            if major in tried:
                continue
            try:
                findings += self._with_major(major)
                tried.add(major)
            except SkipError as reason:
                not_tried.append(Step(f"CUDA {major}", Status.SKIPPED, str(reason)))
        self.wheel.scenarios = [*(self.wheel.scenarios or ()), *not_tried] or None
        if not (self.other_majors or findings):
            raise SkipError("; ".join(f"{one.name}: {one.reason}" for one in not_tried) or "each was tried already")
        step.reason = f"with the libraries of CUDA {' and '.join(map(str, sorted(tried)))}"
        self._report(step, findings)

    def _spanned_majors(self) -> list[int]:
        package = self.loading.package
        spanned = majors.spanned(package.facts)
        if not package.sandbox.new:
            raise SkipError("the environment is taken as it is")
        if torch.PACKAGE in package.installation.releases:
            raise SkipError("torch decides its CUDA major")
        asked = {*self.subject.extras, wrapping.extra(package.sandbox.env.get(majors.USE, ""))}
        if chosen := [major for major in spanned if wrapping.extra(major) in asked]:
            raise SkipError(f"CUDA {chosen[0]} was asked for")
        return spanned

    def _with_major(self, major: int) -> list[Finding]:
        if self.runner.cuda and major > numbers(self.runner.cuda)[0]:
            raise SkipError(f"the driver runs only CUDA {self.runner.cuda}")
        extras = (*self.subject.extras, wrapping.extra(major))
        log.info("installing it with the extra %s", extras[-1])
        sandbox = self.subject.new_sandbox(self.subject.folder / extras[-1])
        sandbox.env[majors.USE] = str(major)  # its hard requirements may bring a newer one too
        try:
            sandbox.install([self.subject.requirement(extras)])
        except MachineError as error:
            raise SkipError(f"its packages cannot be installed: {_gist(error)}") from None
        package = Package(sandbox, sandbox.look(), self.loading.package.name, extras, self.subject.options)
        loading = package.load(gpu=next(iter(runners.distinct(self.runner)), None), operate=True)
        self._add_libraries(loading.mapped)
        where = f"With the extra {extras[-1]}"
        findings = self._failure("import-failed", where, loading, f"leave {major} out of --majors")
        if findings:
            return findings
        self.other_majors[major] = package
        tried = [replace(one, name=f"{one.name} of CUDA {major}") for one in operations.verdicts(loading)]
        self.wheel.operations = [*(self.wheel.operations or ()), *tried] or None
        return [*loading.from_outside(), *operations.findings(tried)]

    def _add_libraries(self, mapped: Iterable[Mapped]) -> None:
        known = {one.path: one for one in (*mapped, *(self.wheel.libraries or ()))}
        self.wheel.libraries = sorted(known.values(), key=lambda one: one.path)

    def with_old_cuda(self, step: Step) -> None:
        if self.settings.no_old_cuda:
            raise SkipError("--no-old-cuda was given")
        package, folder = self.loading.package, self.subject.folder / "old"
        try:
            old = older.plant(package, self.loading.mapped, folder)
        except MachineError as error:
            raise SkipError(f"no older CUDA can be had: {_gist(error)}") from None
        if not old.pins:
            raise SkipError("no older release of a CUDA library that it loads from a package can be had")
        step.reason, where = (f"{word} {abbreviated(old.pins)} {old.place}" for word in ("with", "With"))
        loading = package.load(old.variables)
        findings = self._failure("shadowable-library", where, loading, "cuwheel patch", old.variables)
        taken = [one.name for one in loading.mapped if one.path.startswith(str(folder.resolve()))]
        if taken and not findings and not any(one.rule == "shadowable-library" for one in self.wheel.findings):
            message = f"{where}, it works, but with the old {abbreviated(taken)} instead of its dependencies'."
            findings.append(Finding("shadowable-library", Severity.WARNING, None, taken[0], message, "cuwheel patch"))
        self._report(step, findings)

    def at_lowest(self, step: Step) -> None:
        package = self.loading.package
        if self.settings.no_lowest or not package.sandbox.new:
            raise SkipError("--no-lowest was given" if self.settings.no_lowest else "the environment is taken as it is")
        try:
            if not (lowest := older.lowest_requirements(package, self.loading.mapped)):
                raise SkipError("it declares no lowest version")
            sandbox = self.subject.new_sandbox(self.subject.folder / "lowest")
            sandbox.install(
                [self.subject.requirement(package.extras), *lowest], "--resolution=lowest-direct", "--no-build"
            )
        except MachineError as error:
            raise SkipError(f"the lowest versions cannot be installed: {_gist(error)}") from None
        before, low = (
            package.installation.releases,
            Package(sandbox, sandbox.look(), package.name, package.extras, package.options),
        )
        changed = [
            str(one)
            for name, one in low.installation.releases.items()
            if name not in before or one.version != before[name].version
        ]
        if not changed:
            raise SkipError("the lowest versions that can be had are the ones that were tested")
        step.reason = f"with {abbreviated(changed, 5)}"
        where = f"With {abbreviated(changed, 5)}, which the requirements allow"
        self._report(
            step, self._failure("loose-bound", where, low.load(), "raise the bounds; cuwheel patch does for CUDA's")
        )

    def compare(self, step: Step) -> None:
        step.reason = f"check's model agrees with {counted(self.compared, 'import')}"
        step.reason += " and the kernels" * bool(self.wheel.kernels)
        if self.disagreements:
            step.reason = f"check's model disagrees: {self.disagreements[0]}"
            message = f"For this wheel, check cannot be relied on: {'; '.join(self.disagreements)}."
            fix = "state what its code does with import-first or preload, or report this to cuwheel"
            self._report(step, [Finding("check-disagrees", Severity.WARNING, None, None, message, fix)])

    def test(self, step: Step) -> None:
        self._require_gpu()
        gpu = self.runner.gpus[0].name
        command = self.settings.test_command or (self.tests.command if self.tests else None)
        if command is None:
            raise SkipError(f"there are no tests to run on the {gpu}; give --test-command")
        step.reason, findings = self._test_in(self.loading.package, command, f"the {gpu}")
        for major, package in self.other_majors.items():
            outcome, more = self._test_in(package, command, f"the {gpu} with CUDA {major}")
            step.reason += f"; {outcome}"
            findings += more
        self._report(step, findings)

    def _test_in(self, package: Package, command: Sequence[str] | str, place: str) -> tuple[str, list[Finding]]:
        """Run the tests in one environment, and return how they ended with the findings."""
        if requires := [*self.settings.test_requires, *(self.tests.requires if self.tests else ())]:
            package.sandbox.install(requires)
            package = replace(package, installation=package.sandbox.look())
        log.info("testing on %s", place)
        outcome, paths = package.sandbox.test(
            command, Path.cwd() if self.settings.test_command else None, self.settings.test_timeout
        )
        more = package.describe(set(paths) - {one.path for one in self.wheel.libraries or ()}, {})
        self._add_libraries(more)
        findings = list(package.from_outside(more))
        if outcome.code:
            message = f"On {place}, the test command {outcome.ending}.\n{outcome.tail(40)}".strip()
            findings.insert(0, Finding("test-failed", Severity.ERROR, None, None, message, "see the output above"))
        return f"on {place}: {outcome.tail(1).strip('= ') or 'the command succeeded'}", findings

    def _require_gpu(self) -> None:
        if not self.runner.gpus:
            raise SkipError(f"no GPU: {self.runner.problem}")

    def _failure(
        self, rule: str, where: str, loading: Loading, fix: str, more: Mapping[str, str] | None = None
    ) -> list[Finding]:
        """Every real import is also compared with the model, which may know the binary at fault."""
        trial = prediction.predict(loading, bool(self.runner.cuda or self.runner.gpus), more)
        self.disagreements += (
            f"{where[0].lower()}{where[1:]}, {one}" for one in prediction.disagreements(loading, trial)
        )
        self.compared += 1
        if not loading.failure:
            return []
        binary, library, chain = prediction.blamed(trial)
        message = f"{where}, {loading.failure}".strip() + prediction.explanation(loading, trial)
        return [Finding(rule, Severity.ERROR, binary, library, message, fix, chain)]

    def _report(self, step: Step, findings: list[Finding]) -> None:
        for finding in add_findings(findings, self.wheel, self.settings.ignore):
            if finding.rule in _ALWAYS_FATAL or WheelResult("", findings=[finding]).fails(self.settings.fail_on):
                self.result.fail(step, finding.message.partition("\n")[0])
                return
            if finding.severity == Severity.ERROR:
                step.status, step.reason = Status.FAILED, finding.message.partition("\n")[0]


def _lacks_driver(failure: Finding) -> bool:
    """Windows does not say which DLL it missed, so there the model is believed."""
    if prediction.is_windows_loaders(failure.message):
        return libraries.is_driver(failure.library or "")
    return f"{DRIVER}: cannot open" in failure.message


def _gist(error: MachineError) -> str:
    return " ".join(str(error).partition("\n")[2].split() or str(error).split())[:300]
