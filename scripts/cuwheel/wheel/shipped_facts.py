"""Read and write the facts that come with cuwheel, for NVIDIA's and torch's published wheels.

A wheel's "facts" are all that cuwheel reads from it: its files, its requirements, and what its binaries link and
export. They take kilobytes, where learning them takes a download of up to a gigabyte. `scripts/facts.py` writes them.

Each minor version of a package has one file, NAME-MAJOR.MINOR.jsonl.xz. Its first line is a list of the SHA-256 of each
wheel, and each further line has the facts of one, in that order. Those wheels are much alike, so they compress well
together.

A wheel's `listing` has its name, version, requirements and file names.
"""

import itertools
import json
import lzma
from dataclasses import dataclass, replace
from pathlib import Path

from cuwheel.catalog.tables import DATA_FOLDER
from cuwheel.storage.files import atomic_write
from cuwheel.util import serialize
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.name import parse_name

_BEST_COMPRESSION = 9


@dataclass(frozen=True)
class ShippedFacts:
    """A folder of such files."""

    folder: Path = DATA_FOLDER / "wheels"

    def has(self, filename: str, sha256: str) -> bool:
        """Return whether the facts of the wheel with this name and hash are here."""
        return sha256 in self._list_hashes(filename)

    def read(self, filename: str, sha256: str) -> WheelFacts | None:
        """Return the facts of the wheel with this name and hash, or None if they are not here."""
        hashes = self._list_hashes(filename)
        if sha256 not in hashes:
            return None
        with lzma.open(self._path(filename)) as lines:
            line = next(itertools.islice(lines, 1 + hashes.index(sha256), None))
        facts = serialize.load(WheelFacts, json.loads(line))
        if facts.listing.filename != filename:  # an index has given the same bytes another name
            return None
        return facts

    def read_any(self, name: str, minor: str) -> WheelFacts | None:
        """Return the facts of one of a package's wheels in a minor version such as `2.9`, or None if none are here."""
        filename = f"{name}-{minor}-py3-none-any.whl"
        if not self._list_hashes(filename):
            return None
        with lzma.open(self._path(filename)) as lines:
            return serialize.load(WheelFacts, json.loads(lines.readlines()[-1]))

    def add(self, facts: WheelFacts, sha256: str) -> None:
        """Add a wheel's facts to the file of its minor version, or replace them."""
        path = self._path(facts.listing.filename)
        lines_by_hash = {}
        if path.exists():
            hashes, *lines = lzma.decompress(path.read_bytes()).splitlines()
            lines_by_hash = dict(zip(json.loads(hashes), lines, strict=True))
        record = serialize.dump(with_sorted_exports(facts))
        lines_by_hash[sha256] = json.dumps(record, separators=(",", ":")).encode()
        lines = [json.dumps(list(lines_by_hash)).encode(), *lines_by_hash.values()]
        with atomic_write(path) as stream:
            stream.write(lzma.compress(b"\n".join(lines), preset=_BEST_COMPRESSION))

    def _list_hashes(self, filename: str) -> list[str]:
        path = self._path(filename)
        if not path.exists():
            return []
        with lzma.open(path) as lines:
            return list(json.loads(lines.readline()))

    def _path(self, filename: str) -> Path:
        wheel_name = parse_name(filename)
        version = wheel_name.version
        return self.folder / f"{wheel_name.name}-{version.major}.{version.minor}.jsonl.xz"


def with_sorted_exports(facts: WheelFacts) -> WheelFacts:
    """Sort the names that each binary exports. Their order means nothing, and sorted they compress a third better."""
    binaries = {}
    for member, binary in facts.binaries.items():
        # Exports come in groups, and each stores its `names` as one `text`, a name on each line.
        exports = [replace(group, text="\n".join(sorted(group.names))) for group in binary.exports]
        binaries[member] = replace(binary, exports=tuple(exports))
    return replace(facts, binaries=binaries)
