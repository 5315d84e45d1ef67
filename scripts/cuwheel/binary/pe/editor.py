"""Edit the imports of a PE file. The library LIEF writes the new file, and the library pefile verifies it.

A `Binary` is what was read from the file, and a `Change` is the edits to make, such as DLLs to add or `remove`.
`lief_worker` runs LIEF in another process.
"""

from pathlib import Path
from typing import BinaryIO

from cuwheel.binary import difference, lief_worker
from cuwheel.binary.change import Change
from cuwheel.binary.difference import FileDifference
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.binary.pe.layout import PeLayout
from cuwheel.binary.source import ByteSource, DamagedBinaryError
from cuwheel.storage.files import rename


def edit(path: Path, before: Binary, change: Change) -> tuple[FileDifference, list[str]]:
    """Edit the file that `before` describes. Return which bytes changed, and the problems that verifying found."""
    from cuwheel.binary.pe import verify  # pefile is slow to import, and is installed only along with LIEF

    anomalies = verify.find_header_anomalies(path)
    if anomalies:
        raise DamagedBinaryError(anomalies[0])
    exact_change = change.matching_case_of(before)
    edited_path = path.with_name(f"{path.name}.edited")
    lief_worker.write_edited(BinaryFormat.PE, path, edited_path, exact_change)
    with path.open("rb") as original, edited_path.open("rb") as edited:
        # The sections move towards the end of the file if the headers need more room.
        shift = _offset_of_first_section(edited) - _offset_of_first_section(original)
        problems = verify.find_problems(original, edited, exact_change.remove, expected=change.apply_to(before))
        changed_bytes = difference.compare_files(original, edited, shift=max(shift, 0))
    rename(edited_path, path)
    return changed_bytes, problems


def _offset_of_first_section(stream: BinaryIO) -> int:
    sections = PeLayout(ByteSource(stream)).sections
    return min((section.offset for section in sections if section.size), default=0)
