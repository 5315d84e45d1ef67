"""Explicit edits to PE files. binutils reads the results, Wine loads them, and its imagehlp checks their sums."""

import re
from pathlib import Path

import lief
import pytest

from cuwheel.binary import isolated, reimport
from tests.support import dlls
from tests.support.kit import member, sh, unpack
from tests.support.pe_files import imported, signed

LONG = "a_name_that_is_longer_than_the_old_one.dll"
USED = {"used.dll": ["first", "#5"], "spare.dll": ["spare"]}
MANY = "".join(f'__attribute__((section(".s{n}"), used)) int v{n} = 1;' for n in range(11))
# What LIEF alone gets wrong: debugging records when the headers must grow, and a symbol table after the sections.
KINDS = {
    "plain": {},
    "full headers": {"code": MANY, "flags": ["/debug"]},
    "symbol table": {"flags": ["/debug:symtab"]},
}
CHECKSUM = """
stated, true = ctypes.c_ulong(), ctypes.c_ulong()
assert not ctypes.windll.imagehlp.MapFileAndCheckSumW(path, ctypes.byref(stated), ctypes.byref(true))
print(stated.value == true.value != 0)
"""


def user(**options):
    return dlls.dll("user.dll", imports=USED, delays={"late.dll": ["late"]}, **options)


def written(name, content):
    Path(name).write_bytes(content)
    return Path(name)


@pytest.mark.parametrize("kind", KINDS)
def test_every_edit_gives_a_dll_that_works(cuwheel, wine, tmp_path, kind):
    """The new DLLs answer 1 each, and only they exist."""
    source = written("user.dll", user(**KINDS[kind]))
    edits = ["--replace-needed", "USED.dll", LONG, "--replace-needed", "Late.dll", f"late_{LONG}"]
    edits += ["--replace-needed", "spare.dll", LONG, "--add-needed", "by_ordinal.dll", "--add-needed", "named.dll!f"]
    ran = cuwheel("patch", source, "-o", "out", *edits)
    assert imported(ran.path) == [LONG, LONG, "KERNEL32.dll", "by_ordinal.dll", "named.dll"]
    made = {
        LONG: ["first @1", "x @5 NONAME", "spare @2"],
        f"late_{LONG}": ["late"],
        "by_ordinal.dll": ["g"],
        "named.dll": ["f @9"],
    }
    for name, defines in made.items():
        written(f"out/{name}", dlls.dll(name, defines=defines))
    code = f"import ctypes; path = {wine.path(ran.path)!r}; print(ctypes.CDLL(path).entry()){CHECKSUM}"
    code += "print([bool(ctypes.windll.kernel32.GetModuleHandleW(name)) for name in ('by_ordinal.dll', 'named.dll')])"
    done = wine.python(code, WINEPATH=tmp_path / "out")
    assert done.stdout.splitlines() == ["5", "True", "[True, True]"], done.stderr
    before, after = (sh("objdump", "-pt", path) for path in (source, ran.path))
    for pattern in (r"\(format RSDS.*", r"\(sec .*"):
        assert re.findall(pattern, before) == re.findall(pattern, after)
    assert ("RSDS" in after, "(sec " in after) == (kind == "full headers", kind == "symbol table")


def test_a_wheels_dll_loads_without_what_was_removed(cuwheel, wine, tmp_path):
    built = dlls.package(
        tmp_path, dlls.extension({"absent.dll": ["f"]}), files={"demo/other.dll": dlls.dll("other.dll")}
    )
    ran = cuwheel("patch", built, "-o", "out", "--remove-needed", "Absent.DLL")
    assert [(one["file"], one["change"]) for one in ran.wheel["edits"]] == [
        ("demo/_core.pyd", "stop needing absent.dll")
    ]
    assert member(ran.path, "demo/other.dll") == member(built, "demo/other.dll")
    sites = (unpack(tmp_path / name, path) for name, path in (("before", built), ("after", ran.path)))
    assert [wine.python("import demo", site).returncode for site in sites] == [1, 0]


