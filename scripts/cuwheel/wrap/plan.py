"""Work out everything that wrapping changes in one wheel."""

import json
import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from cuwheel.binary import change as changes
from cuwheel.binary import elf
from cuwheel.binary.change import Change
from cuwheel.binary.edit import refuse_signed
from cuwheel.catalog import abi, libraries, platforms, wrapping
from cuwheel.catalog.versions import minor_of
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.results import Edit, Finding, Toolkit, Wrapping
from cuwheel.util import serialize
from cuwheel.util.text import counted
from cuwheel.wheel import dll_loader
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WRAP_RECORD, WheelFacts, Wrapped, WrapRecord
from cuwheel.wheel.rewrite import Rewrite
from cuwheel.wrap import cudart, extras, placing, verdict
from cuwheel.wrap.generate import MACHINES, for_linux, for_windows
from cuwheel.wrap.imports import CUDART, Survey, Unit, as_linked
from cuwheel.wrap.tables import BIND_ALL, Tables

log = logging.getLogger(__name__)
_LAZY, _PRIVATE, _CHOICE = "opens the library at the first call", "cudart stays private", "the user picks the major"
_UNSEEN = "the wheel loads DLLs without searching their folder"
_GLIBC = 17


@dataclass(frozen=True)
class Request:
    majors: tuple[int, ...] = ()  # none: every major that is safe
    upward: bool = False  # without `majors`, leave out those before the build's
    default: str = "none"  # the major whose packages stay required, `build` or `none`
    only_declared: bool = False  # the default major adds no requirement that the author did not have
    patterns: tuple[str, ...] = ()
    toolkit: Toolkit | None = None
    cuda: str = ""  # what the wheel is said to be built with, if there is no toolkit
    bounds: str = "build"
    drop_signature: bool = False


