"""The compiler cache, with the real ccache, nvcc and gcc: when it hits, when it must miss, and that no byte changes.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report. `offline` does so
  with an empty cache and no network.
- `demo_project` writes a project whose backend runs its `build.sh`, and then hands over a ready wheel.
- `toolkit` is the root folder of a real CUDA 13.0.
- A run's `step` is its report on one stage of the command, and `path` is the wheel that it wrote. `--fail-on never`
  keeps a fault in the wheel from failing the command.
- `assert_error` checks a run's exit code and its message. Exit code 1 means that the build failed, and 3 that the
  machine is at fault.
- --keep-paths shows the compilers the build's real folders in place of fixed ones, and turns cuwheel's compiler cache
  off.
"""

import os
import shutil
from pathlib import Path

import pytest

from cuwheel.catalog.tables import load_table
from tests.support.errors import assert_error
from tests.support.kit import write_script
from tests.support.projects import KERNEL_SOURCE, demo_project, standard_pyproject, write_project, write_torch_project
from tests.support.tools import skip_unless_in_ci

# The wheel keeps every trace of a path that a compiler can leave: __FILE__, debug information, line information for the
# GPU, and the symbol table.
SETUP = """
import os, subprocess, sysconfig
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, ext):
        os.makedirs(self.build_temp, exist_ok=True)
        ext.extra_objects = [f"{self.build_temp}/kernel.o"]
        flags = ["-g", "-lineinfo", "--threads", "2", "-Xcompiler=-fPIC", "-I" + sysconfig.get_path("include")]
        subprocess.run(["nvcc", "-c", os.path.abspath("kernel.cu"), *flags, "-o", *ext.extra_objects], check=True)
        super().build_extension(ext)

module = Extension("demo", ["module.c"], libraries=["cudart", "stdc++"], extra_compile_args=["-g"])
setup(name="demo", version="1", ext_modules=[module], cmdclass={"build_ext": Build})
"""
MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo", __FILE__};
PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&definition); }
"""
# nvcc makes up a random name for a source that exports nothing.
PRIVATE_KERNEL = """
static __global__ void kernel(int *x) { *x = 1; }
static const char *volatile where = (kernel<<<1, 1>>>(0), __FILE__);
"""
SOURCES = {"module.c": MODULE, "kernel.cu": PRIVATE_KERNEL}
SETUPTOOLS_FILES = SOURCES | {"setup.py": SETUP}
CMAKE_FILES = SOURCES | {
    "pyproject.toml": standard_pyproject("scikit-build-core", "scikit_build_core.build"),
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.24)
        set(CMAKE_CUDA_COMPILER_LAUNCHER env)
        project(demo C CXX CUDA)
        find_package(Python REQUIRED COMPONENTS Development.Module)
        python_add_library(demo MODULE WITH_SOABI module.c kernel.cu)
        set_target_properties(demo PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
        target_compile_options(demo PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-G>)
        install(TARGETS demo DESTINATION .)
    """,
}
MESON_FILES = SOURCES | {
    "pyproject.toml": standard_pyproject("meson-python", "mesonpy"),
    "meson.build": """
        project('demo', 'c', 'cpp', 'cuda')
        py = import('python').find_installation(pure: false)
        py.extension_module('demo', 'kernel.cu', 'module.c', cuda_args: ['-lineinfo'], install: true)
    """,
}
MATURIN_TABLE = "[tool.maturin]\nbindings = 'bin'\nstrip = true\nsbom.rust = false\n"  # an SBOM would name the folder
MATURIN_FILES = {
    "pyproject.toml": standard_pyproject("maturin", "maturin") + MATURIN_TABLE,
    "Cargo.toml": "[package]\nname = 'demo'\nversion = '1.0.0'\nedition = '2021'\n",
    "kernel.cu": KERNEL_SOURCE,
    "src/main.rs": 'extern "C" { fn launch(); }\nfn main() { unsafe { launch() } }',
    "build.rs": """
        fn main() {
            let object = format!("{}/kernel.o", std::env::var("OUT_DIR").unwrap());
            let flags = ["-c", "-Xcompiler=-fPIC", "kernel.cu", "-o", &object];
            assert!(std::process::Command::new("nvcc").args(flags).status().unwrap().success());
            for word in [&object, "-lcudart_static", "-lstdc++", "-lc"] { println!("cargo:rustc-link-arg={word}"); }
        }
    """,
}
# `try NAME COMMAND...` runs a compiler, and adds to the file `outcomes` how the cache served it.
# cuwheel logs each compile's outcome in the file `compiles`, beside the file that CUWHEEL_COMPILER_SHIM names.
TRY = 'try() { name=$1; shift; "$@"; echo "$name: $(tail -n 1 "${CUWHEEL_COMPILER_SHIM%/*}/compiles")" >> outcomes; }\n'
HOST_CHANGES = """
flags="-c a.c -Ifirst -Isecond -isystem system -MMD"
try first gcc $flags
try same gcc $flags
cp a.d rule
echo '#define VALUE 2' > second/value.h;  try header gcc $flags
echo '#define VALUE 3' > first/value.h;   try shadowing-header gcc $flags
echo '#define OTHER 2' > system/other.h;  try system-header gcc $flags
try flag gcc $flags -O2
try compiler-script $CC $flags
sed -i s/-O1/-Os/ "$SCRIPT";              try changed-compiler $CC $flags
try tuned-to-this-cpu gcc $flags -march=native
"""
HOST_FILES = {
    "a.c": '#include "value.h"\n#include <other.h>\nint f(void) { return VALUE + OTHER; }\n',
    "first/unrelated.h": "",
    "second/value.h": "#define VALUE 1\n",
    "system/other.h": "#define OTHER 1\n",
    "build.sh": TRY + HOST_CHANGES,
}
# ccache alone would not see host.h, since nvcc -E preprocesses for a GPU.
CUDA_SOURCE = '#ifndef __CUDA_ARCH__\n#include "host.h"\n#endif\n' + KERNEL_SOURCE
CUDA_COMPILE = "nvcc -c k.cu --options-file flags --generate-dependencies-with-compile --dependency-output k.d"


