"""Play a package's `Script` against a process."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from cuwheel.catalog import libraries
from cuwheel.loader import variants
from cuwheel.loader.process import Fault, Process
from cuwheel.loader.site import File, Site
from cuwheel.wheel.listing import installed_path
from cuwheel.wheel.python import script
from cuwheel.wheel.python.script import Step

# How much a load matters, from most to least.
IMPORTED, GUARDED, ON_DEMAND = 0, 1, 2


@dataclass(frozen=True)
class Attempt:
    """One dlopen by Python code, and how it went."""

    target: File | None
    faults: tuple[Fault, ...]
    tier: int
    process: Process  # what was loaded afterwards, or later
    first_call: bool = False  # the faults show only when the target is used


@dataclass
class Runner:
    process: Process
    tier: int = IMPORTED
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def site(self) -> Site:
        return self.process.site

    def branch(self, tier: int) -> "Runner":
        return Runner(self.process.fork(), max(tier, self.tier))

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
                    self.open(file)
                    break
                if name in wheel.script.modules:
                    self.run(wheel.script.modules[name], package)
                    break

    def run(self, steps: Iterable[Step], package: str) -> None:
        for step in steps:
            if step.kind == script.IMPORT:
                self.import_module(step.names[0])
            elif step.kind == script.ATTEMPT:
                self._attempt(step, package)
            elif step.kind == script.CALL:
                self._call(*step.names)
            elif step.kind == script.ADD_DIRECTORY:
                self.process.folders += self._folders(step, package)
            elif step.kind == script.SEARCH:
                self._search(step, package)
            elif step.kind == script.FIND:
                for file in self.targets(step, package) if "*" not in step.names else ():
                    self.find(file)
            else:
                for group in variants.grouped(self.targets(step, package)):
                    self.open_one_of(group, step.shared)

    def open(self, file: File, shared: bool = False) -> None:
        self.attempts.append(Attempt(file, tuple(self.process.open(file, shared=shared)), self.tier, self.process))

    def open_one_of(self, group: list[File], shared: bool = False) -> None:
        """Each variant is tried in a process of its own, since only one of them is ever loaded."""
        if len(group) == 1:
            self.open(group[0], shared)
            return
        for file in group:
            branch = self.branch(self.tier)
            branch.open(file, shared)
            self.attempts += branch.attempts

    def find(self, file: File, shared: bool = True, seen: tuple[File, ...] = ()) -> None:
        """As cuda-pathfinder loads: a copy that is there already stays, and what a library needs comes first."""
        if self.process.canonical(self.process.answers_to(file)) in self.process.names or file in seen:
            return
        for name in file.binary.needs:
            for needed in self.site.named(name)[:1] if libraries.identify(name) else ():
                self.find(needed, shared, (*seen, file))
        self.open(file, shared)

    def targets(self, step: Step, package: str) -> list[File]:
        """The files that an OPEN or FIND step would load, in order."""
        if step.kind == script.FIND:
            known = ((file, libraries.identify(file.name)) for file in self.site.installed)
            return [
                file
                for file, library in known
                if library
                and {"*", library.name} & set(step.names)
                and file.name == (file.binary.soname or file.name)
                and ".alt." not in file.name
            ]
        found: list[File] = []
        for pattern in step.names:
            if not re.search(r"\w", re.sub(r"\.so|\.dll|\[.*?\]", "", pattern)):  # `*.so` alone names no file
                pattern_files = [
                    f
                    for f in self.site.installed
                    if step.hints and f.package != package and _spelt(f.member, step.hints)
                ]
            else:
                pattern_files = [f for f in self.site.installed if self._reachable(f, step, package)]
            matches = [
                file for file in pattern_files if fnmatch.fnmatchcase(file.name, pattern) and not file.binary.executable
            ]
            found += [file for file in matches if file.package == package] or matches
        return list(dict.fromkeys(found))

    def _reachable(self, file: File, step: Step, package: str) -> bool:
        """Code that spells out a dependency's top folder is taken to spell out the whole path."""
        if file.package == package:
            return True
        if self.site.split and script.BESIDE in step.hints:
            return False
        return file.member.partition("/")[0] not in step.hints or _spelt(file.member, step.hints)

    def _folders(self, step: Step, package: str) -> list[str]:
        files = (
            file for file in self.site.installed if file.package == package or self._reachable(file, step, package)
        )
        own = step.source.rpartition("/")[0].split("/")
        return [file.folder for file in files if _spelt(file.member, (*step.hints, *own))]

    def _search(self, step: Step, package: str) -> None:
        """Trying names until one loads is common, so an absent library counts only if the code insists on it."""
        for name in step.names:
            found = self.process.find(name, None)
            if found or (step.certain and len(step.names) == 1 and (libraries.identify(name) or self.site.named(name))):
                faults = self.process.open(name, shared=step.shared)
                faults = [replace(fault, source=step.source) if fault.importer is None else fault for fault in faults]
                self.attempts.append(Attempt(found.file if found else None, tuple(faults), self.tier, self.process))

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


def _spelt(member: str, hints: tuple[str, ...]) -> bool:
    folders = installed_path(member).split("/")[:-1]
    return all(any(fnmatch.fnmatchcase(folder, hint) for hint in hints) for folder in folders)
