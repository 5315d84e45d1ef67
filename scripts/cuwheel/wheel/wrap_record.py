"""Read the record in which `cuwheel wrap` lists the CUDA libraries that it wrapped. It is in the wheel's .dist-info.

A wrapper is a generated library that a binary links instead of a CUDA library. It opens the real library when it is
first called, and can serve several CUDA "majors", such as 12 and 13. Published wheels hold this record as JSON, so its
field names must not change.
"""

import json
from dataclasses import dataclass, field

from cuwheel.util import serialize
from cuwheel.wheel.archive import WheelArchive

WRAP_RECORD = "cuwheel-wrap.json"


@dataclass(frozen=True)
class Wrapped:
    """One library that a wrapper stands in for."""

    wrapper: str  # the wrapper's path in the wheel
    library: str  # the SONAME that it stands in for
    symbols: tuple[str, ...]  # the symbols that the wheel imports from the library
    importers: tuple[str, ...] = ()  # the paths of the binaries that import them
    majors: dict[str, str] = field(default_factory=dict)  # CUDA major -> the library's SONAME there, the newest first
    default: str = ""  # the major that the wheel's requirements give when no extra is chosen
    # Whether the wrapper opens it from an installed package. It is False for a library that is never called, for
    # cudart, which is built into the wrapper, and for the driver, which comes from the system.
    opened: bool = True

    @property
    def sonames_by_major(self) -> dict[str, str]:
        """Return the SONAME that the wrapper opens for each CUDA major that it serves."""
        if self.majors or not self.opened:
            return self.majors
        # Older records have no `majors`. Their wrapper served only cuBLAS, in the major that its SONAME ends with.
        major = self.library.rpartition(".")[2]
        return {major: self.library}

    @property
    def optional(self) -> bool:
        """Return whether the wheel requires no CUDA by default. Its user then picks an extra, or has CUDA already."""
        return bool(self.majors) and not self.default


@dataclass(frozen=True)
class WrapRecord:
    """The content of the record's file."""

    schema: int = 1
    libraries: tuple[Wrapped, ...] = ()


def read_wrapped_libraries(archive: WheelArchive, dist_info: str) -> tuple[Wrapped, ...]:
    """Return the libraries in a wheel's record, or none if it has no record."""
    member = f"{dist_info}/{WRAP_RECORD}"
    if member not in archive.members:
        return ()
    try:
        return serialize.load(WrapRecord, json.loads(archive.read(member))).libraries
    except (ValueError, TypeError, RecursionError):
        raise archive.damage_error(member, "is not what cuwheel wrap writes") from None
