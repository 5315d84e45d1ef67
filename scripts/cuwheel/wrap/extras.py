"""Turn the requirements on what was wrapped into one extra for each CUDA major."""

import copy
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.catalog import abi, libraries, releases, wrapping
from cuwheel.catalog.versions import numbers
from cuwheel.importscan import script
from cuwheel.wheel import metadata
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import Listing
from cuwheel.wheel.target import Target
from cuwheel.wrap.imports import Unit

_META = "cuda-toolkit"  # its extras are named as the components are
_DLL_NUMBERS = re.compile(r"(64_|_\d{3}_)[\d_]*$")


def needed(unit: Unit, major: int, kind: str = "build") -> dict[str, Requirement]:
    """By component: the packages that hold the unit's libraries in a major, in versions that have its imports.

    `kind` is the value of --bounds.
    """
    floors: dict[str, list[str]] = {}
    for name in unit.called:
        floors.setdefault(wrapping.wrappable()[name].component.name, []).append(_floor(unit, name, major, kind))
    found = {}
    for library in (wrapping.wrappable()[name] for name in unit.called):
        floor, bounds = max(floors[library.component.name], key=numbers), []
        if major < wrapping.majors()[0]:  # NVIDIA has no packages for it
            continue
        # Without a suffix, only a bound keeps the major.
        if major >= libraries.FIRST_WITHOUT_SUFFIX and (major in library.sonames or not library.versions):
            bounds.append(f"<{library.span(major)[1]}")
        bounds.append(f">={floor}")
        found[library.component.name] = Requirement(library.component.package(major) + ",".join(bounds))
    return found


def _floor(unit: Unit, name: str, major: int, kind: str) -> str:
    """Return the oldest version of a library in a major that has the unit's imports.

    In the build's own major it is the build's version, unless symbols are all that count and the first has them all.
    """
    catalog = abi.of(name)
    library = wrapping.wrappable()[name]
    with_imports = catalog.first_version(major, unit.names(name))
    first_has_them = with_imports == catalog.first_version(major)
    floors = [with_imports]
    # From CUDA 13 on, the catalog starts at a major's first release. Before, a package may have older ones.
    if not with_imports or (first_has_them and major >= libraries.FIRST_WITHOUT_SUFFIX):
        floors = [library.span(major)[0]]
    if major == unit.major and unit.built_with and (kind == "build" or not first_has_them):
        floors.append(releases.first_version(library.component.package(major), unit.built_with))
    if numbers(library.unversioned_from)[:1] == (major,):
        floors.append(library.unversioned_from)
    return max(floors, key=numbers)


def advice(unit: Unit, major: int, kind: str = "build") -> str:
    """The arguments of `pip install`, quoted for a shell."""
    quote = '"' if unit.windows else "'"
    return " ".join(f"{quote}{one}{quote}" for one in needed(unit, major, kind).values())


def freed(wheel: WheelFacts, before: Iterable[libraries.Library], after: Iterable[libraries.Library]) -> set[str]:
    """The components that the import no longer needs, from the libraries that were linked and that still are."""
    gone, kept = ({library.component.name for library in linked} for linked in (before, after))
    return wrapping.with_needs(gone) - wrapping.with_needs(kept | _opened_by_python(wheel))


def _opened_by_python(wheel: WheelFacts) -> set[str]:
    """The components that the wheel's Python code imports or loads itself, and so cannot do without."""
    steps = [*wheel.script.steps, *script.flatten(s for steps in wheel.script.functions.values() for s in steps)]
    words = {
        _DLL_NUMBERS.sub("", word).removeprefix("lib").removeprefix("cuda_")
        for step in steps
        if step.kind != script.IMPORT or step.names[0].startswith("nvidia.")
        for text in (*step.names, *step.hints)
        for word in re.findall(r"\w+", text.lower())
    }
    return {
        name
        for name, component in libraries.components().items()
        if words & {*map(str.lower, component.libraries), component.base.rpartition("-")[2]}
    }


