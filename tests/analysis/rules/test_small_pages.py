"""Test the rule `small-pages`: a binary for aarch64 does not load with 64 KB pages.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` compiles a shared library, here with zig as a cross-compiler. `write_wheel` writes a wheel, and
  `read_member` reads one file of it. The command `patch` writes an edited copy of a wheel, at the run's `path`.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.dlls import find_zig
from tests.support.kit import compile_library, read_member, run_captured, write_wheel
from tests.support.tools import skip_unless_in_ci

AARCH64_LD_SO = Path("/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1")
INIT = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libdemo.so'))\n"
WRITES_AT_START = "char data[5000]; __attribute__((constructor)) void start(void) { data[4999] = 1; }"


def build(folder, page_size):
    compiler = (str(find_zig()), "cc", "-target", "aarch64-linux-gnu.2.17", "-nostdlib", "-O1")
    binary = compile_library(code=WRITES_AT_START, compiler=compiler, flags=(f"-Wl,-z,max-page-size={page_size}",))
    files = {"demo/__init__.py": INIT, "demo/libdemo.so": binary}
    return write_wheel(folder, "demo", files=files, tag="py3-none-manylinux_2_28_aarch64")


def loads_with_large_pages(path):
    if not shutil.which("qemu-aarch64") or not AARCH64_LD_SO.exists():
        skip_unless_in_ci("qemu-user or the aarch64 glibc is not installed")
    Path("libdemo.so").write_bytes(read_member(path, "demo/libdemo.so"))
    return run_captured("qemu-aarch64", "-p", "65536", AARCH64_LD_SO, "--list", "./libdemo.so").returncode == 0


@pytest.mark.parametrize(("page_size", "found"), [(4096, ["error[small-pages]"]), (65536, [])])
def test_it_is_reported_exactly_when_the_loader_refuses_it(offline, tmp_path, page_size, found):
    built = build(tmp_path, page_size)

    assert offline("check", built).found == found
    assert loads_with_large_pages(built) == (not found)


def test_a_library_that_patch_has_to_grow_keeps_its_large_pages(offline, tmp_path):
    patched = offline("patch", build(tmp_path, 65536), "--set-rpath", "$ORIGIN/" + "long/" * 100, "-o", "out")

    assert patched.code == 0
    assert patched.path.parent.name == "out"
    assert offline("check", patched.path).findings("small-pages") == []
    assert loads_with_large_pages(patched.path)
