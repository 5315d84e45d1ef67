"""`cuwheel sweep`: try wheels with today's newest dependencies, and say what broke since the last time."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.version import InvalidVersion, Version

from cuwheel import check
from cuwheel.analysis import sweep_history
from cuwheel.analysis.options import CheckOptions
from cuwheel.config import Settings
from cuwheel.deps.environment import requirements_of
from cuwheel.deps.locate import LocatedWheel, locate
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import MachineError
from cuwheel.results import Result, Status
from cuwheel.results.matrix import Swept
from cuwheel.smoke import SmokeOptions, smoke_cell
from cuwheel.storage.cache import digest
from cuwheel.sweep.blame import Inquiry
from cuwheel.util.redaction import redact
from cuwheel.wheel.listing import Listing
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target, has_cuda


def sweep(
    wheels: Sequence[str],
    settings: Settings,
    result: Result | None = None,
    state: str = "",
    cell: str = "",
    trying: SmokeOptions | None = None,
) -> Result:
    """With `trying`, each wheel is smoke-tested as well as checked. A state may hold other cells, which are kept."""
    result = result or Result()
    settings.select(CheckOptions).validate()
    path = Path(state or settings.cache.root / "sweeps" / f"{digest(wheels, settings.platform)[:16]}.json")
    earlier = sweep_history.read(path)
    settings = replace(settings, no_lowest=True, no_old_cuda=True)  # old releases do not change
    if trying and trying.python:
        settings = replace(settings, python_version=trying.python.removesuffix("t"))
    store, result.sweep = WheelStore(settings.index_options), []
    for wheel in locate(wheels, store, settings.platform, settings.python_version):
        patient = _Patient(wheel, settings, store, trying)
        outcome = patient.examine()
        now = patient.entry(cell, outcome)
        before = next((one for one in earlier if (one.cell, one.subject) == (cell, now.subject)), None)
        result.sweep.append(sweep_history.compared(now, before, Inquiry(patient.attempt, patient.between).explain))
        result.steps += outcome.steps
        result.wheels += outcome.wheels
        result.runner = result.runner or outcome.runner
        result.error, result.exit_code = result.error or outcome.error, max(result.exit_code, outcome.exit_code)
    with result.step("sweep") as step:
        sweep_history.write(path, [*(one for one in earlier if one.cell != cell), *result.sweep])
        step.reason = sweep_history.summary(result.sweep)
        if any(one.problems or one.unknown for one in result.sweep):
            step.status = Status.FAILED
    return result


@dataclass
class _Patient:
    wheel: LocatedWheel
    settings: Settings
    store: WheelStore
    trying: SmokeOptions | None

    def examine(self, pins: Sequence[str] = ()) -> Result:
        result = Result()
        settings = replace(self.settings, extra=self._extras)
        store = self.store.pinned(pins)
        try:
            check.check([str(self.wheel.path)], settings, result, store=store)
            if self.trying:
                smoke_cell([str(self.wheel.path)], settings, result, self.trying, store)
        except MachineError as error:
            result.error, result.exit_code = redact(str(error)), error.exit_code
        return result

    def attempt(self, pins: Sequence[str]) -> set[str] | None:
        outcome = self.examine(pins)
        found = {problem.key for problem in sweep_history.problems(outcome, self.settings.fail_on)}
        return None if outcome.exit_code == MachineError.exit_code else found

    def entry(self, cell: str, outcome: Result) -> Swept:
        python, _, platform, variant = parse_name(self.wheel.path.name).kind
        system = f"{self._resolver.target.system}-{self._resolver.target.machine}" if has_cuda(platform) else platform
        name = self.wheel.release.name + f"[{','.join(self.wheel.extras)}]" * bool(self.wheel.extras)
        problems = sweep_history.problems(outcome, self.settings.fail_on)
        versions = self._dependencies() if has_cuda(platform) else {}
        subject, machine = (
            f"{name} ({', '.join(filter(None, (python, system, variant)))})",
            sweep_history.machine(outcome),
        )
        return Swept(
            cell, subject, self.wheel.path.name, versions, machine, problems, unknown=sweep_history.doubt(outcome)
        )

    def between(self, name: str, good: str, bad: str) -> list[str]:
        with contextlib.suppress(MachineError, InvalidVersion):
            inner = (one.version for one in self._resolver.releases(name) if Version(good) < one.version < Version(bad))
            return [good, *map(str, inner), bad]
        return [good, bad]

    def _dependencies(self) -> dict[str, str]:
        """Those of every extra too, as check tries each. A wrapped wheel has its CUDA libraries there."""
        versions: dict[str, str] = {}
        for more in ((), *((extra,) for extra in self._listing.extras)):
            with contextlib.suppress(MachineError):
                wanted = requirements_of(self._resolver, self._listing, (*self._extras, *more))
                for release in self._resolver.resolve(wanted, self._listing.name).items:
                    versions.setdefault(release.name, str(release.version))
        return versions

    @property
    def _extras(self) -> tuple[str, ...]:
        return (*self.settings.extra, *self.wheel.extras)

    @cached_property
    def _listing(self) -> Listing:
        return self.store.facts(self.wheel.release).listing

    @cached_property
    def _resolver(self) -> Resolver:
        settings = self.settings
        return Resolver(self.store, Target.of(self._listing, settings.platform, settings.python_version))
