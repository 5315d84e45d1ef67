"""check's model, applied to an environment as it is: its packages, its variables and its loader cache."""

import os
import re
from collections.abc import Iterable, Mapping

from cuwheel.config import Settings
from cuwheel.deps.environment import Environment
from cuwheel.deps.installation import Installation
from cuwheel.deps.relevance import relevant
from cuwheel.deps.resolver import Resolver
from cuwheel.loader.disk import DiskSite
from cuwheel.loader.process import NO_SYMBOL, Machine
from cuwheel.loader.runner import IMPORTED
from cuwheel.loader.trial import Outcome, Stated, Trial


def predict(
    installation: Installation, name: str, extras: Iterable[str], env: Mapping[str, str], driver: bool
) -> Trial:
    store, releases = installation.store, dict(installation.releases)
    environment = Environment(
        Resolver(store, installation.target), store.facts(releases.pop(name)), tuple(extras), releases
    )
    machine = Machine(
        installation.target.machine,
        tuple(os.path.abspath(folder) for folder in re.split("[:;]", env.get("LD_LIBRARY_PATH", "")) if folder),
        driver,
        preload=tuple(env.get("LD_PRELOAD", "").replace(":", " ").split()),
    )
    trial = _trial(installation, environment, machine, store.settings, everything=bool(store.settings.import_first))
    if any(outcome.fault.kind == NO_SYMBOL and not outcome.fault.provider for outcome in trial.outcomes):
        return _trial(installation, environment, machine, store.settings, everything=True)
    return trial


def _trial(
    installation: Installation, environment: Environment, machine: Machine, settings: Settings, everything: bool
) -> Trial:
    wheels = [
        environment.root,
        *relevant(environment, (*settings.import_first, *settings.preload), everything).values(),
    ]
    site = DiskSite(wheels, {wheel.listing.name: str(installation.home(wheel.listing.name)) for wheel in wheels})
    return Trial.run(
        site, machine, Stated(settings.import_first, settings.preload, settings.optional, environment.extras)
    )


def import_faults(trial: Trial) -> list[Outcome]:
    """Those that stop the import itself."""
    return [
        one for one in trial.outcomes if one.required and one.attempt.tier == IMPORTED and not one.attempt.first_call
    ]
