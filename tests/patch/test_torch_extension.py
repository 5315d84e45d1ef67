"""Test `cuwheel patch`, which repairs a wheel's search paths and requirements, on an extension that links torch.

The cache's folder facts-1 has one record for each wheel that was read. The error `loose-bound` means that the wheel
allows a version of a dependency that is too old for it. `--no-lowest` skips the search for such versions.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- A run's `wheel` is its report on the first wheel, `path` is that wheel's file, and `found` lists its errors and
  warnings as `severity[rule]`.
- `torches.publish_releases` writes tiny wheels of torch 2.9 to 2.12, which link cuDNN. `torches.extension_of("2.12")`
  loads only with torch 2.12, and `TO_TORCH` is the search path from it to torch's libraries.
- `links` is a folder of wheels for --find-links. `serve` starts an HTTP server on loopback.
"""

import os

import pytest

from tests.support import torches
from tests.support.kit import read_requires_dist, write_demo_wheel


@pytest.mark.usefixtures("no_pip_settings")
def test_patch_leaves_torchs_own_libraries_alone_and_tries_no_older_torch(cuwheel, serve, links, tmp_path):
    """The extension is imported before torch, so all of torch's libraries are loaded through it."""
    pytorch_index = tmp_path / "whl"
    torches.publish_releases(links, pytorch_index)
    flags = (*torches.serve_indexes(serve, links, pytorch_index), "--cache-dir", tmp_path / "cache")
    built = write_demo_wheel(tmp_path, torches.extension_of("2.12"), ["torch"])

    ran = cuwheel("patch", built, *flags)

    assert ran.code == 0
    (binary,) = ran.wheel["binaries"]
    assert binary["search_path"] == [torches.TO_TORCH]
    assert "libcudnn.so.9" not in binary["needs"]
    assert read_requires_dist(ran.path) == ["torch<2.13"]
    assert len(os.listdir(tmp_path / "cache/facts-1")) == 3  # of the wheel, and of the newest torch and cuDNN
    assert cuwheel("check", ran.path, "--no-lowest", *flags).found == []
    assert cuwheel("check", ran.path, *flags).found == ["error[loose-bound]"]
