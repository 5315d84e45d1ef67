"""Test wheels that are damaged, or built to exhaust the machine. Each gets one clear error, and nothing is written.

A command would write its output into the folder `wheelhouse`. RECORD is the wheel's list of files and hashes.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- Exit code 1 means that the wheel failed, and 2 means bad input.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `NAME` is the file name of that wheel. `assert_one_error` expects an exit code and a single error line.
- `repack` writes a zip again with more members. `make_fatbin_for` makes a fatbin, a container of GPU code.
"""

import struct
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest

from cuwheel.wheel import zip_directory
from tests.support import dlls
from tests.support.elf_files import IMAGE_KIND_CUBIN, ZSTD_FLAG, make_fatbin_for, source_that_embeds
from tests.support.errors import NAME, assert_one_error
from tests.support.kit import (
    compile_extension,
    compile_library,
    read_member,
    record_hash,
    write_demo_wheel,
    write_wheel,
)
from tests.support.zips import repack

DATA_FILE = "demo/data.json"
DATA = b"[1]" * 99  # 297 bytes
END_RECORD_SIZE = 22
DIRECTORY_ENTRY_SIZE = 46  # up to the member's name
ALMOST_4_GIB = 0xFFFFFFFE


class Field(NamedTuple):
    """A field of a member's entry in a zip's central directory."""

    offset: int
    struct_format: str


FLAGS = Field(8, "<H")
CRC = Field(16, "<I")
FILE_SIZE = Field(24, "<I")
HEADER_OFFSET = Field(42, "<I")


def fixable_wheel(folder):
    """Write a wheel with an unsafe RUNPATH, so that `patch` would write a new wheel if it missed the damage."""
    return write_demo_wheel(folder, compile_extension(runpath="/opt"), files={DATA_FILE: DATA})


def set_field(path, name, field, value):
    """Overwrite a field of a member's entry in the zip's directory."""
    content = bytearray(path.read_bytes())
    entry_offset = content.rindex(name.encode()) - DIRECTORY_ENTRY_SIZE
    struct.pack_into(field.struct_format, content, entry_offset + field.offset, value)
    path.write_bytes(content)


def wheel_with_field(folder, field, value, name=DATA_FILE):
    """Write a wheel whose directory has a false value for one member."""
    set_field(fixable_wheel(folder), name, field, value)


def wheel_with_member_named(folder, name):
    """Write a wheel with one more member."""
    repack(fixable_wheel(folder), first_members={name: b"x"})


def wheel_with_dist_info_file(folder, name, content):
    """Write a wheel in which a file of .dist-info has this content, or is absent if that is None. Return its path."""
    path = fixable_wheel(folder)
    with zipfile.ZipFile(path) as old_zip:
        contents = {old_name: old_zip.read(old_name) for old_name in old_zip.namelist()}
    contents[f"demo-1.0.dist-info/{name}"] = content
    with zipfile.ZipFile(path, "w") as new_zip:
        for member_name, member_content in contents.items():
            if member_content is not None:
                new_zip.writestr(member_name, member_content)
    return path


def wheel_that_claims_huge_members(folder, count):
    """Write a wheel with this many empty members that each claim nearly 4 GiB."""
    names = [f"demo/{number}.bin" for number in range(count)]
    path = write_demo_wheel(folder, compile_extension(), files=dict.fromkeys(names, ""))
    for name in names:
        set_field(path, name, FILE_SIZE, ALMOST_4_GIB)


def wheel_that_claims_millions_of_members(folder):
    """Write a wheel with a Zip64 end record that counts five million members."""
    path = fixable_wheel(folder)
    content = path.read_bytes()
    # The fields: its size, two zip versions, two disk numbers, two counts, the directory's size and offset.
    zip64_end_record = b"PK\6\6" + struct.pack("<QHHIIQQQQ", 44, 45, 45, 0, 0, 5_000_000, 5_000_000, 0, 0)
    zip64_locator = b"PK\6\7" + bytes(16)
    path.write_bytes(content[:-END_RECORD_SIZE] + zip64_end_record + zip64_locator + content[-END_RECORD_SIZE:])


def wheel_past_the_size_limit(folder):
    """Write a sparse file that is one byte too big."""
    with fixable_wheel(folder).open("r+b") as stream:
        stream.truncate(zip_directory.LARGEST_ZIP + 1)


def wheel_with_two_names_for_one_member(folder):
    """Write a wheel in which a member's local header has another name than its entry in the directory."""
    path = fixable_wheel(folder)
    path.write_bytes(path.read_bytes().replace(DATA_FILE.encode(), b"../../ata.json", 1))  # a name of the same length


