"""Test the verdicts of `cuwheel smoke` against real kernel launches, and on torch and CuPy. Skip without a GPU.

`cuwheel smoke` installs a wheel, imports it and, with a GPU, runs it. It reports in named steps.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `prepared.get` returns a folder of wheels that a recipe in support/prepared.py has built.
- `prepared.KERNEL_CASES` names wheels with code for various GPUs. Each library's `launch0` returns CUDA's status.
- The recipe `unpatched` has a wheel with no search path to the cudart that it requires, and the same wheel fixed.
- `ENV_TO_FIND_DRIVER` has the variables with which a child process finds the real driver.
- `gpu` is the first GPU's architecture and its driver's CUDA version, and skips the test without a GPU.
"""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from cuwheel.host.disk import read_ld_so_cache
from tests.support import prepared
from tests.support.kit import ENV_TO_FIND_DRIVER, REPO_ROOT, run_checked, run_python, unzip_wheels, uv_install

pytestmark = pytest.mark.gpu

# The rule that smoke must report for each CUDA error of a launch. 209 is "no kernel image for this GPU", and 222 is
# "unsupported PTX version". Relocatable code gives 500, "symbol not found", instead of 209.
RULES_BY_STATUS = {"209": "missing-arch", "222": "ptx-too-new", "500": "missing-arch"}


def launch_kernels(site):
    """Launch the first kernel of each library of an installed `demo`, and return the status of each by its path."""
    script = f"""
import ctypes, pathlib
for path in sorted(pathlib.Path({str(site)!r}).glob("demo/*.so")):
    library = ctypes.CDLL(str(path))
    print("demo/" + path.name, library.launch0())
"""
    return dict(line.split() for line in run_python(script, **ENV_TO_FIND_DRIVER).stdout.splitlines())


@pytest.fixture(scope="module")
def prepared_folder(gpu, tmp_path_factory):
    """Return a function that gives the folder of one of the recipes in prepared.py."""
    return lambda name: prepared.get(name, tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def python_with_packages(gpu, tmp_path_factory):
    """Return a Python that has torch and CuPy: the running Python, or else a new virtual environment."""
    if importlib.util.find_spec("torch") and importlib.util.find_spec("cupy"):
        return sys.executable
    folder = tmp_path_factory.mktemp("packages")
    run_checked(sys.executable, "-m", "venv", "--without-pip", folder)
    uv_install(next(folder.glob("lib/*/site-packages")), "torch==2.11.0", "cupy-cuda13x")
    return str(folder / "bin/python")


@pytest.mark.parametrize("case", prepared.KERNEL_CASES)
def test_the_verdict_matches_a_real_launch(prepared_folder, offline, tmp_path, case):
    (built,) = (prepared_folder("kernels") / case).glob("*.whl")
    statuses = launch_kernels(unzip_wheels(tmp_path / "site", built))
    expected = [(binary, RULES_BY_STATUS[status]) for binary, status in statuses.items() if status != "0"]

    ran = offline("smoke", built, "--require-gpu")

    print(case, statuses, ran.step("kernels")["reason"])
    assert statuses
    assert [(finding["binary"], finding["rule"]) for finding in ran.wheel["findings"]] == expected
    assert ran.code == len(expected)  # no case has more than one finding, and a finding gives exit code 1


# An operation is a small test computation that smoke runs with a library that the package has loaded.
# Two modules of CuPy need cuTENSOR, which is not installed, and doctor's verdict counts the notes on them.
@pytest.mark.parametrize(
    ("name", "min_operations", "verdict"), [("torch", 10, "all is well"), ("cupy", 5, "can be loaded, with")]
)
def test_installed_packages_pass_with_no_settings(python_with_packages, cuwheel, name, min_operations, verdict):
    ran = cuwheel("smoke", name, "--python", python_with_packages, "--no-index")

    for step in ran.json["steps"]:
        print(step["name"], step["status"], step["seconds"], step["reason"])
    assert ran.code == 0, ran.wheel["findings"]
    assert ran.found == [], ran.wheel["findings"]
    assert ran.step("kernels")["status"] == "passed"
    passed_operations = [operation for operation in ran.wheel["operations"] if operation["status"] == "passed"]
    assert len(passed_operations) >= min_operations

    diagnosis = cuwheel("doctor", name, "--python", python_with_packages)

    assert verdict in diagnosis.step("doctor")["reason"]
    assert diagnosis.found == []
    assert diagnosis.step("doctor")["status"] == "passed"
    assert "nothing was tried on a GPU" not in diagnosis.step("doctor")["reason"]


def test_a_wheel_that_picks_up_the_global_cuda_fails_until_it_is_patched(
    prepared_folder, cuwheel, tmp_path, monkeypatch
):
    folder = prepared_folder("unpatched")
    # The test needs a cudart outside the environment. If the machine has none, put a copy on LD_LIBRARY_PATH.
    if "libcudart.so.13" not in read_ld_so_cache():
        global_cuda = unzip_wheels(tmp_path / "global", *folder.glob("nvidia*.whl")) / "nvidia/cu13/lib"
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{global_cuda}:{ENV_TO_FIND_DRIVER['LD_LIBRARY_PATH']}")
    from_folder = ("--no-index", "--find-links", folder)

    unpatched = cuwheel("smoke", *folder.glob("demo*.whl"), *from_folder)
    patched = cuwheel("smoke", *folder.glob("patched/*.whl"), *from_folder)

    assert unpatched.code == 1
    assert unpatched.found == ["error[global-library]"]
    assert patched.code == 0
    assert patched.found == []
    assert patched.step("libraries")["status"] == "passed"


@pytest.mark.parametrize("name", ["gemm", "sparse"])
def test_the_examples_pass_with_their_own_tests(prepared_folder, python_with_packages, cuwheel, tmp_path, name):
    """A .pth file lends NVIDIA's packages and pytest from other environments, so no network is needed."""
    run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    borrowed_sites = run_checked(python_with_packages, "-c", "import site; print(*site.getsitepackages())").split()
    borrowed_sites.append(str(Path(pytest.__file__).parent.parent))
    (site / "more.pth").write_text("\n".join(borrowed_sites))
    unzip_wheels(site, *prepared_folder("examples").glob(f"{name}*.whl"))
    tests = shutil.copytree(REPO_ROOT / "examples" / name / "tests", "tests")

    ran = cuwheel("smoke", name, "--python", "env", "--no-index", "--test-command", f"python -m pytest -q {tests}")

    assert ran.code == 0, ran.out
    for step in ("kernels", "libraries", "gpu-test"):
        assert ran.step(step)["status"] == "passed", ran.out
    assert {operation["status"] for operation in ran.wheel["operations"]} == {"passed"}
