"""Test the rule `ptx-too-new`: a GPU is served only by PTX that is too new for the promised driver.

PTX has a version, its ISA. ISA 9.2 comes with CUDA 13.2, and needs driver 595. The report's `grid` says for each GPU
and driver whether the wheel runs, and `JIT` there means that the driver compiles the PTX.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `compile_kernels` builds a library with `toolkit`, a real CUDA 13.0. Each string of targets gives one fatbin, a
  container of GPU code: `sm_80` is machine code, and `compute_80` is PTX, which the driver compiles at run time.
"""

import struct

from cuwheel.binary import fatbin
from tests.support.kernels import compile_kernels
from tests.support.kit import write_wheel

# The header of a fatbin's entry starts with its kind, its own size and the size of its image.
ENTRY_START = struct.Struct("<H2xIQ")
KIND_PTX = 1
ISA_OFFSET = 24  # where that header has the minor and the major of the PTX version


def with_ptx_isa(binary, major, minor):
    """Return a copy of a library whose PTX claims this version, as if a later nvcc had compiled it."""
    edited = bytearray(binary)
    entry = edited.rindex(fatbin.START) + fatbin.HEADER_SIZE
    while True:
        kind, header_size, image_size = ENTRY_START.unpack_from(edited, entry)
        if kind == KIND_PTX:
            break
        entry += header_size + image_size
    struct.pack_into("<HH", edited, entry + ISA_OFFSET, minor, major)
    return bytes(edited)


def test_ptx_of_cuda_13_2_needs_its_driver(offline, toolkit, tmp_path):
    binary = with_ptx_isa(compile_kernels(toolkit, "sm_80 compute_80"), major=9, minor=2)
    path = write_wheel(tmp_path, "demo", files={"demo/liba.so": binary})

    ran = offline("check", path)

    assert [finding["severity"] for finding in ran.findings("ptx-too-new")] == ["note"]
    # The report's grid has a verdict for each GPU and driver branch. Branch 470 does not support Hopper. 595 is the
    # first that can compile (JIT) the PTX of CUDA 13.2.
    hopper = next(row["drivers"] for row in ran.wheel["grid"] if row["arch"] == "sm_90")
    assert [hopper[driver] for driver in ("470", "575", "590", "595")] == ["n/a", "fails", "fails", "JIT"]
    assert offline("check", path, "--arch", "90").found == ["warning[ptx-too-new]"]
    assert offline("check", path, "--driver", "580", "--arch", "90").found == ["error[ptx-too-new]"]
    assert offline("check", path, "--driver", "580", "--arch", "80").found == []
    assert offline("check", path, "--driver", "13.2", "--arch", "90").found == []
