"""Simulate how users use a wheel, in a model of the system's loader, and record each load that this attempts.

First each top-level package is imported, in a process of its own. Then each binary that no import loaded is loaded "on
demand", after the code that would come before it. Last, each loaded binary is called once, which triggers the loads
that wait for a first call.

A "site" is the environment's binaries. `site.root` is the wheel being checked, and `site.own` are its binaries. A
"script" is the outline of a wheel's Python code, as a sequence of steps such as "import this" or "dlopen that". A
"runner" replays steps in one modelled process. An attempt's "tier" says how much its failure matters: the lower, the
more. "Variants" are builds of one library for several CUDA versions. `file.package` is a distribution's name.

A wheel's `listing` has its name, version, requirements and file names.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cuwheel.catalog import libraries
from cuwheel.importscan.script import SEARCH_PATH_KINDS, ScriptStep, StepKind, flatten, is_for_users
from cuwheel.loader import step_targets, variants
from cuwheel.loader.attempts import Attempt, LoadTier
from cuwheel.loader.first_calls import FirstCalls
from cuwheel.loader.glibc import GlibcProcess
from cuwheel.loader.ordering import sort_dependencies_first
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Machine
from cuwheel.loader.script_runner import ScriptRunner
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.loader.windows_loader import WindowsProcess


@dataclass(frozen=True)
class LoadHints:
    """The user's settings about loading, which supply what cannot be read from the code."""

    import_first: tuple[str, ...] = ()  # modules that users import before the wheel's own
    preload: tuple[str, ...] = ()  # patterns for libraries that are loaded before the import
    optional: tuple[str, ...] = ()  # patterns for the wheel's binaries that it can do without
    extras: tuple[str, ...] = ()  # the extras that the wheel is installed with
    hosts: tuple[str, ...] = ()  # the distributions that users install beside it, and import before they use it


def new_process(site: SitePackagesModel, machine: Machine) -> Process:
    """Return a process of the machine's system that has loaded nothing."""
    if machine.windows:
        return WindowsProcess(site, machine)
    return GlibcProcess(site, machine)


def attempt_every_load(site: SitePackagesModel, machine: Machine, hints: LoadHints) -> list[Attempt]:
    """Return every load that using the site's first wheel leads to, in order."""
    return _WheelUser(site, machine, hints).use_wheel()


