"""The entry function of `cuwheel patch`, which writes fixed copies of wheels.

Without explicit edits, such as --set-rpath, the edits follow from the findings of a check. Explicit edits can also be
made to a bare binary: a library or program that is not in a wheel.

A "finding" is a fault that a check reports. A wheel's "facts" are the record of what was read from it. The `WheelStore`
downloads wheels from the package indexes, and caches their facts.

The `Analyser` runs the check. A "plan" is the list of edits to one wheel, and can predict the wheel's facts after them.
A `LocatedWheel` is a wheel's file on disk, a `Release` names that file to the store, and a `WheelResult` is the report
on one wheel. A `PlannedCopy` pairs an input with the file name that its output will have.

A `KeptBinary` spares inflating a wheel's largest binary twice, once to read it and once to edit it.

The setting `fail_on` says which findings count as a failure: errors, warnings too, or none.

A wheel's `listing` has its name, version, requirements and file names.
"""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cuwheel.analysis import summary
from cuwheel.analysis.analyser import Analyser
from cuwheel.analysis.findings import refuse_damaged
from cuwheel.analysis.options import CheckOptions
from cuwheel.binary.edit import refuse_signed
from cuwheel.config import Settings
from cuwheel.deps.locate import LocatedWheel, as_string_list, locate_wheels
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.patch import bare_binary
from cuwheel.patch.auto_fix import plan_fixes
from cuwheel.patch.edit_plan import EditPlan
from cuwheel.patch.explicit import ExplicitEdits
from cuwheel.patch.options import PatchOptions
from cuwheel.results import Result, WheelResult
from cuwheel.storage.destinations import PlannedCopy, refuse_clashes, refuse_overwriting
from cuwheel.util.text import count_with_noun
from cuwheel.wheel import rewrite
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.kept_binary import KeptBinary
from cuwheel.wheel.target import is_cuda_platform

log = logging.getLogger(__name__)


class _PlannedWheel(NamedTuple):
    """A wheel whose edits are decided, and not yet written."""

    source: Release
    plan: EditPlan
    report: WheelResult  # on the wheel as it will be


