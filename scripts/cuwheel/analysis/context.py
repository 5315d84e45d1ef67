"""Hold what a rule is given: a wheel by itself, or a wheel with one choice of its dependencies.

A rule looks for one kind of fault. A "site" is a model of installed binaries, and its "own" binaries belong to the
wheel being checked. A "simulation" imports the wheel there and loads all its binaries. A "scenario" is one kind of
user's setup that is tried, such as a machine with no driver, and the report lists each as passed, failed or skipped. A
wheel's "facts" are all that was read from it.

An `Environment` is the wheel, its `root`, with one `release` (version) of each dependency. A `LoadFailure` is a load
that fails in a simulation. Its `fault` is the cause, and it is `required` if the wheel cannot work without that load. A
`Step` is a name, a status and a reason, and records one scenario. A "host" is a package that users install beside the
wheel although the wheel does not require it, such as one named with --with.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuwheel.analysis import cuda_majors, torch_only
from cuwheel.analysis.kernel_files import KernelFiles, group_kernel_files
from cuwheel.analysis.options import CheckOptions
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.frameworks import Framework
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import version_tuple
from cuwheel.deps.environment import Environment
from cuwheel.deps.relevance import read_relevant_dependencies
from cuwheel.errors import MachineError
from cuwheel.loader.records import FaultKind, Machine
from cuwheel.loader.simulation import LoadFailure, LoadHints, LoadSimulation
from cuwheel.loader.site import GLOBAL_CUDA_FOLDER, SYSTEM32_FOLDER, File, SitePackagesModel
from cuwheel.results import Status, Step
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.target import Target


@dataclass(frozen=True)
class WheelContext:
    """What is known of a wheel without fetching any dependency."""

    wheel: WheelFacts
    options: CheckOptions
    target: Target  # the platform and Python that it is checked for
    tries_older_torch: bool = True  # each release tried is a download of gigabytes
    siblings: Sequence[WheelListing] = ()  # the other wheels that are checked or published with it
    seeks_working_torch: bool = True  # if the newest torch lacks a symbol, older ones may be downloaded

    @cached_property
    def site(self) -> SitePackagesModel:
        """Return a site in which only this wheel is installed."""
        return SitePackagesModel([self.wheel])

    @cached_property
    def kernel_files(self) -> list[KernelFiles]:
        """Return the groups of fatbins, cubins and PTX that lie outside any binary."""
        return group_kernel_files(self.wheel)

    @cached_property
    def binaries_and_needed_kernel_files(self) -> list[File]:
        """Return the wheel's binaries, and the groups of `kernel_files` that it cannot do without.

        A group is `certain` if the wheel shows no other way to serve a GPU that the group does not.
        """
        return [*self.site.own, *(group.file for group in self.kernel_files if group.certain)]

    @cached_property
    def requested_gpus(self) -> list[gpus.Gpu]:
        """Return the GPUs of --arch, which the wheel must serve."""
        requested = {gpus.parse(arch) for arch in self.options.arch if arch.lower() != gpus.ALL_MAJOR}
        if gpus.ALL_MAJOR in map(str.lower, self.options.arch):
            requested.update(self._gpus_of_all_major())
        return sorted(requested)

    @cached_property
    def promised_driver(self) -> int | None:
        """Return the driver branch of --driver, such as 580. It is the oldest that the wheel must work with."""
        if not self.options.driver:
            return None
        return releases.parse_driver(self.options.driver)

    def _gpus_of_all_major(self) -> list[gpus.Gpu]:
        """Return what `-arch=all-major` means to the nvcc that compiled the wheel."""
        built_with = max(
            (
                version_tuple(cuda_majors.compiler_release(file.binary))
                for file in self.binaries_and_needed_kernel_files
            ),
            default=(),
        )
        current_sms = []  # architecture numbers, such as 80 for sm_80
        for first_release, sms in load_table("toolkit")["all_major"].items():  # the oldest first
            if version_tuple(first_release) <= built_with:
                current_sms = sms
        return [gpus.gpu(sm) for sm in current_sms]


@dataclass
class EnvironmentContext:
    """A wheel with the newest versions of its dependencies, and a record of what the rules have tried with it."""

    wheel_context: WheelContext
    environment: Environment
    # The packages such as torch that the wheel needs and does not require. They are among the environment's hosts.
    assumed_frameworks: Sequence[Framework] = ()
    scenarios: list[Step] = field(default_factory=list)
    incomplete: list[str] = field(default_factory=list)  # why some scenarios could not be tried
    # For each NVIDIA package, its oldest version that works.
    lowest_versions: dict[str, str] = field(default_factory=dict)
    _reads_every_dependency: bool = False  # if False, only dependencies that may provide a needed library are read
    _dependencies_by_releases: dict[tuple[object, ...], dict[str, WheelFacts]] = field(default_factory=dict)  # a cache

    @cached_property
    def baseline(self) -> LoadSimulation:
        """Return the simulation with the newest versions, on a machine that has a driver and no other CUDA."""
        simulation = self.simulate()
        if any(failure.fault.kind == FaultKind.NO_SYMBOL for failure in simulation.failures):
            # A package that is imported earlier may define the symbol with RTLD_GLOBAL, so retry with all packages.
            self._reads_every_dependency = True
            simulation = self.simulate()
        return simulation

    def simulate(
        self,
        environment: Environment | None = None,
        *,
        split: bool = False,
        global_files: Iterable[File] = (),
        has_driver: bool = True,
        has_redistributable: bool = True,
        binds_symbols: bool = True,
    ) -> LoadSimulation:
        """Simulate using the wheel in a setup that differs from the baseline by these arguments.

        With `split`, each wheel has a site-packages to itself. `global_files` belong to no wheel, and put the folder
        of a global CUDA on the search path. Without `binds_symbols`, libraries are only found, which is much faster.

        `has_redistributable` says whether the machine has the Visual C++ runtime.
        """
        environment = environment or self.environment
        global_files = list(global_files)
        wheels = [environment.root, *self.read_dependencies(environment).values()]
        site = SitePackagesModel(wheels, split=split, loose=global_files)

        target = self.wheel_context.target
        global_folders = (GLOBAL_CUDA_FOLDER,) if global_files else ()
        machine = Machine(target.machine, global_folders, has_driver=has_driver, binds_symbols=binds_symbols)
        if target.windows:
            machine = replace(
                machine,
                windows=True,
                system_folders=(SYSTEM32_FOLDER,),
                toolkit_folders=global_folders,  # NVIDIA's installer sets both PATH and CUDA_PATH
                has_redistributable=has_redistributable,
            )

        options = self.wheel_context.options
        hosts = tuple(environment.host_names)
        # The user's --import-first, --preload and --optional say what is loaded beforehand, and what may fail to load.
        hints = LoadHints(options.import_first, options.preload, options.optional, environment.extras, hosts)
        return LoadSimulation.run(site, machine, hints)

    def read_dependencies(self, environment: Environment) -> dict[str, WheelFacts]:
        """Return the facts of those dependencies that can affect loading, by name. This may download them."""
        key = (self._reads_every_dependency, *environment.releases.values())
        if key not in self._dependencies_by_releases:
            options = self.wheel_context.options
            named_in_settings = (*options.import_first, *options.preload)
            reads_everything = self._reads_every_dependency or bool(options.import_first)
            self._dependencies_by_releases[key] = read_relevant_dependencies(
                environment, named_in_settings, reads_everything
            )
        return self._dependencies_by_releases[key]

    def new_failures(self, simulation: LoadSimulation) -> list[LoadFailure]:
        """Return a simulation's failures that the baseline does not have, or has with fewer symbols."""
        # A fault's `key` identifies it whatever the paths and versions are.
        known_symbols = {failure.fault.key: set(failure.fault.symbols) for failure in self.baseline.failures}
        new = []
        for failure in simulation.failures:
            symbols = known_symbols.get(failure.fault.key)
            if symbols is None or not symbols.issuperset(failure.fault.symbols):
                new.append(failure)
        return new

    @cached_property
    def library_providers(self) -> list[str]:
        """Return the dependencies whose libraries are loaded, apart from those that only torch or a host needs."""
        packages = dict.fromkeys(loaded.file.package for loaded in self.baseline.loaded)
        left_to_others = self.only_for_torch | self.environment.only_for_hosts
        return [name for name in packages if name in self.environment.releases and name not in left_to_others]

    @cached_property
    def only_for_torch(self) -> set[str]:
        """Return the NVIDIA packages that are installed only because torch needs them."""
        return torch_only.find_packages(self.wheel_context.wheel, self.environment.releases)

    @contextlib.contextmanager
    def scenario(self, name: str) -> Iterator[Step]:
        """Record that a scenario was tried. If a download for it fails, skip it and mark the check as incomplete.

        A MachineError (the network or the disk failed, and not the wheel) marks the step as skipped.
        """
        step = Step(name)
        self.scenarios.append(step)
        start = time.monotonic()
        try:
            yield step
        except MachineError as error:
            step.skip(str(error))
            self.incomplete.append(f"{name}: {error}")
        step.seconds = round(time.monotonic() - start, 2)


def mark_scenario_if_failed(scenario: Step, failures: list[LoadFailure]) -> None:
    """Mark a scenario as failed if one of its failures stops the wheel from working."""
    if any(failure.required for failure in failures):
        scenario.status = Status.FAILED
