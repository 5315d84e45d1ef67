"""An installed distribution, read as if it were still a wheel."""

import csv
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

from cuwheel.errors import InputError
from cuwheel.wheel.archive import Archive


def filename_of(dist_info: Path) -> str:
    """A name that its wheel could have had."""
    wheel = dist_info / "WHEEL"
    lines = wheel.read_text("utf-8", "replace").splitlines() if wheel.is_file() else []
    tag = next((line[4:].strip() for line in lines if line.startswith("Tag:")), "py3-none-any")
    name, _, version = dist_info.name.removesuffix(".dist-info").rpartition("-")
    return f"{name.replace('-', '_')}-{version}-{tag}.whl"


def recorded(dist_info: Path) -> list[str]:
    """Its files in site-packages."""
    try:
        rows = csv.reader((dist_info / "RECORD").read_text("utf-8", "replace").splitlines())
        return [row[0] for row in rows if row and not row[0].startswith(("../", "/")) and not row[0].endswith(".pyc")]
    except (OSError, csv.Error):
        return []


class InstalledArchive(Archive):
    """Its members are the recorded files that still exist. Their checksums are not known."""

    def __init__(self, dist_info: Path) -> None:
        self.home, self.path, self.members = dist_info.parent, dist_info.with_name(filename_of(dist_info)), {}
        for member in (*recorded(dist_info), f"{dist_info.name}/METADATA"):
            if os.path.isfile(path := os.path.join(self.home, member)):
                self.members[member] = info = zipfile.ZipInfo(member)
                info.CRC, info.file_size = 0, os.path.getsize(path)

    def file(self, member: str) -> Path:
        return self.home / member

    def head(self, member: str, size: int) -> bytes:
        return next(self.chunks(member, size), b"")

    def chunks(self, member: str, step: int = 1 << 20) -> Iterator[bytes]:
        try:
            with self.file(member).open("rb") as stream:
                yield from iter(lambda: stream.read(step), b"")
        except OSError as error:
            raise InputError(f"cannot read {self.file(member)}: {error.strerror}") from None


def open_archive(path: Path) -> Archive:
    return InstalledArchive(path) if path.is_dir() else Archive(path)
