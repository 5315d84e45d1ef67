"""Builds the operator with torch's extension builder. cuwheel gives it the torch, the toolkit and the architectures."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    ext_modules=[CUDAExtension("rmsnorm._C", ["src/rmsnorm.cu"], py_limited_api=True)],
    cmdclass={"build_ext": BuildExtension},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
