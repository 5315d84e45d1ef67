"""Real build backends with the real nvcc: each must find the toolkit, and compile for the chosen architectures.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- A run's `wheel` is its report on the first wheel, and `path` is that wheel's file.
- In a report, `sass` lists the GPU architectures that a binary has machine code for, and `ptx` those that it has PTX
  for, the code that a driver can compile for newer GPUs.
- `toolkit` is the root folder of a real CUDA 13.0 with cuBLAS.
- `read_member` reads one of a wheel's files.
- The report's `kept` lists the wheels that were kept as they were built, because a later step failed.
- `KERNEL_SOURCE` is CUDA source with one kernel, and a function `launch` that starts it.
- `assert_error` checks a run's exit code and its message. Exit code 1 means that the build or the wheel failed.
- A run's `findings(rule)` are the faults of one kind. `ship` builds a wheel, and its step `smoke` imports that.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.errors import assert_error
from tests.support.kit import clone_tree, read_member, read_requires_dist, run_python, unzip_wheels
from tests.support.projects import KERNEL_SOURCE, standard_pyproject, write_project
from tests.support.tools import skip_unless_in_ci

ALL_MAJOR = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]  # what `all-major` means in CUDA 13.0
MESON = """
project('demo', 'c', 'cpp', 'cuda')
py = import('python').find_installation(pure: false)
cuda = dependency('cuda', modules: ['cublas'])
py.extension_module('demo', 'kernel.cu', 'module.c', dependencies: cuda, install: true)
"""
USES_CUBLAS = """
#include <Python.h>
#include <cublas_v2.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo"};
PyMODINIT_FUNC PyInit_demo(void) { int major; cublasGetProperty(0, &major); return PyModule_Create(&definition); }
"""
USES_NUMPY = """
#include <Python.h>
#include <numpy/arrayobject.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo"};
PyMODINIT_FUNC PyInit_demo(void) { import_array(); return PyModule_Create(&definition); }
"""
# cargo runs this build script again only if kernel.cu changes, whichever nvcc is on PATH.
BUILD_RS = """
fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    let flags = ["-lib", "-Xcompiler=-fPIC", "kernel.cu", "-o", &format!("{out}/libkernel.a")];
    assert!(std::process::Command::new("nvcc").args(flags).status().unwrap().success());
    println!("cargo:rerun-if-changed=kernel.cu\\ncargo:rustc-link-search={out}");
    for library in ["kernel", "cudart_static", "stdc++"] { println!("cargo:rustc-link-lib={library}"); }
}
"""
# The target `default` takes the project's architectures, and the target `own` has a list that the test fills in.
CMAKE = """
cmake_minimum_required(VERSION 3.24)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES native)
endif()
project(demo CUDA)
find_package(CUDAToolkit 13.0 REQUIRED)  # this reads the version from what nvcc prints
add_library(default SHARED kernel.cu)
add_library(own SHARED kernel.cu)
set_target_properties(own PROPERTIES CUDA_ARCHITECTURES {})
install(TARGETS default own DESTINATION demo)
"""
# As many setup.py files do, it calls $CUDA_HOME/bin/nvcc through a shell, and quotes nothing.
SETUP = """
import os, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, ext):
        os.makedirs(self.build_lib, exist_ok=True)
        home = os.environ["CUDA_HOME"]
        command = f"{home}/bin/nvcc -c -Xcompiler -fPIC {os.environ.get('FLAGS', '')} kernel.cu"
        command += f" && $CXX -shared kernel.o -lcudart -Wl,-rpath,{home}/lib64 -o {self.build_lib}/libdemo.so"
        subprocess.run(command.replace("$CXX", os.environ.get("CXX", "g++")), shell=True, check=True)

