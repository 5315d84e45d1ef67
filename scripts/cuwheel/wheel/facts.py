"""Everything that cuwheel keeps of a wheel, read in one pass."""

import fnmatch
import io
import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

from cuwheel.binary import elf, pe, sieve
from cuwheel.binary.facts import Binary
from cuwheel.errors import InputError
from cuwheel.importscan import Script, read_script
from cuwheel.util import serialize
from cuwheel.util.threads import CORES, in_parallel
from cuwheel.wheel import listing as listings
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.installed import InstalledArchive
from cuwheel.wheel.listing import Listing
from cuwheel.wheel.name import parse_name

WRAP_RECORD = "cuwheel-wrap.json"
_IN_MEMORY = 8 << 20
# Reading the first bytes of ten thousand headers and modules would take longer than reading the binaries.
_NEVER_BINARY = (
    ".py",
    ".pyi",
    ".pyx",
    ".pxd",
    ".h",
    ".hpp",
    ".cuh",
    ".inl",
    ".c",
    ".cpp",
    ".cu",
    ".txt",
    ".json",
    ".a",
)


@dataclass(frozen=True)
class Wrapped:
    """One library that a generated wrapper stands in for."""

    wrapper: str  # the wrapper's member
    library: str  # the SONAME that it stands in for
    symbols: tuple[str, ...]
    importers: tuple[str, ...] = ()
    majors: dict[str, str] = field(default_factory=dict)  # CUDA major -> its SONAME there, the newest first
    default: str = ""  # the major that the wheel's hard requirements are meant to give
    opened: bool = True  # False for the driver, for cudart, and for a library that is never called

    @property
    def spans(self) -> dict[str, str]:
        """`majors`. A record without them is of a wrapper for cuBLAS of the build's major alone."""
        return self.majors or ({self.library.rpartition(".")[2]: self.library} if self.opened else {})

    @property
    def optional(self) -> bool:
        """Whether it is left to the user to choose an extra, or to have CUDA already."""
        return bool(self.majors) and not self.default


@dataclass(frozen=True)
class WrapRecord:
    schema: int = 1
    libraries: tuple[Wrapped, ...] = ()


@dataclass(frozen=True)
class WheelFacts:
    listing: Listing
    binaries: dict[str, Binary] = field(default_factory=dict)
    script: Script = field(default_factory=Script)
    wrapped: tuple[Wrapped, ...] = ()

    def matching(self, pattern: str) -> list[str]:
        """The binaries whose path or name matches a user's pattern. There must be one."""
        members = [m for m in self.binaries if any(fnmatch.fnmatchcase(n, pattern) for n in (m, m.rpartition("/")[2]))]
        if not members:
            raise InputError(f"{self.listing.filename} has no binary that matches {pattern!r}")
        return members


def listing_of(archive: Archive) -> Listing:
    return listings.read(archive.path.name, archive.members, archive.read)


def is_for_windows(filename: str, on_windows: bool) -> bool:
    """A wheel for any platform is read for the one that it is installed on."""
    platform = parse_name(filename).platform
    return platform.startswith("win") or (on_windows and platform == "any")


def read(archive: Archive, spill: Path, on_windows: bool = False) -> WheelFacts:
    listing, windows = listing_of(archive), is_for_windows(archive.path.name, on_windows)
    _require_known_format(archive, listing)
    reader = pe.read if windows else elf.read
    members = [member for member in archive.members if _is_binary(archive, member, windows)]

    def describe(member: str) -> Binary | None:
        if isinstance(archive, InstalledArchive):
            with archive.file(member).open("rb") as installed:
                return reader(installed)
        if archive.members[member].file_size <= _IN_MEMORY:
            return reader(io.BytesIO(archive.read(member)))
        with tempfile.TemporaryFile(dir=spill) as stream:
            return reader(sieve.sift(archive.chunks(member), cast("Any", stream)))

    def the_rest() -> Script:
        if not isinstance(archive, InstalledArchive):
            archive.verify(sorted(archive.members.keys() - set(members)))
        return read_script(archive, members, windows)

    # The largest binary sets the pace, so it gets a core to itself. Inflating releases the GIL.
    order = sorted(members, key=lambda member: -archive.members[member].file_size)
    jobs: list[Callable[[], Any]] = [partial(describe, member) for member in order]
    jobs.insert(1, the_rest)
    results = in_parallel(lambda job: job(), jobs, CORES)
    script, described = results.pop(min(1, len(order))), dict(zip(order, results, strict=True))
    binaries = {member: described[member] for member in members if described[member]}
    return WheelFacts(listing, binaries, script, _wrapped(archive, f"{listing.dist_info}/{WRAP_RECORD}"))


def _require_known_format(archive: Archive, listing: Listing) -> None:
    """As the wheel specification has an installer do."""
    if isinstance(archive, InstalledArchive):
        return
    if (member := f"{listing.dist_info}/WHEEL") not in archive.members:
        raise InputError(f"{archive.path} is not a wheel: it has no {member}")
    if (match := re.search(rb"(?im)^Wheel-Version:\s*(\d{1,9})", archive.read(member))) and int(match[1]) > 1:
        raise InputError(f"{archive.path} is in version {int(match[1])} of the wheel format, and cuwheel knows only 1")


def _is_binary(archive: Archive, member: str, windows: bool) -> bool:
    if windows:
        return member.lower().endswith(pe.SUFFIXES)
    return not member.endswith(_NEVER_BINARY) and archive.head(member, 4) == elf.MAGIC


def _wrapped(archive: Archive, member: str) -> tuple[Wrapped, ...]:
    if member not in archive.members:
        return ()
    try:
        return serialize.load(WrapRecord, json.loads(archive.read(member))).libraries
    except (ValueError, TypeError, RecursionError):
        raise archive.damaged(member, "is not what cuwheel wrap writes") from None
