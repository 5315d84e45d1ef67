"""smoke, on a machine with no GPU and with a stand-in for the driver."""

import pytest

import samples
from kit import extension, library, package

DRIVER = """
int cuInit(int flags) {{ return {}; }}
int cuDeviceGet(int *device, int number) {{ *device = number; return 0; }}
int cuDeviceGetName(char *name, int size, int device) {{ __builtin_strcpy(name, "Stand-in"); return 0; }}
"""


@pytest.fixture
def driver(tmp_path, monkeypatch):
    def install(status):
        (tmp_path / "libcuda.so.1").write_bytes(library("libcuda.so.1", code=DRIVER.format(status)))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))

    return install


def test_without_a_gpu_the_tests_are_skipped_not_passed(offline, driver, tmp_path):
    driver(100)  # CUDA_ERROR_NO_DEVICE
    path = package(tmp_path, extension())
    ran = offline("smoke", path, "--test-command", "exit 1")
    assert (ran.code, ran.step("smoke")["status"], ran.step("gpu-test")["status"]) == (0, "passed", "skipped")
    assert "error 100" in ran.step("gpu-test")["reason"]
    assert offline("smoke", path, "--require-gpu").code == 3


def test_it_says_where_each_library_came_from(offline, links, tmp_path, monkeypatch):
    samples.cublas_wheels(links)
    path = samples.uses_cublas(tmp_path, runpath=samples.TO_CUBLAS)
    (mapped,) = offline("smoke", path).wheel["libraries"]
    assert (mapped["package"], mapped["version"]) == ("nvidia-cublas-cu12", "12.6.0.22")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old := samples.global_cuda(tmp_path, libcublas=samples.cublas())))
    (mapped,) = offline("smoke", path).wheel["libraries"]
    assert (mapped["package"], mapped["path"]) == (None, f"{old}/libcublas.so.12")


@pytest.mark.parametrize(
    ("init", "said"),
    [
        ("import absent", "No module named 'absent'"),
        ("import os; os.abort()", "signal 6"),
        ("raise SystemExit", "SystemExit"),
    ],
)
def test_a_failed_import_is_a_finding(offline, tmp_path, init, said):
    ran = offline("smoke", package(tmp_path, extension(), init=init))
    assert (ran.code, ran.step("gpu-test")["status"]) == (1, "skipped")
    assert said in ran.findings("import-failed")[0]["message"]


def test_the_test_command_sees_the_installed_wheel_and_not_the_source(offline, driver, tmp_path):
    driver(0)
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/__init__.py").write_text("raise ImportError")
    path = package(tmp_path, extension())
    ran = offline("smoke", path, "--require-gpu", "--test-command", "python -I -c 'import demo._core'")
    assert (ran.code, ran.step("gpu-test")["status"]) == (0, "passed")
    ran = offline("smoke", path, "--test-command", "echo wrong answer; exit 4")
    assert (ran.code, "exited with 4.\nwrong answer" in ran.findings("test-failed")[0]["message"]) == (1, True)
