"""Decide which wheels are joined, and what the result is called.

The parts, the wheels that were given, must be of one release. They are joined if one user could install them all: they
are for one system and CPU, one Python and one torch. A label is a local version, such as the `cu128` of 1.0+cu128.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports. Its
`listing` has its name, version, requirements and file names.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from packaging import tags
from packaging.version import Version

from cuwheel.catalog import platforms
from cuwheel.catalog.versions import version_tuple
from cuwheel.combine.parts import InputWheel
from cuwheel.errors import InputError
from cuwheel.wheel import labels

_ANY_PLATFORM = "any"
_PYTHON_MINORS = range(6, 40)
_VERSION_IN_PLATFORM = re.compile(r"^(manylinux|musllinux|macosx)(1|2010|2014|_\d+_\d+)")


class _Users(NamedTuple):
    """Who can install a wheel, whatever their glibc and their GPU."""

    platform: str  # such as linux_x86_64, or `any`
    pythons: frozenset[str]
    torch: str  # as its label names it; empty if it names none

    def include(self, other: "_Users") -> bool:
        """Return whether all the other users are among these."""
        has_platform = self.platform in (other.platform, _ANY_PLATFORM)
        return has_platform and self.pythons >= other.pythons and self.torch in (other.torch, "")


@dataclass(frozen=True)
class Group:
    """The parts of one combined wheel, in the order in which they were given, and that wheel's name."""

    parts: tuple[InputWheel, ...]
    version: Version
    build_tag: str
    tag: str  # such as py3-none-win_amd64

    @property
    def stem(self) -> str:
        """Return how its .dist-info and .data folders are named, as in `demo-1.0`."""
        return f"{self.parts[0].name.name.replace('-', '_')}-{self.version}"

    @property
    def filename(self) -> str:
        """Return the combined wheel's file name."""
        return "-".join(filter(None, (self.stem, self.build_tag, self.tag))) + ".whl"


def group_parts(parts: Sequence[InputWheel], *, py3_none: bool) -> list[Group]:
    """Return a group for each kind of user. A part that serves several kinds, such as an abi3 wheel, is in each.

    With `py3_none`, the parts' Python tags are ignored and replaced.
    """
    _require_one_release(parts)
    users_by_part = {part: _find_users(part, py3_none=py3_none) for part in parts}
    narrowest: dict[_Users, InputWheel] = {}
    for part, users in users_by_part.items():
        if not any(users != other and users.include(other) for other in users_by_part.values()):
            narrowest.setdefault(users, part)

    groups = []
    for users, narrowest_part in narrowest.items():
        members = tuple(part for part in parts if users_by_part[part].include(users))
        python_and_abi = "py3-none" if py3_none else f"{narrowest_part.name.python}-{narrowest_part.name.abi}"
        build_tags = {_build_tag(part) for part in members}
        build_tag = build_tags.pop() if len(build_tags) == 1 else ""
        tag = f"{python_and_abi}-{_strictest_platform(members)}"
        groups.append(Group(members, _without_device_label(narrowest_part.name.version), build_tag, tag))
    return groups


def _require_one_release(parts: Sequence[InputWheel]) -> None:
    def release_of(part: InputWheel) -> tuple[str, Version, str]:
        version = _without_device_label(part.name.version)
        _, rest_of_label = labels.split_off_torch(version.local or "")
        return part.name.name, Version(version.public), rest_of_label

    for part in parts:
        if part.name.variant:
            raise InputError(
                f"{part} is the variant {part.name.variant}; combine the wheels before they become variants"
            )
        if release_of(part) != release_of(parts[0]):
            raise InputError(
                f"{parts[0]} and {part} are not builds of one release: the name and the version must be the same,"
                " apart from labels such as +cpu, +cu128, +rocm6.4 or +torch2.9"
            )


def _without_device_label(version: Version) -> Version:
    """Return a version whose label no longer says `cpu`, `cu128` or the like."""
    label = labels.label_without_cuda_part(version.local or "")
    return Version(f"{version.public}+{label}" if label else version.public)


def _find_users(part: InputWheel, *, py3_none: bool) -> _Users:
    torch, _ = labels.split_off_torch(_without_device_label(part.name.version).local or "")
    # manylinux_2_28_x86_64 becomes linux_x86_64, and musllinux_1_2_x86_64 becomes musllinux_x86_64.
    platform = _VERSION_IN_PLATFORM.sub(r"\1", part.facts.listing.platforms[0]).removeprefix("many")
    own_tags = {(tag.interpreter, tag.abi) for tag in part.name.tags}
    if py3_none:
        own_tags = {("py3", "none")}
    pythons = {python for python, accepted in _tags_by_python().items() if accepted & own_tags}
    # Another interpreter, such as PyPy, goes by its tag.
    return _Users(platform, frozenset(pythons or map(str, own_tags)), torch)


@functools.cache
def _tags_by_python() -> dict[str, set[tuple[str, str]]]:
    """Return the Python and ABI tags that each CPython installs, free-threaded or not."""
    accepted = {}
    for minor in _PYTHON_MINORS:
        for abi in (f"cp3{minor}", f"cp3{minor}t"):
            own = tags.cpython_tags((3, minor), [abi], [_ANY_PLATFORM])
            generic = tags.compatible_tags((3, minor), f"cp3{minor}", [_ANY_PLATFORM])
            accepted[abi] = {(tag.interpreter, tag.abi) for tag in (*own, *generic)}
    return accepted


def _build_tag(part: InputWheel) -> str:
    _name, _version, *build_tag = part.name.stem.split("-")
    return "".join(build_tag)


def _strictest_platform(parts: Sequence[InputWheel]) -> str:
    """Return the platform tag that promises least: that for the newest glibc or macOS, or else plain `linux`."""

    def strictness(platform: str) -> tuple[int, ...]:
        if platform == _ANY_PLATFORM:
            return (0,)
        if platform.startswith("linux_"):
            return (2,)
        version = _VERSION_IN_PLATFORM.match(platform)
        floor = platforms.promised_glibc(platform) or version_tuple(
            version[2].strip("_").replace("_", ".") if version else ""
        )
        return (1, *floor)

    # A wheel with several tags promises what the loosest of them does.
    return max(parts, key=lambda part: min(map(strictness, part.facts.listing.platforms))).name.platform
