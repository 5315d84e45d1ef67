"""The entry function of `cuwheel patch`, which writes fixed copies of wheels.

Without explicit edits, such as --set-rpath, the edits follow from the findings of a check. Explicit edits can also be
made to a bare binary: a library or program that is not in a wheel.

A "finding" is a fault that a check reports. A wheel's "facts" are the record of what was read from it. The `WheelStore`
downloads wheels from the package indexes, and caches their facts.

The `Analyser` runs the check. A "plan" is the list of edits to one wheel, and can predict the wheel's facts after them.
A `LocatedWheel` is a wheel's file on disk, and a `WheelResult` is the report on one wheel.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.analysis.analyser import Analyser
from cuwheel.analysis.findings import refuse_damaged
from cuwheel.analysis.options import CheckOptions
from cuwheel.binary.edit import refuse_signed
from cuwheel.config import Settings
from cuwheel.deps.locate import LocatedWheel, as_operands, locate
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.patch import bare_binary
from cuwheel.patch.auto_fix import plan_fixes
from cuwheel.patch.explicit import ExplicitEdits
from cuwheel.patch.options import PatchOptions
from cuwheel.results import Result, WheelResult
from cuwheel.util.text import counted
from cuwheel.wheel import rewrite
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import has_cuda

log = logging.getLogger(__name__)


def patch(
    wheels: Sequence[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    dry_run: bool = False,
    explicit: ExplicitEdits | None = None,
    store: WheelStore | None = None,
) -> Result:
    """Write a patched copy of each wheel or bare binary into `folder`, and return the result.

    With `explicit`, make those edits only. Otherwise fix what a check finds, and let the findings that are left set
    the exit code. With `dry_run`, list the edits and write nothing.
    """
    result = result or Result()
    wheels = as_operands(wheels)
    folder = Path(folder)
    with result.step("patch") as step:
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
        store = store or WheelStore(settings.index_options)
        analyser = Analyser(check_options, store, tries_older_torch=False)
        wheel_arguments = [argument for argument in wheels if argument not in bare_binaries]
        located_wheels = locate(wheel_arguments, store, settings.platform, settings.python_version)

        result.wheels = []
        if explicit is not None:
            result.wheels = [
                bare_binary.patch_file(
                    Path(path), explicit, folder, store.cache, drop_signature=options.drop_signature, dry_run=dry_run
                )
                for path in bare_binaries
            ]
        for wheel in located_wheels:
            result.wheels.append(_patch_wheel(wheel, folder, analyser, options, explicit, dry_run=dry_run))

        result.judge_findings(step, settings.fail_on)  # this also puts a count of the findings into `step.reason`
        findings_left = step.reason
        step.reason = _count_edits(result.wheels, dry_run=dry_run)
        if explicit is None:
            step.reason += f"; left: {findings_left}"
    return result


def _patch_wheel(
    wheel: LocatedWheel,
    folder: Path,
    analyser: Analyser,
    options: PatchOptions,
    explicit: ExplicitEdits | None,
    dry_run: bool,
) -> WheelResult:
    """Plan the edits to one wheel and, unless this is a dry run, write it. Return the report on the new wheel."""
    rewrite.destination_for(wheel.path, folder, wheel.path.name)  # refuse a bad output folder before the slow work
    facts = _read_editable_wheel(wheel, analyser, will_be_checked=explicit is None)
    if explicit is None:
        plan, checked = plan_fixes(facts, str(wheel.path), wheel.extras, analyser, options)
        # Leave out the parts that only `cuwheel check` shows: the setups tried, the real needs and the table of GPUs.
        report = replace(checked, scenarios=None, requires=None, grid=None)
    else:
        plan = explicit.plan_for(facts)
        report = WheelResult(str(wheel.path), summary.describe_binaries(plan.predict_facts()))
    # Editing voids a Windows code signature, so this raises for a signed binary unless --drop-signature is given.
    refuse_signed(facts.binaries, plan.changes, drop_signature=options.drop_signature)
    report.edits = plan.describe_edits()
    if not dry_run:
        log.info("writing %s", plan.filename)
        archive = Archive(wheel.path)
        report.path = str(rewrite.write(archive, facts, plan.to_rewrite(archive), folder, analyser.store.cache))
    return report


def _read_editable_wheel(wheel: LocatedWheel, analyser: Analyser, will_be_checked: bool) -> WheelFacts:
    """Return a wheel's facts. Raise if it is for a platform without CUDA, or has a damaged binary."""
    facts = analyser.read_facts(wheel) if will_be_checked else analyser.store.facts(wheel.release)
    platform_tag = facts.listing.platforms[0]
    if not has_cuda(platform_tag):
        raise InputError(
            f"{wheel.path.name} is for {platform_tag}, and patch edits only wheels for 64-bit Linux and Windows"
        )
    refuse_damaged(facts, analyser.options.ignore)
    return facts


def _count_edits(reports: list[WheelResult], dry_run: bool) -> str:
    """Return a phrase such as `3 edits`."""
    edits = counted(sum(len(report.edits or ()) for report in reports), "edit")
    if dry_run:
        return f"{edits} planned, none written"
    return edits
