"""Test the rule `missing-symbol`: every Linux library loads, but none defines a symbol that the wheel imports.

The package `host` plays a framework such as torch, whose library the wheel calls.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
"""

import pytest

from tests.support.kit import (
    EXTENSION_FILE,
    compile_extension,
    compile_library,
    install_and_get_error,
    read_member,
    run_checked,
    write_demo_wheel,
    write_wheel,
)

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
ERROR = ["error[missing-symbol]"]
# A C++ function of `host`, as it is mangled under the old and the new ABI of libstdc++.
SYMBOL_OF_OLD_ABI = "_ZN4host1fERKSs"
SYMBOL_OF_NEW_ABI = "_ZN4host1fB5cxx11Ev"


@pytest.mark.parametrize(("offered", "expected"), [(SYMBOL_OF_OLD_ABI, ERROR), (SYMBOL_OF_NEW_ABI, [])])
def test_a_dependency_built_with_another_cxx_abi_is_reported(offline, links, tmp_path, offered, expected):
    host = write_wheel(links, "host", files={"host/libhost.so": compile_library("libhost.so", defines=(offered,))})
    built_against = compile_library("libhost.so", defines=(SYMBOL_OF_NEW_ABI,))
    binary = compile_extension(SYMBOL_OF_NEW_ABI, links=[built_against], rpath="$ORIGIN/../host")
    path = write_demo_wheel(tmp_path, binary, ["host"])

    ran = offline("check", path)

    assert ran.found == expected
    assert all("CXX11_ABI" in finding["fix"] for finding in ran.findings("missing-symbol"))
    assert ("undefined symbol" in install_and_get_error(tmp_path, path, host)) == bool(expected)


@pytest.mark.parametrize(("calls", "expected"), [((), []), (("absent",), ERROR)])
def test_an_import_that_no_relocation_uses_is_not_missing(offline, tmp_path, calls, expected):
    path = write_demo_wheel(
        tmp_path, compile_extension(*calls, flags=("-Wl,--undefined=absent",), code='asm(".globl absent");')
    )
    binary = tmp_path / "_core.so"
    binary.write_bytes(read_member(path, f"demo/{EXTENSION_FILE}"))

    assert "U absent" in run_checked("nm", "--dynamic", binary)
    assert offline("check", path).found == expected
    assert ("undefined symbol" in install_and_get_error(tmp_path, path)) == bool(expected)


def test_weak_symbols_and_system_symbols_are_not_missing(offline, tmp_path):
    code = """
    extern int absent(void) __attribute__((weak));
    double sin(double);
    double f(double x) { return absent ? absent() : sin(x); }
    """
    path = write_demo_wheel(tmp_path, compile_extension(code=code, flags=("-nostdlib",)))

    assert offline("check", path).found == []
    assert install_and_get_error(tmp_path, path) == ""


@pytest.mark.parametrize(("mode", "expected"), [("RTLD_GLOBAL", []), ("RTLD_LOCAL", ERROR)])
def test_a_library_loaded_with_rtld_global_provides_a_symbol_without_being_linked(
    offline, links, tmp_path, mode, expected
):
    init = f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libhost.so'), ctypes.{mode})"
    host_files = {"host/__init__.py": init, "host/libhost.so": compile_library("libhost.so", defines=("offered",))}
    host = write_wheel(links, "host", files=host_files)
    path = write_demo_wheel(tmp_path, compile_extension("offered"), ["host"], init="import host\nfrom . import _core")

    assert offline("check", path).found == expected
    assert bool(install_and_get_error(tmp_path, path, host)) == bool(expected)


@pytest.mark.parametrize(("defined", "is_error"), [("from_parent", False), ("another", True)])
def test_copies_made_of_symlinks_do_not_fail_a_library_that_loads(offline, tmp_path, defined, is_error):
    # libpart calls back into the library that links it, so it cannot be loaded alone under any of its three names.
    part = compile_library("libpart.so.0", calls=("from_parent",))
    parent = compile_library("libparent.so.0", defines=(defined,), links=(part,), runpath="$ORIGIN")
    files = {f"demo/{name}": part for name in ("libpart.so", "libpart.so.0", "libpart.so.0.0.0")}
    path = write_wheel(tmp_path, "demo", files=files | {"demo/libparent.so.0": parent})

    assert ("error[missing-symbol]" in offline("check", path).found) == is_error