@pytest.mark.parametrize("machine", ["aarch64", "i686"])
def test_other_machines_are_edited_too(cuwheel, machine):
    source = written("user.dll", dlls.dll("user.dll", imports={"used.dll": ["f"]}, machine=machine))
    ran = cuwheel("patch", source, "-o", "out", "--replace-needed", "used.dll", LONG, "--add-needed", "more.dll!#7")
    image = lief.PE.parse(ran.path)
    found = [(one.name, [entry.name or entry.ordinal for entry in one.entries]) for one in image.imports]
    assert found == [(LONG, ["f"]), ("more.dll", [7])]


def test_a_signed_file_is_edited_only_if_its_signature_may_go(cuwheel, tmp_path):
    source = written("user.dll", signed(user() + b"payload!"))
    built = dlls.wheel(tmp_path, "demo", files={"demo/user.dll": source.read_bytes()})
    for target in (source, built):
        ran = cuwheel("patch", target, "-o", "out", "--add-needed", "more.dll")
        assert (ran.code, "user.dll is signed" in ran.err, Path("out").exists()) == (2, True, False)
    assert cuwheel("patch", source, "-o", "same", "--add-needed", "USED.DLL").path.read_bytes() == source.read_bytes()
    ran = cuwheel("patch", source, "-o", "out", "--add-needed", "more.dll", "--drop-signature")
    assert [edit["change"] for edit in ran.wheel["edits"]] == ["need more.dll", "drop the signature"]
    assert re.search(r"Entry 4 0+ 0+ Security", sh("objdump", "-p", ran.path))
    assert ran.path.read_bytes().endswith(b"payload!")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--set-rpath", "$ORIGIN"], "--set-rpath is for ELF files"),
        (["--set-runpath", ""], "--set-runpath is for ELF files"),
        (["--clear-execstack"], "--clear-execstack is for ELF files"),
        (["--remove-needed", "late.dll"], "can be replaced but not removed"),
        (["--add-needed", "bibliothèque.dll"], "in ASCII, with no folder"),
        (["--replace-needed", "used.dll", "..\\used.dll"], "in ASCII, with no folder"),
        (["--add-needed", "more.dll!#0"], "give a function's name"),
    ],
)
def test_edits_that_windows_has_no_meaning_for_are_refused(cuwheel, flags, said):
    ran = cuwheel("patch", written("user.dll", user()), "-o", "out", *flags)
    assert (ran.code, said in ran.err, Path("out").exists()) == (2, True, False)


def test_a_damaged_file_is_edited_rightly_or_refused_cleanly(cuwheel):
    """Each field of the headers is spoilt in turn, and then the end is cut off."""
    content, codes = user(), set()
    start = content.index(b"PE\0\0")
    spoilt = [content[:at] + b"\xf0\xff\xff\x7f" + content[at + 4 :] for at in range(start, start + 424, 4)]
    for number, data in enumerate((*spoilt, *(content[:size] for size in range(2, len(content), 500)))):
        flags = ("--replace-needed", "late.dll", LONG, "--add-needed", "more.dll", "--drop-signature")
        ran = cuwheel("patch", written("user.dll", data), "-o", number, *flags)
        assert (Path(str(number), "user.dll").exists(), "Traceback" in ran.err) == (ran.code == 0, False)
        codes.add(ran.code)
    assert codes == {0, 1, 2}


@pytest.mark.parametrize(
    ("step", "said"),
    [("_rename_delayed", "not as planned"), ("_follow", "debugging information is lost"), ("_checksum", "checksum")],
)
def test_a_wrong_edit_is_caught_and_nothing_is_written(cuwheel, monkeypatch, step, said):
    monkeypatch.setattr(reimport, step, lambda *_: 0)
    monkeypatch.setattr(isolated, "call", lambda _, *arguments: reimport.reimport(*arguments))
    source = written("user.dll", user(**KINDS["symbol table"]))
    ran = cuwheel("patch", source, "-o", "out", "--replace-needed", "late.dll", LONG)
    assert (ran.code, said in ran.err, Path("out/user.dll").exists()) == (1, True, False)
