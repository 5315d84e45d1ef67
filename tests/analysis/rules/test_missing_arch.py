"""The rule `missing-arch`, with device code from real nvcc. A library is a list of fatbins, each of some targets."""

ERROR = ["error[missing-arch]"]


def test_the_fatbin_that_nvcc_adds_has_no_kernel(check_kernels):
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


def test_a_fast_path_for_one_architecture_is_not_asked_to_serve_others(check_kernels):
    assert check_kernels(["sm_80 sm_90", "sm_90a"], flags=["--arch", "80,90"]).found == []
    assert check_kernels(["sm_75 sm_80 sm_90", "sm_75", "sm_80", "sm_90"], flags=["--arch", "75,80,90"]).found == []


def test_without_general_code_beside_it_no_fatbin_is_a_fast_path(check_kernels):
    assert check_kernels(["sm_80", "sm_90"], flags=["--arch", "80"]).found == ERROR
    assert check_kernels(["sm_90a"], flags=["--arch", "80"]).found == ERROR
