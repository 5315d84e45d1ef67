"""Work out the manylinux tag that a wheel's binaries really need, from the symbol versions that they require."""

from collections.abc import Iterable, Iterator

from cuwheel.binary.facts import Binary
from cuwheel.catalog import platforms
from cuwheel.catalog.versions import version_tuple


def system_versions(binary: Binary) -> Iterator[tuple[tuple[int, ...], str]]:
    """Yield (glibc, symbol version) for each symbol version that a binary needs from the system.

    The glibc is that of the oldest manylinux which has the version. An example is `((2, 34), "GLIBC_2.34")`.
    """
    for need in binary.version_needs:
        if need.weak or not platforms.is_system(need.library):  # a weak one does not stop the load if it is absent
            continue
        glibc = platforms.glibc_for(need.version)
        if glibc:
            yield glibc, need.version


def newest_system_versions(binaries: Iterable[Binary]) -> tuple[str, ...]:
    """Return the newest symbol version that the binaries need of glibc, and of libstdc++: `GLIBC_2.28`."""
    versions = {version for binary in binaries for _, version in system_versions(binary)}
    newest = []
    for prefix in ("GLIBC_2", "GLIBCXX_"):
        of_family = [version for version in versions if version.startswith(prefix)]
        if of_family:
            newest.append(max(of_family, key=lambda version: version_tuple(version.partition("_")[2])))
    return tuple(newest)


def true_tag(binaries: Iterable[Binary], machine: str) -> str:
    """Return the oldest manylinux tag whose systems have every symbol version that the binaries need."""
    needed_glibcs = [platforms.oldest_glibc()]
    for binary in binaries:
        needed_glibcs += [glibc for glibc, _ in system_versions(binary)]
    major, minor = max(needed_glibcs)
    return f"manylinux_{major}_{minor}_{machine}"
