"""Test the rule `driver-link`: the wheel links the NVIDIA driver, so a machine without a driver cannot import it.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `driver` builds a stand-in for libcuda.so.1.
"""

import pytest

from tests.support.kit import compile_extension, compile_library, write_demo_wheel
from tests.support.samples import driver

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


def test_an_extension_module_that_links_the_driver_is_a_warning(offline, tmp_path):
    path = write_demo_wheel(tmp_path, compile_extension("cuInit", links=[driver()]))

    assert offline("check", path).found == ["warning[driver-link]"]


def test_a_library_that_is_opened_later_may_link_the_driver(offline, tmp_path):
    files = {"demo/libopened_later.so": compile_library(calls=("cuInit",), links=(driver(),))}
    path = write_demo_wheel(tmp_path, compile_extension(), files=files)

    assert offline("check", path).found == []
