"""smoke with Windows Python under Wine: with no driver, and with a fake nvcuda.dll."""

import re

import pytest

from tests.smoke.test_smoke import GEMM
from tests.support import dlls
from tests.support.kit import ROOT, sh

CUBLAS, REQUIRES = "cublas64_12.dll", ["nvidia-cublas-cu12>=12.4"]
ADD = "import os\nos.add_dll_directory({})\nfrom . import _core\n"
DECLARED = "os.path.join(os.path.dirname(__file__), '..', 'nvidia', 'cublas', 'bin')"
GLOBAL_FIRST = f"os.path.join(os.environ['CUDA_PATH'], 'bin') if 'CUDA_PATH' in os.environ else {DECLARED}"


def exporting(name, code, **options):
    exports = [f"/export:{function}" for function in re.findall(r"^int ((?:cu|nvml)\w+)", code, re.MULTILINE)]
    return dlls.dll(name, code=code, flags=exports, **options)


@pytest.fixture(scope="module")
def with_driver(wine, tmp_path_factory):
    uses = {
        "msvcrt.dll": ["getenv", "atoi", "_snprintf", "strtol", "malloc", "memcpy", "memset"],
        "kernel32.dll": ["Sleep"],
    }
    with wine.private(tmp_path_factory.mktemp("wine") / "prefix") as private:
        for name in ("nvcuda.dll", "nvml.dll"):
            (private.system32 / name).write_bytes(
                exporting(name, (ROOT / "tests/support/fake_driver.c").read_text(), uses=uses)
            )
        yield private


@pytest.fixture
def smoke(links):
    """A result for each wheel, by its name. The oldest cuBLAS is a DLL that cannot start, as Wine forgives less."""
    refuses = "int DllMain(void) { return 0; }"
    for version, binary in {
        "12.1.0.26": dlls.dll(CUBLAS, code=refuses, main=True),
        **dict.fromkeys(("12.4.5.8", "12.6.4.1"), exporting(CUBLAS, GEMM.format("return 0;"))),
    }.items():
        dlls.wheel(links, "nvidia-cublas-cu12", version, {f"nvidia/cublas/bin/{CUBLAS}": binary})

    def run(wine, *arguments, **env):
        ran = wine.cuwheel("smoke", *arguments, "--no-index", "--find-links", links, **env)
        assert ran.json.get("wheels"), ran.err
        return ran, {wine.host(one["path"]).name.partition("-")[0]: one for one in ran.json["wheels"]}

    return run


def on_cublas(folder, name, init, **options):
    return dlls.package(
        folder, dlls.extension({CUBLAS.upper(): ["cublasCreate_v2"]}), REQUIRES, init, name=name, **options
    )


def with_kernels(toolkit, folder, code):
    """A DLL with the fatbin that nvcc makes, where its Windows build puts one."""
    (folder / "k.cu").write_text("__global__ void kernel(int *x) { *x = 42; }")
    sh(toolkit / "bin/nvcc", "-fatbin", f"-gencode=arch=compute_{code[-2:]},code={code}", "k.cu", cwd=folder)
    data = ",".join(map(str, (folder / "k.fatbin").read_bytes()))
    section = '__declspec(dllexport) __attribute__((section(".nv_fatb"), aligned(8)))'
    return {"demo/kernels.dll": dlls.dll("kernels.dll", code=f"{section} const unsigned char code[] = {{{data}}};")}


def found(wheel):
    return {one["rule"]: one for one in wheel["findings"]}


