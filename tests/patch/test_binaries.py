"""Test the explicit edits of `cuwheel patch`, such as --set-rpath, on ELF files from every linker.

An edited file must work before and after `strip`. An edit that fits is made in place. LIEF, a library for editing
binaries, makes the others, and `lief_fixups` repairs its output.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- Exit code 1 means that the wheel failed, and 2 means bad input.
- `read_dynamic_entries` returns an ELF file's NEEDED, RPATH and RUNPATH entries, as readelf reads them.
- A run's `path` is the file that it wrote, and `wheel["edits"]` lists its edits.
- `compile_library` compiles a shared library. Its function `entry` returns 1 plus the sum of its `calls`, which each
  return 1.
"""

import shutil
import struct
import sys

import pytest

from cuwheel.binary import lief_worker
from cuwheel.binary.elf import in_place, lief_edit, lief_fixups
from tests.support.elf_files import without_section_headers
from tests.support.kit import (
    EXTENSION_FILE,
    compile_extension,
    compile_library,
    read_dynamic_entries,
    read_member,
    run_checked,
    run_python,
    write_demo_wheel,
)
from tests.support.tools import conda_program

PT_NULL = 0
PT_GNU_STACK = 0x6474E551
READ_WRITE = 6
READ_WRITE_EXECUTE = 7
FILE_HEADER_SIZE = 64
PROGRAM_HEADER_SIZE = 56

