"""The rule `loose-bound`, on Linux. In the stand-in for cuBLAS, `cublasNew` appears in 12.4."""

import pytest

from tests.support.kit import EXTENSION, import_error
from tests.support.samples import TO_CUBLAS, cublas_wheels, cusparse_wheels, uses_cublas, uses_cusparse

pytestmark = pytest.mark.quick


def test_the_fix_names_the_first_version_that_works(offline, links, tmp_path):
    providers = cublas_wheels(links)
    path = uses_cublas(tmp_path, "cublasNew", rpath=TO_CUBLAS)

    ran = offline("check", path)

    assert ran.found == ["error[loose-bound]"]
    assert "nvidia-cublas-cu12>=12.4.2.65" in ran.findings("loose-bound")[0]["fix"]
    assert ran.wheel["requires"]["cuda"] == "12.4"
    assert "undefined symbol: cublasNew" in import_error(tmp_path, path, providers["12.2.1.16"])
    assert import_error(tmp_path, path, providers["12.4.2.65"]) == ""


def test_a_true_bound_is_quiet(offline, links, tmp_path):
    cublas_wheels(links)
    path = uses_cublas(tmp_path, "cublasNew", ["nvidia-cublas-cu12>=12.4"], rpath=TO_CUBLAS)

    assert offline("check", path).found == []


def test_the_gap_may_lie_between_two_dependencies(offline, links, tmp_path):
    cusparse_wheels(links)
    unbounded = uses_cusparse(tmp_path / "unbounded", ["nvidia-cusparse-cu12"])
    bounded = uses_cusparse(tmp_path / "bounded")

    (finding,) = offline("check", unbounded).findings("loose-bound")

    assert finding["binary"] == f"demo/{EXTENSION}"
    assert finding["library"] == "libnvJitLink.so.12"
    assert "nvidia-nvjitlink-cu12>=12.4.99" in finding["fix"]
    assert offline("check", bounded).findings("loose-bound") == []


def test_constraints_narrow_what_is_allowed(offline, links, tmp_path):
    cublas_wheels(links)
    (tmp_path / "constraints.txt").write_text("# pinned\r\nNVIDIA_cublas-cu12==12.4.2.65\r\n", "utf-16")
    path = uses_cublas(tmp_path, "cublasNew", rpath=TO_CUBLAS)

    ran = offline("check", path, "--constraint", "constraints.txt")

    assert ran.found == []
    assert ran.wheel["dependencies"] == {"nvidia-cublas-cu12": "12.4.2.65"}