@pytest.fixture
def build(cuwheel, toolkit, tmp_path, monkeypatch):
    """Return a function that builds with the compiler cache, which is empty at the test's start."""
    monkeypatch.delenv("CUWHEEL_NO_COMPILER_CACHE")
    cache = tmp_path / "cache"
    cache.mkdir()
    for name in ("toolkits", "uv", "conda"):  # the developer's, which saves downloads
        (toolkit.parents[2] / name).mkdir(exist_ok=True)
        (cache / name).symlink_to(toolkit.parents[2] / name)

    def run(folder, *flags):
        return cuwheel("build", folder, "--cache-dir", cache, *flags)

    return run


def hits_and_misses(ran):
    assert ran.code == 0, ran.err
    assert "compiler_cache" in ran.json, ran.step("ccache")
    return ran.json["compiler_cache"]["hits"], ran.json["compiler_cache"]["misses"]


def outcomes(folder):
    return dict(line.split(": ") for line in (folder / "outcomes").read_text().splitlines())


@pytest.mark.parametrize(
    ("files", "flags", "sources"),
    [
        pytest.param(SETUPTOOLS_FILES, [], 2, id="setuptools"),
        pytest.param(SETUPTOOLS_FILES, ["--manylinux", "2_28"], 2, id="conda-gcc", marks=pytest.mark.slow),
        pytest.param(CMAKE_FILES, [], 2, id="cmake", marks=pytest.mark.slow),
        pytest.param(CMAKE_FILES, ["-C", "cmake.args=-GUnix Makefiles"], 2, id="make", marks=pytest.mark.slow),
        pytest.param(MESON_FILES, [], 2, id="meson", marks=pytest.mark.slow),
        pytest.param(MATURIN_FILES, [], 1, id="maturin", marks=pytest.mark.slow),
    ],
)
def test_no_cache_a_cold_one_and_a_warm_one_give_the_same_bytes_from_any_folder(build, tmp_path, files, flags, sources):
    if "Cargo.toml" in files and not shutil.which("cargo"):
        skip_unless_in_ci("cargo is not installed")
    flags = ["--arch", "90", *flags]

    plain = build(write_project(tmp_path / "one", files), *flags, "-o", "plain", "--no-compiler-cache")
    assert not (tmp_path / "cache/compiled").exists()
    cold = build(write_project(tmp_path / "second", files), *flags, "-o", "cold")
    warm = build(write_project(tmp_path / "far/away three", files), *flags, "-o", "warm")

    assert plain.step("ccache")["status"] == "skipped"
    assert hits_and_misses(cold) == (0, sources)
    assert hits_and_misses(warm) == (sources, 0)
    assert warm.step("ccache")["reason"].startswith(f"{sources} hit")
    assert plain.path.read_bytes() == cold.path.read_bytes() == warm.path.read_bytes()