@dataclass
class Plan:
    archive: Archive
    wheel: WheelFacts
    request: Request
    store: WheelStore
    units: list[Unit] = field(init=False)
    edits: list[Edit] = field(default_factory=list)
    reports: list[Wrapping] = field(default_factory=list)

    def __post_init__(self) -> None:
        name = self.wheel.listing.filename
        self.rewrite = Rewrite(name)
        toolkit = self.request.toolkit
        release = minor_of(toolkit.version) if toolkit else ""
        survey = Survey(self.wheel, cache(self._variables), release or self.request.cuda, release)
        self.units = survey.units(self._selected())
        for unit in self.units:
            system = "Windows" if unit.windows else "Linux"
            if unit.machine not in MACHINES[system]:
                handled = " and ".join(MACHINES[system])
                raise InputError(f"{name} is built for {unit.machine}, and on {system} wrap handles only {handled}")
        spanned = {int(major) for wrapped in self.wheel.wrapped for major in wrapped.spans}
        if not self.units and spanned and not set(self.request.majors) <= spanned:
            listed = ", ".join(map(str, sorted(spanned)))
            raise InputError(f"{name} is wrapped already, for CUDA {listed}; give the wheel as it was built")
        self.spans = {unit: self._safe_majors(unit) for unit in self.units}
        for unit in self.units:
            needs_major = self.request.default == "build" and not self.request.only_declared
            if unit.candidates and (needs_major or not (self.spans[unit] or self.request.majors)):
                listed = " or ".join(map(str, unit.candidates))
                raise InputError(f"{name} may be built with CUDA {listed}, and nothing in it says which; give --cuda")

    def refusals(self) -> Iterator[Finding]:
        """Only majors that were asked for can be refused."""
        for unit in self.units if self.request.majors else ():
            imports = {
                member: {abi.unversioned(name) for group in as_linked(binary).imports for name in group.names}
                for member, binary in self.wheel.binaries.items()
                if member in unit.links or len(self.units) == 1 or unit.data
            }
            for major in self.request.majors:
                yield from verdict.findings(unit, major, imports)

    def _safe_majors(self, unit: Unit) -> list[int]:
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
        refuse_signed(self.wheel.binaries, self.rewrite.binaries, self.request.drop_signature)
        if record != list(self.wheel.wrapped):
            text = json.dumps(serialize.dump(WrapRecord(libraries=tuple(record))), indent=1)
            self.rewrite.files[f"{self.wheel.listing.dist_info}/{WRAP_RECORD}"] = text.encode()
        for member, change in self.rewrite.binaries.items():
            self.edits += (Edit(member, text, _LAZY) for text in changes.describe(self.wheel.binaries[member], change))
        if self.rewrite.binaries:
            self._preload()
            self._move_requirements(default)

    def linked(self, member: str) -> list[libraries.Library]:
        """The CUDA libraries that a binary still takes by name from outside the wheel."""
        needs = self.rewrite.binaries.get(member, Change()).applied(self.wheel.binaries[member]).all_needs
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
        if self.request.default == "build" and any(unit.candidates for unit in users):
            return None
        major = max(unit.major for unit in users) if self.request.default == "build" else int(self.request.default)
        if not any(major in self.spans[unit] for unit in users):
            listed = ", ".join(map(str, sorted({one for unit in users for one in self.spans[unit]})))
            raise InputError(f"the default major is {major}, and {self.wheel.listing.filename} would run with {listed}")
        return major

    def _wrap(self, unit: Unit, default: int | None) -> list[Wrapped]:
        spans, (runtime, said) = self.spans[unit], self._private_cudart(unit)
        wrappers: dict[str, str] = {}
        if unit.links:
            log.info("generating the wrapper for %s", ", ".join(unit.sonames.values()))
            name, content = self._generate(unit, runtime)
            wrappers = {member: placing.member_for(self.wheel, member, name) for member in unit.links}
            self._add(wrappers.values(), content, f"add it, with {counted(len(unit.functions), 'function')}", _LAZY)
            for member, linked in unit.links.items():
                self._redirect(member, linked.values(), wrappers[member], BIND_ALL)
        others = [major for major in wrapping.majors() if major not in spans]
        self.reports.append(
            Wrapping(
                wrapper=next(iter(wrappers.values()), None),
                built_for=None if unit.candidates else unit.major or None,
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
        return [
            self._record(unit, name, wrapper, [member for member in wrappers if wrappers[member] == wrapper], default)
            for wrapper in dict.fromkeys(wrappers.values())
            for name in dict.fromkeys((*unit.called, *unit.sonames))
        ]

    def _generate(self, unit: Unit, static_cudart: bytes) -> tuple[str, bytes]:
        spans = self.spans[unit]
        advice = {major: extras.advice(unit, major, self.request.bounds) for major in spans}
        tables = Tables(unit, spans, self.wheel.listing.name, advice, placing.homes(unit.links))
        if unit.windows:
            return for_windows(tables, self.store.cache)
        return for_linux(tables, self._glibc(unit), static_cudart, self.store.cache)

    def _record(self, unit: Unit, name: str, wrapper: str, users: list[str], default: int | None) -> Wrapped:
        called = name in unit.called
        return Wrapped(
            wrapper,
            unit.file_name(name),
            tuple(unit.names(name)),
            tuple(member for member in users if name in unit.links[member]),
            {str(m): unit.file_name(name, m) for m in self.spans[unit] if called},
            str(default) if default in self.spans[unit] else "",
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
        name = cudart.private_name(unit, runtime)
        copies = {m: placing.member_for(self.wheel, m, name) for m, linked in unit.links.items() if CUDART in linked}
        self._add(copies.values(), runtime.content, f"add it, an unchanged copy of cudart {runtime.version}", _PRIVATE)
        for member, copy in copies.items():
            self._redirect(member, [soname], copy, "cudaGetLastError")
        unit.leave_linked(CUDART)
        return b"", str(runtime)

    def _glibc(self, unit: Unit) -> int:
        """The wrapper asks for no more than the wheel's tag promises. No aarch64 system is older than 2.17."""
        promised = [level[1] for level in map(platforms.promised_glibc, self.wheel.listing.platforms) if level]
        return min([_GLIBC, *promised]) if unit.machine == "x86_64" else _GLIBC

    def _add(self, members: Iterable[str], content: bytes, change: str, reason: str) -> None:
        for member in dict.fromkeys(members):
            self.rewrite.files[member] = content
            self.edits.append(Edit(member, change, reason))

    def _redirect(self, member: str, linked: Collection[str], target: str, function: str) -> None:
        """`function` is one that `target` has."""
        binary, change = self.wheel.binaries[member], self.rewrite.binaries.get(member, Change())
        if binary.format == "pe":
            self.rewrite.binaries[member] = placing.redirect_dll(binary, change, linked, target, function)
        else:
            self.rewrite.binaries[member] = placing.redirect_elf(binary, change, linked, target, member)

    def _preload(self) -> None:
        paths = placing.to_preload(self.archive, self.wheel, self.rewrite.files)
        for host in dll_loader.hosts(self.wheel) if paths else ():
            self.rewrite.files.update(host.files(self.archive, [], paths))
            self.edits.append(Edit(host.member, f"preload {', '.join(paths)}", _UNSEEN))

    def _move_requirements(self, default: int | None) -> None:
        listing, edited = self.wheel.listing, extras.Metadata(self.wheel.listing)
        before = (name for member in self.rewrite.binaries for name in self.wheel.binaries[member].all_needs)
        after = (known for member in self.wheel.binaries for known in self.linked(member))
        edited.loosen(
            extras.freed(self.wheel, filter(None, map(libraries.identify, before)), after),
            max(unit.major for unit in self.units),
            default,
        )
        for major in sorted({major for unit in self.units for major in self.spans[unit]}):
            units = [unit for unit in self.units if major in self.spans[unit]]
            wanted = extras.strictest(extras.needed(unit, major, self.request.bounds) for unit in units)
            edited.provide(wanted, wrapping.extra(major))
            if major == default:
                edited.provide(
                    {k: v for k, v in wanted.items() if k in edited.moved or not self.request.only_declared}, ""
                )
        if changed := edited.changes():
            member = f"{listing.dist_info}/METADATA"
            self.rewrite.files[member] = edited.applied(self.archive.read(member))
            self.edits += (Edit(member, change, _CHOICE) for change in changed)
