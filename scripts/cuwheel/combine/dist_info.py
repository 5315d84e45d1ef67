"""Merge the files in which the parts of a combined wheel describe themselves.

A part is one of the wheels that are joined. The combined wheel requires all that any part requires, so that each works
as it did. A `Group` holds the parts, and the combined wheel's version and tags. An `Edit` is one line of the report.

The setting `first_wins` has patterns for the files that may differ between the parts, of which the first part's copy is
taken. A part's `facts.listing` has its file names and requirements.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

import email.parser
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from email.message import Message
from typing import AnyStr

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.catalog.versions import version_tuple
from cuwheel.combine.grouping import Group
from cuwheel.combine.parts import InputWheel, matches_any
from cuwheel.errors import InputError
from cuwheel.results import Edit
from cuwheel.util import serialize
from cuwheel.wheel import metadata
from cuwheel.wheel.wrap_record import WRAP_RECORD, WrapRecord

_TOP_LEVEL = "top_level.txt"
# The fields of METADATA that are lists, of which the combined wheel gets every entry.
_LIST_FIELDS = (
    "Provides-Extra",
    "Classifier",
    "Dynamic",
    "License-File",
    "Platform",
    "Supported-Platform",
    "Requires-External",
    "Import-Name",
    "Import-Namespace",
)
_MERGED_FIELDS = ("Metadata-Version", "Name", "Version", "Requires-Dist", "Requires-Python", *_LIST_FIELDS)


@dataclass
class DistInfo:
    """The new files of a .dist-info folder."""

    files: dict[str, bytes] = field(default_factory=dict)  # by file name
    edits: list[Edit] = field(default_factory=list)


def merge_dist_info(group: Group, *, first_wins: Sequence[str]) -> DistInfo:
    """Return the merged files, or raise InputError if the parts contradict each other."""
    parts = group.parts
    merged = DistInfo()
    metadata_path = f"{group.stem}.dist-info/METADATA"
    if not matches_any(metadata_path, first_wins):
        _require_same_description(parts)
    requirements = _merge_requirements(parts)
    merged.files["METADATA"] = _merge_metadata(group, requirements)
    for requirement in requirements:
        if not _is_under_extra(requirement) and not all(
            requirement in part.facts.listing.requirements for part in parts
        ):
            merged.edits.append(Edit(metadata_path, f"require {requirement} of every user", "not every build did"))
    merged.files["WHEEL"] = _merge_wheel_file(group)

    with_top_level = [part for part in parts if part.has_dist_info(_TOP_LEVEL)]
    if with_top_level:
        names = _each_once(name for part in with_top_level for name in part.read_dist_info(_TOP_LEVEL).split())
        merged.files[_TOP_LEVEL] = b"\n".join([*names, b""])
    if any(part.has_dist_info(WRAP_RECORD) for part in parts):
        merged.files[WRAP_RECORD] = _merge_wrap_records(parts)
    return merged


def _merge_metadata(group: Group, requirements: list[Requirement]) -> bytes:
    """Return the first part's METADATA, in which only the fields that must change have changed."""
    headers = [_read_headers(part, "METADATA") for part in group.parts]
    values_by_field = {
        name: _each_once(value for own in headers for value in _values(own, name)) for name in _LIST_FIELDS
    }
    format_versions = [value for own in headers for value in _values(own, "Metadata-Version")]
    values_by_field["Metadata-Version"] = sorted(format_versions, key=version_tuple)[-1:]
    values_by_field["Version"] = [str(group.version)]
    values_by_field["Requires-Python"] = _merge_python_ranges(group.parts)
    if requirements != group.parts[0].facts.listing.requirements:
        values_by_field["Requires-Dist"] = list(map(str, requirements))

    text = group.parts[0].read_dist_info("METADATA")
    for name, values in values_by_field.items():
        if values != _values(headers[0], name):
            text = metadata.with_field(text, name, values)
    return text


