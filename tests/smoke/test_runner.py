"""Test how `cuwheel smoke` judges the runner, the machine that it runs on.

`cuwheel smoke` installs a wheel, imports it and, with a GPU, runs it. It reports in named steps. A runner is sick if
its driver or its GPU does not work, which must not count against the wheel.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- `plain_wheel` is the wheel `demo`, whose extension module uses no CUDA.
- `fake_driver` installs a fake NVIDIA driver with the given GPUs. `init` and `nvml` are the errors that starting CUDA
  and NVML return. `free` is the first GPU's free MiB, by default 1024, and the second GPU has twice as much.
- `toolkit` is the root of a real CUDA 13.0.
- `step_statuses` gives each step's status by name. The step `smoke` imports the wheel, and `prediction` compares that
  with cuwheel's model of the loader.
"""

from pathlib import Path

import pytest

from tests.support import samples
from tests.support.kit import compile_extension, write_demo_wheel
from tests.support.smoke_runs import step_statuses

HAS_REAL_DRIVER = Path("/dev/nvidiactl").exists()
MACHINE_ERROR = 3  # the exit code


def test_the_runner_is_described(offline, fake_driver, plain_wheel, monkeypatch):
    fake_driver("80,90,90")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")  # selects the third GPU, and then the first

    runner = offline("smoke", plain_wheel, "--require-gpu").json["runner"]

    assert runner["driver"] == "580.95.05"
    assert runner["cuda"] == "13.0"
    assert runner["visible_devices"] == "2,0"
    assert [(gpu["arch"], gpu["free_mib"], gpu["total_mib"]) for gpu in runner["gpus"]] == [
        ("sm_90", 1024, 81920),
        ("sm_80", 2048, 81920),
    ]


@pytest.mark.parametrize(
    ("fake_gpus", "visible_devices", "reason"),
    [
        (None, None, "no NVIDIA driver"),
        ("", None, "offers no GPU (error 100)"),  # a driver with no GPU gives CUDA_ERROR_NO_DEVICE
        ("90", "", "CUDA_VISIBLE_DEVICES=''"),  # the empty variable hides the GPU
    ],
)
def test_without_a_gpu_the_gpu_steps_are_skipped_and_not_passed(
    offline, fake_driver, plain_wheel, monkeypatch, fake_gpus, visible_devices, reason
):
    if fake_gpus is not None:
        fake_driver(fake_gpus)
    elif HAS_REAL_DRIVER:
        pytest.skip("this machine has a driver")
    if visible_devices is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)

    ran = offline("smoke", plain_wheel, "--test-command", "exit 1")  # the command would fail if it ran
    requiring_gpu = offline("smoke", plain_wheel, "--require-gpu")

    assert ran.code == 0
    assert [name for name, status in step_statuses(ran).items() if status == "passed"] == ["smoke", "prediction"]
    assert reason in ran.step("gpu-test")["reason"]
    assert requiring_gpu.code == MACHINE_ERROR


def assert_runner_is_sick(ran, message):
    """Assert that a run ended at its first step with this message, and found nothing against the wheel."""
    assert ran.code == MACHINE_ERROR
    assert message in ran.err
    assert ran.wheel["findings"] == []
    assert list(step_statuses(ran).values()) == ["failed"] + ["skipped"] * 7  # smoke reports eight steps


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("driver_settings", "message"),
    [
        ({"init": 34}, "libcuda.so.1 is a stub"),  # CUDA_ERROR_STUB_LIBRARY
        ({"init": 803}, "of different versions"),  # CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
        ({"init": 100, "nvml": 18}, "of different versions"),  # NVML_ERROR_LIB_RM_VERSION_MISMATCH
        ({"init": 100}, "NVML sees a GPU"),  # CUDA_ERROR_NO_DEVICE
        ({"init": 999}, "does not start (error 999)"),  # CUDA_ERROR_UNKNOWN
        ({"free": 100}, "too little memory on the Fake 90 (sm_90, 100 of 81920 MiB free)"),
    ],
)
def test_a_sick_runner_is_not_blamed_on_the_wheel(offline, fake_driver, plain_wheel, driver_settings, message):
    fake_driver(**driver_settings)

    assert_runner_is_sick(offline("smoke", plain_wheel), message)


@pytest.mark.quick
def test_a_damaged_driver_library_is_not_blamed_on_the_wheel(offline, fake_driver, plain_wheel):
    driver_folder = fake_driver()
    (driver_folder / "libcuda.so.1").write_bytes(b"\x7fELF, and no more")

    assert_runner_is_sick(offline("smoke", plain_wheel), "it has a GPU, and the driver's library cannot be loaded")


def test_the_toolkits_own_stub_is_recognised(offline, toolkit, plain_wheel, tmp_path, monkeypatch):
    (tmp_path / "libcuda.so.1").symlink_to(toolkit / "lib/stubs/libcuda.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))

    ran = offline("smoke", plain_wheel)

    assert "is a stub" in ran.json["error"]


def test_a_wheel_that_links_the_driver_does_not_fail_on_a_machine_without_a_driver(offline, fake_driver, tmp_path):
    built = write_demo_wheel(tmp_path, compile_extension("cuInit", links=[samples.driver()]))

    if not HAS_REAL_DRIVER:
        without_driver = offline("smoke", built)
        assert without_driver.code == 0
        assert without_driver.found == ["warning[driver-link]"]
        assert step_statuses(without_driver)["smoke"] == "skipped"

    fake_driver()
    assert step_statuses(offline("smoke", built))["smoke"] == "passed"
