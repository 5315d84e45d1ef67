"""`cuwheel check`: predict where a wheel will and will not load, without running it."""

from collections.abc import Iterable

from cuwheel.analysis import summary
from cuwheel.analysis.analyser import Analyser
from cuwheel.analysis.findings import add_findings
from cuwheel.analysis.options import CheckOptions
from cuwheel.catalog import gpus as gpus
from cuwheel.catalog import releases as releases
from cuwheel.config import Settings
from cuwheel.deps.locate import LocatedWheel, locate
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.errors import MachineError as MachineError
from cuwheel.results import Finding, Result, Severity, WheelResult
from cuwheel.results import Step as Step
from cuwheel.results import tally as tally
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target as Target


def check(
    wheels: Iterable[str],
    settings: Settings,
    result: Result | None = None,
    against: str = "",
    store: WheelStore | None = None,
) -> Result:
    result = result or Result()
    with result.step("check") as step:
        options = settings.select(CheckOptions)
        options.validate()
        store = store or WheelStore(settings.index_options)
        analyser, located = Analyser(options, store), locate(wheels, store, settings.platform, settings.python_version)
        old = locate([against], store, settings.platform, settings.python_version) if against else []
        checked = [_check_one(wheel, located, analyser) for wheel in located]
        for wheel, new in zip(located, checked, strict=True) if old else ():
            new.lost = summary.losses(_check_one(_counterpart(wheel, old), [], analyser), new)
            fix = "restore it, or say so in the release notes"
            message = f"Compared with {_counterpart(wheel, old).path.name}, {'; '.join(new.lost)}."
            add_findings(
                [Finding("lost-support", Severity.WARNING, None, None, message, fix)] if new.lost else [],
                new,
                settings.ignore,
            )
        result.wheels = checked
        result.judge_findings(step, settings.fail_on)
    return result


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
