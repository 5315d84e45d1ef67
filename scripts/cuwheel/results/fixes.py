"""Describe the automatic fixes for findings, the faults in a wheel that `cuwheel check` reports.

A check attaches these edits to its finding, and `cuwheel patch` makes them. A `binary` is the path of an ELF or PE file
within the wheel, and a `member` is the path of any file in it. To "need" a library is to link it.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class AddSearchPath:
    """Make `binary` find `library` in `folder`, ahead of LD_LIBRARY_PATH."""

    binary: str
    library: str
    folder: str  # as an entry of a search path, starting with $ORIGIN
    package: str  # the dependency that holds the library
    link: bool = False  # only a dependency needs the library, so `binary` must be made to need it too


@dataclass(frozen=True)
class DropPaths:
    """Remove these entries from a binary's RPATH or RUNPATH."""

    binary: str
    entries: tuple[str, ...]


@dataclass(frozen=True)
class ClearExecstack:
    """Make a binary stop asking for an executable stack."""

    binary: str


@dataclass(frozen=True)
class AddNeed:
    """Make a binary need one more of the system's libraries."""

    binary: str
    library: str


@dataclass(frozen=True)
class DropNeed:
    """Make a binary stop needing a library."""

    binary: str
    library: str


@dataclass(frozen=True)
class MakeExecutable:
    """Give a file of the wheel the permission to run."""

    member: str


@dataclass(frozen=True)
class ReplaceLink:
    """Replace a file that holds only the path of another by a copy of that other."""

    member: str
    target: str


@dataclass(frozen=True)
class UseSystemDriver:
    """Remove a bundled copy of a library of NVIDIA's driver, and link the machine's own instead."""

    binary: str  # the bundled copy
    library: str  # the driver's own SONAME


@dataclass(frozen=True)
class Require:
    """Make the wheel depend on `package`, from the version `lowest` on and before `below`. Empty means no limit."""

    package: str
    lowest: str = ""
    below: str = ""
    extra: str = ""  # the wheel's extra that the requirement goes under, if any
    widen: bool = False  # this replaces a stricter bound of the author's


@dataclass(frozen=True)
class Retag:
    """Give the wheel another platform tag."""

    platform: str


@dataclass(frozen=True)
class Preload:
    """Load these files of other wheels, in order, when the package is imported."""

    files: tuple[str, ...]


@dataclass(frozen=True)
class FindDlls:
    """On Windows, add the folders of these DLLs to the search when the package is imported."""

    files: tuple[str, ...]  # patterns for paths from a folder of sys.path
    load: bool = False  # load the DLLs themselves instead, in order


AutoFix = (
    AddSearchPath
    | DropPaths
    | ClearExecstack
    | AddNeed
    | DropNeed
    | MakeExecutable
    | ReplaceLink
    | UseSystemDriver
    | Require
    | Retag
    | Preload
    | FindDlls
)
