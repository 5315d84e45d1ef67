"""Keep a wheel's largest binary on the disk while the wheel is read, so that editing it needs no second inflation.

Which binaries need an edit is known only once all are read. The largest is kept, since the whole command waits for it.
A member is a file in the wheel. Its "boundaries" are where its compressed stream can be cut: see splice.py.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel.wheel import splice
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.deflate_blocks import Boundary


@dataclass
class KeptBinary:
    """A scratch file for one member of one wheel."""

    path: Path
    member: str = ""  # empty until the file holds a whole member that matches its checksum
    boundaries: list[Boundary] = field(default_factory=list)

    def keep_chunks(self, archive: WheelArchive, member: str) -> Iterator[bytes]:
        """Yield a member's content piece by piece, and keep it."""
        yield from splice.extract_chunks(archive, member, self.path, self.boundaries)
        self.member = member
