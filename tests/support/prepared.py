"""What the GPU tests need built. A GPU machine with no network takes these from a folder that another has filled.

python3 scripts/test.py --prepare DIR                        on any machine
CUWHEEL_PREPARED=DIR python3 scripts/test.py -m gpu          on the GPU machine

The published torch extensions are built for the Python that prepares them, and take over half an hour on two cores.
"""

import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from cuwheel.catalog import abi
from cuwheel.host.probes import operations
from cuwheel.storage.cache import default_root
from tests.support.kernels import compiled
from tests.support.kit import ROOT, extension, nvidia, package, sh, wheel
from tests.support.projects import torch_extension
from tests.support.standins import soname

FOLDER = os.environ.get("CUWHEEL_PREPARED")
RECIPES = {}
FOR_TORCH = ("--torch", "2.11", "--arch", "90")
FAMILIES = ("cublas", "cublasLt", "cusparse", "cusolver", "cufft", "curand")
# For each library of a wheel, the targets of each of its fatbins. The first fatbin's kernel is the one launched.
KERNELS = {
    "hopper": [["sm_90"]],
    "older": [["sm_80"]],
    "newer": [["sm_100"]],
    "ptx": [["compute_80"]],
    "newest ptx": [["compute_80"]],
    "newest machine code": [["sm_90"]],
    "sm_90a": [["sm_90a"]],
    "one bad among good": [["sm_90"], ["sm_80"], ["sm_80 compute_80"]],
    "a fast path for another gpu": [["sm_80 sm_90", "sm_100a"]],
    "relocatable": [["sm_90 compute_90", "sm_90 compute_90"]],
    "relocatable and older": [["sm_80"]],
}
# For each wheel, the targets of each fatbin of its one library.
GRID = [[targets] for targets in ("sm_90", "sm_90a", "compute_90a", "sm_80", "sm_100", "sm_100f", "compute_80")]
GRID += [["compute_100"], ["sm_80 compute_80"], ["sm_90", "sm_80"]]


def recipe(make):
    RECIPES[make.__name__] = make
    return make


def get(name, parent):
    """The recipe's folder, made under `parent` unless it was prepared."""
    folder = Path(FOLDER or parent, name).absolute()
    if not folder.exists():
        RECIPES[name](folder)
    return folder


def cuwheel(*arguments):
    env = os.environ | {"PYTHONPATH": str(ROOT / "scripts")}
    return json.loads(sh(sys.executable, "-m", "cuwheel", *arguments, "--format", "json", env=env))


@recipe
def examples(folder):
    """Both examples, built with CUDA 12 and wrapped."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("gemm", "sparse"):
            project = shutil.copytree(ROOT / "examples" / name, Path(scratch, name))
            cuwheel("build", project, "--cuda", "12.6", "--source", "conda", "--arch", "80", "-o", f"{scratch}/built")
        cuwheel("wrap", f"{scratch}/built", "--majors", "12,13", "-o", folder)


@recipe
def bitsandbytes(folder):
    """Wrapped, with only the three libraries that are compared. The one for CUDA 13 is left as it was."""
    with tempfile.TemporaryDirectory(dir=default_root()) as scratch:
        only = [word for version in (118, 128) for word in ("--wrap-only", f"*_cuda{version}.so")]
        ran = cuwheel("wrap", "bitsandbytes==0.50.2", "--platform", "manylinux_2_28_x86_64", *only, "-o", scratch)
        folder.mkdir(parents=True)
        with zipfile.ZipFile(ran["wheels"][0]["path"]) as old, zipfile.ZipFile(folder / "package.zip", "w") as new:
            for name in old.namelist():
                if "/libbitsandbytes_" not in name or name.endswith(("cuda118.so", "cuda128.so", "cuda130.so")):
                    new.writestr(name, old.read(name), zipfile.ZIP_LZMA)


@recipe
def kernels(folder):
    roots = {
        version: Path(cuwheel("toolkit", "install", version, "--source", "pypi")["toolkit"]["root"])
        for version in ("13.0", "latest")
    }
    for case, libraries in KERNELS.items():
        root, flags = roots["latest" if case.startswith("newest") else "13.0"], ("-rdc=true",) * ("relocatable" in case)
        files = {f"demo/lib{at}.so": compiled(root, *units, flags=flags) for at, units in enumerate(libraries)}
        wheel(folder / case, "demo", files={"demo/__init__.py": "", **files})


@recipe
def grid(folder):
    root = Path(cuwheel("toolkit", "install", "13.0", "--source", "pypi")["toolkit"]["root"])
    for units in GRID:
        wheel(folder / "+".join(units), "demo", files={"demo/liba.so": compiled(root, *units)})


@recipe
def families(folder):
    """A wrapper for CUDA 12 with every function that smoke's operations call in the wrappable libraries."""
    called = set(re.findall(r"library\.(\w+)", Path(operations.__file__).read_text()))
    links = {
        nvidia(soname(name, 12), *functions): functions
        for name in FAMILIES
        if (functions := sorted(called & abi.of(name).functions.keys()))
    }
    with tempfile.TemporaryDirectory() as scratch:
        built = package(scratch, extension(*(name for names in links.values() for name in names), links=links))
        cuwheel("wrap", built, "--majors", "12,13", "-o", folder)


@recipe
def doubler(folder):
    """A torch extension, built and repaired."""
    with tempfile.TemporaryDirectory() as scratch:
        cuwheel("build", torch_extension(Path(scratch, "doubler")), "--arch", "90", "-o", f"{scratch}/built")
        cuwheel("repair", f"{scratch}/built", "--no-lowest", "-o", folder)


@recipe
def rmsnorm(folder):
    cuwheel("ship", ROOT / "examples/rmsnorm", "--manylinux", "2_28", "-o", folder)


@recipe
def torch_scatter(folder):
    cuwheel("ship", "torch-scatter==2.1.2", *FOR_TORCH, "-o", folder)


@recipe
def causal_conv1d(folder):
    no_download = ("--build-environment", "CAUSAL_CONV1D_FORCE_BUILD=TRUE")
    cuwheel("ship", "causal-conv1d==1.7.0", *FOR_TORCH, "--force-arch", *no_download, "-o", folder)


@recipe
def unpatched(folder):
    """A wheel that declares cudart and has no path to it, that wheel patched, and cudart's."""
    runtime = nvidia("libcudart.so.13", "cudaGetLastError")
    built = package(folder, extension("cudaGetLastError", links=[runtime]), ["nvidia-cuda-runtime==13.0.96"])
    cuwheel("patch", built, "-o", folder / "patched")
    sh(sys.executable, "-m", "pip", "download", "nvidia-cuda-runtime==13.0.96", "-d", folder)


if __name__ == "__main__":
    for title in RECIPES:
        print(get(title, sys.argv[1]))
