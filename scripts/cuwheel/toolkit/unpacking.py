"""Unpack one artifact, a piece of a CUDA toolkit, into a folder that has the toolkit's layout.

An artifact is a wheel, a conda package, one of NVIDIA's archives or, if it has `members`, a set of files that are
installed on this machine. No link is made here, so no file can be written through one. Links are listed in LINKS_FILE,
to be made when the toolkit's tree is assembled.

An archive that is damaged or unsafe is a MachineError: its source or the disk is at fault, and not the user.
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
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO

import zstandard

from cuwheel.catalog import libraries
from cuwheel.deps.toolkit_files import Artifact, stays_inside_folder
from cuwheel.errors import InputError, MachineError
from cuwheel.util.threads import WORKER_THREAD_COUNT, in_parallel, prefetch_in_thread
from cuwheel.wheel.archive import WheelArchive

LINKS_FILE = "cuwheel-links.json"
_READ_BYTES = 1 << 20
_HUGE_FILE_BYTES = 1 << 26  # a larger file is decompressed on one thread while it is written on another
_MAX_ZSTD_WINDOW = 1 << 31
_ZIP_MODE_SHIFT = 16  # a member's Unix mode is the upper half of its external attributes

# What comes before the toolkit's own folders, such as bin and include, in a member's path.
_WHEEL_PREFIX = re.compile(r"(nvidia/[^/]+|cutensor)/")
_CONDA_PREFIX = re.compile(r"(targets/[^/]+/|Library/)?")
_ONE_FOLDER_PREFIX = re.compile(r"[^/]+/")

_LICENCE = re.compile(r"(?i)(.*\.dist-info/(.*/)?|info/licenses/|[^/]+/)?(licen[cs]e|eula)[^/]*")
_PACKAGING_FILE = re.compile(
    r"(info|etc|conda-meta|pkg-config|lib/pkgconfig|\.metadata)/|(.*/)?(__init__\.py|__pycache__/.*)$"
)
_LEADING_LIB64 = re.compile(r"^lib64(?=/)")
_PROGRAM = re.compile(r"(nvvm/)?bin/(?!crt/|nvcc\.profile)")
_DAMAGE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    zstandard.ZstdError,
    EOFError,
    InputError,
)


def hash_installed_files(paths_by_member: Mapping[str, str]) -> str:
    """Return one SHA-256 of the names, sizes and contents of some files. A link's content is where it leads."""
    digest = hashlib.sha256()
    for member, path in sorted(paths_by_member.items()):
        digest.update(f"{member}\0{os.lstat(path).st_size}\0".encode("utf-8", "surrogateescape"))
        if os.path.islink(path):
            digest.update(os.fsencode(os.readlink(path)))
            continue
        for chunk in _read_chunks(path):
            digest.update(chunk)
    return digest.hexdigest()


def unpack_artifact(artifact: Artifact, archive: Path, folder: Path) -> None:
    """Fill a new folder from an artifact's archive, or from its installed files if it has `members`."""
    unpacker = _Unpacker(artifact, folder)
    folder.mkdir(parents=True)
    try:
        if artifact.members:
            unpacker.copy_installed_files()
        elif artifact.file.endswith(".conda"):
            unpacker.extract_conda_package(archive)
        elif artifact.file.endswith((".whl", ".zip")):
            unpacker.extract_zip(archive)
        else:
            with archive.open("rb") as stream, tarfile.open(fileobj=stream, mode="r|*", bufsize=_READ_BYTES) as tar:
                unpacker.extract_tar(tar)
    except _DAMAGE_ERRORS as error:
        reason = str(error).replace(archive.name, "it")
        raise MachineError(f"{artifact.filename} cannot be unpacked: {reason}") from None
    (folder / LINKS_FILE).write_text(json.dumps(unpacker.links, sort_keys=True), "utf-8")


