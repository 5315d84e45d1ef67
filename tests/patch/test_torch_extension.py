"""`patch` on an extension that links torch, with small stand-ins for torch's wheels on loopback."""

import os

import pytest

from tests.support import torches
from tests.support.kit import package, required_by


@pytest.mark.usefixtures("no_pip_settings")
def test_patch_leaves_torchs_own_libraries_alone_and_tries_no_older_torch(cuwheel, serve, links, tmp_path):
    """The extension is imported before torch, so all of torch's libraries are loaded through it."""
    pytorch_index = tmp_path / "whl"
    torches.publish_releases(links, pytorch_index)
    flags = (*torches.serve_indexes(serve, links, pytorch_index), "--cache-dir", tmp_path / "cache")
    built = package(tmp_path, torches.extension_of("2.12"), ["torch"])

    ran = cuwheel("patch", built, *flags)

    assert ran.code == 0
    (binary,) = ran.wheel["binaries"]
    assert binary["search_path"] == [torches.TO_TORCH]
    assert "libcudnn.so.9" not in binary["needs"]
    assert required_by(ran.path) == ["torch"]
    assert len(os.listdir(tmp_path / "cache/facts-1")) == 3  # of the wheel, and of the newest torch and cuDNN
    assert cuwheel("check", ran.path, "--no-lowest", *flags).found == []
    assert cuwheel("check", ran.path, *flags).found == ["error[loose-bound]"]
