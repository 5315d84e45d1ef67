"""Choose the files of a combined wheel, and refuse those that clash.

A part is one of the wheels that are joined, and a member is a file in it. Two members clash if they are installed at
one path and differ. A `Group` holds the parts of one combined wheel, and its `stem` names the .dist-info folder.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cuwheel.combine.grouping import Group
from cuwheel.combine.parts import InputWheel, matches_any
from cuwheel.errors import InputError
from cuwheel.results import Edit
from cuwheel.wheel.listing import installed_path

_RECORD_FILES = ("RECORD", "RECORD.jws", "RECORD.p7s")
# What a repair tool writes about its own run. Each part's copy is kept, under a number.
_REPAIR_LOG = re.compile(r"[^/]+\.dist-info/(sboms/.*|DELVEWHEEL)")
_MOST_CLASHES_SHOWN = 20


class Origin(NamedTuple):
    """A member of a part."""

    part: InputWheel
    member: str

    def has_content_of(self, other: "Origin") -> bool:
        """Return whether two members have the same bytes. Their sizes and CRCs can only show that they have not."""
        # `listing.files` has each member's CRC and size.
        if self.part.facts.listing.files[self.member] != other.part.facts.listing.files[other.member]:
            return False
        return self._sha256() == other._sha256()

    def _sha256(self) -> bytes:
        digest = hashlib.sha256()
        for chunk in self.part.archive.chunks(self.member):
            digest.update(chunk)
        return digest.digest()


@dataclass
class MemberSelection:
    """The members that are copied into a combined wheel."""

    origins: dict[str, Origin] = field(default_factory=dict)  # by path in the combined wheel
    edits: list[Edit] = field(default_factory=list)  # what the user should know of the choice


def select_members(group: Group, *, merged_files: Collection[str], first_wins: Sequence[str]) -> MemberSelection:
    """Return every file of the parts once, or raise InputError with the names of those that clash.

    `merged_files` are the files of .dist-info that are written anew. Where a pattern of `first_wins` matches, the first
    part's copy is taken, whatever the others hold.
    """
    left_out = {f"{group.stem}.dist-info/{name}" for name in (*merged_files, *_RECORD_FILES)}
    ignores_case = not group.tag.rpartition("-")[2].startswith(("linux", "manylinux", "musllinux"))
    selection = MemberSelection()
    paths_by_place: dict[str, str] = {}  # where a file is installed -> its path in the combined wheel
    clashes = []
    for number, part in enumerate(group.parts, start=1):
        for member in part.archive.members:
            path = _path_in_combined(member, part, group.stem)
            if path in left_out:
                continue
            origin = Origin(part, member)
            place = installed_path(path).casefold() if ignores_case else installed_path(path)
            earlier_path = paths_by_place.setdefault(place, path)
            earlier = selection.origins.setdefault(earlier_path, origin)
            if earlier.part is part:
                selection.origins[path] = origin  # what one wheel holds twice is for `cuwheel check` to judge
            elif origin.has_content_of(earlier):
                continue
            elif _REPAIR_LOG.fullmatch(path):
                folder, _, name = path.rpartition("/")
                selection.origins[f"{folder}/{number}-{name}"] = origin
            elif matches_any(path, first_wins):
                selection.edits.append(Edit(path, f"take that of {earlier.part}, and not that of {part}", "first-wins"))
            else:
                clashes.append(f"{path} differs between {earlier.part} and {part}")

    for place, path in paths_by_place.items():
        if file_path := _find_file_above(place, paths_by_place):
            file_part = selection.origins[file_path].part
            clashes.append(f"{file_path} is a file in {file_part}, and a folder in {selection.origins[path].part}")
    if clashes:
        raise InputError(_describe_clashes(list(dict.fromkeys(clashes))))
    return selection


def describe_unused_patterns(groups: Sequence[Group], first_wins: Sequence[str]) -> list[str]:
    """Return a sentence for each pattern of `first_wins` that matches no file of any part."""
    paths = {
        _path_in_combined(member, part, group.stem)
        for group in groups
        for part in group.parts
        for member in part.archive.members
    }
    sentences = []
    for pattern in first_wins:
        if any(matches_any(path, [pattern]) for path in paths):
            continue
        hint = "a pattern stands for a file's name, or for its whole path in the wheel"
        if "," in pattern:
            hint = "a comma does not part patterns, so give the flag once for each"
        sentences.append(f"--first-wins {pattern!r} matches no file; {hint}")
    return sentences


def _path_in_combined(member: str, part: InputWheel, stem: str) -> str:
    """Return a member's new path. The folders .dist-info and .data are named after the version, which may change."""
    folder, slash, rest = member.partition("/")
    if folder == part.facts.listing.dist_info:
        return f"{stem}.dist-info/{rest}"
    if slash and folder.endswith(".data"):
        return f"{stem}.data/{rest}"
    return member


def _find_file_above(place: str, paths_by_place: dict[str, str]) -> str:
    """Return the path of the file that is installed where `place` needs a folder, or an empty string."""
    while place := place.rpartition("/")[0]:
        if place in paths_by_place:
            return paths_by_place[place]
    return ""


def _describe_clashes(clashes: list[str]) -> str:
    lines = clashes[:_MOST_CLASHES_SHOWN]
    if len(clashes) > len(lines):
        lines.append(f"and {len(clashes) - len(lines)} more")
    return "\n  ".join(
        [
            "these files clash, so nothing was written; give each build's library a name of its own,"
            " or name a file in --first-wins if any copy of it will do:",
            *lines,
        ]
    )
