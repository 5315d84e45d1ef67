"""Work out everything that wrapping changes in one wheel."""

import hashlib
import json
import logging
import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from cuwheel import records
from cuwheel.binary import change as changes
from cuwheel.binary import elf
from cuwheel.binary.change import Change
from cuwheel.catalog import abi, libraries, platforms, wrapping
from cuwheel.deps.store import Store
from cuwheel.errors import InputError
from cuwheel.loader.site import place
from cuwheel.results import Edit, Finding, Toolkit, Wrapping, counted
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WRAP_RECORD, WheelFacts, Wrapped, WrapRecord
from cuwheel.wheel.rewrite import Rewrite
from cuwheel.wrap import cudart, extras, verdict
from cuwheel.wrap.generate import MACHINES, generate
from cuwheel.wrap.imports import CUDART, Survey, Unit
from cuwheel.wrap.tables import Tables

log = logging.getLogger(__name__)
_LAZY, _PRIVATE, _CHOICE = "opens the library at the first call", "cudart stays private", "the user picks the major"
_GLIBC = 17


@dataclass(frozen=True)
class Request:
    majors: tuple[int, ...] = ()  # none: every major that is safe
    upward: bool = False  # without `majors`, leave out those before the build's
    default: str = "none"  # the major whose packages stay required, `build` or `none`
    only_declared: bool = False  # the default major adds no requirement that the author did not have
    patterns: tuple[str, ...] = ()
    toolkit: Toolkit | None = None


