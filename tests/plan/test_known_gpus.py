"""Test cuwheel's table of GPUs: which nvcc compiles for each architecture, and what the cards are called.

`cuwheel plan` uses the table to leave out builds and tests that cannot work. `sm` is a compute capability, such as 90.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
"""

import re
import sys

import pytest

from cuwheel.catalog import gpus
from tests.support.kit import sh

pytestmark = pytest.mark.portable  # `portable` tests run on Windows as well as on Linux


@pytest.mark.skipif(sys.platform != "linux", reason="it runs Linux's nvcc")
@pytest.mark.parametrize("release", ["12.6", "13.0"])
def test_the_catalog_has_the_targets_that_nvcc_has(cuwheel, release):
    root = cuwheel("toolkit", "install", release).json["toolkit"]["root"]
    nvcc_output = sh(f"{root}/bin/nvcc", "--list-gpu-code")

    offered_by_nvcc = set(map(int, re.findall(r"sm_(\d+)", nvcc_output)))
    offered_by_catalog = {sm for sm, gpu in gpus.known_gpus().items() if gpu.compiled_by(release)}

    assert offered_by_catalog == offered_by_nvcc & gpus.known_gpus().keys()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "sm"),
    [("NVIDIA H100 80GB HBM3", 90), ("a100-sxm4", 80), ("A10G", 86), ("GeForce RTX4090", 89), ("RTX A6000", 86)],
)
def test_a_gpu_is_known_by_the_name_of_its_card(name, sm):
    assert gpus.of_product(name).sm == sm
