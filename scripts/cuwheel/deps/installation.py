"""Read what a real Python environment has installed, from its .dist-info folders and without running it."""

import contextlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.storage.cache import make_cache_key
from cuwheel.wheel import installed
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target


@dataclass(frozen=True)
class Installation:
    """The packages of one environment, by their normalised names.

    Each is a `Release` whose location is its .dist-info folder, so the store can read it as it would a wheel.
    """

    store: WheelStore  # reads and caches each package's listing: its file names and requirements
    python: str  # its version, such as 3.12.4, or 3.13.1t if it is free-threaded
    paths: tuple[str, ...]  # its sys.path

    @cached_property
    def target(self) -> Target:
        """Return this machine's platform, with the environment's Python."""
        return Target.from_options(python=self.python)

    @cached_property
    def releases(self) -> dict[str, Release]:
        """Return the installed packages. If a package is installed twice, the first on sys.path counts."""
        releases: dict[str, Release] = {}
        for folder in dict.fromkeys(os.path.realpath(path) for path in self.paths if path):
            for dist_info in sorted(Path(folder).glob("*.dist-info")):
                with contextlib.suppress(InputError, OSError):  # a broken .dist-info is left out
                    filename = installed.filename_of(dist_info)
                    name = parse_name(filename).name
                    if name not in releases and (dist_info / "METADATA").is_file():
                        key = make_cache_key(filename, _fingerprint(dist_info, self._recorded_files(dist_info)))
                        releases[name] = Release(filename, str(dist_info), key)
        return releases

    @cached_property
    def owners(self) -> dict[str, str]:
        """Return the package that each installed library belongs to, by the library's real path."""
        owners = {}
        for name, release in self.releases.items():
            for member in filter(_is_library, self._recorded_files(Path(release.location))):
                owners[os.path.realpath(self.site_folder(name) / member)] = name
        return owners

    def site_folder(self, name: str) -> Path:
        """Return the folder that a package is installed in, such as site-packages."""
        return Path(self.releases[name].location).parent

    def listing(self, name: str) -> WheelListing:
        """Return a package's file names and requirements."""
        return self.store.listing_or_download(self.releases[name])

    def find_package(self, name: str) -> str | None:
        """Return the package of this name, or else a package with a top-level module of this name, or None."""
        if canonicalize_name(name) in self.releases:
            return canonicalize_name(name)
        # A listing's `top_level` are the package's top-level modules, and its `libraries` are its native libraries.
        with_module = [package for package in self.releases if name in self.listing(package).top_level]
        with_binaries = [package for package in with_module if self.listing(package).libraries]
        return next(iter(with_binaries or with_module), None)

    def requirements(self, name: str, extras: Iterable[str] = ()) -> list[tuple[str, Requirement]]:
        """Return all that a package requires, directly or not, each with the name of the package that requires it."""
        requirements: list[tuple[str, Requirement]] = []
        to_visit = [(name, frozenset(extras))]
        for parent, parent_extras in to_visit:
            with contextlib.suppress(InputError):  # skip a dependency whose metadata is broken
                for requirement in self.target.active_requirements(self.listing(parent).requirements, parent_extras):
                    requirements.append((parent, requirement))
                    child = canonicalize_name(requirement.name)
                    child_extras = frozenset(requirement.extras)
                    if child in self.releases and (child, child_extras) not in to_visit:
                        to_visit.append((child, child_extras))
        return requirements

    def unmet(self, name: str, extras: Iterable[str] = ()) -> list[tuple[str, Requirement]]:
        """Return the results of `requirements` that are not installed, or are installed in the wrong version."""
        return [(parent, needed) for parent, needed in self.requirements(name, extras) if not self._satisfies(needed)]

    @cached_property
    def _recorded_files(self) -> Callable[[Path], list[str]]:
        """Return a function that lists the files of a .dist-info folder's RECORD, and reads each RECORD once."""
        return cache(installed.recorded_files)

    def _satisfies(self, requirement: Requirement) -> bool:
        release = self.releases.get(canonicalize_name(requirement.name))
        return release is not None and requirement.specifier.contains(release.version, prereleases=True)


def _is_library(member: str) -> bool:
    return ".so" in member or member.lower().endswith((".dll", ".pyd"))


def _fingerprint(dist_info: Path, members: list[str]) -> list[tuple[str, int, int]]:
    """Return the size and modification time of a package's metadata, Python files and libraries.

    Two installs that uv hard-linked from its cache have the same fingerprint, and so share one cache entry.
    """
    entries = []
    site_packages = str(dist_info.parent)
    for member in (f"{dist_info.name}/METADATA", *members):
        if member.endswith((".py", "/METADATA")) or _is_library(member):
            with contextlib.suppress(OSError):
                stat = os.stat(os.path.join(site_packages, member))
                entries.append((member, stat.st_size, stat.st_mtime_ns))
    return entries