setup(name="demo", version="1", ext_modules=[Extension("libdemo", ["kernel.cu"])], cmdclass={"build_ext": Build})
"""
SETUP_WITH_NUMPY = """
import numpy
from setuptools import Extension, setup
setup(name='demo', version='1', ext_modules=[Extension('demo', ['module.c'], [numpy.get_include()])])
"""
SETUP_WITH_CUDA_HEADERS = """
import os
from setuptools import Extension, setup
setup(name='v', ext_modules=[Extension('v', ['v.c'], [os.environ['CUDA_HOME'] + '/include'])])
"""
NUMPY_REQUIREMENTS = ["numpy"]
if sys.version_info < (3, 13):  # NumPy 1 has no wheels for later Pythons
    NUMPY_REQUIREMENTS.append("numpy<2")


def sass_by_binary(ran):
    """Return the architectures that each binary has machine code for, by the binary's name without its suffixes."""
    assert ran.wheel["binaries"], ran.err
    return {Path(binary["path"]).name.partition(".")[0]: binary["sass"] for binary in ran.wheel["binaries"]}


def cmake_project(folder, own_architectures):
    """Write a scikit-build-core project with two libraries, of which `own` is compiled for `own_architectures`."""
    files = {
        "pyproject.toml": standard_pyproject("scikit-build-core", "scikit_build_core.build"),
        "CMakeLists.txt": CMAKE.format(own_architectures),
        "kernel.cu": KERNEL_SOURCE,
    }
    return write_project(folder, files)


@pytest.fixture
def scripted_project(tmp_path):
    """Return a project whose setup.py calls nvcc itself, with the flags in the variable FLAGS."""
    return write_project(tmp_path / "demo", {"setup.py": SETUP, "kernel.cu": KERNEL_SOURCE})


def test_meson_finds_the_toolkit_and_gets_the_architectures(cuwheel, tmp_path, toolkit):
    files = {
        "pyproject.toml": standard_pyproject("meson-python", "mesonpy"),
        "meson.build": MESON,
        "kernel.cu": KERNEL_SOURCE,
        "module.c": USES_CUBLAS,
    }

    ran = cuwheel("build", write_project(tmp_path / "demo", files), "--arch", "86")

    assert ran.code == 0, ran.err
    assert sass_by_binary(ran) == {"demo": ["sm_86"]}
    assert "libcublas.so.13" in ran.wheel["binaries"][0]["needs"]
    assert (toolkit / "targets/x86_64-linux/include/cublas_v2.h").is_file()


@pytest.mark.slow
def test_native_in_cmake_needs_no_gpu(cuwheel, tmp_path):
    ran = cuwheel("build", cmake_project(tmp_path / "demo", own_architectures="native"))

    assert ran.code == 0, ran.err
    assert sass_by_binary(ran) == {"libdefault": ALL_MAJOR, "libown": ALL_MAJOR}


def test_architectures_hard_coded_in_cmake_fail_the_build_without_force_arch(cuwheel, tmp_path):
    folder = cmake_project(tmp_path / "demo", own_architectures="100-real")

    failed = cuwheel("build", folder, "--arch", "80")

    assert failed.code == 1
    assert sass_by_binary(failed) == {"libdefault": ["sm_80"], "libown": ["sm_100"]}
    assert "--force-arch" in failed.findings("missing-arch")[0]["fix"]
    assert Path(failed.json["kept"][0]).is_file()
    assert not os.path.exists("wheelhouse")

    forced = cuwheel("build", folder, "--arch", "80", "--force-arch")

    assert forced.code == 0
    assert sass_by_binary(forced) == {"libdefault": ["sm_80"], "libown": ["sm_80"]}


def test_an_architecture_that_nvcc_has_dropped_is_overruled_in_a_script(cuwheel, scripted_project):
    flags = ("--arch", "90", "--build-environment", "FLAGS=-gencode arch=compute_50,code=sm_50")
    assert_error(cuwheel("build", scripted_project, *flags), 1, "give --arch with --force-arch")

    forced = cuwheel("build", scripted_project, *flags, "--force-arch")

    assert forced.code == 0
    assert sass_by_binary(forced) == {"libdemo": ["sm_90"]}
    assert forced.wheel["binaries"][0]["ptx"] == ["compute_90"]


