"""check's model, applied to an environment as it is: its packages, its variables and its loader cache."""

import os
import re
from collections.abc import Iterable, Mapping

from cuwheel.deps.environment import Environment
from cuwheel.deps.installation import Installation
from cuwheel.deps.relevance import relevant
from cuwheel.deps.resolver import Resolver
from cuwheel.loader.disk import DiskSite, slashed
from cuwheel.loader.process import NO_SYMBOL, Machine
from cuwheel.loader.runner import IMPORTED
from cuwheel.loader.simulation import LoadFailure, LoadHints, LoadSimulation


def predict(
    installation: Installation, name: str, extras: Iterable[str], env: Mapping[str, str], driver: bool, hints: LoadHints
) -> LoadSimulation:
    store, releases = installation.store, dict(installation.releases)
    environment = Environment(
        Resolver(store, installation.target),
        store.facts(releases.pop(name), installation.target.windows),
        tuple(extras),
        releases,
    )
    machine = (_windows if installation.target.windows else _linux)(installation, env, driver)
    trial = _trial(installation, environment, machine, hints, everything=bool(hints.import_first))
    if any(outcome.fault.kind == NO_SYMBOL and not outcome.fault.provider for outcome in trial.outcomes):
        return _trial(installation, environment, machine, hints, everything=True)
    return trial


def _linux(installation: Installation, env: Mapping[str, str], driver: bool) -> Machine:
    return Machine(
        installation.target.machine,
        _folders(re.split("[:;]", env.get("LD_LIBRARY_PATH", ""))),
        driver,
        preload=tuple(env.get("LD_PRELOAD", "").replace(":", " ").split()),
    )


def _windows(installation: Installation, env: Mapping[str, str], driver: bool) -> Machine:
    """The Visual C++ runtime is looked for like any other DLL. Python's own zip on sys.path lies beside python.exe."""
    env = {name.upper(): value for name, value in env.items()}
    toolkits = filter(None, map(env.get, ("CUDA_PATH", "CUDA_HOME")))
    zips = (path for path in installation.paths if re.search(r"python\d+t?\.zip$", path, re.IGNORECASE))
    return Machine(
        installation.target.machine,
        _folders(folder.strip('"') for folder in env.get("PATH", "").split(";")),
        driver,
        windows=True,
        program_path=_folders(map(os.path.dirname, zips)),
        system_path=_folders([os.path.join(env.get("SYSTEMROOT", "C:/Windows"), "System32")]),
        toolkit_path=_folders(os.path.join(root, folder) for root in toolkits for folder in ("bin", "bin/x64")),
        redistributable=False,
    )


def _folders(entries: Iterable[str]) -> tuple[str, ...]:
    return tuple(slashed(os.path.abspath(entry)) for entry in entries if entry)


def _trial(
    installation: Installation, environment: Environment, machine: Machine, hints: LoadHints, everything: bool
) -> LoadSimulation:
    wheels = [
        environment.root,
        *relevant(environment, (*hints.import_first, *hints.preload), everything).values(),
    ]
    site = DiskSite(wheels, {wheel.listing.name: str(installation.home(wheel.listing.name)) for wheel in wheels})
    return LoadSimulation.run(
        site, machine, LoadHints(hints.import_first, hints.preload, hints.optional, environment.extras)
    )


def import_faults(trial: LoadSimulation) -> list[LoadFailure]:
    """Those that stop the import itself."""
    return [
        one for one in trial.outcomes if one.required and one.attempt.tier == IMPORTED and not one.attempt.first_call
    ]
