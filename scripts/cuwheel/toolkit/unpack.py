"""Unpack one archive, of any source, into a folder that has the toolkit's layout.

No link is made here, so no file can be written through one. Links are listed in LINKS, for `layout` to make.
"""

import hashlib
import json
import lzma
import os
import posixpath
import re
import shutil
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import zstandard

from cuwheel.catalog import libraries
from cuwheel.deps.toolkit_files import Artifact, is_relative
from cuwheel.errors import InputError, MachineError
from cuwheel.util.threads import CORES, in_parallel
from cuwheel.wheel.archive import Archive

LINKS = "cuwheel-links.json"
_STEP = 1 << 20
_LICENCE = re.compile(r"(?i)(.*\.dist-info/(.*/)?|info/licenses/|[^/]+/)?(licen[cs]e|eula)[^/]*")
_TOPS = {  # what comes before the toolkit's own folders
    ".whl": re.compile(r"(nvidia/[^/]+|cutensor)/"),
    ".conda": re.compile(r"(targets/[^/]+/|Library/)?"),
    "": re.compile(r"[^/]+/"),
}
_UNWANTED = re.compile(
    r"(info|etc|conda-meta|pkg-config|lib/pkgconfig|\.metadata)/|(.*/)?(__init__\.py|__pycache__/.*)$"
)
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, zstandard.ZstdError, EOFError, InputError)


def hash_of(artifact: Artifact) -> str:
    """Of a local archive or, for installed files, of their names and contents."""
    digest = hashlib.sha256()
    for name, path in sorted(artifact.members.items()) or [("", artifact.location)]:
        if name:
            digest.update(f"{name}\0{os.lstat(path).st_size}\0".encode("utf-8", "surrogateescape"))
        if name and os.path.islink(path):
            digest.update(os.fsencode(os.readlink(path)))
            continue
        with open(path, "rb") as stream:
            while chunk := stream.read(_STEP):
                digest.update(chunk)
    return digest.hexdigest()


def unpack(artifact: Artifact, archive: Path, folder: Path) -> None:
    part = _Part(artifact, folder)
    folder.mkdir(parents=True)
    try:
        if artifact.members:
            part.copy_installed()
        elif artifact.file.endswith(".conda"):
            part.read_conda(archive)
        elif artifact.file.endswith((".whl", ".zip")):
            part.read_zip(archive)
        else:
            with archive.open("rb") as stream, tarfile.open(fileobj=stream, mode="r|*", bufsize=_STEP) as tar:
                part.read_tar(tar)
    except _DAMAGE as error:
        raise MachineError(
            f"{artifact.filename} cannot be unpacked: {str(error).replace(archive.name, 'it')}"
        ) from None
    (folder / LINKS).write_text(json.dumps(part.links, sort_keys=True), "utf-8")


class _Part:
    def __init__(self, artifact: Artifact, folder: Path) -> None:
        self.artifact, self.folder = artifact, folder
        suffix = ".conda" if artifact.file.endswith(".tar.bz2") else posixpath.splitext(artifact.file)[1]
        self.top = _TOPS.get(suffix, _TOPS[""])
        self.links: dict[str, str] = {}  # both from the toolkit's root
        self.made: set[Path] = set()

    def place(self, member: str) -> str | None:
        """Where a member belongs in the toolkit, or None if it does not."""
        if not is_relative(member):
            raise MachineError(f"{self.artifact.filename} has the member {member!r}, which leads outside its folder")
        member = posixpath.normpath(member)
        if _LICENCE.fullmatch(member):
            return f"licenses/{self.artifact.component}/{posixpath.basename(member)}"
        top = self.top.match(member)
        name = re.sub(r"^lib64(?=/)", "lib", member[top.end() :]) if top else ""
        loadable_driver = libraries.driver_named(posixpath.basename(name)) and not name.startswith(
            ("lib/stubs/", "compat/")
        )
        return None if not name or _UNWANTED.match(name) or loadable_driver or name == LINKS else name

    def add_file(self, member: str, executable: bool, write: Callable[[Path], object]) -> None:
        if name := self.place(member):
            path = self.folder / name
            if path.parent not in self.made:  # each call on a file is slow on Windows
                path.parent.mkdir(parents=True, exist_ok=True)
                self.made.add(path.parent)
            write(path)
            if sys.platform != "win32":
                path.chmod(0o755 if executable or re.match(r"(nvvm/)?bin/(?!crt/|nvcc\.profile)", name) else 0o644)

    def add_link(self, member: str, target: str) -> None:
        """`target` is from the archive's root."""
        name, target = self.place(member), posixpath.normpath(target)
        if not is_relative(target):
            raise MachineError(f"{self.artifact.filename} has the link {member!r}, which leads outside its folder")
        if name and (goal := self.place(target)) and goal != name:
            self.links.setdefault(name, goal)

    def read_tar(self, tar: tarfile.TarFile) -> None:
        for info in tar:
            if info.issym():
                self.add_link(info.name, posixpath.join(posixpath.dirname(info.name), info.linkname))
            elif info.islnk():
                self.add_link(info.name, info.linkname)
            elif info.isfile():
                self.add_file(info.name, bool(info.mode & stat.S_IXUSR), partial(_save, tar.extractfile(info)))

    def read_conda(self, path: Path) -> None:
        with zipfile.ZipFile(path) as outer:
            for name in (name for name in outer.namelist() if name.endswith(".tar.zst")):
                with outer.open(name) as packed:
                    stream = zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(packed, _STEP)
                    with tarfile.open(fileobj=stream, mode="r:") as tar:  # it seeks only forwards
                        self.read_tar(tar)

    def read_zip(self, path: Path) -> None:
        archive = Archive(path)

        def one(member: str) -> None:
            mode = archive.members[member].external_attr >> 16
            if stat.S_ISLNK(mode):
                self.add_link(member, posixpath.join(posixpath.dirname(member), os.fsdecode(archive.read(member))))
            else:
                self.add_file(member, bool(mode & stat.S_IXUSR), partial(archive.extract, member))

        in_parallel(one, sorted(archive.members, key=lambda member: -archive.members[member].file_size), CORES)

    def copy_installed(self) -> None:
        """A link stays one if it leads to a file of the toolkit."""
        for member, path in self.artifact.members.items():
            target = posixpath.join(posixpath.dirname(member), os.readlink(path)) if os.path.islink(path) else ""
            inside = is_relative(posixpath.normpath(target)) and (
                self.top is _TOPS[".conda"] or posixpath.normpath(target) in self.artifact.members
            )
            if target and inside:
                self.add_link(member, target)
            elif os.path.isfile(path):
                self.add_file(member, os.access(path, os.X_OK), partial(shutil.copyfile, path))


def _save(source: IO[bytes] | None, path: Path) -> None:
    assert source is not None
    with path.open("wb") as stream:
        shutil.copyfileobj(source, stream, _STEP)
