"""Use a wheel as its users would: import it, then load each binary that the import left alone."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuwheel.catalog import libraries
from cuwheel.importscan import script
from cuwheel.loader import targets, variants, wrappers
from cuwheel.loader.glibc import Glibc
from cuwheel.loader.process import NOT_FOUND, Fault, Link, Loaded, Machine, Process
from cuwheel.loader.runner import IMPORTED, ON_DEMAND, Attempt, Runner
from cuwheel.loader.site import File, Site
from cuwheel.loader.windows import NO_FLAGS, Windows

NO_SUBLIBRARY = "no-sublibrary"


@dataclass(frozen=True)
class LoadHints:
    """What the settings say about loading, where the code cannot be read."""

    import_first: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # those that the wheel is installed with


@dataclass(frozen=True)
class LoadFailure:
    """A fault, and whether it stops the wheel from working."""

    fault: Fault
    required: bool
    attempt: Attempt


@dataclass
class LoadSimulation:
    site: Site
    machine: Machine
    stated: LoadHints = field(default_factory=LoadHints)
    attempts: list[Attempt] = field(default_factory=list)

    @classmethod
    def run(cls, site: Site, machine: Machine, stated: LoadHints) -> "LoadSimulation":
        trial = cls(site, machine, stated)
        imports = {root: trial._import(root) for root in site.root.script.roots}
        for group in trial._unloaded():
            trial._load_on_demand(group, imports)
        by_process = {attempt.process: attempt for attempt in sorted(trial.attempts, key=lambda attempt: -attempt.tier)}
        trial.attempts += [trial._first_calls(attempt) for attempt in by_process.values()]
        return trial

    @cached_property
    def chosen(self) -> list[Attempt]:
        """The attempts, less the variants that do not matter: failing ones if any works, else all but the closest."""
        by_family: dict[str, dict[File, int]] = {}
        for attempt in self.attempts:
            if attempt.target:
                faults = by_family.setdefault(variants.family(attempt.target), {})
                faults[attempt.target] = max(faults.get(attempt.target, 0), len(attempt.faults))
        dropped = variants.for_other_vendors(self.site.own)
        for faults in by_family.values():
            best = min(reversed(faults), key=faults.__getitem__)
            dropped |= {file for file, count in faults.items() if count and file is not best}
        return [attempt for attempt in self.attempts if attempt.target not in dropped]

    @cached_property
    def outcomes(self) -> list[LoadFailure]:
        """Loads of the most pressing kind that the wheel has are required. The rest may be optional features."""
        own = [attempt.tier for attempt in self.chosen if attempt.target and self.site.is_own(attempt.target)]
        found: dict[tuple[str, ...], LoadFailure] = {}
        for attempt in sorted(self.chosen, key=lambda attempt: attempt.tier):
            member = attempt.target.member if attempt.target else ""
            required = attempt.tier <= (min(own, default=ON_DEMAND) if self.is_own(attempt) else IMPORTED)
            required = required and not any(fnmatch.fnmatchcase(member, pattern) for pattern in self.stated.optional)
            for fault in attempt.faults:
                found.setdefault(
                    fault.key, LoadFailure(fault, required and not self._is_uncertain(fault, attempt), attempt)
                )
        return list(found.values())

    @cached_property
    def links(self) -> list[Link]:
        """Every need that was looked up."""
        groups = {id(links): links for process in self._processes for links in process.links.values()}
        return [link for links in groups.values() for link in links]

    @cached_property
    def all_links(self) -> list[Link]:
        """Also those that Windows looks up later: delay imports, forwarders and the parts of NVIDIA's libraries."""
        late = (link for process in self._processes for link in process.late)
        distinct = {(link.importer.file, link.name, link.provider and link.provider.file): link for link in late}
        return [*self.links, *distinct.values()]

    @cached_property
    def loaded(self) -> list[Loaded]:
        return list(dict.fromkeys(loaded for process in self._processes for loaded in process.loaded.values()))

    @cached_property
    def _processes(self) -> list[Process]:
        return list(dict.fromkeys(attempt.process for attempt in self.chosen))

    def is_own(self, attempt: Attempt) -> bool:
        """Whether the wheel's own code or binary is at work, rather than a dependency's import."""
        return attempt.by == self.site.root.listing.name or bool(attempt.target and self.site.is_own(attempt.target))

    def new_process(self, binds: bool = True) -> Process:
        machine = self.machine if binds else replace(self.machine, binds=False)
        return (Windows if machine.windows else Glibc)(self.site, machine)

    def _is_uncertain(self, fault: Fault, attempt: Attempt) -> bool:
        """Whether a delay import that is not found may be harmless."""
        if fault.importer is None or fault.kind != NOT_FOUND:
            return False
        file, first, copies = fault.importer.file, fault.importer.chain[0].file, self.site.named(fault.library)
        if not any(imports.library == fault.library for imports in file.binary.delayed):
            return False
        if not copies:  # this is the usual way to use a DLL that may be absent, though not for a wheel's own CUDA
            return not (self.site.is_own(file) and libraries.identify(fault.library))
        # No Python code opens it, so the compiled code that does may well have loaded its neighbour first.
        unseen = attempt.tier == ON_DEMAND and not first.name.lower().endswith(".pyd")
        return unseen and any(copy.folder == file.folder for copy in copies)

    def _start(self) -> Runner:
        name = self.site.root.listing.name
        runner = Runner(self.new_process(), name)
        for library in self.machine.preload:
            runner.process.open(library, shared=True)
        for module in self.stated.import_first:
            runner.import_module(module)
        for pattern in self.stated.preload:
            runner.run([script.Step(script.OPEN, (pattern,), shared=True)], name)
        return runner

    def _import(self, root: str) -> Runner:
        runner = self._start()
        runner.import_module(root)
        self.attempts += runner.attempts
        return runner

    def _unloaded(self) -> Iterator[list[File]]:
        """Extension modules first, then the libraries that nothing needs, then whatever is still left."""
        needed = {name.lower().rpartition("/")[2] for file in self.site.own for name in file.binary.all_needs}
        usable = [file for file in self.site.own if file.binary.machine == self.machine.machine]

        def order(group: list[File]) -> tuple[bool, bool]:
            return group[0].name.lower() in needed, group[0].member not in self._modules

        seen, counted = set[str](), 0
        for group in sorted(variants.grouped(usable), key=order):
            seen.update(*{id(one.process): one.process.loaded for one in self.attempts[counted:]}.values())
            counted = len(self.attempts)
            if not any(file.path in seen for file in group):
                yield group

    def _load_on_demand(self, group: list[File], imports: dict[str, Runner]) -> None:
        for file in group:
            if file.binary.executable:
                runner = Runner(self.new_process(), file.package, ON_DEMAND)
                runner.open(file, shared=True)
            else:
                runner = self._after_import(file, imports).branch(ON_DEMAND)
                self._approach(runner, file)
                if not any(attempt.target is file for attempt in runner.attempts):
                    runner.open(file)
            self.attempts += runner.attempts

    def _after_import(self, file: File, imports: dict[str, Runner]) -> Runner:
        """The import of the package that holds the file or, for one outside all, that loads the most."""
        dotted = file.member.replace("/", ".")
        holder = next((runner for root, runner in imports.items() if dotted.startswith(f"{root}.")), None)
        return holder or max(imports.values(), key=lambda runner: len(runner.process.loaded), default=self._start())

    def _approach(self, runner: Runner, file: File) -> None:
        """Run the code that would come before `file` is loaded."""
        code, name = self.site.root.script, self.site.root.listing.name
        module = self._modules.get(file.member, "")
        runner.import_module(module.rpartition(".")[0])
        self._preload_lazily(runner, file)
        for importer, step in code.loading:
            direct = step.names == (module,) if step.kind == script.IMPORT else self._opens(step, file)
            if direct and importer not in runner.process.imported:
                runner.import_module(importer)
                return
        for steps in code.functions.values():
            if any(self._opens(step, file) for step in script.flatten(steps)):
                runner.run(steps, name)
                return

    @cached_property
    def _modules(self) -> dict[str, str]:
        """The wheel's extension modules, by their members."""
        return {member: module for module, member in self.site.root.script.extensions.items()}

    def _opens(self, step: script.Step, file: File) -> bool:
        return step.kind == script.OPEN and file in targets.files(step, file.package, self.site)

    def _preload_lazily(self, runner: Runner, file: File) -> None:
        """A function that the import does not call is taken to run in time, if it loads what `file` needs."""
        code, name = self.site.root.script, file.package
        wanted = self._closure(file)
        for step in script.flatten(step for steps in code.functions.values() for step in steps):
            offered = targets.files(step, name, self.site) if step.kind in (script.OPEN, script.FIND) else []
            for library in (
                other for other in offered if other.name.lower() in wanted and other.path not in runner.process.loaded
            ):
                if step.kind == script.FIND:
                    runner.pathfind(library)
                else:
                    runner.open(library, step.shared, step.winmode)
            if step.kind in script.SETS_FOLDERS:
                runner.run([step], name)

    def _closure(self, file: File) -> set[str]:
        names = list(file.binary.all_needs)
        for name in names:
            for binary in (other.binary for other in self.site.named(name)):
                parts = libraries.opened_by(binary.linked_as, None, binary.mentions)  # on Windows only
                names += [need for need in (*binary.needs, *parts) if need not in names]
        return {name.lower() for name in names}

    def _first_calls(self, attempt: Attempt) -> Attempt:
        """What shows only at the first call: delay imports, and what NVIDIA's libraries and the wrapper open."""
        queue, faults = [one for one in attempt.process.loaded.values() if self._opens_later(one.file)], []
        process = attempt.process.fork() if queue else attempt.process
        for loaded in queue:
            binary, before = loaded.file.binary, len(process.loaded)
            faults += process.call_delayed(loaded)
            for name in libraries.opened_by(
                binary.soname or binary.linked_as or loaded.file.name, binary.version_definitions, binary.mentions
            ):
                faults += self._open_part(process, loaded, name)
            wheel = self.site.wheels.get(loaded.file.package)
            for wrapped in (
                w for w in (wheel.wrapped if wheel else ()) if w.wrapper == loaded.file.member and w.opened
            ):
                faults += wrappers.open_wrapped(process, loaded, wrapped, self.stated.extras)
            queue += process.loaded_since(before)
        return replace(attempt, faults=tuple(faults), process=process, first_call=True)

    def _opens_later(self, file: File) -> bool:
        return bool(file.binary.delayed or file.binary.mentions) or file.member in self._wrappers

    @cached_property
    def _wrappers(self) -> set[str]:
        return {wrapped.wrapper for wheel in self.site.wheels.values() for wrapped in wheel.wrapped}

    def _open_part(self, process: Process, caller: Loaded, pattern: str) -> list[Fault]:
        names = sorted({file.name for file in self.site.installed if fnmatch.fnmatchcase(file.name, pattern)}) or [
            pattern
        ]
        name = next((name for name in names if process.locate(name, caller, NO_FLAGS)), None)
        if name is None:
            return [Fault(NO_SUBLIBRARY, caller, names[0])]
        return process.open(name, caller, winmode=NO_FLAGS)