@pytest.mark.slow
def test_another_python_compiles_only_what_includes_python_h(build, tmp_path):
    folder = write_project(tmp_path / "demo", SETUPTOOLS_FILES)

    both = build(folder, "--arch", "90", "--python", "3.11,3.12", "-o", "both")
    alone = build(folder, "--arch", "90", "--python", "3.12", "-o", "alone", "--no-compiler-cache")

    assert hits_and_misses(both) == (1, 3)
    assert Path("both", alone.path.name).read_bytes() == alone.path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("builder", ["BuildExtension", "BuildExtension.with_options(use_ninja=False)"])
def test_torchs_builder_hits_from_another_folder(build, tmp_path, builder):
    runs = []
    for name in ("cold", "warm"):
        setup_py = write_torch_project(tmp_path / f"{name}-project") / "setup.py"
        setup_py.write_text(setup_py.read_text().replace(": BuildExtension", f": {builder}"))
        runs.append(build(setup_py.parent, "--arch", "90", "-o", name))
    cold, warm = runs

    assert hits_and_misses(cold) == (0, 1)
    assert hits_and_misses(warm) == (1, 0)
    assert cold.path.read_bytes() == warm.path.read_bytes()


def test_each_change_to_a_host_compile_misses(build, tmp_path, monkeypatch):
    folder = demo_project(tmp_path / "demo", files=HOST_FILES)
    script = tmp_path / "bin/other-gcc"
    write_script(script, f'#!/bin/sh\nexec {shutil.which("gcc")} -O1 "$@"\n')
    monkeypatch.setenv("CC", str(script))
    monkeypatch.setenv("SCRIPT", str(script))

    ran = build(folder, "--cpu-only")

    assert ran.code == 0, ran.err
    changes = ("header", "shadowing-header", "system-header", "flag", "compiler-script", "changed-compiler")
    expected = {"first": "miss", "same": "hit", "tuned-to-this-cpu": "uncacheable"} | dict.fromkeys(changes, "miss")
    assert outcomes(folder) == expected
    assert (folder / "rule").read_text().split() == ["a.o:", "a.c", "second/value.h"]


def test_each_change_to_a_cuda_compile_misses(build, tmp_path):
    folder = demo_project(tmp_path / "demo", files={"k.cu": CUDA_SOURCE, "host.h": "", "flags": "-O1"})
    write_script(tmp_path / "bin/gcc", f'#!/bin/sh\nexec {shutil.which("gcc")} -fno-plt "$@"\n')

    def compile_with(steps, *flags):
        (folder / "build.sh").write_text(TRY + steps.replace("COMPILE", CUDA_COMPILE))
        ran = build(folder, "--fail-on", "never", *flags)
        assert ran.code == 0, ran.err

    compile_with(
        f"""
        try first COMPILE; rm k.d
        try same COMPILE; grep -q host.h k.d
        try host-compiler env PATH={tmp_path}/bin:$PATH COMPILE
        echo 'int x;' > host.h; try host-header COMPILE; : > host.h
        echo -O2 > flags; try flag COMPILE; echo -O1 > flags
        """,
        *("--arch", "90"),
    )
    assert "/proc/" not in (folder / "k.d").read_text()
    compile_with("try architecture COMPILE", "--arch", "80")
    compile_with("try toolkit COMPILE", "--arch", "90", "--cuda", "12.6")

    changes = ("host-compiler", "host-header", "flag", "architecture", "toolkit")
    assert outcomes(folder) == {"first": "miss", "same": "hit"} | dict.fromkeys(changes, "miss")


def test_a_header_that_is_linked_elsewhere_during_the_compile_does_not_keep_it_out(build, tmp_path, monkeypatch):
    """uv does this to torch's headers whenever another job installs the same torch."""
    files = {"a.c": '#include "a.h"', "a.h": "int a;", "build.sh": "$CC -c a.c"}
    folder = demo_project(tmp_path / "demo", files=files)
    script = f'#!/bin/sh\nsleep 0.2; ln a.h "link$$"\nexec {shutil.which("gcc")} "$@"\n'
    write_script(tmp_path / "bin/linking-gcc", script)
    monkeypatch.setenv("CC", str(tmp_path / "bin/linking-gcc"))

    assert hits_and_misses(build(folder, "--cpu-only")) == (0, 1)