# Each kind of damage: the function that writes such a wheel into a folder, and a part of the error.
DAMAGE = {
    "no WHEEL": (lambda folder: wheel_with_dist_info_file(folder, "WHEEL", None), "it has no demo-1.0.dist-info/WHEEL"),
    "a later format": (
        lambda folder: wheel_with_dist_info_file(folder, "WHEEL", "Wheel-Version: 2.0"),
        "version 2 of the wheel format",
    ),
    "a data file's CRC": (lambda folder: wheel_with_field(folder, CRC, 1), "data.json does not match"),
    "a size that lies": (lambda folder: wheel_with_field(folder, FILE_SIZE, 5), "data.json does not match"),
    # Bit 0 of the flags marks a member as encrypted.
    "encryption": (lambda folder: wheel_with_field(folder, FLAGS, 1), "data.json is encrypted"),
    "a duplicate": (
        lambda folder: wheel_with_member_named(folder, "demo//./data.json"),
        "holds 'demo/data.json' twice",
    ),
    "a file as a folder": (
        lambda folder: wheel_with_member_named(folder, "demo/data.json/a"),
        "both as a file and as a folder",
    ),
    "an absolute name": (lambda folder: wheel_with_member_named(folder, "/etc/a"), "outside its folder"),
    "a drive": (lambda folder: wheel_with_member_named(folder, "C:\\a"), "outside its folder"),
    "an escape": (lambda folder: wheel_with_member_named(folder, "demo\\..\\..\\a"), "outside its folder"),
    "two names for one member": (wheel_with_two_names_for_one_member, "is not where the zip's directory says"),
    "overlapping members": (lambda folder: wheel_with_field(folder, HEADER_OFFSET, 0), "overlaps another member"),
    # Five members claim 20 GiB, which is far more than 100 times the size of the zip.
    "expansion": (lambda folder: wheel_that_claims_huge_members(folder, 5), "past 16 GiB the limit is 100 times"),
    "content": (lambda folder: wheel_that_claims_huge_members(folder, 70), "280 GiB, and the limit is 256"),
    "members": (wheel_that_claims_millions_of_members, "5,000,000 members, and the limit is 1,000,000"),
    "size": (wheel_past_the_size_limit, "64 GiB, and the limit is 64"),
    "metadata": (
        lambda folder: wheel_with_field(folder, FILE_SIZE, 1 << 30, name="demo-1.0.dist-info/METADATA"),
        "takes 1024 MiB",
    ),
}


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize("command", ["check", "wrap", "patch", "smoke"])
@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_wheel_gets_one_error_and_nothing_is_written(offline, tmp_path, kind, command):
    write_wheel, message = DAMAGE[kind]
    write_wheel(tmp_path)

    ran = offline(command, NAME)

    assert_one_error(ran, 2, message)
    assert NAME in ran.err.splitlines()[-1]
    assert not Path("wheelhouse").exists()


@pytest.mark.quick
@pytest.mark.parametrize(
    "record",
    # "no CSV" opens a quote that never closes, on a field that is longer than the csv module allows.
    [f"{DATA_FILE},md5=abc,297", '"' + "x" * 200_000, None],
    ids=["a weak hash", "no CSV", "absent"],
)
def test_an_unusable_record_file_is_written_anew(offline, tmp_path, record):
    ran = offline("patch", wheel_with_dist_info_file(tmp_path, "RECORD", record))

    new_record = read_member(ran.path, "demo-1.0.dist-info/RECORD").decode()
    assert f"{DATA_FILE},{record_hash(DATA)},297" in new_record


@pytest.mark.quick
def test_a_marker_that_cannot_be_evaluated_gets_one_error(offline, tmp_path):
    path = write_wheel(tmp_path, "demo", requires=['a; os_name ~= "x"'])  # `~=` needs a version
    assert_one_error(offline("check", path), 2, "cannot be evaluated")


def test_a_chain_of_1500_libraries_gets_one_error(offline, tmp_path):
    first_library = compile_library("lib0000.so", links=(compile_library("libnext.so"),), runpath="$ORIGIN")
    files = {}
    for number in range(1500):
        renamed = first_library.replace(b"lib0000", b"lib%04d" % number)
        files[f"demo/lib{number:04}.so"] = renamed.replace(b"libnext", b"lib%04d" % (number + 1))
    path = write_demo_wheel(tmp_path, compile_extension(links=[first_library], runpath="$ORIGIN"), files=files)

    assert_one_error(offline("check", path), 2, f"{NAME}: its libraries or modules load each other too deeply")


def wheel_with_truncated_elf(folder):
    """Write a Linux wheel whose extension module is cut short."""
    return write_demo_wheel(folder, compile_extension(runpath="/opt")[:3000])


def wheel_with_truncated_pe(folder):
    """Write a Windows wheel whose extension module is cut short."""
    return dlls.write_windows_wheel(folder, dlls.compile_pyd({"cublas64_12.dll": ["cublasCreate_v2"]})[:1100])


def wheel_with_damaged_fatbin(folder):
    """Write a wheel whose device code claims a compression that it does not have."""
    fatbin = make_fatbin_for(IMAGE_KIND_CUBIN, b"not compressed at all", ZSTD_FLAG, decompressed_size=99)
    return write_demo_wheel(folder, compile_extension(code=source_that_embeds(fatbin), runpath="/opt"))


@pytest.mark.parametrize("command", ["check", "wrap", "patch"])
@pytest.mark.parametrize("write_wheel", [wheel_with_truncated_elf, wheel_with_damaged_fatbin, wheel_with_truncated_pe])
def test_a_damaged_binary_gets_one_error_and_nothing_is_written(offline, tmp_path, write_wheel, command):
    ran = offline(command, write_wheel(tmp_path))

    complaint = ran.json.get("error")
    if not complaint:  # check reports it as a finding
        errors = [finding for finding in ran.wheel["findings"] if finding["severity"] == "error"]
        complaint = " ".join(finding["binary"] for finding in errors)
    assert ran.code == 1, ran.out
    assert complaint.count("demo/_core.") == 1, ran.out
    assert not Path("wheelhouse").exists()
