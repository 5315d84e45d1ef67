"""Test the rule `lost-support`: a wheel runs on fewer GPUs or drivers than the earlier wheel given by --against.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `compile_kernels` builds a library with `toolkit`, a real CUDA 13.0. Each string of targets gives one fatbin, a
  container of GPU code: `sm_80` is machine code, and `compute_80` is PTX, which the driver compiles at run time.
"""

from tests.support.kernels import compile_kernels
from tests.support.kit import write_wheel


def test_a_dropped_gpu_is_a_loss_and_an_added_gpu_is_not(offline, toolkit, tmp_path):
    old = write_wheel(tmp_path, "demo", "1.0", {"demo/liba.so": compile_kernels(toolkit, "sm_80 sm_90")})
    new = write_wheel(tmp_path, "demo", "2.0", {"demo/liba.so": compile_kernels(toolkit, "sm_80")})

    ran = offline("check", new, "--against", old)

    assert ran.found == ["warning[lost-support]"]
    # The report's `lost` lists what worked with the old wheel and does not with the new.
    assert ran.wheel["lost"] == ["GPUs sm_90 have no usable code any more"]
    assert offline("check", old, "--against", new).wheel["lost"] == []


def test_a_newer_cuda_major_is_a_loss(offline, toolkit, tmp_path):
    cuda_13_library = compile_kernels(toolkit, "sm_80")
    cuda_12_library = cuda_13_library.replace(b"release 13.0", b"release 12.8")  # cuwheel reads nvcc's version string
    old = write_wheel(tmp_path, "demo", "0.1", {"demo/liba.so": cuda_12_library})
    new = write_wheel(tmp_path, "demo", "2.0", {"demo/liba.so": cuda_13_library})

    ran = offline("check", new, "--against", old)

    assert ran.wheel["lost"] == ["the oldest driver rises from 525 to 580", "the oldest CUDA rises from 12.0 to 13.0"]
