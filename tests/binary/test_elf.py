"""Test random edits to ELF files, and damaged files with which fuzzing once broke the reader or an edit.

cuwheel makes an edit in place if it fits. Otherwise LIEF, a library for editing binaries, makes it in a worker process.
A `Change` lists the edits, and its `add` the libraries to start needing. A binary's `defects` say how it is damaged.

From the shared fixtures and helpers:
- `read_dynamic_entries` returns an ELF file's NEEDED, RPATH and RUNPATH entries, as readelf reads them.
- `compile_library` compiles a shared library. Its function `entry` returns 1 plus the sum of its `calls`, which each
  return 1.
- `samples.fake_cublas` is a tiny stand-in for cuBLAS, which defines `cublasOld`.
"""

import io
import signal
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuwheel.binary import elf, lief_worker
from cuwheel.binary.change import Change
from cuwheel.binary.edit import edit_binary
from cuwheel.binary.elf.constants import DT_SYMTAB, PROGRAM_HEADER_SIZE, PT_GNU_STACK, SECTION_HEADER_SIZE, SYMBOL_SIZE
from cuwheel.binary.elf.layout import ElfLayout
from cuwheel.binary.facts import BinaryFormat
from cuwheel.binary.source import ByteSource
from cuwheel.errors import StepError
from tests.support import samples
from tests.support.kit import compile_library, read_dynamic_entries, run_python

P_OFFSET = 8  # in a program header
SH_OFFSET = 24  # in a section header
NEED_LIBM = Change(add=("libm.so.6",))

INITIAL_PATHS = st.sampled_from([{}, {"rpath": "/a/long/path/with/room/in/it"}, {"runpath": "$ORIGIN"}])
PATH_ENTRIES = st.text("abc$/{}._-\u00e9 ", min_size=1, max_size=60)
SEARCH_PATHS = st.none() | st.lists(PATH_ENTRIES, max_size=3).map(tuple)
# For each edit: its search path, whether that is a DT_RUNPATH, and whether it adds libm.
EDITS = st.lists(st.tuples(SEARCH_PATHS, st.booleans(), st.booleans()), max_size=2)
NEW_NAMES = st.none() | st.text("abcxyz", min_size=1, max_size=30).map("lib{}.so".format)


def edit_file(path, change):
    """Read an ELF file's tables, and apply a change to the file."""
    with path.open("rb") as stream:
        before = elf.read(stream)
    edit_binary(path, before, change, path.name)


def tags_after(tags, change):
    """Work out, without cuwheel's own code, what readelf should show after a change."""
    needed = [change.rename.get(name, name) for name in tags["NEEDED"]]
    needed += [name for name in change.add if name not in needed]
    if change.search_path is None:
        return tags | {"NEEDED": needed}
    expected = {"NEEDED": needed, "RPATH": [], "RUNPATH": []}
    if change.search_path:
        tag = "RUNPATH" if change.runpath else "RPATH"
        expected[tag] = [":".join(change.search_path)]
    return expected


@settings(max_examples=30)
@given(INITIAL_PATHS, EDITS, NEW_NAMES)
def test_an_edited_library_has_the_expected_tags_and_still_runs(
    tmp_path_factory, initial_paths, edits, new_cublas_name
):
    folder = tmp_path_factory.mktemp("edited")
    path = folder / "libuser.so"
    path.write_bytes(
        compile_library("libuser.so", calls=("cublasOld",), links=(samples.fake_cublas(),), **initial_paths)
    )
    expected = read_dynamic_entries(path)

    for search_path, as_runpath, adds_libm in edits:
        rename = {expected["NEEDED"][0]: new_cublas_name} if new_cublas_name else {}
        add = ("libm.so.6",) if adds_libm else ()
        change = Change(search_path, runpath=as_runpath, add=add, rename=rename)
        edit_file(path, change)
        expected = tags_after(expected, change)

    actual = read_dynamic_entries(path)
    assert sorted(actual["NEEDED"]) == sorted(expected["NEEDED"])
    assert actual["RPATH"] == expected["RPATH"]
    assert actual["RUNPATH"] == expected["RUNPATH"]
    cublas_name = expected["NEEDED"][0]
    (folder / cublas_name).write_bytes(compile_library(cublas_name, defines=("cublasOld",), version="libcublas.so.12"))
    done = run_python(f"import ctypes; print(ctypes.CDLL({str(path)!r}).entry())", LD_LIBRARY_PATH=folder)
    assert done.stdout == "2\n"


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_an_impossible_offset_in_a_header_stops_the_edit(tmp_path):
    """Unchecked, the first offset makes LIEF fill gigabytes, and the second makes the edit's verifier seek too far."""
    content = compile_library(defines=("f",))
    layout = ElfLayout(ByteSource(io.BytesIO(content)))
    stack_index = layout.segments.index(layout.segment(PT_GNU_STACK))
    stack_header = layout.segment_table_offset + stack_index * PROGRAM_HEADER_SIZE
    first_section_header = layout.section_table_offset + SECTION_HEADER_SIZE
    path = tmp_path / "binary"
    for field_offset, value in ((stack_header + P_OFFSET, 1 << 31), (first_section_header + SH_OFFSET, 1 << 62)):
        damaged = bytearray(content)
        struct.pack_into("<Q", damaged, field_offset, value)
        path.write_bytes(damaged)
        with pytest.raises(StepError, match="has an impossible place"):
            edit_file(path, NEED_LIBM)


def test_a_crash_in_lief_is_one_error_and_the_next_edit_works(tmp_path, monkeypatch):
    path = tmp_path / "binary"
    path.write_bytes(compile_library(defines=("f",)))
    lief_worker.write_edited(BinaryFormat.ELF, path, tmp_path / "first", NEED_LIBM)
    worker = lief_worker._idle_workers[-1]
    monkeypatch.setattr(worker, "poll", lambda: None)  # so that it seems to crash only once it has the request
    worker.send_signal(signal.SIGSEGV)

    with pytest.raises(StepError, match=r"binary cannot be edited safely.*LIEF crashed on it"):
        edit_file(path, NEED_LIBM)

    edit_file(path, NEED_LIBM)
    assert "libm.so.6" in read_dynamic_entries(path)["NEEDED"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_worker_that_was_started_ahead_makes_the_edit_unless_it_has_died(tmp_path, is_killed):
    path = tmp_path / "binary"
    path.write_bytes(compile_library(defines=("f",)))
    lief_worker.start_ahead()
    worker = lief_worker._idle_workers[-1]
    if is_killed:
        worker.kill()
        worker.wait()

    lief_worker.write_edited(BinaryFormat.ELF, path, tmp_path / "edited", NEED_LIBM)

    assert "libm.so.6" in read_dynamic_entries(tmp_path / "edited")["NEEDED"]
    assert (lief_worker._idle_workers[-1] is not worker) == is_killed


def test_symbols_that_all_name_one_huge_string_are_a_defect():
    short_names = [f"f{number}" for number in range(3000)]
    content = bytearray(compile_library(defines=(*short_names, "x" * 100_000)))
    layout = ElfLayout(ByteSource(io.BytesIO(content)))
    huge_name_offset = layout.strings.index(b"x" * 99)
    symbol_table_offset = layout.table_offset(DT_SYMTAB)
    for number in range(1, len(layout.symbols)):
        struct.pack_into("<I", content, symbol_table_offset + number * SYMBOL_SIZE, huge_name_offset)

    assert elf.read(io.BytesIO(content)).defects == ("its tables name far more text than it holds",)
