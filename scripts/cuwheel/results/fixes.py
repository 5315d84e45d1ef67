"""What would cure a finding. `check` attaches these, and `patch` carries them out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reach:
    """Make `binary` find `library` in `folder`, ahead of LD_LIBRARY_PATH."""

    binary: str
    library: str
    folder: str  # as a search path entry, from $ORIGIN
    package: str  # the wheel that holds the library
    link: bool = False  # a dependency is what needs it, so `binary` must come to need it too


@dataclass(frozen=True)
class DropPaths:
    binary: str
    entries: tuple[str, ...]


@dataclass(frozen=True)
class ClearStack:
    binary: str


@dataclass(frozen=True)
class UseSystemDriver:
    binary: str  # the bundled copy
    library: str  # the driver's own SONAME


@dataclass(frozen=True)
class Require:
    """Depend on `package`, at `lowest` or later."""

    package: str
    lowest: str = ""
    below: str = ""
    extra: str = ""
    widen: bool = False  # this replaces a stricter bound of the author's


@dataclass(frozen=True)
class Retag:
    platform: str


@dataclass(frozen=True)
class Preload:
    """Load these files of other wheels, in order, when the package is imported."""

    files: tuple[str, ...]


@dataclass(frozen=True)
class FindDlls:
    """On Windows, when the package is imported: search the folders of these DLLs, or else load them, in order."""

    files: tuple[str, ...]  # patterns for paths from a folder of sys.path
    load: bool = False


AutoFix = Reach | DropPaths | ClearStack | UseSystemDriver | Require | Retag | Preload | FindDlls
