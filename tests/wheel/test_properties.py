"""Test the zip writer and edits to METADATA with seeded random input, and each parser with mutated input.

From the shared fixtures and helpers:
- `FUZZ_TARGETS` has each parser with its `seeds`, which are valid inputs. `accepts` returns whether the parser took an
  input, and raises if the parser failed with anything but one of cuwheel's own errors.
- `make_fatbin_for` makes a fatbin, a container of GPU code.
"""

import email
import io
import random
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuwheel.wheel import metadata, zipwriter
from tests.support.elf_files import IMAGE_KIND_PTX, LZ4_FLAG, ZSTD_FLAG, make_fatbin_for
from tests.support.fuzzing import FUZZ_TARGETS

NAMES = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\\"), min_size=1, max_size=40)
DATES = st.tuples(
    st.integers(1980, 2107),  # year
    st.integers(1, 12),  # month
    st.integers(1, 31),  # day
    st.integers(1, 23),  # hour
    st.integers(1, 59),  # minute
    st.sampled_from([0, 58]),  # second, which a zip holds only if it is even
)
METHODS = st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
MODES = st.integers(0, 0o777)
MEMBERS = st.dictionaries(NAMES, st.tuples(st.binary(max_size=300), METHODS, DATES, MODES), max_size=8)


def add_member(writer, name, content, method, date, mode):
    """Compress `content` if the method says so, and hand it to the writer in two pieces."""
    stored = content
    if method == zipfile.ZIP_DEFLATED:
        stored = zlib.compress(content)[2:-4]  # without zlib's header and checksum
    info = zipfile.ZipInfo(name, date)
    info.compress_type = method
    info.CRC = zlib.crc32(content)
    info.external_attr = mode << 16
    info.file_size = len(content)
    info.compress_size = len(stored)
    writer.add(name, info, [stored[:5], stored[5:]])


@given(MEMBERS, st.sampled_from([zipwriter.ZIP64_SIZE, 150]), st.sampled_from([zipwriter.ZIP64_COUNT, 3]))
def test_zipfile_reads_back_what_the_writer_wrote(members, zip64_size, zip64_count):
    """Lower limits make the writer use Zip64 records for some members and not for others."""
    stream = io.BytesIO()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(zipwriter, "ZIP64_SIZE", zip64_size)
        monkeypatch.setattr(zipwriter, "ZIP64_COUNT", zip64_count)
        writer = zipwriter.ZipWriter(stream)
        for name, member in members.items():
            add_member(writer, name, *member)
        writer.close()

    read_back = []
    with zipfile.ZipFile(stream) as archive:
        for info in archive.infolist():
            member = (archive.read(info), info.compress_type, info.date_time, info.external_attr >> 16)
            read_back.append((info.filename, member))
    assert read_back == list(members.items())


HEADERS = st.sampled_from(["Name: a", "requires-dist: b", "Requires-Dist: c;\n  extra == 'd'", "License: e\n f"])


@pytest.mark.quick  # fast, and needs no download, Wine or act
@given(
    headers=st.lists(HEADERS, min_size=1),
    body=st.sampled_from(["", "\n", "\n\nRequires-Dist: in the description\n"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    values=st.lists(st.sampled_from(["x>=1", "y"]), max_size=3),
)
def test_a_metadata_edit_changes_one_field_and_nothing_else(headers, body, newline, values):
    text = ("\n".join(headers) + body).replace("\n", newline).encode()
    before = email.message_from_bytes(text)
    after = email.message_from_bytes(metadata.with_field(text, "Requires-Dist", values))

    assert after.get_all("Requires-Dist", []) == values
    assert after.get_payload() == before.get_payload()
    del before["Requires-Dist"]
    del after["Requires-Dist"]
    assert after.items() == before.items()


def mutate(seed, rng):
    """Return the input with two bytes changed, and half of the time cut off at the second of those bytes."""
    data = bytearray(seed)
    offsets = rng.sample(range(min(len(data), 2000)), 2)
    for offset in offsets:
        data[offset] = rng.choice([0, 255, *data[:9]])
    length = rng.choice([len(data), offsets[-1]])
    return bytes(data[:length])


@pytest.mark.parametrize("name", FUZZ_TARGETS)
def test_a_parser_does_not_crash_on_mutated_input(tmp_path, name):
    """A short, seeded round of what scripts/fuzz.py does for ten minutes."""
    target = FUZZ_TARGETS[name]
    seeds = list(target.seeds())
    accepted_seeds = [seed for seed in seeds if target.accepts(seed, tmp_path)]
    assert accepted_seeds

    rng = random.Random(1)
    for seed in seeds:
        for _ in range(40):
            target.accepts(mutate(seed, rng), tmp_path)


# Inputs that fuzzing found to crash a parser: GPU code that claims a huge size when decompressed.
CRASHES = [
    ("fatbin", make_fatbin_for(IMAGE_KIND_PTX, bytes(8), ZSTD_FLAG, decompressed_size=1 << 63)),
    ("fatbin", make_fatbin_for(IMAGE_KIND_PTX, bytes(8), ZSTD_FLAG, decompressed_size=1 << 50)),
    ("fatbin", make_fatbin_for(IMAGE_KIND_PTX, bytes(8), LZ4_FLAG, decompressed_size=1 << 31)),
]


@pytest.mark.quick
@pytest.mark.parametrize(("name", "data"), CRASHES, ids=range(len(CRASHES)))
def test_an_input_that_once_crashed_a_parser_is_refused(tmp_path, name, data):
    assert not FUZZ_TARGETS[name].accepts(data, tmp_path)
