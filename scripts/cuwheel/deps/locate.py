"""Turn a command's WHEEL operands into wheels. Each is a file, a folder, a glob, or a requirement to download.

A `Release` describes one wheel file, local or remote. The `WheelStore` downloads and caches wheels.
"""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target

_FILE_SUFFIXES = (".whl", ".zip", ".gz", ".so", ".txt")  # such a name is a missing file, though it parses as a package


@dataclass(frozen=True)
class LocatedWheel:
    """A wheel that the user named, and its place on the disk."""

    release: Release
    path: Path
    extras: tuple[str, ...] = ()  # the extras in the operand, as in `demo[gpu]`
    siblings: tuple[Release, ...] = ()  # the same version for other platforms, if it came from an index

    @classmethod
    def at(cls, path: Path) -> "LocatedWheel":
        """Return the wheel at a path. It must be a file with a wheel's name."""
        if not path.is_file():
            raise InputError(f"{path} is not a wheel: it is not a file")
        parse_name(path.name)  # this raises if it is not a wheel's name
        return cls(Release.at(str(path)), path)


def as_string_list(wheels: Iterable[str | Path] | str | Path) -> list[str]:
    """Return what a program passed as `wheels` as a list of strings. A single string is not read letter by letter."""
    if isinstance(wheels, str | Path):
        return [str(wheels)]
    return [str(wheel) for wheel in wheels]


def locate_wheels(
    arguments: Iterable[str], store: WheelStore, platform: str = "", python_version: str = ""
) -> list[LocatedWheel]:
    """Return the wheels, each once. `platform` and `python_version` choose among the wheels of a requirement."""
    wheels = choose_wheels(arguments, store, platform, python_version)
    download_wheels(wheels, store)
    return wheels


def choose_wheels(
    arguments: Iterable[str], store: WheelStore, platform: str, python_version: str
) -> list[LocatedWheel]:
    """Return what `locate_wheels` would. A remote wheel is at its path only after `download_wheels`."""
    wheels = []
    for argument in arguments:
        if paths := matching_paths(argument):
            wheels += [LocatedWheel.at(path) for path in paths]
        else:
            requirement = _parse_requirement(argument)
            wheels.append(_choose_newest(requirement, store, Target.from_options(platform, python_version)))
    return list({wheel.release.key: wheel for wheel in wheels}.values())


def download_wheels(wheels: Iterable[LocatedWheel], store: WheelStore) -> None:
    """Put each wheel at its path, unless it is there already."""
    for wheel in wheels:
        store.file(wheel.release)


def matching_paths(argument: str) -> list[Path]:
    """Return the wheels that an argument names as a folder, a file or a glob. Return [] if it is none of these."""
    if not argument:
        return []
    path = Path(os.path.expanduser(argument))
    if path.is_dir():
        wheels = sorted(path.glob("*.whl"))
        if not wheels:
            raise InputError(f"the folder {argument} holds no .whl file")
        return wheels
    if path.exists():
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True))
    wheel_matches = [match for match in matches if match.endswith(".whl")]
    return [Path(match) for match in wheel_matches or matches[:1]]  # a non-wheel makes the caller raise


def _parse_requirement(argument: str) -> Requirement:
    error = InputError(f"'{argument}' matches no file, and is not a requirement such as torch==2.5.1")
    try:
        requirement = Requirement(argument)
    except InvalidRequirement:
        raise error from None
    if requirement.url or argument.lower().endswith(_FILE_SUFFIXES):
        raise error
    return requirement


def _choose_newest(requirement: Requirement, store: WheelStore, target: Target) -> LocatedWheel:
    resolver = Resolver(store, target)
    releases = resolver.releases(canonicalize_name(requirement.name), requirement.specifier)
    if not releases:
        platform = f"{target.system} {target.machine} and Python {target.python_name}"
        if store.uv.offline:
            raise InputError(
                f"{requirement} is no file, and neither --find-links nor the cache has such a wheel for {platform};"
                " no index was asked, because of --no-index or UV_OFFLINE"
            )
        raise InputError(f"{requirement} is no file, and no wheel of that name and version exists for {platform}")
    newest = releases[-1]
    extras = tuple(sorted(map(canonicalize_name, requirement.extras)))
    return LocatedWheel(newest, store.path_of(newest), extras, tuple(resolver.siblings(newest)))