LINKERS = {
    "bfd": {"flags": ("-fuse-ld=bfd",)},
    # Packed relocations are a compact table, DT_RELR.
    "bfd with packed relocations": {"flags": ("-fuse-ld=bfd", "-Wl,-z,pack-relative-relocs")},
    # The linker's own relocations stay in the file, as optimisers such as BOLT need. Some are for debug information.
    "bfd with kept relocations": {"flags": ("-fuse-ld=bfd", "-g3", "-Wl,--emit-relocs,-z,pack-relative-relocs")},
    "gold": {"flags": ("-fuse-ld=gold",)},
    "lld": {
        "compiler": (sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-linux-gnu.2.17", "-O1"),
        "flags": (),
    },
}
# Data of every kind that a careless edit breaks: .bss, TLS, relocated pointers and a constructor.
CODE = """
static char big[1 << 20]; __thread int local = 3; static int four = 4; int *volatile pointer = &four; static int ready;
__attribute__((constructor)) static void start(void) { ready = 10; }
int compute(void) {
    volatile char *end = big + sizeof big - 1;
    *end = 20;
    return *end + local + *pointer + ready + entry();
}
"""
RIGHT_ANSWER = "39"  # what `compute` returns: 20 + 3 + 4 + 10, and 2 from `entry`
LONG_PATH = "$ORIGIN/" + "long" * 100 + ":$ORIGIN"  # too long to fit in place
# Libraries that every glibc system has. Adding them all takes more than a file's spare entries.
SYSTEM_LIBRARIES = ("libm.so.6", "libdl.so.2", "librt.so.1", "libutil.so.1", "libresolv.so.2", "libanl.so.1")
EDIT_FLAGS = {
    "shorter path": ["--set-rpath", "$ORIGIN"],
    "longer path": ["--set-rpath", LONG_PATH],
    "runpath": ["--set-runpath", LONG_PATH],
    "no path": ["--set-rpath", ""],
    "add": [f"--add-needed={name}" for name in SYSTEM_LIBRARIES],
    "replace": ["--replace-needed", "libused.so", "libused-under-a-longer-name.so"],
    "replace, same size": ["--replace-needed", "libused.so", "libsame.so"],
    "remove": ["--remove-needed", "libspare.so"],
    # The file needs a symbol version of libused.so. libplain.so has the same function with no version.
    "remove, with versions": ["--remove-needed", "libused.so", "--add-needed", "libplain.so"],
    "stack": ["--clear-execstack"],
}
SEARCH_PATHS_AFTER = {
    "shorter path": {"RPATH": ["$ORIGIN"], "RUNPATH": []},
    "longer path": {"RPATH": [LONG_PATH], "RUNPATH": []},
    "runpath": {"RPATH": [], "RUNPATH": [LONG_PATH]},
    "no path": {"RPATH": [], "RUNPATH": []},
}
NO_LONGER_NEEDED = {
    "replace": "libused.so",
    "replace, same size": "libused.so",
    "remove": "libspare.so",
    "remove, with versions": "libused.so",
}


def used_library(soname="libused.so", version="USED_1"):
    """Return a library that defines the function `used`."""
    return compile_library(soname, defines=("used",), version=version)


@pytest.fixture
def folder(tmp_path):
    """Return an output folder that holds every library that an edited file may need."""
    folder = tmp_path / "out"
    folder.mkdir()
    for name in ("libused.so", "libused-under-a-longer-name.so", "libsame.so"):
        (folder / name).write_bytes(used_library(name))
    (folder / "libplain.so").write_bytes(used_library("libplain.so", version=None))
    (folder / "libspare.so").write_bytes(compile_library("libspare.so"))
    return folder


def library_to_edit(tmp_path, linker="bfd"):
    """Write a library that calls libused.so, and links libspare.so without using it. Return its path."""
    options = LINKERS[linker] | {"flags": (*LINKERS[linker]["flags"], "-Wl,-z,noexecstack")}
    content = compile_library(
        "libx.so",
        calls=("used",),
        links=(used_library(), compile_library("libspare.so")),
        code=CODE,
        runpath="/some/old/build/folder",
        **options,
    )
    path = tmp_path / "libx.so"
    path.write_bytes(content)
    return path


def answer_of(path):
    """Load the library and return what its `compute` gives, or else why that failed."""
    done = run_python(f"import ctypes; print(ctypes.CDLL({str(path)!r}).compute())", LD_LIBRARY_PATH=path.parent)
    return done.stdout.strip() or done.stderr or done.returncode


def assert_works_before_and_after_strip(path):
    """Assert that the library gives the right answer, and still does once it is stripped."""
    assert answer_of(path) == RIGHT_ANSWER
    run_checked("strip", path)
    assert answer_of(path) == RIGHT_ANSWER


def overwrite_stack_header(path, segment_type=PT_GNU_STACK, flags=READ_WRITE):
    """Set the type and flags of a library's PT_GNU_STACK header."""
    content = bytearray(path.read_bytes())
    header_offsets = range(FILE_HEADER_SIZE, 1000, PROGRAM_HEADER_SIZE)  # the headers lie in the first 1000 bytes
    offset = next(offset for offset in header_offsets if struct.unpack_from("<I", content, offset) == (PT_GNU_STACK,))
    struct.pack_into("<II", content, offset, segment_type, flags)
    path.write_bytes(content)


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("edit", EDIT_FLAGS)
def test_an_edit_survives_strip(offline, tmp_path, folder, linker, edit):
    path = library_to_edit(tmp_path, linker)
    if edit == "stack":
        overwrite_stack_header(path, flags=READ_WRITE_EXECUTE)

    ran = offline("patch", path, "-o", folder, *EDIT_FLAGS[edit])

    assert ran.code == 0, ran.err
    assert ran.wheel["edits"]
    tags = read_dynamic_entries(ran.path)
    for tag, expected in SEARCH_PATHS_AFTER.get(edit, {}).items():
        assert tags[tag] == expected
    assert "" not in tags["NEEDED"]
    if edit in NO_LONGER_NEEDED:
        assert NO_LONGER_NEEDED[edit] not in tags["NEEDED"]
    assert "RWE" not in run_checked("readelf", "-lW", ran.path)  # no segment is both writable and executable
    assert_works_before_and_after_strip(ran.path)


@pytest.mark.parametrize("linker", LINKERS)
def test_a_missing_stack_header_is_added(offline, tmp_path, folder, linker):
    path = library_to_edit(tmp_path, linker)
    overwrite_stack_header(path, segment_type=PT_NULL)
    ran = offline("patch", path, "-o", folder, "--clear-execstack")
    assert "GNU_STACK" in run_checked("readelf", "-lW", ran.path), ran.err
    assert_works_before_and_after_strip(ran.path)


def test_a_file_can_grow_twice(offline, tmp_path, folder):
    grown_once = offline("patch", library_to_edit(tmp_path), "-o", tmp_path / "first", "--set-rpath", LONG_PATH).path
    grown_twice = offline("patch", grown_once, "-o", folder, "--set-rpath", LONG_PATH * 20, *EDIT_FLAGS["add"]).path
    run_checked("strip", grown_twice)
    assert answer_of(grown_twice) == RIGHT_ANSWER


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_an_edit_that_fits_is_made_in_place(offline, tmp_path, folder):
    path = library_to_edit(tmp_path)
    edited = offline("patch", path, "-o", folder, "--set-rpath", "$ORIGIN", "--add-needed", "libm.so.6").path
    assert edited.stat().st_size == path.stat().st_size
    assert read_dynamic_entries(edited)["NEEDED"][-1] == "libm.so.6"


@pytest.mark.quick
def test_a_symbol_that_shares_the_end_of_the_path_keeps_its_name(offline, tmp_path, folder):
    content = compile_library(defines=("compute",), runpath="/build/compute")
    assert content[:4096].count(b"compute\0") == 1  # the linker stores the name as the tail of the path
    path = tmp_path / "libx.so"
    path.write_bytes(content)
    edited = offline("patch", path, "-o", folder, "--set-rpath", "/a/b/c/d/e").path
    assert answer_of(edited) == "1"


@pytest.mark.parametrize("search_path", ["$ORIGIN", LONG_PATH])
def test_a_file_without_section_headers_is_edited_or_refused(offline, tmp_path, folder, search_path):
    """An edit that fits in place must succeed."""
    path = library_to_edit(tmp_path)
    path.write_bytes(without_section_headers(path.read_bytes()))
    ran = offline("patch", path, "-o", folder, "--set-rpath", search_path)
    if search_path == "$ORIGIN" or ran.code == 0:
        assert answer_of(ran.path) == RIGHT_ANSWER
    else:
        assert "nothing was written" in ran.err


def test_an_aarch64_file_grows(offline, tmp_path, folder):
    compiler = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-gnu.2.17", "-O1")
    path = tmp_path / "libx.so"
    path.write_bytes(compile_library("libx.so", code=CODE, compiler=compiler))

    edited = offline("patch", path, "-o", folder, "--set-rpath", LONG_PATH).path

    assert read_dynamic_entries(edited)["RPATH"] == [LONG_PATH]
    load_lines = [line for line in run_checked("readelf", "-lW", edited).splitlines() if "LOAD" in line]
    for line in load_lines:
        _, offset, address, *_ = line.split()
        assert (int(address, 16) - int(offset, 16)) % 0x10000 == 0, "it must load with 64 KiB pages"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("damage", "message"), [("bss", ".bss changed"), ("code", ".text changed"), ("nothing done", "DT_RPATH")]
)
def test_a_bad_edit_is_caught_and_nothing_is_written(offline, tmp_path, monkeypatch, damage, message):
    """`bss` skips cuwheel's repairs of LIEF's output, `code` corrupts the code, and `nothing done` undoes the edit."""

    def write_faulty_edit(_binary_format, source, destination, change):
        lief_edit.write_edited(source, destination, change)
        if damage == "code":
            destination.write_bytes(destination.read_bytes().replace(b"\xc3", b"\xcc"))  # ret becomes int3
        elif damage == "nothing done":
            shutil.copyfile(source, destination)

    monkeypatch.setattr(lief_worker, "write_edited", write_faulty_edit)
    if damage == "bss":
        monkeypatch.setattr(lief_fixups, "apply", lambda *_: None)

    ran = offline("patch", library_to_edit(tmp_path), "-o", "new", "--set-rpath", LONG_PATH)

    assert ran.code == 1, ran.err
    assert "nothing was written" in ran.err
    if damage != "code":  # replacing the byte damages other sections too, and only the first is named
        assert message in ran.err
    assert not list(tmp_path.glob("new/*"))


