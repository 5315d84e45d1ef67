"""Wrapped wheels for CUDA 11 and 12 on a real GPU, with only CUDA 13's libraries. Skips without a GPU."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import prepared
from tests.support.kit import ROOT, unpack, uv_install

pytestmark = pytest.mark.gpu
WITH_MAPS = (
    "import pytest, sys; code = pytest.main(['-q', '-p', 'no:cacheprovider', '-c', '/dev/null', sys.argv[1]]);"
    " print(open('/proc/self/maps').read()); sys.exit(code)"
)


@pytest.fixture(scope="module")
def cuda13(gpu, tmp_path_factory):
    """Folders with torch and NVIDIA's packages for CUDA 13, unless this Python has them."""
    if int(gpu[1].split(".")[0]) < 13:
        pytest.skip("the driver is older than CUDA 13")
    if importlib.util.find_spec("torch"):
        return []
    return [uv_install(tmp_path_factory.mktemp("torch"), "torch==2.11.0", "numpy")]


def run(*arguments, sites, **env):
    path = os.pathsep.join([*map(str, sites), os.environ.get("PYTHONPATH", "")])
    variables = os.environ | env | {"PYTHONPATH": path}
    done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[:4000] + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "libraries"), [("gemm", ["cublas", "cublasLt"]), ("sparse", ["cusparse", "nvJitLink", "nvrtc"])]
)
def test_examples_built_with_cuda_12_give_right_answers(cuda13, tmp_path_factory, tmp_path, name, libraries):
    site = unpack(tmp_path, *prepared.get("examples", tmp_path_factory.getbasetemp()).glob(f"{name}*.whl"))
    output = run("-c", WITH_MAPS, ROOT / "examples" / name / "tests", sites=[site, *cuda13])
    mapped = set(re.findall(rf"/\S+/lib(?:{'|'.join(libraries)})\.so\S*", output))
    assert (len(mapped), {Path(path).parent.parent.name for path in mapped}) == (len(libraries), {"cu13"})
    assert re.search(r"^\d+ passed", output, re.MULTILINE)


def test_every_family_computes_through_the_wrapper(cuda13, tmp_path):
    site = unpack(tmp_path / "site", *prepared.get("families", tmp_path).glob("*.whl"))
    code = (
        "import demo, sys; from cuwheel.host.probes import operations as o; gpu = o.Gpu(0, '')\n"
        "for name in sys.argv[2:]: print(o.try_library(name, sys.argv[1], gpu)[0])"
    )
    output = run("-c", code, *site.glob("demo.libs/*"), *prepared.FAMILIES, sites=[site, ROOT / "scripts", *cuda13])
    assert output.split() == ["passed"] * len(prepared.FAMILIES)


def test_a_torch_extension_shares_torchs_handle_and_stream(cuda13, tmp_path):
    site = unpack(tmp_path / "site", *prepared.get("doubler", tmp_path).glob("*.whl"))
    code = (
        "import doubler, torch\nwith torch.cuda.stream(torch.cuda.Stream()):\n"
        "    x = torch.arange(3.0, device='cuda'); torch.ops.doubler.twice(x); print(x.tolist())"
    )
    assert (run("-c", code, sites=[site, *cuda13]), len(list(site.glob("doubler.libs/*")))) == ("[0.0, 2.0, 4.0]\n", 1)


def test_bitsandbytes_for_cuda_11_and_12_matches_its_own_cuda_13_build(cuda13, tmp_path):
    site = unpack(tmp_path / "site", prepared.get("bitsandbytes", tmp_path) / "package.zip")
    script = ROOT / "tests/support/bitsandbytes_results.py"
    runs = {
        version: json.loads(run(script, sites=[site, *cuda13], BNB_CUDA_VERSION=version).splitlines()[-1])
        for version in ("130", "128", "118")
    }
    for version, ran in runs.items():
        names = [Path(path).name for path in ran["mapped"]]
        assert [name for name in names if "libbits" in name] == [f"libbitsandbytes_cuda{version}.so"]
        assert [name for name in names if "cublas" in name] == ["libcublas.so.13", "libcublasLt.so.13"]
        assert (any("cuwheel" in name for name in names), ran["hashes"]) == (version != "130", runs["130"]["hashes"])
