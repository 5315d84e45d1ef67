"""Test the explicit edits of `cuwheel patch`, such as --add-needed, on Windows DLLs.

objdump reads the results, and Wine loads them and verifies their checksums. cuwheel edits with the library LIEF.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
- Exit code 1 means that the wheel failed, and 2 means bad input.
- `dlls.compile_dll` builds a DLL. Each function in its `defines`, by default `entry`, returns 1 plus the sum of the
  functions in its `imports` and `delays` (delay imports). `#7` is an import by ordinal.
- `wine.python` runs code in a Windows Python under Wine, and `wine.path` gives a file's Windows path.
- A run's `path` is the file that it wrote. `imported_dlls` lists the DLLs that a file imports, and
  `with_fake_signature` gives a file a dummy signature.
"""

import re
from pathlib import Path

import lief
import pytest

from cuwheel.binary import lief_worker
from cuwheel.binary.pe import lief_edit
from tests.support import dlls
from tests.support.kit import read_member, run_checked, unzip_wheels
from tests.support.pe_files import imported_dlls, with_fake_signature

LONG_NAME = "a_name_that_is_longer_than_the_old_one.dll"
IMPORTS = {"used.dll": ["first", "#5"], "spare.dll": ["spare"]}
# Eleven more sections fill the file's headers, so that the headers must grow when an edit adds a section.
MANY_SECTIONS = "".join(f'__attribute__((section(".s{number}"), used)) int v{number} = 1;' for number in range(11))
# The last two are cases that LIEF gets wrong without cuwheel's help: a debugging record in a file whose headers must
# grow, and a symbol table after the sections.
KINDS_OF_DLL = {
    "plain": {},
    "full headers": {"code": MANY_SECTIONS, "flags": ["/debug"]},
    "symbol table": {"flags": ["/debug:symtab"]},
}
# Prints what `entry` returns, whether the checksum is right, and whether the two added DLLs are loaded.
LOAD_AND_CHECK = """
import ctypes
path = {path!r}
print(ctypes.CDLL(path).entry())
stated, true = ctypes.c_ulong(), ctypes.c_ulong()
assert not ctypes.windll.imagehlp.MapFileAndCheckSumW(path, ctypes.byref(stated), ctypes.byref(true))
print(stated.value == true.value != 0)
print([bool(ctypes.windll.kernel32.GetModuleHandleW(name)) for name in ('by_ordinal.dll', 'named.dll')])
"""
HEADERS_SIZE = 424  # from the PE signature to the end of the fourth section's header


def user_dll(**options):
    """Return a DLL that imports by name and by ordinal, and has a delay import."""
    return dlls.compile_dll("user.dll", imports=IMPORTS, delays={"late.dll": ["late"]}, **options)


def write_file(name, content):
    """Write a file in the working folder, and return its path."""
    path = Path(name)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("kind", KINDS_OF_DLL)
def test_every_edit_gives_a_dll_that_works(cuwheel, wine, tmp_path, kind):
    """Only the new DLLs exist. `entry` returns 5: 1 plus its four imports, which each return 1."""
    source = write_file("user.dll", user_dll(**KINDS_OF_DLL[kind]))
    flags = [
        *("--replace-needed", "USED.dll", LONG_NAME),  # letter case does not matter
        *("--replace-needed", "Late.dll", f"late_{LONG_NAME}"),
        *("--replace-needed", "spare.dll", LONG_NAME),  # two DLLs get the same new name
        *("--add-needed", "by_ordinal.dll"),  # with no function named, ordinal 1 is imported
        *("--add-needed", "named.dll!f"),  # imports the function `f`
    ]
    ran = cuwheel("patch", source, "-o", "out", *flags)
    assert imported_dlls(ran.path) == [LONG_NAME, LONG_NAME, "KERNEL32.dll", "by_ordinal.dll", "named.dll"]

    exports_by_dll = {
        LONG_NAME: ["first @1", "x @5 NONAME", "spare @2"],
        f"late_{LONG_NAME}": ["late"],
        "by_ordinal.dll": ["g"],
        "named.dll": ["f @9"],
    }
    for name, exports in exports_by_dll.items():
        write_file(f"out/{name}", dlls.compile_dll(name, defines=exports))
    done = wine.python(LOAD_AND_CHECK.format(path=wine.path(ran.path)), WINEPATH=tmp_path / "out")
    assert done.stdout.splitlines() == ["5", "True", "[True, True]"], done.stderr

    dump_before = run_checked("objdump", "-pt", source)
    dump_after = run_checked("objdump", "-pt", ran.path)
    debug_record = re.compile(r"\(format RSDS.*")
    symbol = re.compile(r"\(sec .*")
    assert debug_record.findall(dump_before) == debug_record.findall(dump_after)
    assert symbol.findall(dump_before) == symbol.findall(dump_after)
    assert ("RSDS" in dump_after) == (kind == "full headers")
    assert ("(sec " in dump_after) == (kind == "symbol table")


