"""doctor, on real environments. Each cure that it gives is run, and must work."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import samples
from tests.support.kernels import compiled
from tests.support.kit import ROOT, extension, package, sh, unpack, uv_install, wheel
from tests.support.standins import caller, pip_path, standin


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Its site-packages. Its Python runs the tests' own pip, on the wheels in `links`."""
    sh(sys.executable, "-m", "venv", "--without-pip", "env")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    return next(tmp_path.glob("env/lib/*/site-packages"))


@pytest.fixture
def doctor(offline, environment):
    return lambda *arguments: offline("doctor", *arguments, "--python", "env")


@pytest.fixture
def assert_cured(doctor, links, tmp_path):
    def check(rule, command, afterwards="import demo"):
        ran = doctor("demo")
        (finding,) = ran.wheel["findings"]
        assert (ran.code, finding["rule"], command in finding["fix"]) == (1, rule, True), finding
        pip = os.path.dirname(os.path.dirname(__import__("pip").__file__))
        cure = finding["fix"].replace("-m pip install", f"{pip}/pip install -q --no-index -f {links}")
        sh("sh", "-c", f"set -e; {cure}; env/bin/python -c '{afterwards}'", env=os.environ | {"PYTHONPATH": ""})
        return finding

    return check


def test_an_old_library_on_the_search_path(doctor, assert_cured, environment, links, tmp_path, monkeypatch):
    made = samples.cusparse_wheels(links)
    unpack(environment, samples.uses_cusparse(tmp_path), made["cusparse"], made["12.6.85"])
    healthy = doctor("demo")
    assert (healthy.code, healthy.wheel["findings"], "all is well" in healthy.step("doctor")["reason"]) == (0, [], True)
    old = samples.global_cuda(tmp_path, libnvJitLink=samples.nvjitlink("12.1"))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/nowhere:{old}")
    finding = assert_cured("shadowable-library", "export LD_LIBRARY_PATH=/nowhere")
    assert all(text in finding["message"] for text in ("nvJitLink_12_4", f"{old}/libnvJitLink.so.12", "12.6.85"))
    assert finding["chain"][1:] == ["libcusparse.so.12 (nvidia-cusparse-cu12)", f"libnvJitLink.so.12 ({old})"]
    monkeypatch.delenv("LD_LIBRARY_PATH")
    monkeypatch.setenv("LD_PRELOAD", f"{old}/libnvJitLink.so.12")
    assert_cured("shadowable-library", "unset LD_PRELOAD")


@pytest.mark.parametrize(
    ("requires", "command"),
    [
        (["nvidia-nvjitlink-cu12>=12.4.99"], "'nvidia-nvjitlink-cu12>=12.4.99'"),
        ([], "--upgrade 'nvidia-nvjitlink-cu12>=12.4'"),
    ],
)
def test_an_old_package(assert_cured, environment, links, tmp_path, requires, command):
    made = samples.cusparse_wheels(links)
    unpack(
        environment,
        samples.uses_cusparse(tmp_path, ["nvidia-cusparse-cu12", *requires]),
        made["cusparse"],
        made["12.1.105"],
    )
    assert_cured("loose-bound", f"pip install {command}")


@pytest.mark.parametrize("requires", [["nvidia-cublas-cu12"], []])
def test_a_package_that_is_absent(assert_cured, environment, links, tmp_path, requires):
    samples.cublas_wheels(links)
    unpack(environment, samples.uses_cublas(tmp_path, requires=requires, rpath=samples.TO_CUBLAS))
    assert_cured("missing-library", "pip install nvidia-cublas-cu12")


def test_a_library_that_another_package_removed(assert_cured, environment, links, tmp_path):
    unpack(
        environment, samples.uses_cublas(tmp_path, rpath=samples.TO_CUBLAS), samples.cublas_wheels(links)["12.4.2.65"]
    )
    (environment / "nvidia/cublas/lib/libcublas.so.12").unlink()
    assert_cured("missing-library", "--force-reinstall --no-deps nvidia-cublas-cu12==12.4.2.65")


def test_a_library_that_nothing_leads_to(assert_cured, environment, links, tmp_path):
    unpack(environment, samples.uses_cublas(tmp_path), samples.cublas_wheels(links)["12.4.2.65"])
    assert_cured("unreachable-library", "export LD_LIBRARY_PATH=")


