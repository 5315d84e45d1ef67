"""The entry function of `cuwheel combine`, which joins the builds of one release into one wheel for each kind of user.

A part is one of the wheels that are joined, and a `Group` holds the parts of one combined wheel. A member is a file in
a wheel. The `WheelStore` downloads wheels, and caches their "facts": what was read from their metadata and binaries.

The setting `first_wins` has patterns for the files that may differ between the parts, of which the first part's copy is
taken. With `py3_none`, the combined wheel is tagged for every Python.

A wheel's `listing` has its name, version, requirements and file names.
"""

import copy
import hashlib
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.combine.dist_info import DistInfo, merge_dist_info
from cuwheel.combine.grouping import Group, group_parts
from cuwheel.combine.members import MemberSelection, describe_unused_patterns, select_members
from cuwheel.combine.parts import InputWheel
from cuwheel.combine.python_abi import require_no_python_abi
from cuwheel.config import Settings
from cuwheel.deps.locate import as_string_list, locate_wheels
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.results import CombinedPart, Result, WheelResult
from cuwheel.storage.destinations import PlannedCopy, refuse_overwriting
from cuwheel.storage.files import atomic_write, sha256_of
from cuwheel.util.text import count_with_noun
from cuwheel.wheel import record
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.record import RecordRow
from cuwheel.wheel.zipwriter import ZipWriter


@dataclass(frozen=True)
class _CombinedWheel:
    """All that goes into a wheel which is not yet written."""

    group: Group
    dist_info: DistInfo  # the files that are written anew, apart from RECORD
    selection: MemberSelection  # the members that are copied


def combine(
    wheels: Iterable[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    store: WheelStore | None = None,
) -> Result:
    """Join `wheels` into one for each platform, Python and torch, in a folder. If any is refused, none is written."""
    result = result or Result()
    folder = Path(folder)
    with result.step("combine") as step:
        store = store or WheelStore(settings.package_source_options)
        located = locate_wheels(as_string_list(wheels), store, settings.platform, settings.python_version)
        parts = [InputWheel(WheelArchive(wheel.path), store.facts(wheel.release)) for wheel in located]
        if settings.py3_none:
            for part in parts:
                require_no_python_abi(part)
        groups = group_parts(parts, py3_none=settings.py3_none)
        refuse_overwriting(
            [PlannedCopy(part.archive.path, group.filename) for group in groups for part in parts], folder
        )

        result.warn(describe_unused_patterns(groups, settings.first_wins))  # this may explain a refusal below
        combined_wheels = []
        for group in groups:
            dist_info = merge_dist_info(group, first_wins=settings.first_wins)
            selection = select_members(group, merged_files=dist_info.files, first_wins=settings.first_wins)
            combined_wheels.append(_CombinedWheel(group, dist_info, selection))
        result.wheels = [_describe(combined, _write(combined, folder), store) for combined in combined_wheels]
        step.reason = f"{count_with_noun(len(groups), 'wheel')} from {len(parts)}"
    return result


def _write(combined: _CombinedWheel, folder: Path) -> Path:
    """Write a wheel, and return its path.

    Members are copied as they are compressed, and the few new files are stored uncompressed. So the bytes do not depend
    on a compressor, and every machine writes the same ones.
    """
    group = combined.group
    dist_info = f"{group.stem}.dist-info"
    old_rows = {part: record.read_rows(part.archive, f"{part.facts.listing.dist_info}/RECORD") for part in group.parts}
    path = folder / group.filename
    with atomic_write(path) as stream:
        writer = ZipWriter(stream)
        rows = []
        for new_member in sorted(combined.selection.origins, key=lambda name: (name.startswith(f"{dist_info}/"), name)):
            part, member = combined.selection.origins[new_member]
            writer.add(new_member, part.archive.members[member], part.archive.compressed_chunks(member))
            rows.append(record.row_of_untouched_member(part.archive, member, old_rows[part])._replace(path=new_member))
        for name, content in combined.dist_info.files.items():
            writer.add(f"{dist_info}/{name}", _stored_entry(content, group.parts[0]), [content])
            rows.append(RecordRow.from_digest(f"{dist_info}/{name}", hashlib.sha256(content).digest(), len(content)))
        new_record = record.format_rows(rows, f"{dist_info}/RECORD")
        writer.add(f"{dist_info}/RECORD", _stored_entry(new_record, group.parts[0]), [new_record])
        writer.close()
    return path


def _stored_entry(content: bytes, part: InputWheel) -> zipfile.ZipInfo:
    """Return the zip entry of an uncompressed file, with the date and mode of a part's METADATA."""
    info = copy.copy(part.archive.members[f"{part.facts.listing.dist_info}/METADATA"])
    info.compress_type = zipfile.ZIP_STORED
    info.CRC = zlib.crc32(content)
    info.file_size = len(content)
    info.compress_size = len(content)
    return info


def _describe(combined: _CombinedWheel, path: Path, store: WheelStore) -> WheelResult:
    """Read a written wheel back, which verifies each member's checksum, and return the report on it."""
    return WheelResult(
        str(path),
        summary.describe_binaries(store.facts(Release.at(str(path)))),
        edits=[*combined.dist_info.edits, *combined.selection.edits],
        combined_from=[CombinedPart(str(part), sha256_of(part.archive.path)) for part in combined.group.parts],
    )
