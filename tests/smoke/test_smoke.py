"""smoke, on a machine with no GPU: with no driver, and with a fake one."""

import os
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from tests.support import samples
from tests.support.kit import EXTENSION, extension, library, nvidia, package, sh, unpack, wheel

GEMM = """
int cublasCreate_v2(void **handle) {{ return 0; }}
int cublasSgemm_v2(void *h, int t, int u, int m, int n, int k, float *one, float *a, int p, float *b, int q,
                   float *zero, float *c, int r) {{
    for (int i = 0; i < 4; i++) c[i] = a[i % 2] * b[i / 2 * 2] + a[i % 2 + 2] * b[i / 2 * 2 + 1];
    {}
}}
"""


@pytest.fixture
def plain(tmp_path):
    return package(tmp_path, extension())


def statuses(ran):
    return {step["name"]: step["status"] for step in ran.json["steps"]}


def test_the_runner_is_described(offline, fake_driver, plain, monkeypatch):
    fake_driver("80,90,90")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    runner = offline("smoke", plain, "--require-gpu").json["runner"]
    assert (runner["driver"], runner["cuda"], runner["visible_devices"]) == ("580.95.05", "13.0", "2,0")
    assert [(gpu["arch"], gpu["free_mib"], gpu["total_mib"]) for gpu in runner["gpus"]] == [
        ("sm_90", 1024, 81920),
        ("sm_80", 2048, 81920),
    ]


@pytest.mark.parametrize(
    ("driver", "visible", "said"),
    [(None, None, "no NVIDIA driver"), ("", None, "offers no GPU (error 100)"), ("90", "", "CUDA_VISIBLE_DEVICES=''")],
)
def test_without_a_gpu_the_rest_is_skipped_not_passed(offline, fake_driver, plain, monkeypatch, driver, visible, said):
    if driver is not None:
        fake_driver(driver)
    elif Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a driver")
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    ran = offline("smoke", plain, "--test-command", "exit 1")
    assert (ran.code, [name for name, status in statuses(ran).items() if status == "passed"]) == (
        0,
        ["smoke", "prediction"],
    )
    assert said in ran.step("gpu-test")["reason"]
    assert offline("smoke", plain, "--require-gpu").code == 3


@pytest.mark.parametrize(
    ("sickness", "said"),
    [
        ({"init": 34}, "libcuda.so.1 is a stub"),
        ({"init": 803}, "of different versions"),
        ({"init": 100, "nvml": 18}, "of different versions"),
        ({"init": 100}, "NVML sees a GPU"),
        ({"init": 999}, "does not start (error 999)"),
        ({"free": 100}, "too little memory on the Fake 90 (sm_90, 100 of 81920 MiB free)"),
        ({}, "it has a GPU, and the driver's library cannot be loaded"),
    ],
)
def test_a_sick_runner_is_not_blamed_on_the_wheel(offline, fake_driver, plain, sickness, said):
    folder = fake_driver(**sickness)
    if not sickness:
        (folder / "libcuda.so.1").write_bytes(b"\x7fELF, and no more")
    ran = offline("smoke", plain)
    assert (ran.code, said in ran.err, ran.wheel["findings"]) == (3, True, [])
    assert list(statuses(ran).values()) == ["failed", *["skipped"] * 7]


def test_a_wheel_that_links_the_driver_is_not_failed_for_the_lack_of_one(offline, fake_driver, tmp_path):
    path = package(tmp_path, extension("cuInit", links=[samples.driver()]))
    if not Path("/dev/nvidiactl").exists():
        ran = offline("smoke", path)
        assert (ran.code, ran.found, statuses(ran)["smoke"]) == (0, ["warning[driver-link]"], "skipped")
    fake_driver()
    assert statuses(offline("smoke", path))["smoke"] == "passed"


