"""Test `cuwheel smoke` in a Windows Python under Wine, with no driver and with a fake driver.

`cuwheel smoke` installs a wheel, imports it and, with a GPU, runs it. It reports in named steps. Its step `old-cuda`
imports the wheel with an old CUDA on PATH, and `lowest` with the lowest versions of its dependencies.

The fake driver reads environment variables. FAKE_GPUS lists its GPUs, FAKE_JIT is the milliseconds that compiling a
kernel takes, and FAKE_LOAD=-1 makes loading a kernel crash.

From the shared fixtures and helpers:
- `dlls.compile_pyd` builds an extension module, and `dlls.write_windows_wheel` puts it into the Windows wheel `demo`.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `wine.cuwheel` runs a command line under Wine, and `wine.host` turns a Windows path into the host's path.
- `toolkit` is a real CUDA 13.0 for Linux. `cublas_gemm_source` is the C code of a cuBLAS that multiplies matrices.
- `links` is a folder of wheels for --find-links.
- Exit code 1 means that a fault was found or a step failed.
"""

import re

import pytest

from tests.support import dlls
from tests.support.kit import REPO_ROOT, run_checked
from tests.support.smoke_runs import cublas_gemm_source

CUBLAS = "cublas64_12.dll"
# Python expressions for the folder in which a package looks for cuBLAS.
PIP_FOLDER = "os.path.join(os.path.dirname(__file__), '..', 'nvidia', 'cublas', 'bin')"
GLOBAL_CUDA_FIRST = f"os.path.join(os.environ['CUDA_PATH'], 'bin') if 'CUDA_PATH' in os.environ else {PIP_FOLDER}"


def init_adding(folder_expression):
    """Return an `__init__.py` that adds a folder to the DLL search path, and then imports the extension module."""
    return f"import os\nos.add_dll_directory({folder_expression})\nfrom . import _core\n"


def dll_exporting_api(name, code, **options):
    """Return a DLL that exports each function of `code` whose name starts with `cu` or `nvml`."""
    functions = re.findall(r"^int ((?:cu|nvml)\w+)", code, re.MULTILINE)
    return dlls.compile_dll(name, code=code, flags=[f"/export:{function}" for function in functions], **options)


def wheel_using_cublas(folder, name, init, **options):
    """Build a wheel that links and requires cuBLAS."""
    binary = dlls.compile_pyd({CUBLAS.upper(): ["cublasCreate_v2"]})  # Windows ignores the letter case of a DLL's name
    return dlls.write_windows_wheel(folder, binary, ["nvidia-cublas-cu12>=12.4"], init, name=name, **options)


def kernel_files(toolkit, folder, target):
    """Return a wheel's files for a DLL with one kernel, in the section where nvcc for Windows puts GPU code."""
    (folder / "k.cu").write_text("__global__ void kernel(int *x) { *x = 42; }")
    capability = target.partition("_")[2]
    run_checked(
        toolkit / "bin/nvcc", "-fatbin", f"-gencode=arch=compute_{capability},code={target}", "k.cu", cwd=folder
    )
    fatbin_bytes = ",".join(map(str, (folder / "k.fatbin").read_bytes()))
    attributes = '__declspec(dllexport) __attribute__((section(".nv_fatb"), aligned(8)))'
    code = f"{attributes} const unsigned char code[] = {{{fatbin_bytes}}};"
    return {"demo/kernels.dll": dlls.compile_dll("kernels.dll", code=code)}


def findings_by_rule(wheel):
    """Return a wheel's findings by their rules."""
    return {finding["rule"]: finding for finding in wheel["findings"]}


@pytest.fixture(scope="module")
def wine_with_driver(wine, tmp_path_factory):
    """Provide a separate Wine prefix, with the fake driver in System32."""
    code = (REPO_ROOT / "tests/support/fake_driver.c").read_text()
    imports = {
        "msvcrt.dll": ["getenv", "atoi", "_snprintf", "strtol", "malloc", "memcpy", "memset"],
        "kernel32.dll": ["Sleep"],
    }
    with wine.private(tmp_path_factory.mktemp("wine") / "prefix") as private_wine:
        for name in ("nvcuda.dll", "nvml.dll"):
            (private_wine.system32 / name).write_bytes(dll_exporting_api(name, code, uses=imports))
        yield private_wine


