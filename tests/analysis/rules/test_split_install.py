"""Test the rule `split-install`: the wheel loads only if its dependencies are in the same site-packages folder.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `findings(rule)` lists the faults that it reported under one rule.
- `run_python` runs code in a new process, with the given folders as its site-packages.
- `write_cublas_wheels` publishes a tiny cuBLAS, and returns its wheels by version. `write_demo_using_cublas` writes the
  wheel `demo`, which calls cuBLAS, and `RPATH_TO_CUBLAS` is a relative search path to it.
"""

import pytest

from tests.support.kit import run_python, unzip_wheels
from tests.support.samples import RPATH_TO_CUBLAS, write_cublas_wheels, write_demo_using_cublas

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


def test_a_relative_search_path_needs_one_site_packages(offline, links, tmp_path):
    provider = write_cublas_wheels(links)["12.6.0.22"]
    path = write_demo_using_cublas(tmp_path, rpath=RPATH_TO_CUBLAS)

    (finding,) = offline("check", path).findings("split-install")
    real_import = run_python(
        "import demo", unzip_wheels(tmp_path / "one", path), unzip_wheels(tmp_path / "two", provider)
    )

    assert finding["severity"] == "note"
    assert real_import.returncode != 0
