"""The entry function of `cuwheel sweep`: test each wheel with its newest dependencies, and say what has changed.

The "state" is a file with an entry, a `Swept`, for each wheel that the last sweep tested. An entry's `unknown` holds
the reason if the wheel could not be judged, and its `cured` holds the problems that are gone. A "cell" is one job of a
test matrix. Several cells may share a state, so each entry names its cell.

`check` predicts problems without running the wheel, and a "smoke" test really installs and imports it. For a new
problem, older dependencies are tested to find the "culprit", the release that caused it.

A `Result` is a command's report. The sweep has one, and each test of a wheel gets a separate one, called `report`. A
`LocatedWheel` is a wheel's file on disk. The `WheelStore` downloads dependencies, and `store.pinned` returns a store
that keeps to certain versions.

A MachineError, or its exit code in a report, says that the network or the runner failed, and not the wheel.

The setting `fail_on` says which findings count as a failure: errors, warnings too, or none.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel import check
from cuwheel.analysis.analyser import NO_WHEEL_MESSAGE
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.sweep_history import compare_with_previous
from cuwheel.analysis.sweep_problems import find_outage, list_problems, read_machine_versions
from cuwheel.analysis.sweep_state import read_state, replace_cell
from cuwheel.config import Settings
from cuwheel.deps.locate import LocatedWheel, as_string_list, locate_wheels
from cuwheel.deps.store import WheelStore
from cuwheel.errors import MachineError
from cuwheel.remote.http import ServerError
from cuwheel.results import Result, Status
from cuwheel.results.matrix import Swept
from cuwheel.smoke import SmokeOptions, smoke_cell
from cuwheel.sweep import cached_state, pairing
from cuwheel.sweep.bisection import CulpritSearch
from cuwheel.sweep.swept_wheel import SweptWheel
from cuwheel.util.redaction import redact
from cuwheel.util.text import count_with_noun, list_first_few


def sweep(
    wheels: Sequence[str],
    settings: Settings,
    result: Result | None = None,
    state: str = "",
    cell: str = "",
    trying: SmokeOptions | None = None,
    store: WheelStore | None = None,
) -> Result:
    """Test wheels, given as files, folders or requirements. Return the result, with one `sweep` entry for each.

    `state` is the path of the state file, which by default is in the cache. Its entries for `cell` are replaced, and
    the others are kept. If `trying` gives options for a smoke test, each wheel is smoke-tested as well as checked.
    """
    result = result or Result()
    wheels = as_string_list(wheels)
    smoke_options = trying  # `trying` is a public parameter, so it cannot be renamed
    settings.select(CheckOptions).validate()  # raises on invalid settings, before any slow work
    store = store or WheelStore(settings.package_source_options)
    state_path = Path(state) if state else cached_state.choose_path(wheels, settings, smoke_options)
    stored_entries = read_state(state_path)
    if not state and not any(entry.cell == cell for entry in stored_entries):
        # Earlier releases of cuwheel give the cached state file another name.
        stored_entries = cached_state.read_earlier_release_state(wheels, settings, store.uv.constraints)

    # Skip the tests with old releases, which cannot change.
    settings = replace(settings, no_lowest=True, no_old_cuda=True)
    if smoke_options and smoke_options.python:
        settings = replace(settings, python_version=smoke_options.python)

    located_wheels, outages = _locate_each(wheels, store, settings)
    swept_wheels = [
        SweptWheel(wheel, (*settings.extra, *wheel.extras), store, settings.platform, settings.python_version)
        for wheel in located_wheels
    ]
    # A subject, such as `demo (py3, linux-x86_64)`, names a wheel's entry from one of its releases to the next.
    subjects = pairing.name_subjects(swept_wheels)
    entries_of_cell = [entry for entry in stored_entries if entry.cell == cell]
    previous_entries = pairing.find_previous_entries(swept_wheels, entries_of_cell)

    result.sweep = []
    for swept_wheel, subject, previous_entry in zip(swept_wheels, subjects, previous_entries, strict=True):
        tester = _WheelTester(swept_wheel.located, replace(settings, extra=swept_wheel.extras), store, smoke_options)
        report = tester.test()
        entry = _make_entry(cell, subject, swept_wheel, report, settings.fail_on)
        search = CulpritSearch(tester.find_problem_keys, swept_wheel.list_versions_between)
        result.sweep.append(compare_with_previous(entry, previous_entry, search.find_causes))
        _add_report(result, report)
    unpaired_entries = [entry for entry in entries_of_cell if entry not in previous_entries]
    result.sweep += _carry_over_unfetched(cell, outages, unpaired_entries)
    for reason in outages.values():
        _add_report(result, Result(error=reason, exit_code=MachineError.exit_code))

    with result.step("sweep") as step:
        replace_cell(state_path, cell, result.sweep)
        step.reason = _summarise(result.sweep)
        if any(entry.problems or entry.unknown for entry in result.sweep):
            step.status = Status.FAILED
    return result


@dataclass(frozen=True)
class _WheelTester:
    """Runs `check` on one wheel, and `smoke` too if there are options for it."""

    wheel: LocatedWheel
    settings: Settings
    store: WheelStore
    smoke_options: SmokeOptions | None

    def test(self, pins: Sequence[str] = ()) -> Result:
        """Return the report of one test. Dependencies are the newest, except for pins such as `numpy==2.1`."""
        report = Result()
        paths = [str(self.wheel.path)]
        store = self.store.pinned(pins)
        try:
            check.check(paths, self.settings, report, store=store)
            if self.smoke_options:
                smoke_cell(paths, self.settings, report, self.smoke_options, store)
        except MachineError as error:  # the other wheels are still swept
            report.error = redact(str(error))
            report.exit_code = error.exit_code
        return report

    def find_problem_keys(self, pins: Sequence[str]) -> set[str] | None:
        """Test with these pins, and return the keys of the problems, or None if they cannot be installed together.

        Raise ServerError if the network or the machine fails. To go on without that test could blame the wrong
        release.
        """
        report = self.test(pins)
        outage = find_outage(report)
        # A check is also incomplete if a dependency has no wheel. That comes from these pins, and is no outage.
        if outage and NO_WHEEL_MESSAGE not in outage:
            raise ServerError(outage)
        if report.exit_code == MachineError.exit_code:
            return None
        return {problem.key for problem in list_problems(report, self.settings.fail_on)}


def _locate_each(
    arguments: Sequence[str], store: WheelStore, settings: Settings
) -> tuple[list[LocatedWheel], dict[str, str]]:
    """Return the wheels, and the reason for each requirement whose wheel an outage keeps from being fetched."""
    wheels_by_key = {}
    outages = {}
    for argument in arguments:
        try:
            for wheel in locate_wheels([argument], store, settings.platform, settings.python_version):
                wheels_by_key[wheel.release.key] = wheel
        except ServerError as error:
            outages[argument] = redact(str(error))
    return list(wheels_by_key.values()), outages


def _carry_over_unfetched(cell: str, outages: Mapping[str, str], previous_entries: Sequence[Swept]) -> list[Swept]:
    """Return the entries of the requirements in `outages`, marked as not judged: the previous ones, or blank ones."""
    reasons = {canonicalize_name(Requirement(argument).name): reason for argument, reason in outages.items()}
    entries = []
    for package, reason in reasons.items():
        of_package = [entry for entry in previous_entries if re.match(rf"{package}( |\[|$)", entry.subject)]
        blank_entry = Swept(cell=cell, subject=package, wheel="", dependencies={}, machine={})
        entries += [replace(entry, cured=(), unknown=reason) for entry in of_package or [blank_entry]]
    return entries


def _make_entry(cell: str, subject: str, wheel: SweptWheel, report: Result, fail_on: str) -> Swept:
    """Return the entry for this sweep's test of a wheel, not yet compared with the previous sweep.

    If an outage hides the dependencies' versions, which the next sweep needs, that is added to `report`.
    """
    dependencies = {}
    try:
        if not find_outage(report):
            dependencies = wheel.resolve_dependencies()
    except ServerError as error:
        report.error = redact(str(error))
        report.exit_code = error.exit_code
    return Swept(
        cell=cell,
        subject=subject,
        wheel=wheel.filename,
        dependencies=dependencies,
        machine=read_machine_versions(report),  # of the CUDA toolkit and the driver
        problems=list_problems(report, fail_on),
        unknown=find_outage(report),  # a failure of the network or the machine, if there was one
    )


def _add_report(result: Result, report: Result) -> None:
    """Add the report of one wheel's test to the sweep's result."""
    result.steps += report.steps
    result.wheels += report.wheels
    result.runner = result.runner or report.runner
    result.error = result.error or report.error
    result.exit_code = max(result.exit_code, report.exit_code)


def _summarise(entries: Sequence[Swept]) -> str:
    """Return a line such as `2 wheels: 1 broken; the cause is numpy==2.2`."""
    entries_by_verdict = {
        "broken": [entry for entry in entries if entry.problems],
        "recovered": [entry for entry in entries if entry.cured and not entry.problems],
        "not judged": [entry for entry in entries if entry.unknown],
    }
    counts = [f"{len(group)} {verdict}" for verdict, group in entries_by_verdict.items() if group]
    summary = f"{count_with_noun(len(entries), 'wheel')}: {', '.join(counts) or 'none broken'}"

    culprits: set[str] = set()
    for entry in entries:
        culprits.update(problem.culprit for problem in entry.problems if problem.culprit)
    if culprits:
        summary += f"; the cause is {list_first_few(sorted(culprits))}"
    return summary