def test_the_toolkits_own_stub_is_recognised(offline, toolkit, plain, tmp_path, monkeypatch):
    (tmp_path / "libcuda.so.1").symlink_to(toolkit / "lib/stubs/libcuda.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "is a stub" in offline("smoke", plain).json["error"]


@pytest.mark.parametrize(
    ("init", "said"),
    [
        ("import absent", "No module named 'absent'"),
        ("print('last words'); import os; os.abort()", "signal 6 (Aborted)\nlast words"),
        ("raise SystemExit", "SystemExit"),
        ("import time\ntime.sleep(600)", 'demo/__init__.py", line 2'),
        (
            "import atexit, ctypes; atexit.register(ctypes.string_at, 0)",
            "after the import, Python was ended by signal 11",
        ),
    ],
)
def test_a_failed_import_is_a_finding(offline, tmp_path, init, said):
    ran = offline("smoke", package(tmp_path, extension(), init=init), "--import-timeout", 3)
    assert (ran.code, ran.step("gpu-test")["status"], ran.found) == (1, "skipped", ["error[import-failed]"])
    assert said.partition("\n")[0] in (message := ran.findings("import-failed")[0]["message"])
    assert said.rpartition("\n")[2] in message


def test_a_library_that_is_loaded_only_later_must_load_if_it_is_the_only_one(offline, tmp_path):
    files = {"demo/libx.so": library(calls=("cublasOld",), links=(samples.cublas(),))}
    alone = offline("smoke", wheel(tmp_path / "a", "demo", files={"demo/__init__.py": "", **files}))
    assert "demo/libx.so does not load" in alone.findings("import-failed")[0]["message"]
    optional = offline("smoke", package(tmp_path / "b", extension(), files=files))
    assert (optional.code, [one["name"] for one in optional.wheel["scenarios"]]) == (0, ["loading demo/libx.so"])


def test_a_library_from_a_global_cuda_fails_if_a_dependency_has_it(offline, links, tmp_path, monkeypatch):
    samples.cublas_wheels(links)
    path = samples.uses_cublas(tmp_path, runpath=samples.TO_CUBLAS)
    (mapped,) = offline("smoke", path).wheel["libraries"]
    assert (mapped["package"], mapped["version"]) == ("nvidia-cublas-cu12", "12.6.0.22")
    asked = "int cublasGetProperty(int which, int *out) { *out = 12 - 5 * which; return 0; }"
    old = samples.global_cuda(tmp_path, libcublas=nvidia("libcublas.so.12", "cublasOld", code=asked))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old))
    ran = offline("smoke", path)
    assert ran.wheel["libraries"] == [
        {"name": "libcublas.so.12", "path": f"{old}/libcublas.so.12", "package": None, "version": "12.7.2"}
    ]
    assert (ran.code, ran.found, ran.step("prediction")["status"]) == (1, ["error[global-library]"], "passed")
    undeclared = offline("smoke", samples.uses_cublas(tmp_path / "other", requires=()))
    assert (undeclared.code, undeclared.found) == (0, ["warning[global-library]"])


def test_an_old_cuda_is_planted(offline, links, tmp_path):
    samples.cusparse_wheels(links, needs="nvidia-nvjitlink-cu12>=12.4.99")
    path = samples.uses_cusparse(tmp_path)
    ran = offline("smoke", path)
    (finding,) = ran.findings("shadowable-library")
    assert (ran.code, statuses(ran)["smoke"], statuses(ran)["old-cuda"], ran.found) == (
        1,
        "passed",
        "failed",
        ["error[shadowable-library]"],
    )
    assert all(text in finding["message"] for text in ("nvidia-nvjitlink-cu12==12.0.76", "nvJitLink_12_4"))
    assert (finding["binary"], finding["library"]) == (f"demo/{EXTENSION}", "libnvJitLink.so.12")
    assert offline("smoke", path, "--no-old-cuda").code == offline("smoke", path, "--fail-on", "never").code == 0
    patched = offline("smoke", offline("patch", path, "-o", "out").path)
    assert (patched.found, statuses(patched)["old-cuda"], statuses(patched)["lowest"]) == ([], "passed", "passed")


def test_the_lowest_versions_are_tried_and_a_finding_can_be_silenced(offline, links, tmp_path):
    samples.cublas_wheels(links)
    ran = offline("smoke", path := samples.uses_cublas(tmp_path, "cublasNew", rpath=samples.TO_CUBLAS))
    assert (ran.code, ran.found, statuses(ran)["old-cuda"]) == (1, ["error[loose-bound]"], "passed")
    assert "With nvidia-cublas-cu12 12.0.1.189" in ran.findings("loose-bound")[0]["message"]
    Path("pyproject.toml").write_text('[[tool.cuwheel.ignore]]\nrule = "loose-bound"\nreason = "known"\n')
    assert offline("smoke", path).code == 0


def test_a_floor_on_any_package_is_tried(offline, links, tmp_path):
    for version, code in {"1.0": "", "2.0": "new = 1"}.items():
        wheel(links, "helper", version, {"helper.py": code})
    ran = offline("smoke", package(tmp_path, extension(), ["helper>=1"], init="from helper import new"))
    assert (ran.found, statuses(ran)["prediction"]) == (["error[loose-bound]"], "passed")


