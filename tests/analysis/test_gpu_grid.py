"""Test the grid in the report of `cuwheel check`, which says whether the wheel runs on each GPU with each driver.

An entry is `native` if the wheel has machine code for the GPU, `JIT` if the driver must compile the wheel's PTX
(NVIDIA's intermediate code), and otherwise `fails`. `sm_80` is a target for machine code, and `compute_80` for PTX.

From the shared fixtures and helpers:
- `check_kernels` compiles a wheel with CUDA 13.0, and runs `cuwheel check` on it. Each argument is a library, as a list
  with one string of targets for each of its fatbins (containers of GPU code).
- `offline` runs cuwheel with no package index and an empty cache.
- `gpu` gives the real GPU's architecture and its driver's CUDA version, and `ENV_TO_FIND_DRIVER` lets a child process
  find it.
- `prepared.GRID` lists the targets of some prebuilt wheels. In each, `launchN` returns 0 if its Nth kernel runs.
"""

import pytest

from cuwheel.catalog import releases
from tests.support import prepared
from tests.support.kit import ENV_TO_FIND_DRIVER, run_python, unzip_wheels


def test_markdown_has_the_grid(check_kernels):
    markdown = check_kernels(["sm_80 compute_80"], flags=["--format", "markdown"]).out

    rows = [line.strip(" |").split(" | ") for line in markdown.splitlines() if line.startswith("| ")]
    with_newest_driver = {cells[0]: cells[-1] for cells in rows}
    assert with_newest_driver["Turing (sm_75)"] == "fails"
    assert with_newest_driver["Ada (sm_89)"] == "native"
    assert with_newest_driver["Hopper (sm_90)"] == "JIT"
    assert "Kepler (sm_35)" not in with_newest_driver
    assert "Rubin (sm_107)" not in with_newest_driver  # no driver of the grid supports it


def launches_every_kernel(library_path, kernel_count, allows_jit):
    """Return whether all of a library's kernels run on this machine's GPU."""
    code = (
        "import ctypes\n"
        f"library = ctypes.CDLL('{library_path}')\n"
        f"print(max(getattr(library, f'launch{{number}}')() for number in range({kernel_count})))"
    )
    done = run_python(code, **ENV_TO_FIND_DRIVER, CUDA_DISABLE_PTX_JIT=int(not allows_jit), CUDA_CACHE_DISABLE=1)
    return done.stdout == "0\n"


@pytest.mark.gpu
@pytest.mark.parametrize("fatbins", prepared.GRID, ids="+".join)
def test_the_grid_agrees_with_a_launch(gpu, offline, tmp_path, tmp_path_factory, fatbins):
    arch, cuda = gpu
    # The folder `grid` has one wheel for each entry of GRID. It is built now unless it was prepared beforehand.
    (path,) = (prepared.get("grid", tmp_path_factory.getbasetemp()) / "+".join(fatbins)).iterdir()
    library_path = unzip_wheels(tmp_path / "site", path) / "demo/liba.so"

    ran = offline("check", path, "--arch", arch, "--driver", cuda)
    runs = launches_every_kernel(library_path, len(fatbins), allows_jit=True)
    runs_without_jit = launches_every_kernel(library_path, len(fatbins), allows_jit=False)

    row = next(row["drivers"] for row in ran.wheel["grid"] if row["arch"] == arch)
    predicted = row[str(releases.parse_driver(cuda))]
    if runs_without_jit:
        assert predicted == "native"
    elif runs:
        assert predicted == "JIT"
    else:
        assert predicted == "fails"
    assert ran.code == (0 if runs else 1)
