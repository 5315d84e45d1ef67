"""Every edit, on the output of every linker: the result must work before and after `strip`."""

import shutil
import struct
import sys

import pytest

from cuwheel.binary import isolated, relink
from tests.support.kit import EXTENSION, dynamic, extension, library, member, package, python, sh

LINKERS = {
    "bfd": {"flags": ("-fuse-ld=bfd",)},
    "bfd with packed relocations": {"flags": ("-fuse-ld=bfd", "-Wl,-z,pack-relative-relocs")},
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
LONG = "$ORIGIN/" + "long" * 100 + ":$ORIGIN"
EDITS = {
    "shorter path": (["--set-rpath", "$ORIGIN"], {"RPATH": ["$ORIGIN"], "RUNPATH": []}),
    "longer path": (["--set-rpath", LONG], {"RPATH": [LONG], "RUNPATH": []}),
    "runpath": (["--set-runpath", LONG], {"RPATH": [], "RUNPATH": [LONG]}),
    "no path": (["--set-rpath", ""], {"RPATH": [], "RUNPATH": []}),
    "add": (
        [
            f"--add-needed=lib{name}"
            for name in ("m.so.6", "dl.so.2", "rt.so.1", "util.so.1", "resolv.so.2", "anl.so.1")
        ],
        {},
    ),
    "replace": (["--replace-needed", "libused.so", "libused-under-a-longer-name.so"], {}),
    "replace, same size": (["--replace-needed", "libused.so", "libsame.so"], {}),
    "remove": (["--remove-needed", "libspare.so"], {}),
    "remove, with versions": (["--remove-needed", "libused.so", "--add-needed", "libplain.so"], {}),
    "stack": (["--clear-execstack"], {}),
}


def used(soname="libused.so", version="USED_1"):
    return library(soname, defines=("used",), version=version)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "out").mkdir()
    for name in ("libused.so", "libused-under-a-longer-name.so", "libsame.so"):
        (folder / name).write_bytes(used(name))
    (folder / "libplain.so").write_bytes(used("libplain.so", None))
    (folder / "libspare.so").write_bytes(library("libspare.so"))
    return folder


def subject(tmp_path, linker="bfd", stack="noexecstack"):
    options = LINKERS[linker] | {"flags": (*LINKERS[linker]["flags"], f"-Wl,-z,{stack}")}
    content = library(
        "libx.so",
        calls=("used",),
        links=(used(), library("libspare.so")),
        code=CODE,
        runpath="/some/old/build/folder",
        **options,
    )
    (tmp_path / "libx.so").write_bytes(content)
    return tmp_path / "libx.so"


def computes(path):
    done = python(f"import ctypes; print(ctypes.CDLL({str(path)!r}).compute())", LD_LIBRARY_PATH=path.parent)
    return done.stdout.strip() or done.stderr or done.returncode


def with_stack_header(path, kind=None, flags=None):
    data = bytearray(path.read_bytes())
    at = next(at for at in range(64, 1000, 56) if struct.unpack_from("<I", data, at)[0] == 0x6474E551)
    struct.pack_into("<II", data, at, 0x6474E551 if kind is None else kind, flags or 6)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_survives_strip(offline, tmp_path, folder, linker, edit):
    flags, expected = EDITS[edit]
    path = with_stack_header(subject(tmp_path, linker), flags=7) if edit == "stack" else subject(tmp_path, linker)
    ran = offline("patch", path, "-o", folder, *flags)
    assert (ran.code, bool(ran.wheel["edits"])) == (0, True), ran.err
    tags = dynamic(ran.path)
    assert {tag: tags[tag] for tag in expected} == expected
    assert not {
        "libused.so" if edit.startswith(("replace", "remove,")) else "",
        "libspare.so" if edit == "remove" else "",
    } & set(tags["NEEDED"])
    assert "RWE" not in sh("readelf", "-lW", ran.path)
    assert computes(ran.path) == "39"
    sh("strip", ran.path)
    assert computes(ran.path) == "39"