@dataclass
class Plan:
    archive: Archive
    wheel: WheelFacts
    request: Request
    store: Store
    units: list[Unit] = field(init=False)
    edits: list[Edit] = field(default_factory=list)
    reports: list[Wrapping] = field(default_factory=list)

    def __post_init__(self) -> None:
        name = self.wheel.listing.filename
        if any(binary.format != "elf" for binary in self.wheel.binaries.values()):
            raise InputError(f"{name} is a Windows wheel, and wrap handles only Linux wheels")
        self.rewrite = Rewrite(name)
        self.units = Survey(self.wheel, cache(self._variables)).units(self._selected())
        if other := next((unit.machine for unit in self.units if unit.machine not in MACHINES), None):
            raise InputError(f"{name} is built for {other}, and wrap handles only {' and '.join(MACHINES)}")
        spanned = {int(major) for wrapped in self.wheel.wrapped for major in wrapped.spans}
        if not self.units and spanned and not set(self.request.majors) <= spanned:
            listed = ", ".join(map(str, sorted(spanned)))
            raise InputError(f"{name} is wrapped already, for CUDA {listed}; give the wheel as it was built")

    def refusals(self) -> Iterator[Finding]:
        """Only majors that were asked for can be refused."""
        for unit in self.units if self.request.majors else ():
            imports = {
                member: {abi.unversioned(name) for group in binary.imports for name in group.names}
                for member, binary in self.wheel.binaries.items()
                if member in unit.links or len(self.units) == 1 or unit.data
            }
            for major in self.request.majors:
                yield from verdict.findings(unit, major, imports)

    def spans(self, unit: Unit) -> list[int]:
        """Newest first. In a wheel with a build for each major, each build keeps its own."""
        if not self.request.majors:
            candidates = {unit.major, *(m for m in wrapping.majors() if m > unit.major * self.request.upward)} - {0}
        else:
            candidates = {*self.request.majors, *([unit.major] if len(self.units) > 1 and unit.major else [])}
        return sorted((major for major in candidates if not verdict.obstacles(unit, major)), reverse=True)

    def make(self) -> None:
        record, default = list(self.wheel.wrapped), self._default()
        for unit in self.units:
            record += self._wrap(unit, default)
        if record != list(self.wheel.wrapped):
            text = json.dumps(records.dump(WrapRecord(libraries=tuple(record))), indent=1)
            self.rewrite.files[f"{self.wheel.listing.dist_info}/{WRAP_RECORD}"] = text.encode()
        for member, change in self.rewrite.binaries.items():
            self.edits += (Edit(member, text, _LAZY) for text in changes.describe(self.wheel.binaries[member], change))
        if self.rewrite.binaries:
            self._move_requirements(default)

    def linked(self, member: str) -> list[libraries.Library]:
        """The CUDA libraries that a binary still takes by name from outside the wheel."""
        needs = self.rewrite.binaries.get(member, Change()).needs(self.wheel.binaries[member].needs)
        return [known for name in needs if not libraries.is_renamed(name) and (known := libraries.identify(name))]

    def _selected(self) -> list[str]:
        chosen = {member for pattern in self.request.patterns for member in self.wheel.matching(pattern)}
        return [member for member in self.wheel.binaries if member in chosen or not self.request.patterns]

    def _variables(self, member: str) -> Collection[str]:
        with self.store.cache.scratch() as folder:
            self.archive.extract(member, folder / "binary")
            with (folder / "binary").open("rb") as stream:
                return elf.imported_variables(stream)

    def _default(self) -> int | None:
        users = [unit for unit in self.units if unit.called]
        if self.request.default == "none" or not users:
            return None
        major = max(unit.major for unit in users) if self.request.default == "build" else int(self.request.default)
        if not any(major in self.spans(unit) for unit in users):
            listed = ", ".join(map(str, sorted({one for unit in users for one in self.spans(unit)})))
            raise InputError(f"the default major is {major}, and {self.wheel.listing.filename} would run with {listed}")
        return major

    def _wrap(self, unit: Unit, default: int | None) -> list[Wrapped]:
        spans, (runtime, said) = self.spans(unit), self._private_cudart(unit)
        wrapper = ""
        if unit.links:
            log.info("generating the wrapper for %s", ", ".join(unit.sonames.values()))
            tables = Tables(unit, spans, self.wheel.listing.name, {m: extras.advice(unit, m) for m in spans})
            soname, content = generate(tables, self._glibc(unit), runtime, self.store.cache)
            wrapper = self._add(soname, content, f"add it, with {counted(len(unit.functions), 'function')}", _LAZY)
            for member, linked in unit.links.items():
                self._redirect(member, linked.values(), wrapper)
        others = [major for major in wrapping.majors() if major not in spans]
        self.reports.append(
            Wrapping(
                wrapper=wrapper or None,
                built_for=unit.major or None,
                majors=tuple(sorted(spans)),
                binaries=tuple(unit.links),
                libraries=tuple(unit.sonames.values()),
                cudart=said or None,
                refused={
                    str(m): tuple(o.reason for o in found) for m in others if (found := verdict.obstacles(unit, m))
                },
                removed_enumerators={
                    str(m): tuple(lost) for m in sorted(spans) if (lost := verdict.lost_enumerators(unit, m))
                },
            )
        )
        return [self._record(unit, name, wrapper, default) for name in dict.fromkeys((*unit.called, *unit.sonames))]

    def _record(self, unit: Unit, name: str, wrapper: str, default: int | None) -> Wrapped:
        library = wrapping.wrappable().get(name)
        soname = unit.sonames.get(name) or wrapping.wrappable()[name].soname(unit.major)
        called = library is not None and name in unit.called
        return Wrapped(
            wrapper,
            soname,
            tuple(unit.names(name)),
            tuple(member for member, linked in unit.links.items() if name in linked),
            {str(m): soname if m == unit.major else library.soname(m) for m in self.spans(unit) if library and called},
            str(default) if default in self.spans(unit) else "",
            opened=called,
        )

    def _private_cudart(self, unit: Unit) -> tuple[bytes, str]:
        """The archive to link into the wrapper, if any, and what became of cudart."""
        soname = unit.sonames.get(CUDART)
        runtime = cudart.find(unit, self.store, self.request.toolkit) if soname else None
        if soname is None or runtime is None:
            unit.leave_linked(CUDART)
            return b"", f"{soname} stays linked, as no release that suits the build can be had" if soname else ""
        licence = f"{self.wheel.listing.dist_info}/licenses/NVIDIA-cudart-{runtime.version}.txt"
        self.rewrite.files[licence] = runtime.licence
        self.edits.append(Edit(licence, "add it", "cudart is under NVIDIA's licence"))
        if runtime.static:
            return runtime.content, str(runtime)
        name = soname.replace(".so", f"-{hashlib.sha256(runtime.content).hexdigest()[:8]}.so", 1)
        copy = self._add(name, runtime.content, f"add it, an unchanged copy of cudart {runtime.version}", _PRIVATE)
        for member in (member for member, linked in unit.links.items() if CUDART in linked):
            self._redirect(member, [soname], copy)
        unit.leave_linked(CUDART)
        return b"", str(runtime)

    def _glibc(self, unit: Unit) -> int:
        """The wrapper asks for no more than the wheel's tag promises. No aarch64 system is older than 2.17."""
        promised = [level[1] for level in map(platforms.promised_glibc, self.wheel.listing.platforms) if level]
        return min([_GLIBC, *promised]) if unit.machine == "x86_64" else _GLIBC

    def _add(self, name: str, content: bytes, change: str, reason: str) -> str:
        member = f"{self.wheel.listing.name.replace('-', '_')}.libs/{name}"
        self.rewrite.files[member] = content
        self.edits.append(Edit(member, change, reason))
        return member

    def _redirect(self, member: str, linked: Collection[str], target: str) -> None:
        change = self.rewrite.binaries.get(member, Change())
        binary = change.applied(self.wheel.binaries[member])
        folder, soname = posixpath.split(place(target))
        entry = f"$ORIGIN/{posixpath.relpath(folder, posixpath.dirname(place(member)))}"
        self.rewrite.binaries[member] = replace(
            change,
            rename=change.rename | dict.fromkeys(linked, soname),
            search_path=tuple(dict.fromkeys((entry, *binary.search_path))),
            runpath=binary.runpath is not None,
        )

    def _move_requirements(self, default: int | None) -> None:
        listing, edited = self.wheel.listing, extras.Metadata(self.wheel.listing)
        before = (name for member in self.rewrite.binaries for name in self.wheel.binaries[member].needs)
        after = (known for member in self.wheel.binaries for known in self.linked(member))
        edited.loosen(
            extras.freed(self.wheel, filter(None, map(libraries.identify, before)), after),
            max(unit.major for unit in self.units),
            default,
        )
        for major in sorted({major for unit in self.units for major in self.spans(unit)}):
            wanted = extras.strictest(extras.needed(unit, major) for unit in self.units if major in self.spans(unit))
            edited.provide(wanted, wrapping.extra(major))
            if major == default:
                edited.provide(
                    {k: v for k, v in wanted.items() if k in edited.moved or not self.request.only_declared}, ""
                )
        if changed := edited.changes():
            member = f"{listing.dist_info}/METADATA"
            self.rewrite.files[member] = edited.applied(self.archive.read(member))
            self.edits += (Edit(member, change, _CHOICE) for change in changed)
