"""Test actions/smoke, which installs a wheel and tests it, on a real GPU. Skips without a GPU.

From the shared fixtures and helpers:
- `repository` is a user's git repository. Its `run` runs a workflow with act, the local runner of GitHub Actions, and
  returns the jobs' results, the outputs, the annotations and the log. `OWNER/cuwheel@COMMIT` leads to this checkout.
- `gpu` is the GPU's architecture and its driver's CUDA version. `DRIVER` has the variables that lead to the driver.
- `prepared.get("kernels", ...)` is a folder of small wheels with real kernels. The cases here expect a Hopper GPU.
"""

import shutil

import pytest

from tests.support import prepared
from tests.support.kit import DRIVER

pytest_plugins = ["tests.support.acting"]
pytestmark = pytest.mark.gpu
WORKFLOW = """
on: push
jobs:
  smoke:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: smoke
        uses: OWNER/cuwheel/actions/smoke@COMMIT
        with:
          wheels: dist
          require-gpu: true
          test-command: python -c "import ctypes, demo; assert not ctypes.CDLL(demo.__path__[0] + '/lib0.so').launch0()"
"""


@pytest.mark.parametrize(
    ("case", "errors"),
    [
        ("hopper", []),
        ("older", ["missing-arch demo/lib0.so", "test-failed"]),
    ],
)
def test_smoke_passes_only_a_wheel_for_this_gpu(gpu, repository, tmp_path_factory, case, errors):
    """`case` is a folder of the prepared wheels, named for the GPUs that its wheel has code for."""
    architecture, _driver = gpu
    shutil.copytree(prepared.get("kernels", tmp_path_factory.getbasetemp()) / case, repository.path / "dist")
    should_pass = not errors

    run = repository.run(WORKFLOW, **DRIVER)

    print(run.summary)
    job_result = "success" if should_pass else "failure"
    assert run.jobs == {"smoke": job_result}, run.log
    assert run.outputs("smoke")["gpu"] == architecture
    assert run.outputs("smoke")["errors"] == str(len(errors))
    assert run.titles("error") == errors
    for step in ("kernels", "gpu-test"):
        has_passed = f"| {step} | passed |" in run.summary
        assert has_passed == should_pass
