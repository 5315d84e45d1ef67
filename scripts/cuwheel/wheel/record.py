"""Make the RECORD of a rewritten wheel: the CSV file that lists each of its files with a hash and a size."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from cuwheel.wheel.archive import WheelArchive

_STRONG_HASH = re.compile(r"sha(256|384|512)=")  # the specification forbids md5 and sha1


class RecordRow(NamedTuple):
    """One line of RECORD."""

    path: str
    hash: str  # such as `sha256=...`
    size: str

    @classmethod
    def from_digest(cls, path: str, sha256: bytes, size: int) -> "RecordRow":
        """Make the row of a file whose SHA-256 is known."""
        encoded = base64.urlsafe_b64encode(sha256).decode().rstrip("=")
        return cls(path, f"sha256={encoded}", str(size))


def read_rows(archive: WheelArchive, record_member: str) -> dict[str, RecordRow]:
    """Return the rows of a wheel's RECORD that have a strong hash, by path. Return {} if it is absent or broken."""
    if record_member not in archive.members:
        return {}
    lines = archive.read(record_member).decode("utf-8", "replace").splitlines()
    try:
        rows = [RecordRow(*fields) for fields in csv.reader(lines) if len(fields) == len(RecordRow._fields)]
    except csv.Error:
        return {}
    return {row.path: row for row in rows if _STRONG_HASH.match(row.hash)}


def row_of_untouched_member(archive: WheelArchive, member: str, old_rows: dict[str, RecordRow]) -> RecordRow:
    """Return a member's old row if that states the right size, which saves inflating it. Otherwise hash the member."""
    size = archive.members[member].file_size
    old_row = old_rows.get(member)
    if old_row is not None and old_row.size == str(size):
        return old_row
    digest = hashlib.sha256()
    for chunk in archive.chunks(member):
        digest.update(chunk)
    return RecordRow.from_digest(member, digest.digest(), size)


def format_rows(rows: Iterable[RecordRow], record_path: str) -> bytes:
    """Return the content of RECORD: these rows, and then a row for RECORD itself, with no hash and no size."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerows(rows)
    writer.writerow([record_path, "", ""])
    return output.getvalue().encode()
