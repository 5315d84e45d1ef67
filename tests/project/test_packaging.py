"""How cuwheel itself is installed: by pip, from a wheel or from git, and by the launcher, from its locks.

The launcher is scripts/run.py. It installs cuwheel's dependencies into a cached environment, from *locks*: the files of
pinned requirements in scripts/locks. `cuwheel ship` builds and tests a wheel, and prints its path last.

From the shared fixtures and helpers:
- `plain_gemm` copies examples/gemm, a small project that uses cuBLAS, without its settings.
- `run_checked` runs a program, asserts that it succeeds, and returns its output.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from cuwheel.storage.cache import default_cache_folder
from tests.support.kit import REPO_ROOT, run_captured, run_checked
from tests.support.projects import plain_gemm

# Runs a program from the launcher's smallest lock, `bench`.
RUN_FROM_A_LOCK = """
import launcher, os
python = launcher.ensure_environment(['bench'])
os.execl(python, python, '-m', 'wheel', 'version')
"""


def as_git_requirement(source):
    """Commit a folder to a new repository, and return the requirement that installs it from there."""
    run_checked("git", "init", "-q", cwd=source)
    run_checked("git", "add", ".", cwd=source)
    run_checked("git", "-c", "user.name=tests", "-c", "user.email=tests@localhost", "commit", "-qm", "all", cwd=source)
    return f"git+{source.as_uri()}"


def as_wheel(source):
    """Build a folder into a wheel, by way of its sdist, and return the wheel's path."""
    run_checked(
        find_uv_bin(),
        "build",
        "--python",
        sys.executable,
        "--cache-dir",
        default_cache_folder() / "uv",
        "-o",
        "dist",
        source,
    )
    (wheel,) = Path.cwd().glob("dist/*.whl")
    return wheel


@pytest.mark.parametrize("make_requirement", [as_wheel, pytest.param(as_git_requirement, marks=pytest.mark.slow)])
def test_pip_installs_a_cuwheel_that_ships(tmp_path, make_requirement):
    ignored = shutil.ignore_patterns(".git", ".*_cache", ".venv", "wheelhouse")
    source = shutil.copytree(REPO_ROOT, tmp_path / "source", ignore=ignored)
    requirement = make_requirement(source)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
    run_checked(
        sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-compile", requirement, env=env
    )
    shutil.rmtree(source)

    done = run_captured("env/bin/cuwheel", "ship", plain_gemm("gemm"), "--arch", "90", env=env)

    assert done.returncode == 0, done.stderr
    assert (tmp_path / done.stdout.splitlines()[-1]).is_file()
    shutil.rmtree("env")  # it is large, and pytest would keep it


def test_the_locks_hold_hashes_and_no_url():
    for lock in (REPO_ROOT / "scripts/locks").iterdir():
        _header, *entries = re.split(r"(?m)^(?=\w)", lock.read_text())
        assert entries
        for entry in entries:
            assert "--hash=sha256:" in entry
            assert "://" not in entry
    assert "cuwheel " in run_checked(sys.executable, REPO_ROOT / "scripts/run.py", "--version")


def test_the_launcher_repairs_its_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    command = (sys._base_executable, "-E", "-c", RUN_FROM_A_LOCK)
    run_checked(*command, cwd=REPO_ROOT / "scripts")
    (environment,) = Path("cache/environments").iterdir()

    for pattern in ("locks/bench/wheel/__main__.py", "lib/*/site-packages/locks.pth"):
        next(environment.glob(pattern)).write_text("")
        assert run_checked(*command, cwd=REPO_ROOT / "scripts").startswith("wheel ")

    assert os.listdir("cache/environments") == [environment.name]
