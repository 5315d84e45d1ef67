"""Predict what importing an installed package loads, given the real packages, variables and ld.so.cache.

This runs the same model of the system's loader as `cuwheel check`, but on this machine's files. Nothing is imported.

An `Installation` lists the distributions of a Python environment. An `Environment` is one package with its
dependencies, a `SitePackagesOnDisk` gives the model the binaries on disk, and a `Machine` gives it the search paths.
The resulting `LoadSimulation` has an "attempt" for each load. A `LoadFailure` is an attempt that goes wrong. Its
`fault` is the cause, and it is `required` if the package cannot work without that load.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports. Its
`listing` has its name, version, requirements and file names.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from packaging.requirements import Requirement

from cuwheel.deps.environment import Environment
from cuwheel.deps.installation import Installation
from cuwheel.deps.relevance import read_relevant_dependencies
from cuwheel.deps.resolver import Resolver
from cuwheel.host.disk import SitePackagesOnDisk, with_forward_slashes
from cuwheel.loader.attempts import LoadTier
from cuwheel.loader.records import FaultKind, Machine
from cuwheel.loader.simulation import LoadFailure, LoadHints, LoadSimulation

_LD_LIBRARY_PATH_SEPARATOR = re.compile("[:;]")
_STANDARD_LIBRARY_ZIP = re.compile(r"python\d+t?\.zip$", re.IGNORECASE)


def predict(
    installation: Installation, name: str, extras: Iterable[str], env: Mapping[str, str], driver: bool, hints: LoadHints
) -> LoadSimulation:
    """Simulate using the installed distribution `name`, in a process whose environment variables are `env`.

    `driver` says whether NVIDIA's driver is installed. `hints` are the user's settings about what is loaded first.
    """
    target = installation.target
    environment = describe_environment(installation, name, extras, hints)
    describe_machine = _describe_windows_machine if target.windows else _describe_linux_machine
    machine = describe_machine(installation, env, has_driver=driver)

    simulation = _simulate(installation, environment, machine, hints, reads_imported_packages=bool(hints.import_first))
    faults = [failure.fault for failure in simulation.failures]
    # A symbol without a `provider` is one that no particular library was expected to define.
    if any(fault.kind == FaultKind.NO_SYMBOL and not fault.provider for fault in faults):
        # A package that is imported earlier may define the symbol with RTLD_GLOBAL, so retry with all packages.
        return _simulate(installation, environment, machine, hints, reads_imported_packages=True)
    return simulation


def describe_environment(installation: Installation, name: str, extras: Iterable[str], hints: LoadHints) -> Environment:
    """Return the installed distribution `name`, with all the others as its dependencies."""
    store = installation.store
    dependencies = dict(installation.releases)
    wheel = store.facts(dependencies.pop(name), installation.target.windows)
    # Hosts are the packages that users install beside this one and import first, as with a plugin.
    hosts = tuple(map(Requirement, hints.hosts))
    return Environment(Resolver(store, installation.target), wheel, tuple(extras), dependencies, hosts=hosts)


def import_failures(simulation: LoadSimulation) -> list[LoadFailure]:
    """Return the failures that stop the import itself, rather than a later load or call."""
    return [
        failure
        for failure in simulation.failures
        if failure.required and failure.attempt.tier == LoadTier.IMPORTED and not failure.attempt.at_first_call
    ]


def _describe_linux_machine(installation: Installation, env: Mapping[str, str], has_driver: bool) -> Machine:
    return Machine(
        installation.target.machine,
        library_path=_absolute_folders(_LD_LIBRARY_PATH_SEPARATOR.split(env.get("LD_LIBRARY_PATH", ""))),
        has_driver=has_driver,
        preload=tuple(env.get("LD_PRELOAD", "").replace(":", " ").split()),
    )


def _describe_windows_machine(installation: Installation, env: Mapping[str, str], has_driver: bool) -> Machine:
    env = {name.upper(): value for name, value in env.items()}
    toolkit_folders = []
    for variable in ("CUDA_PATH", "CUDA_HOME"):
        if toolkit := env.get(variable):
            toolkit_folders += [os.path.join(toolkit, "bin"), os.path.join(toolkit, "bin/x64")]
    # The standard library's zip on sys.path lies beside the real python.exe.
    python_folders = [os.path.dirname(path) for path in installation.paths if _STANDARD_LIBRARY_ZIP.search(path)]
    system32 = os.path.join(env.get("SYSTEMROOT", "C:/Windows"), "System32")
    return Machine(
        installation.target.machine,
        library_path=_absolute_folders(folder.strip('"') for folder in env.get("PATH", "").split(";")),
        has_driver=has_driver,
        windows=True,
        python_folders=_absolute_folders(python_folders),
        system_folders=_absolute_folders([system32]),
        toolkit_folders=_absolute_folders(toolkit_folders),
        has_redistributable=False,  # so the Visual C++ runtime is looked for like any other DLL
    )


def _absolute_folders(entries: Iterable[str]) -> tuple[str, ...]:
    return tuple(with_forward_slashes(os.path.abspath(entry)) for entry in entries if entry)


def _simulate(
    installation: Installation,
    environment: Environment,
    machine: Machine,
    hints: LoadHints,
    reads_imported_packages: bool,
) -> LoadSimulation:
    named_in_settings = (*hints.import_first, *hints.preload)
    wheels = [
        environment.root,
        *read_relevant_dependencies(environment, named_in_settings, reads_imported_packages).values(),
    ]
    site_packages_by_name = {wheel.listing.name: str(installation.site_folder(wheel.listing.name)) for wheel in wheels}
    return LoadSimulation.run(
        SitePackagesOnDisk(wheels, site_packages_by_name), machine, replace(hints, extras=environment.extras)
    )
