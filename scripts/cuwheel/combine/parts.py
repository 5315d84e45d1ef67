"""Describe a part: one of the wheels that are joined. A member is a file in it, named by its path there.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

import fnmatch
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.name import WheelName, parse_name


@dataclass(frozen=True, eq=False)
class InputWheel:
    """A wheel on the disk, and what was read from it."""

    archive: WheelArchive
    facts: WheelFacts  # its `listing` of files and requirements, and a record of each binary

    def __str__(self) -> str:
        return str(self.archive.path)

    @cached_property
    def name(self) -> WheelName:
        """Return the parts of its file name."""
        return parse_name(self.archive.path.name)

    def read_dist_info(self, file_name: str) -> bytes:
        """Return the content of a file in its .dist-info folder, such as METADATA."""
        return self.archive.read(f"{self.facts.listing.dist_info}/{file_name}")

    def has_dist_info(self, file_name: str) -> bool:
        """Return whether its .dist-info folder has a file."""
        return f"{self.facts.listing.dist_info}/{file_name}" in self.archive.members


def matches_any(member: str, patterns: Iterable[str]) -> bool:
    """Return whether one of a user's patterns matches a member's path or its file name."""
    spellings = (member, member.rpartition("/")[2])
    return any(fnmatch.fnmatchcase(spelling, pattern) for pattern in patterns for spelling in spellings)
