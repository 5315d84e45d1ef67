"""Really import an installed package, and say what was mapped and where it came from."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from packaging.utils import canonicalize_name

from cuwheel.analysis import majors
from cuwheel.catalog import libraries, releases, wrapping
from cuwheel.catalog.versions import numbers
from cuwheel.deps.installation import Installation
from cuwheel.host.asking import Reply
from cuwheel.host.sandbox import Sandbox
from cuwheel.loader import variants
from cuwheel.loader.disk import DiskSite
from cuwheel.loader.simulation import LoadHints
from cuwheel.loader.site import File
from cuwheel.results import Finding, GpuFound, Mapped, Runner, Severity
from cuwheel.util.text import counted
from cuwheel.wheel.facts import WheelFacts


@dataclass(frozen=True)
class ImportOptions:
    """What a real import needs of the settings. Each field has the name of its setting."""

    import_timeout: int
    import_first: tuple[str, ...]
    preload: tuple[str, ...]
    optional: tuple[str, ...]  # patterns for the binaries that need not load

    @property
    def hints(self) -> LoadHints:
        return LoadHints(self.import_first, self.preload, self.optional)

    def is_optional(self, member: str) -> bool:
        return any(fnmatch.fnmatchcase(member, pattern) for pattern in self.optional)


@dataclass(frozen=True)
class Package:
    """A distribution in the environment under test."""

    sandbox: Sandbox
    installation: Installation
    name: str
    extras: tuple[str, ...]
    options: ImportOptions

    @cached_property
    def facts(self) -> WheelFacts:
        return self.installation.store.facts(self.installation.releases[self.name])

    @cached_property
    def files(self) -> list[File]:
        return DiskSite([self.facts], {self.name: str(self.installation.home(self.name))}).own

    @cached_property
    def modules(self) -> list[str]:
        return [root for root in self.facts.script.roots if root not in self._extensions or self._is_module(root)]

    @cached_property
    def _extensions(self) -> dict[str, str]:
        return self.facts.script.extensions

    def _is_module(self, module: str) -> bool:
        """A library may be named like an extension module without being one."""
        binary = self.facts.binaries.get(self._extensions[module])
        return binary is not None and binary.defines(f"PyInit_{module.rpartition('.')[2]}")

    def load(
        self, more: Mapping[str, str] | None = None, gpu: GpuFound | None = None, operate: bool = False
    ) -> "Loading":
        wrappers = {wrapped.wrapper for wrapped in self.facts.wrapped}
        reply = self.sandbox.asker.ask(
            "imports",
            self.options.import_timeout,
            more,
            modules=self.modules,
            wrappers=[os.path.realpath(file.path) for file in self.files if file.member in wrappers],
            later=list(self._later(wrappers)),
            asked_by={name: library.asked_by for name, library in wrapping.wrappable().items()},
            gpu=asdict(gpu) if gpu else None,
            operate=operate,
        )
        return Loading(self, reply)

    def _later(self, wrappers: set[str]) -> Iterator[dict[str, Any]]:
        """The binaries that link CUDA, unless they are loaded only for another of the wheel's own."""
        needed = {name.lower() for file in self.files for name in file.binary.needs}  # Windows knows no case
        modules = {member: module for module, member in self._extensions.items() if self._is_module(module)}
        cudas = {file.name.lower() for file in self.files if file.member in wrappers}
        for file in sorted(self.files, key=lambda file: file.name.lower() not in needed):
            if any(name.lower() in cudas or libraries.identify(name) for name in file.binary.needs):
                cudas.add(file.name.lower())
        tops = (file for file in self.files if file.name.lower() in cudas - needed and not file.binary.executable)
        for group in variants.grouped(tops):
            paths = [os.path.realpath(file.path) for file in reversed(group)]
            yield {
                "member": group[-1].member,
                "paths": paths,
                "module": modules.get(group[0].member, "") * (len(group) == 1),
            }

    @cached_property
    def provided(self) -> dict[tuple[str, int | None], str]:
        """Which of it and its dependencies has each of NVIDIA's libraries, by name and SONAME version."""
        names = {canonicalize_name(one.name) for _, one in self.installation.requirements(self.name, self.extras)}
        return {
            (library.name, library.version): name
            for name in sorted({self.name, *names} & self.installation.releases.keys())
            for member in self.installation.listing(name).libraries
            if (library := libraries.identify(os.path.basename(member))) and not libraries.is_renamed(member)
        }

    def describe(self, paths: Iterable[str], versions: Mapping[str, str]) -> list[Mapped]:
        """The CUDA libraries among mapped files. One that no package owns has the version that it gives itself."""
        found = []
        for path in sorted(set(paths)):
            name, owner = os.path.basename(path), self.installation.owners.get(path)
            if libraries.identify(name) or libraries.driver_named(name):
                in_name = re.search(r"\.so\.(\d+\.[\d.]+)$", name)
                own = max(versions.get(path, ""), in_name[1] if in_name else "", key=len) or None
                found.append(
                    Mapped(name, path, owner, str(self.installation.releases[owner].version) if owner else own)
                )
        return found

    def from_outside(self, mapped: Iterable[Mapped], required: bool = True) -> Iterator[Finding]:
        wrapped = {soname for one in self.facts.wrapped if one.optional for soname in one.spans.values()}
        for one in (one for one in mapped if one.package is None):
            library = libraries.identify(one.name)
            if library and (provider := self.provided.get((library.name, library.version))):
                message = f"{one.path} was loaded, although {provider} provides that library."
                yield Finding(
                    "global-library",
                    Severity.ERROR if required else Severity.WARNING,
                    None,
                    one.name,
                    message,
                    "cuwheel patch",
                )
            elif library:
                severity = (
                    Severity.NOTE
                    if any(one.name.lower().startswith(soname.lower()) for soname in wrapped) or not self.sandbox.new
                    else Severity.WARNING
                )
                message = (
                    f"{one.path} was loaded, and no dependency provides it. A machine without that CUDA will fail."
                )
                yield Finding("global-library", severity, None, one.name, message, "depend on NVIDIA's package for it")


