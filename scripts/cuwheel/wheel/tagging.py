"""The platform tag that a wheel's binaries really need."""

from collections.abc import Iterable, Iterator

from cuwheel.binary.facts import Binary
from cuwheel.catalog import platforms


def system_versions(binary: Binary) -> Iterator[tuple[tuple[int, ...], str]]:
    """Each symbol version that the binary needs of the system, with the oldest manylinux level that has it."""
    for need in binary.version_needs:
        if platforms.is_system(need.library) and not need.weak and (level := platforms.glibc_for(need.version)):
            yield level, need.version


def true_tag(binaries: Iterable[Binary], machine: str) -> str:
    levels = [level for binary in binaries for level, _ in system_versions(binary)]
    major, minor = max([platforms.oldest_glibc(), *levels])
    return f"manylinux_{major}_{minor}_{machine}"
