"""Define a wheel's "facts": all that cuwheel needs to know of it without opening it again. fact_reader.py reads them.

A member is a file in the wheel, named by its path there. The facts are stored in the cache under their field names.
"Device code" is code for GPUs: fatbins, cubins and PTX.
"""

import fnmatch
from dataclasses import dataclass, field

from cuwheel.binary.facts import Binary, Fatbin
from cuwheel.errors import InputError
from cuwheel.importscan.references import Reference
from cuwheel.importscan.script import Script
from cuwheel.wheel import listing as listings
from cuwheel.wheel import odd_files, wrap_record
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.name import parse_name

# It rises when the facts gain fields. Older facts still say how a dependency loads, but not all that is wrong with it.
FACTS_REVISION = 2


@dataclass(frozen=True)
class WheelFacts:
    """All that cuwheel knows of a wheel."""

    listing: WheelListing  # its name, requirements and files
    binaries: dict[str, Binary] = field(default_factory=dict)  # by member
    script: Script = field(default_factory=Script)  # an outline of what its Python code imports and loads
    # The CUDA libraries that `cuwheel wrap` made it open at the first call.
    wrapped: tuple[wrap_record.Wrapped, ...] = ()
    revision: int = 1  # the FACTS_REVISION of the cuwheel that read it. The fields below came with 2.
    device_files: dict[str, tuple[Fatbin, ...]] = field(default_factory=dict)  # fatbins, cubins and PTX, by member
    # By member: the target of each symbolic link, and the content of each short text that is named like a library.
    texts: dict[str, str] = field(default_factory=dict)
    unrunnable: tuple[odd_files.Program, ...] = ()  # the programs that lack the permission to run
    absent_modules: tuple[Reference, ...] = ()  # the imports of its own modules that name no member
    unversioned_loads: tuple[Reference, ...] = ()  # the calls such as `CDLL("libfoo.so")`

    @property
    def main_modules(self) -> list[str]:
        """Return the modules that users import. Beside a package, a lone Python file is taken for a script."""
        roots = self.script.public_roots  # the outermost packages and modules, without private ones and tests
        # The modules that import an extension module or open a library.
        loading_modules = {module for module, _ in self.script.loading_steps}
        scripts = [root for root in roots if f"{root}.py" in self.listing.installed and root not in loading_modules]
        others = [root for root in roots if root not in scripts]
        if any(root not in self.script.extensions for root in others):
            return others
        return roots

    def find_binaries(self, pattern: str) -> list[str]:
        """Return the binaries whose path or file name matches a user's glob pattern. Raise if there are none."""
        members = []
        for member in self.binaries:
            filename = member.rpartition("/")[2]
            if fnmatch.fnmatchcase(member, pattern) or fnmatch.fnmatchcase(filename, pattern):
                members.append(member)
        if not members:
            raise InputError(f"{self.listing.filename} has no binary that matches {pattern!r}")
        return members


def listing_of(archive: WheelArchive) -> WheelListing:
    """Return what the wheel's zip directory and METADATA say, without reading its binaries."""
    return listings.read(archive.path.name, archive.members, archive.read)


def is_for_windows(filename: str, on_windows: bool) -> bool:
    """Return whether a wheel's binaries are to be read as PE files.

    For a wheel tagged `any`, `on_windows` decides. It says whether the wheel is to be installed on Windows.
    """
    platform = parse_name(filename).platform
    if platform == "any":
        return on_windows
    return platform.startswith("win")
