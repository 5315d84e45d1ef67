"""Turn a WHEEL argument into wheels: a file, a folder, a glob or a requirement."""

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


@dataclass(frozen=True)
class LocatedWheel:
    """A wheel that the user named."""

    release: Release
    path: Path
    extras: tuple[str, ...] = ()
    siblings: tuple[Release, ...] = ()  # the same version for other platforms, if it came from an index

    @classmethod
    def at(cls, path: Path) -> "LocatedWheel":
        if not path.is_file():
            raise InputError(f"{path} is not a wheel: it is not a file")
        parse_name(path.name)
        return cls(Release.at(str(path)), path)


def locate(
    arguments: Iterable[str], store: WheelStore, platform: str = "", python_version: str = ""
) -> list[LocatedWheel]:
    """`platform` and `python_version` choose among the wheels of a requirement."""
    found = [wheel for argument in arguments for wheel in _one(argument, store, platform, python_version)]
    return list({wheel.release.key: wheel for wheel in found}.values())


def _one(argument: str, store: WheelStore, platform: str, python_version: str) -> list[LocatedWheel]:
    path = Path(os.path.expanduser(argument))
    if argument and path.is_dir():
        wheels = sorted(path.glob("*.whl"))
        if not wheels:
            raise InputError(f"the folder {argument} holds no .whl file")
        return [LocatedWheel.at(wheel) for wheel in wheels]
    if argument and path.exists():
        return [LocatedWheel.at(path)]
    if matches := sorted(glob.glob(str(path), recursive=True) if argument else []):
        wheels = [Path(match) for match in matches if match.endswith(".whl")]
        return [LocatedWheel.at(wheel) for wheel in wheels or [Path(matches[0])]]
    try:
        requirement = Requirement(argument)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or argument.lower().endswith((".whl", ".zip", ".gz", ".so", ".txt")):
        raise InputError(f"'{argument}' matches no file, and is not a requirement such as torch==2.5.1")
    return [_from_index(requirement, store, Target.chosen(platform, python_version))]


def _from_index(requirement: Requirement, store: WheelStore, target: Target) -> LocatedWheel:
    resolver, name = Resolver(store, target), canonicalize_name(requirement.name)
    releases = resolver.releases(name, requirement.specifier)
    if not releases:
        raise InputError(
            f"{requirement} is no file, and no wheel of that name and version exists for"
            f" {target.system} {target.machine} and Python {target.python}"
        )
    extras = tuple(sorted(map(canonicalize_name, requirement.extras)))
    return LocatedWheel(releases[-1], store.file(releases[-1]), extras, tuple(resolver.siblings(releases[-1])))
