"""actions/smoke under act, on a real GPU. Skips without one."""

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


@pytest.mark.parametrize(("case", "errors"), [("hopper", []), ("older", ["missing-arch demo/lib0.so", "test-failed"])])
def test_smoke_passes_and_fails_a_wheel_for_another_architecture(gpu, repository, tmp_path_factory, case, errors):
    shutil.copytree(prepared.get("kernels", tmp_path_factory.getbasetemp()) / case, repository.path / "dist")
    run = repository.run(WORKFLOW, **DRIVER)
    print(run.summary)
    assert run.jobs == {"smoke": "failure" if errors else "success"}, run.log
    assert (run.outputs("smoke")["gpu"], run.outputs("smoke")["errors"]) == (gpu[0], str(len(errors)))
    assert [title for kind, title, _ in run.annotations if kind == "error"] == errors
    assert ("| kernels | passed |" in run.summary, "| gpu-test | passed |" in run.summary) == (not errors, not errors)
