"""smoke's verdicts against real launches, and on the packages that people use. Skips without a GPU."""

import importlib.metadata
import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from cuwheel.loader.disk import loader_cache
from tests.support import prepared
from tests.support.kit import DRIVER, python, sh, unpack, uv_install

pytestmark = pytest.mark.gpu
LAUNCH = """
import ctypes, pathlib
for path in sorted(pathlib.Path({!r}).glob("demo/*.so")):
    library = ctypes.CDLL(str(path))
    print(f"demo/{{path.name}}", library.launch0())
"""
RULES = {"209": "missing-arch", "222": "ptx-too-new", "500": "missing-arch"}  # 500 is what relocatable code gives


@pytest.fixture(scope="module")
def made(gpu, tmp_path_factory):
    return lambda name: prepared.get(name, tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def packages(gpu, tmp_path_factory):
    """A Python that has torch and CuPy: this one, or a new one."""
    if importlib.util.find_spec("torch") and importlib.util.find_spec("cupy"):
        return sys.executable
    sh(sys.executable, "-m", "venv", "--without-pip", folder := tmp_path_factory.mktemp("packages"))
    uv_install(next(folder.glob("lib/*/site-packages")), "torch==2.11.0", "cupy-cuda13x")
    return str(folder / "bin/python")


@pytest.mark.parametrize("case", prepared.KERNELS)
def test_the_verdict_matches_a_real_launch(made, offline, tmp_path, case):
    (path,) = (made("kernels") / case).glob("*.whl")
    launched = python(LAUNCH.format(str(unpack(tmp_path / "site", path))), **DRIVER).stdout.splitlines()
    expected = [(binary, RULES[status]) for binary, status in map(str.split, launched) if status != "0"]
    ran = offline("smoke", path, "--require-gpu")
    print(case, launched, ran.step("kernels")["reason"])
    assert launched
    assert ([(one["binary"], one["rule"]) for one in ran.wheel["findings"]], ran.code) == (expected, len(expected))


@pytest.mark.parametrize(("name", "least"), [("torch", 10), ("cupy", 5)])
def test_installed_packages_pass_with_no_settings(packages, cuwheel, name, least):
    ran = cuwheel("smoke", name, "--python", packages, "--no-index")
    print(
        *(f"{step['name']} {step['status']} {step['seconds']} {step['reason']}" for step in ran.json["steps"]), sep="\n"
    )
    assert (ran.code, ran.found, ran.step("kernels")["status"]) == (0, [], "passed"), ran.wheel["findings"]
    assert len([one for one in ran.wheel["operations"] if one["status"] == "passed"]) >= least
    assert "all is well" in cuwheel("doctor", name, "--python", packages).step("doctor")["reason"]


def test_a_wheel_that_picks_up_the_global_cuda_fails_until_it_is_patched(made, cuwheel, tmp_path, monkeypatch):
    folder = made("unpatched")
    if "libcudart.so.13" not in loader_cache():
        planted = unpack(tmp_path / "global", *folder.glob("nvidia*.whl")) / "nvidia/cu13/lib"
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{planted}:{DRIVER['LD_LIBRARY_PATH']}")
    flags = ("--no-index", "--find-links", folder)
    ran = cuwheel("smoke", *folder.glob("demo*.whl"), *flags)
    assert (ran.code, ran.found) == (1, ["error[global-library]"])
    ran = cuwheel("smoke", *folder.glob("patched/*.whl"), *flags)
    assert (ran.code, ran.found, ran.step("libraries")["status"]) == (0, [], "passed")


@pytest.mark.parametrize("name", ["gemm", "sparse"])
def test_the_examples_pass_with_their_own_tests(made, packages, cuwheel, tmp_path, name):
    """In an environment that sees NVIDIA's packages of another, which no network is needed for."""
    sh(sys.executable, "-m", "venv", "--without-pip", "env")
    folders = sh(packages, "-c", "import site; print(*site.getsitepackages())").split()
    pytests = str(Path(pytest.__file__).parent.parent)
    inside = next(tmp_path.glob("env/lib/*/site-packages"))
    (inside / "more.pth").write_text("\n".join([*folders, pytests]))
    unpack(inside, *made("examples").glob(f"{name}*.whl"))
    tests = shutil.copytree(prepared.ROOT / "examples" / name / "tests", "tests")
    ran = cuwheel("smoke", name, "--python", "env", "--no-index", "--test-command", f"python -m pytest -q {tests}")
    assert (ran.code, [ran.step(step)["status"] for step in ("kernels", "libraries", "gpu-test")]) == (
        0,
        ["passed"] * 3,
    ), ran.out
    assert {one["status"] for one in ran.wheel["operations"]} == {"passed"}
