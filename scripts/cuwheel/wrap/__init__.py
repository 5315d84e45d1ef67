"""`cuwheel wrap`: after linking, point a wheel's CUDA imports at a library that opens CUDA at the first call."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.analysis.findings import refuse_damaged
from cuwheel.config import Settings
from cuwheel.deps.locate import locate
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.results import Result, Status, WheelResult, tally
from cuwheel.util.text import counted
from cuwheel.wheel import rewrite
from cuwheel.wheel.archive import Archive
from cuwheel.wrap.plan import Plan, Request
from cuwheel.wrap.redundancy import redundant


def request_of(settings: Settings, shipping: bool = False) -> Request:
    """`ship` keeps the author's requirements hard unless it is given several majors, and spans no older one unasked."""
    majors = tuple(sorted({_major(text, "--majors") for text in settings.majors}))
    kept = str(majors[0]) if majors else "build"
    default = settings.default_major.lower() or (kept if shipping and len(majors) <= 1 else "none")
    if default not in ("build", "none"):
        default = str(_major(default, "--default-major", ", build or none"))
    return Request(majors, shipping, default, not settings.default_major, settings.wrap_only)


def _major(text: str, flag: str, more: str = "") -> int:
    match = re.fullmatch(r"(?:cu(?:da)?)?([1-9][0-9])(?:\.?x)?", text.lower())
    if match is None:
        raise InputError(f"{flag}: {text!r} is not a CUDA major; give one such as 12{more}")
    return int(match[1])


def wrap(wheels: Iterable[str], folder: Path, settings: Settings, result: Result, shipping: bool = False) -> None:
    """Every wheel is judged before any is written."""
    with result.step("wrap") as step:
        store, request = WheelStore(settings), replace(request_of(settings, shipping), toolkit=result.toolkit)
        located = locate(wheels, store)
        for one in located:
            refuse_damaged(store.facts(one.release), settings)
        plans = [Plan(Archive(one.path), store.facts(one.release), request, store) for one in located]
        result.wheels = [
            WheelResult(str(plan.archive.path), summary.binaries(plan.wheel), list(plan.refusals())) for plan in plans
        ]
        if any(wheel.findings for wheel in result.wheels):
            result.fail(step, f"{tally(result.wheels)}; nothing was written")
            return
        for plan in plans:
            rewrite.destination_for(plan.archive.path, folder, plan.rewrite.filename)
            plan.make()
        result.wheels = [_write(plan, folder) for plan in plans]
        reports = [report for plan in plans for report in plan.reports]
        functions = counted(sum(len(unit.functions) for plan in plans for unit in plan.units), "function")
        majors = ", ".join(map(str, sorted({major for report in reports for major in report.majors})))
        step.reason = f"{functions}, for CUDA {majors}"
        if not any(unit.called for plan in plans for unit in plan.units):
            step.reason = f"{functions} of cudart or the driver; it calls no other library, so has no major to choose"
        if not any(plan.edits for plan in plans):
            step.status, step.reason = Status.SKIPPED, "no binary links a library that the wrapper can stand in for"


def _write(plan: Plan, folder: Path) -> WheelResult:
    path = rewrite.write(plan.archive, plan.wheel, plan.rewrite, folder, plan.store.cache)
    spans = {m: plan.spans[unit] for unit in plan.units for m in unit.links if not plan.linked(m)}
    return WheelResult(
        str(path),
        summary.binaries(plan.store.facts(Release.at(str(path)))),
        edits=plan.edits,
        wrapping=plan.reports or None,
        redundant=list(redundant(plan.wheel, spans)) or None,
    )
