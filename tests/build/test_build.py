"""Builds with real nvcc: other backends, Pythons and compilers, vendoring and tags."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from cuwheel.build.architectures import Architectures
from cuwheel.results import Toolkit
from tests.support.kit import ROOT, dynamic, extension, library, nvidia, package, python, sh, unpack, uv_install
from tests.support.projects import plain_gemm, project, torch_extension
from tests.support.tools import conda_program

SETUP = """
import os, subprocess, sysconfig
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, ext):
        os.makedirs(self.build_lib, exist_ok=True)
        flags = ["-shared", "-Xcompiler=-fPIC", "-I" + sysconfig.get_path("include"), "-o"]
        subprocess.run(["nvcc", "plain.cu", *flags, self.get_ext_fullpath("plain")], check=True)

setup(name="plain", version="1", ext_modules=[Extension("plain", ["plain.cu"])], cmdclass={"build_ext": Build})
"""
PLAIN = """
#include <Python.h>
#include <sstream>
__global__ void kernel(int *x) { *x = 1; }
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "plain"};
PyMODINIT_FUNC PyInit_plain() {
    std::ostringstream text;
    text << __GNUC__;
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "gcc", text.str().c_str());
    return module;
}
"""


@pytest.fixture
def plain(tmp_path):
    return project(tmp_path / "plain", {"setup.py": SETUP, "plain.cu": PLAIN})


@pytest.fixture
def gcc_99(tmp_path, monkeypatch):
    """The machine's compiler, under a version that no CUDA takes."""
    (tmp_path / "bin").mkdir()
    for name in ("gcc", "g++", "c++", "cc", *(f"g++-{version}" for version in range(7, 20))):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec {shutil.which("g++")} -U__GNUC__ -D__GNUC__=99 "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


def test_the_setuptools_example_ships_and_reaches_real_libraries_of_both_majors(cuwheel, tmp_path):
    ran = cuwheel("ship", shutil.copytree(ROOT / "examples/sparse", "sparse"), "--arch", "80", "--no-lowest")
    assert (ran.code, ran.found, ran.json["toolkit"]["version"][:4]) == (0, [], "12.6"), ran.err
    assert (ran.wheel["binaries"][0]["sass"], ran.wheel["wrapping"][0]["majors"]) == (["sm_80"], [12, 13])
    for major in (12, 13):
        site = uv_install(tmp_path / str(major), f"sparse-example[cu{major}] @ {ran.path.absolute().as_uri()}")
        code = (
            "import sparse; v = sparse.versions(); print(v['nvrtc'][0], v['nvJitLink'][0],"
            " sparse.machine_code('x', 90)[1:4])"
        )
        assert python(code, site).stdout == f"{major} {major} b'ELF'\n"


def test_two_builds_in_different_folders_are_identical_and_ccache_is_used(cuwheel, tmp_path, monkeypatch):
    ccache = conda_program("ccache", "ccache")
    first = cuwheel("build", plain_gemm("one"), "--arch", "8.0", "-o", "first")
    (core,) = first.wheel["binaries"]
    assert (core["sass"], core["ptx"], core["search_path"]) == (["sm_80"], ["compute_80"], [])
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ccache").symlink_to(ccache)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    second = cuwheel("build", plain_gemm("far/away two"), "--arch", "8.0", "-o", "second")
    assert first.path.read_bytes() == second.path.read_bytes()
    assert "cache_miss\t0\n" not in sh(ccache, "--print-stats").replace("_cache_miss", "")


def test_a_compiler_that_is_too_new_is_replaced_and_the_wheel_is_a_true_manylinux_2_28(
    cuwheel, plain, gcc_99, tmp_path
):
    ran = cuwheel("build", plain, "--cuda", "12.6", "--host-compiler", "system")
    assert (ran.code, "g++ is gcc 99, and CUDA 12.6.3 takes gcc up to 13" in ran.err) == (3, True)
    assert cuwheel("build", plain, "--cuda", "12.6").step("build")["reason"].endswith("with conda-forge's gcc 13")
    path = cuwheel("build", plain, "--cuda", "12.6", "--manylinux", "2_28", "-o", "old").path
    (binary,) = unpack(tmp_path / "site", path).glob("*.so")
    assert path.name.endswith("-manylinux_2_28_x86_64.whl")
    assert python("import plain; print(plain.gcc)", binary.parent).stdout == "13\n"
    assert (dynamic(binary)["RPATH"] + dynamic(binary)["RUNPATH"], "libstdc++.so.6" in dynamic(binary)["NEEDED"]) == (
        [],
        False,
    )
    shown = " ".join(sh(sys.executable, "-m", "auditwheel", "show", path).split())
    assert int(shown.partition('following platform tag: "manylinux_2_')[2].partition("_")[0]) <= 28


