"""Test that `cuwheel smoke` reaches a wheel's binaries as users do, and says what it has and has not shown.

`smoke` installs a wheel and really imports it, while `check` only reads its files. The step `prediction` fails if the
two disagree.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index, and `cuwheel` with one. A run's `step(name)` is one line of its report.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `write_fake_driver` writes a stand-in for NVIDIA's driver, whose GPU has the architecture in FAKE_GPUS.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `write_wheel` writes any wheel, and `links` is the folder in which `offline` finds dependencies.
- `fake_cublas` compiles a tiny cuBLAS that has the function `cublasOld`.
- Exit code 1 means that a fault was found or a step failed.
"""

import pytest

from tests.support.kit import compile_extension, write_demo_wheel, write_fake_driver, write_wheel
from tests.support.samples import fake_cublas


@pytest.mark.parametrize(("more_code", "exit_code"), [("", 0), ("raise RuntimeError('no runtime')", 1)])
def test_the_module_that_loads_a_binary_is_imported(offline, tmp_path, more_code, exit_code):
    files = {"demo/gpu.py": f"from . import _core\n{more_code}"}

    ran = offline("smoke", write_demo_wheel(tmp_path, compile_extension(), init="", files=files))

    assert ran.code == exit_code
    assert ("demo.gpu" in ran.step("smoke")["reason"]) == (exit_code == 0)


def test_a_package_that_a_pth_file_puts_into_another_is_imported_by_that_name(offline, links, tmp_path):
    write_wheel(links, "host", files={"host/__init__.py": ""})
    files = {
        "redirect.pth": "import host; host.__path__.append(host.__path__[0] + '/../plugin/host')\n",
        "plugin/__init__.py": "",
        "plugin/host/cuda/__init__.py": "assert __name__ == 'host.cuda'\nimport host.cuda.config\nfrom . import _core",
        "plugin/host/cuda/config.py": "",
        "plugin/host/cuda/_core.abi3.so": compile_extension(),
    }

    ran = offline("smoke", write_wheel(tmp_path, "plugin", files=files, requires=["host"]))

    assert ran.code == 0, ran.out
    assert "host.cuda._core" in ran.step("smoke")["reason"]


def test_prediction_fails_if_check_blames_a_binary_that_loads(offline, tmp_path):
    """The preload is hidden from check, which reads code and does not run it."""
    hidden_preload = "exec(\"import ctypes; ctypes.CDLL(__path__[0] + '/lib/libcublas.so.12')\")"
    files = {"demo/lib/libcublas.so.12": fake_cublas()}
    path = write_demo_wheel(
        tmp_path, compile_extension("cublasOld", links=[fake_cublas()]), init=hidden_preload, files=files
    )

    ran = offline("smoke", path, "--no-old-cuda")

    assert offline("check", path).found == ["error[unreachable-library]"]
    assert ran.step("smoke")["status"] == "passed"
    assert ran.step("prediction")["status"] == "failed"
    assert "warning[check-disagrees]" in ran.found


def test_prediction_fails_if_check_passes_a_binary_that_does_not_load(offline, tmp_path):
    """check takes it that Python defines every function whose name starts with `Py`."""
    ran = offline("smoke", write_demo_wheel(tmp_path, compile_extension("PyNoSuchFunction"), init=""))

    assert ran.code == 1
    assert ran.step("prediction")["status"] == "failed"


@pytest.mark.parametrize(("flags", "expected"), [((), ["warning[gpu-unused]"]), (("--test-command", "true"), [])])
def test_a_required_gpu_that_nothing_used_is_named(offline, plain_wheel, tmp_path, monkeypatch, flags, expected):
    """`plain_wheel` has no GPU code, so without a test command a pass would say nothing of the GPU."""
    write_fake_driver(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("FAKE_GPUS", "90")

    ran = offline("smoke", plain_wheel, "--require-gpu", *flags)

    assert ran.code == 0
    assert ran.found == expected


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--with-python", "3.14t")])
def test_a_free_threaded_wheel_is_installed_into_such_a_python(cuwheel, tmp_path, flags):
    init = "import sysconfig, numpy\nassert sysconfig.get_config_var('Py_GIL_DISABLED')"
    path = write_wheel(
        tmp_path, "demo", files={"demo/__init__.py": init}, requires=["numpy"], tag="cp314-cp314t-linux_x86_64"
    )

    ran = cuwheel("smoke", path, *flags)

    assert ran.code == 0, ran.out


def test_a_script_beside_the_package_is_not_imported(offline, tmp_path):
    path = write_demo_wheel(tmp_path, compile_extension(), files={"convert.py": "import some_framework"})

    assert offline("smoke", path).code == 0
    assert offline("check", path).found == []
