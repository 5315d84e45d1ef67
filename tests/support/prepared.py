"""Build the wheels that the GPU tests need. Each recipe here fills one folder, which has the recipe's name.

A GPU machine with no network takes those folders from another machine, which has prepared them:

python3 scripts/test.py --prepare DIR                        on any machine
CUWHEEL_PREPARED=DIR python3 scripts/test.py -m gpu          on the GPU machine

The recipes run cuwheel's commands. `wrap` makes a wheel open CUDA's libraries at run time, and `patch` fixes its search
paths. `repair` does both to a built wheel, and `ship` builds the wheel first. A fatbin is a container of GPU code, with
machine code for targets such as `sm_80` and PTX (intermediate code) for targets such as `compute_80`.

The published torch extensions are built for the Python that prepares them, and take over half an hour on two cores.

`compile_kernels` builds a library with a fatbin for each string of targets. `library_versioned_by_soname` builds a
stand-in for one of NVIDIA's libraries, `compile_extension` an extension module that calls the given functions, and
`write_demo_wheel` a wheel of that module.

`wrap --collapse` replaces a wheel's redundant builds for other CUDA versions with tiny libraries that lead to one
build. `slim` drops and compresses GPU code.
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
from cuwheel.storage.cache import default_cache_folder
from tests.support.kernels import CALL_ACROSS_FILES, compile_kernels
from tests.support.kit import (
    REPO_ROOT,
    compile_extension,
    library_versioned_by_soname,
    run_checked,
    write_demo_wheel,
    write_wheel,
)
from tests.support.projects import write_torch_project
from tests.support.standins import soname

PREPARED_FOLDER = os.environ.get("CUWHEEL_PREPARED")
RECIPES = {}  # the functions that `recipe` has registered, by name
FOR_TORCH = ("--torch", "2.11", "--arch", "90")  # the flags for building a published extension of torch
MATH_LIBRARIES = ("cublas", "cublasLt", "cusparse", "cusolver", "cufft", "curand")
BITSANDBYTES = "bitsandbytes==0.50.2"
# The users that a wheel is cut down for, with the flags that name them.
AUDIENCES = {
    "every-gpu": ("--driver", "550"),
    "volta-and-later": ("--driver", "550", "--arch", "70,75,80,86,89,90,100,120"),
}
# For each case of the recipe `kernels`: the libraries of its wheel, each as the targets of each of its fatbins. The
# kernel of a library's first fatbin is the one that is launched.
KERNEL_CASES = {
    # The tests run on a Hopper GPU, which is sm_90.
    "hopper": [["sm_90"]],
    "older": [["sm_80"]],
    "newer": [["sm_100"]],
    "ptx": [["compute_80"]],
    "newest ptx": [["compute_80"]],  # from the latest nvcc, and so perhaps too new for the driver
    "newest machine code": [["sm_90"]],  # from the latest nvcc too
    "sm_90a": [["sm_90a"]],  # the suffix `a` means exactly this architecture
    "one bad among good": [["sm_90"], ["sm_80"], ["sm_80 compute_80"]],
    "a fast path for another gpu": [["sm_80 sm_90", "sm_100a"]],
    # Relocatable code is built with -rdc=true, which links the GPU code of several files.
    "relocatable": [["sm_90 compute_90", "sm_90 compute_90"]],
    "relocatable and older": [["sm_80"]],
    "relocatable and older with ptx": [["sm_80 compute_80"]],  # the driver links the PTX in __nv_relfatbin
    "relocatable and older with ptx, across files": [["sm_80 compute_80", "sm_80 compute_80"]],
    "relocatable and older, across files": [["sm_80", "sm_80"]],
    "relocatable ptx": [["compute_80"]],
    "relocatable ptx, across files": [["compute_80", "compute_80"]],
}
# For each wheel of the recipe `grid`: the targets of each fatbin of its one library.
GRID = [
    ["sm_90"],
    ["sm_90a"],
    ["compute_90a"],
    ["sm_80"],
    ["sm_100"],
    ["sm_100f"],  # the suffix `f` means the architecture's family
    ["compute_80"],
    ["compute_100"],
    ["sm_80 compute_80"],
    ["sm_90", "sm_80"],
]


def recipe(function):
    """Register a function that fills the folder that it is given."""
    RECIPES[function.__name__] = function
    return function


def get(name, parent):
    """Return a recipe's folder. Unless it was prepared, it is under `parent`, and is made at the first call."""
    folder = Path(PREPARED_FOLDER or parent, name).absolute()
    if not folder.exists():
        RECIPES[name](folder)
    return folder


def run_cuwheel(*arguments):
    """Run this checkout's cuwheel in a new process, and return its JSON output. It must succeed."""
    env = os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")}
    return json.loads(run_checked(sys.executable, "-m", "cuwheel", *arguments, "--format", "json", env=env))


def install_toolkit(version):
    """Install a CUDA toolkit from the package index, and return its root."""
    return Path(run_cuwheel("toolkit", "install", version, "--source", "pypi")["toolkit"]["root"])


@recipe
def examples(folder):
    """Build the examples gemm and sparse with CUDA 12, and wrap them."""
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, "built")
        for name in ("gemm", "sparse"):
            project = shutil.copytree(REPO_ROOT / "examples" / name, Path(scratch, name))
            run_cuwheel("build", project, "--cuda", "12.6", "--source", "conda", "--arch", "80", "-o", built)
        run_cuwheel("wrap", built, "--majors", "12,13", "-o", folder)