def _require_same_description(parts: Sequence[InputWheel]) -> None:
    """Refuse parts whose METADATA differs in a field that cannot be merged, such as the licence."""
    first = _read_headers(parts[0], "METADATA")
    for part in parts[1:]:
        other = _read_headers(part, "METADATA")
        names = {name.title() for name in (*first.keys(), *other.keys())}.difference(_MERGED_FIELDS)
        differing = sorted(name for name in names if _values(first, name) != _values(other, name))
        if str(first.get_payload()).split() != str(other.get_payload()).split():
            differing.append("the description")
        if differing:
            raise InputError(
                f"the METADATA of {parts[0]} and {part} differs in {', '.join(differing)};"
                " give --first-wins METADATA to take the first one's"
            )


def _merge_requirements(parts: Sequence[InputWheel]) -> list[Requirement]:
    """Return all the parts' requirements. Those on one package and with one marker become one, which meets them all."""
    merged: dict[tuple[str, str], Requirement] = {}
    first_askers: dict[tuple[str, str], InputWheel] = {}
    for part in parts:
        for requirement in part.facts.listing.requirements:
            key = (canonicalize_name(requirement.name), str(requirement.marker or ""))
            earlier = merged.get(key, requirement)
            both = Requirement(str(earlier))
            both.extras = both.extras | requirement.extras
            both.specifier = earlier.specifier & requirement.specifier
            first_asker = first_askers.setdefault(key, part)
            if first_asker is not part and (earlier.url != requirement.url or both.specifier.is_unsatisfiable()):
                raise InputError(
                    f"{first_asker} requires {earlier} and {part} requires {requirement}, and no version meets both;"
                    " move them into extras, as `cuwheel wrap` does for NVIDIA's packages"
                )
            merged[key] = both
    return list(merged.values())


def _merge_python_ranges(parts: Sequence[InputWheel]) -> list[str]:
    """Return the values of Requires-Python: none, or one range that every part allows."""
    ranges = _each_once(filter(None, (part.facts.listing.requires_python for part in parts)))
    if len(ranges) <= 1:
        return ranges
    try:
        allowed_by_all = SpecifierSet(",".join(ranges))
    except InvalidSpecifier as error:
        raise InputError(f"a wheel's Requires-Python cannot be read: {error}") from None
    if allowed_by_all.is_unsatisfiable():
        raise InputError(f"the wheels require Python {' and '.join(ranges)}, and no version meets all")
    return [str(allowed_by_all)]


def _merge_wheel_file(group: Group) -> bytes:
    text = metadata.with_tags_of(group.parts[0].read_dist_info("WHEEL"), group.filename)
    is_pure = all(_values(_read_headers(part, "WHEEL"), "Root-Is-Purelib") == ["true"] for part in group.parts)
    text = metadata.with_field(text, "Root-Is-Purelib", [json.dumps(is_pure)])
    return metadata.with_field(text, "Build", list(filter(None, [group.build_tag])))


def _merge_wrap_records(parts: Sequence[InputWheel]) -> bytes:
    """Return the file that lists the CUDA libraries which `cuwheel wrap` has made any of the parts open at run time."""
    entries = []
    for part in parts:
        entries += [entry for entry in part.facts.wrapped if entry not in entries]
    return json.dumps(serialize.dump(WrapRecord(libraries=tuple(entries))), indent=1).encode()


def _is_under_extra(requirement: Requirement) -> bool:
    return "extra" in str(requirement.marker or "")


def _read_headers(part: InputWheel, file_name: str) -> Message:
    return email.parser.HeaderParser().parsestr(part.read_dist_info(file_name).decode("utf-8-sig", "replace"))


def _values(headers: Message, name: str) -> list[str]:
    """Return each value of a field, on one line."""
    return [" ".join(value.split()) for value in headers.get_all(name, [])]


def _each_once(values: Iterable[AnyStr]) -> list[AnyStr]:
    return list(dict.fromkeys(values))
