"""Inflate a deflate stream, and note where its blocks begin, so that splice.py can cut it there.

Python's zlib modules cannot stop at a block, so this calls the zlib-ng inside the `zlib_ng` package through ctypes.
"""

import ctypes
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zlib_ng import zlib_ng

RAW_DEFLATE = -15  # zlib's `wbits` for the largest window and no header or trailer, as in a zip

_Z_OK = 0
_Z_BUF_ERROR = -5  # here: all the input is used
_Z_BLOCK = 5  # return at the end of each block

# The parts of `data_type`, which zlib sets on each return.
_UNUSED_BIT_COUNT = 63  # a mask for how many bits of the last byte read are unused
_IN_LAST_BLOCK = 64
_AT_END_OF_BLOCK = 128
_POSITION_BITS = _UNUSED_BIT_COUNT | _IN_LAST_BLOCK | _AT_END_OF_BLOCK

_BUFFER_SIZE = 1 << 20


class Boundary(NamedTuple):
    """The start of a block that begins on a whole byte, as about one in eight does. A stream can be cut there."""

    compressed_offset: int
    plain_offset: int  # in the inflated content


class _Stream(ctypes.Structure):
    """zlib-ng's `zng_stream`."""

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


def is_available() -> bool:
    """Return whether `inflate` works here. Not every build of the package exports zlib-ng's functions."""
    return _load_zlib_ng() is not None


def inflate(compressed_chunks: Iterable[bytes], boundaries: list[Boundary]) -> Iterator[bytes]:
    """Yield the inflated bytes, and append each boundary that is passed to `boundaries`.

    A damaged stream just ends early, so the caller must verify the checksum.
    """
    zlib = _load_zlib_ng()
    assert zlib is not None
    stream = _Stream()
    stream_pointer = ctypes.byref(stream)
    buffer = ctypes.create_string_buffer(_BUFFER_SIZE)
    if zlib.zng_inflateInit2(stream_pointer, RAW_DEFLATE) != _Z_OK:
        raise MemoryError
    stream.next_out = ctypes.addressof(buffer)
    stream.avail_out = _BUFFER_SIZE
    try:
        for chunk in compressed_chunks:
            stream.next_in = chunk
            stream.avail_in = len(chunk)
            status = _Z_OK
            while status == _Z_OK:
                status = zlib.zng_inflate(stream_pointer, _Z_BLOCK)
                # A boundary needs the end of a block, no unused bits, and a further block to follow.
                if status == _Z_OK and stream.data_type & _POSITION_BITS == _AT_END_OF_BLOCK:
                    boundaries.append(Boundary(stream.total_in, stream.total_out))
                if not stream.avail_out:
                    yield buffer.raw
                    stream.next_out = ctypes.addressof(buffer)
                    stream.avail_out = _BUFFER_SIZE
            if status != _Z_BUF_ERROR:
                break  # the stream has ended, or is damaged
        if stream.avail_out < _BUFFER_SIZE:  # a reader may take an empty piece for the end, and verify nothing
            yield ctypes.string_at(buffer, _BUFFER_SIZE - stream.avail_out)
    finally:
        zlib.zng_inflateEnd(stream_pointer)


@functools.cache
def _load_zlib_ng() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(zlib_ng.__file__)
    except OSError:
        return None
    if not hasattr(library, "zng_inflateInit2"):
        return None
    return library
