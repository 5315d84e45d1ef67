"""`cuwheel check`: predict where a wheel will and will not load, without running it."""

from collections.abc import Iterable

from cuwheel.analysis import summary
from cuwheel.analysis.analyser import Analyser
from cuwheel.analysis.findings import add_findings
from cuwheel.catalog import gpus, releases
from cuwheel.config import Settings
from cuwheel.deps.locate import LocatedWheel, locate
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError, MachineError
from cuwheel.results import Finding, Result, Severity, Step, WheelResult, tally
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target


def check(wheels: Iterable[str], settings: Settings, result: Result, against: str = "") -> None:
    with result.step("check") as step:
        validate(settings)
        store = WheelStore(settings)
        analyser, located = Analyser(settings, store), locate(wheels, store)
        old = locate([against], store) if against else []
        checked = [_check_one(wheel, located, analyser) for wheel in located]
        for wheel, new in zip(located, checked, strict=True) if old else ():
            new.lost = summary.losses(_check_one(_counterpart(wheel, old), [], analyser), new)
            fix = "restore it, or say so in the release notes"
            message = f"Compared with {_counterpart(wheel, old).path.name}, {'; '.join(new.lost)}."
            add_findings(
                [Finding("lost-support", Severity.WARNING, None, None, message, fix)] if new.lost else [], new, settings
            )
        result.wheels = checked
        conclude(result, step, settings)


def validate(settings: Settings) -> None:
    """Refuse a bad flag before any slow work."""
    Target.chosen(settings.platform, settings.python_version)
    for arch in (arch for arch in settings.arch if arch.lower() != gpus.ALL_MAJOR):
        gpus.parse(arch)
    if settings.driver:
        releases.parse_driver(settings.driver)


def conclude(result: Result, step: Step, settings: Settings) -> None:
    """Set the step's status and the exit code from the findings."""
    step.reason = tally(result.wheels)
    if reasons := [reason for wheel in result.wheels for reason in wheel.incomplete or ()]:
        result.fail(step, f"the check is incomplete: {reasons[0]}", MachineError.exit_code)
    elif any(wheel.fails(settings.fail_on) for wheel in result.wheels):
        result.fail(step, step.reason)


def _check_one(wheel: LocatedWheel, together: list[LocatedWheel], analyser: Analyser) -> WheelResult:
    store = analyser.store
    others = [*wheel.siblings, *(other.release for other in together if other is not wheel)]
    siblings = [listing for listing in in_parallel(store.listing, others) if listing]
    return analyser.analyse(analyser.facts(wheel), str(wheel.path), wheel.extras, siblings).result


def _counterpart(wheel: LocatedWheel, old: list[LocatedWheel]) -> LocatedWheel:
    """The old wheel to compare with: the only one, or the one with the same tags."""
    same = [one for one in old if parse_name(one.path.name).kind == parse_name(wheel.path.name).kind]
    if len(old) > 1 and len(same) != 1:
        raise InputError(f"--against names {len(old)} wheels, and not exactly one has the tags of {wheel.path.name}")
    return (same or old)[0]
