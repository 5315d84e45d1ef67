"""Test the rule `cpu-too-new`: a binary needs instructions that many CPUs lack.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
"""

import io
import shutil
import signal

import pytest

from cuwheel.build.build_log import BuildLog
from tests.support.kit import compile_extension, compile_library, run_captured, run_checked, write_demo_wheel
from tests.support.tools import skip_unless_in_ci

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
LOOP = "float values[128]; void add(void) { for (int i = 0; i < 128; i++) values[i] += 3; }"
# The same loop, but run with AVX-512 only after asking the CPU whether it has that.
LOOP_AFTER_CPU_CHECK = """
float values[128];
__attribute__((target("avx512f"))) static void fast(void) { for (int i = 0; i < 128; i++) values[i] += 3; }
void add(void) { if (__builtin_cpu_supports("avx512f")) fast(); }
"""
# With -mneeded too, gcc notes in the file which level of x86-64 it needs.
AVX512 = ("-O3", "-march=x86-64-v4", "-mprefer-vector-width=512")


@pytest.mark.parametrize(
    ("code", "flags", "found"),
    [
        (LOOP, (*AVX512, "-mneeded"), ["error[cpu-too-new]"]),
        (LOOP, AVX512, ["warning[cpu-too-new]"]),
        (LOOP, ("-O3", "-march=x86-64-v2", "-mneeded"), []),
        (LOOP_AFTER_CPU_CHECK, ("-O3",), []),
    ],
    ids=["noted", "not noted", "old", "chooses"],
)
def test_it_is_reported_exactly_when_an_older_cpu_cannot_run_it(offline, tmp_path, code, flags, found):
    if not shutil.which("qemu-x86_64"):
        skip_unless_in_ci("qemu-user is not installed")
    binary = compile_library(code=code, flags=flags)
    (tmp_path / "libdemo.so").write_bytes(binary)
    run_checked(
        "gcc", "-xc", "-", "-xnone", tmp_path / "libdemo.so", "-o", "main", input="void add(); int main() { add(); }"
    )
    init = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libdemo.so'))\n"

    # qemu plays a Nehalem, a CPU of level 2 that has no AVX.
    on_older_cpu = run_captured("sh", "-c", "ulimit -c 0; exec qemu-x86_64 -cpu Nehalem ./main")

    assert (
        offline(
            "check", write_demo_wheel(tmp_path, compile_extension(), init=init, files={"demo/libdemo.so": binary})
        ).found
        == found
    )
    # ld.so exits with 127 when it refuses a file for that note.
    assert (on_older_cpu.returncode in (127, -signal.SIGILL)) == bool(found)


def test_a_build_that_is_named_for_its_cpu_is_one_of_several(offline, tmp_path):
    files = {"demo/libdemo_avx512.so": compile_library(code=LOOP, flags=(*AVX512, "-mneeded"))}

    assert offline("check", write_demo_wheel(tmp_path, compile_extension(), files=files)).findings("cpu-too-new") == []


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("[1/2] g++ -O3 -march=native -c src/ops.cpp -o ops.o", "-march=native"),
        ("nvcc -Xcompiler=-O3,-mcpu=native -c ops.cu", "-mcpu=native"),
        ("-- Performing Test HAS_-march=native - Success", ""),
        ("gcc -march=native -c conftest.c", ""),
        ("nvcc -arch=native -c ops.cu", ""),
    ],
)
def test_a_builds_log_shows_the_flag_only_where_a_source_is_compiled(tmp_path, line, flag):
    """`BuildLog` takes a build's output, and notes a flag that compiles for the build machine's own CPU."""
    log = BuildLog(tmp_path / "log", io.StringIO(), components=())  # the parts of the CUDA toolkit do not matter here

    log.add(f"{line}\n")

    assert log.native_cpu_flag == flag
