"""Small projects to build."""

import json
import shutil
from pathlib import Path

from tests.support.kit import ROOT

TORCH = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

module = CUDAExtension("doubler._C", ["op.cu"], libraries=["cublas"], py_limited_api=True)
options = {"bdist_wheel": {"py_limited_api": "cp310"}}
setup(packages=["doubler"], ext_modules=[module], cmdclass={"build_ext": BuildExtension}, options=options)
"""
OPERATOR = """
#include <Python.h>
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <torch/library.h>
__global__ void kernel(float *x) { x[threadIdx.x] *= 2; }
void twice(const at::Tensor &x) {
    cublasSetMathMode(at::cuda::getCurrentCUDABlasHandle(), CUBLAS_DEFAULT_MATH);
    kernel<<<1, x.numel(), 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
}
TORCH_LIBRARY(doubler, m) { m.def("twice", twice); }
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&definition); }
"""


METADATA = """
[build-system]
requires = ["setuptools", "ninja", "torch==2.11.0"]
build-backend = "setuptools.build_meta"

[project]
name = "doubler"
version = "1"
dependencies = ["torch==2.11.0", "numpy"]
"""


def project(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def torch_extension(folder):
    """`torch.ops.doubler.twice(x)` gives torch's cuBLAS handle to cuBLAS, and launches a kernel on torch's stream."""
    init = "import torch\nfrom . import _C\n"
    return project(
        folder, {"setup.py": TORCH, "op.cu": OPERATOR, "pyproject.toml": METADATA, "doubler/__init__.py": init}
    )


# A backend that compiles nothing: it notes what a build would see, and hands over the wheel in the project's folder.
_RECORDING_BACKEND = """
import glob, importlib.metadata, json, os, shutil, subprocess, sys
def build_wheel(folder, config_settings=None, *_):
    if os.path.exists("build.sh"):
        subprocess.run(["sh", "-e", "build.sh"], check=True)
    packages = {one.metadata["Name"]: one.version for one in importlib.metadata.distributions()}
    with open(os.environ.get("SEEN", "seen.json"), "w") as stream:
        json.dump({"env": dict(os.environ), "packages": packages}, stream)
    wheels = glob.glob("*-cp3%d-*.whl" % sys.version_info[1]) or glob.glob("*.whl")
    return os.path.basename(shutil.copy(wheels[0], folder))
"""


def recording(folder, settings="", requires=(), files=None):
    """A project with that backend. `settings` is TOML, and the test puts a wheel into the folder."""
    system = f"[build-system]\nrequires = {json.dumps(requires)}\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    return project(folder, {"pyproject.toml": system + settings, "backend.py": _RECORDING_BACKEND, **(files or {})})


def seen(folder):
    """The variables and the packages of the last build of a `recording` project."""
    return json.loads((folder / "seen.json").read_text())


def plain_gemm(folder):
    """examples/gemm without its settings, so that it is built quickly: with CUDA 13.0 and this machine's compiler."""
    folder = Path(shutil.copytree(ROOT / "examples/gemm", folder))
    text = (folder / "pyproject.toml").read_text().partition("\n# One wheel")[0]
    (folder / "pyproject.toml").write_text(text)
    return folder
