"""Test the rule `not-a-library`: a symlink or another text stands where a library is expected.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports wheels, and returns the last line of the traceback.
- `read_member` reads one file of a wheel. The command `patch` writes a mended copy of a wheel, at the run's `path`.
"""

import pytest

from tests.support import dlls
from tests.support.kit import (
    compile_extension,
    compile_library,
    install_and_get_error,
    read_member,
    record_hash,
    write_demo_wheel,
    write_wheel,
)

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
CODE_THAT_OPENS_HELPER = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libhelper.so'))\n"
# Symbolic links as an installer writes them: each is a text with its target's name.
SYMLINKS = {"demo/libhelper.so": "libhelper.so.1", "demo/libhelper.so.1": "libhelper.so.1.2"}


def compile_helper():
    return compile_library("libhelper.so.1", defines=("help",), rpath="/opt/lib")


@pytest.mark.parametrize("loader", ["binary", "python"])
def test_a_symlink_that_is_loaded_is_an_error_that_patch_fixes(offline, tmp_path, loader):
    binary = (
        compile_extension("help", links=[compile_helper()], rpath="$ORIGIN")
        if loader == "binary"
        else compile_extension()
    )
    init = "from . import _core" if loader == "binary" else CODE_THAT_OPENS_HELPER
    faulty = write_demo_wheel(
        tmp_path / "faulty", binary, init=init, files={**SYMLINKS, "demo/libhelper.so.1.2": compile_helper()}
    )

    patched = offline("patch", faulty, "-o", "out")

    assert "file too short" in install_and_get_error(tmp_path, faulty)
    assert offline("check", faulty).found == ["error[not-a-library]", "warning[unsafe-rpath]"]
    assert install_and_get_error(tmp_path, patched.path) == ""
    assert offline("check", patched.path).found == []  # so the new copy has lost `/opt/lib` too
    record = read_member(patched.path, "demo-1.0.dist-info/RECORD").decode()
    assert all(f"{name},{record_hash(read_member(patched.path, name))}," in record for name in SYMLINKS)


def test_a_linker_script_that_nothing_loads_is_no_fault(offline, tmp_path):
    library_file = compile_library("libhelper.so.1", defines=("help",))
    files = {"demo/libhelper.so": "INPUT(libhelper.so.1)\n", "demo/libhelper.so.1": library_file}

    ran = offline(
        "check",
        write_demo_wheel(tmp_path, compile_extension("help", links=[library_file], rpath="$ORIGIN"), files=files),
    )

    assert ran.findings("not-a-library") == []


def test_a_pointer_of_git_lfs_has_no_automatic_fix(offline, tmp_path):
    files = {
        "demo/__init__.py": CODE_THAT_OPENS_HELPER,
        "demo/libhelper.so": "version git-lfs\noid sha256:00\nsize 9\n",
    }

    patched = offline("patch", write_wheel(tmp_path, "demo", files=files), "-o", "out")

    assert patched.found == ["error[not-a-library]"]
    assert "Git LFS" in patched.findings("not-a-library")[0]["fix"]


def test_a_symlink_to_a_dll_is_replaced_too(offline, tmp_path):
    real = dlls.compile_dll("helper.dll", defines=("help",))
    module = dlls.compile_dll("_core.pyd", imports={"helper.dll": ["help"]}, module="_core")
    files = {
        "demo/__init__.py": "from . import _core",
        "demo/_core.pyd": module,
        "demo/helper.dll": "helper-1.dll",
        "demo/helper-1.dll": real,
    }
    faulty = write_wheel(tmp_path, "demo", files=files, tag=dlls.WINDOWS)

    patched = offline("patch", faulty, "-o", "out")

    assert offline("check", faulty).found == ["error[not-a-library]"]
    assert patched.found == []
    assert read_member(patched.path, "demo/helper.dll") == real
