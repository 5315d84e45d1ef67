"""`cuwheel wrap`: after linking, point a wheel's cuBLAS imports at a library that opens cuBLAS at the first call."""

import json
import logging
import posixpath
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cuwheel import records
from cuwheel.binary import change as changes
from cuwheel.binary.change import Change
from cuwheel.check import summary
from cuwheel.config import Settings
from cuwheel.deps.locate import Located, locate
from cuwheel.deps.release import Release
from cuwheel.deps.store import Store
from cuwheel.errors import InputError
from cuwheel.loader.site import place
from cuwheel.results import SKIPPED, Edit, Result, WheelResult, counted
from cuwheel.wheel import rewrite
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WRAP_RECORD, WheelFacts, Wrapped, WrapRecord
from cuwheel.wheel.rewrite import Rewrite
from cuwheel.wrap.generate import generate
from cuwheel.wrap.imports import Family, families

log = logging.getLogger(__name__)
_REASON = "opens the library at the first call"


def wrap(wheels: Iterable[str], folder: Path, settings: Settings, result: Result) -> None:
    with result.step("wrap") as step:
        store, wrapped = Store(settings), list[Family]()
        result.wheels = []
        for wheel in locate(wheels, store):
            facts = store.facts(wheel.release)
            found = _accepted(facts, settings)
            result.wheels.append(_wrap_one(wheel, facts, found, folder, store))
            wrapped += found
        names = ", ".join(dict.fromkeys(name for family in wrapped for name in family.sonames))
        step.reason = f"{counted(sum(len(family.functions) for family in wrapped), 'function')} of {names}"
        if not wrapped:
            step.status, step.reason = SKIPPED, "no binary links cuBLAS or cuBLASLt"


def _accepted(facts: WheelFacts, settings: Settings) -> list[Family]:
    name, found = facts.listing.filename, families(facts)
    if any(binary.format != "elf" for binary in facts.binaries.values()):
        raise InputError(f"{name} is a Windows wheel, and wrap handles only Linux wheels")
    if any(facts.binaries[member].machine != "x86_64" for family in found for member in family.importers):
        raise InputError(f"{name} is not for x86-64, the only machine that wrap handles")
    built = {str(family.major) for family in found}
    if found and (others := [major for major in settings.majors if major not in built]):
        raise InputError(
            f"--majors {others[0]}: {name} is built for CUDA {', '.join(sorted(built))}, and wrap does not span majors"
        )
    return found


def _wrap_one(wheel: Located, facts: WheelFacts, found: list[Family], folder: Path, store: Store) -> WheelResult:
    listing = facts.listing
    plan, record, edits = Rewrite(listing.filename), list(facts.wrapped), []
    for family in found:
        log.info("generating the wrapper for %s", ", ".join(family.sonames))
        soname, content = generate(family, listing.name, store.cache)
        wrapper = f"{listing.name.replace('-', '_')}.libs/{soname}"
        plan.files[wrapper] = content
        edits.append(Edit(wrapper, f"add it, with {counted(len(family.functions), 'function')}", _REASON))
        for member, linked in family.importers.items():
            plan.binaries[member] = _redirected(facts, member, plan.binaries.get(member, Change()), linked, wrapper)
        for library in family.sonames:
            symbols = tuple(function.name for function in family.functions if function.library == library)
            record.append(Wrapped(wrapper, library, symbols, tuple(family.importers)))
    if found:
        plan.files[f"{listing.dist_info}/{WRAP_RECORD}"] = json.dumps(
            records.dump(WrapRecord(libraries=tuple(record))), indent=1
        ).encode()
    edits += [
        Edit(m, text, _REASON)
        for m, change in plan.binaries.items()
        for text in changes.describe(facts.binaries[m], change)
    ]
    path = rewrite.write(Archive(wheel.path), facts, plan, folder, store.cache)
    return WheelResult(str(path), summary.binaries(store.facts(Release.at(str(path)))), edits=edits)


def _redirected(facts: WheelFacts, member: str, change: Change, linked: Iterable[str], wrapper: str) -> Change:
    binary = change.applied(facts.binaries[member])
    folder, soname = posixpath.split(place(wrapper))
    entry = f"$ORIGIN/{posixpath.relpath(folder, posixpath.dirname(place(member)))}"
    return replace(
        change,
        rename=change.rename | dict.fromkeys(linked, soname),
        search_path=tuple(dict.fromkeys((entry, *binary.search_path))),
        runpath=binary.runpath is not None,
    )
