"""Loading real nvcc's fatbins through a fake driver. test_gpu_smoke.py does the same on a GPU."""

import re

import pytest

from cuwheel.binary.fatbin import START
from cuwheel.host import gpu_health
from cuwheel.host.probes import driver
from tests.support.kernels import compiled
from tests.support.kit import wheel


@pytest.fixture
def smoke(offline, toolkit, tmp_path):
    """Each keyword is a library, and its value the targets of each of its fatbins."""

    def run(*flags, **libraries):
        files = {f"demo/lib{name}.so": compiled(toolkit, *units) for name, units in libraries.items()}
        return offline("smoke", wheel(tmp_path, "demo", files={"demo/__init__.py": "", **files}), *flags)

    return run


@pytest.mark.parametrize(
    ("units", "found", "by_jit"),
    [
        (["sm_90"], [], 0),
        (["sm_90a"], [], 0),
        (["compute_80"], [], 1),
        (["sm_90", "sm_100a"], [], 0),
        (["sm_80"], ["error[missing-arch]"], 0),
        (["sm_100a"], ["error[missing-arch]"], 0),
    ],
    ids=str,
)
def test_the_verdict_for_each_kind_of_code(smoke, fake_driver, units, found, by_jit):
    fake_driver("90")
    ran = smoke(a=units)
    (report,) = ran.wheel["kernels"]
    assert (ran.code, ran.found, report["by_jit"], report["failed"]) == (
        len(found),
        found,
        by_jit,
        ["_Z7kernel0Pi"] * len(found),
    )
    assert report["left_out"].get("meant for other GPUs", 0) == len(units) - 1


def test_one_bad_binary_and_its_bad_kernel_are_named_on_each_distinct_gpu(smoke, fake_driver):
    fake_driver("90,80,90")
    ran = smoke(good=["sm_80 compute_80"], bad=["sm_90", "sm_80"])
    assert {(one["binary"], one["gpu"]): one["failed"] for one in ran.wheel["kernels"]} == {
        ("demo/libgood.so", "Fake 80"): [],
        ("demo/libbad.so", "Fake 80"): ["_Z7kernel0Pi"],
        ("demo/libgood.so", "Fake 90"): [],
        ("demo/libbad.so", "Fake 90"): ["_Z7kernel1Pi"],
    }
    assert len(ran.wheel["kernels"]) == 4
    assert [(one["binary"], one["library"]) for one in ran.wheel["findings"]] == [
        ("demo/libbad.so", f"sm_{n}") for n in (80, 90)
    ]


def test_of_builds_for_each_gpu_one_is_enough(smoke, fake_driver):
    fake_driver("90")
    assert smoke(x_sm80=["sm_80"], x_sm90=["sm_90"]).found == []


def test_ptx_and_a_runtime_that_are_too_new_for_the_driver(smoke, fake_driver):
    fake_driver("90", cuda=12080)
    ran = smoke(a=["compute_80"])
    assert ran.found == ["error[driver-floor]", "error[ptx-too-new]"]
    assert "the PTX of _Z7kernel0Pi: ISA 9.0 is too new" in ran.findings("ptx-too-new")[0]["message"]


def test_the_time_for_jit_is_bounded_and_what_was_left_out_is_said(smoke, fake_driver):
    fake_driver("90", jit=600_000)
    ran = smoke("--jit-seconds", 1, a=["compute_80"], b=["sm_90"])
    assert (ran.code, [one["rule"] for one in ran.wheel["findings"]]) == (0, ["kernels-left-out"])
    assert [(one["fatbins"] > 0, one["left_out"].get("over the time for JIT")) for one in ran.wheel["kernels"]] == [
        (False, 1),
        (True, None),
    ]


@pytest.mark.parametrize(
    ("trouble", "code", "said"),
    [
        ({"load": -1}, 1, "the driver crashes or hangs when it loads _Z7kernel0Pi"),
        ({"load": 218}, 1, "fails with error 218"),
        ({"load": 2}, 3, "is out of memory"),
        ({"context": 46}, 3, "cuDevicePrimaryCtxRetain returned 46"),
    ],
)
def test_trouble_is_laid_on_the_wheel_or_on_the_runner(smoke, fake_driver, trouble, code, said):
    fake_driver("90", **trouble)
    ran = smoke(a=["sm_90"])
    assert (ran.code, said in ran.step("kernels")["reason"]) == (code, True)


def test_device_code_that_cannot_be_read_is_not_taken_for_none(offline, fake_driver, toolkit, tmp_path):
    fake_driver("90")
    damaged = re.sub(
        re.escape(START) + b".{8}", lambda _: START + b"\xff" * 8, compiled(toolkit, "sm_90"), flags=re.DOTALL
    )
    ran = offline("smoke", wheel(tmp_path, "demo", files={"demo/liba.so": damaged}))
    assert (ran.code, ran.found, ran.step("kernels")["status"]) == (1, ["error[corrupt-binary]"], "failed")


def test_the_drivers_numbers_are_those_of_its_header(toolkit):
    header = dict(re.findall(r"(?m)^\s*(CU\w+)\s*=\s*(\d+)", (toolkit / "include/cuda.h").read_text()))
    errors = "STUB_LIBRARY DEVICE_UNAVAILABLE INVALID_DEVICE SYSTEM_NOT_READY SYSTEM_DRIVER_MISMATCH"
    errors += " COMPAT_NOT_SUPPORTED_ON_DEVICE NO_DEVICE"
    numbers = [*gpu_health._DRIVER_PROBLEMS, gpu_health.CUDA_ERROR_NO_DEVICE]
    assert numbers == [int(header[f"CUDA_ERROR_{name}"]) for name in errors.split()]
    capability = [int(header[f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"]) for part in ("MAJOR", "MINOR")]
    assert capability == [
        driver.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
        driver.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    ]
