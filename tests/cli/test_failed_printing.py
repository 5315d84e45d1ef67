"""Test how a command ends when its report cannot be printed, and that an error is printed once.

/dev/full is a file whose disk is always full. `offline` runs cuwheel in this process. Exit code 3 means that the
machine is at fault, and not the wheel or the input. `cuwheel plan` turns a matrix file into the jobs of a workflow.
"""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.kit import REPO_ROOT, run_captured, write_wheel


def run_python(arguments, **variables):
    """Run a shell line that starts with this Python, in which cuwheel is this checkout's."""
    env = os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts"), "CUWHEEL_CACHE_DIR": "cache", "CUWHEEL_NO_INDEX": "1"}
    return run_captured("sh", "-c", f'"$0" {arguments}', sys.executable, env=env | variables)


@pytest.mark.parametrize("command", ["check dist", "check dist --format json", "repair dist"])
def test_a_full_standard_output_is_the_machines_fault(command):
    write_wheel("dist", "demo", tag="py3-none-any")

    done = run_python(f"-m cuwheel {command} >/dev/full")

    assert done.returncode == 3
    assert done.stderr == "cuwheel: error: cannot write standard output: No space left on device\n"


def test_the_exit_code_blames_the_machine_even_if_standard_error_is_full_too():
    assert run_python("-m cuwheel check absent.whl >/dev/full 2>&1").returncode == 3


def test_an_action_names_the_runners_file_that_is_full():
    write_wheel("dist", "demo", tag="py3-none-any")
    inputs = json.dumps({"wheels": "dist", "report-file": "report.json"})

    done = run_python("-m cuwheel.github check", CUWHEEL_ACTION_INPUTS=inputs, GITHUB_STEP_SUMMARY="/dev/full")

    assert done.returncode == 3
    assert done.stderr == "cuwheel: error: cannot write /dev/full: No space left on device\n"


def test_an_error_of_plan_is_printed_once(offline):
    Path("matrix.yml").write_text("os: plan9")

    ran = offline("plan", "matrix.yml", "--format", "text")

    assert (ran.out + ran.err).count("'plan9' is not a system") == 1
