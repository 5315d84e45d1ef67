"""Test the rule `corrupt-binary`: a binary is damaged. Where it can, a real import confirms that.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `compile_kernels` builds a library with `toolkit`, a real CUDA 13.0. Each string of targets gives one fatbin, a
  container of GPU code: `sm_80` is machine code, and `compute_80` is PTX, which the driver compiles at run time.
"""

import struct

import pytest

from cuwheel.binary import fatbin
from tests.support.kernels import compile_kernels
from tests.support.kit import compile_extension, install_and_get_error, run_checked, write_demo_wheel, write_wheel
from tests.support.samples import fake_cublas

CORRUPT = ["error[corrupt-binary]"]
DT_DEBUG = 21
# Offsets in a 64-bit ELF file.
E_SHOFF = 40
E_PHENTSIZE = 54
E_SHNUM = 60  # e_shstrndx follows
SECOND_SEGMENTS_P_OFFSET = 64 + 56 + 8  # past the file header and one program header, 8 bytes into the next


def overwrite(data, offset, replacement):
    """Return a file's bytes with some of them replaced."""
    return data[:offset] + replacement + data[offset + len(replacement) :]


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_misaligned_segment_is_corrupt(offline, tmp_path):
    (file_offset,) = struct.unpack_from("<Q", compile_extension(), SECOND_SEGMENTS_P_OFFSET)
    path = write_demo_wheel(
        tmp_path, overwrite(compile_extension(), SECOND_SEGMENTS_P_OFFSET, struct.pack("<Q", file_offset + 8))
    )

    assert offline("check", path).found == CORRUPT
    assert "aligned" in install_and_get_error(tmp_path, path)


@pytest.mark.quick
def test_a_wrong_size_of_segment_entries_is_corrupt(offline, tmp_path):
    """The right size is 56. cuwheel cannot verify an edit to such a file, so it must refuse the file first."""
    path = write_demo_wheel(tmp_path, overwrite(compile_extension(), E_PHENTSIZE, bytes([57])))

    assert offline("check", path).found == CORRUPT
    assert "phentsize" in install_and_get_error(tmp_path, path)


@pytest.mark.quick
def test_a_version_requirement_without_its_library_is_corrupt(offline, tmp_path):
    binary = compile_extension("cublasOld", links=[fake_cublas()])
    (tmp_path / "x.so").write_bytes(binary)
    listing = run_checked("readelf", "-dW", tmp_path / "x.so")
    first_dt_needed = int(listing.split("offset ")[1].split()[0], 16)
    # Changing the tag removes the link to cuBLAS, and leaves the requirement on its symbol version.
    path = write_demo_wheel(tmp_path, overwrite(binary, first_dt_needed, struct.pack("<q", DT_DEBUG)))

    assert offline("check", path).found == CORRUPT
    assert install_and_get_error(tmp_path, path)


@pytest.mark.quick
# The cuts range from inside the file header (64 bytes) and the program headers to inside the segments.
@pytest.mark.parametrize("size", [10, 70, 700, 9000])
def test_a_truncated_binary_is_corrupt(offline, tmp_path, size):
    path = write_demo_wheel(tmp_path, compile_extension()[:size])

    assert offline("check", path).found == CORRUPT


@pytest.mark.quick
def test_a_binary_needs_no_section_headers(offline, tmp_path):
    binary = compile_extension("cublasOld", links=[fake_cublas()])
    binary = overwrite(binary, E_SHOFF, bytes(8))
    binary = overwrite(binary, E_SHNUM, bytes(4))

    ran = offline("check", write_demo_wheel(tmp_path, binary))

    assert ran.findings("missing-library")[0]["library"] == "libcublas.so.12"


def test_a_damaged_fatbin_is_corrupt(offline, toolkit, tmp_path):
    binary = compile_kernels(toolkit, "sm_80")
    size_field_offset = binary.rindex(fatbin.START) + fatbin.HEADER_SIZE + 8  # of the first entry in the last fatbin
    path = write_wheel(tmp_path, "demo", files={"demo/liba.so": overwrite(binary, size_field_offset, b"\xff" * 8)})

    assert offline("check", path).found == CORRUPT


@pytest.mark.quick
def test_a_version_requirement_is_met_by_a_library_that_python_has_loaded(offline, tmp_path):
    binary = compile_extension("getpid")
    (tmp_path / "x.so").write_bytes(binary)
    need_of_libc = int(run_checked("readelf", "-dW", tmp_path / "x.so").split("offset ")[1].split()[0], 16)
    path = write_demo_wheel(tmp_path, overwrite(binary, need_of_libc, struct.pack("<q", DT_DEBUG)))

    assert offline("check", path).found == ["warning[corrupt-binary]"]
    assert install_and_get_error(tmp_path, path) == ""