def test_every_step_runs_on_a_gpu(smoke, with_driver, toolkit, tmp_path):
    good = on_cublas(tmp_path, "good", ADD.format(DECLARED), files=with_kernels(toolkit, tmp_path, "sm_90"))
    bad = on_cublas(tmp_path, "bad", ADD.format(GLOBAL_FIRST), files=with_kernels(toolkit, tmp_path, "sm_80"))
    command = "python -c \"import demo, ctypes; ctypes.CDLL('nvml.dll'); print('tested', demo.__file__)\""
    ran, wheels = smoke(with_driver, good, bad, "--require-gpu", "--test-command", command, FAKE_GPUS="90")
    runner = ran.json["runner"]
    assert (runner["driver"], runner["cuda"], runner["gpus"][0]["arch"], runner["gpus"][0]["free_mib"]) == (
        "580.95.05",
        "13.0",
        "sm_90",
        1024,
    )
    assert [step["status"] for step in ran.json["steps"][:8]] == ["passed"] * 8, ran.json["steps"]
    assert r"environment\Lib\site-packages\demo" in ran.step("gpu-test")["reason"]
    assert "nvidia-cublas-cu12==12.1.0.26 on PATH" in ran.step("old-cuda")["reason"]
    assert "nvidia-cublas-cu12 12.4.5.8" in ran.step("lowest")["reason"]
    mapped = {one["name"]: one for one in wheels["good"]["libraries"]}
    assert (mapped[CUBLAS]["package"], mapped[CUBLAS]["version"]) == ("nvidia-cublas-cu12", "12.6.4.1")
    assert mapped[CUBLAS]["path"].endswith(rf"site-packages\nvidia\cublas\bin\{CUBLAS}")
    assert with_driver.host(mapped["nvml.dll"]["path"]) == with_driver.system32 / "nvml.dll"
    assert [(one["name"], one["status"]) for one in wheels["good"]["operations"]] == [(CUBLAS, "passed")]
    assert (wheels["good"]["kernels"][0]["kernels"], wheels["good"]["findings"]) == (1, [])
    assert (ran.code, wheels["bad"]["kernels"][0]["failed"]) == (1, ["_Z6kernelPi"])
    assert {rule: found(wheels["bad"])[rule]["severity"] for rule in ("missing-arch", "shadowable-library")} == {
        "missing-arch": "error",
        "shadowable-library": "error",
    }


def test_without_a_driver_the_dll_that_windows_does_not_name_is_named(smoke, wine, tmp_path):
    lost = on_cublas(tmp_path, "lost", "from . import _core\n")
    linked = dlls.package(tmp_path, dlls.extension({"nvcuda.dll": ["cuInit"]}), name="linked")
    ran, wheels = smoke(wine, lost, linked)
    assert (ran.code, ran.step("runner")["status"], ran.json["runner"]["problem"]) == (
        1,
        "skipped",
        "no NVIDIA driver is installed",
    )
    ((rule, failure),) = found(wheels["lost"]).items()
    assert (rule, failure["binary"], failure["library"].lower()) == ("import-failed", "demo/_core.pyd", CUBLAS)
    assert re.search(rf"(?is)DLL load failed.*{CUBLAS}", failure["message"])
    assert [(one["rule"], one["severity"]) for one in wheels["linked"]["findings"]] == [("driver-link", "warning")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("driver", "rule", "said"),
    [({"FAKE_JIT": 60_000}, "kernels-left-out", "within 1 s"), ({"FAKE_LOAD": -1}, "bad-device-code", "crashes")],
)
def test_a_driver_that_is_slow_or_crashes(smoke, with_driver, toolkit, tmp_path, driver, rule, said):
    path = dlls.package(tmp_path, dlls.extension(), files=with_kernels(toolkit, tmp_path, "compute_80"))
    ran, wheels = smoke(with_driver, path, "--jit-seconds", 1, FAKE_GPUS="90", **driver)
    assert (said in found(wheels["demo"])[rule]["message"], ran.step("kernels")["seconds"] < 30) == (True, True)


@pytest.mark.slow
def test_an_import_that_hangs_in_a_named_environment(smoke, wine, tmp_path):
    wine.venv(tmp_path / "an env")
    path = dlls.package(tmp_path, dlls.extension(), init="import time\ntime.sleep(600)")
    _, wheels = smoke(wine, path, "--python", tmp_path / "an env", "--import-timeout", 5)
    assert r'an env\Lib\site-packages\demo\__init__.py", line 2' in found(wheels["demo"])["import-failed"]["message"]


@pytest.mark.slow
def test_real_nvrtc_compiles_only_once_its_builtins_can_be_found(wine, tmp_path):
    folder = "os.path.join(os.path.dirname(__file__), '..', 'nvidia', 'cuda_nvrtc', 'bin')"
    binary = dlls.extension({"nvrtc64_120_0.dll": ["nvrtcVersion"]})
    path = dlls.package(tmp_path, binary, ["nvidia-cuda-nvrtc-cu12==12.6.85"], ADD.format(folder))
    before = wine.cuwheel("smoke", path, "--no-lowest", "--no-old-cuda")
    assert (before.found, before.wheel["libraries"][0]["package"]) == (
        ["error[library-failed]"],
        "nvidia-cuda-nvrtc-cu12",
    )
    after = wine.cuwheel("smoke", wine.cuwheel("patch", path, "-o", tmp_path / "out").path, "--no-lowest")
    assert (after.code, after.step("libraries")["status"], after.step("old-cuda")["status"]) == (0, "passed", "passed")
