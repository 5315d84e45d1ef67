"""Choose the dependencies that bear on loading. Only those are downloaded."""

import posixpath
from collections.abc import Iterable, Iterator

from cuwheel.binary import pe
from cuwheel.binary.facts import Binary
from cuwheel.catalog import libraries, platforms
from cuwheel.deps.environment import Environment
from cuwheel.deps.release import Release
from cuwheel.importscan import script
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.facts import WheelFacts


class _Wanted:
    """Library names. One of NVIDIA's also stands for its other versions and renamed copies."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: set[str] = set()
        self.keys: set[str] = set()
        self.add(names)

    def add(self, names: Iterable[str]) -> None:
        for name in set(names) - self.names:
            self.names.add(name)
            self.keys.add(_key(name))

    def __contains__(self, member: str) -> bool:
        return _key(member.rpartition("/")[2]) in self.keys


def _key(name: str) -> str:
    library = libraries.identify(name)
    return library.name if library else name.lower() if name.lower().endswith(pe.SUFFIXES) else name


def relevant(environment: Environment, stated: Iterable[str] = (), imported_too: bool = False) -> dict[str, WheelFacts]:
    """The facts of each dependency that may provide a needed library, or whose import may load one.

    `stated` are modules and libraries from the settings. With `imported_too`, so are all that are imported and have
    a binary.
    """
    facts: dict[str, WheelFacts] = {}
    wanted = _Wanted(
        (*_wanted_by_import(environment.root), *(name for name in stated if ".so" in name or ".dll" in name.lower()))
    )
    imported = {*_imports(environment.root), *(name.partition(".")[0] for name in stated)}
    while True:
        listings, before = environment.listings, (len(wanted.names), len(imported))
        used = {name for name, listing in listings.items() if listing.top_level & imported}
        providers = [
            name for name, listing in listings.items() if any(member in wanted for member in listing.libraries)
        ]
        chosen = [name for name in environment.lineage(providers) if name in providers or name in used]
        chosen += sorted(name for name in used if imported_too and listings[name].libraries)
        fresh = [name for name in dict.fromkeys(chosen) if name not in facts] or _unlisted_candidate(
            environment, wanted
        )
        loaded = in_parallel(environment.resolver.facts, (environment.releases[name] for name in fresh), threads=2)
        facts.update(zip(fresh, loaded, strict=True))
        listings.update((name, facts[name].listing) for name in fresh)
        for name, wheel in facts.items():
            if name in used and not libraries.component_of(name):
                wanted.add(_wanted_by_import(wheel))
                imported |= _imports(wheel)
            wanted.add(
                [need for member, binary in wheel.binaries.items() if member in wanted for need in _wanted_by(binary)]
            )
        if not fresh and before == (len(wanted.names), len(imported)):
            return facts


def _unlisted_candidate(environment: Environment, wanted: _Wanted) -> list[str]:
    """If a library is still lacking, the likeliest of the dependencies whose file list is unknown."""
    unlisted = [release for name, release in environment.releases.items() if name not in environment.listings]
    if not unlisted:
        return []
    listings = (environment.root.listing, *environment.listings.values())
    present = _Wanted(member.rpartition("/")[2] for listing in listings for member in listing.libraries)
    lacking = (name for name in wanted.names if name not in present and not platforms.is_redistributable(name))
    stems = [name.lower().removeprefix("lib").partition(".")[0] for name in lacking]

    def unlikelihood(release: Release) -> tuple[bool, bool]:
        return not any(stem in release.name for stem in stems), release.filename.endswith("-any.whl")

    return [min(unlisted, key=unlikelihood).name] if stems else []


def _imports(wheel: WheelFacts) -> set[str]:
    later = script.flatten(step for steps in wheel.script.functions.values() for step in steps)
    return {step.names[0].partition(".")[0] for step in (*wheel.script.steps, *later) if step.kind == script.IMPORT}


def _wanted_by_import(wheel: WheelFacts) -> Iterator[str]:
    for binary in wheel.binaries.values():
        yield from _wanted_by(binary)
    yield from (soname for wrapped in wheel.wrapped for soname in wrapped.spans.values())
    for step in wheel.script.steps:
        if step.kind in (script.OPEN, script.SEARCH):
            yield from (name for name in step.names if libraries.identify(name))


def _wanted_by(binary: Binary) -> Iterator[str]:
    yield from (
        posixpath.basename(n) for n in binary.all_needs if not platforms.is_system(n) or platforms.is_redistributable(n)
    )
    yield from libraries.opened_by(binary.soname or binary.linked_as, binary.version_definitions, binary.mentions)
