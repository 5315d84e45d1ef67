"""Test the rule `over-pinned`: the requirement on an NVIDIA package excludes versions that would work.

A bound is the requirement's version specifier.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `findings(rule)` lists the faults that it reported under one rule.
- `write_cublas_wheels` publishes a tiny cuBLAS as 12.0.1.189, 12.2.1.16, 12.4.2.65 and 12.6.0.22. All have the function
  `cublasOld`, and `cublasNew` appears in 12.4.
- `write_demo_using_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `RPATH_TO_CUBLAS` is its search
  path to cuBLAS.
"""

import pytest

from tests.support.samples import RPATH_TO_CUBLAS, write_cublas_wheels, write_demo_using_cublas

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize(("bound", "shut_out"), [("==12.4.2.65", "12.0.1.189"), ("<12.5", "12.6.0.22")])
def test_a_bound_that_shuts_out_a_working_version_is_a_note(offline, links, tmp_path, bound, shut_out):
    write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, requires=[f"nvidia-cublas-cu12{bound}"], rpath=RPATH_TO_CUBLAS)

    (finding,) = offline("check", path).findings("over-pinned")

    assert finding["severity"] == "note"
    assert f"excludes {shut_out}" in finding["message"]


def test_a_bound_that_allows_every_working_version_is_not_reported(offline, links, tmp_path):
    write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, requires=["nvidia-cublas-cu12>=12"], rpath=RPATH_TO_CUBLAS)

    assert offline("check", path).findings("over-pinned") == []


@pytest.mark.parametrize(
    ("bound", "names_the_setting"), [(">=12.4", True), ("==12.4.2.65", False), (">=12,<12.5", False)]
)
def test_a_lower_bound_names_the_setting_that_lowers_it(offline, links, tmp_path, bound, names_the_setting):
    """cuwheel itself may have added a `>=` bound. With `bounds = "symbols"`, it adds the lowest that works."""
    write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, requires=[f"nvidia-cublas-cu12{bound}"], rpath=RPATH_TO_CUBLAS)

    (finding,) = offline("check", path).findings("over-pinned")

    assert ('bounds = "symbols"' in finding["fix"]) == names_the_setting