def test_what_a_build_with_another_cuda_left_behind_is_not_reused(cuwheel, tmp_path):
    setup = (
        "import os; from setuptools import Extension, setup\n"
        "setup(name='v', ext_modules=[Extension('v', ['v.c'], [os.environ['CUDA_HOME'] + '/include'])])"
    )
    folder = project(tmp_path / "v", {"setup.py": setup, "v.c": "#include <cuda.h>\nint cuda = CUDA_VERSION;"})
    for version, number in {"12.6": 12060, "13.0": 13000}.items():
        (binary,) = unpack(tmp_path / version, cuwheel("build", folder, "--cuda", version).path).glob("*.so")
        assert (
            python(f"import ctypes as c; print(c.c_int.in_dll(c.CDLL('{binary}'), 'cuda').value)").stdout
            == f"{number}\n"
        )


def test_a_manylinux_images_level_is_a_promise(cuwheel, plain, monkeypatch):
    monkeypatch.setenv("AUDITWHEEL_PLAT", "manylinux2014_x86_64")
    ran = cuwheel("build", plain, "--host-compiler", "system")
    assert (ran.code, "which manylinux_2_17 does not have" in ran.err, os.path.exists("wheelhouse")) == (1, True, False)


def test_each_python_gets_a_wheel_with_every_major_architecture(cuwheel, plain):
    here, other = f"3.{sys.version_info.minor}", "3.13" if sys.version_info.minor != 13 else "3.12"
    ran = cuwheel("ship", plain, "--python", f"{other},{here}", "--arch", "all-major")
    assert ran.code == 0, ran.err
    assert {Path(wheel["path"]).name.split("-")[2] for wheel in ran.json["wheels"]} == {
        f"cp3{v[2:]}" for v in (here, other)
    }
    binary = ran.wheel["binaries"][0]
    assert (binary["sass"], binary["ptx"]) == (["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"], ["compute_120"])
    assert [step["status"] for step in ran.json["steps"] if step["name"] == "smoke"] == ["passed"] * 2
    assert cuwheel("check", ran.path, "--arch", "all-major").code == 0


def test_architectures_are_spelt_for_each_kind_of_build(toolkit):
    chosen = Architectures.of(["9.0a", "sm_80", "8.0+PTX"], Toolkit("13.0", str(toolkit), "pypi", {}))
    assert chosen.variables == {"CUDAARCHS": "80-real;90a", "TORCH_CUDA_ARCH_LIST": "8.0;9.0a+PTX"}
    assert chosen.nvcc_flags[-1] == "-gencode=arch=compute_90a,code=compute_90a"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--arch", "70"], "cannot compile for sm_70; its nvcc has sm_75"),
        (["--arch", "80a"], "cannot compile for sm_80a"),
        (["--python", "three"], "give a version such as 3.12"),
        (["--manylinux", "1"], "give a glibc version"),
        (["--host-compiler", "no-such-g++"], "no-such-g++ is not installed"),
        (["-C", "verbose"], "KEY=VALUE"),
    ],
)
def test_bad_flags_stop_before_the_build(cuwheel, plain, flags, said):
    ran = cuwheel("build", plain, *flags)
    assert (ran.code, said in ran.err, (plain / "build").exists()) == (2, True, False)


def test_repair_vendors_other_libraries_and_never_cuda_or_the_driver(offline, tmp_path, zig_cache, monkeypatch):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)
    driver, fft = library("libcuda.so.1", defines=("cuInit",)), nvidia("libcufft.so.11", "cufftCreate")
    helper = library("libhelper.so.1", defines=("help",), calls=("cuInit",), links=(driver,))
    (system := tmp_path / "system").mkdir()
    for name, content in {"libcuda.so.1": driver, "libcufft.so.11": fft, "libhelper.so.1": helper}.items():
        (system / name).write_bytes(content)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(system))
    ran = offline(
        "repair", package(tmp_path, extension("help", "cufftCreate", links=[helper, fft])), "--majors", "12,13"
    )
    assert (ran.code, ran.path.name.endswith("-manylinux_2_17_x86_64.whl")) == (0, True), ran.out
    site = unpack(tmp_path / "site", ran.path)
    assert sorted(path.name[:9] for path in site.glob("demo.libs/*")) == ["libcuwhee", "libhelper"]
    assert python("import demo", site).returncode == 0


@pytest.mark.slow
def test_a_torch_extension_ships(cuwheel, tmp_path):
    ran = cuwheel("ship", torch_extension(tmp_path / "doubler"), "--arch", "90", "--no-lowest")
    assert (ran.code, ran.step("smoke")["status"], ran.wheel["binaries"][0]["sass"]) == (0, "passed", ["sm_90"]), (
        ran.out
    )
    assert "manylinux" in ran.path.name
    assert not [one["path"] for one in ran.wheel["binaries"] if "torch" in one["path"]]
