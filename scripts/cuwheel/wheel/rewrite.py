"""Write a changed copy of a wheel atomically and reproducibly, with a correct RECORD.

A member is a file in the wheel, named by its path there. Unchanged members are copied without being decompressed.
`WheelFacts` is what was read from the wheel earlier. A `Change` is the set of edits to one binary. A `DeflatedContent`
is a member's new bytes, already compressed, with their hash and sizes.

A wheel's `listing` has its name, version, requirements and file names.
"""

import copy
import shutil
import stat
import zipfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cuwheel.binary.change import Change
from cuwheel.binary.edit import edit_binary
from cuwheel.storage.cache import Cache
from cuwheel.storage.destinations import PlannedCopy, refuse_overwriting
from cuwheel.storage.files import atomic_write
from cuwheel.util.threads import WORKER_THREAD_COUNT, in_parallel, run_both
from cuwheel.wheel import record, splice
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.kept_binary import KeptBinary
from cuwheel.wheel.record import RecordRow
from cuwheel.wheel.splice import DeflatedContent
from cuwheel.wheel.zipwriter import ZipWriter

_COPY_CHUNK_SIZE = 1 << 20
_MADE_ON_UNIX = 3  # as a member's `create_system`. Then the upper half of `external_attr` is its mode.
_MODE_SHIFT = 16


@dataclass
class Rewrite:
    """The changes to make to a wheel. Members go by their old paths here, even if their folder is renamed."""

    filename: str  # of the new wheel
    binaries: dict[str, Change] = field(default_factory=dict)  # member -> the edit to make to it
    files: dict[str, bytes] = field(default_factory=dict)  # a new or replaced member -> its content
    removed: set[str] = field(default_factory=set)  # the members to leave out
    renamed: dict[str, str] = field(default_factory=dict)  # a top-level folder -> its new name
    copies: dict[str, str] = field(default_factory=dict)  # a member -> the member whose content and mode it gets
    made_executable: set[str] = field(default_factory=set)  # the members that get the permission to run
    contents: dict[str, DeflatedContent] = field(default_factory=dict)  # a member -> its new content, compressed

    def new_name(self, member: str) -> str:
        """Return a member's path in the new wheel."""
        folder, slash, rest = member.partition("/")
        return self.renamed.get(folder, folder) + slash + rest


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file's content atomically, so that `destination` is never half written."""
    with source.open("rb") as source_stream, atomic_write(destination) as destination_stream:
        shutil.copyfileobj(source_stream, destination_stream, _COPY_CHUNK_SIZE)


def write(
    archive: WheelArchive,
    facts: WheelFacts,
    rewrite: Rewrite,
    folder: Path,
    cache: Cache,
    kept: KeptBinary | None = None,
) -> Path:
    """Write the changed wheel into `folder`, and return its path. Binaries are edited in the cache's scratch space.

    If no member is edited, added, removed or renamed, the wheel is copied as it is. `kept` may hold a binary that
    was extracted when the facts were read.
    """
    # The new wheel must not take the place of the old.
    refuse_overwriting([PlannedCopy(archive.path, rewrite.filename)], folder)
    destination = folder / rewrite.filename
    if not (
        rewrite.binaries
        or rewrite.files
        or rewrite.removed
        or rewrite.renamed
        or rewrite.copies
        or rewrite.made_executable
        or rewrite.contents
    ):
        copy_file(archive.path, destination)
        return destination
    archive = _with_changed_entries(archive, rewrite)
    dist_info = facts.listing.dist_info
    record_member = f"{dist_info}/RECORD"
    with cache.scratch() as scratch:
        new_contents = {member: DeflatedContent.of(content) for member, content in rewrite.files.items()}
        new_contents |= rewrite.contents
        new_contents |= _edit_binaries(archive, facts, rewrite.binaries, scratch, kept)
        members = _order_members([*archive.members, *sorted(new_contents)], rewrite.removed, dist_info)

        def add_members(writer: ZipWriter, names: list[str]) -> None:
            with archive.held_open() as held:
                for member in names:
                    if member in new_contents:
                        info = _make_zip_info(held, member, new_contents[member], dist_info)
                        chunks = new_contents[member].compressed_chunks(held, member)
                    else:
                        info = held.members[member]
                        chunks = held.compressed_chunks(member)
                    writer.add(rewrite.new_name(member), info, chunks)

        with atomic_write(destination) as stream:
            writer = ZipWriter(stream)
            # RECORD comes last, so the edited binaries are hashed for it while the members are written.
            _, new_record = run_both(
                partial(add_members, writer, members),
                partial(_make_record, archive, record_member, members, new_contents, rewrite),
            )
            new_contents[record_member] = DeflatedContent.of(new_record)
            add_members(writer, [record_member])
            writer.close()
    return destination


