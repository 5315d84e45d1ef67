"""Test that cuwheel reads the GPU code that a real nvcc makes.

An image is the code for one target. A sparse copy is the temporary file through which cuwheel reads a big binary: it
has holes in place of large images.

From the shared fixtures and helpers:
- `compile_kernels` builds a library with `toolkit`, a real CUDA 13.0. Each string of targets gives one fatbin, a
  container of GPU code: `sm_80` is machine code, and `compute_80` is PTX, which the driver compiles at run time.
- The `cuobjdump` helpers list a file's machine code and its PTX, with NVIDIA's tool or with cuwheel's reader. PTX is
  listed by architecture and version.
"""

import io
from dataclasses import replace

import pytest

from cuwheel.binary import elf, sparse_copy
from tests.support import cuobjdump
from tests.support.kernels import compile_kernels


@pytest.mark.parametrize(
    "flags", [("--no-compress",), ("-Xfatbin=-compress-all", "--compress-mode=speed"), ("-Xfatbin=-compress-all",)]
)
def test_cuwheel_finds_the_same_images_as_cuobjdump(toolkit, tmp_path, flags):
    path = tmp_path / "x.so"
    path.write_bytes(compile_kernels(toolkit, "sm_80 compute_80 sm_90a compute_100f sm_100f", flags=flags))

    images = cuobjdump.list_with_cuwheel(path)

    assert images == cuobjdump.list_with_cuobjdump(path)
    _, ptx = images
    assert ptx == {("80", "9.0"), ("100f", "9.0")}


@pytest.mark.parametrize("chunk_size", [7, 4096, 1 << 20])
def test_a_sparse_copy_reads_the_same_as_the_original(toolkit, tmp_path, monkeypatch, chunk_size):
    # Lower the limits, so that even the three tiny images of this library become holes.
    monkeypatch.setattr(sparse_copy, "_LARGEST_KEPT_IMAGE", 2500)
    monkeypatch.setattr(sparse_copy, "_SAMPLE_BYTES", 0)
    binary = compile_kernels(toolkit, "sm_80 sm_90", "sm_80")
    chunks = (binary[start : start + chunk_size] for start in range(0, len(binary), chunk_size))

    with (tmp_path / "copy").open("w+b") as stream:
        source = sparse_copy.write(chunks, stream)
        from_copy = elf.read(source)
    from_original = elf.read(io.BytesIO(binary))

    assert len(source.holes) == 3
    assert source.size == len(binary)
    assert from_copy.images == from_original.images
    assert replace(from_copy, fatbins=()) == replace(from_original, fatbins=())
