"""Run the workflow that `init` writes for examples/rmsnorm, a torch extension, with two real releases of torch.

From the shared fixtures and helpers:
- `repository` is a user's git repository. Its `run` runs a workflow with act, the local runner of GitHub Actions.
  There, `OWNER/cuwheel@COMMIT` leads to this checkout, and GitHub's cache is a stand-in.
- `RegistryProxy` is the jobs' only way to the package index and to conda-forge. It notes what they fetch.
- `env_for_sole_index` hides pip's other sources. `MATRIX_FILE` and `WHEELS_WORKFLOW` are the paths of the matrix file,
  which lists what is built, and of the workflow. A report's `cells` are its builds and tests.
"""

import shutil

import pytest

from cuwheel.init import init
from tests.support.kit import REPO_ROOT
from tests.support.registry_proxy import RegistryProxy, env_for_sole_index
from tests.support.setups import MATRIX_FILE, WHEELS_WORKFLOW

pytest_plugins = ["tests.support.acting"]
pytestmark = pytest.mark.slow
TORCHES = ("2.11", "2.12")  # PyPI's builds of both are for CUDA 13.0


def test_it_goes_from_plan_to_status_and_a_second_run_restores_its_caches(repository):
    shutil.copytree(REPO_ROOT / "examples/rmsnorm", repository.path, dirs_exist_ok=True)
    assert not init(repository.path, uses="OWNER/cuwheel@COMMIT").failed
    repository.write(MATRIX_FILE, f"torch: [{', '.join(TORCHES)}]\npython: 3.12\narch: sm_90")
    proxy = RegistryProxy(repository.serve)
    repository.env |= proxy.env | env_for_sole_index(proxy.env["PIP_INDEX_URL"])
    repository.imitate_hosted_runners()  # so each job starts with nothing on its disk
    repository.timeout = 3600
    workflow = (repository.path / WHEELS_WORKFLOW).read_text()
    build_ids = {torch: f"build-linux-cuda13.0-torch{torch}-py3.12" for torch in TORCHES}

    first = repository.run(workflow)

    assert first.code == 0, first.log
    assert {cell["id"]: cell["status"] for cell in first.report()["cells"]} == dict.fromkeys(
        build_ids.values(), "passed"
    )
    assert "no GPU has run the kernels" in first.summary
    for torch, build_id in build_ids.items():
        [name] = first.files(f"cuwheel-wheels-{build_id}")
        assert name.startswith(f"rmsnorm_example-0.1.0+cu130torch{torch}-cp310-abi3-")
        [wheel] = first.report(f"cuwheel-job-{build_id}", f"{build_id}.json")["wheels"]
        assert wheel["torch"]["requirement"] == f"torch=={torch}.*"
    assert proxy.packages("pip") != []

    keys = repository.cache_keys
    proxy.transfers.clear()
    second = repository.run(workflow)

    assert second.code == 0, second.log
    for build_id in build_ids.values():
        report = second.report(f"cuwheel-job-{build_id}", f"{build_id}.json")
        reasons = {step["name"]: step["reason"] for step in report["steps"]}
        # These are cuwheel's own dependencies, CUDA, and what was read from the wheel's dependencies.
        assert reasons["cache"] == "environment restored; toolkit restored; facts restored"
    assert proxy.packages("pip") == []  # pip installs cuwheel's own dependencies
    assert repository.cache_keys == keys
