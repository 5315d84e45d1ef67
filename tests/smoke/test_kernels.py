"""Test the step of `cuwheel smoke` that loads a wheel's GPU code, with a real nvcc and a fake driver.

The report's `kernels` has an entry for each binary and GPU. JIT is the driver's compiling of PTX. An entry's `by_jit`
counts the fatbins that needed it, and `left_out` those that were not loaded, by reason. test_gpu.py runs this step on
a real GPU.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- Exit code 1 means that the wheel failed, 2 means bad input, and 3 means a fault of the machine or the network.
- `compile_kernels` builds a library with `toolkit`, a real CUDA 13.0. Each string of targets gives one fatbin, a
  container of GPU code: `sm_80` is machine code, and `compute_80` is PTX, which the driver compiles at run time.
- `fake_driver("90,80")` installs a fake driver with these GPUs. `cuda` is its CUDA version, as in 12080 for 12.8, and
  `jit` the milliseconds that compiling PTX takes. `load` and `context` are the errors that loading code and creating a
  context return, and `load=-1` crashes.
"""

import re

import pytest

from cuwheel.binary.fatbin import START
from cuwheel.host import gpu_health
from cuwheel.host.probes import driver
from cuwheel.smoke import fatbin_loading
from tests.support.kernels import CALL_ACROSS_FILES, compile_kernels
from tests.support.kit import write_wheel

# The mangled names of the kernels in a library's first and second fatbin.
FIRST_KERNEL = "_Z7kernel0Pi"
SECOND_KERNEL = "_Z7kernel1Pi"


@pytest.fixture
def smoke_libraries(offline, toolkit, tmp_path):
    """Return a function that smoke-tests a new wheel. Each keyword names a library, and lists its fatbins."""

    def run(*flags, **libraries):
        files = {f"demo/lib{name}.so": compile_kernels(toolkit, *fatbins) for name, fatbins in libraries.items()}
        return offline("smoke", write_wheel(tmp_path, "demo", files={"demo/__init__.py": "", **files}), *flags)

    return run


@pytest.mark.parametrize(
    ("fatbins", "compiled_by_jit", "for_other_gpus"),
    [
        (["sm_90"], 0, 0),
        (["sm_90a"], 0, 0),  # the suffix `a` means code for exactly this architecture
        (["compute_80"], 1, 0),
        (["sm_90", "sm_100a"], 0, 1),  # the second fatbin is a fast path for another GPU, which is no fault
    ],
    ids=str,
)
def test_code_that_suits_the_gpu_passes(smoke_libraries, fake_driver, fatbins, compiled_by_jit, for_other_gpus):
    fake_driver("90")

    ran = smoke_libraries(a=fatbins)

    (report,) = ran.wheel["kernels"]
    assert ran.code == 0
    assert ran.found == []
    assert report["by_jit"] == compiled_by_jit
    assert report["failed"] == []
    assert report["left_out"].get("meant for other GPUs", 0) == for_other_gpus


@pytest.mark.parametrize("target", ["sm_80", "sm_100a"])
def test_a_library_with_code_only_for_another_gpu_fails(smoke_libraries, fake_driver, target):
    fake_driver("90")

    ran = smoke_libraries(a=[target])

    (report,) = ran.wheel["kernels"]
    assert ran.code == 1
    assert ran.found == ["error[missing-arch]"]
    assert report["by_jit"] == 0
    assert report["failed"] == [FIRST_KERNEL]
    assert "meant for other GPUs" not in report["left_out"]


def test_one_bad_binary_and_its_bad_kernel_are_named_on_each_distinct_gpu(smoke_libraries, fake_driver):
    fake_driver("90,80,90")

    ran = smoke_libraries(good=["sm_80 compute_80"], bad=["sm_90", "sm_80"])

    reports = ran.wheel["kernels"]
    assert len(reports) == 4  # two libraries on two kinds of GPU
    assert {(report["binary"], report["gpu"]): report["failed"] for report in reports} == {
        ("demo/libgood.so", "Fake 80"): [],
        ("demo/libbad.so", "Fake 80"): [FIRST_KERNEL],
        ("demo/libgood.so", "Fake 90"): [],
        ("demo/libbad.so", "Fake 90"): [SECOND_KERNEL],
    }
    assert [(finding["binary"], finding["library"]) for finding in ran.wheel["findings"]] == [
        ("demo/libbad.so", "sm_80"),
        ("demo/libbad.so", "sm_90"),
    ]


def test_a_wheel_with_a_library_for_each_gpu_passes_if_one_library_loads(smoke_libraries, fake_driver):
    fake_driver("90")

    assert smoke_libraries(x_sm80=["sm_80"], x_sm90=["sm_90"]).found == []


