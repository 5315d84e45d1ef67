"""Test the small computation that `cuwheel smoke` runs in each CUDA library that a wheel has loaded.

The driver is a fake, and cuBLAS is a stand-in that runs on the CPU.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `cublas_gemm_source` is the C code of a cuBLAS that multiplies two 2x2 matrices into `c`, and then runs a statement.
- `write_demo_using_cublas` writes a wheel that links and requires cuBLAS.
- `fake_driver()` puts the fake on LD_LIBRARY_PATH. `library_versioned_by_soname` builds a stand-in library with the
  given functions.
- Exit code 1 means that a fault was found or a step failed.
"""

import pytest

from tests.support import samples
from tests.support.kit import compile_extension, library_versioned_by_soname, write_demo_wheel, write_wheel
from tests.support.smoke_runs import cublas_gemm_source


@pytest.mark.parametrize(
    ("last_statement", "status", "reason"),
    [
        ("return 0;", "passed", ""),
        # Reports success, but spoils the last element of the product.
        ("return c[3] = 0;", "failed", "computed [19.0, 43.0, 22.0, 0.0] instead of [19, 43, 22, 50]"),
        ("return 13;", "failed", "cublasSgemm_v2 returned 13"),  # CUBLAS_STATUS_EXECUTION_FAILED
        ("__builtin_trap();", "failed", "signal 4"),  # crashes with SIGILL
    ],
)
def test_an_operation_goes_through_the_copy_that_the_wheel_loaded(
    offline, fake_driver, links, tmp_path, last_statement, status, reason
):
    fake_driver()
    cublas = library_versioned_by_soname("libcublas.so.12", "cublasOld", code=cublas_gemm_source(last_statement))
    write_wheel(links, "nvidia-cublas-cu12", "12.6.0.22", {"nvidia/cublas/lib/libcublas.so.12": cublas})

    ran = offline("smoke", samples.write_demo_using_cublas(tmp_path, rpath=samples.RPATH_TO_CUBLAS))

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


def test_the_step_says_how_many_operations_ran_if_some_did_not(offline, fake_driver, links, tmp_path):
    fake_driver()
    cublas = library_versioned_by_soname("libcublas.so.12", "cublasOld", code=cublas_gemm_source("return 0;"))
    cupti = library_versioned_by_soname("libcupti.so.12", "cuptiGetVersion")
    write_wheel(links, "nvidia-cublas-cu12", "12.6.0.22", {"nvidia/cublas/lib/libcublas.so.12": cublas})
    module = compile_extension(
        "cublasOld", "cuptiGetVersion", links=[cublas, cupti], rpath=f"{samples.RPATH_TO_CUBLAS}:$ORIGIN"
    )
    built = write_demo_wheel(tmp_path, module, files={"demo/libcupti.so.12": cupti}, requires=["nvidia-cublas-cu12"])

    ran = offline("smoke", built)

    (step,) = [step for step in ran.json["steps"] if step["name"] == "libraries"]
    assert step["reason"].startswith("only 1 of 2 ran; ")
