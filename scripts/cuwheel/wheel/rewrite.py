"""Write a changed copy of a wheel: atomically, reproducibly, and with a true RECORD."""

import base64
import contextlib
import copy
import csv
import hashlib
import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel.binary.change import Change
from cuwheel.binary.edit import edit
from cuwheel.errors import InputError
from cuwheel.storage.cache import Cache
from cuwheel.storage.files import atomic_write
from cuwheel.util.threads import CORES, in_parallel
from cuwheel.wheel import splice
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.splice import Packed
from cuwheel.wheel.zipwriter import ZipWriter

_STRONG = re.compile(r"sha(256|384|512)=")
_UNIX, _REGULAR = 3, 0o100000


@dataclass
class Rewrite:
    filename: str
    binaries: dict[str, Change] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # new or replaced
    removed: set[str] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)  # top folders; the fields above use the old names

    def new_name(self, member: str) -> str:
        folder, slash, rest = member.partition("/")
        return self.renamed.get(folder, folder) + slash + rest


def destination_for(source: Path, folder: Path, filename: str) -> Path:
    destination = folder / filename
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output folder {folder} is a file")
    if destination.exists() and destination.samefile(source):
        raise InputError(f"{source} would be overwritten; give another folder with -o")
    return destination


def copy_file(source: Path, destination: Path) -> None:
    with source.open("rb") as old, atomic_write(destination) as new:
        shutil.copyfileobj(old, new, 1 << 20)


def write(archive: Archive, facts: WheelFacts, rewrite: Rewrite, folder: Path, cache: Cache) -> Path:
    destination = destination_for(archive.path, folder, rewrite.filename)
    if not (rewrite.binaries or rewrite.files or rewrite.removed):
        copy_file(archive.path, destination)
        return destination
    with cache.scratch() as scratch:
        packed = {member: Packed.of(content) for member, content in rewrite.files.items()}
        packed |= _edit_all(archive, facts, rewrite.binaries, scratch)
        dist_info = facts.listing.dist_info
        record = f"{dist_info}/RECORD"
        stale = {record, f"{record}.jws", f"{record}.p7s", *rewrite.removed}
        members = [member for member in dict.fromkeys((*archive.members, *sorted(packed))) if member not in stale]
        members.sort(key=lambda member: member.startswith(f"{dist_info}/"))
        packed[record] = Packed.of(_record(archive, record, members, packed, rewrite))
        with atomic_write(destination) as stream:
            writer = ZipWriter(stream)
            for member in (*members, record):
                if member in packed:
                    writer.add(
                        rewrite.new_name(member),
                        _info(archive, member, dist_info, packed[member]),
                        _bytes(archive, member, packed[member]),
                    )
                else:
                    writer.add(rewrite.new_name(member), archive.members[member], archive.stored(member))
            writer.close()
    return destination


def _edit_all(archive: Archive, facts: WheelFacts, changes: dict[str, Change], scratch: Path) -> dict[str, Packed]:
    def one(number: int) -> Packed:
        member, path = members[number], scratch / str(number)
        boundaries = splice.extract(archive, member, path)
        difference = edit(path, facts.binaries[member], changes[member], member)
        packed = splice.pack(archive, member, path, boundaries, difference)
        path.unlink()
        return packed

    members = sorted(changes, key=lambda member: -archive.members[member].file_size)
    return dict(zip(members, in_parallel(one, range(len(members)), CORES), strict=True))


def _info(archive: Archive, member: str, dist_info: str, packed: Packed) -> zipfile.ZipInfo:
    """An edited member keeps its date and mode. A new one takes METADATA's date."""
    info = copy.copy(archive.members.get(member) or archive.members[f"{dist_info}/METADATA"])
    if member not in archive.members:
        info.create_system, info.external_attr = _UNIX, (_REGULAR | (0o755 if ".so" in member else 0o644)) << 16
    info.compress_type, info.CRC = zipfile.ZIP_DEFLATED, packed.crc
    info.file_size, info.compress_size = packed.size, packed.stored_size
    return info


def _bytes(archive: Archive, member: str, packed: Packed) -> Iterator[bytes]:
    for piece in packed.pieces:
        if isinstance(piece, bytes):
            yield piece
        elif isinstance(piece, Path):
            with piece.open("rb") as stream:
                yield from iter(lambda: stream.read(1 << 20), b"")
        else:
            yield from archive.stored(member, piece.start, piece.stop)


def _record(archive: Archive, record: str, members: list[str], packed: dict[str, Packed], rewrite: Rewrite) -> bytes:
    """An untouched member keeps its line if that has a strong hash and the right size. Any other is hashed."""
    text = archive.read(record).decode("utf-8", "replace") if record in archive.members else ""
    old: dict[str, list[str]] = {}
    with contextlib.suppress(csv.Error):  # the specification forbids md5 and sha1
        old = {row[0]: row for row in csv.reader(text.splitlines()) if len(row) == 3 and _STRONG.match(row[1])}
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for member in members:
        size = packed[member].size if member in packed else archive.members[member].file_size
        name = rewrite.new_name(member)
        if member not in packed and member in old and old[member][2] == str(size):
            writer.writerow([name, *old[member][1:]])
            continue
        digest = packed[member].sha256 if member in packed else _sha256(archive, member)
        writer.writerow([name, "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("="), size])
    writer.writerow([rewrite.new_name(record), "", ""])
    return output.getvalue().encode()


def _sha256(archive: Archive, member: str) -> bytes:
    digest = hashlib.sha256()
    for chunk in archive.chunks(member):
        digest.update(chunk)
    return digest.digest()
