"""Machines that differ from the usual one."""

from collections.abc import Iterator
from dataclasses import replace

from cuwheel.analysis.context import EnvironmentContext, judge
from cuwheel.analysis.messages import PATCH, failure, find_dlls
from cuwheel.analysis.rules.linking import finding
from cuwheel.catalog import libraries, platforms
from cuwheel.loader.process import NOT_FOUND
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import AutoFix, FindDlls, Preload
from cuwheel.util.text import abbreviated


def split_install(study: EnvironmentContext) -> Iterator[Finding]:
    with study.scenario("split site-packages") as step:
        trial = study.trial(split=True, binds=False) if study.providers else study.baseline
        faults = [
            o
            for o in judge(step, study.new_faults(trial))
            if o.required and o.fault.kind == NOT_FOUND and trial.is_own(o.attempt)
        ]
        if faults:
            message = f"Where each wheel has a folder of its own, as under Bazel or Nix, {failure(faults[0])}."
            remedies: list[AutoFix] = [Preload(tuple(file.member for file in _needs_first(study.baseline)))]
            if trial.machine.windows:
                remedies = [*_find_each(faults, trial)]
            found = finding("split-install", faults[0], trial.site, message, f"{PATCH} --preloader", *remedies)
            yield replace(found, severity=Severity.NOTE)


def _find_each(faults: list[LoadFailure], trial: LoadSimulation) -> Iterator[FindDlls]:
    for outcome in faults:
        for provider in trial.site.named(outcome.fault.library)[:1]:
            yield find_dlls(provider, trial.site, load=outcome.fault.legacy)


def _needs_first(trial: LoadSimulation) -> list[File]:
    """The dependencies' libraries that the wheel's binaries need, each after those that it needs itself."""
    needs: dict[File, list[File]] = {}
    for link in trial.links:
        if link.provider and not trial.site.is_own(link.provider.file):
            needs.setdefault(link.importer.file, []).append(link.provider.file)
    order: list[File] = []

    def visit(file: File) -> None:
        for needed in needs.pop(file, []):
            visit(needed)
        if not trial.site.is_own(file) and file not in order:
            order.append(file)

    for own in trial.site.own:
        visit(own)
    return order


def driver_link(study: EnvironmentContext) -> Iterator[Finding]:
    """A library that is opened only on demand may link the driver: that is the usual cure."""
    with study.scenario("no driver") as step:
        linked = any(libraries.is_driver(link.name) for link in study.baseline.links)
        trial = study.trial(driver=False, binds=False) if linked else study.baseline
        for outcome in judge(step, study.new_faults(trial)):
            target = outcome.attempt.target
            module = target is not None and target.binary.defines(f"PyInit_{target.name.partition('.')[0]}")
            if outcome.fault.importer and not outcome.attempt.first_call and (outcome.required or module):
                message = f"On a machine with no NVIDIA driver, {failure(outcome)}."
                fix = "open the driver with dlopen, or take its functions from cudaGetDriverEntryPoint"
                if trial.machine.windows:
                    fix = f"link with /DELAYLOAD:{outcome.fault.library}, or use cudaGetDriverEntryPoint"
                yield replace(finding("driver-link", outcome, trial.site, message, fix), severity=Severity.WARNING)


def no_redistributable(study: EnvironmentContext) -> Iterator[Finding]:
    """Most machines have it from some other program, so this is a risk, and one finding stands for all."""
    if not study.subject.target.windows:
        return
    with study.scenario("no Visual C++ redistributable") as step:
        needed = any(platforms.is_redistributable(link.name) for link in study.baseline.all_links)
        trial = study.trial(redistributable=False) if needed else study.baseline
        faults = [o for o in study.new_faults(trial) if o.fault.importer and trial.site.is_own(o.fault.importer.file)]
        if faults := sorted(judge(step, faults), key=lambda outcome: not outcome.required):
            names = sorted({outcome.fault.library.lower() for outcome in faults})
            message = f"On a machine without the Visual C++ redistributable, {failure(faults[0])}."
            fix = f"copy {abbreviated(names)} into the wheel, as cuwheel repair and delvewheel do, or link with /MT"
            yield replace(finding("missing-library", faults[0], trial.site, message, fix), severity=Severity.WARNING)