@dataclass
class Metadata:
    """The wheel's requirements and extras, as they are edited."""

    listing: Listing
    lines: list[str] = field(init=False)
    extras: list[str] = field(init=False)
    moved: dict[str, Requirement] = field(default_factory=dict)  # by component: what used to be required

    def __post_init__(self) -> None:
        self.lines, self.extras = list(self.listing.requires), list(self.listing.extras)

    def loosen(self, components: Collection[str], built: int, keep: int | None) -> None:
        """Move the hard requirements on these components into the extra of their major. Those of `keep` stay too."""
        lines: list[str] = []
        for line in self.lines:
            requirement = Requirement(line)
            taken = set() if _extra_of(requirement) else self._provided(requirement) & set(components)
            if not taken:
                lines.append(line)
                continue
            major, part, rest = _major(requirement, built), copy.copy(requirement), copy.copy(requirement)
            if canonicalize_name(requirement.name) == _META:
                part.extras, rest.extras = taken, requirement.extras - taken
            self.moved |= dict.fromkeys(taken, part)
            lines += [line] if major == keep else [str(rest)] if rest.extras and rest.extras != part.extras else []
            lines.append(self._under(part, wrapping.extra(major)))
        self.lines = list(dict.fromkeys(lines))

    def provide(self, wanted: dict[str, Requirement], extra: str) -> None:
        """Add what is not there yet to an extra or, without one, to the hard requirements."""
        for component, requirement in wanted.items():
            if component not in set(self._present(extra)):
                added = copy.copy(requirement)
                added.marker = self.moved[component].marker if component in self.moved else None
                self.lines.append(self._under(added, extra))
            elif extra:
                self.lines = [_with_floor(line, requirement, extra) for line in self.lines]

    def changes(self) -> list[str]:
        before = self.listing.requires
        dropped = (f"stop requiring {line}" for line in before if line not in self.lines)
        return [*dropped, *(f"require {line}" for line in self.lines if line not in before)]

    def applied(self, text: bytes) -> bytes:
        return metadata.with_field(
            metadata.with_field(text, "Requires-Dist", self.lines), "Provides-Extra", self.extras
        )

    def _present(self, extra: str) -> Iterator[str]:
        for requirement in map(Requirement, self.lines):
            if _extra_of(requirement) == extra:
                yield from self._provided(requirement)

    def _provided(self, requirement: Requirement) -> set[str]:
        """The wheels of a release often share requirements that are marked for Linux. They give Windows nothing."""
        if self.listing.platforms[0].startswith("win"):
            target = Target.of(self.listing)
            if not target.active([requirement], [_extra_of(requirement)]):
                return set()
        return _components(requirement)

    def _under(self, requirement: Requirement, extra: str) -> str:
        marked = copy.copy(requirement)
        if extra:
            marked.marker = Marker(f"({requirement.marker}) and " * bool(requirement.marker) + f'extra == "{extra}"')
            self.extras += [extra] * (extra not in self.extras)
        return str(marked)


def _with_floor(line: str, wanted: Requirement, extra: str) -> str:
    """Return a line with the wanted lower bound, if it names that package under that extra and has none."""
    declared = Requirement(line)
    is_same = canonicalize_name(declared.name) == canonicalize_name(wanted.name) and _extra_of(declared) == extra
    if not is_same or declared.url or _lowest(declared):
        return line
    floor = ".".join(map(str, _lowest(wanted)))
    if declared.specifier.contains(floor):
        declared.specifier &= wanted.specifier
    return str(declared)


def strictest(tables: Iterable[dict[str, Requirement]]) -> dict[str, Requirement]:
    """One requirement for each component, from those of several units."""
    found: dict[str, Requirement] = {}
    for table in tables:
        for component, requirement in table.items():
            found[component] = max(found.get(component, requirement), requirement, key=_lowest)
    return found


def _lowest(requirement: Requirement) -> tuple[int, ...]:
    floors = (numbers(one.version) for one in requirement.specifier if one.operator in (">=", ">", "==", "~="))
    return max(floors, default=())


def _extra_of(requirement: Requirement) -> str:
    match = re.search(r'extra == "([^"]*)"', str(requirement.marker))
    return canonicalize_name(match[1]) if match else ""


def _components(requirement: Requirement) -> set[str]:
    name = canonicalize_name(requirement.name)
    return set(requirement.extras) if name == _META else {c.name for c in [libraries.component_of(name)] if c}


def _major(requirement: Requirement, built: int) -> int:
    name, lowest = canonicalize_name(requirement.name), _lowest(requirement)
    if name == _META:
        return lowest[0] if lowest else built
    return releases.package_major(name, ".".join(map(str, lowest or (0,)))) or built
