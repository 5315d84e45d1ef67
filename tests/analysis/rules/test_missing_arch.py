"""Test the rule `missing-arch`: the wheel has no code that runs on a GPU which --arch requests.

A target such as `sm_80` is machine code (SASS). `compute_80` is PTX, which the driver compiles for that GPU or a later
one. A fast path is a fatbin for one architecture that the library uses only on that GPU, beside general code.

From the shared fixtures and helpers:
- `check_kernels` compiles a wheel with CUDA 13.0, and runs `cuwheel check` on it. Each argument is a library, as a list
  with one string of targets for each of its fatbins (containers of GPU code).
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
"""

ERROR = ["error[missing-arch]"]


def test_the_fatbin_without_kernels_that_nvcc_adds_is_not_counted(check_kernels):
    ran = check_kernels(["compute_80"], flags=["--arch", "sm_90"])

    assert ran.found == []
    assert ran.wheel["binaries"][0]["sass"] == []
    assert ran.wheel["binaries"][0]["ptx"] == ["compute_80"]
    assert ran.wheel["requires"]["built_with"] == "13.0"


def test_each_binary_and_each_fatbin_is_judged_alone(check_kernels):
    flags = ["--arch", "8.0,9.0"]

    complete = check_kernels(["sm_80 sm_90"], flags=flags)
    second_library_lacks_one = check_kernels(["sm_80 sm_90"], ["sm_80"], flags=flags)
    second_fatbin_lacks_one = check_kernels(["sm_80 sm_90", "sm_80"], flags=flags)

    assert complete.found == []
    assert [finding["binary"] for finding in second_library_lacks_one.findings("missing-arch")] == ["demo/libb.so"]
    assert second_fatbin_lacks_one.found == ERROR


def test_a_fast_path_need_not_run_on_other_architectures(check_kernels):
    assert check_kernels(["sm_80 sm_90", "sm_90a"], flags=["--arch", "80,90"]).found == []
    assert check_kernels(["sm_75 sm_80 sm_90", "sm_75", "sm_80", "sm_90"], flags=["--arch", "75,80,90"]).found == []


def test_without_general_code_beside_it_no_fatbin_is_a_fast_path(check_kernels):
    assert check_kernels(["sm_80", "sm_90"], flags=["--arch", "80"]).found == ERROR
    assert check_kernels(["sm_90a"], flags=["--arch", "80"]).found == ERROR
