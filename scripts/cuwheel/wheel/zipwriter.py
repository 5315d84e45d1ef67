"""Write a zip from members that are compressed already, which zipfile cannot do. Follows PKWARE's APPNOTE 6.3."""

import struct
import zipfile
from collections.abc import Iterable
from typing import BinaryIO

_UTF8, _ZIP64_VERSION, _PLAIN_VERSION = 0x800, 45, 20
LIMIT, COUNT_LIMIT = 0xFFFFFFFF, 0xFFFF


class ZipWriter:
    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.directory: list[bytes] = []

    def add(self, name: str, info: zipfile.ZipInfo, stored: Iterable[bytes]) -> None:
        """`info` has the method, sizes, CRC, date and file mode."""
        offset, path = self.stream.tell(), name.encode()
        year, month, day, hour, minute, second = info.date_time
        large = max(info.file_size, info.compress_size) >= LIMIT
        sizes = [info.file_size, info.compress_size] if large else []
        version = _ZIP64_VERSION if large or offset >= LIMIT else _PLAIN_VERSION
        common = struct.pack(
            "<HHHHHIIIH",
            version,
            0 if name.isascii() else _UTF8,
            info.compress_type,
            hour << 11 | minute << 5 | second // 2,
            (year - 1980) << 9 | month << 5 | day,
            info.CRC,
            0xFFFFFFFF if large else info.compress_size,
            0xFFFFFFFF if large else info.file_size,
            len(path),
        )
        extra = _zip64(sizes)
        self.stream.write(b"PK\3\4" + common + struct.pack("<H", len(extra)) + path + extra)
        self.stream.writelines(stored)
        extra = _zip64([*sizes, offset] if offset >= LIMIT else sizes)
        rest = struct.pack(
            "<HHHHII", len(extra), 0, 0, 0, info.external_attr, 0xFFFFFFFF if offset >= LIMIT else offset
        )
        self.directory.append(b"PK\1\2" + bytes((version, info.create_system)) + common + rest + path + extra)

    def close(self) -> None:
        start, count = self.stream.tell(), len(self.directory)
        self.stream.writelines(self.directory)
        end = self.stream.tell()
        if count >= COUNT_LIMIT or end >= LIMIT:
            record = struct.pack(
                "<QHHIIQQQQ", 44, _ZIP64_VERSION, _ZIP64_VERSION, 0, 0, count, count, end - start, start
            )
            self.stream.write(b"PK\6\6" + record + b"PK\6\7" + struct.pack("<IQI", 0, end, 1))
        count = min(count, 0xFFFF)
        self.stream.write(
            b"PK\5\6" + struct.pack("<HHHHIIH", 0, 0, count, count, end - start, min(start, 0xFFFFFFFF), 0)
        )


def _zip64(values: list[int]) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""
