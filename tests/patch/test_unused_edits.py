"""Test the warning for --remove-needed or --replace-needed of a library that no binary needs.

These are flags of `cuwheel patch`, which writes edited copies of wheels or of bare binaries. To "need" is to link.

From the shared fixtures and helpers:
- `offline` runs cuwheel with an empty cache and no package index.
- `compile_library` and `compile_extension` compile shared libraries, `write_demo_wheel` puts one into the wheel `demo`,
  and `dlls.compile_dll` is a DLL.
"""

from pathlib import Path

import pytest

from tests.support import dlls
from tests.support.kit import compile_extension, compile_library, write_demo_wheel


def needing_libbar():
    return compile_extension(links=[compile_library("libbar.so.1")])


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize("operand", ["dist", "bare.so"])
@pytest.mark.parametrize("edit", [("--remove-needed", "libbar.so"), ("--replace-needed", "libbar.so", "libnew.so")])
def test_a_library_that_nothing_needs_is_a_warning(offline, operand, edit):
    write_demo_wheel("dist", needing_libbar())
    Path("bare.so").write_bytes(needing_libbar())
    warning = f"{edit[0]} libbar.so has no effect, since no binary needs it; did you mean libbar.so.1?"

    ran = offline("patch", operand, *edit)

    assert ran.code == 0
    assert ran.json["warnings"] == [warning]
    assert f"warning: {warning}" in offline("patch", operand, *edit, "--dry-run", "--format", "text").out


@pytest.mark.quick
def test_one_binary_that_needs_the_library_is_enough_unless_the_binary_flag_leaves_it_out(offline):
    write_demo_wheel("dist", compile_extension(), files={"demo/libuser.so": needing_libbar()})
    write_demo_wheel("dist", compile_extension(), version="2.0")
    command = ("patch", "dist", "--remove-needed", "libbar.so.1")

    assert "warnings" not in offline(*command).json
    (warning,) = offline(*command, "--binary", "_core*").json["warnings"]
    assert "no binary that --binary matches needs it" in warning


def test_a_dlls_name_matches_in_any_case(offline):
    Path("user.dll").write_bytes(dlls.compile_dll("user.dll", imports={"Bar.dll": ["bar"]}))

    ran = offline("patch", "user.dll", "--dry-run", "--remove-needed", "BAR.DLL", "--remove-needed", "absent")

    assert ran.json["warnings"] == ["--remove-needed absent has no effect, since no binary needs it"]
