"""Run the `ship` action's step in an old Debian, as GitHub's runner does in a job that has a `container`.

The runner mounts its work folder at /__w and its tool cache at /__t, and runs each step within, with the image's
variables and its own. The step's script is read from action.yml.

From the shared fixtures and helpers:
- `Container` is a copy of a Debian with glibc 2.31, g++ 10, Python 3.9 and no CUDA. `PYTHON_PREFIX` has Python 3.12.
- `Ran` holds an exit code, the output and the JSON report. Its `found` lists the first wheel's errors and warnings.
  Its `path` is that wheel's file, and `step(name)` is the report's entry for one stage, such as `build`.
- `container.host` turns a path within the container into a path on this machine.
- `assert_gemm_works_in` installs a wheel of examples/gemm in the container, and imports it.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.containers import PLATFORM_TAG, PYTHON_PREFIX, SYSTEM_PATH, Container, assert_gemm_works_in
from tests.support.kit import REPO_ROOT, Ran, run_checked

pytestmark = pytest.mark.slow
WORKSPACE = "/__w/gemm/gemm"
CUWHEEL_CHECKOUT = "/__w/_actions/OWNER/cuwheel/COMMIT"
TEMP = "/__w/_temp"
RUNNERS_USER = 1001  # it owns the work folder on a hosted runner, and the image has no such account
RUNNERS_VARIABLES = {
    "CI": "true",
    "GITHUB_ACTIONS": "true",
    "GITHUB_ACTION_PATH": f"{CUWHEEL_CHECKOUT}/actions/ship",
    "GITHUB_OUTPUT": f"{TEMP}/output",
    "GITHUB_STEP_SUMMARY": f"{TEMP}/summary",
    "GITHUB_WORKSPACE": WORKSPACE,
    "HOME": "/github/home",
    "RUNNER_OS": "Linux",
    "RUNNER_TEMP": TEMP,
    "RUNNER_TOOL_CACHE": "/__t",
}
NEWER_PYTHON = f"{PYTHON_PREFIX}/bin/python"


@pytest.fixture
def container(tmp_path):
    """Yield a container with the runner's mounts, and examples/gemm checked out. Its gigabytes are removed after."""
    job = Container.create(tmp_path / "root")
    job.mounts = {"/__w": tmp_path / "work", "/__t": tmp_path / "tools", "/github/home": tmp_path / "home"}
    for folder in job.mounts.values():
        folder.mkdir()
    job.host(TEMP).mkdir()
    job.copy_cuwheel(CUWHEEL_CHECKOUT)
    shutil.copytree(REPO_ROOT / "examples/gemm", job.host(WORKSPACE))
    yield job
    shutil.rmtree(tmp_path)


def ship(container, inputs, user=0):
    """Run the action's step with these inputs. Return a `Ran`, whose `err` is the step's log."""
    action = yaml.safe_load((REPO_ROOT / "actions/ship/action.yml").read_text())
    (step,) = action["runs"]["steps"]
    container.host(f"{TEMP}/step").write_text(step["run"])
    run_checked(
        "chown", "--recursive", f"{RUNNERS_USER}:{RUNNERS_USER}", container.host("/__w"), container.host("/github/home")
    )
    defaults = {name: definition.get("default", "") for name, definition in action["inputs"].items()}
    variables = RUNNERS_VARIABLES | {"CUWHEEL_ACTION_INPUTS": json.dumps(defaults | inputs)}

    done = container.run(inputs.get("python", "python3"), "-I", f"{TEMP}/step", cwd=WORKSPACE, user=user, **variables)

    report = ""
    if container.host(f"{TEMP}/output").exists():
        report = container.host(read_output(container, "report")).read_text()
    return Ran(done.returncode, report, done.stdout + done.stderr, lambda path: container.host(Path(WORKSPACE, path)))


def read_output(container, name):
    """Return one of the step's outputs that has a single line."""
    return re.search(rf"^{name}<<\w+\n(.*)", container.host(f"{TEMP}/output").read_text(), re.MULTILINE)[1]


def remove_compilers(container):
    """Make the image a slim one."""
    container.sh("apt-get purge --yes --autoremove g++ gcc cpp make binutils; ! command -v cc")


def test_the_images_own_compiler_gives_a_wheel_for_its_glibc(container):
    ran = ship(container, {"python": NEWER_PYTHON, "arch": "90", "manylinux": "2_31"})

    assert ran.code == 0, ran.err
    assert ran.found == []
    assert ran.path.name == f"gemm-0.1.0-cp310-abi3-{PLATFORM_TAG}.whl"
    assert ran.step("build")["reason"].endswith("with gcc 10")
    assert ran.step("smoke")["status"] == "passed"
    assert ran.wheel["binaries"][0]["sass"] == ["sm_90"]
    assert read_output(container, "cuda-root").startswith("/__t/cuwheel/")
    assert_gemm_works_in(container, read_output(container, "wheel"))


def test_a_user_who_is_not_root_ships_in_an_image_with_no_compiler(container):
    remove_compilers(container)
    container.variables["PATH"] = f"{PYTHON_PREFIX}/bin:{SYSTEM_PATH}"

    ran = ship(container, {"arch": "90"}, user=RUNNERS_USER)

    assert ran.code == 0, ran.err
    assert ran.found == []
    assert ran.path.name.endswith("-manylinux_2_28_x86_64.whl")  # as the project's settings ask
    assert ran.path.stat().st_uid == RUNNERS_USER
    assert "conda-forge's gcc" in ran.step("build")["reason"]
    assert read_output(container, "cuda-root").startswith(f"{TEMP}/cuwheel/")  # the tool cache is root's
    assert_gemm_works_in(container, read_output(container, "wheel"))


def test_a_python_that_is_too_old_is_refused_with_the_path_of_one_that_will_do(container):
    ran = ship(container, {})

    assert ran.code == 3
    assert "Python 3.10 or later is needed, and /usr/bin/python3 is 3.9" in ran.err
    assert f"`python: {NEWER_PYTHON}`" in ran.err

    shutil.rmtree(container.host(PYTHON_PREFIX))
    ran = ship(container, {})

    assert ran.code == 3
    assert "actions/setup-python" in ran.err
    assert "Traceback" not in ran.err


def test_a_python_without_pip_is_refused_with_the_package_to_install(container):
    container.sh(f"rm -r {PYTHON_PREFIX}/lib/python3.12/ensurepip {PYTHON_PREFIX}/lib/python3.12/site-packages/pip*")

    ran = ship(container, {"python": NEWER_PYTHON})

    assert ran.code == 3
    assert f"{NEWER_PYTHON} has no pip; install it" in ran.err
    assert "Traceback" not in ran.err


def test_a_missing_compiler_is_named_if_none_may_be_fetched(container):
    remove_compilers(container)

    ran = ship(container, {"python": NEWER_PYTHON, "host-compiler": "system", "components": "nvcc"})

    assert ran.code == 3
    assert "::error title=cuwheel::the C++ compiler g++ is not installed; install" in ran.err