def test_ptx_and_a_runtime_that_are_too_new_for_the_driver_are_errors(smoke_libraries, fake_driver):
    fake_driver("90", cuda=12080)

    ran = smoke_libraries(a=["compute_80"])

    assert ran.found == ["error[driver-floor]", "error[ptx-too-new]"]
    # CUDA 13.0 writes version 9.0 of PTX, which a driver for CUDA 12.8 cannot compile.
    assert f"the PTX of {FIRST_KERNEL}: ISA 9.0 is too new" in ran.findings("ptx-too-new")[0]["message"]


def test_jit_has_a_time_limit_and_the_skipped_fatbins_are_reported(smoke_libraries, fake_driver):
    fake_driver("90", jit=600_000)  # ten minutes

    ran = smoke_libraries("--jit-seconds", 1, a=["compute_80"], b=["sm_90"])

    with_ptx, with_machine_code = ran.wheel["kernels"]
    assert ran.code == 0
    assert [finding["rule"] for finding in ran.wheel["findings"]] == ["kernels-left-out"]
    assert with_ptx["fatbins"] == 0
    assert with_ptx["left_out"]["over the time for JIT"] == 1
    assert with_machine_code["fatbins"] > 0
    assert "over the time for JIT" not in with_machine_code["left_out"]


@pytest.mark.parametrize(
    ("driver_settings", "exit_code", "reason"),
    [
        ({"load": -1}, 1, f"the driver crashes or hangs when it loads {FIRST_KERNEL}"),
        ({"load": 218}, 1, "fails with error 218"),  # CUDA_ERROR_INVALID_PTX
        ({"load": 2}, 3, "is out of memory"),  # CUDA_ERROR_OUT_OF_MEMORY
        ({"context": 46}, 3, "cuDevicePrimaryCtxRetain returned 46"),  # CUDA_ERROR_DEVICE_UNAVAILABLE
    ],
)
def test_a_driver_failure_is_blamed_on_the_wheel_or_on_the_machine(
    smoke_libraries, fake_driver, driver_settings, exit_code, reason
):
    fake_driver("90", **driver_settings)

    ran = smoke_libraries(a=["sm_90"])

    assert ran.code == exit_code
    assert reason in ran.step("kernels")["reason"]


def test_unreadable_gpu_code_is_an_error_and_is_not_skipped(offline, fake_driver, toolkit, tmp_path):
    fake_driver("90")
    # Give every fatbin an impossible size. That field follows the bytes `START`.
    header_with_size = re.compile(re.escape(START) + b".{8}", re.DOTALL)
    damaged = header_with_size.sub(lambda _: START + b"\xff" * 8, compile_kernels(toolkit, "sm_90"))

    ran = offline("smoke", write_wheel(tmp_path, "demo", files={"demo/liba.so": damaged}))

    assert ran.code == 1
    assert ran.found == ["error[corrupt-binary]"]
    assert ran.step("kernels")["status"] == "failed"


@pytest.mark.parametrize(("module", "constant_count"), [(gpu_health, 7), (driver, 2), (fatbin_loading, 7)])
def test_the_driver_constants_in_cuwheel_match_cuda_h(toolkit, module, constant_count):
    enumerators = re.findall(r"(?m)^\s*(CU\w+)\s*=\s*(\d+)", (toolkit / "include/cuda.h").read_text())
    header = {name: int(value) for name, value in enumerators}

    constants = {name: value for name, value in vars(module).items() if name.startswith(("CU_", "CUDA_"))}

    assert len(constants) == constant_count  # shows that the search for constants still finds them
    assert constants == {name: header[name] for name in constants}


@pytest.mark.parametrize(
    ("targets", "found"),
    [
        ("sm_75 compute_75", []),
        ("compute_75", []),
        ("sm_75", ["error[missing-arch]"]),
        ("compute_90", ["error[missing-arch]"]),
    ],
)
def test_relocatable_code_is_judged_by_the_ptx_of_its_parts(offline, toolkit, fake_driver, tmp_path, targets, found):
    """With -rdc=true, the linked fatbin has no PTX. The driver must link that of the parts, one for each file."""
    fake_driver("80")
    library = compile_kernels(toolkit, targets, targets, flags=("-rdc=true", CALL_ACROSS_FILES))
    built = write_wheel(tmp_path, "demo", files={"demo/__init__.py": "", "demo/liba.so": library})

    checked = offline("check", built, "--arch", "80")
    smoked = offline("smoke", built)

    assert checked.found == found
    assert smoked.found == found
    if not found:
        assert smoked.wheel["kernels"][0]["by_jit"] == 1
