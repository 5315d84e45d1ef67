"""cuwheel works on the oldest and the newest Python that its classifiers claim.

The launcher is scripts/run.py. It installs cuwheel's dependencies from *locks*, the files of pinned requirements in
scripts/locks.

From the shared fixtures and helpers:
- `conda_program` installs a program from conda-forge, and returns its path.
- `samples.write_cublas_wheels` publishes tiny versions of cuBLAS in the folder `links`, the older ones without
  `cublasNew`. A wheel that calls that function and allows every version gets the error `loose-bound`.
- `Ran` holds a finished run of cuwheel. Its `found` lists the report's errors and warnings as `severity[rule]`.
"""

import re

import pytest

from cuwheel.config import Settings
from cuwheel.remote.uv import Uv, UvOverrides
from tests.support import samples
from tests.support.kit import REPO_ROOT, Ran, run_captured
from tests.support.tools import conda_program

CLAIMED_VERSIONS = re.findall(r"Python :: (3\.\d+)", (REPO_ROOT / "pyproject.toml").read_text())
MAINTAINERS_LOCKS = ("abi", "bench", "fuzz")  # these need not install everywhere

pytestmark = pytest.mark.parametrize("version", [CLAIMED_VERSIONS[0], CLAIMED_VERSIONS[-1]])


def read_pins():
    """Yield each `name==version` of the locks, with its marker and without its hashes."""
    for lock in (REPO_ROOT / "scripts/locks").iterdir():
        if lock.stem not in MAINTAINERS_LOCKS:
            for line in re.findall(r"(?m)^\w.*", lock.read_text()):
                yield line.rstrip("\\ ")


@pytest.mark.parametrize("platform", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "x86_64-pc-windows-msvc"])
def test_the_locks_have_wheels(version, platform):
    """The launcher compiles nothing, so every pin needs a wheel."""
    uv = Uv(Settings().package_source_options)
    target = (f"--python-version={version}", f"--python-platform={platform}")

    # With no constraints `files`, and no URLs or requirements to force on uv, this is
    # a plain `uv pip compile` of the pins.
    resolved = uv.compile(list(read_pins()), "--no-deps", *target, files={}, corrections=UvOverrides())

    assert "lief==" in resolved.stdout, resolved.log.message


def test_the_launcher_checks_a_wheel_and_python_prints_no_warning(version, links, tmp_path):
    samples.write_cublas_wheels(links)
    wheel = samples.write_demo_using_cublas(tmp_path, "cublasNew", rpath=samples.RPATH_TO_CUBLAS)
    python = conda_program(f"python={version}", f"python{version}")
    flags = ("--no-index", "--find-links", links, "--format", "json")

    done = run_captured(python, REPO_ROOT / "scripts/run.py", "check", wheel, *flags)

    other_than_progress = [line for line in done.stderr.splitlines() if not line.startswith("[")]
    assert other_than_progress == []
    assert Ran(done.returncode, done.stdout, done.stderr).found == ["error[loose-bound]"]
