"""Test the rule `bundled-driver`: the wheel holds a copy of the NVIDIA driver's library.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
"""

import pytest

from tests.support.kit import compile_extension, compile_library, write_demo_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize("name", ["libcuda.so.1", "libcuda-0123abcd.so.1", "libinnocent.so"])
def test_a_copy_of_the_driver_is_found_under_any_name(offline, tmp_path, name):
    member = f"demo.libs/{name}"
    copy = compile_library(name, defines=("cuInit", "cuDriverGetVersion"))
    path = write_demo_wheel(tmp_path, compile_extension(), files={member: copy})

    (finding,) = offline("check", path).findings("bundled-driver")

    assert finding["severity"] == "error"
    assert finding["binary"] == member


def test_a_library_that_only_opens_the_driver_is_not_a_copy_of_it(offline, tmp_path):
    code_that_opens_driver = (
        "void *dlopen(const char *, int); char name[99]; int cuInit(void) { return !dlopen(name, 2); }"
    )
    path = write_demo_wheel(tmp_path, compile_extension(code=code_that_opens_driver))

    assert offline("check", path).found == []
