"""A CUDA runtime for the wheel's own use: the static archive or, where none can be had, an unchanged copy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cuwheel.catalog import libraries, numbers, releases
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import Store
from cuwheel.results import Toolkit
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.target import Target
from cuwheel.wrap.imports import CUDART, Unit

_ARCHIVE = "libcudart_static.a"
_LICENCE = re.compile(r"licen[cs]e[^/]*$", re.IGNORECASE)


@dataclass(frozen=True)
class Runtime:
    version: str
    static: bool
    content: bytes
    licence: bytes

    def __str__(self) -> str:
        if self.static:
            return f"cudart {self.version} is linked into the wrapper"
        return f"cudart {self.version} is copied into the wheel, as no static archive of it can be had"


def find(unit: Unit, store: Store, toolkit: Toolkit | None) -> Runtime | None:
    """Of the unit's major, and no older than its build. None if neither the toolkit nor the index offers one."""
    if toolkit and (runtime := _from_toolkit(unit, toolkit)):
        return runtime
    fitting = list(_fitting(unit, store))
    for static, name in ((True, _ARCHIVE), (False, unit.sonames[CUDART])):
        for release in fitting:
            files = (store.listing(release) or store.facts(release).listing).files
            member = next((one for one in files if one.endswith(f"/{name}")), None)
            licence = next((one for one in files if _LICENCE.search(one)), None)
            if member and licence:
                archive = Archive(store.file(release))
                return Runtime(str(release.version), static, archive.read(member), archive.read(licence))
    return None


def _from_toolkit(unit: Unit, toolkit: Toolkit) -> Runtime | None:
    root, version = Path(toolkit.root), toolkit.components.get(CUDART, "")
    licence = next(iter(sorted(root.glob(f"licenses/{CUDART}/*"))), None)
    if licence and (root / "lib" / _ARCHIVE).is_file() and _suits(version, unit):
        return Runtime(version, True, (root / "lib" / _ARCHIVE).read_bytes(), licence.read_bytes())
    return None


def _suits(version: str, unit: Unit) -> bool:
    return numbers(version)[:1] == (unit.major,) and numbers(version) >= numbers(unit.built_with)


def _fitting(unit: Unit, store: Store) -> Iterator[Release]:
    """The build's own minor first, so that the choice stays the same as releases appear. Else the newest first."""
    package = libraries.components()[CUDART].package(unit.major)
    offered = Resolver(store, Target.chosen(f"linux_{unit.machine}")).releases(package)
    suiting = [one for one in reversed(offered) if _suits(str(one.version), unit)]
    yield from sorted(
        suiting, key=lambda one: numbers(releases.release_of(package, str(one.version))) * bool(unit.built_with)
    )