class _WheelUser:
    """Imports a wheel's packages and loads its binaries."""

    def __init__(self, site: SitePackagesModel, machine: Machine, hints: LoadHints) -> None:
        self._site = site
        self._machine = machine
        self._hints = hints
        self._distribution = site.root.listing.name
        self._script = site.root.script
        self._module_of_member = {member: module for module, member in self._script.extensions.items()}
        self._runner_after_import: dict[str, ScriptRunner] = {}  # by top-level module
        self._attempts: list[Attempt] = []

    def use_wheel(self) -> list[Attempt]:
        """Go through the three stages, and return their attempts."""
        for top_module in filter(self._is_importable, self._script.roots):
            runner = self._start_python()
            for module in self._modules_before_private_extension(top_module):
                runner.import_module(module)
            runner.import_module(top_module)
            if self._is_private_extension(top_module):
                self._attempts += [replace(attempt, is_guessed=True) for attempt in runner.attempts]
            else:
                self._attempts += runner.attempts
            self._runner_after_import[top_module] = runner

        for group in self._find_unloaded_groups():
            for file in group:
                self._attempts += self._load_on_demand(file)

        # The first calls in a process get the tier of its most important load. In the dict, the last attempt wins.
        least_important_first = sorted(self._attempts, key=lambda attempt: attempt.tier, reverse=True)
        most_important_by_process = {attempt.process: attempt for attempt in least_important_first}
        first_calls = FirstCalls(self._site, self._hints.extras)
        return [*self._attempts, *map(first_calls.call_after, most_important_by_process.values())]

    @cached_property
    def _modules_of_hosts(self) -> list[str]:
        hosts = [self._site.wheels[name] for name in self._hints.hosts if name in self._site.wheels]
        # `main_modules` are those that users import.
        return [module for host in hosts for module in host.main_modules]

    @cached_property
    def _modules_imported_by_user(self) -> list[str]:
        """Return the hosts' modules that the wheel leaves for its user to import first."""
        return self._script.without_imported(self._modules_of_hosts)

    def _is_importable(self, module: str) -> bool:
        """Return False for a plain library, such as `plugins/libfoo.so`, whose path only looks like a module's."""
        member = self._script.extensions.get(module)
        if member is None or member.lower().endswith(".pyd"):
            return True
        file = self._site.files.get(self._site.path(self._distribution, member))
        return file is not None and file.is_extension_module

    def _is_private_extension(self, top_module: str) -> bool:
        """Return whether a module is one such as `demo_ops._C`, in a wheel that has no Python code.

        No user imports such a module. Another package does, whose code may not be seen.
        """
        if is_for_users(top_module):
            return False
        return not any(member.endswith(".py") for member in self._site.root.listing.files)

    def _modules_before_private_extension(self, top_module: str) -> list[str]:
        """Return what is taken to be imported before such a module: the dependencies whose libraries it needs."""
        if not self._is_private_extension(top_module):
            return []
        return [module for file in self._site.own for module in self._modules_of_providers(file)]

    def _start_python(self) -> ScriptRunner:
        """Return a runner that has done all that comes before importing the wheel."""
        runner = ScriptRunner(new_process(self._site, self._machine), self._distribution)
        for library in self._machine.preload:  # LD_PRELOAD
            runner.process.open(library, rtld_global=True)
        for module in (*self._hints.import_first, *self._modules_imported_by_user):
            runner.import_module(module)
        for pattern in self._hints.preload:
            # `shared` means RTLD_GLOBAL.
            runner.run([ScriptStep(StepKind.OPEN, (pattern,), shared=True)], self._distribution)
        return runner

    def _find_unloaded_groups(self) -> Iterator[list[File]]:
        """Yield the wheel's binaries that nothing has loaded, with the variants of one library together.

        Extension modules come first, then the libraries that nothing needs, and then whatever is still left. It is
        lazy, since loading one group may load later ones.
        """
        needed_names = {name.lower().rpartition("/")[2] for file in self._site.own for name in file.binary.all_needs}
        loadable = [file for file in self._site.own if file.binary.machine == self._machine.architecture]

        def load_order(group: list[File]) -> tuple[bool, bool]:
            is_needed = group[0].name.lower() in needed_names
            is_extension = group[0].member in self._module_of_member
            return is_needed, not is_extension

        loaded_paths: set[str] = set()
        attempts_seen = 0
        for group in sorted(variants.group_by_family(loadable), key=load_order):
            for process in {attempt.process for attempt in self._attempts[attempts_seen:]}:
                loaded_paths.update(process.loaded)
            attempts_seen = len(self._attempts)
            if not any(file.path in loaded_paths for file in group):
                yield group

    def _load_on_demand(self, file: File) -> list[Attempt]:
        if file.binary.executable:  # a program runs in a process of its own
            runner = ScriptRunner(new_process(self._site, self._machine), file.package, LoadTier.ON_DEMAND)
            runner.open(file, rtld_global=True)
            return runner.attempts
        runner = self._import_that_precedes(file).fork(LoadTier.ON_DEMAND)
        for module in self._modules_of_hosts:
            runner.import_module(module)
        self._run_code_leading_to(file, runner)
        if any(attempt.target is file for attempt in runner.attempts):
            return runner.attempts
        if file.is_extension_module:
            runner.open(file)
            return runner.attempts
        # The code that loads it was not seen. It may be a dependency's, whose import loads libraries of its own first.
        for module in self._modules_of_providers(file):
            runner.import_module(module)
        if self._hints.hosts:  # a host loads all the plugins of a folder, and tries again those that need another
            for plugin in sort_dependencies_first([file], self._needs_in_same_folder)[:-1]:
                runner.open(plugin, rtld_global=True)
        runner.open(file)
        *earlier_attempts, attempt = runner.attempts
        # `is_guessed` says that no Python code was seen to load the file.
        return [*earlier_attempts, replace(attempt, is_guessed=True)]

    def _modules_of_providers(self, file: File) -> list[str]:
        """Return the modules that users import of each dependency which has a library that the file needs."""
        packages = [copy.package for name in file.binary.needs for copy in self._site.files_named(name)]
        dependencies = [name for name in self._site.wheels if name in packages and name != self._distribution]
        return [module for name in dependencies for module in self._site.wheels[name].main_modules]

    def _needs_in_same_folder(self, file: File) -> list[File]:
        copies = [copy for name in file.binary.needs for copy in self._site.files_named(name)]
        return [copy for copy in copies if copy.folder == file.folder]

    def _import_that_precedes(self, file: File) -> ScriptRunner:
        """Return the runner that imported the package which holds a file, or else the runner that loaded the most."""
        dotted_path = file.member.replace("/", ".")
        for top_module, runner in self._runner_after_import.items():
            if dotted_path.startswith(f"{top_module}."):
                return runner
        if not self._runner_after_import:
            return self._start_python()
        return max(self._runner_after_import.values(), key=lambda runner: len(runner.process.loaded))

    def _run_code_leading_to(self, file: File, runner: ScriptRunner) -> None:
        """Import the file's package, and run the first module or function that loads the file."""
        extension_name = self._module_of_member.get(file.member, "")
        runner.import_module(extension_name.rpartition(".")[0])
        self._run_helpful_function_steps(file, runner)
        for module, step in self._script.loading_steps:
            imports_file = step.kind == StepKind.IMPORT and step.names == (extension_name,)
            if (imports_file or self._step_opens_file(step, file)) and module not in runner.process.imported:
                runner.import_module(module)
                return
        for steps in self._script.functions.values():
            if any(self._step_opens_file(step, file) for step in flatten(steps)):
                runner.run(steps, self._distribution)
                return

    def _step_opens_file(self, step: ScriptStep, file: File) -> bool:
        return step.kind == StepKind.OPEN and file in step_targets.find_files(step, file.package, self._site)

    def _run_helpful_function_steps(self, file: File, runner: ScriptRunner) -> None:
        """Run the steps that help a file to load, from the functions that no import calls.

        The package is assumed to call those functions before it loads the file.
        """
        needed_names = self._transitive_needs(file)
        for step in self._script.function_steps:
            if step.kind in SEARCH_PATH_KINDS:
                runner.run([step], file.package)
            # OPEN loads by path, and FIND through cuda-pathfinder, NVIDIA's package that finds and loads its libraries.
            if step.kind not in (StepKind.OPEN, StepKind.FIND):
                continue
            for library in step_targets.find_files(step, file.package, self._site):
                if library.name.lower() not in needed_names or library.path in runner.process.loaded:
                    continue
                if step.kind == StepKind.FIND:
                    runner.open_with_pathfinder(library)
                else:
                    runner.open(library, step.shared, step.winmode)

    def _transitive_needs(self, file: File) -> set[str]:
        """Return, in lower case, the names of all that a file needs directly or through other installed files."""
        names = list(file.binary.all_needs)
        for name in names:  # which grows meanwhile
            for provider in self._site.files_named(name):
                binary = provider.binary
                # On Windows, add the DLLs that an NVIDIA library opens at run time. `linked_as` is empty elsewhere.
                sublibraries = libraries.opened_by(binary.linked_as, None, binary.mentions)
                names += [need for need in (*binary.needs, *sublibraries) if need not in names]
        return {name.lower() for name in names}