def test_an_error_names_the_real_file(build, tmp_path):
    folder = demo_project(tmp_path / "demo", files={"a.c": "int x = ;", "build.sh": 'gcc -c "$PWD/a.c"'})

    assert_error(build(folder, "--cpu-only"), 1, f"{folder}/a.c:1:9: error")


def test_keep_paths_leaves_the_compilers_alone(build, tmp_path):
    folder = demo_project(tmp_path / "demo", files={"a.c": "char *x = __FILE__;", "build.sh": 'gcc -c "$PWD/a.c"'})

    ran = build(folder, "--cpu-only", "--keep-paths")

    assert ran.step("ccache")["reason"] == "--keep-paths was given"
    assert os.fsencode(folder) in (folder / "a.o").read_bytes()


def test_without_a_true_ccache_the_build_goes_on_and_says_why(offline, tmp_path, monkeypatch):
    monkeypatch.delenv("CUWHEEL_NO_COMPILER_CACHE")
    folder = demo_project(tmp_path / "demo", files={"a.c": "int x;", "build.sh": "gcc -c a.c"})
    write_project(
        tmp_path / "channel/linux-64", dict.fromkeys(load_table("ccache")["packages"]["linux-64"], "other bytes")
    )

    for flags, reason in ([], "--no-index keeps"), (["--conda-channel", tmp_path / "channel"], "has SHA-256"):
        ran = offline("build", folder, "--cpu-only", *flags)

        assert ran.code == 0, ran.err
        assert ran.step("ccache")["status"] == "skipped"
        assert reason in ran.step("ccache")["reason"]


def test_the_cache_keeps_to_its_size_and_can_be_pruned(build, cuwheel, tmp_path):
    script = "for n in 1 2 3 4; do gcc -c -DN=$n a.c; done"
    numbers = ",".join(map(str, os.urandom(20_000)))
    folder = demo_project(tmp_path / "demo", files={"a.c": f"unsigned char x[] = {{N,{numbers}}};", "build.sh": script})
    compiled = tmp_path / "cache/compiled"

    assert hits_and_misses(build(folder, "--cpu-only", "--compiler-cache-size", "50k")) == (0, 4)

    contents = cuwheel("cache", "info", "--cache-dir", compiled.parent).json["cache"]["contents"]
    (size,) = (entry["bytes"] for entry in contents if entry["kind"] == "compiled")
    assert 20_000 < size < 55_000
    (compiled.parent / "toolkits").unlink()  # the developer's must not be pruned
    assert str(compiled) in cuwheel("cache", "prune", "--max-size", "0", "--cache-dir", compiled.parent).json["removed"]
    assert not compiled.exists()


def test_a_build_that_was_cut_off_finishes_in_a_second_run(build, tmp_path):
    """The stall stands for a long compile. Like ninja's compilers, it is outside the build's process group."""
    stall = "setsid sh -c 'echo $$ > stalled; exec sleep 600' & wait"
    script = f"gcc -c a.c\nif [ ! -s stalled ]; then {stall}; fi\ngcc -c b.c"
    folder = demo_project(tmp_path / "demo", files={"a.c": "int a;", "b.c": "int b;", "build.sh": script})

    for seconds in (2, 8, 60):  # on a busy machine, a short limit ends the build before it has stalled
        stopped = build(folder, "--cpu-only", "--build-timeout", seconds)
        if (folder / "stalled").exists():
            break

    assert_error(stopped, 3, f"stopped at its time limit of {seconds} s")
    assert "it carries on" in stopped.err
    assert stopped.json["timed_out"] is True
    assert stopped.step("ccache")["status"] == "passed"
    state = Path("/proc", (folder / "stalled").read_text().strip(), "stat")
    assert not state.exists() or state.read_text().split()[2] == "Z"
    assert hits_and_misses(build(folder, "--cpu-only", "--build-timeout", 600)) == (1, 1)


def test_a_build_that_was_cut_off_says_if_the_cache_cannot_keep_its_objects(build, tmp_path):
    script = "gcc -c a.c\ntouch stalled\nsleep 600"
    folder = demo_project(tmp_path / "demo", files={"a.c": "int a;", "build.sh": script})

    for seconds in (2, 8, 60):  # on a busy machine, a short limit ends the build before it has stalled
        stopped = build(folder, "--cpu-only", "--build-timeout", seconds, "--compiler-cache-size", "100")
        if (folder / "stalled").exists():
            break

    assert_error(stopped, 3, "raise compiler-cache-size")
