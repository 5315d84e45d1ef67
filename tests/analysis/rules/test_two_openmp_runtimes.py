"""Test the rule `two-openmp-runtimes`: a process uses two runtimes that abort beside each other.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `unzip_wheels` installs wheels into a folder, and `run_python` runs code with that as its site-packages.
  `dlls.compile_dll` builds a DLL.
"""

import pytest

from tests.support import dlls
from tests.support.kit import (
    compile_extension,
    compile_library,
    run_python,
    unzip_wheels,
    write_demo_wheel,
    write_wheel,
)

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
FORK = "__kmpc_fork_call"  # starts a parallel region in LLVM's and Intel's runtimes
INIT = "import other\nfrom . import _core\n"
OTHERS_INIT = "import ctypes, os\nlib = ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libother.so'), {mode})\n"
# The stand-in runtimes return different numbers, so this shows whether both packages reach the same one.
# `entry` is the function of a compiled library that calls what the library imports.
COMPARE = "import ctypes, demo, other; print(other.lib.entry() == ctypes.CDLL(demo._core.__file__).entry())"


def runtime(name, number, function=FORK):
    """Return a stand-in for an OpenMP runtime, whose `function` returns `number`."""
    return compile_library(name, code=f"int {function}(void) {{ return {number}; }}", defines=(f"unused{number}",))


def publish_other(links, name, function, mode):
    """Publish the package `other`, whose import opens, with the dlopen flags `mode`, a user of the runtime `name`."""
    theirs = runtime(name, 1, function)
    user = compile_library(calls=(function,), links=(theirs,), rpath="$ORIGIN")
    files = {"other/__init__.py": OTHERS_INIT.format(mode=mode), "other/libother.so": user, f"other/{name}": theirs}
    return write_wheel(links, "other", files=files)


@pytest.mark.parametrize(
    ("own_copy", "mode", "found"),
    [(True, "0", ["warning[two-openmp-runtimes]"]), (False, "0", []), (True, "ctypes.RTLD_GLOBAL", [])],
    ids=["two", "shared", "the first is global"],
)
def test_it_is_reported_exactly_when_two_are_reached(offline, links, tmp_path, own_copy, mode, found):
    other = publish_other(links, "libiomp5.so", FORK, mode)
    binary = compile_extension(FORK, links=[runtime("libiomp5.so", 1)], rpath="$ORIGIN/../other")
    files = {}
    if own_copy:
        files["demo/libomp-0a1b2c3d.so"] = runtime("libomp-0a1b2c3d.so", 2)
        binary = compile_extension(FORK, links=files.values(), rpath="$ORIGIN")
    built = write_demo_wheel(tmp_path, binary, ["other"], init=INIT, files=files)

    reach_one = run_python(COMPARE, unzip_wheels(tmp_path / "site", built, other)).stdout

    assert offline("check", built).found == found
    assert reach_one == f"{not found}\n"


def test_two_copies_of_libgomp_are_no_fault(offline, links, tmp_path):
    publish_other(links, "libgomp.so.1", "GOMP_parallel", "0")
    ours = runtime("libgomp-0a1b2c3d.so.1", 2, "GOMP_parallel")
    binary = compile_extension("GOMP_parallel", links=[ours], rpath="$ORIGIN")
    built = write_demo_wheel(tmp_path, binary, ["other"], init=INIT, files={"demo/libgomp-0a1b2c3d.so.1": ours})

    assert offline("check", built).found == []


def test_two_dlls_of_different_names_are_reported(offline, links, tmp_path):
    def publish(folder, name, runtime_name, init, requires=()):
        files = {
            f"{name}/__init__.py": init,
            f"{name}/_core.pyd": dlls.compile_dll("_core.pyd", imports={runtime_name: [FORK]}, module="_core"),
            f"{name}/{runtime_name}": dlls.compile_dll(runtime_name, defines=(FORK,)),
        }
        return write_wheel(folder, name, files=files, requires=requires, tag=dlls.WINDOWS)

    publish(links, "other", "libiomp5md.dll", "from . import _core")
    built = publish(tmp_path, "demo", "libomp140.x86_64.dll", INIT, ["other"])

    assert offline("check", built).found == ["warning[two-openmp-runtimes]"]
