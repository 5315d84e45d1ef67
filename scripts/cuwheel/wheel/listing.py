"""Read a wheel's listing: what its zip directory and its METADATA say.

That takes a few small reads, so a wheel on an index can be listed without downloading it. A member is a file
in the wheel, named by its path there.
"""

import contextlib
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from cuwheel.errors import InputError
from cuwheel.wheel.name import parse_name

_METADATA_MEMBER = re.compile(r"[^/]+\.dist-info/METADATA")
_LIBRARY_SUFFIX = re.compile(r"\.(so(\.[^/]*)?|dll|pyd)$", re.IGNORECASE)
# Where each subfolder of a wheel's .data folder is installed, from site-packages in a Linux environment.
_SCHEME_FOLDERS = {"purelib": "", "platlib": "", "scripts": "../../../bin/", "data": "../../../"}
_HEADERS_FOLDER = "../../../include/"


@dataclass(frozen=True)
class WheelListing:
    """A wheel's name, requirements and files. It is stored in the cache under these field names."""

    filename: str
    dist_info: str  # the name of its .dist-info folder
    requires: tuple[str, ...]  # its Requires-Dist lines
    extras: tuple[str, ...]  # the normalised names of its extras
    requires_python: str
    files: dict[str, str]  # member -> its CRC and size, which tell whether two wheels hold the same file

    @cached_property
    def name(self) -> str:
        """Return the project's normalised name."""
        return parse_name(self.filename).name

    @cached_property
    def version(self) -> Version:
        """Return the version in the file name."""
        return parse_name(self.filename).version

    @cached_property
    def platforms(self) -> list[str]:
        """Return the platform tags in the file name, sorted."""
        return sorted({tag.platform for tag in parse_name(self.filename).tags})

    @cached_property
    def libraries(self) -> list[str]:
        """Return the members that are named like shared libraries or extension modules."""
        return [member for member in self.files if _LIBRARY_SUFFIX.search(member)]

    @cached_property
    def installed(self) -> dict[str, str]:
        """Return `files`, keyed by where they are installed, relative to site-packages."""
        if ".data" not in "".join(self.files):  # few wheels have such a folder, and only its files move
            return self.files
        return {installed_path(member): fingerprint for member, fingerprint in self.files.items()}

    @cached_property
    def top_level(self) -> set[str]:
        """Return the top-level names that `import` finds in the wheel."""
        entries = {path.partition("/")[0] for path in self.installed if not path.startswith(self.dist_info)}
        return {entry.partition(".")[0] for entry in entries}

    @cached_property
    def folders(self) -> set[str]:
        """Return the folders that directly hold an installed file, relative to site-packages."""
        return {path.rpartition("/")[0] for path in self.installed}

    @cached_property
    def path_stems(self) -> set[str]:
        """Return the name of each installed file and of each folder above one, without its suffixes."""
        names = set("/".join(self.installed).split("/"))
        return {name.partition(".")[0] for name in names}

    @cached_property
    def has_pth_file(self) -> bool:
        """Return whether the wheel installs a .pth file, with which it can extend sys.path."""
        return any(path.endswith(".pth") for path in self.installed)

    @cached_property
    def readable_requirements(self) -> list[Requirement]:
        """Return `requires`, parsed, without the lines that are malformed. Old releases of dependencies have some."""
        requirements = []
        for line in self.requires:
            with contextlib.suppress(InvalidRequirement, RecursionError):
                requirements.append(Requirement(line))
        return requirements

    @cached_property
    def requirements(self) -> list[Requirement]:
        """Return `requires`, parsed."""
        try:
            return [Requirement(line) for line in self.requires]
        except (InvalidRequirement, RecursionError) as error:
            raise InputError(f"{self.filename} declares a requirement that cannot be read: {error}") from None


def read(filename: str, members: dict[str, zipfile.ZipInfo], read_member: Callable[[str], bytes]) -> WheelListing:
    """Return the listing of a wheel with these members. `read_member` is called for METADATA alone."""
    import email.parser  # only now, as it is slow to import and most listings come from the cache

    metadata_members = [member for member in members if _METADATA_MEMBER.fullmatch(member)]
    if len(metadata_members) != 1:
        count = len(metadata_members) or "no"
        raise InputError(f"{filename} is not a wheel: it has {count} .dist-info/METADATA files")
    (metadata_member,) = metadata_members
    parse_name(filename)  # called only to raise if the file name is not a wheel's
    metadata = read_member(metadata_member).decode("utf-8-sig", "replace")
    headers = email.parser.HeaderParser().parsestr(metadata)
    return WheelListing(
        filename=filename,
        dist_info=metadata_member.partition("/")[0],
        requires=tuple(" ".join(line.split()) for line in headers.get_all("Requires-Dist", [])),
        extras=tuple(canonicalize_name(extra.strip()) for extra in headers.get_all("Provides-Extra", [])),
        requires_python=headers.get("Requires-Python", "").strip(),
        files={member: f"{info.CRC:x}:{info.file_size}" for member, info in members.items()},
    )


def installed_path(member: str) -> str:
    """Return where a member is installed, relative to site-packages in a Linux environment."""
    top_folder, _, path_in_folder = member.partition("/")
    if not top_folder.endswith(".data"):
        return member
    scheme, _, path_in_scheme = path_in_folder.partition("/")
    return _SCHEME_FOLDERS.get(scheme, _HEADERS_FOLDER) + path_in_scheme