@pytest.mark.parametrize("linker", LINKERS)
def test_a_missing_stack_header_is_added(offline, tmp_path, folder, linker):
    ran = offline("patch", with_stack_header(subject(tmp_path, linker), kind=0), "-o", folder, "--clear-execstack")
    assert "GNU_STACK" in sh("readelf", "-lW", ran.path), ran.err
    assert computes(ran.path) == "39"
    sh("strip", ran.path)
    assert computes(ran.path) == "39"


def test_a_file_can_grow_twice(offline, tmp_path, folder):
    first = offline("patch", subject(tmp_path), "-o", tmp_path / "first", "--set-rpath", LONG).path
    second = offline("patch", first, "-o", folder, "--set-rpath", LONG * 20, *EDITS["add"][0]).path
    sh("strip", second)
    assert computes(second) == "39"


def test_an_edit_with_room_moves_nothing(offline, tmp_path, folder):
    path = subject(tmp_path)
    edited = offline("patch", path, "-o", folder, "--set-rpath", "$ORIGIN", "--add-needed", "libm.so.6").path
    assert edited.stat().st_size == path.stat().st_size
    assert dynamic(edited)["NEEDED"][-1] == "libm.so.6"


def test_a_symbol_that_shares_the_end_of_the_path_keeps_its_name(offline, tmp_path, folder):
    (path := tmp_path / "libx.so").write_bytes(library(defines=("compute",), runpath="/build/compute"))
    assert path.read_bytes()[:4096].count(b"compute\0") == 1
    assert computes(offline("patch", path, "-o", folder, "--set-rpath", "/a/b/c/d/e").path) == "1"


@pytest.mark.parametrize("path", ["$ORIGIN", LONG])
def test_a_file_without_section_headers_is_edited_or_refused(offline, tmp_path, folder, path):
    data = (file := subject(tmp_path)).read_bytes()
    file.write_bytes(data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:])
    ran = offline("patch", file, "-o", folder, "--set-rpath", path)
    assert computes(ran.path) == "39" if path == "$ORIGIN" or ran.code == 0 else "nothing was written" in ran.err


def test_an_aarch64_file_grows(offline, tmp_path, folder):
    compiler = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-gnu.2.17", "-O1")
    (path := tmp_path / "libx.so").write_bytes(library("libx.so", code=CODE, compiler=compiler))
    edited = offline("patch", path, "-o", folder, "--set-rpath", LONG).path
    loads = [line.split() for line in sh("readelf", "-lW", edited).splitlines() if "LOAD" in line]
    assert dynamic(edited)["RPATH"] == [LONG]
    assert all((int(load[2], 16) - int(load[1], 16)) % 0x10000 == 0 for load in loads), "it must load with 64 KiB pages"


@pytest.mark.parametrize(
    ("damage", "said"), [("bss", ".bss changed"), ("code", ".text changed"), ("nothing done", "DT_RPATH")]
)
def test_a_bad_edit_is_caught_and_nothing_is_written(offline, tmp_path, monkeypatch, damage, said):
    path, real = subject(tmp_path), relink.relink

    def faulty(source, destination, change):
        real(source, destination, change)
        if damage == "code":
            destination.write_bytes(destination.read_bytes().replace(b"\xc3", b"\xcc"))
        elif damage == "nothing done":
            shutil.copyfile(source, destination)

    monkeypatch.setattr(isolated, "call", lambda _, *arguments: faulty(*arguments))
    if damage == "bss":
        monkeypatch.setattr(relink, "tidy", lambda *_: None)
    ran = offline("patch", path, "-o", "new", "--set-rpath", LONG)
    assert (ran.code, "nothing was written" in ran.err, damage == "code" or said in ran.err) == (1, True, True), ran.err
    assert not list(tmp_path.glob("new/*"))


def test_explicit_edits_in_a_wheel_touch_only_what_matches(offline, tmp_path):
    other = library("libother.so")
    path = package(tmp_path, extension(), ["not-available"], files={"demo/libother.so": other})
    ran = offline("patch", path, "-o", "out", "--binary", "_core*", "--set-rpath", "$ORIGIN/x")
    assert (ran.code, [edit["file"] for edit in ran.wheel["edits"]]) == (0, [f"demo/{EXTENSION}"])
    assert member(ran.path, "demo/libother.so") == other
    assert offline("patch", path, "-o", "out", "--binary", "nothing*", "--set-rpath", "x").code == 2