def test_a_wrong_pointer_under_a_packed_relocation_is_caught(offline, tmp_path, monkeypatch):
    """With the linker's own relocations left to it, LIEF shifts each pointer in the data twice."""
    monkeypatch.setattr(lief_worker, "write_edited", lambda _format, *arguments: lief_edit.write_edited(*arguments))
    monkeypatch.setattr(lief_edit, "_disarm_link_time_relocations", lambda _binary: None)
    path = library_to_edit(tmp_path, "bfd with kept relocations")

    ran = offline("patch", path, "-o", "new", "--set-rpath", LONG_PATH)

    assert ran.code == 1, ran.err
    assert "its relocations changed" in ran.err


def test_explicit_edits_in_a_wheel_touch_only_what_matches(offline, tmp_path):
    other = compile_library("libother.so")
    # Explicit edits need no dependencies, so a requirement that cannot be met does no harm.
    path = write_demo_wheel(tmp_path, compile_extension(), ["not-available"], files={"demo/libother.so": other})

    ran = offline("patch", path, "-o", "out", "--binary", "_core*", "--set-rpath", "$ORIGIN/x")
    assert ran.code == 0
    assert [edit["file"] for edit in ran.wheel["edits"]] == [f"demo/{EXTENSION_FILE}"]
    assert read_member(ran.path, "demo/libother.so") == other

    without_match = offline("patch", path, "-o", "out", "--binary", "nothing*", "--set-rpath", "x")
    assert without_match.code == 2