def test_a_wheels_dll_loads_without_what_was_removed(cuwheel, wine, tmp_path):
    extension = dlls.compile_pyd({"absent.dll": ["f"]})
    built = dlls.write_windows_wheel(tmp_path, extension, files={"demo/other.dll": dlls.compile_dll("other.dll")})

    ran = cuwheel("patch", built, "-o", "out", "--remove-needed", "Absent.DLL")

    (edit,) = ran.wheel["edits"]
    assert edit["file"] == "demo/_core.pyd"
    assert edit["change"] == "stop needing absent.dll"
    assert read_member(ran.path, "demo/other.dll") == read_member(built, "demo/other.dll")
    assert wine.python("import demo", unzip_wheels(tmp_path / "before", built)).returncode == 1
    assert wine.python("import demo", unzip_wheels(tmp_path / "after", ran.path)).returncode == 0


@pytest.mark.parametrize("machine", ["aarch64", "i686"])
def test_dlls_for_other_cpus_are_edited_too(cuwheel, machine):
    source = write_file("user.dll", dlls.compile_dll("user.dll", imports={"used.dll": ["f"]}, machine=machine))
    flags = ("--replace-needed", "used.dll", LONG_NAME, "--add-needed", "more.dll!#7")
    image = lief.PE.parse(cuwheel("patch", source, "-o", "out", *flags).path)
    imports = []
    for descriptor in image.imports:
        functions = [entry.name or entry.ordinal for entry in descriptor.entries]
        imports.append((descriptor.name, functions))
    assert imports == [(LONG_NAME, ["f"]), ("more.dll", [7])]


def test_a_signed_file_is_edited_only_with_drop_signature(cuwheel, tmp_path):
    # The payload is data after the last section, which must survive.
    source = write_file("user.dll", with_fake_signature(user_dll() + b"payload!"))
    built = dlls.wheel(tmp_path, "demo", files={"demo/user.dll": source.read_bytes()})
    for path in (source, built):
        refused = cuwheel("patch", path, "-o", "out", "--add-needed", "more.dll")
        assert refused.code == 2
        assert "user.dll is signed" in refused.err
        assert not Path("out").exists()

    # The file imports this DLL already, so there is no edit, and the signature stays.
    unchanged = cuwheel("patch", source, "-o", "same", "--add-needed", "USED.DLL")
    assert unchanged.path.read_bytes() == source.read_bytes()

    ran = cuwheel("patch", source, "-o", "out", "--add-needed", "more.dll", "--drop-signature")
    assert [edit["change"] for edit in ran.wheel["edits"]] == ["need more.dll", "drop the signature"]
    # The directory of signatures is empty.
    assert re.search(r"Entry 4 0+ 0+ Security", run_checked("objdump", "-p", ran.path))
    assert ran.path.read_bytes().endswith(b"payload!")


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set-rpath", "$ORIGIN"], "--set-rpath is for ELF files"),
        (["--set-runpath", ""], "--set-runpath is for ELF files"),
        (["--clear-execstack"], "--clear-execstack is for ELF files"),
        (["--remove-needed", "late.dll"], "can be replaced but not removed"),  # a delay import
        (["--add-needed", "bibliothèque.dll"], "in ASCII, with no folder"),
        (["--replace-needed", "used.dll", "..\\used.dll"], "in ASCII, with no folder"),
        (["--add-needed", "more.dll!#0"], "give a function's name"),  # ordinals start at 1
    ],
)
def test_edits_that_make_no_sense_for_a_dll_are_refused(cuwheel, flags, message):
    ran = cuwheel("patch", write_file("user.dll", user_dll()), "-o", "out", *flags)
    assert ran.code == 2
    assert message in ran.err
    assert not Path("out").exists()


def test_a_damaged_file_is_edited_rightly_or_refused_cleanly(cuwheel):
    """Each field of the headers gets a huge value in turn, and then the end is cut off."""
    content = user_dll()
    headers_start = content.index(b"PE\0\0")
    field_offsets = range(headers_start, headers_start + HEADERS_SIZE, 4)
    with_huge_field = [content[:offset] + b"\xf0\xff\xff\x7f" + content[offset + 4 :] for offset in field_offsets]
    truncated = [content[:size] for size in range(2, len(content), 500)]
    flags = ("--replace-needed", "late.dll", LONG_NAME, "--add-needed", "more.dll", "--drop-signature")
    exit_codes = set()
    for number, damaged in enumerate([*with_huge_field, *truncated]):
        output = Path(str(number))
        ran = cuwheel("patch", write_file("user.dll", damaged), "-o", output, *flags)
        assert (output / "user.dll").exists() == (ran.code == 0)
        assert "Traceback" not in ran.err
        exit_codes.add(ran.code)
    assert exit_codes == {0, 1, 2}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("broken_function", "message"),
    [
        ("_rename_delay_imports", "not as planned"),
        ("_update_file_offsets", "debugging information is lost"),
        ("_checksum", "checksum"),
    ],
)
def test_a_wrong_edit_is_caught_and_nothing_is_written(cuwheel, monkeypatch, broken_function, message):
    """One function of the editor is made to do nothing. cuwheel's check of the edited file must notice that."""

    def edit_in_this_process(_binary_format, source, destination, change):
        lief_edit.write_edited(source, destination, change)

    monkeypatch.setattr(lief_edit, broken_function, lambda *_: 0)
    monkeypatch.setattr(lief_worker, "write_edited", edit_in_this_process)
    source = write_file("user.dll", user_dll(**KINDS_OF_DLL["symbol table"]))

    ran = cuwheel("patch", source, "-o", "out", "--replace-needed", "late.dll", LONG_NAME)

    assert ran.code == 1
    assert message in ran.err
    assert not Path("out/user.dll").exists()
