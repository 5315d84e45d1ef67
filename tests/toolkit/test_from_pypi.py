"""The real CUDA 13.0 from PyPI, which the `toolkit` fixture installs: moving it, finding it again, and wrong names.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- `toolkit` is the root folder of a real CUDA 13.0 with cuBLAS.
- `clone_tree` copies a folder, and `read_dynamic_entries` reads the libraries that an ELF file needs.
- `assert_error` checks a run's exit code and its message. Exit code 2 means bad input.
"""

import pytest

from tests.support.errors import assert_error
from tests.support.kit import clone_tree, read_dynamic_entries, run_checked

USES_THE_DRIVER = """
#include <cuda.h>
#include <cub/cub.cuh>
int main() { CUdeviceptr p; return cuInit(0) + cuMemAlloc(&p, 1); }
"""


def test_the_toolkit_can_be_moved_and_links_the_driver(toolkit, tmp_path):
    moved = clone_tree(toolkit, tmp_path / "moved")
    (tmp_path / "main.cu").write_text(USES_THE_DRIVER)

    linked_files = run_checked(moved / "bin/nvcc", "main.cu", "-lcuda", "-Xlinker=--trace", "-arch=sm_90").splitlines()

    assert [path for path in linked_files if "libcuda" in path and str(moved) not in path] == []
    assert "libcuda.so.1" in read_dynamic_entries(tmp_path / "a.out")["NEEDED"]


def test_a_cached_toolkit_needs_no_index(cuwheel, toolkit):
    # A component is one piece of a toolkit, such as nvcc or cuBLAS.
    ran = cuwheel("toolkit", "install", "13.0", "--components", "cuBLAS", "--no-index")

    assert ran.json["toolkit"]["root"] == str(toolkit)
    assert ran.json["toolkit"]["components"]["nvcc"].startswith("13.0.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["13.99"], "there is no CUDA 13.99"),
        (["13.0", "--components", "cublass"], "did you mean cublas?"),
    ],
)
def test_a_toolkit_that_does_not_exist(cuwheel, arguments, message):
    assert_error(cuwheel("toolkit", "install", *arguments), 2, message)
