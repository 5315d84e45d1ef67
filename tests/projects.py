"""Small projects to build."""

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
