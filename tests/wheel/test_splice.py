"""Test splicing: compressing an edited member of a zip by reusing the deflate blocks that the edit did not touch.

`splice.extract` unpacks the member, and returns the boundaries at which its deflate stream can be cut.
`splice.recompress` returns the new stream as `pieces`, of which each `range` is reused from the old stream.
A `FileDifference` lists the start and end of each changed part of the edited file.
"""

import random
import zipfile
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuwheel.binary.difference import FileDifference
from cuwheel.wheel import splice
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.zipwriter import ZipWriter
from tests.support.kit import write_wheel
from tests.support.zips import compressible_noise

RAW_DEFLATE = -15  # zlib's `wbits` for a stream with no header, as in a zip
MEMBER = "big.bin"
# For each edit: how far through the file it starts, and how many bytes it changes.
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(1, 5000)), min_size=1, max_size=4)


@pytest.fixture(scope="module")
def big_wheel(tmp_path_factory):
    """Return a wheel whose big member has incompressible bytes between two compressible stretches."""
    incompressible = random.Random(1).randbytes(200_000)
    content = compressible_noise(2_000_000) + incompressible + compressible_noise(2_000_000, seed=2)
    return WheelArchive(write_wheel(tmp_path_factory.mktemp("big"), "big", files={MEMBER: content}))


def inflate(deflated, archive):
    """Return what zlib makes of the member's new deflate stream."""
    return zlib.decompress(b"".join(deflated.compressed_chunks(archive, MEMBER)), RAW_DEFLATE)


def write_zip_with_small_blocks(path, content, block_size):
    """Write a zip whose one member can be cut after every `block_size` bytes, and open it."""
    deflater = zlib.compressobj(wbits=RAW_DEFLATE)
    compressed = b""
    for offset in range(0, len(content), block_size):
        compressed += deflater.compress(content[offset : offset + block_size]) + deflater.flush(zlib.Z_SYNC_FLUSH)
    compressed += deflater.flush()
    info = zipfile.ZipInfo(MEMBER)
    info.compress_type = zipfile.ZIP_DEFLATED
    info.CRC = zlib.crc32(content)
    info.file_size = len(content)
    info.compress_size = len(compressed)
    with path.open("wb") as stream:
        writer = ZipWriter(stream)
        writer.add(MEMBER, info, [compressed])
        writer.close()
    return WheelArchive(path)


@settings(max_examples=30)
@given(EDITS)
def test_splicing_gives_the_edited_bytes(big_wheel, tmp_path_factory, edits):
    path = tmp_path_factory.mktemp("splice") / "member"
    boundaries = splice.extract(big_wheel, MEMBER, path)
    with zipfile.ZipFile(big_wheel.path) as zip_file:
        original = zip_file.read(MEMBER)
    edited = bytearray(original)
    ranges = []
    for fraction, size in edits:
        start = int(fraction * (len(original) - size))
        end = start + size
        edited[start:end] = bytes(byte ^ 0x55 for byte in original[start:end])
        ranges.append((start, end))
    path.write_bytes(edited)

    deflated = splice.recompress(big_wheel, MEMBER, path, boundaries, FileDifference(sorted(ranges)))

    assert inflate(deflated, big_wheel) == edited
    assert deflated.crc == zlib.crc32(edited)
    if len(edits) == 1:
        reused_size = sum(len(piece) for piece in deflated.pieces if isinstance(piece, range))
        assert reused_size > deflated.compressed_size / 3


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_edits_that_are_a_few_blocks_apart_are_spliced_separately(tmp_path):
    content = bytearray(b"0123456789" * 60_000)
    archive = write_zip_with_small_blocks(tmp_path / "x.zip", content, block_size=20_000)
    path = tmp_path / "member"
    boundaries = splice.extract(archive, MEMBER, path)
    edited_offsets = range(5, len(content), 60_000)
    for offset in edited_offsets:
        content[offset] = 0
    path.write_bytes(content)
    ranges = [(offset, offset + 1) for offset in edited_offsets]

    deflated = splice.recompress(archive, MEMBER, path, boundaries, FileDifference(ranges))

    assert inflate(deflated, archive) == content
    assert len(deflated.pieces) > len(ranges)
