"""A model of the binaries in a Python environment, at the paths where installing its wheels would put them.

Nothing is installed: the paths are made up, under /environment, and have forward slashes for Windows too.

A "member" is a file's path inside its wheel, and `WheelFacts` is all that was read from a wheel.

A wheel's `listing` has its name, version, requirements and file names. A component is one part of the CUDA toolkit,
such as cublas.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from cuwheel.binary import pe
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import installed_path

PREFIX = "/environment"
SITE_PACKAGES = f"{PREFIX}/lib/python/site-packages"
GLOBAL_CUDA_FOLDER = "/global-cuda/lib"  # stands for a toolkit on LD_LIBRARY_PATH, or on Windows' PATH
SYSTEM32_FOLDER = "/Windows/System32"
_PYTHON_TAG = re.compile(r"\.(cpython-|cp\d)[\w-]+(?=\.(so|pyd)$)")  # as in _core.cpython-312-x86_64-linux-gnu.so


@dataclass(frozen=True, eq=False)
class File:
    """A binary at a path."""

    path: str
    package: str  # the distribution that installed it; empty for a file outside any wheel
    member: str  # its path inside the wheel
    binary: Binary

    @cached_property
    def name(self) -> str:
        """Return the last part of its path."""
        return self.path.rpartition("/")[2]

    @cached_property
    def folder(self) -> str:
        """Return the path of the folder that it is in."""
        return self.path.rpartition("/")[0]

    @cached_property
    def is_extension_module(self) -> bool:
        """Return whether Python can import it."""
        module = self.name.partition(".")[0]
        return self.binary.defines(f"PyInit_{module}") or self.binary.defines(f"PyModExport_{module}")


def install_location(member: str, site_packages: str = SITE_PACKAGES) -> str:
    """Return the absolute path at which a wheel's member is installed."""
    return posixpath.normpath(f"{site_packages}/{installed_path(member)}")


def windows_path(member: str) -> str:
    """Return where a member is installed on Windows, relative to site-packages.

    Windows has `Lib/site-packages` where Linux has `lib/python/site-packages`, so a path outside it has one `..` less.
    """
    path = installed_path(member)
    if ".data/scripts/" in member and path.startswith("../"):
        return path.replace("../../../bin/", "../../Scripts/", 1)
    return path.removeprefix("../")


def _with_parents(folders: Iterable[str]) -> set[str]:
    """Return these folders, and all the folders above them."""
    found: set[str] = set()
    for path in folders:
        folder = path
        while folder and folder not in found:
            found.add(folder)
            folder = folder.rpartition("/")[0]
    return found


