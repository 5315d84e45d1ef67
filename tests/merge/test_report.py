"""Test `cuwheel report`, which gathers the JSON reports of a workflow's jobs into one verdict.

`cuwheel plan` turns a matrix file into cells. A cell is one build or test, and its column is `build` or the name of the
runner (the test machine). The plan here has four cells, in this order: the build for CUDA 12, its test on the runner
`gpu`, and the same two for CUDA 13.

The fixture `cuwheel` runs a command line, and returns its exit `code`, its output and its `json` report.

Exit code 1 means that a fault was found or a step failed.
"""

import json
from pathlib import Path

import pytest

from cuwheel.merge import merge

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux


def passing_report(arch="sm_90"):
    """Return the report of a job that passed, on Windows, on a machine with this GPU."""
    runner = {
        "driver": "580",
        "cuda": "13.0",
        "gpus": [{"index": 0, "name": "GPU", "arch": arch}],
        "visible_devices": None,
        "problem": None,
        "sick": False,
    }
    wheels = [{"path": "D:\\a\\demo-1.0-py3-none-win_amd64.whl"}]
    return {"schema": 1, "ok": True, "wheels": wheels, "runner": runner}


@pytest.fixture
def write_reports(cuwheel):
    """Return a function that writes the plan and a report for each job, and returns their folder.

    Every job passes, unless a keyword for its column and CUDA, such as `gpu13`, gives another report or None for none.
    `runner_keys` are more keys for the runner's entry in the matrix file.
    """

    def write(runner_keys="", **other_reports):
        Path("matrix.yml").write_text(f"cuda: [12, 13]\nrunners: [{{labels: gpu, gpu: 90, name: gpu, {runner_keys}}}]")
        planned = cuwheel("plan", "matrix.yml")
        folder = Path("reports")
        folder.mkdir()
        (folder / "plan.json").write_text(planned.out)
        for cell in planned.json["cells"]:
            report = other_reports.get(cell["column"] + cell["cuda"], passing_report())
            if report is not None:
                (folder / f"{cell['id']}.json").write_text(json.dumps(report))
        return folder

    return write


def list_verdicts(ran):
    """Return each cell's reason, or its status if it has no reason."""
    return [cell["reason"] or cell["status"] for cell in ran.json["cells"]]


def test_all_cells_pass(cuwheel, write_reports):
    ran = cuwheel("report", write_reports())

    assert ran.code == 0
    assert list_verdicts(ran) == ["passed", "passed", "passed", "passed"]


@pytest.mark.parametrize(
    ("report", "expected_reason"),
    [
        (None, "its job left no report"),
        ({"schema": 1, "ok": False, "error": "the runner is sick"}, "the runner is sick"),
        # A report of success that names no GPU.
        ({"schema": 1, "ok": True}, "its runner has no GPU, and the matrix file says sm_90"),
        # A step's name is not text.
        ({"schema": 1, "ok": True, "steps": [{"name": 7}]}, "is not a JSON report of cuwheel's"),
        ([], "is not a JSON report of cuwheel's"),
    ],
)
def test_a_cell_that_did_not_pass_fails_the_run(cuwheel, write_reports, report, expected_reason):
    ran = cuwheel("report", write_reports(gpu13=report))

    *other_verdicts, last_verdict = list_verdicts(ran)
    assert ran.code == 1
    assert other_verdicts == ["passed", "passed", "passed"]
    assert last_verdict.endswith(expected_reason)


def test_a_test_on_another_gpu_than_planned_does_not_pass(cuwheel, write_reports):
    ran = cuwheel("report", write_reports(gpu12=passing_report("sm_86")))

    assert list_verdicts(ran)[1] == "its runner has sm_86, and the matrix file says sm_90"


def test_an_optional_runner_may_be_absent(cuwheel, write_reports):
    ran = cuwheel("report", write_reports("optional: yes", gpu13=None))

    assert ran.code == 0
    assert list_verdicts(ran) == ["passed", "passed", "passed", "its job left no report"]


def test_an_optional_runner_may_not_fail(cuwheel, write_reports):
    ran = cuwheel("report", write_reports("optional: yes", gpu13={"schema": 1, "ok": False}))

    assert ran.code == 1


def test_two_wheels_of_one_name_cannot_be_released(cuwheel, write_reports):
    ran = cuwheel("report", write_reports(), "--release", "--format", "text")

    assert ran.code == 1
    assert "several builds made demo-1.0-py3-none-win_amd64.whl" in ran.out


def test_a_build_without_a_wheel_cannot_be_released(cuwheel, write_reports):
    ran = cuwheel("report", write_reports(build13={"schema": 1, "ok": True}), "--release")

    assert ran.code == 1
    assert ran.json["steps"][-1]["reason"] == "there is no wheel from build-linux-cuda13-py3.12"


def test_a_run_that_passes_says_which_wheels_no_gpu_has_run(cuwheel, write_reports):
    on_a_cpu = {"schema": 1, "ok": True}

    ran = cuwheel("report", write_reports("optional: yes", build12=on_a_cpu, build13=on_a_cpu, gpu13=None))

    assert ran.code == 0
    _, skipped = ran.json["steps"]
    assert (skipped["name"], skipped["status"]) == ("gpu-tests", "skipped")
    assert skipped["reason"].endswith("the project's tests for (linux, CUDA 13, Python 3.12)")


def test_the_plans_warnings_reach_the_report(cuwheel, write_reports):
    ran = cuwheel("report", write_reports("os: windows"))

    assert ran.json["warnings"] == ["the runner gpu tests nothing: its `os` is windows, which the matrix lacks"]


def test_a_jobs_error_is_escaped_in_markdown(cuwheel, write_reports):
    """U+2060, an invisible word joiner, stops GitHub from making a mention or a link to an issue."""
    error = "| <img src=x> [a](b) @someone #12 http://127.0.0.1/"
    folder = write_reports(gpu13={"schema": 1, "ok": False, "error": error})

    ran = cuwheel("report", folder, "--format", "markdown")

    assert "\\| \\<img src=x\\> \\[a\\](b) \\@\u2060someone \\#\u206012 http\\://127.0.0.1/" in ran.out


def test_the_python_function_returns_the_result(write_reports):
    result = merge(write_reports())

    assert [cell.status for cell in result.cells] == ["passed", "passed", "passed", "passed"]
