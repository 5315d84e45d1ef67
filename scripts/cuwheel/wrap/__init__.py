"""`cuwheel wrap`: after linking, point a wheel's CUDA imports at a library that opens CUDA at the first call."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.analysis.findings import refuse_damaged
from cuwheel.catalog.versions import parse_cuda_major, parse_default_major
from cuwheel.config import Settings
from cuwheel.deps.locate import locate
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError as InputError
from cuwheel.results import Result, Status, WheelResult, tally
from cuwheel.util.text import counted
from cuwheel.wheel import rewrite
from cuwheel.wheel.archive import Archive
from cuwheel.wrap.plan import Plan, Request
from cuwheel.wrap.redundancy import redundant


def request_of(settings: Settings, shipping: bool = False) -> Request:
    """`ship` keeps the author's requirements hard unless it is given several majors, and spans no older one unasked."""
    majors = tuple(sorted({parse_cuda_major(text, "--majors") for text in settings.majors}))
    kept = str(majors[0]) if majors else "build"
    default = parse_default_major(settings.default_major) or (kept if shipping and len(majors) <= 1 else "none")
    return Request(
        majors,
        shipping,
        default,
        not settings.default_major,
        settings.wrap_only,
        cuda=settings.cuda,
        bounds=settings.bounds,
        drop_signature=settings.drop_signature,
    )


def wrap(
    wheels: Iterable[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    shipping: bool = False,
    store: WheelStore | None = None,
) -> Result:
    """Every wheel is judged before any is written."""
    result = result or Result()
    with result.step("wrap") as step:
        store, request = (
            store or WheelStore(settings.index_options),
            replace(request_of(settings, shipping), toolkit=result.toolkit),
        )
        located = locate(wheels, store, settings.platform, settings.python_version)
        for one in located:
            refuse_damaged(store.facts(one.release), settings.ignore)
        plans = [Plan(Archive(one.path), store.facts(one.release), request, store) for one in located]
        result.wheels = [
            WheelResult(str(plan.archive.path), summary.binaries(plan.wheel), list(plan.refusals())) for plan in plans
        ]
        if any(wheel.findings for wheel in result.wheels):
            result.fail(step, f"{tally(result.wheels)}; nothing was written")
            return result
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
    return result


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