@pytest.fixture
def run_smoke(links):
    """Return a function that runs smoke in a Wine, and gives the run and each wheel's result by its project's name.

    Three releases of cuBLAS are published. The oldest is a DLL that refuses to start, since Wine would still load
    a DLL that only lacked a function.
    """
    refusing = dlls.compile_dll(CUBLAS, code="int DllMain(void) { return 0; }", main=True)
    working = dll_exporting_api(CUBLAS, cublas_gemm_source("return 0;"))
    for version, cublas in {"12.1.0.26": refusing, "12.4.5.8": working, "12.6.4.1": working}.items():
        dlls.wheel(links, "nvidia-cublas-cu12", version, {f"nvidia/cublas/bin/{CUBLAS}": cublas})

    def run(wine, *arguments, **variables):
        ran = wine.cuwheel("smoke", *arguments, "--no-index", "--find-links", links, **variables)
        assert ran.json.get("wheels"), ran.err
        return ran, {wine.host(wheel["path"]).name.partition("-")[0]: wheel for wheel in ran.json["wheels"]}

    return run


def test_every_step_runs_on_a_gpu(run_smoke, wine_with_driver, toolkit, tmp_path):
    # The fake GPU is sm_90. The bad wheel has two faults: its code is for sm_80, and it prefers the machine's CUDA.
    good_kernels = kernel_files(toolkit, tmp_path, "sm_90")
    bad_kernels = kernel_files(toolkit, tmp_path, "sm_80")
    good_wheel = wheel_using_cublas(tmp_path, "good", init_adding(PIP_FOLDER), files=good_kernels)
    bad_wheel = wheel_using_cublas(tmp_path, "bad", init_adding(GLOBAL_CUDA_FIRST), files=bad_kernels)
    command = "python -c \"import demo, ctypes; ctypes.CDLL('nvml.dll'); print('tested', demo.__file__)\""

    ran, wheels = run_smoke(
        wine_with_driver, good_wheel, bad_wheel, "--require-gpu", "--test-command", command, FAKE_GPUS="90"
    )

    # The report describes the machine, with the values that the fake driver gives.
    runner = ran.json["runner"]
    assert runner["driver"] == "580.95.05"
    assert runner["cuda"] == "13.0"
    assert runner["gpus"][0]["arch"] == "sm_90"
    assert runner["gpus"][0]["free_mib"] == 1024

    good = wheels["good"]
    # The first eight steps are those of the good wheel.
    assert [step["status"] for step in ran.json["steps"][:8]] == ["passed"] * 8, ran.json["steps"]
    assert r"environment\Lib\site-packages\demo" in ran.step("gpu-test")["reason"]
    # The oldest cuBLAS plays the old CUDA, 12.4 is the lowest that the wheel allows, and 12.6 is the newest.
    assert "nvidia-cublas-cu12==12.1.0.26 on PATH" in ran.step("old-cuda")["reason"]
    assert "nvidia-cublas-cu12 12.4.5.8" in ran.step("lowest")["reason"]
    libraries = {loaded["name"]: loaded for loaded in good["libraries"]}
    assert libraries[CUBLAS]["package"] == "nvidia-cublas-cu12"
    assert libraries[CUBLAS]["version"] == "12.6.4.1"
    assert libraries[CUBLAS]["path"].endswith(rf"site-packages\nvidia\cublas\bin\{CUBLAS}")
    assert wine_with_driver.host(libraries["nvml.dll"]["path"]) == wine_with_driver.system32 / "nvml.dll"
    # An operation is a small test computation with one CUDA library.
    assert [(operation["name"], operation["status"]) for operation in good["operations"]] == [(CUBLAS, "passed")]
    assert good["kernels"][0]["kernels"] == 1
    assert good["findings"] == []

    bad = wheels["bad"]
    assert ran.code == 1
    assert bad["kernels"][0]["failed"] == ["_Z6kernelPi"]  # the mangled name of `kernel(int *)`
    assert findings_by_rule(bad)["missing-arch"]["severity"] == "error"
    # This rule says that the machine's copy of a library can be loaded in place of the dependency's.
    assert findings_by_rule(bad)["shadowable-library"]["severity"] == "error"


