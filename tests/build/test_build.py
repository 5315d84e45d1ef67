"""Builds with the real nvcc: the choice of host compiler and Python, the manylinux tag, and reproducibility.

The host compiler is the C++ compiler that nvcc calls. `ship` builds a wheel, repairs it, checks it and imports it.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- A run's `wheel` is its report on the first wheel, and `path` is that wheel's file.
- In a report, `sass` lists the GPU architectures that a binary has machine code for, and `ptx` those that it has PTX
  for, the code that a driver can compile for newer GPUs.
- `plain_gemm` copies examples/gemm, a small project that uses cuBLAS, without its settings.
- `assert_error` checks a run's exit code and its message.
- Exit code 1 means that the build or the wheel failed, 2 means bad input, and 3 means that the machine or the network
  lacks something.
- `read_dynamic_entries` reads the needed libraries and the search paths of an ELF file.
- A run's `step` is its report on one stage of the command. The step `smoke` imports the wheel.
- --keep-paths shows the compilers the build's real folders in place of fixed ones, and turns cuwheel's compiler cache
  off.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.errors import assert_error
from tests.support.kit import read_dynamic_entries, run_checked, run_python, unzip_wheels, write_script
from tests.support.projects import plain_gemm, write_project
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
# A module that has a kernel, uses the C++ library, and tells which gcc compiled it.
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
# The exception passes through glibc's pthread_once. The arithmetic on _Float16 calls helpers that came with gcc 12.
THROWS_THROUGH_GLIBC = """
#include <Python.h>
#include <mutex>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "once"};
static volatile _Float16 half_precision = 1.5;
PyMODINIT_FUNC PyInit_once() {
    PyObject *module = PyModule_Create(&definition);
    static std::once_flag flag;
    try {
        std::call_once(flag, [] { throw int(half_precision * 2); });
    } catch (int thrown) {
        PyModule_AddIntConstant(module, "caught", thrown);
    }
    return module;
}
"""


@pytest.fixture
def plain_project(tmp_path):
    """Return a setuptools project that compiles the module `plain` with the nvcc on PATH."""
    return write_project(tmp_path / "plain", {"setup.py": SETUP, "plain.cu": PLAIN})


@pytest.fixture
def gcc_99(tmp_path, monkeypatch):
    """Make every compiler on PATH claim to be gcc 99, which no CUDA accepts."""
    script = f'#!/bin/sh\nexec {shutil.which("g++")} -U__GNUC__ -D__GNUC__=99 "$@"\n'
    versioned_names = [f"g++-{version}" for version in range(7, 20)]
    for name in ("gcc", "g++", "c++", "cc", *versioned_names):
        write_script(tmp_path / "bin" / name, script)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


def oldest_glibc_minor(wheel):
    """Return the N of the tag manylinux_2_N that auditwheel finds a wheel to be fit for."""
    report = " ".join(run_checked(sys.executable, "-m", "auditwheel", "show", wheel).split())
    return int(re.search(r'following platform tag: "manylinux_2_(\d+)_', report)[1])


def test_two_builds_in_different_folders_are_identical_and_the_users_own_ccache_is_used(cuwheel, tmp_path, monkeypatch):
    ccache = conda_program("ccache", "ccache")

    first = cuwheel("build", plain_gemm("one"), "--arch", "8.0", "-o", "first", "--keep-paths")

    (core,) = first.wheel["binaries"]
    assert core["sass"] == ["sm_80"]
    assert core["ptx"] == ["compute_80"]
    assert core["search_path"] == []

    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ccache").symlink_to(ccache)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    monkeypatch.delenv("CUWHEEL_NO_COMPILER_CACHE")

    second = cuwheel("build", plain_gemm("far/away two"), "--arch", "8.0", "-o", "second")

    assert first.path.read_bytes() == second.path.read_bytes()
    counters = dict(line.split("\t") for line in run_checked(ccache, "--print-stats").splitlines())
    assert int(counters["cache_miss"]) > 0
    assert second.step("ccache")["reason"] == f"your own {tmp_path}/bin/ccache is used instead"


@pytest.mark.slow
def test_kernels_in_cxx11_get_a_gcc_whose_headers_nvcc_can_read(cuwheel, tmp_path):
    setup = SETUP.replace('"nvcc",', '"nvcc", "-std=c++11",')
    assert setup != SETUP
    folder = write_project(tmp_path / "plain", {"setup.py": setup, "plain.cu": f"#include <memory>\n{PLAIN}"})

    ran = cuwheel("build", folder, "--cuda", "12.8", "--manylinux", "2_28")

    assert ran.code == 0, ran.err
    assert ran.step("build")["reason"].endswith("with conda-forge's gcc 13")


@pytest.mark.usefixtures("gcc_99")
def test_a_compiler_that_is_too_new_is_replaced_and_the_wheel_is_a_true_manylinux_2_28(cuwheel, plain_project):
    build = ("build", plain_project, "--cuda", "12.6")
    assert_error(cuwheel(*build, "--host-compiler", "system"), 3, "g++ is gcc 99, and CUDA 12.6.3 takes gcc up to 13")
    assert cuwheel(*build).step("build")["reason"].endswith("with conda-forge's gcc 13")

    wheel = cuwheel(*build, "--manylinux", "2_28", "-o", "old").path

    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    assert oldest_glibc_minor(wheel) <= 28
    site = unzip_wheels(Path("site").absolute(), wheel)
    assert run_python("import plain; print(plain.gcc)", site).stdout == "13\n"
    (binary,) = site.glob("*.so")
    entries = read_dynamic_entries(binary)
    assert entries["RPATH"] + entries["RUNPATH"] == []
    assert "libstdc++.so.6" not in entries["NEEDED"]


def test_conda_forges_gcc_unwinds_with_the_systems_libgcc_and_needs_no_new_one(cuwheel, tmp_path):
    setup = "from setuptools import *\nsetup(name='once', version='1', ext_modules=[Extension('once', ['once.cpp'])])"
    folder = write_project(tmp_path / "once", {"setup.py": setup, "once.cpp": THROWS_THROUGH_GLIBC})

    ran = cuwheel("build", folder, "--cuda", "12.6", "--manylinux", "2_28")

    assert ran.code == 0, ran.err
    assert ran.step("build")["reason"].endswith("with conda-forge's gcc 13")
    assert oldest_glibc_minor(ran.path) <= 28
    site = unzip_wheels(tmp_path / "site", ran.path)
    assert run_python("import once; print(once.caught)", site).stdout == "3\n"


def test_a_wheel_too_new_for_the_manylinux_container_fails_the_build(cuwheel, plain_project, monkeypatch):
    monkeypatch.setenv("AUDITWHEEL_PLAT", "manylinux2014_x86_64")  # as the manylinux containers set it

    ran = cuwheel("build", plain_project, "--host-compiler", "system")

    assert_error(ran, 1, "which manylinux_2_17 does not have")
    assert not os.path.exists("wheelhouse")


@pytest.mark.slow
def test_each_python_gets_a_wheel_with_every_major_architecture(cuwheel, plain_project):
    this_minor = sys.version_info.minor
    other_minor = 12 if this_minor == 13 else 13

    ran = cuwheel("ship", plain_project, "--python", f"3.{other_minor},3.{this_minor}", "--arch", "all-major")

    assert ran.code == 0, ran.err
    python_tags = {Path(wheel["path"]).name.split("-")[2] for wheel in ran.json["wheels"]}
    assert python_tags == {f"cp3{this_minor}", f"cp3{other_minor}"}
    binary = ran.wheel["binaries"][0]
    assert binary["sass"] == ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]
    assert binary["ptx"] == ["compute_120"]
    assert [step["status"] for step in ran.json["steps"] if step["name"] == "smoke"] == ["passed", "passed"]
    assert cuwheel("check", ran.path, "--arch", "all-major").code == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arch", "70"], "cannot compile for sm_70; its nvcc has sm_75"),  # CUDA 13 dropped sm_70
        (["--arch", "80a"], "cannot compile for sm_80a"),  # the suffix `a` exists only from sm_90 on
        (["--python", "three"], "give a version such as 3.12"),
        (["--manylinux", "1"], "give a glibc version"),
        (["--host-compiler", "no-such-g++"], "no-such-g++ is not installed"),
        (["-C", "verbose"], "KEY=VALUE"),
    ],
)
def test_bad_flags_stop_before_the_build(cuwheel, plain_project, flags, message):
    ran = cuwheel("build", plain_project, *flags)

    assert_error(ran, 2, message)
    assert not (plain_project / "build").exists()
