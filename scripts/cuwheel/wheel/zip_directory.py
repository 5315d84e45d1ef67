"""Read a zip's central directory, which lists its files, or members.

A zip is refused if its members could be installed outside their folder, overwrite one another, or exhaust the machine.
`wheel_name` is always what errors call the zip.
"""

import contextlib
import os
import posixpath
import struct
import zipfile
from collections.abc import Collection, Iterable
from typing import IO

from cuwheel.errors import InputError

_MIB = 1 << 20
_GIB = 1 << 30

# The limits, which docs/reference.md states.
LARGEST_ZIP = 64 * _GIB
_MOST_MEMBERS = 1_000_000
_LARGEST_DIRECTORY = 256 * _MIB
_LARGEST_CONTENT = 256 * _GIB
_LARGEST_CONTENT_AT_ANY_RATIO = 16 * _GIB
_HIGHEST_COMPRESSION_RATIO = 100

_TAIL_SIZE = 1 << 16  # enough for the zip's end records, unless its comment is nearly 64 KiB long
_END_SIGNATURE = b"PK\5\6"
_END_RECORD = struct.Struct("<10xHI")  # the count of members, and the size of the directory
_ZIP64_END_SIGNATURE = b"PK\6\6"
_ZIP64_END_RECORD = struct.Struct("<32xQQ")  # the count of members, and the size of the directory
_ZIP64_END_DISTANCE = 76  # how far that record starts before the plain one
_LOCAL_HEADER_SIZE = 30
_UTF8_FLAG = 0x800


def open_zip(stream: IO[bytes], wheel_name: str) -> zipfile.ZipFile:
    """Open a zip, unless it is damaged or its directory is too big to read."""
    try:
        _refuse_huge_directory(stream, wheel_name)
        return zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, struct.error):
        raise InputError(f"{wheel_name} is not a wheel: it is no zip archive, or it is cut short") from None


def index(zip_file: zipfile.ZipFile, wheel_name: str) -> dict[str, zipfile.ZipInfo]:
    """Return the members by their normalised paths, without the entries for folders."""
    members: dict[str, zipfile.ZipInfo] = {}
    for info in zip_file.infolist():
        name = _decode_name(info).replace("\\", "/")
        if _escapes_its_folder(name):
            raise InputError(f"{wheel_name} is damaged: the member {name!r} would be installed outside its folder")
        path = posixpath.normpath(name)
        if name.endswith("/") or path == ".":
            continue
        if path in members:
            raise InputError(f"{wheel_name} is damaged: it holds {path!r} twice")
        members[path] = info
    for folder in _parent_folders(members):
        if folder in members:
            raise InputError(f"{wheel_name} is damaged: it holds {folder!r} both as a file and as a folder")
    _refuse_huge_content(members.values(), wheel_name)
    _refuse_overlaps(members.values(), zip_file.start_dir, wheel_name)
    return members


def raw_name(info: zipfile.ZipInfo) -> bytes:
    """Return the bytes with which the zip spells a member's name."""
    encoding = "utf-8" if info.flag_bits & _UTF8_FLAG else "cp437"
    return info.orig_filename.encode(encoding)


def _refuse_huge_directory(stream: IO[bytes], wheel_name: str) -> None:
    """Judge the zip by its end records, since zipfile takes seconds and gigabytes over a directory of millions."""
    size = stream.seek(0, os.SEEK_END)
    if size > LARGEST_ZIP:
        raise _too_big_error(wheel_name, f"it is {size / _GIB:.0f} GiB, and the limit is {LARGEST_ZIP // _GIB}")
    stream.seek(max(size - _TAIL_SIZE, 0))
    tail = stream.read()
    end_offset = tail.rfind(_END_SIGNATURE)
    if end_offset < 0:
        return
    member_count, directory_size = _END_RECORD.unpack_from(tail, end_offset)
    zip64_end_offset = end_offset - _ZIP64_END_DISTANCE
    if zip64_end_offset >= 0 and tail.startswith(_ZIP64_END_SIGNATURE, zip64_end_offset):
        member_count, directory_size = _ZIP64_END_RECORD.unpack_from(tail, zip64_end_offset)
    if member_count > _MOST_MEMBERS:
        raise _too_big_error(wheel_name, f"it has {member_count:,} members, and the limit is {_MOST_MEMBERS:,}")
    if _LARGEST_DIRECTORY < directory_size <= size:  # a directory bigger than the zip is damage, which zipfile reports
        limit = _LARGEST_DIRECTORY // _MIB
        reason = f"its list of members takes {directory_size // _MIB} MiB, and the limit is {limit}"
        raise _too_big_error(wheel_name, reason)


def _decode_name(info: zipfile.ZipInfo) -> str:
    """Return a member's name. Some tools write UTF-8 without setting its flag, and zipfile then assumes cp437."""
    if not info.flag_bits & _UTF8_FLAG and not info.orig_filename.isascii():
        with contextlib.suppress(UnicodeError):
            return raw_name(info).decode()
    return info.orig_filename


def _escapes_its_folder(name: str) -> bool:
    has_drive_letter = name[1:2] == ":"
    return name.startswith("/") or has_drive_letter or "/../" in f"/{name}/" or "\0" in name


def _parent_folders(paths: Iterable[str]) -> set[str]:
    """Return every folder, at any depth, that holds one of these paths."""
    folders: set[str] = set()
    for path in paths:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def _refuse_huge_content(members: Collection[zipfile.ZipInfo], wheel_name: str) -> None:
    """Refuse a zip bomb. No member is ever inflated past its stated size, so these sums bound all later work."""
    compressed_size = sum(info.compress_size for info in members)
    content_size = sum(info.file_size for info in members)
    unpacks_to = f"it unpacks to {content_size / _GIB:.0f} GiB"
    if content_size > _LARGEST_CONTENT:
        raise _too_big_error(wheel_name, f"{unpacks_to}, and the limit is {_LARGEST_CONTENT // _GIB}")
    if content_size > max(_LARGEST_CONTENT_AT_ANY_RATIO, _HIGHEST_COMPRESSION_RATIO * compressed_size):
        ratio = content_size // max(compressed_size, 1)
        limit = f"past {_LARGEST_CONTENT_AT_ANY_RATIO // _GIB} GiB the limit is {_HIGHEST_COMPRESSION_RATIO} times"
        raise _too_big_error(wheel_name, f"{unpacks_to}, {ratio} times its size; {limit}")


def _refuse_overlaps(members: Iterable[zipfile.ZipInfo], directory_offset: int, wheel_name: str) -> None:
    """Require each member to end before the next begins, and the last before the directory."""
    next_offset = directory_offset
    for info in sorted(members, key=lambda info: -info.header_offset):
        earliest_end = info.header_offset + _LOCAL_HEADER_SIZE + info.compress_size
        if info.header_offset < 0 or earliest_end > next_offset:
            raise InputError(f"{wheel_name} is damaged: {info.filename} is cut short, or overlaps another member")
        next_offset = info.header_offset


def _too_big_error(wheel_name: str, reason: str) -> InputError:
    return InputError(f"{wheel_name} is too big to read: {reason}")