def test_without_a_driver_a_failed_import_names_the_missing_dll(run_smoke, wine, tmp_path):
    cannot_find_cublas = wheel_using_cublas(tmp_path, "lost", init="from . import _core\n")  # adds no DLL folder
    links_driver = dlls.write_windows_wheel(tmp_path, dlls.compile_pyd({"nvcuda.dll": ["cuInit"]}), name="linked")

    ran, wheels = run_smoke(wine, cannot_find_cublas, links_driver)

    assert ran.code == 1
    assert ran.step("runner")["status"] == "skipped"
    assert ran.json["runner"]["problem"] == "no NVIDIA driver is installed"

    (failure,) = findings_by_rule(wheels["lost"]).values()
    assert failure["rule"] == "import-failed"
    assert failure["binary"] == "demo/_core.pyd"
    assert failure["library"].lower() == CUBLAS
    assert re.search(rf"(?is)DLL load failed.*{CUBLAS}", failure["message"])

    (warning,) = wheels["linked"]["findings"]
    assert warning["rule"] == "driver-link"
    assert warning["severity"] == "warning"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("driver_variables", "rule", "message"),
    [({"FAKE_JIT": 60_000}, "kernels-left-out", "within 1 s"), ({"FAKE_LOAD": -1}, "bad-device-code", "crashes")],
)
def test_a_driver_that_is_slow_or_crashes_is_reported(
    run_smoke, wine_with_driver, toolkit, tmp_path, driver_variables, rule, message
):
    # `compute_80` is PTX, which the driver must compile when it loads the kernel.
    built = dlls.write_windows_wheel(tmp_path, dlls.compile_pyd(), files=kernel_files(toolkit, tmp_path, "compute_80"))

    ran, wheels = run_smoke(wine_with_driver, built, "--jit-seconds", 1, FAKE_GPUS="90", **driver_variables)

    assert message in findings_by_rule(wheels["demo"])[rule]["message"]
    assert ran.step("kernels")["seconds"] < 30


@pytest.mark.slow
def test_an_import_that_hangs_in_an_existing_environment_is_located(run_smoke, wine, tmp_path):
    wine.venv(tmp_path / "an env")
    built = dlls.write_windows_wheel(tmp_path, dlls.compile_pyd(), init="import time\ntime.sleep(600)")

    _, wheels = run_smoke(wine, built, "--python", tmp_path / "an env", "--import-timeout", 5)

    message = findings_by_rule(wheels["demo"])["import-failed"]["message"]
    assert r'an env\Lib\site-packages\demo\__init__.py", line 2' in message


@pytest.mark.slow
def test_real_nvrtc_compiles_only_once_its_builtins_can_be_found(wine, tmp_path):
    """NVRTC opens its builtins DLL with a search that ignores added folders. `cuwheel patch` preloads that DLL."""
    init = init_adding("os.path.join(os.path.dirname(__file__), '..', 'nvidia', 'cuda_nvrtc', 'bin')")
    binary = dlls.compile_pyd({"nvrtc64_120_0.dll": ["nvrtcVersion"]})
    built = dlls.write_windows_wheel(tmp_path, binary, ["nvidia-cuda-nvrtc-cu12==12.6.85"], init)

    unpatched = wine.cuwheel("smoke", built, "--no-lowest", "--no-old-cuda")

    assert unpatched.found == ["error[library-failed]"]
    assert unpatched.wheel["libraries"][0]["package"] == "nvidia-cuda-nvrtc-cu12"

    patched_wheel = wine.cuwheel("patch", built, "-o", tmp_path / "out").path
    patched = wine.cuwheel("smoke", patched_wheel, "--no-lowest")

    assert patched.code == 0
    assert patched.step("libraries")["status"] == "passed"
    assert patched.step("old-cuda")["status"] == "passed"
