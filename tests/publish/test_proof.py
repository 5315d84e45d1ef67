"""Only a wheel whose very bytes passed every test that was planned for it is published.

`github` is a fake of GitHub. `write_report` writes what a job would report of some wheels, and `offline` runs the
command line with no package index.

The fixture `cuwheel` runs a command line in this process.

Exit code 1 means that a fault was found or a step failed.

`plan` turns the matrix file into "cells", each one build or one test on a runner. Its `absent` says why a runner cannot
take a job. An `optional` runner may leave no report, but must not fail. `smoke` really imports a wheel, and `check`
only reads it.
"""

from pathlib import Path

import pytest

from cuwheel.plan import PlanOptions, plan
from cuwheel.render import json_report
from tests.support.job_reports import write_report
from tests.support.kit import compile_extension, write_demo_wheel, write_wheel

MATRIX = """
cuda: [12.8, 13.0]
python: 3.12
arch: sm_90
runners:
  - {labels: [self-hosted, a], gpu: H100, name: hopper}
  - {labels: [self-hosted, b], gpu: H100, name: desk, optional: true}
"""
CUDA_13_TEST_REPORT = Path("reports/hopper-linux-cuda13.0-py3.12.json")


@pytest.fixture
def publish(cuwheel, github):
    return lambda *flags: cuwheel("publish", "dist", "--tag", "v1.0", "--reports", "reports", *flags)


def write_plan(absent=None):
    Path("matrix.yml").write_text(MATRIX)
    Path("reports/plan.json").write_text(json_report.render(plan("matrix.yml", PlanOptions(), absent=absent)))


@pytest.fixture
def wheels():
    """Write two wheels, and the reports of a run in which they passed, and the optional runner left none."""
    wheels = {cuda: write_wheel("dist", "demo", f"1.0+cu{cuda.replace('.', '')}") for cuda in ("12.8", "13.0")}
    for cuda, path in wheels.items():
        write_report(f"reports/build-linux-cuda{cuda}-py3.12.json", path)
        write_report(f"reports/hopper-linux-cuda{cuda}-py3.12.json", path, gpu="sm_90")
    write_plan()
    return wheels


def reasons(ran):
    return {Path(entry["path"]).name: entry["reason"] for entry in ran.json["publication"]["wheels"]}


def test_wheels_whose_cells_passed_are_published(github, publish, wheels):
    ran = publish()

    assert ran.code == 0, ran.out
    assert set(reasons(ran).values()) == {"passed on build, hopper"}
    assert len(github.files_of("v1.0")) == 4


def rebuild():
    return write_wheel("dist", "demo", "1.0+cu130", {"demo.py": "other"})


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda path: write_report(CUDA_13_TEST_REPORT, path, failure="1 failed", gpu="sm_90"),
            "failed: gpu-test: 1 failed",
        ),
        (lambda path: CUDA_13_TEST_REPORT.unlink(), "did not run: its job left no report"),
        (lambda path: CUDA_13_TEST_REPORT.write_text("{"), "is not a JSON report"),
        (lambda path: write_report(CUDA_13_TEST_REPORT, path), "did not run: its runner has no GPU"),
        (lambda path: write_report(CUDA_13_TEST_REPORT, gpu="sm_90"), "has no wheel's hash"),
        (lambda path: write_report(str(CUDA_13_TEST_REPORT).replace("hopper", "desk"), path, failure="no"), "desk ("),
        (lambda path: rebuild(), "are of another file of this name"),
        (lambda path: write_report("reports/build-linux-cuda13.0-py3.12.json", rebuild()), "another build's wheel"),
    ],
)
def test_a_wheel_that_did_not_pass_is_withheld(github, publish, wheels, spoil, words):
    spoil(wheels["13.0"])

    refused = publish()

    assert refused.code == 1
    assert words in reasons(refused)[wheels["13.0"].name]
    assert github.requests == []

    assert publish("--skip-failed").code == 0
    assert set(github.files_of("v1.0")) == {wheels["12.8"].name, f"{wheels['12.8'].name}.metadata"}


def test_a_test_that_got_no_job_has_not_passed(github, publish, wheels):
    write_plan(absent=lambda runs_on: "it is offline")

    ran = publish("--skip-failed")

    assert ran.code == 1
    assert all("did not run: it is offline" in reason for reason in reasons(ran).values())
    assert github.releases == []


def test_the_report_of_smoke_vouches_for_a_wheel_and_that_of_check_does_not(github, publish, offline):
    path = write_demo_wheel("dist", compile_extension())
    Path("reports").mkdir()
    Path("reports/check.json").write_text(offline("check", path).out)
    refused = publish()
    assert refused.code == 1
    assert reasons(refused)[path.name].startswith("check.json is no test")

    Path("reports/smoke.json").write_text(offline("smoke", path).out)
    assert reasons(publish("--dry-run")) == {path.name: "passed in smoke.json"}

    write_report("reports/gpu.json", path, failure="1 failed")
    assert reasons(publish()) == {path.name: "gpu.json is the report of a run that failed"}
    assert github.writes == []
