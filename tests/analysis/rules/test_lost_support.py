"""The rule `lost-support`, with device code from the nvcc of CUDA 13.0."""

from tests.support.kernels import compiled
from tests.support.kit import wheel


def test_a_dropped_gpu_is_a_loss_and_an_added_one_is_none(offline, toolkit, tmp_path):
    old = wheel(tmp_path, "demo", "1.0", {"demo/liba.so": compiled(toolkit, "sm_80 sm_90")})
    new = wheel(tmp_path, "demo", "2.0", {"demo/liba.so": compiled(toolkit, "sm_80")})

    ran = offline("check", new, "--against", old)

    assert ran.found == ["warning[lost-support]"]
    assert ran.wheel["lost"] == ["GPUs sm_90 have no usable code any more"]
    assert offline("check", old, "--against", new).wheel["lost"] == []


def test_a_newer_cuda_major_is_a_loss(offline, toolkit, tmp_path):
    of_cuda_13 = compiled(toolkit, "sm_80")
    of_cuda_12 = of_cuda_13.replace(b"release 13.0", b"release 12.8")
    old = wheel(tmp_path, "demo", "0.1", {"demo/liba.so": of_cuda_12})
    new = wheel(tmp_path, "demo", "2.0", {"demo/liba.so": of_cuda_13})

    ran = offline("check", new, "--against", old)

    assert ran.wheel["lost"] == ["the oldest driver rises from 525 to 580", "the oldest CUDA rises from 12.0 to 13.0"]