@dataclass(frozen=True)
class Loading:
    package: Package
    reply: Reply

    @property
    def imported(self) -> bool:
        return "imported" in self.reply.facts

    @property
    def absent(self) -> int:
        return int(self.reply.facts.get("absent", 0))

    @cached_property
    def at_import(self) -> list[Mapped]:
        return self.package.describe(self.reply.facts.get("mapped", ()), self.reply.facts.get("versions", {}))

    @cached_property
    def mapped(self) -> list[Mapped]:
        facts = self.reply.facts
        return self.package.describe(facts.get("mapped_later") or facts.get("mapped", ()), facts.get("versions", {}))

    @cached_property
    def own_at_import(self) -> list[File]:
        paths = set(self.reply.facts.get("mapped", ()))
        return [file for file in self.package.files if os.path.realpath(file.path) in paths]

    @property
    def not_loaded(self) -> dict[str, str]:
        """The binaries that could not be loaded after the import, each with why."""
        dying = self.reply.facts.get("loading")
        return {**self.reply.facts.get("not_loaded", {}), **({dying: self.reply.death} if dying else {})}

    def is_required(self, member: str) -> bool:
        """If the import loads none of the wheel's binaries, the ones that are loaded later are its whole point."""
        return not (self.own_at_import or self.package.options.is_optional(member))

    @property
    def failure(self) -> str:
        """Why the package cannot be used. Empty if it can."""
        facts = self.reply.facts
        if not self.imported:
            return f"importing {facts.get('importing', 'it')} fails: {facts.get('error') or self.reply.death}"
        if member := next(filter(self.is_required, self.not_loaded), None):
            return f"{member} does not load: {self.not_loaded[member]}"
        if self.absent:
            return f"{counted(self.absent, 'wrapped function')} cannot be bound.\n{self.reply.outcome.tail()}"
        if self.reply.outcome.code and not (facts.get("loading") or facts.get("operating")):
            return f"after the import, {self.reply.death}"
        return ""

    def from_outside(self) -> Iterator[Finding]:
        """For what only an optional binary took, it is a warning: its package may prepare for loading that."""
        wrapped = {libraries.identify(name) for one in self.package.facts.wrapped for name in one.spans.values()}
        for one in self.mapped:
            certain = one in self.at_import or not self.own_at_import or libraries.identify(one.name) in wrapped
            yield from self.package.from_outside([one], certain)

    def driver_too_old(self, runner: Runner) -> Iterator[Finding]:
        supported = numbers(runner.cuda or "")[:1] if runner.gpus else ()
        for group in variants.grouped(self.package.files) if supported else ():
            chosen = [file for file in group if file in self.own_at_import] or group
            if (major := min(majors.major_of(file.binary) or 0 for file in chosen)) > supported[0]:
                message = f"It is built with CUDA {major}, and the runner's driver runs only CUDA {runner.cuda}."
                needed = releases.describe_driver(releases.major_floor(major))
                yield Finding(
                    "driver-floor",
                    Severity.ERROR,
                    chosen[0].member,
                    None,
                    message,
                    f"build with CUDA {supported[0]}, or test with {needed}",
                )
