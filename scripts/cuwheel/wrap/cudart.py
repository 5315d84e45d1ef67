"""A CUDA runtime for the wheel's own use: on Linux the static archive if it can be had, else an unchanged copy."""

import hashlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cuwheel.binary import pe
from cuwheel.catalog import libraries, releases
from cuwheel.catalog.versions import numbers
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import StepError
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
    why: str = ""  # it is not static

    def __str__(self) -> str:
        if self.static:
            return f"cudart {self.version} is linked into the wrapper"
        return f"cudart {self.version} is copied into the wheel{self.why}"


def find(unit: Unit, store: WheelStore, toolkit: Toolkit | None) -> Runtime | None:
    """Of the unit's major, and no older than its build. None if neither the toolkit nor the index offers one."""
    if toolkit and (runtime := _from_toolkit(unit, toolkit)):
        return runtime
    fitting = list(_fitting(unit, store))
    why = "" if unit.windows else ", as no static archive of it can be had"
    for static, name in ((True, _ARCHIVE), (False, unit.sonames[CUDART]))[unit.windows :]:
        for release in fitting:
            files = (store.listing(release) or store.facts(release).listing).files
            member = next((one for one in files if one.endswith(f"/{name}")), None)
            licence = next((one for one in files if _LICENCE.search(one)), None)
            if member and licence:
                archive = Archive(store.file(release))
                return Runtime(str(release.version), static, archive.read(member), archive.read(licence), why)
    return None


def private_name(unit: Unit, runtime: Runtime) -> str:
    """For a copy, in the style of auditwheel or delvewheel. A DLL must have each function that is imported."""
    name, digest = unit.sonames[CUDART], hashlib.sha256(runtime.content).hexdigest()
    if not unit.windows:
        return name.replace(".so", f"-{digest[:8]}.so", 1)
    copy = pe.read(io.BytesIO(runtime.content))
    if absent := next((one for one in unit.names(CUDART) if not (copy and copy.defines(one))), None):
        raise StepError(f"the wheel imports {absent}, which cudart {runtime.version} lacks")
    return name.replace(".dll", f"-{digest[:32]}.dll")


def _from_toolkit(unit: Unit, toolkit: Toolkit) -> Runtime | None:
    root, version = Path(toolkit.root), toolkit.components.get(CUDART, "")
    licence = next(iter(sorted(root.glob(f"licenses/{CUDART}/*"))), None)
    file = min(root.glob(f"bin/**/{unit.sonames[CUDART]}" if unit.windows else f"lib/{_ARCHIVE}"), default=None)
    if licence and file and _suits(version, unit):
        return Runtime(version, not unit.windows, file.read_bytes(), licence.read_bytes())
    return None


def _suits(version: str, unit: Unit) -> bool:
    return numbers(version)[:1] == (unit.major,) and numbers(version) >= numbers(unit.built_with)


def _fitting(unit: Unit, store: WheelStore) -> Iterator[Release]:
    """The build's own minor first, so that the choice stays the same as releases appear. Else the newest first."""
    package = libraries.components()[CUDART].package(unit.major)
    offered = Resolver(store, Target.chosen("win_amd64" if unit.windows else f"linux_{unit.machine}")).releases(package)
    suiting = [one for one in reversed(offered) if _suits(str(one.version), unit)]
    yield from sorted(
        suiting, key=lambda one: numbers(releases.release_of(package, str(one.version))) * bool(unit.built_with)
    )
