"""Test that the shortcuts in reading a wheel change nothing that is read from it.

A big binary is read through a "sparse copy", a temporary file with holes in place of the parts that are not needed.
`compile_library` compiles a shared library, `write_wheel` writes a wheel, and `offline` runs cuwheel with no package
index.

`fact_reader.read` returns all that cuwheel reads from a wheel: its `binaries`, and as `script` an outline of its Python
code, whose `roots` are the outermost packages. `elf.demands` searches a binary's machine code for what it needs of the
CPU, unless the code is too large.
"""

import io
import random

import pytest

from cuwheel.binary import elf, sparse_copy
from cuwheel.binary.source import NotInSparseCopyError
from cuwheel.errors import InputError
from cuwheel.wheel import fact_reader, splice
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.kept_binary import KeptBinary
from tests.support.kit import compile_library, write_wheel

MEMBER = "demo/libdemo.so"


@pytest.fixture
def binary(monkeypatch):
    """Return a small library, and lower the limits so that it is treated as a big one."""
    monkeypatch.setattr(sparse_copy, "_LARGEST_KEPT_CODE", 0)
    monkeypatch.setattr(fact_reader, "_LARGEST_BINARY_IN_MEMORY", 0)
    monkeypatch.setattr("cuwheel.wheel.archive._INFLATED_CHUNK_SIZE", 128)
    return compile_library("libdemo.so", flags=("-Wl,-z,separate-code",))


@pytest.fixture
def archive(binary, tmp_path):
    return WheelArchive(write_wheel(tmp_path, "demo", files={MEMBER: binary}))


def test_a_sparse_copy_leaves_out_code_that_is_too_large_to_search(binary, archive, monkeypatch):
    monkeypatch.setattr(elf.demands, "_LARGEST_SEARCHED_CODE", 0)
    copy = io.BytesIO()

    source = sparse_copy.write(archive.chunks(MEMBER), copy, leave_out_code=True)

    assert copy.getvalue() != binary
    assert elf.read(source) == elf.read(io.BytesIO(binary))


def test_a_binary_is_read_again_if_its_left_out_code_is_needed(binary, archive, tmp_path):
    with pytest.raises(NotInSparseCopyError):
        elf.read(sparse_copy.write(archive.chunks(MEMBER), io.BytesIO(), leave_out_code=True))

    assert fact_reader.read(archive, tmp_path).binaries == {MEMBER: elf.read(io.BytesIO(binary))}


def test_the_largest_binary_can_be_kept_and_gives_the_same_facts(binary, tmp_path):
    largest = binary + bytes(100)
    archive = WheelArchive(write_wheel(tmp_path, "demo", files={"demo/libsmall.so": binary, MEMBER: largest}))
    kept = KeptBinary(tmp_path / "kept")

    assert fact_reader.read(archive, tmp_path, kept=kept) == fact_reader.read(archive, tmp_path)

    assert kept.member == MEMBER
    assert kept.path.read_bytes() == largest
    assert kept.boundaries == splice.extract(archive, MEMBER, tmp_path / "extracted")


@pytest.mark.parametrize("size", [1 << 20, (1 << 20) + 1])  # the first fills the inflater's buffer exactly
def test_a_kept_binary_is_compared_with_its_checksum(binary, tmp_path, size):
    archive = WheelArchive(write_wheel(tmp_path, "demo", files={MEMBER: binary.ljust(size, b"\0")}))
    archive.members[MEMBER].CRC ^= 1
    kept = KeptBinary(tmp_path / "kept")

    with pytest.raises(InputError, match="does not match its checksum"):
        fact_reader.read(archive, tmp_path, kept=kept)

    assert not kept.member


def test_patch_inflates_the_largest_binary_once_and_writes_the_same_wheel(archive, offline, tmp_path, monkeypatch):
    inflated = []
    verify_chunks = WheelArchive.verify_chunks

    def counting_verify_chunks(self, member, content):
        inflated.append(member)
        return verify_chunks(self, member, content)

    def patch_into(folder):
        assert offline("patch", archive.path, "--set-rpath", "$ORIGIN/lib", "-o", folder).code == 0
        return (folder / archive.path.name).read_bytes()

    monkeypatch.setattr(WheelArchive, "verify_chunks", counting_verify_chunks)
    monkeypatch.setattr(sparse_copy, "_LARGEST_KEPT_CODE", 1 << 30)  # or it is read again, for its left-out code

    when_unseen = patch_into(tmp_path / "unseen")

    assert inflated.count(MEMBER) == 1
    assert when_unseen == patch_into(tmp_path / "seen") != archive.path.read_bytes()


def test_two_members_can_be_read_in_turns_from_a_wheel_that_is_held_open(tmp_path):
    contents = {"demo/a": random.Random(1).randbytes(1 << 20), "demo/b": random.Random(2).randbytes(1 << 20)}

    with WheelArchive(write_wheel(tmp_path, "demo", files=contents)).held_open() as archive:
        first = archive.chunks("demo/a")
        start = next(first)
        assert archive.read("demo/b") == contents["demo/b"]
        assert start != contents["demo/a"]
        assert start + b"".join(first) == contents["demo/a"]


def test_a_repeated_check_gives_the_same_sizes_until_the_wheel_changes(offline, tmp_path):
    path = write_wheel(tmp_path, "demo", files={MEMBER: compile_library("libdemo.so")})
    first = offline("check", path).wheel["size"]
    assert offline("check", path).wheel["size"] == first

    write_wheel(tmp_path, "demo", files={"demo/data": "x" * 100_000})

    assert offline("check", path).wheel["size"]["installed_bytes"] > 100_000 > first["installed_bytes"]


@pytest.mark.parametrize(("room", "is_inflated_once"), [(1 << 20, True), (0, False)])
def test_a_python_source_is_inflated_once_if_there_is_room_for_it(tmp_path, monkeypatch, room, is_inflated_once):
    archive = WheelArchive(write_wheel(tmp_path, "demo", files={"demo/__init__.py": "import ctypes\n"}))
    inflated = []
    chunks = WheelArchive.chunks
    monkeypatch.setattr(WheelArchive, "chunks", lambda self, member: inflated.append(member) or chunks(self, member))
    monkeypatch.setattr(WheelArchive, "_room_for_sources", room)

    assert fact_reader.read(archive, tmp_path).script.roots == ("demo",)
    assert (inflated.count("demo/__init__.py") == 1) == is_inflated_once
