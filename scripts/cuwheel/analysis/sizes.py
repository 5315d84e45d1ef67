"""Work out where a wheel's bytes go: to which binary, and to the device code for which GPU architecture.

`WheelFacts` is what was read from the wheel. A binary's `device_bytes` has the size of its device code by architecture.
A `BinarySize` takes its path in the wheel, its compressed size (`bytes`), its installed size, and those sizes.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from cuwheel.results import BinarySize, WheelSize
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts


def measure(archive: WheelArchive, facts: WheelFacts) -> WheelSize:
    """Return the sizes of a wheel and of its binaries. Each list has the largest first."""
    binaries = []
    for member, binary in facts.binaries.items():
        info = archive.members[member]
        binaries.append(BinarySize(member, info.compress_size, info.file_size, _add_up([binary.device_bytes])))
    return WheelSize(
        bytes=archive.path.stat().st_size,
        installed_bytes=sum(info.file_size for info in archive.members.values()),
        binaries=tuple(sorted(binaries, key=lambda binary: -binary.bytes)),
        architectures=_add_up(binary.architectures for binary in binaries),
    )


def _add_up(sizes_by_architecture: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for sizes in sizes_by_architecture:
        total.update(sizes)
    return dict(total.most_common())
