"""Wheels as tools make them, and wheels that are damaged or built to exhaust the machine."""

import io
import struct
import zipfile
from pathlib import Path

import pytest

from cuwheel.binary import elf
from cuwheel.wheel import directory
from tests.support import dlls, standins
from tests.support.errors import NAME, assert_one_error
from tests.support.fuzzing import fatbin_of
from tests.support.kit import EXTENSION, extension, import_error, library, member, package, record_hash, wheel

COMMANDS = ("check", "wrap", "patch", "smoke")
DATA = "demo/donn\u00e9es \u6570.txt"


class Pipe(io.BytesIO):
    """zipfile writes data descriptors to a stream in which it cannot go back."""

    def seek(self, *_):
        raise OSError


def repacked(path, stream=None, rename=str, method=zipfile.ZIP_DEFLATED, zip64=False, extra=()):
    stream = stream or io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(stream, "w") as new:
        for name, content in (*extra, *((name, old.read(name)) for name in old.namelist())):
            (info := zipfile.ZipInfo("x")).filename, info.compress_type = rename(name), method
            with new.open(info, "w", force_zip64=zip64) as file:
                file.write(content)
    path.write_bytes(stream.getvalue())
    return path


def unflagged(path):
    """UTF-8 names with nothing to say so, as older Info-ZIP writes them."""
    data = bytearray(path.read_bytes())
    for mark, flags in ((b"PK\3\4", 7), (b"PK\1\2", 9)):
        at = -1
        while (at := data.find(mark, at + 1)) >= 0:
            data[at + flags] &= ~8
    path.write_bytes(data)
    return path


def without_sections(path):
    data = member(path, name := f"demo/{EXTENSION}")
    bare = data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:]
    return package(path.parent, bare, ["nvidia-cublas-cu12"], files={DATA: "text", name: bare})


def renamed(old, new):
    return lambda path: path.rename(path.with_name(path.name.replace(old, new)))


def local_version(path):
    binary = member(path, f"demo/{EXTENSION}")
    return package(path.parent, binary, ["nvidia-cublas-cu12"], files={DATA: "text"}, version="1.0+cu126.post")


FORMS = {
    "zip64": lambda path: repacked(path, zip64=True),
    "stored": lambda path: repacked(path, method=zipfile.ZIP_STORED),
    "data descriptors": lambda path: repacked(path, Pipe()),
    "zip64 data descriptors": lambda path: repacked(path, Pipe(), zip64=True),
    "backslashes": lambda path: repacked(path, rename=lambda name: name.replace("/", "\\")),
    "leading dots": lambda path: repacked(path, rename="./{}".format),
    "folder entries": lambda path: repacked(path, extra=[("demo/", b"")]),
    "unflagged UTF-8": unflagged,
    "a comment": lambda path: (path.write_bytes(path.read_bytes()[:-2] + b"\4\0note"), path)[1],
    "a build tag": renamed("-py3", "-7b-py3"),
    "a variant label": renamed(".whl", "-cu12.6.whl"),
    "a build tag and a variant label": renamed("-py3-none-linux_x86_64", "-1-py3-none-linux_x86_64-null"),
    "a local version": local_version,
    "no section headers": without_sections,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_wheel_as_tools_make_it_is_flagged_mended_wrapped_and_run(offline, links, tmp_path, zig_cache, form):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)
    libraries = {standins.pip_path(name, 12): standins.standin(name, 12) for name in ("cublas", "cublasLt")}
    libraries[standins.pip_path("cublas", 12)] = standins.standin("cublas", 12, runpath="$ORIGIN")
    cublas = wheel(links, "nvidia-cublas-cu12", "12.8.4.1", libraries)
    binary = extension("cublasCreate_v2", links=[standins.standin("cublas", 12)])
    path = FORMS[form](package(tmp_path / "my wheels [1]", binary, ["nvidia-cublas-cu12"], files={DATA: "text"}))
    assert offline("check", path).found == ["error[unreachable-library]"]

    patched = offline("patch", path, "-o", "out \u00e9")
    assert (patched.code, patched.path.name) == (0, path.name), patched.err
    assert import_error(tmp_path, patched.path, cublas) == ""
    assert (
        f"{DATA},{record_hash(b'text')},4"
        in member(patched.path, "{}-{}.dist-info/RECORD".format(*path.name.split("-"))).decode()
    )
    assert member(patched.path, DATA) == b"text"
    smoked = offline("smoke", patched.path, "--no-lowest", "--no-old-cuda")
    assert (smoked.code, {one["package"] for one in smoked.wheel["libraries"]}) == (0, {"nvidia-cublas-cu12"}), (
        smoked.err
    )

    wrapped = offline("wrap", path, "-o", "wrapped")
    assert (wrapped.code, wrapped.path.name, import_error(tmp_path, wrapped.path)) == (0, path.name, ""), wrapped.err
    assert b"libcublas.so.12" not in str(wrapped.wheel["binaries"][0]["needs"]).encode()


