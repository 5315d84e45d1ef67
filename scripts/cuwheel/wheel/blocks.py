"""Inflate a member and note where its deflate blocks begin.

Python's zlib modules cannot stop at a block, so this calls the zlib-ng inside the `zlib_ng` package directly.
"""

import ctypes
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zlib_ng import zlib_ng

_Z_BLOCK, _Z_OK, _Z_BUF_ERROR = 5, 0, -5
_AT_BOUNDARY, _AFTER_LAST, _SPARE_BITS = 128, 64, 63
_BUFFER = 1 << 18


class Boundary(NamedTuple):
    """A block that begins on a whole byte, as about one in eight does. A stream can be cut and joined there."""

    stored: int
    plain: int


class _Stream(ctypes.Structure):
    _fields_ = (
        ("next_in", ctypes.c_char_p),
        ("avail_in", ctypes.c_uint32),
        ("total_in", ctypes.c_size_t),
        ("next_out", ctypes.c_void_p),
        ("avail_out", ctypes.c_uint32),
        ("total_out", ctypes.c_size_t),
        ("private", ctypes.c_void_p * 5),
        ("data_type", ctypes.c_int),
        ("adler", ctypes.c_uint32),
        ("reserved", ctypes.c_ulong),
    )


@functools.cache
def library() -> ctypes.CDLL | None:
    """None where the package does not export zlib-ng's functions."""
    try:
        loaded = ctypes.CDLL(zlib_ng.__file__)
    except OSError:
        return None
    return loaded if hasattr(loaded, "zng_inflateInit2") else None


def inflate(stored: Iterable[bytes], boundaries: list[Boundary]) -> Iterator[memoryview]:
    """The plain bytes, in a buffer that is reused. Stops early, without an error, if the stream is damaged."""
    zlib, stream, buffer = library(), _Stream(), ctypes.create_string_buffer(_BUFFER)
    assert zlib is not None
    state = ctypes.byref(stream)
    if zlib.zng_inflateInit2(state, -15) != _Z_OK:
        raise MemoryError
    try:
        for data in stored:
            stream.next_in, stream.avail_in, status = data, len(data), _Z_OK
            while status == _Z_OK:
                stream.next_out, stream.avail_out = ctypes.addressof(buffer), _BUFFER
                status = zlib.zng_inflate(state, _Z_BLOCK)
                yield memoryview(buffer).cast("B")[: _BUFFER - stream.avail_out]
                if status == _Z_OK and stream.data_type & (_AT_BOUNDARY | _AFTER_LAST | _SPARE_BITS) == _AT_BOUNDARY:
                    boundaries.append(Boundary(stream.total_in, stream.total_out))
            if status != _Z_BUF_ERROR:
                return
    finally:
        zlib.zng_inflateEnd(state)
