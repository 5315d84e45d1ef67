"""Test actions/smoke, which installs a wheel and tests it, on a real GPU. Skips without a GPU.

From the shared fixtures and helpers:
- `repository` is a user's git repository. Its `run` runs a workflow with act, the local runner of GitHub Actions, and
  returns the jobs' results, the outputs, the annotations and the log. In a workflow, `OWNER/cuwheel@COMMIT` is a
  placeholder, for which act uses this checkout of cuwheel.
- `gpu` is the GPU's architecture and its driver's CUDA version. `ENV_TO_FIND_DRIVER` has the environment variables with
  which a child process finds the real driver.
- `prepared.get("kernels", ...)` is a folder of small wheels with real kernels. The cases here expect a Hopper GPU
  (sm_90). Each wheel has the library lib0.so, whose function `launch0` launches a kernel and returns 0 on success.
"""

import shutil

import pytest

from tests.support import prepared
from tests.support.kit import ENV_TO_FIND_DRIVER

pytest_plugins = ["tests.support.acting"]  # provides the fixture `repository`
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
        ("hopper", []),  # code for sm_90
        ("older", ["missing-arch demo/lib0.so", "test-failed"]),  # code for sm_80 only, so the launch fails too
    ],
)
def test_smoke_passes_only_a_wheel_for_this_gpu(gpu, repository, tmp_path_factory, case, errors):
    """`case` is a folder of the prepared wheels, named for the GPUs that its wheel has code for.

    `errors` are the titles of the error annotations that the action must give.
    """
    architecture, _driver = gpu
    shutil.copytree(prepared.get("kernels", tmp_path_factory.getbasetemp()) / case, repository.path / "dist")
    should_pass = not errors

    run = repository.run(WORKFLOW, **ENV_TO_FIND_DRIVER)

    print(run.summary)
    job_result = "success" if should_pass else "failure"
    assert run.jobs == {"smoke": job_result}, run.log
    assert run.outputs("smoke")["gpu"] == architecture
    assert run.outputs("smoke")["errors"] == str(len(errors))
    assert run.titles("error") == errors
    # The job summary has a table row for each stage of `cuwheel smoke`. `kernels` loads the wheel's GPU code, and
    # `gpu-test` runs the test command.
    for smoke_stage in ("kernels", "gpu-test"):
        has_passed = f"| {smoke_stage} | passed |" in run.summary
        assert has_passed == should_pass
