"""Find which parts of a file an edit changed, so that only those parts must be compressed again."""

import os
from typing import BinaryIO, NamedTuple

_BLOCK_SIZE = 1 << 16


class FileDifference(NamedTuple):
    """The changed parts of an edited file. All other bytes are the original's, moved `shift` bytes further on."""

    ranges: list[tuple[int, int]]  # the start and end of each changed part of the edited file, sorted
    shift: int = 0


def compare_files(original: BinaryIO, edited: BinaryIO, shift: int) -> FileDifference:
    """Compare two files block by block, given that the edit inserted `shift` bytes near the front.

    The front and the last byte always count as changed.
    """
    size = edited.seek(0, os.SEEK_END)
    ranges = [(0, shift + 1), (size - 1, size)]
    original.seek(0)
    edited.seek(shift)
    for offset in range(shift, size, _BLOCK_SIZE):
        if original.read(_BLOCK_SIZE) != edited.read(_BLOCK_SIZE):
            ranges.append((offset, offset + _BLOCK_SIZE))
    return FileDifference(sorted(ranges), shift)
