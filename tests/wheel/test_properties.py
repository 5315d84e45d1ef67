"""Seeded property tests of the zip writer and the edits, and each parser against changed input."""

import email
import io
import random
import signal
import struct
import zipfile
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuwheel.binary import elf, isolated
from cuwheel.binary.change import Change
from cuwheel.binary.edit import edit
from cuwheel.binary.layout import Layout
from cuwheel.binary.source import Source
from cuwheel.errors import StepError
from cuwheel.wheel import metadata, zipwriter
from tests.support import samples
from tests.support.fuzzing import TARGETS, fatbin_of
from tests.support.kit import dynamic, library, python

NAMES = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\\"), min_size=1, max_size=40)
DATES = st.tuples(st.integers(1980, 2107), *(st.integers(1, top) for top in (12, 31, 23, 59)), st.sampled_from([0, 58]))
MEMBERS = st.dictionaries(
    NAMES, st.tuples(st.binary(max_size=300), st.booleans(), DATES, st.integers(0, 0o777)), max_size=8
)


@given(MEMBERS, st.sampled_from([zipwriter.LIMIT, 150]), st.sampled_from([zipwriter.COUNT_LIMIT, 3]))
def test_zipfile_reads_back_what_the_writer_wrote(members, limit, count_limit):
    """Lower limits make it write Zip64 records for some members and not for others."""
    stream = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipwriter, "LIMIT", limit)
        patch.setattr(zipwriter, "COUNT_LIMIT", count_limit)
        writer = zipwriter.ZipWriter(stream)
        for name, (content, deflated, date, mode) in members.items():
            stored, info = zlib.compress(content)[2:-4] if deflated else content, zipfile.ZipInfo(name, date)
            info.compress_type, info.CRC, info.external_attr = 8 * deflated, zlib.crc32(content), mode << 16
            info.file_size, info.compress_size = len(content), len(stored)
            writer.add(name, info, [stored[:5], stored[5:]])
        writer.close()
    with zipfile.ZipFile(stream) as archive:
        found = [
            (i.filename, (archive.read(i), i.compress_type == 8, i.date_time, i.external_attr >> 16))
            for i in archive.filelist
        ]
    assert found == list(members.items())


WORDS = st.text("abc$/{}._-\u00e9 ", min_size=1, max_size=60)


@settings(max_examples=30)
@given(
    st.sampled_from([{}, {"rpath": "/a/long/path/with/room/in/it"}, {"runpath": "$ORIGIN"}]),
    st.lists(st.tuples(st.none() | st.lists(WORDS, max_size=3).map(tuple), st.booleans(), st.booleans()), max_size=2),
    st.none() | st.text("abcxyz", min_size=1, max_size=30).map("lib{}.so".format),
)
def test_edits_give_what_readelf_reads_and_ld_so_runs(tmp_path_factory, paths, rounds, new_name):
    path = (folder := tmp_path_factory.mktemp("edited")) / "libuser.so"
    path.write_bytes(library("libuser.so", calls=("cublasOld",), links=(samples.cublas(),), **paths))
    expected = dynamic(path)
    for search_path, runpath, add in rounds:
        rename = {expected["NEEDED"][0]: new_name} if new_name else {}
        change = Change(search_path, runpath, add=("libm.so.6",) * add, rename=rename)
        with path.open("rb") as stream:
            before = elf.read(stream)
        edit(path, before, change, path.name)
        needed = [rename.get(name, name) for name in expected["NEEDED"]]
        expected["NEEDED"] = needed + ["libm.so.6"] * (add and "libm.so.6" not in needed)
        if search_path is not None:
            expected |= {"RPATH": [], "RUNPATH": []} | {
                "RUNPATH" if runpath else "RPATH": [":".join(search_path)][: len(search_path)]
            }
    found = dynamic(path)
    assert found | {"NEEDED": sorted(found["NEEDED"])} == expected | {"NEEDED": sorted(expected["NEEDED"])}
    (folder / expected["NEEDED"][0]).write_bytes(
        library(expected["NEEDED"][0], defines=("cublasOld",), version="libcublas.so.12")
    )
    assert python(f"import ctypes; print(ctypes.CDLL({str(path)!r}).entry())", LD_LIBRARY_PATH=folder).stdout == "2\n"