def test_a_new_tag_keeps_the_build_tag_and_the_label(offline, tmp_path):
    path = package(
        tmp_path, extension(code="int pthread_create(); void *f = pthread_create;"), tag="py3-none-manylinux2014_x86_64"
    )
    path = path.rename("demo-1.0-2-py3-none-manylinux2014_x86_64-cu12.whl")
    assert offline("patch", path).path.name == "demo-1.0-2-py3-none-manylinux_2_34_x86_64-cu12.whl"


def test_cycles_end(offline, links, tmp_path):
    """Of requirements, of extras, of libraries and of imports."""
    wheel(links, "one", requires=["two[a]"])
    wheel(links, "two", requires=["one", "demo", 'two[a]; extra == "a"'], extras=["a"])
    first = library("liba.so", defines=("a",), links=(library("libb.so"),), runpath="$ORIGIN")
    second = library("libb.so", links=(first,), runpath="$ORIGIN")
    files = {"demo/liba.so": first, "demo/libb.so": second, "demo/again.py": "import demo"}
    requires = ["one", 'demo[y]; extra == "x"', 'demo[x]; extra == "y"']
    binary, init = extension("a", links=[first], runpath="$ORIGIN"), "from . import again, _core"
    path = package(tmp_path, binary, requires, init, files, extras=["x", "y"])
    assert [(command, offline(command, path).code) for command in COMMANDS] == [(command, 0) for command in COMMANDS]


