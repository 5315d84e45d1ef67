"""Test that `cuwheel slim` strips debug sections only when asked, with GNU binutils and the real loader as the judges.

`offline` runs a command line with no package index. `compile_extension` compiles an extension module, and
`write_demo_wheel` puts it into the wheel `demo`.
"""

import re
from pathlib import Path

import pytest

from cuwheel.binary.facts import BinaryFormat
from cuwheel.binary.source import DamagedBinaryError
from cuwheel.slim.verify import AllowedChanges, verify_slimmed
from tests.support.kit import (
    EXTENSION_FILE,
    compile_extension,
    install_and_get_error,
    read_member,
    run_captured,
    run_checked,
    write_demo_wheel,
)

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
MODULE = f"demo/{EXTENSION_FILE}"


def extract(wheel):
    path = Path("module.so")
    path.write_bytes(read_member(wheel, MODULE))
    return path


@pytest.mark.parametrize("flags", [("-g3",), ("-g3", "-gz"), ("-g3", "-Wl,--emit-relocs")], ids=" ".join)
def test_a_stripped_module_loads_and_its_lines_are_in_the_file_apart(offline, tmp_path, flags):
    wheel = write_demo_wheel("in", compile_extension(flags=flags))

    ran = offline("slim", wheel, "--debug-dir", "debug")

    stripped = extract(ran.path)
    kept = Path("debug", wheel.stem, f"{MODULE}.debug")
    address = re.search(r"(\w+) T PyInit__core", run_checked("nm", stripped))[1]
    assert ran.path.stat().st_size < wheel.stat().st_size
    assert not install_and_get_error(tmp_path, ran.path)
    assert run_captured("readelf", "--all", "--wide", stripped).stderr == ""
    assert not re.search(r"source\.c:\d", run_captured("addr2line", "-e", stripped, address).stdout)
    assert re.search(r"source\.c:\d", run_checked("addr2line", "-e", kept, address))
    assert offline("slim", ran.path, "--strip-debug", "-o", "again").path.read_bytes() == ran.path.read_bytes()


def test_debug_sections_stay_by_default(offline):
    wheel = write_demo_wheel("in", compile_extension(flags=("-g3",)))

    assert offline("slim", wheel, "--driver", "550").path.read_bytes() == wheel.read_bytes()


def test_a_stripped_module_can_still_be_patched(offline, tmp_path):
    stripped = offline(
        "slim", write_demo_wheel("in", compile_extension(flags=("-g3",))), "--strip-debug", "-o", "stripped"
    ).path

    ran = offline("patch", stripped, "--set-rpath", "$ORIGIN/" + "long" * 100)

    assert ran.code == 0
    assert not install_and_get_error(tmp_path, ran.path)


def test_the_verifier_refuses_stripping_that_was_not_asked_for(offline):
    original = Path("original.so")
    original.write_bytes(compile_extension(flags=("-g3",)))
    stripped = extract(offline("slim", write_demo_wheel("in", original.read_bytes()), "--strip-debug").path)

    # Only the compression of fatbins, the containers of GPU code, is allowed here.
    with pytest.raises(DamagedBinaryError, match="outside its fatbins"):
        verify_slimmed(original, stripped, BinaryFormat.ELF, AllowedChanges((), zstd=True))
