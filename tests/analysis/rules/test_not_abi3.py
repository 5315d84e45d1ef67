"""Test the rule `not-abi3`: a wheel for the stable ABI imports other symbols of CPython.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
"""

import ctypes
import sys

import pytest

from cuwheel.catalog import python_abi
from tests.support import dlls
from tests.support.kit import compile_extension, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize(
    ("symbol", "tag", "found"),
    [
        ("PyLong_FromLong", "cp39-abi3", []),
        ("_PyObject_NextNotImplemented", "cp39-abi3", ["error[not-abi3]"]),  # it is gone from 3.13
        ("_PyObject_NextNotImplemented", "cp311-cp311", []),
        ("PyInstanceMethod_New", "cp39-abi3", ["warning[not-abi3]"]),  # every Python has it so far
        ("PyType_FromMetaclass", "cp39-abi3", ["error[not-abi3]"]),  # it came with 3.12
        ("PyType_FromMetaclass", "cp312-abi3", []),
        ("PyUnicode_AsUTF8AndSize", "cp39-abi3", []),  # stable from 3.10, and exported long before
    ],
)
def test_it_is_an_error_only_if_a_python_that_the_tag_allows_lacks_the_symbol(offline, tmp_path, symbol, tag, found):
    assert (
        offline("check", write_demo_wheel(tmp_path, compile_extension(symbol), tag=f"{tag}-linux_x86_64")).found
        == found
    )


@pytest.mark.parametrize(
    "symbol", ["_PyObject_NextNotImplemented", "PyType_FromMetaclass", "PyInstanceMethod_New", "PyLong_AsInt"]
)
def test_the_table_agrees_with_the_running_python(symbol):
    """cuwheel has a table of the Pythons, by minor version, that export each symbol."""
    assert (sys.version_info.minor in python_abi.exporting_minors(symbol)) == hasattr(ctypes.pythonapi, symbol)


@pytest.mark.parametrize(
    ("symbol", "advice"), [("PyLong_FromLong", "end its name"), ("PyInstanceMethod_New", "drop abi3")]
)
def test_renaming_a_module_is_advised_only_if_it_keeps_to_the_stable_abi(offline, tmp_path, symbol, advice):
    files = {
        "demo/__init__.py": "from . import _core",
        "demo/_core.cpython-311-x86_64-linux-gnu.so": compile_extension(symbol),
    }

    (finding,) = offline("check", write_wheel(tmp_path, "demo", files=files, tag="cp39-abi3-linux_x86_64")).wheel[
        "findings"
    ]

    assert finding["fix"].startswith(advice)


@pytest.mark.parametrize(("python", "found"), [("cp39", ["error[not-abi3]"]), ("cp310", [])])
def test_python3_dll_has_a_function_only_once_it_is_stable(offline, tmp_path, python, found):
    module = dlls.compile_dll("_core.pyd", module="_core", imports={"python3.dll": ["PyUnicode_AsUTF8AndSize"]})
    files = {"demo/__init__.py": "from . import _core", "demo/_core.pyd": module}

    assert offline("check", write_wheel(tmp_path, "demo", files=files, tag=f"{python}-abi3-win_amd64")).found == found
