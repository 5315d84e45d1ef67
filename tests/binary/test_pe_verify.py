"""Test the verifier that compares an edited PE file (a Windows DLL) with its original.

A correct edit passes, and each way of spoiling an edit gets its own message. LIEF makes the edit, and the tests spoil
it with pefile. An RVA is an address relative to the start of the loaded file.

From the shared fixtures and helpers:
- `dlls.compile_dll` builds a DLL with these `imports` and `delays` (delay imports).

A `Change` lists the DLLs to start importing and to rename. Its `apply_to` predicts what the edited file imports.
"""

import io
import struct

import pefile
import pytest

from cuwheel.binary import pe
from cuwheel.binary.change import Change
from cuwheel.binary.pe import lief_edit, verify
from cuwheel.binary.source import DamagedBinaryError
from tests.support import dlls

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act

CHANGE = Change(add=("more.dll",), rename={"late.dll": "later_than_before.dll"})
RESOURCE_DIRECTORY = 2
IMPORT_DESCRIPTOR_SIZE = 20
# Offsets in an import descriptor.
NAME_OFFSET = 12
FIRST_THUNK_OFFSET = 16


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Return the path of a DLL with an import, a delay import and a debugging record."""
    path = tmp_path_factory.mktemp("pe") / "original.dll"
    path.write_bytes(
        dlls.compile_dll("user.dll", imports={"used.dll": ["f"]}, delays={"late.dll": ["g"]}, flags=["/debug"])
    )
    return path


@pytest.fixture
def edited(original, tmp_path):
    """Return the DLL after a sound edit, as a pefile.PE that a test can spoil."""
    lief_edit.write_edited(original, tmp_path / "sound.dll", CHANGE)
    return pefile.PE(data=(tmp_path / "sound.dll").read_bytes(), fast_load=True)


def find_problems(original, edited, tmp_path):
    """Write the edited DLL, and return what the verifier says of it."""
    path = tmp_path / "edited.dll"
    path.write_bytes(edited.write())
    expected = CHANGE.apply_to(pe.read(io.BytesIO(original.read_bytes())))
    with original.open("rb") as original_stream, path.open("rb") as edited_stream:
        return verify.find_problems(original_stream, edited_stream, removed_dlls=(), expected=expected)


def directory_rva(image, name):
    """Return the address of a data directory, such as IMPORT."""
    number = pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{name}"]
    return image.OPTIONAL_HEADER.DATA_DIRECTORY[number].VirtualAddress


def add_to_dword(image, rva, amount):
    """Increase the 32-bit field at an address."""
    image.set_bytes_at_rva(rva, struct.pack("<I", image.get_dword_at_rva(rva) + amount))


# Each of these spoils an edited DLL in the way that its name says.


def misspell_an_import(image):
    image.set_bytes_at_offset(image.__data__.rindex(b"more.dll"), b"mere.dll")


def move_an_old_address_table(image):
    add_to_dword(image, directory_rva(image, "IMPORT") + FIRST_THUNK_OFFSET, 8)


def put_the_new_address_table_in_code(image):
    added_descriptor = directory_rva(image, "IMPORT") + 2 * IMPORT_DESCRIPTOR_SIZE  # after used.dll and KERNEL32.dll
    image.set_dword_at_rva(added_descriptor + FIRST_THUNK_OFFSET, image.sections[0].VirtualAddress)


def change_a_directory(image):
    image.OPTIONAL_HEADER.DATA_DIRECTORY[RESOURCE_DIRECTORY].Size = 16


def move_the_entry_point(image):
    image.OPTIONAL_HEADER.AddressOfEntryPoint += 1


def misalign_the_sections(image):
    image.OPTIONAL_HEADER.FileAlignment += 1


def shrink_the_image(image):
    image.OPTIONAL_HEADER.SizeOfImage = image.sections[-1].VirtualAddress


def change_the_code(image):
    add_to_dword(image, image.sections[0].VirtualAddress, 1)


def shorten_the_code(image):
    image.sections[0].Misc_VirtualSize -= 1


def lose_the_debugging_record(image):
    pointer_to_raw_data = directory_rva(image, "DEBUG") + 24  # the offset of that field in a debug entry
    add_to_dword(image, pointer_to_raw_data, 1)


def change_the_checksum(image):
    image.OPTIONAL_HEADER.CheckSum += 1


def test_a_sound_edit_has_no_problem(original, edited, tmp_path):
    assert find_problems(original, edited, tmp_path) == []


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (misspell_an_import, "its imports or exports are not as planned"),
        (move_an_old_address_table, "its imports are no longer where its code looks for them"),
        (put_the_new_address_table_in_code, "the loader could not write to its table of imported addresses"),
        (change_a_directory, "its data directory 2 changed"),
        (move_the_entry_point, "its entry point changed"),
        (misalign_the_sections, "its sections are not aligned to pages"),
        (shrink_the_image, "its headers and sections overlap"),
        (change_the_code, "its section .text changed"),
        (shorten_the_code, "its section .text changed"),
        (lose_the_debugging_record, "its debugging information is lost"),
        (change_the_checksum, "its checksum is wrong"),
    ],
)
def test_a_spoilt_edit_is_caught(original, edited, tmp_path, spoil, message):
    spoil(edited)
    assert find_problems(original, edited, tmp_path)[0] == message


def test_a_dll_name_outside_every_section_is_damage(original, edited, tmp_path):
    edited.set_dword_at_rva(directory_rva(edited, "IMPORT") + NAME_OFFSET, 0x7FFFFFF0)
    with pytest.raises(DamagedBinaryError, match="its import table lies outside every section"):
        find_problems(original, edited, tmp_path)
