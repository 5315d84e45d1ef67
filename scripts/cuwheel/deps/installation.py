"""What a real Python environment has installed."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.storage.cache import digest
from cuwheel.wheel import installed
from cuwheel.wheel.listing import Listing
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target


@dataclass(frozen=True)
class Installation:
    """Each distribution is a release whose location is its .dist-info folder."""

    store: WheelStore
    python: str  # its version
    paths: tuple[str, ...]

    @cached_property
    def target(self) -> Target:
        return Target.chosen(python=self.python)

    @cached_property
    def releases(self) -> dict[str, Release]:
        """Of two with one name, the first on sys.path."""
        found: dict[str, Release] = {}
        for folder in dict.fromkeys(os.path.realpath(path) for path in self.paths if path):
            for dist_info in sorted(Path(folder).glob("*.dist-info")):
                with contextlib.suppress(InputError, OSError):
                    filename = installed.filename_of(dist_info)
                    if (name := parse_name(filename).name) not in found and (dist_info / "METADATA").is_file():
                        found[name] = Release(filename, str(dist_info), digest(filename, list(_identity(dist_info))))
        return found

    def home(self, name: str) -> Path:
        return Path(self.releases[name].location).parent

    def listing(self, name: str) -> Listing:
        return self.store.listing(self.releases[name]) or self.store.facts(self.releases[name]).listing

    def named(self, name: str) -> str | None:
        """The distribution of this name, or else the one that has this module and a binary."""
        if canonicalize_name(name) in self.releases:
            return canonicalize_name(name)
        holders = [one for one in self.releases if name in self.listing(one).top_level]
        return max(holders, key=lambda one: bool(self.listing(one).libraries), default=None)

    def requirements(self, name: str, extras: Iterable[str] = ()) -> list[tuple[str, Requirement]]:
        """What it requires, directly or not, each with who requires it."""
        found: list[tuple[str, Requirement]] = []
        queue = [(name, frozenset(extras))]
        for parent, chosen in queue:
            with contextlib.suppress(InputError):  # another package's broken metadata is not this one's fault
                for requirement in self.target.active(self.listing(parent).requirements, chosen):
                    found.append((parent, requirement))
                    child = (canonicalize_name(requirement.name), frozenset(requirement.extras))
                    queue += [child] if child[0] in self.releases and child not in queue else []
        return found

    def unmet(self, name: str, extras: Iterable[str] = ()) -> list[tuple[str, Requirement]]:
        def is_met(requirement: Requirement) -> bool:
            release = self.releases.get(canonicalize_name(requirement.name))
            return release is not None and requirement.specifier.contains(release.version, prereleases=True)

        return [(parent, one) for parent, one in self.requirements(name, extras) if not is_met(one)]

    @cached_property
    def owners(self) -> dict[str, str]:
        """The distribution of each library, by its real path."""
        return {
            os.path.realpath(self.home(name) / member): name
            for name, release in self.releases.items()
            for member in installed.recorded(Path(release.location))
            if _is_library(member)
        }


def _is_library(member: str) -> bool:
    return ".so" in member or member.lower().endswith((".dll", ".pyd"))


def _identity(dist_info: Path) -> Iterator[object]:
    """It changes when code does, and is the same for two installs that uv linked from its cache."""
    for member in (f"{dist_info.name}/METADATA", *installed.recorded(dist_info)):
        if member.endswith((".py", "/METADATA")) or _is_library(member):
            with contextlib.suppress(OSError):
                status = os.stat(os.path.join(dist_info.parent, member))
                yield member, status.st_size, status.st_mtime_ns