@pytest.mark.slow
def test_a_library_that_an_old_patchelf_has_grown_can_grow_again(cuwheel, tmp_path):
    """In this published wheel, a segment lies close behind the section headers."""
    flags = ("--binary", "exllamav2_kernels*", "--set-rpath", "$ORIGIN/" + "long/" * 40, "--python-version", "3.11")

    ran = cuwheel("patch", "auto-gptq==0.7.1", "-o", tmp_path / "out", *flags)

    assert ran.code == 0, ran.err


@pytest.mark.slow
def test_strings_are_appended_to_a_table_that_patchelf_left_at_the_end(offline, tmp_path, monkeypatch):
    monkeypatch.setattr(in_place, "_SMALLEST_FILE_TO_APPEND_TO", 0)
    monkeypatch.setattr(lief_worker, "write_edited", lambda *_: pytest.fail("LIEF was used"))
    original = tmp_path / "libdemo.so"
    original.write_bytes(compile_library("libdemo.so", calls=("helper",), rpath="/short"))
    run_checked(conda_program("patchelf", "patchelf"), "--force-rpath", "--set-rpath", "/somewhat/longer", original)
    helper_folder = tmp_path / ("long" * 20)
    helper_folder.mkdir()
    (helper_folder / "libhelper.so").write_bytes(compile_library("libhelper.so", defines=("helper",)))

    ran = offline("patch", original, "-o", "out", "--set-rpath", helper_folder, "--add-needed", "libhelper.so")

    assert ran.code == 0, ran.err
    assert b"somewhat" not in ran.path.read_bytes()
    call_entry = f"import ctypes; assert ctypes.CDLL({str(ran.path.absolute())!r}).entry() == 2"
    run_checked(sys.executable, "-c", call_entry)
    run_checked("strip", ran.path)
    run_checked(sys.executable, "-c", call_entry)
