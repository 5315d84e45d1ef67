"""Test that an archive of a CUDA toolkit cannot write or link outside its folder, or hide the real driver.

From the shared fixtures and helpers:
- `installed_root` asserts that a run succeeded, and returns the folder of the installed toolkit.
- `assert_clean_failure` expects an exit code, one error message, and no toolkit left in the cache.
- Exit code 3 means a fault of the machine, the network or a download.
- `publish_small_toolkit` writes a fake CUDA 12.6.3, here with a hostile `cuda_cccl` archive. `run_toolkit` runs
  `cuwheel toolkit` on that folder.
"""

import pytest

from tests.support import mirrors
from tests.support.mirrors import Symlink
from tests.support.small_toolkits import assert_clean_failure, installed_root

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("../../../../escaped", "x", id="dots"),
        pytest.param("{tmp_path}/escaped", "x", id="absolute"),
        pytest.param("lib/up", Symlink("../../.."), id="link"),
        pytest.param("lib/root", Symlink("/etc"), id="absolute link"),
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(run_toolkit, tmp_path, name, content):
    members = {name.format(tmp_path=tmp_path): content}
    mirrors.publish_small_toolkit(tmp_path / "mirror", cuda_cccl=("12.6.1", members))

    ran = run_toolkit("install", "12.6")

    assert_clean_failure(ran, 3, "leads outside its folder", tmp_path)
    assert list(tmp_path.rglob("escaped")) == []


def test_links_cannot_be_chained_to_escape_and_no_driver_is_loadable(run_toolkit, tmp_path):
    members = {
        "a/b/up": Symlink("../../bin"),
        # This link looks harmless, but through the first link it lands in bin, from where it leads outside.
        "a/b/up/out": Symlink("../../../include"),
        "lib/libcuda.so.1": "stub",  # under this name, it would hide the real driver
    }
    mirrors.publish_small_toolkit(tmp_path / "mirror", cuda_cccl=("12.6.1", members))

    root = installed_root(run_toolkit("install", "12.6"))

    assert all(path.resolve().is_relative_to(root) for path in root.rglob("*"))
    driver_paths_below_lib = {path.relative_to(root).parts[1:] for path in root.rglob("libcuda.so*")}
    assert driver_paths_below_lib == {("stubs", "libcuda.so")}
