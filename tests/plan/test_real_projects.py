"""Test that each configuration in examples/release-ci plans the builds of that project's own release workflow.

The expected builds are read from those workflows: pytorch_scatter's at 648dda3, causal-conv1d's at 0d2252d and
llama-cpp-python's at 3691546. The fixture `plan` writes a matrix file and a pyproject.toml, and runs `cuwheel plan`.

A matrix file lists what to build. A job's `label` is its wheel's local version, such as `pt28cu126`.
"""

import itertools

import pytest

from tests.support.kit import REPO_ROOT
from tests.support.plans import list_jobs

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.fixture
def builds_of(plan):
    """Return a function that gives the build jobs of an example, once it has checked that the example is short."""

    def run(name):
        matrix = (REPO_ROOT / "examples/release-ci" / name / "cuwheel.yml").read_text()
        settings = (REPO_ROOT / "examples/release-ci" / name / "settings.toml").read_text()
        assert len((matrix + settings).splitlines()) < 40
        return list_jobs(plan(matrix, "--no-index", pyproject=settings), "build")

    return run


def test_torch_scatter(builds_of):
    builds = builds_of("torch-scatter")

    pythons = ["3.9", "3.10", "3.11", "3.12", "3.13"]
    expected = [
        *itertools.product(["linux", "windows"], ["pt28cpu", "pt28cu126", "pt28cu128", "pt28cu129"], pythons),
        *itertools.product(["linux-aarch64"], ["pt28cpu"], pythons),
    ]
    assert sorted((job["os"], job["label"], job["python"]) for job in builds) == sorted(expected)
    assert {job["arch"] for job in builds if job["os"] == "windows" and job["cuda"]} == {"sm_60"}


def test_causal_conv1d(builds_of):
    """Its wheels go by the CUDA major alone."""
    builds = builds_of("causal-conv1d")

    on_both = ["2.7.1 12", "2.8.0 12", "2.9.1 12", "2.9.1 13", "2.10.0 12", "2.10.0 13"]
    on_x86 = ["2.6.0 11", "2.6.0 12", "2.6.0 12", "2.7.1 11"]  # 2.6.0 has a build for each C++ ABI
    pythons = ["3.10", "3.11", "3.12", "3.13"]
    expected = [
        *itertools.product(["linux"], [*on_both, *on_x86], pythons),
        *itertools.product(["linux-aarch64"], on_both, pythons),
    ]
    planned = [(job["os"], f"{job['torch']} {job['cuda'][:2]}", job["python"]) for job in builds]
    assert sorted(planned) == sorted(expected)


def test_llama_cpp_python(builds_of):
    builds = builds_of("llama-cpp-python")

    on_both = ["11.8.0", "12.4.1", "12.5.1", "13.0.2", "13.2.1"]
    expected = [
        *itertools.product(["linux"], [*on_both, "12.1.1", "12.2.2", "12.3.2"]),
        *itertools.product(["windows"], on_both),
    ]
    assert sorted((job["os"], job["cuda"]) for job in builds) == sorted(expected)
    archs = {job["cuda"]: job["arch"] for job in builds}
    assert archs["11.8.0"] == "sm_60, sm_61, sm_70, sm_75, sm_80, sm_86, sm_89"
    assert archs["13.2.1"] == "sm_75, sm_80, sm_86, sm_89, sm_90"
