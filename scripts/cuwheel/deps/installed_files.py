"""Find the packages whose files, just installed from uv's cache, are not those of their wheels.

Each file is compared with the hash in RECORD, the list of files that a wheel carries. A wheel from a page that gives no
hashes may have been replaced, so its files are also compared with the checksums in the zip that the server has now.

Hashing gigabytes takes seconds, so a package is passed over while its files keep the sizes and times that they had when
they were last found sound. uv makes hard links, which have those of the cache's files.

An `Installation` is what a Python environment holds. Its `store` gives the indexes and cuwheel's cache, and a "listing"
from it is a wheel's file names with their checksums. A package is "sound" if its files are those of its wheel.
A "page" is an index's list of a package's files, and a "link" on it is one of them. `store.asks_servers` is False
offline, and if all sources are folders.
"""

import collections
import csv
import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from isal import isal_zlib

from cuwheel.deps.installation import Installation
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.remote.http import ServerError
from cuwheel.remote.urls import is_remote
from cuwheel.storage.cache import make_cache_key
from cuwheel.storage.files import long_path
from cuwheel.util.threads import WORKER_THREAD_COUNT, in_parallel
from cuwheel.wheel.record import RecordRow

_BUCKET = "installs-1"  # the cache's folder for verdicts, with the version of their format
_READ_BYTES = 1 << 20


@dataclass(frozen=True)
class _Verdict:
    """What the cache remembers of a package that was found sound."""

    stamp: str = ""  # a digest of its files' sizes and times, and of the server's wheel if that has no hash
    is_hashed: bool = False  # its page gives a hash, which uv checks
    wrong_rows: str = ""  # a digest of the files that differ from RECORD even in a new download


def find_damaged_packages(
    installation: Installation, wheels: Mapping[str, str], fetched_anew: Collection[str]
) -> set[str]:
    """Return the packages to fetch again. `wheels` maps each package to the file name on its index, if it has one.

    A package in `fetched_anew` is never returned. If it still differs from its RECORD, then its wheel does too.
    """
    rows = {name: _read_record(Path(release.location)) for name, release in installation.releases.items()}
    owner_counts = collections.Counter(row.path for package_rows in rows.values() for row in package_rows)

    def is_sound(package: str) -> bool:
        if package not in rows:  # its .dist-info cannot be read
            return package in fetched_anew
        own_rows = [row for row in rows[package] if owner_counts[row.path] == 1]  # others may have been overwritten
        return _is_sound(installation, package, wheels[package], own_rows, package in fetched_anew)

    verdicts = in_parallel(is_sound, wheels, 2 * WORKER_THREAD_COUNT)
    return {package for package, verdict in zip(wheels, verdicts, strict=True) if not verdict}


def _is_sound(
    installation: Installation, package: str, filename: str, rows: list[RecordRow], is_fetched_anew: bool
) -> bool:
    store = installation.store
    site_packages = long_path(installation.site_folder(package))
    if not any(row.path.endswith(".dist-info/METADATA") for row in rows):  # RECORD itself is damaged
        return is_fetched_anew
    key = make_cache_key(installation.releases[package].filename, filename, store.uv.sources_identity)
    last = store.cache.get(_BUCKET, key, _Verdict) or _Verdict()

    unhashed_release = None
    if filename and store.asks_servers and not last.is_hashed:
        unhashed_release = _find_unhashed(store, package, filename)
    on_server = store.listing_or_download(unhashed_release).installed if unhashed_release else {}
    prefix = f"{site_packages}{os.sep}"  # a Path for each of ten thousand files would take longer than looking at them
    sizes_and_times = [_size_and_time(prefix + os.path.normpath(row.path)) for row in rows]
    stamp = make_cache_key(sizes_and_times, rows, on_server)
    wrong_rows = last.wrong_rows
    if stamp != last.stamp:
        actual = {row.path: _read_file(site_packages, row.path) for row in rows}
        if unhashed_release and not _matches_server(actual, on_server, site_packages):
            if is_fetched_anew:
                raise ServerError(f"the server does not send the same {filename} each time that it is asked")
            return False
        differing = [actual[row.path] for row in rows if not _matches_record(actual[row.path][0], row)]
        wrong_rows = make_cache_key(differing) if differing else ""
        if wrong_rows not in ("", last.wrong_rows) and not is_fetched_anew:
            return False
    verdict = _Verdict(stamp, last.is_hashed or (store.asks_servers and not unhashed_release), wrong_rows)
    if verdict != last:
        store.cache.put(_BUCKET, key, verdict)
    return True


def _find_unhashed(store: WheelStore, package: str, filename: str) -> Release | None:
    """Return a wheel if it is on a server whose page gives no hash for it."""
    links = [link for link in store.indexes.links(package) if link.filename == filename]
    if not links:
        raise ServerError(f"the index no longer lists {filename}")
    if links[0].sha256 or not is_remote(links[0].url):
        return None
    return Release.at(links[0].url)


def _read_record(dist_info: Path) -> list[RecordRow]:
    """Return the rows of the files in site-packages, without those that an installer writes or changes."""
    try:
        lines = (dist_info / "RECORD").read_text("utf-8", "replace").splitlines()
        rows = [RecordRow(*fields) for fields in csv.reader(lines) if len(fields) == len(RecordRow._fields)]
    except (OSError, csv.Error):
        return []
    return [row for row in rows if _is_copied_as_it_is(row.path)]


def _is_copied_as_it_is(path: str) -> bool:
    """Return False for scripts, bytecode, paths outside site-packages, and all of .dist-info but METADATA."""
    if path.startswith(("../", "bin/", "Scripts/")) or path.endswith(".pyc") or os.path.isabs(path):
        return False
    return ".dist-info/" not in path or path.endswith(".dist-info/METADATA")


def _size_and_time(path: str) -> tuple[int, int] | None:
    try:
        stat = os.stat(path)
    except (OSError, ValueError):
        return None
    return stat.st_size, stat.st_mtime_ns


def _read_file(site_packages: Path, path: str) -> tuple[RecordRow, str]:
    """Return the row that a file should have in RECORD, and its CRC and size as a `WheelListing` writes them."""
    sha256 = hashlib.sha256()
    crc = 0
    size = 0
    try:
        with (site_packages / path).open("rb") as stream:
            while chunk := stream.read(_READ_BYTES):
                sha256.update(chunk)
                crc = isal_zlib.crc32(chunk, crc)
                size += len(chunk)
    except (OSError, ValueError):
        return RecordRow(path, "", ""), ""
    return RecordRow.from_digest(path, sha256.digest(), size), f"{crc:x}:{size}"


def _matches_record(actual: RecordRow, stated: RecordRow) -> bool:
    if stated.hash.startswith("sha256="):
        return actual.hash == stated.hash.rstrip("=")
    return actual.hash != "" and stated.size in ("", actual.size)


def _matches_server(
    actual: Mapping[str, tuple[RecordRow, str]], on_server: Mapping[str, str], site_packages: Path
) -> bool:
    """Return whether the installed files are those of the server's wheel, with none changed, added or dropped."""
    for path, (_row, checksum) in actual.items():
        if checksum and on_server.get(path) != checksum:
            return False
    return all((site_packages / path).exists() for path in on_server if _is_copied_as_it_is(path))
