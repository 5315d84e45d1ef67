"""Test how a job action turns an entry of the plan's matrix into a call of `ship`, `smoke` or `sweep`.

test_workflows.py runs these actions whole, with act.

`ship` builds a wheel, `smoke` installs and tests it, and `sweep` checks it against its newest dependencies. An entry is
also called a cell. Its `build` is the id of the job that built its wheel, and its `label` is the wheel's local version.
`no_lowest` leaves out the trial with the oldest dependencies. `bounds` says how the lower bounds on NVIDIA's packages
are chosen, and `majors` which major versions of CUDA the wheel is to run with.
"""

import json
from pathlib import Path

import pytest

from cuwheel import config
from cuwheel.config.choices import Command
from cuwheel.errors import InputError
from cuwheel.github import jobs
from cuwheel.github.inputs import to_invocation
from cuwheel.github.jobs import JobAction
from cuwheel.results.matrix import BuildJob, SmokeJob
from cuwheel.util import serialize

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act

ANY_JOB = {
    "id": "x",
    "name": "x",
    "runs_on": {"group": "gpus"},
    "interpreter": "python3",
    "project": ".",
    "os": "linux",
    "cuda": "12.8",
    "python": "3.12",
}
BUILD = serialize.dump(BuildJob(**ANY_JOB, arch="", majors="", bounds=""))
TEST = serialize.dump(SmokeJob(**ANY_JOB, build="b", runner="cpu", gpu=""))


def inputs_for(action, job, **inputs):
    """Return the inputs that an action gives its command."""
    return jobs.add_command_inputs(action, {"job": json.dumps(job), **inputs})


def settings_of(command, inputs):
    """Return the settings that a command gets from these inputs and the project."""
    return config.load(to_invocation(command, inputs).setting_flags)


def test_a_builds_fields_become_settings_and_an_empty_one_leaves_the_projects():
    Path("pyproject.toml").write_text("[tool.cuwheel]\narch = 'sm_80'\nlabel = 'mine'\nrequire-gpu = true")
    fields = {"torch": "2.9", "label": "cu128torch2.9", "arch": "sm_89, sm_90", "bounds": "symbols"}

    plain = settings_of(Command.SHIP, inputs_for(JobAction.BUILD, BUILD))
    full = settings_of(Command.SHIP, inputs_for(JobAction.BUILD, BUILD | fields))
    cpu = settings_of(Command.SHIP, inputs_for(JobAction.BUILD, BUILD | {"cuda": "", "cpu_only": True}, sweep="true"))

    assert (plain.cuda, plain.pythons, plain.arch, plain.label) == ("12.8", ("3.12",), ("sm_80",), "mine")
    assert (plain.require_gpu, plain.no_lowest, plain.cpu_only) == (False, False, False)
    assert (full.torch, full.label, full.arch, full.bounds) == ("2.9", "cu128torch2.9", ("sm_89", "sm_90"), "symbols")
    assert (cpu.cuda, cpu.cpu_only, cpu.no_lowest) == ("", True, True)


@pytest.mark.parametrize(("action", "command"), [(JobAction.TEST, Command.SMOKE), (JobAction.SWEEP, Command.SWEEP)])
def test_only_a_job_with_a_gpu_requires_one(action, command):
    Path("pyproject.toml").write_text("[tool.cuwheel]\nrequire-gpu = true")

    on_cpu = settings_of(command, inputs_for(action, TEST | {"cpu_tests": True, "torch": "2.9"}))
    on_gpu = settings_of(command, inputs_for(action, TEST | {"gpu": "sm_90"}))

    assert (on_cpu.require_gpu, on_cpu.cpu_tests, on_cpu.torch) == (False, True, "2.9")
    assert (on_gpu.require_gpu, on_gpu.cpu_tests) == (True, False)


@pytest.mark.parametrize(
    ("fields", "test_command"),
    [
        ({"torch": "2.9"}, "special"),
        ({"torch": "2.10"}, "usual"),
        ({"torch": "2.9", "cuda": "13"}, "usual"),
        ({"torch": "2.9", "build": ""}, "usual"),  # a published wheel
    ],
)
def test_a_cell_takes_the_overrides_that_match_it(monkeypatch, fields, test_command):
    Path("pyproject.toml").write_text(
        "[tool.cuwheel]\ntest-command = 'usual'\n"
        "[[tool.cuwheel.overrides]]\nselect = {cuda = '12', torch = '2.9'}\ntest-command = 'special'"
    )
    seen = []
    monkeypatch.setattr(jobs, "dispatch", lambda invocation, settings, result: seen.append(settings.test_command))

    jobs.run_in_cell(Command.SWEEP, inputs_for(JobAction.SWEEP, TEST | fields, wheels="demo"))

    assert seen == [test_command]


@pytest.mark.parametrize("job", ["", "Object", "null", "[]", json.dumps(TEST), json.dumps(BUILD | {"swap": "much"})])
def test_anything_but_an_entry_of_the_right_matrix_is_refused(job):
    with pytest.raises(InputError, match=r"must be toJSON\(matrix\), with the plan's output build"):
        jobs.add_command_inputs(JobAction.BUILD, {"job": job})


def test_an_unknown_word_for_the_cache_is_refused():
    with pytest.raises(InputError, match="the choices are true, false, always"):
        inputs_for(JobAction.BUILD, BUILD, cache="sometimes")
