"""Machines that differ from the usual one."""

from collections.abc import Iterator
from dataclasses import replace

from cuwheel.catalog import libraries
from cuwheel.check.rules.linking import finding
from cuwheel.check.study import Study, judge
from cuwheel.check.wording import PATCH, failure
from cuwheel.loader.process import NOT_FOUND
from cuwheel.loader.site import File
from cuwheel.loader.trial import Trial
from cuwheel.remedies import Preload
from cuwheel.results import NOTE, WARNING, Finding


def split_install(study: Study) -> Iterator[Finding]:
    with study.scenario("split site-packages") as step:
        trial = study.trial(split=True, binds=False) if study.providers else study.baseline
        faults = [
            o
            for o in judge(step, study.new_faults(trial))
            if o.required and o.fault.kind == NOT_FOUND and trial.is_own(o.attempt)
        ]
        if faults:
            message = f"Where each wheel has a folder of its own, as under Bazel or Nix, {failure(faults[0])}."
            preload = Preload(tuple(file.member for file in _needs_first(study.baseline)))
            found = finding("split-install", faults[0], trial.site, message, f"{PATCH} --preloader", preload)
            yield replace(found, severity=NOTE)


def _needs_first(trial: Trial) -> list[File]:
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


def driver_link(study: Study) -> Iterator[Finding]:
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
                yield replace(finding("driver-link", outcome, trial.site, message, fix), severity=WARNING)
