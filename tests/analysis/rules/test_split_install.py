"""Test the rule `split-install`: the wheel loads only if its dependencies are in the same site-packages folder.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `findings(rule)` lists the faults that it reported under one rule.
- `python` runs code in a new process, with the given folders as its site-packages.
- `cublas_wheels` publishes a tiny cuBLAS, and returns its wheels by version. `uses_cublas` writes the wheel `demo`,
  which calls cuBLAS, and `TO_CUBLAS` is a relative search path to it.
"""

import pytest

from tests.support.kit import python, unpack
from tests.support.samples import TO_CUBLAS, cublas_wheels, uses_cublas

pytestmark = pytest.mark.quick


def test_a_relative_search_path_needs_one_site_packages(offline, links, tmp_path):
    provider = cublas_wheels(links)["12.6.0.22"]
    path = uses_cublas(tmp_path, rpath=TO_CUBLAS)

    (finding,) = offline("check", path).findings("split-install")
    real_import = python("import demo", unpack(tmp_path / "one", path), unpack(tmp_path / "two", provider))

    assert finding["severity"] == "note"
    assert real_import.returncode != 0
