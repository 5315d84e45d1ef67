"""Replay the outline of a wheel's Python code against a model of a process.

The outline, `wheel.script`, reduces each module to "steps" such as "import this" or "dlopen that". Each step that would
load a binary is carried out in the model, and recorded as an `Attempt`. An attempt's "tier" says how much its failure
matters, and a "site" is the binaries of all the installed wheels. "Variants" are builds of one library for several CUDA
versions, and together they form a "family".

A component is one part of the CUDA toolkit, such as cublas.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from cuwheel.catalog import libraries
from cuwheel.importscan import generated
from cuwheel.importscan.script import FROM_CUDA_PATH, PATH_VARIABLE_MARKER, ScriptStep, StepKind, with_parent_packages
from cuwheel.loader import step_targets, variants
from cuwheel.loader.attempts import Attempt, LoadTier
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault, FaultKind
from cuwheel.loader.site import File, SitePackagesModel


@dataclass
class ScriptRunner:
    """Runs steps in one process, and collects the loads that they attempt."""

    process: Process
    package: str  # the distribution whose code is running
    tier: LoadTier = LoadTier.IMPORTED
    attempts: list[Attempt] = field(default_factory=list)
    certain: bool = True  # False while the code is under a condition that cannot be decided

    @property
    def site(self) -> SitePackagesModel:
        """Return the files that the process can load."""
        return self.process.site

    def fork(self, tier: LoadTier) -> "ScriptRunner":
        """Return a runner with a copy of the process and no attempts. It takes the less important of the two tiers."""
        return ScriptRunner(self.process.fork(), self.package, max(tier, self.tier), certain=self.certain)

    def import_module(self, module: str) -> None:
        """Import a module and its parent packages, each from the first wheel that has it. Skip what is imported."""
        if module in self.process.imported:
            return
        for name in with_parent_packages(module):
            if name in self.process.imported:
                continue
            self.process.imported.add(name)
            # This loop is inline to save a stack frame, since nested imports recurse through this method.
            for package, wheel in self.site.wheels.items():
                if extension := self._extension_file(package, wheel.script.extensions.get(name)):
                    # `cuwheel patch` may have added a DLL loader module that runs before a top-level extension.
                    self.run(wheel.script.modules.get(f"{name}.{generated.DLL_LOADER_MODULE}", ()), package)
                    self._open_extension(extension)
                    break
                if name in wheel.script.modules:
                    self.run(wheel.script.modules[name], package)
                    break

    def run(self, steps: Iterable[ScriptStep], package: str) -> None:
        """Run steps as code of the distribution `package`."""
        calling_package = self.package
        was_certain = self.certain
        self.package = package
        for step in steps:
            self.certain = was_certain and step.certain
            self._run_step(step)
        self.certain = was_certain
        self.package = calling_package

    def open(self, file: File, rtld_global: bool = False, winmode: int | None = None) -> None:
        """Open a file by its full path. `winmode` is the flags of LoadLibraryEx, or None for Python's default."""
        faults = self.process.open(file, rtld_global=rtld_global, winmode=winmode)
        self._record(file, faults)

    def open_after_its_needs(self, file: File, rtld_global: bool, needed_by: tuple[File, ...] = ()) -> None:
        """Open the NVIDIA libraries that a file needs, and then the file. Do nothing if a copy is loaded already."""
        # The registered name is the SONAME, or on Windows the file's name. `needed_by` stops a cycle of needs.
        if self.process.loaded_as(self.process.registered_name(file)) or file in needed_by:
            return
        for name in filter(libraries.identify, file.binary.needs):
            if copies := self.site.files_named(name):
                self.open_after_its_needs(copies[0], rtld_global, (*needed_by, file))
        self.open(file, rtld_global)

    def open_with_pathfinder(self, file: File) -> None:
        """Load a file as NVIDIA's package cuda-pathfinder does.

        On Linux it loads NVRTC's builtins first, for the release of NVRTC that cannot find them. On Windows it lets a
        DLL which opens others find them, through both add_dll_directory and PATH.
        """
        count_before = len(self.attempts)
        if file.name.startswith("libnvrtc.so"):
            for neighbour in self.site.installed:
                if neighbour.folder == file.folder and neighbour.name.startswith("libnvrtc-builtins.so"):
                    self.open(neighbour)
        self.open_after_its_needs(file, rtld_global=True)
        opened = [attempt.target for attempt in self.attempts[count_before:] if attempt.target]
        for dll in (file, *opened):
            library = libraries.identify(dll.name)
            if library and library.component.opens:  # it opens other libraries by name at run time
                self.process.dll_directories.append(dll.folder)
                self.process.path_variable.append(dll.folder)

    def _run_step(self, step: ScriptStep) -> None:
        match step.kind:
            case StepKind.IMPORT:
                self.import_module(step.names[0])
            case StepKind.ATTEMPT:  # a `try` statement
                self._run_try_statement(step)
            case StepKind.CALL:
                top_package, function = step.names
                self._call_function(top_package, function)
            case StepKind.OPEN:  # dlopen by a computed path
                for group in variants.group_by_family(step_targets.find_files(step, self.package, self.site)):
                    self._open_variants(group, step)
            case StepKind.SEARCH:  # dlopen by a bare name
                self._open_by_name(step)
            case StepKind.FIND:  # a load through cuda-pathfinder
                self._find_with_pathfinder(step)
            case StepKind.PRELOAD:  # a load by cuwheel's generated DLL loader
                for file in step_targets.find_dlls(step.names[0], self.site):
                    if not self.process.loaded_as(file.name):
                        self.open(file)
            case _:
                self._change_dll_search(step)

    def _record(self, target: File | None, faults: list[Fault]) -> None:
        self.attempts.append(
            Attempt(target, tuple(faults), self.tier, self.process, self.package, certain=self.certain)
        )

    def _extension_file(self, package: str, member: str | None) -> File | None:
        if not member:
            return None
        return self.site.files.get(self.site.path(package, member))

    def _open_extension(self, file: File) -> None:
        """Open an extension module. If the wheel has it for several Pythons, try each in a process of its own.

        A variant that fails leaves nothing behind, since the package would have picked another.
        """
        for other in self.site.builds_for_other_pythons(file):
            runner = self.fork(self.tier)
            runner.open(other)
            self.attempts += runner.attempts
        if variants.family_of(file) == file.member:  # it is no variant
            self.open(file)
            return
        runner = self.fork(self.tier)
        runner.open(file)
        self.attempts += runner.attempts
        if not _any_failed(runner.attempts):
            self.process = runner.process

    def _open_variants(self, group: list[File], step: ScriptStep) -> None:
        """Try each variant of a library in a process of its own, since only one of them is ever loaded."""
        if len(group) == 1:
            self._open_as_step_says(group[0], step)
            return
        for file in group:
            runner = self.fork(self.tier)
            runner._open_as_step_says(file, step)
            self.attempts += runner.attempts

    def _open_as_step_says(self, file: File, step: ScriptStep) -> None:
        """Open a file. With RTLD_LAZY, an undefined function fails only if it is called, which cannot be seen."""
        faults = self.process.open(file, rtld_global=step.shared, winmode=step.winmode)
        at_call = [fault for fault in faults if step.lazy and fault.kind == FaultKind.NO_SYMBOL]
        self._record(file, [fault for fault in faults if fault not in at_call])
        if at_call:
            later = replace(self.attempts[-1], faults=tuple(at_call), tier=LoadTier.ON_DEMAND, at_first_call=True)
            self.attempts.append(later)

    def _open_by_name(self, step: ScriptStep) -> None:
        for name in step.names:
            found = self.process.would_open(name, winmode=step.winmode)
            if found is None and not self._insists_on(name, step):
                continue
            faults = self.process.open(name, rtld_global=step.shared, winmode=step.winmode)
            faults = [_with_source(fault, step.source) for fault in faults]
            self._record(found.file if found else None, faults)

    def _find_with_pathfinder(self, step: ScriptStep) -> None:
        """Load a library from NVIDIA's packages or else from the system, and record a fault if neither has it."""
        if "*" in step.names:  # the code does not show which library
            return
        files = step_targets.find_files(step, self.package, self.site)
        for file in files:
            self.open_with_pathfinder(file)
        # Only a load on Linux that surely happens, and names one library, is known to fail.
        if files or self.process.machine.windows or not step.certain or len(step.names) > 1:
            return
        any_version = f"lib{step.names[0]}.so.*"
        # A site that `is_on_disk` is a real machine's, and may have files that the model does not know.
        if libraries.identify(any_version) and not self.site.is_on_disk:  # pathfinder also looks in toolkits
            self._record(None, [Fault(FaultKind.NOT_FOUND, None, any_version, source=step.source)])

    def _insists_on(self, name: str, step: ScriptStep) -> bool:
        """Return whether failing to find a name counts. It may not, as code often tries names until one loads."""
        if not step.certain or len(step.names) > 1:
            return False
        return bool(libraries.identify(name) or self.site.files_named(name))

    def _change_dll_search(self, step: ScriptStep) -> None:
        """Run a step that changes PATH or the folders of add_dll_directory."""
        process = self.process
        folders = step_targets.find_folders(step, self.package, self.site)
        # `hints` are the strings that went into the path. Two markers among them stand for CUDA_PATH and PATH.
        if FROM_CUDA_PATH in step.hints:
            folders += process.machine.toolkit_folders
        if step.kind == StepKind.PREPEND_PATH:
            process.path_variable[:0] = folders
            return
        if step.kind == StepKind.APPEND_PATH:
            process.path_variable += folders
            return

        if PATH_VARIABLE_MARKER in step.hints:
            folders += process.path_variable
        if step.kind == StepKind.ADD_DIRECTORY:
            process.dll_directories += folders
            return
        for folder in folders:  # the kind is REMOVE_DIRECTORY
            if folder in process.dll_directories:
                process.dll_directories.remove(folder)

    def _call_function(self, top_package: str, function: str) -> None:
        """Run, once, each function of this name anywhere under a top-level package."""
        for package, wheel in self.site.wheels.items():
            for dotted_name, steps in wheel.script.functions.items():
                matches = dotted_name.startswith(f"{top_package}.") and dotted_name.endswith(f".{function}")
                if matches and dotted_name not in self.process.imported:
                    self.process.imported.add(dotted_name)
                    self.run(steps, package)

    def _run_try_statement(self, step: ScriptStep) -> None:
        """Run the `try` block. If it fails and the `except` block loads a substitute, keep that outcome instead."""
        tier = self.tier if step.fatal else LoadTier.GUARDED  # `fatal`: no handler swallows a failed load
        taken = self.fork(tier)
        taken.run(step.body, self.package)
        # `rescue` holds the steps of the `except` blocks.
        if step.rescue and _any_failed(taken.attempts):
            handler = self.fork(tier)
            handler.run(step.rescue, self.package)
            if _handler_makes_up_for_body(handler.attempts, taken.attempts):
                taken = handler
        self.process = taken.process
        # Unless it is fatal, the `try` is there to hide a bare name that is not found, so drop such attempts.
        self.attempts += [attempt for attempt in taken.attempts if attempt.target or step.fatal]


def _with_source(fault: Fault, python_file: str) -> Fault:
    """Blame the Python file for a fault that no binary is to blame for."""
    if fault.importer is None:
        return replace(fault, source=python_file)
    return fault


def _any_failed(attempts: list[Attempt]) -> bool:
    return any(attempt.faults for attempt in attempts)


def _handler_makes_up_for_body(handler: list[Attempt], body: list[Attempt]) -> bool:
    """Return whether a handler loads what the body could not. Falling back to a CPU build does not count."""
    if not handler or _any_failed(handler):
        return False
    loaded_names = {loaded.file.name for attempt in handler for loaded in attempt.process.loaded.values()}
    loaded_families = {variants.family_of(attempt.target) for attempt in handler if attempt.target}
    failed_files = [attempt.target for attempt in body if attempt.faults and attempt.target]
    return all(file.name in loaded_names or variants.family_of(file) in loaded_families for file in failed_files)
