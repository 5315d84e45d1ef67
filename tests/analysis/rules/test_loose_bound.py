"""Test the rule `loose-bound`: the requirements allow an old version of a dependency with which the wheel fails.

The wheels are for Linux. A bound is a version limit in a requirement.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `write_cublas_wheels` publishes a tiny cuBLAS as 12.0.1.189, 12.2.1.16, 12.4.2.65 and 12.6.0.22. All have the function
  `cublasOld`, and `cublasNew` appears in 12.4.
- `write_demo_using_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `RPATH_TO_CUBLAS` is its search
  path to cuBLAS.
- `cusparse_wheels` publishes a tiny cuSPARSE that needs nvJitLink 12.4, and nvJitLink 12.0.76 to 12.6.85.
  `uses_cusparse` writes a wheel that calls that cuSPARSE.
"""

import pytest

from tests.support.kit import EXTENSION_FILE, install_and_get_error
from tests.support.samples import (
    RPATH_TO_CUBLAS,
    cusparse_wheels,
    uses_cusparse,
    write_cublas_wheels,
    write_demo_using_cublas,
)

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


def test_the_fix_names_the_first_version_that_works(offline, links, tmp_path):
    providers = write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, "cublasNew", rpath=RPATH_TO_CUBLAS)

    ran = offline("check", path)

    assert ran.found == ["error[loose-bound]"]
    assert "nvidia-cublas-cu12>=12.4.2.65" in ran.findings("loose-bound")[0]["fix"]
    # The report's `requires` has the oldest CUDA that the binaries really work with.
    assert ran.wheel["requires"]["cuda"] == "12.4"
    assert "undefined symbol: cublasNew" in install_and_get_error(tmp_path, path, providers["12.2.1.16"])
    assert install_and_get_error(tmp_path, path, providers["12.4.2.65"]) == ""


def test_a_high_enough_lower_bound_is_not_reported(offline, links, tmp_path):
    write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, "cublasNew", ["nvidia-cublas-cu12>=12.4"], rpath=RPATH_TO_CUBLAS)

    assert offline("check", path).found == []


def test_a_dependency_that_needs_a_newer_version_of_another_is_reported(offline, links, tmp_path):
    cusparse_wheels(links)
    unbounded = uses_cusparse(tmp_path / "unbounded", ["nvidia-cusparse-cu12"])
    bounded = uses_cusparse(tmp_path / "bounded")

    (finding,) = offline("check", unbounded).findings("loose-bound")

    assert finding["binary"] == f"demo/{EXTENSION_FILE}"
    assert finding["library"] == "libnvJitLink.so.12"
    assert "nvidia-nvjitlink-cu12>=12.4.99" in finding["fix"]
    assert offline("check", bounded).findings("loose-bound") == []


def test_a_constraints_file_narrows_the_versions_that_are_tried(offline, links, tmp_path):
    write_cublas_wheels(links)
    # The file is saved as PowerShell saves it, and the package's name is not normalised.
    (tmp_path / "constraints.txt").write_text("# pinned\r\nNVIDIA_cublas-cu12==12.4.2.65\r\n", "utf-16")
    path = write_demo_using_cublas(tmp_path, "cublasNew", rpath=RPATH_TO_CUBLAS)

    ran = offline("check", path, "--constraint", "constraints.txt")

    assert ran.found == []
    assert ran.wheel["dependencies"] == {"nvidia-cublas-cu12": "12.4.2.65"}