class _Unpacker:
    """A writer of one artifact's files into a folder, with the links that it has collected."""

    def __init__(self, artifact: Artifact, folder: Path) -> None:
        self.links: dict[str, str] = {}  # each link's destination. Both paths are from the toolkit's root.
        self._artifact = artifact
        self._folder = folder
        self._prefix = _choose_prefix(artifact.file)
        self._made_folders: set[Path] = set()

    def extract_tar(self, tar: tarfile.TarFile) -> None:
        """Take the files and links of an open tar archive, in one pass."""
        for info in tar:
            if info.issym():
                self._add_link(info.name, _resolve_link(info.name, info.linkname))
            elif info.islnk():
                self._add_link(info.name, info.linkname)
            elif info.isfile():
                write = partial(_save_stream, tar.extractfile(info), info.size)
                self._add_file(info.name, write, executable=bool(info.mode & stat.S_IXUSR))

    def extract_conda_package(self, path: Path) -> None:
        """Take the files and links of a `.conda` file, which is a zip of tar archives."""
        with zipfile.ZipFile(path) as package:
            for name in package.namelist():
                if not name.endswith(".tar.zst"):
                    continue
                with package.open(name) as compressed:
                    decompressor = zstandard.ZstdDecompressor(max_window_size=_MAX_ZSTD_WINDOW)
                    stream = decompressor.stream_reader(compressed, _READ_BYTES)
                    with tarfile.open(fileobj=stream, mode="r:") as tar:  # it seeks only forwards
                        self.extract_tar(tar)

    def extract_zip(self, path: Path) -> None:
        """Take the files and links of a wheel or a zip, on all cores."""
        archive = WheelArchive(path)

        def extract_member(member: str) -> None:
            mode = archive.members[member].external_attr >> _ZIP_MODE_SHIFT
            if stat.S_ISLNK(mode):
                link_text = os.fsdecode(archive.read(member))
                self._add_link(member, _resolve_link(member, link_text))
            else:
                self._add_file(member, partial(archive.extract, member), executable=bool(mode & stat.S_IXUSR))

        largest_first = sorted(archive.members, key=lambda member: -archive.members[member].file_size)
        in_parallel(extract_member, largest_first, WORKER_THREAD_COUNT)

    def copy_installed_files(self) -> None:
        """Take the artifact's `members`. Keep a link that leads into the toolkit, and copy any other's file."""
        for member, path in self._artifact.members.items():
            if os.path.islink(path):
                destination = _resolve_link(member, os.readlink(path))
                if self._is_in_toolkit(posixpath.normpath(destination)):
                    self._add_link(member, destination)
                    continue
            if os.path.isfile(path):
                self._add_file(member, partial(shutil.copyfile, path), executable=os.access(path, os.X_OK))

    def _is_in_toolkit(self, member: str) -> bool:
        """Return whether an installed link's destination will be there. Conda's may lie in another package."""
        return stays_inside_folder(member) and (self._prefix is _CONDA_PREFIX or member in self._artifact.members)

    def _path_in_toolkit(self, member: str) -> str | None:
        """Return where a member belongs, from the toolkit's root, or None if it is left out."""
        if not stays_inside_folder(member):
            raise MachineError(f"{self._artifact.filename} has the member {member!r}, which leads outside its folder")
        member = posixpath.normpath(member)
        if _LICENCE.fullmatch(member):  # each component, a part of the toolkit such as cublas, has its own
            return f"licenses/{self._artifact.component}/{posixpath.basename(member)}"
        prefix = self._prefix.match(member)
        if prefix is None:
            return None
        name = _LEADING_LIB64.sub("lib", member[prefix.end() :])
        if not name or name == LINKS_FILE or _PACKAGING_FILE.match(name) or _would_hide_driver(name):
            return None
        return name

    def _add_file(self, member: str, write: Callable[[Path], object], *, executable: bool) -> None:
        """Have `write` put a member's content where it belongs, unless it is left out."""
        name = self._path_in_toolkit(member)
        if not name:
            return
        path = self._folder / name
        if path.parent not in self._made_folders:  # each call on a file is slow on Windows
            path.parent.mkdir(parents=True, exist_ok=True)
            self._made_folders.add(path.parent)
        write(path)
        if sys.platform != "win32":
            is_program = executable or _PROGRAM.match(name)
            path.chmod(0o755 if is_program else 0o644)

    def _add_link(self, member: str, destination_member: str) -> None:
        """Note a link from one member to another, unless either is left out."""
        link = self._path_in_toolkit(member)
        destination_member = posixpath.normpath(destination_member)
        if not stays_inside_folder(destination_member):
            raise MachineError(f"{self._artifact.filename} has the link {member!r}, which leads outside its folder")
        destination = self._path_in_toolkit(destination_member)
        if link and destination and destination != link:
            self.links.setdefault(link, destination)


def _choose_prefix(filename: str) -> re.Pattern[str]:
    """Return the pattern of what comes before the toolkit's own folders in this kind of archive."""
    if filename.endswith(".whl"):
        return _WHEEL_PREFIX
    if filename.endswith((".conda", ".tar.bz2")):
        return _CONDA_PREFIX
    return _ONE_FOLDER_PREFIX


def _resolve_link(member: str, link_text: str) -> str:
    """Return the path, from the archive's root, that a symbolic link leads to."""
    return posixpath.join(posixpath.dirname(member), link_text)


def _would_hide_driver(name: str) -> bool:
    """Return whether a file is named as one of the driver's libraries, in a folder where the loader may find it."""
    return bool(libraries.driver_library_of(posixpath.basename(name))) and not name.startswith(
        ("lib/stubs/", "compat/")
    )


def _read_chunks(path: Path | str) -> Iterator[bytes]:
    with open(path, "rb") as stream:
        while chunk := stream.read(_READ_BYTES):
            yield chunk


def _save_stream(source: IO[bytes] | None, size: int, path: Path) -> None:
    assert source is not None  # tarfile gives None only for what is no file
    chunks: Iterator[bytes] = iter(partial(source.read, _READ_BYTES), b"")
    if size > _HUGE_FILE_BYTES:
        chunks = prefetch_in_thread(chunks)
    with path.open("wb") as stream:
        stream.writelines(chunks)
