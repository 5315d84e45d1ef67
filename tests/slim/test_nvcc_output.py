"""Test `cuwheel slim` on what a real nvcc makes, with NVIDIA's cuobjdump as the judge.

`compile_kernels` builds a library with `toolkit`, a real CUDA 13.0. Each string of targets gives one fatbin, a
container of GPU code: `sm_80` is machine code, and `compute_80` is PTX. `offline` runs a command line with no package
index.

`slim` makes a wheel smaller by compressing its GPU code, and by dropping the images (pieces of code) that the GPUs of
--arch do not use. It reports the `lost_gpus`, and the `jit_gpus` for which the driver must now compile PTX.
"""

import zipfile
from pathlib import Path

import pytest

from tests.support import cuobjdump, fatbins
from tests.support.kernels import CALL_ACROSS_FILES, compile_kernels
from tests.support.kit import compile_extension, read_member, write_demo_wheel

LIBRARY = "demo/libdemo.so"
TARGETS = "sm_80 compute_80 sm_90a compute_100f sm_100f"
LZ4 = ("-Xfatbin=-compress-all", "--compress-mode=speed")


def slim(offline, binary, *flags):
    """Slim a library in a wheel. Return the run, and the files of the library before and after."""
    # Such tiny kernels gain nothing in a deflated zip, so slim would leave them.
    ran = offline(
        "slim", write_demo_wheel("in", compile_extension(), files={LIBRARY: binary}, method=zipfile.ZIP_STORED), *flags
    )
    assert [edit["file"] for edit in ran.wheel["edits"]] == [LIBRARY]
    assert ran.wheel["slimming"]["left_alone"] == []
    before = Path("before.so").absolute()
    after = Path("after.so").absolute()
    before.write_bytes(binary)
    after.write_bytes(read_member(ran.path, LIBRARY))
    return ran, before, after


@pytest.mark.parametrize("flags", [("--no-compress",), LZ4], ids=["plain", "lz4"])
def test_cuobjdump_extracts_the_same_images_and_only_those_that_are_kept(offline, toolkit, flags):
    _, before, after = slim(offline, compile_kernels(toolkit, TARGETS, flags=flags), "--arch", "90")

    old_images = cuobjdump.extract_images(before)
    new_images = cuobjdump.extract_images(after)
    # The architectures with machine code, and those with PTX, each with the version of its PTX.
    assert cuobjdump.list_with_cuobjdump(after) == ({"75", "90a"}, {("80", "9.0")})  # sm_75 is the linker's own fatbin
    assert new_images < old_images


def test_relocatable_code_is_compressed_and_keeps_all_its_images(offline, toolkit):
    targets = "sm_80 sm_90 compute_80"
    binary = compile_kernels(toolkit, targets, targets, flags=("-rdc=true", CALL_ACROSS_FILES, *LZ4))

    _, before, after = slim(offline, binary)
    images = cuobjdump.extract_images(after)
    assert images == cuobjdump.extract_images(before)  # so it reads on past each gap of zeros
    assert sum(b".entry" in image and b".target sm_80" in image for image in images) >= 2  # each file's PTX

    ran, before, after = slim(offline, binary, "--arch", "80")

    assert cuobjdump.extract_images(after) < cuobjdump.extract_images(before)
    changed = zip(fatbins.names(before.read_bytes()), fatbins.names(after.read_bytes()), strict=True)
    assert [(old, new) for old, new in changed if old != new] == [("sm_80 sm_90", "sm_80")]
    assert ran.wheel["slimming"]["lost_gpus"] == []
    assert ran.wheel["slimming"]["jit_gpus"] == ["sm_90"]
