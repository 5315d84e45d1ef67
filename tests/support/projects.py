"""Write small Python projects for cuwheel to build. Each function that writes one returns its folder."""

import json
import shutil
from pathlib import Path

from tests.support.kit import REPO_ROOT, compile_extension, write_demo_wheel

_TORCH_SETUP_PY = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

module = CUDAExtension("doubler._C", ["op.cu"], libraries=["cublas"], py_limited_api=True)
options = {"bdist_wheel": {"py_limited_api": "cp310"}}
setup(packages=["doubler"], ext_modules=[module], cmdclass={"build_ext": BuildExtension}, options=options)
"""
_TORCH_OPERATOR = """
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
_TORCH_PYPROJECT = """
[build-system]
requires = ["setuptools", "ninja", "torch==2.11.0"]
build-backend = "setuptools.build_meta"

[project]
name = "doubler"
version = "1"
dependencies = ["torch==2.11.0", "numpy"]
"""
# Compiles nothing. It runs build.sh if the project has one, records what a build would see in seen.json, and returns
# a ready wheel from the project's folder: the wheel for this Python, or else any wheel.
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

# CUDA source with one kernel, and a C function that launches it.
KERNEL_SOURCE = '__global__ void kernel(int *x) { *x = 1; }\nextern "C" void launch() { kernel<<<1, 1>>>(0); }\n'


def write_project(folder, files):
    """Write text files into a folder. `files` maps each one's relative path to its content."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder


def write_torch_project(folder):
    """Write the project `doubler`, which is built against the real torch.

    Its `torch.ops.doubler.twice(x)` gives torch's cuBLAS handle to cuBLAS, and launches a kernel on torch's stream.
    """
    files = {
        "setup.py": _TORCH_SETUP_PY,
        "op.cu": _TORCH_OPERATOR,
        "pyproject.toml": _TORCH_PYPROJECT,
        "doubler/__init__.py": "import torch\nfrom . import _C\n",
    }
    return write_project(folder, files)


def own_backend_table(requires=()):
    """Return the `[build-system]` table of a project whose build backend is its own backend.py."""
    return f"[build-system]\nrequires = {json.dumps(requires)}\nbuild-backend = 'backend'\nbackend-path = ['.']\n"


def recording_project(folder, settings="", requires=(), files=None):
    """Write a project whose backend compiles nothing, and records the build's environment for `read_recording`.

    The test must put a wheel into the folder, and the backend returns it as if it had built it. `settings` is more
    text for pyproject.toml, and `requires` lists the build's requirements.
    """
    backend_files = {"pyproject.toml": own_backend_table(requires) + settings, "backend.py": _RECORDING_BACKEND}
    return write_project(folder, backend_files | (files or {}))


def read_recording(folder):
    """Return what the last build of a `recording_project` saw: `env` has its variables, and `packages` its versions."""
    return json.loads((folder / "seen.json").read_text())


def plain_gemm(folder):
    """Copy examples/gemm without its settings, so that it is built quickly: with CUDA 13.0 and this machine's gcc."""
    shutil.copytree(REPO_ROOT / "examples/gemm", folder)
    pyproject = Path(folder, "pyproject.toml")
    before_settings, _, _ = pyproject.read_text().partition("\n# One wheel")  # the comment above [tool.cuwheel]
    pyproject.write_text(before_settings)
    return Path(folder)


def demo_project(folder, settings="", requires=(), extras=(), files=None):
    """Write a `recording_project` that already holds its wheel, which has an extension module and the script `tool`.

    `requires` and `extras` go into the wheel's metadata. `settings` and `files` are as for `recording_project`.
    """
    recording_project(folder, settings, files=files)
    write_demo_wheel(
        folder, compile_extension(), requires, extras=extras, files={"demo-1.0.data/scripts/tool": "#!python\n"}
    )
    return folder


def standard_pyproject(requirement, backend):
    """Return the pyproject.toml of `demo` 1, which is built by a backend from the package index."""
    build_system = f"[build-system]\nrequires = ['{requirement}']\nbuild-backend = '{backend}'\n"
    return build_system + "[project]\nname = 'demo'\nversion = '1'\n"