@recipe
def bitsandbytes(folder):
    """Wrap bitsandbytes' builds for CUDA 11.8 and 12.8, and keep only those two and the unchanged build for 13.0."""
    selection = ("--wrap-only", "*_cuda118.so", "--wrap-only", "*_cuda128.so")
    kept_builds = ("cuda118.so", "cuda128.so", "cuda130.so")
    with tempfile.TemporaryDirectory(dir=default_cache_folder()) as scratch:
        platform = ("--platform", "manylinux_2_28_x86_64")
        result = run_cuwheel("wrap", BITSANDBYTES, *platform, *selection, "-o", scratch)
        folder.mkdir(parents=True)
        with zipfile.ZipFile(result["wheels"][0]["path"]) as full, zipfile.ZipFile(folder / "package.zip", "w") as slim:
            for name in full.namelist():
                if "/libbitsandbytes_" not in name or name.endswith(kept_builds):
                    slim.writestr(name, full.read(name), zipfile.ZIP_LZMA)


@recipe
def collapsed_bitsandbytes(folder):
    """Collapse and slim bitsandbytes for each of AUDIENCES, in a folder of its own. `original` has it as published."""
    platform = "manylinux_2_28_x86_64"
    download = ("--no-deps", "--only-binary", ":all:", "--platform", "manylinux_2_24_x86_64")
    run_checked(sys.executable, "-m", "pip", "download", BITSANDBYTES, *download, "-d", folder / "original")
    for audience in AUDIENCES:
        collapse_and_slim_bitsandbytes(folder / audience, platform=platform, audience=audience)


def collapse_and_slim_bitsandbytes(folder, *, platform, audience):
    """Write the published wheel, cut down for one of AUDIENCES, into a folder. Return both steps' reports on it."""
    with tempfile.TemporaryDirectory(dir=default_cache_folder()) as scratch:
        flags = AUDIENCES[audience]
        collapsed = run_cuwheel("wrap", BITSANDBYTES, "--platform", platform, "--collapse", *flags, "-o", scratch)
        slimmed = run_cuwheel("slim", scratch, *flags, "-o", folder)
    return collapsed["wheels"][0], slimmed["wheels"][0]


@recipe
def kernels(folder):
    """Build a wheel for each of KERNEL_CASES, in a folder of its own. The case's name chooses how it is compiled."""
    cuda_13_0 = install_toolkit("13.0")
    newest_cuda = install_toolkit("latest")
    for case, libraries in KERNEL_CASES.items():
        toolkit = newest_cuda if case.startswith("newest") else cuda_13_0
        flags = ("-rdc=true",) if "relocatable" in case else ()
        if "across files" in case:
            flags += (CALL_ACROSS_FILES,)
        files = {"demo/__init__.py": ""}
        for number, fatbins in enumerate(libraries):
            files[f"demo/lib{number}.so"] = compile_kernels(toolkit, *fatbins, flags=flags)
        write_wheel(folder / case, "demo", files=files)


@recipe
def grid(folder):
    """Build a wheel for each row of GRID, in a folder that is named after its targets."""
    toolkit = install_toolkit("13.0")
    for fatbins in GRID:
        write_wheel(folder / "+".join(fatbins), "demo", files={"demo/liba.so": compile_kernels(toolkit, *fatbins)})


@recipe
def families(folder):
    """Wrap a wheel for CUDA 12 that imports each function of MATH_LIBRARIES that `cuwheel smoke` tries."""
    # Here a family is one of NVIDIA's math libraries, such as cuBLAS or cuFFT.
    # operations.py has smoke's test calls, each written as `library.NAME`. `load_abi` knows whose function each is.
    called = set(re.findall(r"library\.(\w+)", Path(operations.__file__).read_text()))
    imports = []
    links = []
    for name in MATH_LIBRARIES:
        functions = sorted(called & abi.load_abi(name).functions.keys())
        if functions:
            imports += functions
            links.append(library_versioned_by_soname(soname(name, 12), *functions))
    with tempfile.TemporaryDirectory() as scratch:
        built = write_demo_wheel(scratch, compile_extension(*imports, links=links))
        run_cuwheel("wrap", built, "--majors", "12,13", "-o", folder)


@recipe
def doubler(folder):
    """Build and repair a small torch extension."""
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, "built")
        run_cuwheel("build", write_torch_project(Path(scratch, "doubler")), "--arch", "90", "-o", built)
        # --no-lowest skips trying the oldest versions of the dependencies.
        run_cuwheel("repair", built, "--no-lowest", "-o", folder)


@recipe
def rmsnorm(folder):
    """Ship the example that is a torch extension."""
    run_cuwheel("ship", REPO_ROOT / "examples/rmsnorm", "--manylinux", "2_28", "-o", folder)


@recipe
def torch_scatter(folder):
    """Ship torch-scatter from its sdist."""
    run_cuwheel("ship", "torch-scatter==2.1.2", *FOR_TORCH, "-o", folder)


@recipe
def causal_conv1d(folder):
    """Ship causal-conv1d from its sdist, whose setup.py would rather download a wheel."""
    no_download = ("--build-environment", "CAUSAL_CONV1D_FORCE_BUILD=TRUE")
    run_cuwheel("ship", "causal-conv1d==1.7.0", *FOR_TORCH, "--force-arch", *no_download, "-o", folder)


@recipe
def unpatched(folder):
    """Build a wheel that requires cudart and has no search path to it. Add a patched copy, and cudart's wheel."""
    requirement = "nvidia-cuda-runtime==13.0.96"
    cudart = library_versioned_by_soname("libcudart.so.13", "cudaGetLastError")
    built = write_demo_wheel(folder, compile_extension("cudaGetLastError", links=[cudart]), [requirement])
    run_cuwheel("patch", built, "-o", folder / "patched")
    run_checked(sys.executable, "-m", "pip", "download", requirement, "-d", folder)


if __name__ == "__main__":
    for recipe_name in RECIPES:
        print(get(recipe_name, parent=sys.argv[1]))
