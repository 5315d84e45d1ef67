"""Bring the header of a PE file up to date after its content has changed: its signature and its checksum.

A `ByteSource` reads a file within its bounds. The last argument of its `unpack` names the data, for an error message.
"""

import os
import struct
from typing import BinaryIO

from cuwheel.binary.source import ByteSource

_SIGNATURE_POINTER_OFFSET = 60  # e_lfanew
# The PE signature is the magic bytes that start the header. It is not the Authenticode signature.
# Offsets from the PE signature, in a 64-bit file.
_CHECKSUM_OFFSET = 88
_DLL_CHARACTERISTICS_OFFSET = 94
_CERTIFICATE_DIRECTORY_OFFSET = 168
_FORCE_INTEGRITY = 0x80
_CHUNK_SIZE = 1 << 20


def insists_on_signature(source: ByteSource) -> bool:
    """Return whether Windows refuses to load this file without a valid signature."""
    (characteristics,) = source.unpack("<H", _find_header(source) + _DLL_CHARACTERISTICS_OFFSET, "optional header")
    return bool(characteristics & _FORCE_INTEGRITY)


def remove_signature(stream: BinaryIO) -> None:
    """Take the Authenticode signature out of the header, and off the end of the file if it is there."""
    source = ByteSource(stream)
    directory_offset = _find_header(source) + _CERTIFICATE_DIRECTORY_OFFSET
    offset, size = source.unpack("<II", directory_offset, "optional header")
    stream.seek(directory_offset)
    stream.write(bytes(8))
    if offset + size == source.size:
        stream.truncate(offset)


def update_checksum(stream: BinaryIO) -> None:
    """Write the one's complement sum of the file's 16-bit words, plus its length. A file without one gets none."""
    source = ByteSource(stream)
    field_offset = _find_header(source) + _CHECKSUM_OFFSET
    if source.unpack("<I", field_offset, "optional header") == (0,):
        return
    stream.seek(field_offset)
    stream.write(bytes(4))
    stream.seek(0, os.SEEK_SET)
    total = 0
    while chunk := stream.read(_CHUNK_SIZE):
        total += int.from_bytes(chunk, "little")  # the sum is the remainder by 0xFFFF, so a chunk adds as one number
    stream.seek(field_offset)
    stream.write(struct.pack("<I", ((total - 1) % 0xFFFF + 1 + source.size) & 0xFFFFFFFF))


def _find_header(source: ByteSource) -> int:
    offset: int = source.unpack("<I", _SIGNATURE_POINTER_OFFSET, "DOS header")[0]
    return offset
