"""Test cuwheel's table of GPUs: which nvcc compiles for each architecture, and what the cards are called.

`cuwheel plan` uses the table to leave out builds and tests that cannot work. `sm` is a compute capability, such as 90.
A target is an architecture with or without a suffix, such as sm_90a.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
"""

import re
import sys

import pytest

from cuwheel.catalog import gpus, releases
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import version_tuple
from tests.support.kit import run_checked

pytestmark = pytest.mark.portable  # `portable` tests run on Windows as well as on Linux
USED_BY_OTHER_TESTS = ("12.6", "13.0")
# Only NVIDIA's own server, which no test asks, has an older compiler.
FROM_12_ON = [release for release in releases.known_releases() if version_tuple(release) >= (12, 0)]
RELEASES = [
    pytest.param(release, marks=() if release in USED_BY_OTHER_TESTS else pytest.mark.slow) for release in FROM_12_ON
]


@pytest.mark.skipif(sys.platform != "linux", reason="it runs Linux's nvcc")
@pytest.mark.parametrize("release", RELEASES)
def test_the_table_has_exactly_the_targets_that_nvcc_has(cuwheel, release):
    ran = cuwheel("toolkit", "install", release)
    if release not in USED_BY_OTHER_TESTS and f"there is no CUDA {release} to install" in ran.err:
        pytest.skip(f"no source here has a compiler for CUDA {release}")
    nvcc = f"{ran.json['toolkit']['root']}/bin/nvcc"

    plain = re.findall(r"sm_(\d+)", run_checked(nvcc, "--list-gpu-code"))
    # Code with the suffix `a` runs on that architecture alone, and code with `f` on its family.
    with_suffix = re.findall(r"'sm_(\d+[af])'", run_checked(nvcc, "--help"))
    in_table = set()
    for sm in range(30, 200):  # those that the table lacks too
        in_table |= {f"{sm}{suffix}" for suffix in ("", "a", "f") if gpus.gpu(sm).compiled_by(release, suffix)}

    assert in_table == {*plain, *with_suffix}
    # nvcc's `all-major` is one architecture of each generation. The table has its list from each release on.
    lists = load_table("toolkit")["all_major"]
    all_major = [sms for first, sms in lists.items() if version_tuple(first) <= version_tuple(release)][-1]
    assert [gpu.sm for gpu in gpus.all_major(map(int, plain))] == all_major


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("target", "compiled_by", "not_compiled_by"),
    [
        ("sm_107", ["13.4", "13.5.1", "99.0"], ["12.8", "13.3"]),
        ("sm_101", ["12.8", "12.9"], ["12.6", "13.0", "99.0"]),
        ("sm_35", ["11.8"], ["12.0"]),
        ("sm_90a", ["12.0"], ["11.8"]),
        ("sm_190", ["99.0"], ["11.8", "12.8", releases.known_releases()[-1]]),
    ],
)
def test_only_a_cuda_newer_than_the_table_may_have_a_target_that_it_lacks(target, compiled_by, not_compiled_by):
    gpu = gpus.parse(target)
    suffix = gpus.suffix(target)

    found = [release for release in (*compiled_by, *not_compiled_by) if gpu.compiled_by(release, suffix)]

    assert found == compiled_by


@pytest.mark.quick
def test_all_major_leaves_out_kepler_and_jetsons():
    offered_by_11_8 = [35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90]

    assert [gpu.sm for gpu in gpus.all_major(offered_by_11_8)] == [50, 60, 70, 80, 90]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "sm"),
    [("NVIDIA H100 80GB HBM3", 90), ("a100-sxm4", 80), ("A10G", 86), ("GeForce RTX4090", 89), ("RTX A6000", 86)],
)
def test_a_gpu_is_known_by_the_name_of_its_card(name, sm):
    assert gpus.gpu_for_product_name(name).sm == sm
