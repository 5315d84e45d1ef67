"""Which of a wheel's imports the wrapper takes over, and which binaries share one wrapper."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuwheel.analysis import majors
from cuwheel.binary.facts import Binary
from cuwheel.catalog import abi, libraries, wrapping
from cuwheel.catalog.versions import numbers
from cuwheel.catalog.wrapping import DRIVER, WINDOWS_DRIVER
from cuwheel.errors import InputError, StepError
from cuwheel.wheel.facts import WheelFacts

CUDART = "cudart"
_PREFIXES = {DRIVER: "cu[A-Z]", CUDART: "(__)?cuda[A-Z]"}
_SYMBOL, _VERSION = re.compile(r"[A-Za-z_]\w*", re.ASCII), re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


@dataclass(frozen=True, order=True)
class Function:
    symbol: str  # as it is imported
    library: str  # a wrappable library's name, DRIVER or CUDART
    version: str  # without one, the name of its library's file
    weak: bool = False

    @property
    def name(self) -> str:
        return abi.unversioned(self.symbol)


@dataclass(eq=False)
class Unit:
    """What one wrapper stands in for: the libraries of one CUDA major, for all the binaries that link them."""

    machine: str
    major: int  # 0 if only the driver is linked, and nothing else tells
    links: dict[str, dict[str, str]] = field(default_factory=dict)  # member -> library -> SONAME
    functions: list[Function] = field(default_factory=list)
    built_with: str = ""  # the newest release that compiled any of their device code
    data: dict[str, str] = field(default_factory=dict)  # library -> a variable or an ordinal of it that is imported
    windows: bool = False
    candidates: tuple[int, ...] = ()  # if the build's major is not known: those that it may be. `major` is the oldest.

    @property
    def sonames(self) -> dict[str, str]:
        return {library: soname for linked in self.links.values() for library, soname in linked.items()}

    @property
    def called(self) -> list[str]:
        """The wrappable libraries that have a function in use, each after those that it needs."""
        return [name for name in wrapping.wrappable() if any(one.library == name for one in self.functions)]

    def names(self, library: str) -> list[str]:
        return sorted({one.name for one in self.functions if one.library == library})

    def file_name(self, library: str, major: int | None = None) -> str:
        """A library's name in a major, by default the unit's own. Empty if it has none there."""
        known, major = wrapping.wrappable().get(library), major or self.major
        linked = self.sonames.get(library, "") if major == self.major else ""
        return linked or (known.soname(major, self.windows) if known and major in known.sonames else "")

    def leave_linked(self, library: str) -> None:
        kept = {m: {k: v for k, v in linked.items() if k != library} for m, linked in self.links.items()}
        self.links = {member: linked for member, linked in kept.items() if linked}
        self.functions = [one for one in self.functions if one.library != library]


def library_of(soname: str) -> str | None:
    """What the wrapper would call this library. A copy that a repair tool renamed belongs to its wheel."""
    known = None if libraries.is_renamed(soname) or ".alt." in soname else libraries.identify(soname)
    if known and known.version and (known.name in wrapping.wrappable() or known.name == CUDART):
        return known.name
    return DRIVER if soname in (DRIVER, WINDOWS_DRIVER) else None


def as_linked(binary: Binary) -> Binary:
    """A DLL with its delay imports among the others, and one spelling for each name."""
    if binary.format != "pe":
        return binary
    imports = tuple(replace(group, library=_spelt(group.library)) for group in (*binary.imports, *binary.delayed))
    return replace(binary, needs=tuple(dict.fromkeys(group.library for group in imports)), imports=imports, delayed=())


def _spelt(dll: str) -> str:
    known = (name for library in wrapping.wrappable().values() for name in library.dlls.values())
    return next((name for name in known if name.lower() == dll.lower()), dll.lower())


@dataclass
class Survey:
    wheel: WheelFacts
    variables: Callable[[str], Collection[str]]  # the data symbols that a member imports
    stated_cuda: str = ""  # the version that the user or the toolkit says that it was built with
    toolkit_release: str = ""  # such as 12.6, if cuwheel has just built it

    @cached_property
    def binaries(self) -> dict[str, Binary]:
        return {member: as_linked(binary) for member, binary in self.wheel.binaries.items()}

    @cached_property
    def windows(self) -> bool:
        return any(binary.format == "pe" for binary in self.binaries.values())

    def units(self, selected: Collection[str]) -> list[Unit]:
        units: dict[tuple[str, int], Unit] = {}
        for member in selected:
            machine = self.binaries[member].machine
            candidates = self._majors(member)
            own = min(candidates, default=0)
            for library, soname in self._links(member).items():
                fitting = known.majors if (known := libraries.identify(soname)) else ()
                major = own if own in fitting or not fitting else min(fitting)
                if _is_odd(library, soname, major, self.windows):
                    continue
                unit = units.setdefault((machine, major), Unit(machine, major, windows=self.windows))
                if len(candidates) > 1 and major == own:
                    unit.candidates = tuple(sorted({*unit.candidates, *candidates}))
                unit.links.setdefault(member, {})[library] = soname
        for unit in units.values():
            self._refuse_to_split_cudart(unit)
            self._collect(unit)
        return [units[key] for key in sorted(units)]

    def _links(self, member: str) -> dict[str, str]:
        """A library that the wheel ships itself is left alone."""
        needs = (name for name in self.binaries[member].needs if name not in self._by_name)
        return {library: name for name in needs if (library := library_of(name))}

    @cached_property
    def _by_name(self) -> dict[str, str]:
        names = {member.rpartition("/")[2]: member for member in self.binaries}
        return {_spelt(name): member for name, member in names.items()} if self.windows else names

    def _majors(self, member: str) -> list[int]:
        """Return the CUDA major that a binary was built for, or all that it may have been.

        Some SONAMEs span majors. Then its device code decides, or the rest of the wheel, or its imports.
        """
        binary = self.binaries[member]
        fitting = majors.linked_majors(binary)
        for major in (*numbers(majors.built_with(binary))[:1], *self._hints):
            if major in fitting or not fitting:
                return [major]
        return [major for major in sorted(fitting) if _all_exist(binary, major)] or sorted(fitting)

    @cached_property
    def _hints(self) -> list[int]:
        return majors.hints(self.wheel, self.stated_cuda)

    def _descendants(self, member: str) -> list[str]:
        """It, and the wheel's own libraries that it loads."""
        found = [member]
        for one in found:
            needs = (self._by_name.get(name) for name in self.binaries[one].needs)
            found += [need for need in needs if need and need not in found]
        return found

    def _refuse_to_split_cudart(self, unit: Unit) -> None:
        """Kernels are registered with one runtime, so binaries that call each other must stay on the same."""
        soname = unit.sonames.get(CUDART)
        for member in self.binaries if soname else ():
            users = [one for one in self._descendants(member) if soname in self.binaries[one].needs]
            left = [one for one in users if one not in unit.links]
            if left and len(left) < len(users):
                taken = next(one for one in users if one in unit.links)
                raise InputError(
                    f"{taken} and {left[0]} are loaded together and share {soname}; select both or neither"
                )

    def _collect(self, unit: Unit) -> None:
        functions: dict[tuple[str, str], Function] = {}
        for member in self.binaries:
            if unit.links.keys().isdisjoint(self._descendants(member)):
                continue
            for function in (self._dll_imports if self.windows else self._imports)(member, unit):
                if not _SYMBOL.fullmatch(function.symbol) or not _VERSION.fullmatch(function.version):
                    raise StepError(
                        f"{member} imports {function.symbol!r} of version {function.version!r}, which is no C function"
                    )
                if not function.weak or (function.symbol, function.version) not in functions:
                    functions[function.symbol, function.version] = function
                if not self.windows and _may_be_data(function) and function.symbol in self.variables(member):
                    unit.data.setdefault(function.library, function.symbol)
        unit.functions = sorted(functions.values())
        for first, second in itertools.pairwise(unit.functions):
            if first.symbol == second.symbol:
                raise StepError(f"{first.symbol} is imported both as of {first.version} and as of {second.version}")
        built = [majors.built_with(self.binaries[member]) for member in unit.links]
        built = list(filter(None, built)) or [self.toolkit_release]
        unit.built_with = max((one for one in built if numbers(one)[:1] == (unit.major,)), key=numbers, default="")
        for library in unit.data:
            unit.leave_linked(library)
        unit.data = {name: one for name, one in unit.data.items() if name in wrapping.wrappable()}

    def _dll_imports(self, member: str, unit: Unit) -> Iterator[Function]:
        """Each import names its DLL. An ordinal means another function in each release, so is noted in `data`."""
        linked = {name: library for library, name in unit.links.get(member, {}).items()}
        for group in self.binaries[member].imports:
            for name in sorted(group.names) if (library := linked.get(group.library, "")) else ():
                if name.startswith("#"):
                    unit.data.setdefault(library, name)
                else:
                    yield Function(name, library, group.library)

    def _imports(self, member: str, unit: Unit) -> Iterator[Function]:
        """An unversioned import does not say whose it is. It may even be met through another binary's needs."""
        linked = {soname: library for library, soname in unit.links.get(member, {}).items()}
        reached = dict(unit.sonames)
        for known in (wrapping.wrappable()[name] for name in unit.sonames if name in wrapping.wrappable()):
            needed = known.needed(unit.major) if unit.major in known.sonames else ()
            reached = {name: wrapping.wrappable()[name].soname(unit.major) for name in needed} | reached
        for group in self.binaries[member].imports:
            if group.library in linked:
                yield from (Function(name, linked[group.library], group.version, group.weak) for name in group.names)
            for library, soname in reached.items() if not group.version else ():
                prefix = re.compile(_PREFIXES.get(library) or wrapping.wrappable()[library].prefix)
                for name in filter(prefix.match, group.names):
                    if not any(binary.defines(name) for binary in self.binaries.values()):
                        yield Function(name, library, soname, group.weak)


def _is_odd(library: str, soname: str, major: int, windows: bool) -> bool:
    """NVRTC had a SONAME for each release before 11.2. Those stay linked."""
    known = wrapping.wrappable().get(library)
    return known is not None and major in known.sonames and soname != known.soname(major, windows)


def _may_be_data(function: Function) -> bool:
    """The driver and cudart export only functions. Looking costs a second reading of the binary."""
    return function.library in wrapping.wrappable() and function.name not in abi.of(function.library).functions


def _all_exist(binary: Binary, major: int) -> bool:
    catalogs = (
        (abi.of(library), group.names)
        for group in binary.imports
        if (library := library_of(group.library)) in wrapping.wrappable()
    )
    return all(
        catalog.has(name, catalog.letters(major))
        for catalog, names in catalogs
        for name in names & catalog.functions.keys()
    )