def patch(
    wheels: Sequence[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    dry_run: bool = False,
    explicit: ExplicitEdits | None = None,
    store: WheelStore | None = None,
    originals: Sequence[Path] = (),
) -> Result:
    """Write a patched copy of each wheel or bare binary into `folder`, and return the result.

    With `explicit`, make those edits only. Otherwise fix what a check finds, and let the findings that are left set
    the exit code. With `dry_run`, list the edits and write nothing. If any input is refused, none is written.

    If `wheels` are temporary copies, `originals` are the files that they were made from, in the same order. No output
    may replace one of those.
    """
    result = result or Result()
    wheels = as_string_list(wheels)
    folder = Path(folder)
    with result.step("patch") as step, contextlib.ExitStack() as cleanup:
        # --relax lets a declared requirement be made wider.
        # Only --relax needs the slow search for each dependency's lowest working version.
        check_options = replace(settings.select(CheckOptions), no_lowest=not settings.relax)
        check_options.validate()
        options = settings.select(PatchOptions)
        options.validate()
        bare_binaries = [argument for argument in wheels if bare_binary.is_binary(Path(argument))]
        if bare_binaries and explicit is None:
            raise InputError(
                f"{bare_binaries[0]} is not a wheel; a bare binary takes only explicit edits, such as --set-rpath"
            )
        store = store or WheelStore(settings.package_source_options)
        # Each torch is a download of gigabytes, so older ones are sought only if the newest lacks a symbol.
        analyser = Analyser(check_options, store, tries_older_torch=False, seeks_working_torch=not settings.no_lowest)
        wheel_arguments = [argument for argument in wheels if argument not in bare_binaries]
        located_wheels = locate_wheels(wheel_arguments, store, settings.platform, settings.python_version)

        sources = [*originals] or [wheel.path for wheel in located_wheels]
        bare_copies = [PlannedCopy(Path(path), Path(path).name) for path in bare_binaries]
        old_names = [wheel.path.name for wheel in located_wheels]
        refuse_overwriting([*bare_copies, *map(PlannedCopy, sources, old_names)], folder)  # before the slow work

        result.wheels = []
        bare_plans = []
        if explicit is not None:
            bare_plans = [bare_binary.plan_file(Path(path), explicit, options.drop_signature) for path in bare_binaries]
        # All wheels are planned before any is written, so a binary kept from each of several could fill the disk.
        kept = None
        if len(located_wheels) == 1 and not dry_run:
            kept = KeptBinary(cleanup.enter_context(store.cache.scratch()) / "binary")
        planned_wheels = [_plan_wheel(wheel, analyser, options, explicit, kept) for wheel in located_wheels]
        new_names = [planned.plan.filename for planned in planned_wheels]  # a fix may change a wheel's tag
        refuse_clashes([*bare_copies, *map(PlannedCopy, sources, new_names)], folder)

        if explicit is not None:
            edited = [bare_plan.binary for bare_plan in bare_plans]
            for planned in planned_wheels:
                edited += [planned.plan.original.binaries[member] for member in planned.plan.changes]
            result.warnings = [*(result.warnings or ()), *explicit.describe_unused(edited)] or None

        for bare_plan in bare_plans:
            report = WheelResult(str(bare_plan.path), edits=bare_plan.describe_edits())
            if not dry_run:
                report.path = str(bare_plan.write(folder, store.cache))
            result.wheels.append(report)
        for planned in planned_wheels:
            if not dry_run:
                planned.report.path = str(_write_wheel(planned, folder, store, kept))
            result.wheels.append(planned.report)

        result.judge_findings(step, settings.fail_on)  # this also puts a count of the findings into `step.reason`
        findings_left = step.reason
        step.reason = _count_edits(result.wheels, dry_run=dry_run)
        if explicit is None:
            step.reason += f"; left: {findings_left}"
    return result


def _plan_wheel(
    wheel: LocatedWheel,
    analyser: Analyser,
    options: PatchOptions,
    explicit: ExplicitEdits | None,
    kept: KeptBinary | None,
) -> _PlannedWheel:
    """Plan the edits to one wheel, and raise if they cannot be made."""
    facts = _read_editable_wheel(wheel, analyser, kept, will_be_checked=explicit is None)
    if explicit is None:
        plan, checked = plan_fixes(facts, str(wheel.path), wheel.extras, analyser, options)
        # Leave out the parts that only `cuwheel check` shows: the setups tried, the real needs and the table of GPUs.
        report = replace(checked, scenarios=None, requires=None, grid=None)
    else:
        plan = explicit.plan_for(facts)
        report = WheelResult(str(wheel.path), summary.describe_binaries(plan.predict_facts()))
    # Editing voids a Windows code signature, so this raises for a signed binary unless --drop-signature is given.
    refuse_signed(plan.original.binaries, plan.changes, drop_signature=options.drop_signature)
    report.edits = plan.describe_edits()
    return _PlannedWheel(wheel.release, plan, report)


def _write_wheel(planned: _PlannedWheel, folder: Path, store: WheelStore, kept: KeptBinary | None) -> Path:
    log.info("writing %s", planned.plan.filename)
    archive = store.archive(planned.source)
    return rewrite.write(archive, planned.plan.original, planned.plan.to_rewrite(archive), folder, store.cache, kept)


def _read_editable_wheel(
    wheel: LocatedWheel, analyser: Analyser, kept: KeptBinary | None, will_be_checked: bool
) -> WheelFacts:
    """Return a wheel's facts. Raise if it is for a platform without CUDA, or has a damaged binary."""
    if will_be_checked:
        facts = analyser.read_facts(wheel, kept)
    else:
        facts = analyser.store.facts(wheel.release, kept=kept)
    platform_tag = facts.listing.platforms[0]
    if not is_cuda_platform(platform_tag):
        raise InputError(
            f"{wheel.path.name} is for {platform_tag}, and patch edits only wheels for 64-bit Linux and Windows"
        )
    refuse_damaged(facts, analyser.options.ignore)
    return facts


def _count_edits(reports: list[WheelResult], dry_run: bool) -> str:
    """Return a phrase such as `3 edits`."""
    edits = count_with_noun(sum(len(report.edits or ()) for report in reports), "edit")
    if dry_run:
        return f"{edits} planned, none written"
    return edits
