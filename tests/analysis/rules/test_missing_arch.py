"""Test the rule `missing-arch`: the wheel has no code that runs on a GPU which --arch requests.

A target such as `sm_80` is machine code (SASS). `compute_80` is PTX, which the driver compiles for that GPU or a later
one. A fast path is a fatbin for one architecture that the library uses only on that GPU, beside general code.

From the shared fixtures and helpers:
- `check_kernels` compiles a wheel with CUDA 13.0, and runs `cuwheel check` on it. Each argument is a library, as a list
  with one string of targets for each of its fatbins (containers of GPU code).
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `offline` runs a command line with an empty cache and no package index. `toolkit` installs CUDA 13.0 from PyPI, and is
  its folder.
"""

import pytest

from tests.support.kit import run_checked, write_wheel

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


@pytest.fixture(scope="module")
def kernel_files(toolkit, tmp_path_factory):
    """Return real files of device code for one kernel, by their targets and suffixes."""
    folder = tmp_path_factory.mktemp("kernel files")
    (folder / "k.cu").write_text("__global__ void kernel(int *x) { *x = 1; }")
    run_checked(toolkit / "bin/nvcc", "-ptx", "-arch=sm_80", "k.cu", "-o", "80.ptx", cwd=folder)
    run_checked(
        toolkit / "bin/nvcc",
        "-fatbin",
        "-gencode=arch=compute_80,code=[sm_80,sm_86]",
        "80.ptx",
        "-o",
        "80.fatbin",
        cwd=folder,
    )
    for sm in ("80", "90"):
        run_checked(toolkit / "bin/ptxas", f"-arch=sm_{sm}", "80.ptx", "-o", f"{sm}.cubin", cwd=folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"add.fatbin": "80.fatbin"}, ["error[missing-arch]"]),
        ({"add.bin": "80.cubin"}, ["error[missing-arch]"]),
        ({"add.fatbin": "80.fatbin", "mul.ptx": "80.ptx"}, ["error[missing-arch]"]),
        ({"add.fatbin": "80.fatbin", "add.cu": "k.cu"}, ["warning[missing-arch]"]),
        ({"add.cubin": "80.cubin", "add.ptx": "80.ptx"}, []),
        ({"add_sm80.cubin": "80.cubin", "add_sm90.cubin": "90.cubin"}, []),
        ({"1f3a.cubin": "80.cubin", "9c2e.cubin": "90.cubin"}, []),
        ({"tests/add.fatbin": "80.fatbin"}, []),
    ],
    ids=" ".join,
)
def test_device_code_in_files_of_its_own_counts(offline, kernel_files, tmp_path, files, found):
    """`files` maps a name in the wheel to one of `kernel_files`. Only `90.cubin` and the PTX can serve sm_90.

    Files that may be alternatives count together. With a `.cu` source, they may be only a cache.
    """
    built = write_wheel(tmp_path, "demo", files={f"demo/{name}": kernel_files[kind] for name, kind in files.items()})

    assert offline("check", built, "--arch", "90").found == found
    assert offline("check", built, "--arch", "80").found == []
