"""Write a zip from files that are compressed already, which zipfile cannot do.

The records are those of PKWARE's APPNOTE 6.3. Zip64 is its extension for sizes, offsets and counts that are too big
for their fields. Such a field is then filled with ones, and the true value goes into a record of its own.
"""

import struct
import zipfile
from collections.abc import Iterable
from typing import BinaryIO

_FULL_32_BIT_FIELD = 0xFFFFFFFF
_FULL_16_BIT_FIELD = 0xFFFF
# From these values on, Zip64 is used. Tests lower them.
ZIP64_SIZE = _FULL_32_BIT_FIELD
ZIP64_COUNT = _FULL_16_BIT_FIELD

_LOCAL_HEADER_SIGNATURE = b"PK\3\4"
_DIRECTORY_ENTRY_SIGNATURE = b"PK\1\2"
_END_SIGNATURE = b"PK\5\6"
_ZIP64_END_SIGNATURE = b"PK\6\6"
_ZIP64_LOCATOR_SIGNATURE = b"PK\6\7"

# Fields that are always zero here are written as padding.
_SHARED_FIELDS = struct.Struct("<HHHHHIIIH")  # those that a local header and a directory entry both have
_DIRECTORY_FIELDS = struct.Struct("<H6xII")  # the extra field's length, the file's attributes, the header's offset
_END_RECORD = struct.Struct("<4xHHII2x")  # the count of files twice, and the directory's size and offset
# The size of the rest of it, two versions, and then _END_RECORD's fields.
_ZIP64_END_RECORD = struct.Struct("<QHH8xQQQQ")
_ZIP64_END_RECORD_REST = 44  # its size after the signature and the size field
_ZIP64_LOCATOR = struct.Struct("<4xQI")  # the offset of the Zip64 end record, and the count of disks
_ZIP64_EXTRA_ID = 1

# The version of the format that a reader needs, times ten.
_DEFLATE_VERSION = 20
_ZIP64_VERSION = 45
_UTF8_FLAG = 0x800
_DOS_EPOCH_YEAR = 1980


class ZipWriter:
    """A zip that is being written. `add` each file, and then `close` it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._directory_entries: list[bytes] = []

    def add(self, name: str, info: zipfile.ZipInfo, compressed_chunks: Iterable[bytes]) -> None:
        """Write one file. `info` gives its compression method, sizes, CRC, date and mode, but not its name."""
        header_offset = self._stream.tell()
        encoded_name = name.encode()
        has_zip64_sizes = max(info.file_size, info.compress_size) >= ZIP64_SIZE
        has_zip64_offset = header_offset >= ZIP64_SIZE
        version = _ZIP64_VERSION if has_zip64_sizes or has_zip64_offset else _DEFLATE_VERSION
        shared_fields = _pack_shared_fields(encoded_name, info, version, has_zip64_sizes)

        zip64_values = []
        if has_zip64_sizes:
            zip64_values += [info.file_size, info.compress_size]
        extra = _pack_zip64_extra(zip64_values)
        extra_length = struct.pack("<H", len(extra))
        self._stream.write(_LOCAL_HEADER_SIGNATURE + shared_fields + extra_length + encoded_name + extra)
        self._stream.writelines(compressed_chunks)

        offset_field = header_offset
        if has_zip64_offset:
            zip64_values.append(header_offset)
            offset_field = _FULL_32_BIT_FIELD
        extra = _pack_zip64_extra(zip64_values)
        made_by = bytes((version, info.create_system))
        directory_fields = _DIRECTORY_FIELDS.pack(len(extra), info.external_attr, offset_field)
        entry = _DIRECTORY_ENTRY_SIGNATURE + made_by + shared_fields + directory_fields + encoded_name + extra
        self._directory_entries.append(entry)

    def close(self) -> None:
        """Write the central directory and the end records. The stream stays open."""
        count = len(self._directory_entries)
        directory_offset = self._stream.tell()
        self._stream.writelines(self._directory_entries)
        directory_end = self._stream.tell()
        directory_size = directory_end - directory_offset
        if count >= ZIP64_COUNT or directory_end >= ZIP64_SIZE:
            zip64_end_record = _ZIP64_END_RECORD.pack(
                _ZIP64_END_RECORD_REST, _ZIP64_VERSION, _ZIP64_VERSION, count, count, directory_size, directory_offset
            )
            self._stream.write(_ZIP64_END_SIGNATURE + zip64_end_record)
            self._stream.write(_ZIP64_LOCATOR_SIGNATURE + _ZIP64_LOCATOR.pack(directory_end, 1))
        count_field = min(count, _FULL_16_BIT_FIELD)
        offset_field = min(directory_offset, _FULL_32_BIT_FIELD)
        self._stream.write(_END_SIGNATURE + _END_RECORD.pack(count_field, count_field, directory_size, offset_field))


def _pack_shared_fields(encoded_name: bytes, info: zipfile.ZipInfo, version: int, has_zip64_sizes: bool) -> bytes:
    flags = 0 if encoded_name.isascii() else _UTF8_FLAG
    year, month, day, hour, minute, second = info.date_time
    dos_time = hour << 11 | minute << 5 | second // 2
    dos_date = (year - _DOS_EPOCH_YEAR) << 9 | month << 5 | day
    sizes = (info.compress_size, info.file_size)
    if has_zip64_sizes:
        sizes = (_FULL_32_BIT_FIELD, _FULL_32_BIT_FIELD)
    return _SHARED_FIELDS.pack(
        version, flags, info.compress_type, dos_time, dos_date, info.CRC, *sizes, len(encoded_name)
    )


def _pack_zip64_extra(values: list[int]) -> bytes:
    """Return the extra field that holds these 64-bit values, or nothing if there are none."""
    if not values:
        return b""
    content = struct.pack(f"<{len(values)}Q", *values)
    return struct.pack("<HH", _ZIP64_EXTRA_ID, len(content)) + content