def test_a_disagreement_with_the_model_is_reported(offline, links, tmp_path):
    """The preload is hidden from a reader of the code."""
    samples.cublas_wheels(links)
    preload = "import ctypes; ctypes.CDLL(__path__[0] + '/../nvidia/cublas/lib/libcublas.so.12')"
    init = f"exec(bytes.fromhex('{preload.encode().hex()}'))\nfrom . import _core\n"
    ran = offline("smoke", samples.uses_cublas(tmp_path, init=init), "--no-lowest", "--no-old-cuda")
    assert (ran.code, ran.found) == (0, ["warning[check-disagrees]"])
    assert "predicted to fail (libcublas.so.12 is not found), and worked" in ran.step("prediction")["reason"]


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("return 0;", "passed", ""),
        ("return c[3] = 0;", "failed", "computed [19.0, 43.0, 22.0, 0.0] instead of [19, 43, 22, 50]"),
        ("return 13;", "failed", "cublasSgemm_v2 returned 13"),
        ("__builtin_trap();", "failed", "signal 4"),
    ],
)
def test_an_operation_goes_through_the_copy_that_the_wheel_loaded(
    offline, fake_driver, links, tmp_path, ending, status, said
):
    fake_driver()
    blas = nvidia("libcublas.so.12", "cublasOld", code=GEMM.format(ending))
    wheel(links, "nvidia-cublas-cu12", "12.6.0.22", {"nvidia/cublas/lib/libcublas.so.12": blas})
    ran = offline("smoke", samples.uses_cublas(tmp_path, rpath=samples.TO_CUBLAS))
    (operation,) = ran.wheel["operations"]
    assert (operation["name"], operation["status"], said in operation["reason"]) == ("libcublas.so.12", status, True)
    assert (ran.code, ran.found) == ((0, []) if status == "passed" else (1, ["error[library-failed]"]))


def test_the_test_command_sees_the_installed_wheel_and_not_the_source(offline, fake_driver, plain, tmp_path):
    fake_driver()
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/__init__.py").write_text("raise ImportError")
    ran = offline("smoke", plain, "--require-gpu", "--test-command", "python -I -c 'import demo._core'")
    assert (ran.code, ran.step("gpu-test")["status"]) == (0, "passed")


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("exit 4", "exited with 4."),
        ("python -c 'import os; os.abort()'; exit $?", "signal 6"),
        ("sleep 600", "time limit"),
    ],
)
def test_a_failing_test_command_leaves_its_last_output_and_no_process(offline, fake_driver, plain, ending, said):
    fake_driver()
    command = f"setsid sleep 600 & echo $! > daemon; sleep 600 & echo $! > child; echo wrong answer; {ending}"
    ran = offline("smoke", plain, "--test-command", command, "--test-timeout", 2)
    message = ran.findings("test-failed")[0]["message"]
    assert (ran.code, said in message, "\nwrong answer" in message) == (1, True, True)
    for name in ("daemon", "child"):
        status = Path("/proc", Path(name).read_text().strip(), "stat")
        assert not status.exists() or status.read_text().split()[2] == "Z"


def test_junit_is_written_beside_the_usual_format(offline, fake_driver, plain):
    fake_driver()
    ran = offline("smoke", plain, "--junit", "reports/smoke.xml", "--test-command", r"printf '<&\033[0m\001'; exit 1")
    root = ET.parse("reports/smoke.xml").getroot()
    cases = {case.get("name"): case[0].tag for case in root.iter("testcase")}
    assert (ran.json["ok"], root.get("failures"), root.get("errors"), root.get("tests")) == (False, "2", "0", "9")
    assert [cases[name] for name in ("smoke", "kernels", "gpu-test")] == ["system-out", "skipped", "failure"]
    assert "<&" in root.find(".//testcase[@name='test-failed']/failure").text
    fake_driver(init=34)
    assert ET.fromstring(offline("smoke", plain, "--format", "junit").out).get("errors") == "1"


def test_an_existing_environment_is_used_as_it_is(offline, links, tmp_path):
    made = samples.cublas_wheels(links)
    sh(sys.executable, "-m", "venv", "--without-pip", "env")
    site = unpack(next(tmp_path.glob("env/lib/*/site-packages")), made["12.4.2.65"])
    ran = offline("smoke", samples.uses_cublas(tmp_path, rpath=samples.TO_CUBLAS), "--python", "env")
    assert (ran.code, ran.wheel["libraries"][0]["version"], statuses(ran)["lowest"]) == (0, "12.4.2.65", "skipped")
    before = sorted(site.rglob("*"))
    installed = offline("smoke", "demo", "--python", "env/bin/python")
    assert (installed.code, installed.wheel["path"]) == (0, str(site / "demo-1.0.dist-info"))
    assert (installed.wheel["libraries"], sorted(site.rglob("*"))) == (ran.wheel["libraries"], before)
    assert offline("smoke", "demo", "--python", os.devnull).code == 2