class SitePackagesModel:
    """The binaries of a set of installed wheels.

    The first wheel is the one being checked, called the root, and its binaries are the site's "own". With `split`,
    each wheel has a site-packages to itself, as under Bazel or Nix. `loose` files belong to no wheel.
    """

    is_on_disk = False  # True for a real machine's site, which may have files that the model does not know

    def __init__(self, wheels: Iterable[WheelFacts], split: bool = False, loose: Iterable[File] = ()) -> None:
        self.wheels = {wheel.listing.name: wheel for wheel in wheels}
        self.split = split
        self.files = {file.path: file for file in loose}
        self._resolved_folders: dict[str, str | None] = {}
        self._matches: dict[re.Pattern[str], list[File]] = {}
        for package, wheel in reversed(self.wheels.items()):  # so that the earlier wheel wins a path that two have
            for member, binary in wheel.binaries.items():
                path = self.path(package, member)
                self.files[path] = File(path, package, member, binary)

    @property
    def root(self) -> WheelFacts:
        """Return the wheel being checked."""
        return next(iter(self.wheels.values()))

    @cached_property
    def own(self) -> list[File]:
        """Return the binaries of the wheel being checked."""
        return [file for file in self.files.values() if self.is_own(file)]

    @cached_property
    def installed(self) -> list[File]:
        """Return the binaries of all wheels, those of the wheel being checked first."""
        of_dependencies = [file for file in self.files.values() if file.package and not self.is_own(file)]
        return [*self.own, *of_dependencies]

    def is_own(self, file: File) -> bool:
        """Return whether a file comes from the wheel being checked."""
        return file.package == self.root.listing.name

    def path(self, package: str, member: str) -> str:
        """Return the path at which a member of one of the wheels is installed."""
        if self.split:
            return install_location(member, f"/{package}{SITE_PACKAGES}")
        return install_location(member)

    def files_matching(self, regex: re.Pattern[str]) -> list[File]:
        """Return the installed files whose names match."""
        if regex not in self._matches:
            self._matches[regex] = [file for file in self.installed if regex.match(file.name)]
        return self._matches[regex]

    def files_named(self, name: str) -> list[File]:
        """Return the installed files of this name. For a DLL, letter case is ignored."""
        if name.lower().endswith(pe.SUFFIXES):
            name = name.lower()
        return self._installed_by_name.get(name, [])

    def builds_for_other_pythons(self, extension: File) -> list[File]:
        """Return the files beside an extension module whose names differ from its name only in the Python's tag."""
        if not self.is_own(extension):
            return []
        builds = self._own_by_untagged_path.get(_PYTHON_TAG.sub("", extension.path), [])
        return [build for build in builds if build is not extension]

    def dll_in(self, folder: str, name: str) -> File | None:
        """Return the file of this name in a folder, ignoring letter case."""
        return self._files_by_lowercase_path.get(f"{folder}/{name}".lower())

    def may_have(self, name: str) -> bool:
        """Return False if no folder has a file of this name, which saves searching for it."""
        return name in self._file_names

    def file_at(self, path: str) -> File | None:
        """Return the file that a path leads to. A relative path depends on the user, so it leads to none."""
        if not path.startswith("/"):
            return None
        folder, _, name = path.rpartition("/")
        if folder not in self._resolved_folders:
            self._resolved_folders[folder] = self._resolve_folder(folder)
        resolved_folder = self._resolved_folders[folder]
        if resolved_folder is None:
            return None
        return self.files.get(f"{resolved_folder}/{name}")

    def system_paths(self, name: str) -> list[str]:
        """Return the paths in ld.so's cache and default folders for a name. Only a real machine's site has any."""
        return []

    def _resolve_folder(self, path: str) -> str | None:
        """Follow `.` and `..` as the kernel does, for which `a/missing/../b` leads nowhere."""
        current = ""
        for component in path.split("/"):
            if component == "..":
                if current and not self._has_folder(current):
                    return None
                current = current.rpartition("/")[0]
            elif component not in ("", "."):
                current += f"/{component}"
        return current

    def _has_folder(self, path: str) -> bool:
        """Return whether a folder exists. Most that are asked for hold binaries, which are few and quick to look at."""
        return path in self._folders_with_binaries or path in self._existing_folders

    @cached_property
    def _folders_with_binaries(self) -> set[str]:
        return _with_parents({file.folder for file in self.files.values()})

    @cached_property
    def _existing_folders(self) -> set[str]:
        """Return every folder that holds a wheel's file of any kind, and all the folders above those."""
        with_files: set[str] = set()
        for package, wheel in self.wheels.items():
            with_files.update(self._folders_of(package, wheel))
        return _with_parents(with_files)

    def _folders_of(self, package: str, wheel: WheelFacts) -> Iterator[str]:
        site_packages = self.path(package, "")
        for folder in wheel.listing.folders:
            path = f"{site_packages}/{folder}"
            if folder[:1] in ("", "."):  # only these need normalising, which is slow for thousands of folders
                path = posixpath.normpath(path)
            yield path

    @cached_property
    def _own_by_untagged_path(self) -> dict[str, list[File]]:
        by_path: dict[str, list[File]] = {}
        for file in self.own:
            by_path.setdefault(_PYTHON_TAG.sub("", file.path), []).append(file)
        return by_path

    @cached_property
    def _file_names(self) -> set[str]:
        return {file.name for file in self.files.values()}

    @cached_property
    def _files_by_lowercase_path(self) -> dict[str, File]:
        return {path.lower(): file for path, file in self.files.items()}

    @cached_property
    def _installed_by_name(self) -> dict[str, list[File]]:
        by_name: dict[str, list[File]] = {}
        for file in self.installed:
            name = file.name.lower() if file.binary.format == BinaryFormat.PE else file.name
            by_name.setdefault(name, []).append(file)
        return by_name
