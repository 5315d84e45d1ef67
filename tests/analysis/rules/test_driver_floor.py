"""The rule `driver-floor`, with device code from the nvcc of CUDA 13.0."""

from tests.support.kernels import compiled
from tests.support.kit import wheel


def test_cuda_13_needs_driver_580(check_kernels):
    assert check_kernels(["sm_80"], flags=["--driver", "575.51.03"]).found == ["error[driver-floor]"]
    assert check_kernels(["sm_80"], flags=["--driver", "580"]).found == []


def test_zstandard_raises_the_floor_of_cuda_12(offline, toolkit, tmp_path):
    binary = compiled(toolkit, "sm_80 compute_80").replace(b"release 13.0", b"release 12.8")
    path = wheel(tmp_path, "demo", files={"demo/liba.so": binary})

    (finding,) = offline("check", path).findings("driver-floor")

    assert finding["severity"] == "note"
    assert "driver 550" in finding["message"]
    assert offline("check", path, "--driver", "535", "--arch", "80").found == ["error[driver-floor]"]
