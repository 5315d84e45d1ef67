"""Test `cuwheel doctor`, which explains why an installed package does not load, in real Linux environments.

Each fault that it reports, a finding, comes with a shell command that fixes it. The tests run those commands.

A finding's rule is its kind. A library is "shadowable" if another copy is loaded in its place, and "unreachable" if it
is installed where the loader does not look. A "loose bound" allows too old a dependency, and the "driver floor" is the
oldest driver that will do. A finding's `chain` lists the files that lead to the library at fault.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- Exit code 1 means that the wheel failed, 2 means bad input, and 3 means a fault of the machine or the network.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `write_cublas_wheels` publishes a tiny cuBLAS as 12.0.1.189, 12.2.1.16, 12.4.2.65 and 12.6.0.22. All have the function
  `cublasOld`, and `cublasNew` appears in 12.4.
- `write_demo_using_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `RPATH_TO_CUBLAS` is its search
  path to cuBLAS.
- `cusparse_wheels` publishes a tiny cuSPARSE that needs nvJitLink 12.4, and nvJitLink 12.0.76 to 12.6.85.
  `uses_cusparse` writes a wheel that calls that cuSPARSE.
- `global_cuda` makes a folder for LD_LIBRARY_PATH, which plays a CUDA that is installed on the user's machine.
- `fake_driver` installs a fake NVIDIA driver, by default for CUDA 13.0 with one sm_90 GPU.
- `wrap_with_cache` makes a wheel that opens CUDA's libraries at run time, and has an extra such as `cu12` for each CUDA
  major. A `compile_standin` library of CUDA 12 answers 1200.
- `caller_source("cufft")` is C code for `use_cufft`, which returns that answer. `pip_path` is where pip puts a library.
- `compile_kernels` builds a library with kernels with `toolkit`, a real CUDA 13.0. The launcher is scripts/run.py.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pip
import pytest

from tests.support import samples
from tests.support.kernels import compile_kernels
from tests.support.kit import (
    REPO_ROOT,
    compile_extension,
    run_checked,
    unzip_wheels,
    uv_install,
    write_demo_wheel,
    write_wheel,
)
from tests.support.standins import caller_source, compile_standin, pip_path


@pytest.fixture
def site_packages(tmp_path, monkeypatch):
    """Make the empty virtual environment `env`, and return its site-packages."""
    run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    return next(tmp_path.glob("env/lib/*/site-packages"))


@pytest.fixture
def doctor(offline, site_packages):
    """Return a function that runs doctor on that environment."""
    return lambda *arguments: offline("doctor", *arguments, "--python", "env")


@pytest.fixture
def assert_fixed(doctor, links):
    """Return a function that expects one finding for `demo`, runs its fix and `code`, and returns the finding.

    The environment has no pip, so a fix is run with the pip of the test environment, on the wheels in `links`.
    """

    def diagnose_and_fix(rule, part_of_fix, code="import demo"):
        ran = doctor("demo")
        (finding,) = ran.wheel["findings"]
        assert ran.code == 1, finding
        assert finding["rule"] == rule, finding
        assert part_of_fix in finding["fix"]

        offline_pip = f"{Path(pip.__file__).parent} install -q --no-index -f {links}"
        fix = finding["fix"].replace("-m pip install", offline_pip)
        run_checked("sh", "-c", f"set -e; {fix}; env/bin/python -c '{code}'", env=os.environ | {"PYTHONPATH": ""})
        return finding

    return diagnose_and_fix


def assert_healthy(ran):
    """Assert that doctor found nothing wrong."""
    assert ran.code == 0
    assert ran.wheel["findings"] == []
    assert "all is well" in ran.step("doctor")["reason"]


def test_an_old_library_on_the_search_path_is_found_and_fixed(
    doctor, assert_fixed, site_packages, links, tmp_path, monkeypatch
):
    providers = samples.cusparse_wheels(links)
    unzip_wheels(site_packages, samples.uses_cusparse(tmp_path), providers["cusparse"], providers["12.6.85"])
    old_cuda = samples.global_cuda(tmp_path, libnvJitLink=samples.fake_nvjitlink("12.1"))
    assert_healthy(doctor("demo"))

    monkeypatch.setenv("LD_LIBRARY_PATH", f"/nowhere:{old_cuda}")  # the fix must keep the harmless entry
    finding = assert_fixed("shadowable-library", "export LD_LIBRARY_PATH=/nowhere")

    for words in ("nvJitLink_12_4", f"{old_cuda}/libnvJitLink.so.12", "12.6.85"):
        assert words in finding["message"]
    assert finding["chain"][1:] == ["libcusparse.so.12 (nvidia-cusparse-cu12)", f"libnvJitLink.so.12 ({old_cuda})"]

    monkeypatch.delenv("LD_LIBRARY_PATH")
    monkeypatch.setenv("LD_PRELOAD", f"{old_cuda}/libnvJitLink.so.12")
    assert_fixed("shadowable-library", "unset LD_PRELOAD")


@pytest.mark.parametrize(
    ("bounds", "pip_arguments"),
    [
        # The wheel declares a lower bound, which the installed 12.1 breaks.
        (["nvidia-nvjitlink-cu12>=12.4.99"], "'nvidia-nvjitlink-cu12>=12.4.99'"),
        # With no declared bound, doctor works out the version that is needed.
        ([], "--upgrade 'nvidia-nvjitlink-cu12>=12.4'"),
    ],
)
def test_a_package_that_is_too_old_is_upgraded(assert_fixed, site_packages, links, tmp_path, bounds, pip_arguments):
    providers = samples.cusparse_wheels(links)
    path = samples.uses_cusparse(tmp_path, ["nvidia-cusparse-cu12", *bounds])
    unzip_wheels(site_packages, path, providers["cusparse"], providers["12.1.105"])

    assert_fixed("loose-bound", f"pip install {pip_arguments}")


@pytest.mark.parametrize("requires", [["nvidia-cublas-cu12"], []])  # the wheel declares cuBLAS, or forgets to
def test_a_missing_package_is_installed(assert_fixed, site_packages, links, tmp_path, requires):
    samples.write_cublas_wheels(links)
    unzip_wheels(
        site_packages, samples.write_demo_using_cublas(tmp_path, requires=requires, rpath=samples.RPATH_TO_CUBLAS)
    )

    assert_fixed("missing-library", "pip install nvidia-cublas-cu12")


def test_a_part_that_fails_for_an_unmet_requirement_is_a_warning_with_the_fix(doctor, site_packages, tmp_path):
    rpath = "$ORIGIN/../../nvidia/cublas/lib"
    gpu_module = compile_extension("cublasOld", links=[samples.fake_cublas()], rpath=rpath)
    init = "from . import _core\ntry:\n    from .gpu import _core\nexcept ImportError:\n    pass\n"
    files = {"demo/gpu/__init__.py": "", "demo/gpu/_core.abi3.so": gpu_module}
    wheel = write_demo_wheel(tmp_path, compile_extension(), ["nvidia-cublas-cu12"], init=init, files=files)
    unzip_wheels(site_packages, wheel)

    ran = doctor("demo")

    assert ran.code == 0
    assert ran.found == ["warning[missing-library]"]
    assert ran.wheel["findings"][0]["fix"].endswith("-m pip install nvidia-cublas-cu12")
    assert "all is well" not in ran.step("doctor")["reason"]

    unzip_wheels(site_packages, samples.write_cublas_wheels(tmp_path)["12.6.0.22"])
    assert_healthy(doctor("demo"))


def test_a_package_whose_library_was_removed_is_reinstalled(assert_fixed, site_packages, links, tmp_path):
    provider = samples.write_cublas_wheels(links)["12.4.2.65"]
    unzip_wheels(site_packages, samples.write_demo_using_cublas(tmp_path, rpath=samples.RPATH_TO_CUBLAS), provider)
    (site_packages / samples.CUBLAS_MEMBER).unlink()

    assert_fixed("missing-library", "--force-reinstall --no-deps nvidia-cublas-cu12==12.4.2.65")


def test_an_unreachable_library_is_put_on_the_search_path(assert_fixed, site_packages, links, tmp_path):
    provider = samples.write_cublas_wheels(links)["12.4.2.65"]
    # This wheel has no search path to cuBLAS.
    unzip_wheels(site_packages, samples.write_demo_using_cublas(tmp_path), provider)

    assert_fixed("unreachable-library", "export LD_LIBRARY_PATH=")


def test_a_wrapped_wheel_gets_the_extra_for_the_driver(
    assert_fixed, site_packages, wrap_with_cache, fake_driver, links
):
    fake_driver(cuda=12060)  # a driver for CUDA 12.6
    write_wheel(links, "nvidia-cufft-cu12", "11.3.0.4", {pip_path("cufft", 12): compile_standin("cufft", 12)})
    wrapped = wrap_with_cache(compile_extension(links=[compile_standin("cufft", 12)], code=caller_source("cufft")))
    unzip_wheels(site_packages, shutil.copy(wrapped, links))
    call_cufft = "import ctypes, demo; assert ctypes.CDLL(demo._core.__file__).use_cufft() == 1200"

    assert_fixed("import-failed", "pip install 'demo[cu12]==1.0'", code=call_cufft)


def test_an_old_library_in_ld_so_cache_is_found(site_packages, tmp_path):
    """doctor runs in a mount namespace whose ld.so.cache has a cuBLAS that is too old."""
    unzip_wheels(site_packages, samples.write_demo_using_cublas(tmp_path, "cublasNew", requires=()))
    old_cuda = samples.global_cuda(tmp_path, libcublas=samples.fake_cublas("cublasOld"))
    replace_cache = f'/sbin/ldconfig -X -i -C cache {old_cuda} && mount --bind cache /etc/ld.so.cache && exec "$@"'
    in_namespace = ["unshare", "-rm", "sh", "-c", replace_cache, "-"]
    run_doctor = [sys.executable, "-m", "cuwheel", "doctor", "demo", "--python", "env", "--cache-dir", "kept"]
    env = os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")}

    done = subprocess.run([*in_namespace, *run_doctor], env=env, capture_output=True, text=True, check=False)

    assert done.returncode == 1, done.stderr
    assert f"undefined symbol cublasNew. {old_cuda}/libcublas.so.12 is too old" in done.stdout, done.stderr


def test_with_no_name_every_cuda_package_is_checked_against_the_gpu_and_driver(
    doctor, site_packages, fake_driver, toolkit, tmp_path
):
    with_kernels = write_wheel(tmp_path, "kernels", files={"kernels/liba.so": compile_kernels(toolkit, "sm_90")})
    without_cuda = write_demo_wheel(tmp_path, compile_extension())
    unzip_wheels(site_packages, with_kernels, without_cuda)

    fake_driver("90")
    assert doctor().step("doctor")["reason"] == "all is well: kernels can be loaded"

    fake_driver("80", cuda=12040)  # the wheel's code is for sm_90, and was built with CUDA 13.0
    assert doctor().found == ["error[driver-floor]", "error[missing-arch]"]

    fake_driver(init=803)  # CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    assert doctor().code == 3


def test_the_output_holds_no_secret(doctor, site_packages, tmp_path, monkeypatch):
    init = "import os; raise ImportError(os.environ['HF_TOKEN'] + ' at https://user:hunter2@example.invalid/')"
    unzip_wheels(site_packages, write_demo_wheel(tmp_path, compile_extension(), init=init))
    private_variables = {"HF_TOKEN": "hf_abcdefgh", "UNRELATED": "not for the report", "HOME": str(tmp_path)}
    # doctor shows these two, but hides the GPU's id and the path of the home folder.
    shown_variables = {"CUDA_VISIBLE_DEVICES": "GPU-0123abcd-ef", "CUDA_HOME": f"{tmp_path}/cuda"}
    for name, value in (private_variables | shown_variables).items():
        monkeypatch.setenv(name, value)

    for output_format in ("text", "json", "markdown"):
        ran = doctor("demo", "--format", output_format)

        assert ran.code == 1
        assert "ImportError" in ran.out
        assert "~/cuda" in ran.out
        for secret in (*private_variables.values(), "hunter2", "0123abcd"):
            assert secret not in ran.out + ran.err


def test_the_launcher_looks_at_the_python_that_started_it(site_packages, tmp_path):
    # The project's name differs from the name that is imported.
    unzip_wheels(site_packages, write_demo_wheel(tmp_path, compile_extension(), name="demo-cuda12x"))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    output = run_checked("env/bin/python", REPO_ROOT / "scripts/run.py", "doctor", "demo", env=env)

    assert "all is well: demo-cuda12x" in output


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_misspelt_package_gets_a_suggestion(doctor, site_packages, tmp_path):
    unzip_wheels(site_packages, write_demo_wheel(tmp_path, compile_extension()))

    ran = doctor("dmeo")

    assert ran.code == 2
    assert "did you mean demo?" in ran.err


@pytest.mark.slow
def test_torch_2_5_1_with_an_old_nvjitlink_is_diagnosed(doctor, site_packages, tmp_path, monkeypatch):
    uv_install(site_packages, "torch==2.5.1", "numpy")
    assert_healthy(doctor("torch"))

    old_cuda = uv_install(tmp_path / "old", "nvidia-nvjitlink-cu12==12.1.105") / "nvidia/nvjitlink/lib"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old_cuda))
    (finding,) = doctor("torch").wheel["findings"]

    assert finding["rule"] == "shadowable-library"
    assert finding["fix"] == "unset LD_LIBRARY_PATH"
    for words in ("__nvJitLinkComplete_12_4", str(old_cuda), "nvjitlink-cu12 12.4.127"):
        assert words in finding["message"]

    monkeypatch.delenv("LD_LIBRARY_PATH")
    uv_install(site_packages, "--no-deps", "nvidia-nvjitlink-cu12==12.1.105")

    assert doctor("torch").wheel["findings"][0]["fix"].endswith("pip install nvidia-nvjitlink-cu12==12.4.127")
    shutil.rmtree(tmp_path / "env")  # it takes gigabytes
