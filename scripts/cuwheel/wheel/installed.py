"""Read an installed distribution, given by the path of its .dist-info folder, as if it were still a wheel."""

import contextlib
import csv
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

from cuwheel.errors import InputError
from cuwheel.wheel.archive import WheelArchive

_CHUNK_SIZE = 1 << 20
_OUTSIDE_SITE_PACKAGES = ("../", "/")  # how the paths of scripts and data files start in RECORD


class InstalledArchive(WheelArchive):
    """An installed distribution. Its members are the files in its RECORD that still exist. They have no checksums."""

    def __init__(self, dist_info: Path) -> None:
        self._site_packages = dist_info.parent
        self.path = dist_info.with_name(filename_of(dist_info))  # no such file exists
        self.members = {}
        for member in (*recorded_files(dist_info), f"{dist_info.name}/METADATA"):
            path = os.path.join(self._site_packages, member)
            if os.path.isfile(path):
                info = zipfile.ZipInfo(member)
                info.CRC = 0
                info.file_size = os.path.getsize(path)
                self.members[member] = info

    def file(self, member: str) -> Path:
        """Return where a member is on disk."""
        return self._site_packages / member

    @contextlib.contextmanager
    def held_open(self) -> Iterator[WheelArchive]:
        """Yield the distribution itself, since its members share no file."""
        yield self

    def head(self, member: str, size: int) -> bytes:
        """Return a member's first few bytes."""
        return next(self.chunks(member, size), b"")

    def chunks(self, member: str, chunk_size: int = _CHUNK_SIZE) -> Iterator[bytes]:
        """Yield a member's content piece by piece."""
        try:
            with self.file(member).open("rb") as stream:
                while chunk := stream.read(chunk_size):
                    yield chunk
        except OSError as error:
            raise InputError(f"cannot read {self.file(member)}: {error.strerror}") from None


def open_archive(path: Path) -> WheelArchive:
    """Open a wheel, or an installed distribution if `path` is a folder."""
    if path.is_dir():
        return InstalledArchive(path)
    return WheelArchive(path)


def filename_of(dist_info: Path) -> str:
    """Return a name that the distribution's wheel could have had."""
    name, _, version = dist_info.name.removesuffix(".dist-info").rpartition("-")
    return f"{name.replace('-', '_')}-{version}-{_read_first_tag(dist_info)}.whl"


def recorded_files(dist_info: Path) -> list[str]:
    """Return the paths in site-packages that RECORD lists, except bytecode. Return [] if RECORD is unreadable."""
    try:
        lines = (dist_info / "RECORD").read_text("utf-8", "replace").splitlines()
        paths = [row[0] for row in csv.reader(lines) if row]
    except (OSError, csv.Error):
        return []
    return [path for path in paths if not path.startswith(_OUTSIDE_SITE_PACKAGES) and not path.endswith(".pyc")]


def _read_first_tag(dist_info: Path) -> str:
    """Return the first compatibility tag in the WHEEL file, or a pure wheel's tag if there is none."""
    wheel_file = dist_info / "WHEEL"
    if wheel_file.is_file():
        for line in wheel_file.read_text("utf-8", "replace").splitlines():
            if line.startswith("Tag:"):
                return line.removeprefix("Tag:").strip()
    return "py3-none-any"
