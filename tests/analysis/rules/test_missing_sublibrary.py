"""Test the rule `missing-sublibrary`: one of NVIDIA's libraries cannot find another that it opens at run time.

Here NVRTC opens its builtins library on Linux. A real call confirms each verdict.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `fake_nvrtc` builds a stand-in for NVRTC, whose function `compile` returns 1 if it can open the builtins.
"""

import pytest

from tests.support.kit import compile_library, run_python, unzip_wheels, write_wheel
from tests.support.samples import fake_nvrtc

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
ERROR = ["error[missing-sublibrary]"]


@pytest.mark.parametrize(
    ("name", "rpath", "expected", "compile_returns"),
    [
        ("libnvrtc.so.12", None, ERROR, 0),
        ("libnvrtc-0123abcd.so.12", None, ERROR, 0),  # renamed by auditwheel, and still recognised
        ("libnvrtc.so.12", "$ORIGIN", [], 1),
    ],
)
def test_nvrtc_needs_a_path_to_its_builtins(offline, tmp_path, name, rpath, expected, compile_returns):
    files = {
        f"rtc/{name}": fake_nvrtc(name, rpath=rpath),
        "rtc/libnvrtc-builtins.so.12.4": compile_library("libnvrtc-builtins.so.12.4"),
    }
    path = write_wheel(tmp_path, "rtc", files=files)
    site = unzip_wheels(tmp_path / "site", path)

    real_call = run_python(f"import ctypes; print(ctypes.CDLL('{site}/rtc/{name}').compile())")

    assert offline("check", path).found == expected
    assert real_call.stdout == f"{compile_returns}\n"
