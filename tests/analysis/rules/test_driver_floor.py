"""Test the rule `driver-floor`: a binary needs a newer NVIDIA driver than the wheel promises to work with.

A binary's floor is the oldest driver that runs it. `--driver` names the oldest driver that the wheel promises.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_kernels` builds a library with `toolkit`, a real CUDA 13.0. Each string of targets gives one fatbin, a
  container of GPU code: `sm_80` is machine code, and `compute_80` is PTX, which the driver compiles at run time.
- `check_kernels` builds a wheel with such a library, and runs `cuwheel check` on it.
"""

import pytest

from tests.support.kernels import compile_kernels
from tests.support.kit import compile_extension, compile_library, write_demo_wheel, write_wheel


def test_cuda_13_needs_driver_580(check_kernels):
    assert check_kernels(["sm_80"], flags=["--driver", "575.51.03"]).found == ["error[driver-floor]"]
    assert check_kernels(["sm_80"], flags=["--driver", "580"]).found == []


def test_zstandard_compression_makes_a_cuda_12_binary_need_driver_550(offline, toolkit, tmp_path):
    """CUDA 12 runs on driver 525, but only driver 550 can read GPU code that is compressed with Zstandard."""
    # nvcc 13.0 compresses with Zstandard. Replacing its version string makes the library look built by CUDA 12.8.
    binary = compile_kernels(toolkit, "sm_80 compute_80").replace(b"release 13.0", b"release 12.8")
    path = write_wheel(tmp_path, "demo", files={"demo/liba.so": binary})

    (finding,) = offline("check", path).findings("driver-floor")

    assert finding["severity"] == "note"
    assert "driver 550" in finding["message"]
    assert offline("check", path, "--driver", "535", "--arch", "80").found == ["error[driver-floor]"]


@pytest.mark.parametrize(
    ("function", "errors"), [("cuEventElapsedTime_v2", 1), ("cuMemcpyBatchAsync_ptsz", 1), ("cuEventElapsedTime", 0)]
)
def test_a_function_of_a_later_driver_is_an_error(offline, tmp_path, function, errors):
    """The first two functions came with driver 570. Every driver has the third."""
    built = write_demo_wheel(
        tmp_path, compile_extension(function, links=[compile_library("libcuda.so.1", defines=(function,))])
    )

    for_driver_535 = offline("check", built, "--driver", "535")

    assert [finding["severity"] for finding in for_driver_535.findings("driver-floor")] == ["error"] * errors
    # The report's `requires` says what the binaries really need.
    assert for_driver_535.wheel["requires"].get("driver") == (570 if errors else None)
    assert offline("check", built, "--driver", "570").findings("driver-floor") == []
