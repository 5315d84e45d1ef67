"""Test how `cuwheel smoke` runs the user's --test-command, and how it writes a JUnit report.

`cuwheel smoke` installs a wheel, imports it and, with a GPU, runs it. It reports in named steps. The step `gpu-test`
runs the command, if the machine has a GPU.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- `plain_wheel` is the wheel `demo`, whose extension module uses no CUDA.
- `fake_driver` installs a fake NVIDIA driver, by default for CUDA 13.0 with one sm_90 GPU.
- Exit code 1 means that a fault was found or a step failed.
"""

from pathlib import Path
from xml.etree import ElementTree

import pytest


def is_running(pid_file):
    """Return whether the process whose id is in a file is alive. A zombie is not."""
    stat = Path("/proc", Path(pid_file).read_text().strip(), "stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def test_the_test_command_sees_the_installed_wheel_and_not_the_source(offline, fake_driver, plain_wheel, tmp_path):
    fake_driver()
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/__init__.py").write_text("raise ImportError")  # plays the source tree, in the working folder

    ran = offline("smoke", plain_wheel, "--require-gpu", "--test-command", "python -I -c 'import demo._core'")

    assert ran.code == 0
    assert ran.step("gpu-test")["status"] == "passed"


@pytest.mark.parametrize(
    ("flags", "status"), [([], "skipped"), (["--cpu-tests"], "failed"), (["--cpu-only"], "failed")]
)
def test_without_a_gpu_the_command_runs_only_if_it_needs_none(offline, fake_driver, plain_wheel, flags, status):
    fake_driver(gpus="")

    ran = offline("smoke", plain_wheel, "--test-command", "exit 4", *flags)

    assert ran.step("gpu-test")["status"] == status


@pytest.mark.parametrize(
    ("last_command", "ending"),
    [
        ("exit 4", "exited with 4."),
        ("python -c 'import os; os.abort()'; exit $?", "signal 6"),
        ("sleep 600", "time limit"),
    ],
)
def test_a_failing_test_command_leaves_its_last_output_and_no_process(
    offline, fake_driver, plain_wheel, last_command, ending
):
    fake_driver()
    start_daemon = "setsid sleep 600 & echo $! > daemon.pid"  # leaves the command's process group
    start_child = "sleep 600 & echo $! > child.pid"
    command = f"{start_daemon}; {start_child}; echo wrong answer; {last_command}"

    ran = offline("smoke", plain_wheel, "--test-command", command, "--test-timeout", 2)

    message = ran.findings("test-failed")[0]["message"]
    assert ran.code == 1
    assert ending in message
    assert "\nwrong answer" in message
    assert not is_running("daemon.pid")
    assert not is_running("child.pid")


def test_junit_is_written_beside_the_usual_format(offline, fake_driver, plain_wheel):
    fake_driver()
    prints_what_xml_forbids = r"printf '<&\033[0m\001'; exit 1"

    ran = offline("smoke", plain_wheel, "--junit", "reports/smoke.xml", "--test-command", prints_what_xml_forbids)

    report = ElementTree.parse("reports/smoke.xml").getroot()
    first_children = {case.get("name"): case[0].tag for case in report.iter("testcase")}
    assert ran.json["ok"] is False
    assert report.get("tests") == "9"  # smoke's eight steps, and the one finding
    assert report.get("failures") == "2"  # the step gpu-test, and its finding
    assert report.get("errors") == "0"
    assert first_children["smoke"] == "system-out"
    assert first_children["kernels"] == "skipped"
    assert first_children["gpu-test"] == "failure"
    assert "<&" in report.find(".//testcase[@name='test-failed']/failure").text


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_junit_counts_a_broken_driver_as_an_error(offline, fake_driver, plain_wheel):
    fake_driver(init=34)  # cuInit returns CUDA_ERROR_STUB_LIBRARY

    ran = offline("smoke", plain_wheel, "--format", "junit")

    assert ElementTree.fromstring(ran.out).get("errors") == "1"
