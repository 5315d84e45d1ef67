"""Builds the extension with one call of nvcc. cuwheel puts nvcc on PATH, and gives it the architectures."""

import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithNvcc(build_ext):
    def build_extension(self, ext):
        output = Path(self.get_ext_fullpath(ext.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-shared", "-O2", "-std=c++17", "-Xcompiler=-fPIC", "-cudart=shared", "-Xlinker=-s"]
        python = ["-DPy_LIMITED_API=0x030A0000", f"-I{sysconfig.get_path('include')}"]
        libraries = [f"-l{name}" for name in ext.libraries]
        subprocess.run(["nvcc", *flags, *python, *ext.sources, *libraries, "-o", output], check=True)


core = Extension(
    "sparse._core",
    ["src/module.cpp", "src/operations.cu"],
    depends=["src/operations.h"],
    libraries=["cusparse", "nvrtc", "nvJitLink", "cuda"],
    py_limited_api=True,
)
setup(ext_modules=[core], cmdclass={"build_ext": BuildWithNvcc}, options={"bdist_wheel": {"py_limited_api": "cp310"}})
