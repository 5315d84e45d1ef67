"""Builds the extension with one call of nvcc. cuwheel puts nvcc on PATH, and gives it the architectures."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithNvcc(build_ext):
    def build_extension(self, ext):
        output = Path(self.get_ext_fullpath(ext.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-shared", "-O2", "-std=c++17", "-cudart=shared"]
        if sys.platform == "win32":  # the linker writes an import library, which must stay out of the wheel
            self.mkpath(self.build_temp)
            import_library = Path(os.path.relpath(self.build_temp), "core.lib")
            flags += [
                "-Xcompiler=/MD,/EHsc",
                f"-L{Path(sys.base_prefix, 'libs')}",
                f"-Xlinker=/IMPLIB:{import_library.as_posix()}",
            ]
        else:
            flags += ["-Xcompiler=-fPIC", "-Xlinker=-s"]
        python_flags = ["-DPy_LIMITED_API=0x030A0000", f"-I{sysconfig.get_path('include')}"]
        libraries = [f"-l{name}" for name in ext.libraries]
        subprocess.run(["nvcc", *flags, *python_flags, *ext.sources, *libraries, "-o", output], check=True)


core = Extension(
    "sparse._core",
    ["src/module.cpp", "src/operations.cu"],
    depends=["src/operations.h"],
    libraries=["cusparse", "nvrtc", "nvJitLink", "cuda"],
    py_limited_api=True,
)
setup(ext_modules=[core], cmdclass={"build_ext": BuildWithNvcc}, options={"bdist_wheel": {"py_limited_api": "cp310"}})
