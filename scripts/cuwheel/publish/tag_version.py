"""Refuse wheels whose version is not the one that the release's tag names, as those left from an earlier build are.

A tag names a version if it is one, such as `v2.0` or `2.0rc1`. In a repository of several packages it may start with a
package's name, as `demo-v2.0` and `python/demo@2.0` do, and then says nothing of the others.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cuwheel.errors import InputError
from cuwheel.util.text import list_first_few
from cuwheel.wheel.name import parse_name

_START_OF_A_VERSION = re.compile(r"v\d|\d+\.\d", re.IGNORECASE)  # a bare number is more likely a date or a build's
_SEPARATOR = re.compile(r"[-_/@]")


def refuse_other_versions(wheels: Iterable[Path], tag: str) -> None:
    """Raise if the tag names another version than some wheel has. Labels and post-release numbers are not compared."""
    strays = []
    for wheel in wheels:
        name = parse_name(wheel.name)
        tagged = _find_version(tag, project=name.name)
        if tagged and _without_post_and_label(tagged) != _without_post_and_label(name.version):
            strays.append(wheel.name)
    if strays:
        raise InputError(
            f"the tag {tag} names another version than that of {list_first_few(strays)}, so nothing was uploaded;"
            " give only this version's wheels, or --any-version if they belong in this release"
        )


def _find_version(tag: str, *, project: str) -> Version | None:
    """Return the version that a tag names for a project, or None if it names none."""
    text = tag
    for separator in _SEPARATOR.finditer(tag):
        prefix = tag[: separator.start()].rpartition("/")[2]
        if canonicalize_name(prefix) == project:
            text = tag[separator.end() :]
    if not _START_OF_A_VERSION.match(text):
        return None
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _without_post_and_label(version: Version) -> tuple[object, ...]:
    return Version(version.base_version), version.pre, version.dev
