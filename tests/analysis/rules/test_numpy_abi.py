"""Test the rule `numpy-abi`: a binary is built for NumPy 1, and NumPy 2 is allowed.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `write_wheel` writes a wheel. `dlls.compile_dll` links a DLL, and its `uses` names the functions that `code` calls in
  other DLLs.
- `read_requires_dist` lists a wheel's requirements. The command `patch` writes a mended copy, whose "cap" is `numpy<2`.
"""

import pytest

from tests.support import dlls
from tests.support.kit import compile_extension, read_requires_dist, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
TAG = "cp311-cp311-linux_x86_64"
# The texts that each way of reaching NumPy's C API leaves in a binary.
NUMPY_1 = ("numpy.core._multiarray_umath", "_ARRAY_API is not PyCapsule object")
NUMPY_2 = ("numpy._core._multiarray_umath", *NUMPY_1)
OLD_PYBIND11 = ("numpy.core.multiarray", "_ARRAY_API")
NEW_PYBIND11 = ("numpy._core", "numpy.core", "multiarray", "_ARRAY_API")


def source_with(texts):
    calls = "".join(f'PyImport_ImportModule("{text}");' for text in texts)
    return f"void *PyImport_ImportModule(const char *); void use_numpy(void) {{ {calls} }}"


@pytest.fixture(autouse=True)
def _numpy(links):
    for version in ("1.26.4", "2.1.0"):
        write_wheel(links, "numpy", version, tag="py3-none-any")


@pytest.mark.parametrize(
    ("texts", "requires", "found"),
    [
        (NUMPY_1, ["numpy>=1.20"], ["error[numpy-abi]"]),
        (NUMPY_1, ["numpy<2"], []),
        (NUMPY_1, [], ["warning[numpy-abi]"]),
        (NUMPY_2, ["numpy"], []),
        (OLD_PYBIND11, ["numpy"], ["warning[numpy-abi]"]),
        (NEW_PYBIND11, ["numpy"], []),
    ],
)
def test_only_a_binary_for_numpy_1_without_a_cap_is_reported(offline, tmp_path, texts, requires, found):
    assert (
        offline(
            "check", write_demo_wheel(tmp_path, compile_extension(code=source_with(texts)), requires, tag=TAG)
        ).found
        == found
    )


@pytest.mark.parametrize(("python", "requirement"), [("cp311", "numpy<2,>=1.20"), ("cp313", "numpy>=1.20")])
def test_patch_caps_numpy_for_a_python_that_has_numpy_1(offline, tmp_path, python, requirement):
    built = write_demo_wheel(
        tmp_path, compile_extension(code=source_with(NUMPY_1)), ["numpy>=1.20"], tag=f"{python}-{python}-linux_x86_64"
    )

    assert read_requires_dist(offline("patch", built, "-o", "out").path) == [requirement]


def test_a_windows_module_is_judged_alike(offline, tmp_path):
    uses = {"python311.dll": ["PyImport_ImportModule"]}
    module = dlls.compile_dll("_core.pyd", module="_core", code=source_with(NUMPY_1), uses=uses, flags=("/opt:noref",))
    files = {"demo/__init__.py": "from . import _core", "demo/_core.pyd": module}

    ran = offline("check", write_wheel(tmp_path, "demo", files=files, requires=["numpy"], tag="cp311-cp311-win_amd64"))

    assert ran.found == ["error[numpy-abi]"]
