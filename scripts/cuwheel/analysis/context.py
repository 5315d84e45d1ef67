"""A wheel in one environment, with the trials that the rules draw on."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuwheel.analysis import majors, torch_only
from cuwheel.analysis.options import CheckOptions
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import numbers
from cuwheel.deps.environment import Environment
from cuwheel.deps.relevance import relevant
from cuwheel.errors import MachineError
from cuwheel.loader.process import NO_SYMBOL, Machine
from cuwheel.loader.simulation import LoadFailure, LoadHints, LoadSimulation
from cuwheel.loader.site import GLOBAL_CUDA, SYSTEM_FOLDER, File, Site
from cuwheel.results import Status, Step
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import Target


@dataclass(frozen=True)
class WheelContext:
    """What the rules know that needs no dependency."""

    wheel: WheelFacts
    options: CheckOptions
    target: Target
    tries_older_torch: bool = True  # each release tried is a download of gigabytes

    @cached_property
    def alone(self) -> Site:
        return Site([self.wheel])

    @cached_property
    def gpus(self) -> list[gpus.Gpu]:
        named = {gpus.parse(text) for text in self.options.arch if text.lower() != gpus.ALL_MAJOR}
        if gpus.ALL_MAJOR in map(str.lower, self.options.arch):
            built = max((numbers(majors.built_with(file.binary)) for file in self.alone.own), default=())
            lists = [sms for release, sms in table("toolkit")["all_major"].items() if numbers(release) <= built]
            named |= set(map(gpus.gpu, lists[-1] if lists else ()))
        return sorted(named)

    @cached_property
    def driver(self) -> int | None:
        return releases.parse_driver(self.options.driver) if self.options.driver else None


@dataclass
class EnvironmentContext:
    subject: WheelContext
    environment: Environment
    scenarios: list[Step] = field(default_factory=list)
    incomplete: list[str] = field(default_factory=list)
    lowest: dict[str, str] = field(default_factory=dict)
    _everything: bool = False
    _dependencies: dict[tuple[object, ...], dict[str, WheelFacts]] = field(default_factory=dict)

    @cached_property
    def baseline(self) -> LoadSimulation:
        """The newest versions, on a machine with a driver and no other CUDA."""
        trial = self.trial()
        if any(outcome.fault.kind == NO_SYMBOL for outcome in trial.outcomes):
            self._everything = True  # a package imported earlier may offer the symbol to all, with no link to show it
            trial = self.trial()
        return trial

    def trial(
        self,
        environment: Environment | None = None,
        *,
        split: bool = False,
        planted: Iterable[File] = (),
        driver: bool = True,
        binds: bool = True,
        redistributable: bool = True,
    ) -> LoadSimulation:
        environment, options, planted = environment or self.environment, self.subject.options, list(planted)
        dependencies = self.dependencies(environment)
        site = Site([environment.root, *dependencies.values()], split, planted)
        outside, target = (GLOBAL_CUDA,) if planted else (), self.subject.target
        machine = Machine(target.machine, outside, driver, binds)
        if target.windows:  # NVIDIA's installer sets both PATH and CUDA_PATH
            machine = replace(
                machine,
                windows=True,
                system_path=(SYSTEM_FOLDER,),
                toolkit_path=outside,
                redistributable=redistributable,
            )
        return LoadSimulation.run(
            site, machine, LoadHints(options.import_first, options.preload, options.optional, environment.extras)
        )

    def dependencies(self, environment: Environment) -> dict[str, WheelFacts]:
        options, key = self.subject.options, (self._everything, *environment.releases.values())
        if key not in self._dependencies:
            stated = (*options.import_first, *options.preload)
            self._dependencies[key] = relevant(environment, stated, self._everything or bool(options.import_first))
        return self._dependencies[key]

    def new_faults(self, trial: LoadSimulation) -> list[LoadFailure]:
        known = {outcome.fault.key: set(outcome.fault.symbols) for outcome in self.baseline.outcomes}
        return [
            o for o in trial.outcomes if o.fault.key not in known or not known[o.fault.key].issuperset(o.fault.symbols)
        ]

    @cached_property
    def providers(self) -> list[str]:
        """The dependencies whose libraries are loaded, less those that only torch uses."""
        packages = dict.fromkeys(loaded.file.package for loaded in self.baseline.loaded)
        return [name for name in packages if name in self.environment.releases and name not in self.only_for_torch]

    @cached_property
    def only_for_torch(self) -> set[str]:
        return torch_only.packages(self.subject.wheel, self.environment.releases)

    @contextlib.contextmanager
    def scenario(self, name: str) -> Iterator[Step]:
        """Record that a scenario was tried. If a wheel that it needs cannot be had, the check is incomplete."""
        step, start = Step(name), time.monotonic()
        self.scenarios.append(step)
        try:
            yield step
        except MachineError as error:
            step.status, step.reason = Status.SKIPPED, str(error)
            self.incomplete.append(f"{name}: {error}")
        step.seconds = round(time.monotonic() - start, 2)


def judge(step: Step, faults: list[LoadFailure]) -> list[LoadFailure]:
    """Mark a scenario as failed if the wheel does not work in it."""
    if any(outcome.required for outcome in faults):
        step.status = Status.FAILED
    return faults
