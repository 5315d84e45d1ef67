"""Test `cuwheel wrap --collapse` and `cuwheel slim` on the published bitsandbytes, which has seven CUDA builds.

Collapsing puts a forwarder, a library with no code, in the place of each build whose users another build can serve.
Slimming makes the device code of the remaining builds smaller.

`collapse_and_slim_bitsandbytes` runs both for an "audience", the GPUs and the oldest driver that the wheel must still
serve, and returns the report of each. `lost_gpus` can no longer run the wheel, and `jit_gpus` must now compile PTX.
`wine.python` runs code in a Windows Python under Wine, and `wine.path` gives a file's Windows path.
"""

import pytest

from tests.support.kit import run_python, unzip_wheels
from tests.support.prepared import BITSANDBYTES, collapse_and_slim_bitsandbytes

pytestmark = pytest.mark.slow

LINUX = "manylinux_2_28_x86_64"
VERSIONS = ("118", "121", "124", "126", "128", "130", "132")
# Print the address of a function under each name. `get_context` calls cuBLAS, which fails without a GPU and returns.
LOAD_EACH = """
import ctypes
for path in {paths!r}:
    library = ctypes.CDLL(path)
    library.get_context()
    print(ctypes.cast(library.cigemmlt_32, ctypes.c_void_p).value)
"""


def libraries_in(site, suffix):
    """Return the path of the library for each CUDA version."""
    return [site / f"bitsandbytes/libbitsandbytes_cuda{version}{suffix}" for version in VERSIONS]


def count_builds(finished):
    """Return how many builds answered in a process that ran LOAD_EACH. Every name must have loaded."""
    addresses = finished.stdout.split()
    assert len(addresses) == len(VERSIONS), finished.stderr
    return len(set(addresses))


@pytest.mark.parametrize(
    ("audience", "builds", "largest_share", "lost_gpus"),
    [("every-gpu", 2, 0.45, set()), ("volta-and-later", 1, 0.30, {"sm_60", "sm_61"})],
)
def test_the_linux_wheel_shrinks_and_loses_only_whom_it_is_told_to(
    cuwheel, tmp_path, audience, builds, largest_share, lost_gpus
):
    collapsed, slimmed = collapse_and_slim_bitsandbytes(tmp_path / "out", platform=LINUX, audience=audience)

    before = cuwheel("check", BITSANDBYTES, "--platform", LINUX, "--no-lowest").wheel
    after = cuwheel("check", slimmed["path"], "--no-lowest")
    losses = [*collapsed["collapsing"]["forwarders"], slimmed["slimming"]]
    assert after.wheel["size"]["bytes"] <= largest_share * before["size"]["bytes"]
    assert {gpu for loss in losses for gpu in loss["lost_gpus"]} == lost_gpus
    assert not any(loss["jit_gpus"] for loss in losses)
    assert set(before["requires"]["gpus"]) - set(after.wheel["requires"]["gpus"]) == lost_gpus
    assert after.code == 0

    paths = list(map(str, libraries_in(unzip_wheels(tmp_path / "site", slimmed["path"]), ".so")))
    assert count_builds(run_python(LOAD_EACH.format(paths=paths))) == builds


@pytest.mark.parametrize(("audience", "builds"), [("every-gpu", 2), ("volta-and-later", 1)])
def test_the_windows_wheel_loads_under_every_name(wine, tmp_path, audience, builds):
    _, slimmed = collapse_and_slim_bitsandbytes(tmp_path / "out", platform="win_amd64", audience=audience)

    paths = list(map(wine.path, libraries_in(unzip_wheels(tmp_path / "site", slimmed["path"]), ".dll")))
    assert count_builds(wine.python(LOAD_EACH.format(paths=paths), tmp_path)) == builds
    for path in paths:  # a forwarder must also bring its target when nothing else has loaded that
        assert wine.python(LOAD_EACH.format(paths=[path]), tmp_path).returncode == 0
