"""`cuwheel patch`: mend what check finds."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.analysis.analyser import Analyser
from cuwheel.analysis.findings import refuse_damaged
from cuwheel.analysis.options import CheckOptions
from cuwheel.binary import elf, pe
from cuwheel.binary.edit import refuse_signed
from cuwheel.config import Settings
from cuwheel.deps.locate import LocatedWheel, locate
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.patch.explicit import Explicit
from cuwheel.patch.mend import PatchOptions, mend
from cuwheel.results import Result, WheelResult
from cuwheel.util.text import counted
from cuwheel.wheel import rewrite
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.target import has_cuda

__all__ = ["Explicit", "patch", "validate"]
log = logging.getLogger(__name__)


def patch(
    wheels: Sequence[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    dry_run: bool = False,
    explicit: Explicit | None = None,
    store: WheelStore | None = None,
) -> Result:
    """With `explicit`, make those edits only. Otherwise the findings that are left set the exit code."""
    result = result or Result()
    with result.step("patch") as step:
        check_options = replace(settings.select(CheckOptions), no_lowest=not settings.relax)
        check_options.validate()
        options = settings.select(PatchOptions)
        validate(settings)
        bare = [argument for argument in wheels if _is_binary(argument)]
        if bare and explicit is None:
            raise InputError(f"{bare[0]} is not a wheel; a bare binary takes only explicit edits, such as --set-rpath")
        store = store or WheelStore(settings.index_options)
        analyser = Analyser(check_options, store, tries_older_torch=False)
        located = locate(
            [argument for argument in wheels if argument not in bare], store, settings.platform, settings.python_version
        )
        result.wheels = [
            explicit.edit_file(Path(path), folder, store.cache, settings.drop_signature, dry_run)
            for path in bare
            if explicit
        ]
        for wheel in located:
            result.wheels.append(_patch_one(wheel, folder, analyser, options, dry_run, explicit))
        result.judge_findings(step, settings.fail_on)
        edits = counted(sum(len(wheel.edits or ()) for wheel in result.wheels), "edit")
        step.reason = f"{edits}{' planned, none written' * dry_run}" + ("" if explicit else f"; left: {step.reason}")
    return result


def validate(settings: Settings) -> None:
    if settings.relax and settings.bounds != "symbols":
        raise InputError("--relax goes with --bounds symbols")


def _is_binary(argument: str) -> bool:
    if not Path(argument).is_file():
        return False
    with Path(argument).open("rb") as stream:
        return stream.read(4).startswith((elf.MAGIC, pe.MAGIC))


def _patch_one(
    wheel: LocatedWheel,
    folder: Path,
    analyser: Analyser,
    options: PatchOptions,
    dry_run: bool,
    explicit: Explicit | None,
) -> WheelResult:
    rewrite.destination_for(wheel.path, folder, wheel.path.name)
    facts = analyser.store.facts(wheel.release) if explicit else analyser.facts(wheel)
    if not has_cuda(tag := facts.listing.platforms[0]):
        raise InputError(f"{wheel.path.name} is for {tag}, and patch edits only wheels for 64-bit Linux and Windows")
    refuse_damaged(facts, analyser.options.ignore)
    if explicit:
        plan = explicit.plan(facts)
        patched = WheelResult(str(wheel.path), summary.binaries(plan.facts()))
    else:
        plan, analysis = mend(facts, str(wheel.path), wheel.extras, analyser, options)
        patched = replace(analysis.result, scenarios=None, requires=None, grid=None)
    refuse_signed(facts.binaries, plan.binaries, options.drop_signature)
    patched.edits = plan.edits()
    if not dry_run:
        log.info("writing %s", plan.filename)
        archive = Archive(wheel.path)
        patched.path = str(rewrite.write(archive, facts, plan.rewrite(archive), folder, analyser.store.cache))
    return patched
