"""The small computation that smoke gives each CUDA library, with a fake driver and a cuBLAS that runs on the host."""

import pytest

from tests.support import samples
from tests.support.kit import nvidia, wheel
from tests.support.smoke_runs import cublas_gemm_source


@pytest.mark.parametrize(
    ("last_statement", "status", "reason"),
    [
        ("return 0;", "passed", ""),
        ("return c[3] = 0;", "failed", "computed [19.0, 43.0, 22.0, 0.0] instead of [19, 43, 22, 50]"),
        ("return 13;", "failed", "cublasSgemm_v2 returned 13"),
        ("__builtin_trap();", "failed", "signal 4"),
    ],
)
def test_an_operation_goes_through_the_copy_that_the_wheel_loaded(
    offline, fake_driver, links, tmp_path, last_statement, status, reason
):
    fake_driver()
    cublas = nvidia("libcublas.so.12", "cublasOld", code=cublas_gemm_source(last_statement))
    wheel(links, "nvidia-cublas-cu12", "12.6.0.22", {"nvidia/cublas/lib/libcublas.so.12": cublas})

    ran = offline("smoke", samples.uses_cublas(tmp_path, rpath=samples.TO_CUBLAS))

    (operation,) = ran.wheel["operations"]
    assert operation["name"] == "libcublas.so.12"
    assert operation["status"] == status
    assert reason in operation["reason"]
    if status == "passed":
        assert ran.code == 0
        assert ran.found == []
    else:
        assert ran.code == 1
        assert ran.found == ["error[library-failed]"]
