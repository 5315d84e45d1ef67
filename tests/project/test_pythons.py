"""The oldest and the newest Python that the package claims."""

import re
import subprocess

import pytest

from cuwheel.config import Settings
from cuwheel.remote.uv import Uv
from tests.support import samples
from tests.support.kit import ROOT, Ran
from tests.support.tools import conda_program

CLAIMED = re.findall(r"Python :: (3\.\d+)", (ROOT / "pyproject.toml").read_text())
pytestmark = pytest.mark.parametrize("version", [CLAIMED[0], CLAIMED[-1]])


@pytest.mark.parametrize("platform", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "x86_64-pc-windows-msvc"])
def test_the_locks_have_wheels(version, platform):
    """The launcher compiles nothing."""
    locks = [lock for lock in (ROOT / "scripts/locks").iterdir() if lock.stem not in ("abi", "bench", "fuzz")]
    pins = [line.rstrip("\\ ") for lock in locks for line in re.findall(r"(?m)^\w.*", lock.read_text())]
    target = (f"--python-version={version}", f"--python-platform={platform}")
    assert "lief==" in Uv(Settings().index_options).compile(pins, "--no-deps", *target)


def test_the_launcher_checks_a_wheel_and_python_has_no_complaint(version, links, tmp_path):
    samples.cublas_wheels(links)
    path = samples.uses_cublas(tmp_path, "cublasNew", rpath=samples.TO_CUBLAS)
    launcher = (conda_program(f"python={version}", f"python{version}"), ROOT / "scripts/run.py")
    flags = ("--no-index", "--find-links", links, "--format", "json")
    done = subprocess.run([*launcher, "check", path, *flags], capture_output=True, text=True, check=False)
    assert [line for line in done.stderr.splitlines() if not line.startswith("[")] == []
    assert Ran(done.returncode, done.stdout, done.stderr).found == ["error[loose-bound]"]