def _with_changed_entries(archive: WheelArchive, rewrite: Rewrite) -> WheelArchive:
    """Return a view of the wheel in which the new modes are set, and each copy's entry leads to its source's bytes."""
    view = copy.copy(archive)
    view.members = dict(archive.members)
    for member in rewrite.made_executable:
        info = copy.copy(archive.members[member])
        info.create_system = _MADE_ON_UNIX
        info.external_attr = (stat.S_IFREG | 0o755) << _MODE_SHIFT
        view.members[member] = info
    for member, source in rewrite.copies.items():
        view.members[member] = view.members[source]
    return view


def _edit_binaries(
    archive: WheelArchive, facts: WheelFacts, changes: dict[str, Change], scratch: Path, kept: KeptBinary | None
) -> dict[str, DeflatedContent]:
    """Extract, edit and compress each binary, several at a time and the largest first."""
    members = sorted(changes, key=lambda member: -archive.members[member].file_size)
    scratch_paths = {member: scratch / str(number) for number, member in enumerate(members)}

    def edit_member(member: str) -> DeflatedContent:
        # Only the parts that the edit changes are compressed again. `boundaries` are where the old compressed stream
        # can be cut.
        if kept and kept.member == member:
            path = kept.path
            boundaries = kept.boundaries
        else:
            path = scratch_paths[member]
            boundaries = splice.extract(archive, member, path)
        difference = edit_binary(path, facts.binaries[member], changes[member], member)
        content = splice.recompress(archive, member, path, boundaries, difference)
        if member != members[0]:  # the largest stays on the disk, to be hashed while the wheel is written
            content.sha256()
            path.unlink()
        return content

    return dict(zip(members, in_parallel(edit_member, members, WORKER_THREAD_COUNT), strict=True))


def _order_members(members: list[str], removed: set[str], dist_info: str) -> list[str]:
    """Return the members to write, each once and with .dist-info last. RECORD and its signatures are left out."""
    left_out = {f"{dist_info}/RECORD", f"{dist_info}/RECORD.jws", f"{dist_info}/RECORD.p7s", *removed}
    kept = [member for member in dict.fromkeys(members) if member not in left_out]
    return sorted(kept, key=lambda member: member.startswith(f"{dist_info}/"))


def _make_record(
    archive: WheelArchive,
    record_member: str,
    members: list[str],
    new_contents: dict[str, DeflatedContent],
    rewrite: Rewrite,
) -> bytes:
    old_rows = record.read_rows(archive, record_member)
    rows = []
    for member in members:
        if member in new_contents:
            row = RecordRow.from_digest(member, new_contents[member].sha256(), new_contents[member].size)
        else:
            row = record.row_of_untouched_member(archive, member, old_rows)
        rows.append(RecordRow(rewrite.new_name(member), row.hash, row.size))
    return record.format_rows(rows, rewrite.new_name(record_member))


def _make_zip_info(archive: WheelArchive, member: str, content: DeflatedContent, dist_info: str) -> zipfile.ZipInfo:
    """Return a member's zip entry. An edited member keeps its date and mode, and a new one takes METADATA's date."""
    if member in archive.members:
        info = copy.copy(archive.members[member])
    else:
        info = copy.copy(archive.members[f"{dist_info}/METADATA"])
        permissions = 0o755 if ".so" in member else 0o644
        info.create_system = _MADE_ON_UNIX
        info.external_attr = (stat.S_IFREG | permissions) << _MODE_SHIFT
    info.compress_type = zipfile.ZIP_DEFLATED
    info.CRC = content.crc
    info.file_size = content.size
    info.compress_size = content.compressed_size
    return info
