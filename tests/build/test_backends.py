"""Real backends and real nvcc: finding the toolkit, getting the architectures, failing, and passing by mistake."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from cuwheel.build import diagnosis, nvcc_shim
from cuwheel.build.nvcc_shim import Mode
from cuwheel.catalog import components
from tests.support.kernels import compiled
from tests.support.kit import extension, library, member, nvidia, package, wheel
from tests.support.projects import project, recording, seen
from tests.support.tools import unavailable

KERNEL = '__global__ void kernel(int *x) { *x = 1; }\nextern "C" void launch() { kernel<<<1, 1>>>(0); }\n'
ALL_MAJOR = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]
MESON = """
project('demo', 'c', 'cpp', 'cuda')
py = import('python').find_installation(pure: false)
cuda = dependency('cuda', modules: ['cublas'])
py.extension_module('demo', 'kernel.cu', 'module.c', dependencies: cuda, install: true)
"""
MODULE = """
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
# cargo runs this again only if kernel.cu changes, whichever nvcc is on PATH.
BUILD_RS = """
fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    let flags = ["-lib", "-Xcompiler=-fPIC", "kernel.cu", "-o", &format!("{out}/libkernel.a")];
    assert!(std::process::Command::new("nvcc").args(flags).status().unwrap().success());
    println!("cargo:rerun-if-changed=kernel.cu\\ncargo:rustc-link-search={out}");
    for library in ["kernel", "cudart_static", "stdc++"] { println!("cargo:rustc-link-lib={library}"); }
}
"""
# One target takes the project's default, and the other names its own.
CMAKE = """
cmake_minimum_required(VERSION 3.24)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES native)
endif()
project(demo CUDA)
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


def pyproject(requirement, backend):
    system = f"[build-system]\nrequires = ['{requirement}']\nbuild-backend = '{backend}'\n"
    return system + "[project]\nname = 'demo'\nversion = '1'\n"


def machine_code(ran):
    assert ran.wheel["binaries"], ran.err
    return {Path(binary["path"]).name.partition(".")[0]: binary["sass"] for binary in ran.wheel["binaries"]}


@pytest.fixture
def cmake(tmp_path):
    def make(own):
        system = pyproject("scikit-build-core", "scikit_build_core.build")
        files = {"pyproject.toml": system, "CMakeLists.txt": CMAKE.format(own), "kernel.cu": KERNEL}
        return project(tmp_path / "demo", files)

    return make


@pytest.fixture
def script(tmp_path):
    return project(tmp_path / "demo", {"setup.py": SETUP, "kernel.cu": KERNEL})


def test_meson_finds_the_toolkit_and_gets_the_architectures(cuwheel, tmp_path, toolkit):
    files = {"pyproject.toml": pyproject("meson-python", "mesonpy"), "kernel.cu": KERNEL, "module.c": MODULE}
    ran = cuwheel("build", project(tmp_path / "demo", files | {"meson.build": MESON}), "--arch", "86")
    assert (ran.code, machine_code(ran)) == (0, {"demo": ["sm_86"]}), ran.err
    assert "libcublas.so.13" in ran.wheel["binaries"][0]["needs"]
    assert (toolkit / "targets/x86_64-linux/include/cublas_v2.h").is_file()


def test_native_in_cmake_needs_no_gpu(cuwheel, cmake):
    ran = cuwheel("build", cmake("native"))
    assert (ran.code, machine_code(ran)) == (0, {"libdefault": ALL_MAJOR, "libown": ALL_MAJOR}), ran.err


def test_a_list_that_cmake_hard_codes_fails_the_build_until_it_is_forced(cuwheel, cmake):
    folder = cmake("100-real")
    ran = cuwheel("build", folder, "--arch", "80")
    assert (ran.code, machine_code(ran)) == (1, {"libdefault": ["sm_80"], "libown": ["sm_100"]})
    assert "--force-arch" in ran.findings("missing-arch")[0]["fix"]
    assert (Path(ran.json["kept"][0]).is_file(), os.path.exists("wheelhouse")) == (True, False)
    ran = cuwheel("build", folder, "--arch", "80", "--force-arch")
    assert (ran.code, machine_code(ran)) == (0, {"libdefault": ["sm_80"], "libown": ["sm_80"]})


def test_an_architecture_that_nvcc_has_dropped_is_overruled_in_a_script(cuwheel, script):
    flags = ("--arch", "90", "--build-environment", "FLAGS=-gencode arch=compute_50,code=sm_50")
    ran = cuwheel("build", script, *flags)
    assert (ran.code, "give --arch with --force-arch" in ran.err) == (1, True), ran.err
    ran = cuwheel("build", script, *flags, "--force-arch")
    assert (ran.code, machine_code(ran), ran.wheel["binaries"][0]["ptx"]) == (0, {"libdemo": ["sm_90"]}, ["compute_90"])


OURS = "-gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90"


@pytest.mark.parametrize(
    ("mode", "given", "wanted"),
    [
        (Mode.NATIVE, "-c a.cu", "-c a.cu"),
        (Mode.NATIVE, "-arch native -c a.cu", f"-c a.cu {OURS}"),
        (Mode.DEFAULT, "-c a.cu", f"-c a.cu {OURS}"),
        (Mode.DEFAULT, "-arch=sm_80 a.cu", "-arch=sm_80 a.cu"),
        (Mode.DEFAULT, "-ptx a.cu", "-ptx a.cu"),
        (Mode.DEFAULT, "-ptx -arch=native a.cu", "-ptx a.cu -arch=sm_90"),
        (Mode.FORCE, "--generate-code=arch=compute_80,code=[sm_80] -arch sm_75 -code sm_75 a.cu", f"a.cu {OURS}"),
        (Mode.FORCE, "-Xcompiler -arch=x a.cu", f"-Xcompiler -arch=x a.cu {OURS}"),
        (Mode.FORCE, "-gencode arch=compute_80,code=lto_80 a.cu", "a.cu -gencode=arch=compute_90,code=lto_90"),
    ],
)
def test_the_shim_changes_only_architectures(mode, given, wanted):
    assert nvcc_shim.rewrite_arguments(given.split(), mode, ["90"]) == wanted.split()


def test_a_space_in_the_caches_path_does_not_reach_the_build(cuwheel, script, toolkit, tmp_path):
    cache = tmp_path / "a cache, with spaces"
    copy = os.link if toolkit.stat().st_dev == tmp_path.stat().st_dev else shutil.copy2
    shutil.copytree(toolkit, cache / "toolkits/x86_64" / toolkit.name, symlinks=True, copy_function=copy)
    (cache / "conda").symlink_to(toolkit.parents[2] / "conda")  # its downloads
    (cache / "conda").resolve().mkdir(exist_ok=True)
    ran = cuwheel("build", script, "--cache-dir", cache, "--manylinux", "2_28", "--arch", "90")
    assert (ran.code, ran.json["toolkit"]["root"].startswith(str(cache))) == (0, True), ran.err
    (binary,) = ran.wheel["binaries"]
    assert (binary["sass"], binary["search_path"], "libcudart.so.13" in binary["needs"]) == (["sm_90"], [], True)


def test_a_component_comes_from_an_include_and_a_missing_one_is_named(cuwheel, tmp_path):
    build = 'g++ -shared -fPIC -I"$CUDA_HOME/include" a.cpp $LIBRARY'
    folder = recording(tmp_path / "demo", files={"a.cpp": "#include <cudaProfiler.h>\n", "build.sh": build})
    wheel(folder, "demo")
    ran = cuwheel("build", folder)
    assert (ran.code, "profiler" in ran.json["toolkit"]["components"]) == (0, True), ran.err
    ran = cuwheel("build", folder, "--build-environment", "LIBRARY=-lnvjpeg")
    assert (ran.code, "nvjpeg is in the component nvjpeg; give --components" in ran.err) == (1, True), ran.err
    assert "profiler,nvjpeg\n" in ran.err
    (folder / "a.cpp").write_text("#define HIDDEN <npp.h>\n#include HIDDEN\n")
    ran = cuwheel("build", folder, "--components", "profiler")
    assert "npp.h is in the component npp; give --components profiler,npp\n" in ran.err


def test_the_table_of_headers_agrees_with_a_real_toolkit(toolkit):
    named = {components.with_header(path.name) for path in (toolkit / "include").glob("*.h")}
    installed = {path.name for path in (toolkit / "licenses").iterdir()}
    assert "cublas" in named
    assert named - {""} <= installed


def test_a_failed_build_shows_its_first_error_among_warnings_and_keeps_the_log(offline_build, tmp_path):
    noise = "".join(f'#warning "error: system_error {number} is deprecated"\n' for number in range(100))
    files = {"noise.h": noise, "a.cpp": '#include "noise.h"\nint x = undeclared_name;\n#include "noise.h"\n'}
    ran = offline_build("build", recording(tmp_path / "demo", files=files | {"build.sh": "g++ -c a.cpp"}))
    message = ran.json["error"].splitlines()
    assert (ran.code, message[1].split()[:2], len(message) < 8) == (1, ["a.cpp:2:9:", "error:"], True), ran.err
    assert message[-1] == f"the whole log: {ran.json['log']}"
    assert Path(ran.json["log"]).read_text().count("[-Wcpp]") == 200


@pytest.mark.parametrize(
    ("output", "first", "fix"),
    [
        ('a.cu(3): warning #177-D: unused\nb.cu(7): error: identifier "x" is undefined', "b.cu(7): error", ""),
        ("a.cu(1): fatal error C1083: Cannot open include file: 'cufft.h': No such", "a.cu(1)", "--components cufft"),
        ("LINK : fatal error LNK1181: cannot open input file 'curand.lib'", "LINK", "--components curand"),
        ("/usr/bin/ld: cannot find -lcublas_static: No such file", "/usr/bin/ld", "--components cublas-static"),
        ("-- Done\nCMake Error at x:3 (link):\n  links to:\n\n    CUDA::nvml\n", "CMake Error", "--components nvml"),
        ("meson.build:4:7: ERROR: Couldn't find requested CUDA module 'cusparse'", "meson", "--components cusparse"),
        ("ModuleNotFoundError: No module named 'Cython'", "ModuleNotFoundError", "--build-requires"),
        ("ModuleNotFoundError: No module named 'torch'", "ModuleNotFoundError", "--torch"),
        ("g++: fatal error: Killed signal terminated program cc1plus", "g++", "--jobs"),
        ("a.c:1:10: fatal error: zlib.h: No such file or directory", "a.c", ""),
    ],
)
def test_each_tools_error_is_recognised(output, first, fix):
    output = f"checking for errors\n{output}\nninja: build stopped\nRuntimeError: it failed"
    assert diagnosis.excerpt(output)[0].startswith(first)
    assert (fix in diagnosis.suggest_fix(output, []), bool(diagnosis.suggest_fix(output, []))) == (True, bool(fix))


@pytest.fixture
def cuda_project(tmp_path):
    return recording(tmp_path / "demo", files={"kernel.cu": KERNEL})


@pytest.mark.parametrize(
    ("flags", "code", "found"),
    [
        (["--cuda", "13.0"], 1, ["error[cpu-fallback]"]),
        (["--arch", "90"], 1, ["error[cpu-fallback]"]),
        ([], 0, ["warning[cpu-fallback]"]),
        (["--cpu-only", "--arch", "90"], 0, []),
    ],
)
def test_a_build_that_falls_back_to_the_cpu(offline_build, cuda_project, flags, code, found):
    package(cuda_project, extension(), files={"demo/kernel.cu": KERNEL})
    ran = offline_build("ship", cuda_project, *flags)
    assert (ran.code, ran.found, len(list(Path().glob("wheelhouse/*.whl")))) == (code, found, 1 - code)


@pytest.mark.parametrize(
    "files",
    [
        {"demo/kernel.cu": KERNEL},
        {"demo/kernel.ptx": "", "demo/liba.so": library()},
        {"demo/a.py": "import cupy\nkernel = cupy.RawKernel('', 'a')", "demo/liba.so": library()},
        {"demo/a.py": "load(sources=['kernel.cu'])", "demo/kernel.cu": KERNEL, "demo/liba.so": library()},
        {"demo/liba.so": library(code='void *dlopen(); void *f(void) { return dlopen("libnvrtc.so.13", 2); }')},
    ],
)
def test_compiling_at_run_time_is_no_fallback(offline_build, cuda_project, files):
    wheel(cuda_project, "demo", files=files)
    ran = offline_build("build", cuda_project, "--cuda", "13.0")
    assert (ran.code, ran.found) == (0, [])


def test_a_wheel_that_links_cuda_and_lacks_the_kernels_gets_a_warning(offline_build, cuda_project):
    package(cuda_project, extension("cudaFree", links=[nvidia("libcudart.so.13", "cudaFree")]))
    ran = offline_build("build", cuda_project, "--arch", "90")
    assert (ran.code, ran.found) == (0, ["warning[cpu-fallback]"])


def test_cpu_only_hides_cuda_and_refuses_a_wheel_that_has_it(offline_build, cuda_project, toolkit, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(toolkit))
    wheel(cuda_project, "demo", files={"demo/liba.so": compiled(toolkit, "sm_90")})
    ran = offline_build("build", cuda_project, "--cpu-only")
    assert (ran.code, ran.found, ran.step("toolkit")["status"]) == (1, ["error[wrong-cuda]"], "skipped")
    assert ("CUDA_HOME" in seen(cuda_project)["env"], seen(cuda_project)["env"]["FORCE_CUDA"]) == (False, "0")


def test_objects_of_another_cuda_fail_the_build(cuwheel, cuda_project, toolkit):
    wheel(cuda_project, "demo", files={"demo/liba.so": compiled(toolkit, "sm_90")})
    assert cuwheel("build", cuda_project, "--cuda", "13.0").found == []
    ran = cuwheel("build", cuda_project, "--cuda", "12.6", "-o", "second")
    assert (ran.code, ran.found, os.path.exists("second")) == (1, ["error[wrong-cuda]"], False)
    assert ran.wheel["findings"][0]["message"].endswith("CUDA 12.6, and this binary has device code from CUDA 13.0.")
    env = seen(cuda_project)["env"]
    assert [name for name in ("CARGO_TARGET_DIR", "SKBUILD_BUILD_DIR") if os.path.exists(env[name])] == []


@pytest.mark.slow
def test_maturin_compiles_again_for_another_cuda(cuwheel, tmp_path):
    if not shutil.which("cargo"):
        unavailable("cargo is not installed")
    files = {
        "pyproject.toml": pyproject("maturin", "maturin") + "[tool.maturin]\nbindings = 'bin'\n",
        "Cargo.toml": "[package]\nname = 'demo'\nversion = '1.0.0'\nedition = '2021'\n",
        "build.rs": BUILD_RS,
        "src/main.rs": 'extern "C" { fn launch(); }\nfn main() { unsafe { launch() } }',
        "kernel.cu": KERNEL,
    }
    folder = project(tmp_path / "demo", files)
    for cuda, isa in {"13.0": "9.0", "12.6": "8.5"}.items():
        ran = cuwheel("build", folder, "--cuda", cuda, "--arch", "86", "--build-environment", "CARGO_NET_OFFLINE=true")
        assert (ran.code, machine_code(ran), ran.wheel["binaries"][0]["ptx_isa"]) == (0, {"demo": ["sm_86"]}, [isa])


def test_links_to_another_major_fail_the_build(offline_build, cuda_project):
    package(cuda_project, extension("cublasCreate_v2", links=[nvidia("libcublas.so.12", "cublasCreate_v2")]))
    ran = offline_build("build", cuda_project)
    assert (ran.code, "links the libraries of CUDA 12" in ran.findings("wrong-cuda")[0]["message"]) == (1, True)


@pytest.mark.parametrize("numpy", ["numpy", "numpy<2"] if sys.version_info < (3, 13) else ["numpy"])
def test_a_module_that_uses_numpys_c_api_requires_it(cuwheel, tmp_path, numpy):
    setup = (
        "import numpy; from setuptools import Extension, setup\n"
        "setup(name='demo', version='1', ext_modules=[Extension('demo', ['module.c'], [numpy.get_include()])])"
    )
    folder = project(tmp_path / "demo", {"setup.py": setup, "module.c": USES_NUMPY})
    ran = cuwheel("ship", folder, "--cpu-only", "--build-requires", numpy)
    assert (ran.code, ran.step("smoke")["status"]) == (0, "passed"), ran.out
    assert f"Requires-Dist: {numpy}\n" in member(ran.path, "demo-1.dist-info/METADATA").decode()


def test_setuptools_packs_nothing_that_an_earlier_build_left(cuwheel, tmp_path):
    setup = "from setuptools import setup\nsetup(name='demo', version='1', packages=['demo'])"
    folder = project(tmp_path / "demo", {"setup.py": setup, "demo/__init__.py": "", "build/lib/demo/old.py": ""})
    ran = cuwheel("build", folder, "--cpu-only")
    assert b"old.py" not in member(ran.path, "demo-1.dist-info/RECORD")
    assert ((folder / "build/lib/demo/old.py").exists(), list(folder.glob(".cuwheel*"))) == (True, [])
