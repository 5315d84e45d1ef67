"""What a build is given: the toolkit's components, search paths, and the number of parallel jobs.

A component is a part of the CUDA toolkit that can be installed separately. A job is allowed 2 GiB of memory, or 4 GiB
in a build against torch.

The marker `quick` is on tests that need no download, and `-m quick` runs only those.
"""

import os

import pytest

from cuwheel.build import environment, parallelism
from cuwheel.build.architectures import Architectures
from cuwheel.build.host_compiler import HostCompiler
from cuwheel.config import project_sources
from tests.support.kit import REPO_ROOT

pytestmark = pytest.mark.quick
GIB = 1 << 30


def test_components_come_from_the_sources():
    assert project_sources.required_components(REPO_ROOT / "examples/gemm") == ["cublas"]


def test_only_folders_of_another_cuda_are_removed_from_the_search_paths(tmp_path):
    """A conda environment's folder stays: it has a CUDA runtime too, but also other libraries that a build needs."""
    for folder in ("cuda-12/lib64", "conda/lib"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "libcudart.so.12").touch()
    inherited = {"LIBRARY_PATH": f"{tmp_path}/cuda-12/lib64:{tmp_path}/conda/lib"}

    # The first two arguments are the toolkit's root and the project's folder. The next two are empty, as the GPU
    # architectures and the C++ compiler do not matter here.
    env = environment.for_cuda(tmp_path, tmp_path, Architectures(()), HostCompiler(""), inherited)

    assert env["LIBRARY_PATH"] == f"{tmp_path}/lib64:{tmp_path}/lib64/stubs:{tmp_path}/conda/lib"


@pytest.mark.parametrize(
    ("cores", "memory", "with_torch", "jobs"),
    [
        (16, 7 * GIB, False, 3),
        (16, 7 * GIB, True, 1),
        (2, 99 * GIB, True, 2),
    ],
)
def test_the_default_jobs_fit_the_memory(cores, memory, with_torch, jobs):
    """A job needs 2 GiB, or 4 GiB with torch. There is at most one job for each core."""
    assert parallelism.jobs_for(cores, memory, with_torch) == jobs


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_this_machine_gets_a_job_or_more():
    assert 1 <= parallelism.default_jobs(with_torch=False) <= os.cpu_count()