@pytest.mark.slow
def test_a_space_in_the_caches_path_does_not_reach_the_build(cuwheel, scripted_project, toolkit, tmp_path):
    cache = tmp_path / "a cache, with spaces"
    clone_tree(toolkit, cache / "toolkits/x86_64" / toolkit.name)
    conda_downloads = toolkit.parents[2] / "conda"
    conda_downloads.mkdir(exist_ok=True)
    (cache / "conda").symlink_to(conda_downloads)

    ran = cuwheel("build", scripted_project, "--cache-dir", cache, "--manylinux", "2_28", "--arch", "90")

    assert ran.code == 0, ran.err
    assert ran.json["toolkit"]["root"].startswith(str(cache))
    (binary,) = ran.wheel["binaries"]
    assert binary["sass"] == ["sm_90"]
    assert binary["search_path"] == []
    assert "libcudart.so.13" in binary["needs"]


@pytest.mark.slow
def test_maturin_compiles_again_for_another_cuda(cuwheel, tmp_path):
    if not shutil.which("cargo"):
        skip_unless_in_ci("cargo is not installed")
    files = {
        "pyproject.toml": standard_pyproject("maturin", "maturin") + "[tool.maturin]\nbindings = 'bin'\n",
        "Cargo.toml": "[package]\nname = 'demo'\nversion = '1.0.0'\nedition = '2021'\n",
        "build.rs": BUILD_RS,
        "src/main.rs": 'extern "C" { fn launch(); }\nfn main() { unsafe { launch() } }',
        "kernel.cu": KERNEL_SOURCE,
    }
    folder = write_project(tmp_path / "demo", files)

    for cuda, ptx_isa in {"13.0": "9.0", "12.6": "8.5"}.items():  # each CUDA writes a different version of PTX
        ran = cuwheel("build", folder, "--cuda", cuda, "--arch", "86", "--build-environment", "CARGO_NET_OFFLINE=true")

        assert ran.code == 0
        assert sass_by_binary(ran) == {"demo": ["sm_86"]}
        assert ran.wheel["binaries"][0]["ptx_isa"] == [ptx_isa]


def test_setuptools_compiles_again_for_another_cuda(cuwheel, tmp_path):
    files = {"setup.py": SETUP_WITH_CUDA_HEADERS, "v.c": "#include <cuda.h>\nint cuda = CUDA_VERSION;"}
    folder = write_project(tmp_path / "v", files)

    for cuda, version_macro in {"12.6": 12060, "13.0": 13000}.items():
        built = cuwheel("build", folder, "--cuda", cuda).path

        (binary,) = unzip_wheels(tmp_path / cuda, built).glob("*.so")
        print_variable = f"from ctypes import CDLL, c_int; print(c_int.in_dll(CDLL('{binary}'), 'cuda').value)"
        assert run_python(print_variable).stdout == f"{version_macro}\n"


def test_setuptools_packs_nothing_that_an_earlier_build_left(cuwheel, tmp_path):
    files = {
        "setup.py": "from setuptools import setup\nsetup(name='demo', version='1', packages=['demo'])",
        "demo/__init__.py": "",
        "build/lib/demo/old.py": "",
    }
    folder = write_project(tmp_path / "demo", files)

    ran = cuwheel("build", folder, "--cpu-only")

    assert b"old.py" not in read_member(ran.path, "demo-1.dist-info/RECORD")
    assert (folder / "build/lib/demo/old.py").exists()
    assert list(folder.glob(".cuwheel*")) == []


@pytest.mark.parametrize("numpy", NUMPY_REQUIREMENTS)
def test_a_module_that_uses_numpys_c_api_requires_it(cuwheel, tmp_path, numpy):
    folder = write_project(tmp_path / "demo", {"setup.py": SETUP_WITH_NUMPY, "module.c": USES_NUMPY})

    ran = cuwheel("ship", folder, "--cpu-only", "--build-requires", numpy)

    assert ran.code == 0, ran.out
    assert ran.step("smoke")["status"] == "passed", ran.out
    assert numpy in read_requires_dist(ran.path)
