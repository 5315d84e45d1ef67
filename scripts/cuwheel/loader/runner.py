"""Play a package's `Script` against a process."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from cuwheel.catalog import libraries
from cuwheel.importscan import generated, script
from cuwheel.importscan.script import Step
from cuwheel.loader import targets, variants
from cuwheel.loader.process import Fault, Process
from cuwheel.loader.site import File, Site

# How much a load matters, from most to least.
IMPORTED, GUARDED, ON_DEMAND = 0, 1, 2


@dataclass(frozen=True)
class Attempt:
    """One dlopen by Python code, and how it went."""

    target: File | None
    faults: tuple[Fault, ...]
    tier: int
    process: Process  # what was loaded afterwards, or later
    by: str  # the package whose code made it
    first_call: bool = False  # the faults show only when the target is used


@dataclass
class Runner:
    process: Process
    package: str  # whose code is running
    tier: int = IMPORTED
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def site(self) -> Site:
        return self.process.site

    def branch(self, tier: int) -> "Runner":
        return Runner(self.process.fork(), self.package, max(tier, self.tier))

    def import_module(self, module: str) -> None:
        if module in self.process.imported:
            return
        for name in script.lineage(module):
            if name in self.process.imported:
                continue
            self.process.imported.add(name)
            for package, wheel in self.site.wheels.items():
                member = wheel.script.extensions.get(name)
                if file := member and self.site.files.get(self.site.path(package, member)):
                    self.run(wheel.script.modules.get(f"{name}.{generated.MODULE}", ()), package)
                    self.open(file)
                    break
                if name in wheel.script.modules:
                    self.run(wheel.script.modules[name], package)
                    break

    def run(self, steps: Iterable[Step], package: str) -> None:
        caller, self.package = self.package, package
        self._run(steps, package)
        self.package = caller

    def _run(self, steps: Iterable[Step], package: str) -> None:
        for step in steps:
            if step.kind == script.IMPORT:
                self.import_module(step.names[0])
            elif step.kind == script.ATTEMPT:
                self._attempt(step, package)
            elif step.kind == script.CALL:
                self._call(*step.names)
            elif step.kind in script.SETS_FOLDERS:
                self._set_folders(step, package)
            elif step.kind == script.PRELOAD:
                for file in targets.at_path(step.names[0], self.site):
                    if self.process.canonical(file.name) not in self.process.names:
                        self.open(file)
            elif step.kind == script.SEARCH:
                self._search(step)
            elif step.kind == script.FIND:
                for file in targets.files(step, package, self.site) if "*" not in step.names else ():
                    self.pathfind(file)
            else:
                for group in variants.grouped(targets.files(step, package, self.site)):
                    self.open_one_of(group, step.shared, step.winmode)

    def open(self, file: File, shared: bool = False, winmode: int | None = None) -> None:
        faults = self.process.open(file, shared=shared, winmode=winmode)
        self.attempts.append(Attempt(file, tuple(faults), self.tier, self.process, self.package))

    def open_one_of(self, group: list[File], shared: bool = False, winmode: int | None = None) -> None:
        """Each variant is tried in a process of its own, since only one of them is ever loaded."""
        if len(group) == 1:
            self.open(group[0], shared, winmode)
            return
        for file in group:
            branch = self.branch(self.tier)
            branch.open(file, shared, winmode)
            self.attempts += branch.attempts

    def find(self, file: File, shared: bool = True, seen: tuple[File, ...] = ()) -> None:
        """As cuda-pathfinder loads: a copy that is there already stays, and what a library needs comes first."""
        if self.process.canonical(self.process.answers_to(file)) in self.process.names or file in seen:
            return
        for name in file.binary.needs:
            for needed in self.site.named(name)[:1] if libraries.identify(name) else ():
                self.find(needed, shared, (*seen, file))
        self.open(file, shared)

    def pathfind(self, file: File) -> None:
        """On Windows, cuda-pathfinder also lets a DLL that opens others find them, through both searches."""
        before = len(self.attempts)
        self.find(file)
        found = filter(None, (file, *(attempt.target for attempt in self.attempts[before:])))
        folders = [one.folder for one in found if (known := libraries.identify(one.name)) and known.component.opens]
        self.process.folders += folders
        self.process.path += folders

    def _set_folders(self, step: Step, package: str) -> None:
        process, folders = self.process, targets.folders(step, package, self.site)
        folders += process.machine.toolkit_path if script.CUDA_PATH in step.hints else ()
        if step.kind == script.PREPEND_PATH:
            process.path[:0] = folders
        elif step.kind == script.APPEND_PATH:
            process.path += folders
        else:
            folders += process.path if script.PATH in step.hints else ()
            if step.kind == script.ADD_DIRECTORY:
                process.folders += folders
            for folder in folders if step.kind == script.REMOVE_DIRECTORY else ():
                if folder in process.folders:
                    process.folders.remove(folder)

    def _search(self, step: Step) -> None:
        """Trying names until one loads is common, so an absent library counts only if the code insists on it."""
        for name in step.names:
            found = self.process.locate(name, winmode=step.winmode)
            if found or (step.certain and len(step.names) == 1 and (libraries.identify(name) or self.site.named(name))):
                faults = self.process.open(name, shared=step.shared, winmode=step.winmode)
                faults = [replace(fault, source=step.source) if fault.importer is None else fault for fault in faults]
                self.attempts.append(
                    Attempt(found.file if found else None, tuple(faults), self.tier, self.process, self.package)
                )

    def _call(self, top: str, function: str) -> None:
        for package, wheel in self.site.wheels.items():
            for name, steps in wheel.script.functions.items():
                if name.startswith(f"{top}.") and name.endswith(f".{function}") and name not in self.process.imported:
                    self.process.imported.add(name)
                    self.run(steps, package)

    def _attempt(self, step: Step, package: str) -> None:
        tier = self.tier if step.fatal else GUARDED
        body = self.branch(tier)
        body.run(step.body, package)
        if step.rescue and _failed(body.attempts):
            rescue = self.branch(tier)
            rescue.run(step.rescue, package)
            if rescue.attempts and not _failed(rescue.attempts) and _replaces(rescue.attempts, body.attempts):
                body = rescue
        self.process = body.process
        # Failing to find a bare name is what such a handler is written for.
        self.attempts += [attempt for attempt in body.attempts if attempt.target or step.fatal]


def _failed(attempts: list[Attempt]) -> bool:
    return any(attempt.faults for attempt in attempts)


def _replaces(rescue: list[Attempt], body: list[Attempt]) -> bool:
    """Whether a handler loads what the body could not. Falling back to a CPU build does not count."""
    loaded = {file.name for attempt in rescue for file in (loaded.file for loaded in attempt.process.loaded.values())}
    families = {variants.family(attempt.target) for attempt in rescue if attempt.target}
    return all(
        attempt.target is None or attempt.target.name in loaded or variants.family(attempt.target) in families
        for attempt in body
        if attempt.faults
    )