@given(
    st.lists(
        st.sampled_from(["Name: a", "requires-dist: b", "Requires-Dist: c;\n  extra == 'd'", "License: e\n f"]),
        min_size=1,
    ),
    st.sampled_from(["", "\n", "\n\nRequires-Dist: in the description\n"]),
    st.sampled_from(["\n", "\r\n"]),
    st.lists(st.sampled_from(["x>=1", "y"]), max_size=3),
)
def test_a_metadata_edit_changes_one_field_and_nothing_else(lines, body, newline, values):
    text = ("\n".join(lines) + body).replace("\n", newline).encode()
    before, after = map(email.message_from_bytes, (text, metadata.with_field(text, "Requires-Dist", values)))
    assert (after.get_all("Requires-Dist", []), after.get_payload()) == (values, before.get_payload())
    del before["Requires-Dist"], after["Requires-Dist"]
    assert after.items() == before.items()


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_takes_changed_input(tmp_path, name):
    """A short, seeded round of what scripts/fuzz.py does for ten minutes."""
    (run, seeds), chance = TARGETS[name], random.Random(1)
    assert any([run(seed, tmp_path) for seed in seeds()])  # noqa: C419 - each is to be run
    for seed in seeds():
        for _ in range(40):
            data = bytearray(seed)
            for at in chance.sample(range(min(len(data), 2000)), 2):
                data[at] = chance.choice([0, 255, *data[:9]])
            run(bytes(data[: chance.choice([len(data), at])]), tmp_path)


def changed(data, at, value):
    return data[:at] + struct.pack("<Q", value) + data[at + 8 :]


def test_what_fuzzing_found_in_the_edits(tmp_path):
    """A stack header's offset had LIEF fill gigabytes, and a section's offset had the verifier seek past any file."""
    sound = library(defines=("f",))
    layout = Layout(Source(io.BytesIO(sound)))
    stack = layout.segments_at + 56 * layout.segments.index(layout.segment(0x6474E551))
    for data in (changed(sound, stack + 8, 1 << 31), changed(sound, layout.sections_at + 64 + 24, 1 << 62)):
        (path := tmp_path / "binary").write_bytes(data)
        with pytest.raises(StepError, match="has an impossible place"):
            edit(path, elf.read(io.BytesIO(data)), Change(add=("libm.so.6",)), "binary")


def test_a_crash_in_lief_is_one_error_and_the_next_edit_works(tmp_path):
    (path := tmp_path / "binary").write_bytes(data := library(defines=("f",)))
    isolated.call("relink", path, tmp_path / "first", change := Change(add=("libm.so.6",)))
    isolated._idle[-1].send_signal(signal.SIGSEGV)
    with pytest.raises(StepError, match=r"binary cannot be edited safely.*LIEF crashed on it"):
        edit(path, elf.read(io.BytesIO(data)), change, "binary")
    edit(path, elf.read(io.BytesIO(data)), change, "binary")
    assert "libm.so.6" in dynamic(path)["NEEDED"]


# Each once raised something other than one of cuwheel's errors.
CRASHES = [
    ("fatbin", fatbin_of(1, bytes(8), 0x8000, 1 << 63)),
    ("fatbin", fatbin_of(1, bytes(8), 0x8000, 1 << 50)),
    ("fatbin", fatbin_of(1, bytes(8), 0x2000, 1 << 31)),
]


@pytest.mark.parametrize(("name", "data"), CRASHES, ids=range(len(CRASHES)))
def test_what_fuzzing_found(tmp_path, name, data):
    assert not TARGETS[name][0](data, tmp_path)
