"""Test the rule `moved-into-libc`: a binary calls a function of librt and does not link it.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports wheels, and returns the last line of the traceback.
- `read_dynamic_entries` reads a file's dynamic section. The command `patch` writes a mended copy of a wheel, at the
  run's `path`.
"""

import pytest

from tests.support.kit import (
    compile_extension,
    compile_library,
    install_and_get_error,
    read_dynamic_entries,
    unzip_wheels,
    write_demo_wheel,
)

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
OLD_TAG = "py3-none-manylinux_2_28_x86_64"  # from before glibc 2.34, which moved those functions into libc


def compile_extension_calling(function, **options):
    """Return an extension whose import has no version, as when an old glibc's linker was not given the library."""
    return compile_extension(function, flags=("-nostdlib", "-fno-builtin"), **options)


def test_a_function_of_librt_is_an_error_that_patch_fixes(offline, tmp_path):
    faulty = write_demo_wheel(tmp_path, compile_extension_calling("shm_open"), tag=OLD_TAG)

    patched = offline("patch", faulty, "-o", "out")

    assert offline("check", faulty).found == ["error[moved-into-libc]"]
    assert offline("check", patched.path).found == []
    assert read_dynamic_entries(unzip_wheels(tmp_path / "site", patched.path) / "demo/_core.abi3.so")["NEEDED"] == [
        "librt.so.1"
    ]
    assert install_and_get_error(tmp_path, patched.path) == ""


def test_it_is_no_fault_under_a_new_tag_or_if_another_library_brings_librt(offline, tmp_path):
    helper = compile_library("libhelper.so", links=(compile_library("librt.so.1"),), flags=("-nostdlib",))
    binary = compile_extension_calling("shm_open", links=[helper], rpath="$ORIGIN")
    with_helper = write_demo_wheel(tmp_path / "helper", binary, files={"demo/libhelper.so": helper}, tag=OLD_TAG)
    newer = write_demo_wheel(
        tmp_path / "newer", compile_extension_calling("shm_open"), tag="py3-none-manylinux_2_34_x86_64"
    )

    assert offline("check", with_helper).found == []
    assert offline("check", newer).found == []


@pytest.mark.parametrize(("function", "need"), [("dlsym", "libdl.so.2"), ("pthread_create", "libpthread.so.0")])
def test_what_python_itself_links_is_a_note_that_patch_fixes(offline, tmp_path, function, need):
    plain_library = compile_library(calls=(function,), flags=("-nostdlib", "-fno-builtin"))
    built = write_demo_wheel(
        tmp_path, compile_extension_calling(function), files={"demo/libdemo.so": plain_library}, tag=OLD_TAG
    )

    (finding,) = offline("check", built).findings("moved-into-libc")

    assert (finding["severity"], finding["binary"]) == ("note", "demo/libdemo.so")
    assert offline("patch", built, "-o", "out").wheel["binaries"][1]["needs"] == [need]
