"""Compare the headers of a slimmed PE file with its original's, with pefile. A fatbin is a container of GPU code."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

import pefile  # type: ignore[import-untyped]

from cuwheel.binary.pe.constants import IMAGE_DIRECTORY_ENTRY_SECURITY
from cuwheel.binary.pe.verify import has_right_checksum
from cuwheel.binary.source import ByteSource, DamagedBinaryError

_CHECKSUM_SIZE = 4
_FATBIN_SECTIONS = (b".nv_fatb", b"__nv_rel")  # .nv_fatbin and __nv_relfatbin, cut to the 8 bytes that PE allows


class Regions(NamedTuple):
    """Parts of the original file, each as its start and end."""

    fatbin_sections: list[tuple[int, int]]
    may_differ: list[tuple[int, int]]  # the checksum and the signature


def compare_headers(original: Path, slimmed: Path) -> Regions:
    """Raise DamagedBinaryError if the new checksum or signature is wrong. Return where those and the fatbins are."""
    with _open(original) as before, _open(slimmed) as after, slimmed.open("rb") as stream:
        if before.OPTIONAL_HEADER.CheckSum and not has_right_checksum(
            ByteSource(stream), after.OPTIONAL_HEADER.CheckSum
        ):
            raise DamagedBinaryError("after the edit, its checksum is wrong")
        if after.OPTIONAL_HEADER.DATA_DIRECTORY[IMAGE_DIRECTORY_ENTRY_SECURITY].Size:
            raise DamagedBinaryError("after the edit, it has a signature that no longer fits")

        checksum_offset = before.OPTIONAL_HEADER.get_field_absolute_offset("CheckSum")
        may_differ = [(checksum_offset, checksum_offset + _CHECKSUM_SIZE)]
        directory = before.OPTIONAL_HEADER.DATA_DIRECTORY[IMAGE_DIRECTORY_ENTRY_SECURITY]
        if directory.Size:
            may_differ.append((directory.get_file_offset(), directory.get_file_offset() + directory.sizeof()))
            signature_end = directory.VirtualAddress + directory.Size  # in this directory, that is a file offset
            if signature_end == original.stat().st_size:
                may_differ.append((directory.VirtualAddress, signature_end))
        sections = [
            (section.PointerToRawData, section.PointerToRawData + section.SizeOfRawData)
            for section in before.sections
            if section.Name in _FATBIN_SECTIONS
        ]
    return Regions(sections, may_differ)


def _open(path: Path) -> "contextlib.closing[Any]":
    try:
        return contextlib.closing(pefile.PE(str(path), fast_load=True))
    except pefile.PEFormatError as error:
        raise DamagedBinaryError(f"its headers cannot be read: {error}") from None
