"""Test wrapped wheels that were built with CUDA 11 or 12 on a real GPU, with only CUDA 13's libraries installed.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. The tests skip without a GPU.

From the shared fixtures and helpers:
- `prepared.get` returns a folder of wheels that a recipe in support/prepared.py has built.
- The recipe `examples` wraps the example projects, and `families` a wheel that imports from each of MATH_LIBRARIES.
  `doubler` is a torch extension that doubles a tensor. `bitsandbytes` has that package with its CUDA 11.8 and 12.8
  libraries wrapped. `collapsed_bitsandbytes` has it with fewer builds and smaller device code, for each of AUDIENCES.
- `gpu` is the first GPU's architecture and its driver's CUDA version, and skips the test without a GPU.
- An audience is the GPUs and the oldest driver that a wheel must still serve. A forwarder is a library with no code
  that takes the place of one build, and leads to another.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import prepared
from tests.support.kit import REPO_ROOT, unzip_wheels, uv_install

pytestmark = pytest.mark.gpu

# This script's argument is a folder of tests.
RUN_PYTEST_AND_PRINT_MAPS = """
import pytest, sys
exit_code = pytest.main(["-q", "-p", "no:cacheprovider", "-c", "/dev/null", sys.argv[1]])
print(open("/proc/self/maps").read())
sys.exit(exit_code)
"""
# This script runs the small test computation of `cuwheel smoke` for some libraries, through a wrapper. Its arguments
# are the wrapper's path and the libraries' names.
RUN_OPERATIONS = """
import demo, sys
from cuwheel.host.probes import operations
from cuwheel.host.probes.gpu import Gpu

wrapper, *names = sys.argv[1:]
gpu = Gpu(index=0, arch="")
for name in names:
    status, reason = operations.try_library(name, wrapper, gpu)
    print(status)
"""
DOUBLE_ON_A_STREAM = """
import doubler, torch

with torch.cuda.stream(torch.cuda.Stream()):
    tensor = torch.arange(3.0, device="cuda")
    torch.ops.doubler.twice(tensor)
    print(tensor.tolist())
"""


@pytest.fixture(scope="module")
def cuda13_sites(gpu, tmp_path_factory):
    """Return folders with torch and NVIDIA's packages for CUDA 13, or none if this Python has them."""
    _, driver_cuda = gpu
    if int(driver_cuda.split(".")[0]) < 13:
        pytest.skip("the driver is older than CUDA 13")
    if importlib.util.find_spec("torch"):
        return []
    return [uv_install(tmp_path_factory.mktemp("torch"), "torch==2.11.0", "numpy")]


def run_python(*arguments, sites, **variables):
    """Run this Python with more folders first on its path, and return its output. It must succeed."""
    python_path = os.pathsep.join([*map(str, sites), os.environ.get("PYTHONPATH", "")])
    env = os.environ | variables | {"PYTHONPATH": python_path}
    finished = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout[:4000] + finished.stderr
    return finished.stdout


@pytest.mark.parametrize(
    ("example", "libraries"), [("gemm", ["cublas", "cublasLt"]), ("sparse", ["cusparse", "nvJitLink", "nvrtc"])]
)
def test_examples_built_with_cuda_12_give_right_answers(cuda13_sites, tmp_path_factory, tmp_path, example, libraries):
    wheels = prepared.get("examples", tmp_path_factory.getbasetemp()).glob(f"{example}*.whl")
    site = unzip_wheels(tmp_path, *wheels)
    tests = REPO_ROOT / "examples" / example / "tests"

    output = run_python("-c", RUN_PYTEST_AND_PRINT_MAPS, tests, sites=[site, *cuda13_sites])

    mapped = set(re.findall(rf"/\S+/lib(?:{'|'.join(libraries)})\.so\S*", output))
    assert len(mapped) == len(libraries)
    assert {Path(path).parent.parent.name for path in mapped} == {"cu13"}
    assert re.search(r"^\d+ passed", output, re.MULTILINE)


def test_every_library_computes_through_the_wrapper(cuda13_sites, tmp_path):
    site = unzip_wheels(tmp_path / "site", *prepared.get("families", tmp_path).glob("*.whl"))
    (wrapper,) = site.glob("demo.libs/*")
    libraries = prepared.MATH_LIBRARIES

    output = run_python("-c", RUN_OPERATIONS, wrapper, *libraries, sites=[site, REPO_ROOT / "scripts", *cuda13_sites])

    assert output.split() == ["passed"] * len(libraries)


def test_a_torch_extension_shares_torchs_handle_and_stream(cuda13_sites, tmp_path):
    site = unzip_wheels(tmp_path / "site", *prepared.get("doubler", tmp_path).glob("*.whl"))

    output = run_python("-c", DOUBLE_ON_A_STREAM, sites=[site, *cuda13_sites])

    assert output == "[0.0, 2.0, 4.0]\n"
    assert len(list(site.glob("doubler.libs/*"))) == 1  # the wrapper


def test_bitsandbytes_for_cuda_11_and_12_matches_its_own_cuda_13_build(cuda13_sites, tmp_path):
    site = unzip_wheels(tmp_path / "site", prepared.get("bitsandbytes", tmp_path) / "package.zip")
    script = REPO_ROOT / "tests/support/bitsandbytes_results.py"
    unwrapped_build = "130"  # a build is named for its CUDA version, here 13.0

    results = {}
    for build in (unwrapped_build, "128", "118"):
        output = run_python(script, sites=[site, *cuda13_sites], BNB_CUDA_VERSION=build)
        results[build] = json.loads(output.splitlines()[-1])

    for build, result in results.items():
        mapped = [Path(path).name for path in result["mapped"]]
        assert [name for name in mapped if "libbits" in name] == [f"libbitsandbytes_cuda{build}.so"]
        assert [name for name in mapped if "cublas" in name] == ["libcublas.so.13", "libcublasLt.so.13"]
        assert any("cuwheel" in name for name in mapped) == (build != unwrapped_build)
        assert result["hashes"] == results[unwrapped_build]["hashes"]


@pytest.mark.parametrize("audience", prepared.AUDIENCES)
def test_collapsed_and_slimmed_bitsandbytes_matches_the_original(cuda13_sites, tmp_path_factory, tmp_path, audience):
    """No variable is set, so bitsandbytes picks the file for torch's CUDA 13.0, which is now a forwarder."""
    folder = prepared.get("collapsed_bitsandbytes", tmp_path_factory.getbasetemp())
    script = REPO_ROOT / "tests/support/bitsandbytes_results.py"

    results = {}
    for name in ("original", audience):
        site = unzip_wheels(tmp_path / name, *(folder / name).glob("*.whl"))
        results[name] = json.loads(run_python(script, sites=[site, *cuda13_sites]).splitlines()[-1])

    mapped = [Path(path).name for path in results[audience]["mapped"]]
    assert [name for name in mapped if "libbits" in name] == [
        "libbitsandbytes_cuda128.so",
        "libbitsandbytes_cuda130.so",
    ]
    assert [name for name in mapped if "cublas" in name] == ["libcublas.so.13", "libcublasLt.so.13"]
    assert results[audience]["hashes"] == results["original"]["hashes"]