def altered(path, name, at, layout, *values):
    """Change a field of a member's entry in the zip's directory."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(name.encode()) - 46 + at, *values)
    path.write_bytes(data)


def with_data(folder, *more, **options):
    """Something to mend, so that a command that took no notice of the damage would write a wheel."""
    path = package(folder, extension(runpath="/opt"), files={"demo/data.json": "[1]" * 99}, **options)
    return repacked(path, extra=[(name, b"x") for name in more]) if more else path


def claiming(folder, size, count):
    path = package(folder, extension(), files={f"demo/{number}.bin": "" for number in range(count)})
    for number in range(count):
        altered(path, f"demo/{number}.bin", 24, "<I", size)


def overlapping(folder):
    altered(with_data(folder), "demo/data.json", 42, "<I", 0)


def many_members(folder):
    path = with_data(folder)
    data = path.read_bytes()
    record = b"PK\6\6" + struct.pack("<QHHIIQQQQ", 44, 45, 45, 0, 0, 5_000_000, 5_000_000, 0, 0)
    path.write_bytes(data[:-22] + record + b"PK\6\7" + bytes(16) + data[-22:])


def sparse(folder):
    with with_data(folder).open("r+b") as stream:
        stream.truncate(directory.LARGEST_FILE + 1)


def confused(folder):
    path = with_data(folder)
    path.write_bytes(path.read_bytes().replace(b"demo/data.json", b"../../ata.json", 1))


def with_member(folder, name, content):
    with zipfile.ZipFile(path := with_data(folder)) as old:
        members = {one: old.read(one) for one in old.namelist()} | {f"demo-1.0.dist-info/{name}": content}
    with zipfile.ZipFile(path, "w") as new:
        for one in (one for one in members if members[one] is not None):
            new.writestr(one, members[one])
    return path


DAMAGE = {
    "no WHEEL": (lambda to: with_member(to, "WHEEL", None), "it has no demo-1.0.dist-info/WHEEL"),
    "a later format": (lambda to: with_member(to, "WHEEL", "Wheel-Version: 2.0"), "version 2 of the wheel format"),
    "a data file's CRC": (lambda to: altered(with_data(to), "demo/data.json", 16, "<I", 1), "data.json does not match"),
    "a size that lies": (lambda to: altered(with_data(to), "demo/data.json", 24, "<I", 5), "data.json does not match"),
    "encryption": (lambda to: altered(with_data(to), "demo/data.json", 8, "<H", 1), "data.json is encrypted"),
    "a duplicate": (lambda to: with_data(to, "demo//./data.json"), "holds 'demo/data.json' twice"),
    "a file as a folder": (lambda to: with_data(to, "demo/data.json/a"), "both as a file and as a folder"),
    "an absolute name": (lambda to: with_data(to, "/etc/a"), "outside its folder"),
    "a drive": (lambda to: with_data(to, "C:\\a"), "outside its folder"),
    "an escape": (lambda to: with_data(to, "demo\\..\\..\\a"), "outside its folder"),
    "two names for one member": (confused, "is not where the zip's directory says"),
    "overlapping members": (overlapping, "overlaps another member"),
    "expansion": (lambda to: claiming(to, 0xFFFFFFFE, 5), "past 16 GiB the limit is 100 times"),
    "content": (lambda to: claiming(to, 0xFFFFFFFE, 70), "280 GiB, and the limit is 256"),
    "members": (many_members, "5,000,000 members, and the limit is 1,000,000"),
    "size": (sparse, "64 GiB, and the limit is 64"),
    "metadata": (lambda to: altered(with_data(to), "demo-1.0.dist-info/METADATA", 24, "<I", 1 << 30), "takes 1024 MiB"),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_wheel_gets_one_error_and_nothing_is_written(offline, tmp_path, kind, command):
    make, said = DAMAGE[kind]
    make(tmp_path)
    assert_one_error(ran := offline(command, NAME), 2, said)
    assert (NAME in ran.err.splitlines()[-1], Path("wheelhouse").exists()) == (True, False)


@pytest.mark.parametrize("record", ["demo/data.json,md5=abc,297", '"' + "x" * 200_000, None])
def test_a_record_that_is_no_use_is_made_anew(offline, tmp_path, record):
    lines = member(offline("patch", with_member(tmp_path, "RECORD", record)).path, "demo-1.0.dist-info/RECORD")
    assert f"demo/data.json,{record_hash(b'[1]' * 99)},297" in lines.decode()


def test_a_marker_that_cannot_be_evaluated(offline, tmp_path):
    assert_one_error(
        offline("check", wheel(tmp_path, "demo", requires=['a; os_name ~= "x"'])), 2, "cannot be evaluated"
    )


def test_libraries_that_load_each_other_without_end(offline, tmp_path):
    link = library("lib0000.so", links=(library("libnext.so"),), runpath="$ORIGIN")
    files = {
        f"demo/lib{n:04}.so": link.replace(b"lib0000", b"lib%04d" % n).replace(b"libnext", b"lib%04d" % (n + 1))
        for n in range(1500)
    }
    path = package(tmp_path, extension(links=[link], runpath="$ORIGIN"), files=files)
    assert_one_error(offline("check", path), 2, f"{NAME}: its libraries or modules load each other too deeply")


def with_fatbin(content):
    code = (
        '__attribute__((section(".nv_fatbin"), used)) static const unsigned char code[] ='
        f" {{{', '.join(map(str, content))}}};"
    )
    return extension(code=code, runpath="/opt")


BINARIES = {
    "ELF": lambda to: package(to, extension(runpath="/opt")[:3000]),
    "fatbin": lambda to: package(to, with_fatbin(fatbin_of(2, b"not compressed at all", 0x8000, 99))),
    "PE": lambda to: dlls.package(to, dlls.extension({"cublas64_12.dll": ["cublasCreate_v2"]})[:1100]),
}


@pytest.mark.parametrize("command", ["check", "wrap", "patch"])
@pytest.mark.parametrize("kind", BINARIES)
def test_a_damaged_binary_gets_one_error_and_nothing_is_written(offline, tmp_path, kind, command):
    ran = offline(command, BINARIES[kind](tmp_path))
    said = ran.json.get("error") or " ".join(f["binary"] for f in ran.wheel["findings"] if f["severity"] == "error")
    assert (ran.code, said.count("demo/_core."), Path("wheelhouse").exists()) == (1, 1, False), ran.out


def test_symbols_that_all_name_one_huge_string(tmp_path):
    data = bytearray(library(defines=(*(f"f{number}" for number in range(3000)), "x" * 100_000)))
    layout = elf.Layout(elf.Source(io.BytesIO(data)))
    for number in range(1, len(layout.symbols)):
        struct.pack_into("<I", data, layout.offset(layout.tags[6]) + 24 * number, layout.strings.index(b"x" * 99))
    assert elf.read(io.BytesIO(data)).defects == ("its tables name far more text than it holds",)