def test_a_wrapped_wheel_gets_the_extra_for_the_driver(assert_cured, environment, wrap_once, fake_driver, links):
    fake_driver(cuda=12060)
    wrapped = shutil.copy(wrap_once(extension(links=[standin("cufft", 12)], code=caller("cufft"))), links)
    wheel(links, "nvidia-cufft-cu12", "11.3.0.4", {pip_path("cufft", 12): standin("cufft", 12)})
    unpack(environment, wrapped)
    call = "import ctypes, demo; assert ctypes.CDLL(demo._core.__file__).use_cufft() == 1200"
    assert_cured("import-failed", "pip install 'demo[cu12]==1.0'", call)


def test_the_loaders_cache_counts(environment, tmp_path):
    """In a mount namespace whose ld.so.cache has a cuBLAS that is too old."""
    unpack(environment, samples.uses_cublas(tmp_path, "cublasNew", requires=()))
    old = samples.global_cuda(tmp_path, libcublas=samples.cublas("cublasOld"))
    script = f'/sbin/ldconfig -X -i -C cache {old} && mount --bind cache /etc/ld.so.cache && exec "$@"'
    doctor = (sys.executable, "-m", "cuwheel", "doctor", "demo", "--python", "env", "--cache-dir", "kept")
    env = os.environ | {"PYTHONPATH": str(ROOT / "scripts")}
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "-", *doctor], env=env, capture_output=True, text=True, check=False
    )
    assert (done.returncode, f"undefined symbol cublasNew. {old}/libcublas.so.12 is too old" in done.stdout) == (
        1,
        True,
    ), done.stderr


def test_the_real_gpu_and_driver_count_and_every_cuda_package_is_found(
    doctor, environment, fake_driver, toolkit, tmp_path
):
    unpack(
        environment,
        wheel(tmp_path, "kernels", files={"kernels/liba.so": compiled(toolkit, "sm_90")}),
        package(tmp_path, extension()),
    )
    fake_driver("90")
    assert doctor().step("doctor")["reason"] == "all is well: kernels can be loaded"
    fake_driver("80", cuda=12040)
    assert doctor().found == ["error[driver-floor]", "error[missing-arch]"]
    fake_driver(init=803)
    assert doctor().code == 3


def test_the_output_holds_no_secret(doctor, environment, tmp_path, monkeypatch):
    init = "import os; raise ImportError(os.environ['HF_TOKEN'] + ' at https://user:hunter2@example.invalid/')"
    unpack(environment, package(tmp_path, extension(), init=init))
    secrets = {"HF_TOKEN": "hf_abcdefgh", "UNRELATED": "not for the report", "HOME": str(tmp_path)}
    for name, value in (secrets | {"CUDA_VISIBLE_DEVICES": "GPU-0123abcd-ef", "CUDA_HOME": f"{tmp_path}/cuda"}).items():
        monkeypatch.setenv(name, value)
    for name in ("text", "json", "markdown"):
        ran = doctor("demo", "--format", name)
        assert (ran.code, "ImportError" in ran.out, "~/cuda" in ran.out) == (1, True, True)
        assert [word for word in (*secrets.values(), "hunter2", "0123abcd") if word in ran.out + ran.err] == []


def test_the_launcher_looks_at_the_python_that_started_it(environment, tmp_path):
    unpack(environment, package(tmp_path, extension(), name="demo-cuda12x"))
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    assert "all is well: demo-cuda12x" in sh("env/bin/python", ROOT / "scripts/run.py", "doctor", "demo", env=env)


def test_a_package_that_is_not_installed(doctor, environment, tmp_path):
    unpack(environment, package(tmp_path, extension()))
    ran = doctor("dmeo")
    assert (ran.code, "did you mean demo?" in ran.err) == (2, True)


@pytest.mark.slow
def test_torch_2_5_1_under_the_old_nvjitlink(doctor, environment, tmp_path, monkeypatch):
    uv_install(environment, "torch==2.5.1", "numpy")
    healthy = doctor("torch")
    assert (healthy.code, healthy.wheel["findings"], "all is well" in healthy.step("doctor")["reason"]) == (0, [], True)
    old = uv_install(tmp_path / "old", "nvidia-nvjitlink-cu12==12.1.105") / "nvidia/nvjitlink/lib"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old))
    (finding,) = doctor("torch").wheel["findings"]
    assert (finding["rule"], finding["fix"]) == ("shadowable-library", "unset LD_LIBRARY_PATH")
    assert all(text in finding["message"] for text in ("__nvJitLinkComplete_12_4", str(old), "nvjitlink-cu12 12.4.127"))
    monkeypatch.delenv("LD_LIBRARY_PATH")
    uv_install(environment, "--no-deps", "nvidia-nvjitlink-cu12==12.1.105")
    assert doctor("torch").wheel["findings"][0]["fix"].endswith("pip install nvidia-nvjitlink-cu12==12.4.127")
    shutil.rmtree(tmp_path / "env")
