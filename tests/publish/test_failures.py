"""Whichever request of `cuwheel publish` fails or is its last, nothing is lost, and another run finishes the work.

A killed process leaves the server as it was after some request, or in the middle of an upload. So these tests keep a
copy of the fake server's state at each such moment, and later start from it again.

`github` is the fake of GitHub. `publish` runs the command on the folder dist, and `write_wheel` writes a wheel.

Exit code 3 means that the machine or a server failed.

The fake calls its `mishap_for` before each request, and that returns a `RequestFault` or None. The fault is an error
status or a dropped connection, before or after the request takes effect.

With `--rolling`, a published wheel is replaced. The new file is uploaded as NAME.cuwheel-new, and the old one is kept
as NAME.cuwheel-old until the new one has its name.
"""

import copy
import itertools
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from tests.support.fake_releases import RequestFault
from tests.support.kit import REPO_ROOT, read_member, write_wheel

OLDER_RELEASE = {"demo-0.9-py3-none-any.whl": b"released"}


class Scenario(NamedTuple):
    """A run of the command, and the public files of the release v1.0 around it."""

    flags: tuple
    before: dict
    after: dict


def files_for(path):
    dist_info = "-".join(path.name.split("-")[:2])
    return {path.name: path.read_bytes(), f"{path.name}.metadata": read_member(path, f"{dist_info}.dist-info/METADATA")}


@pytest.fixture(params=["new and immutable", "added to", "rolling"])
def scenario(request, github):
    github.add_release("v0.9", OLDER_RELEASE)
    new_files = files_for(write_wheel("dist", "demo", "1.0+cu130", requires=["new"]))
    if request.param == "new and immutable":
        github.immutable = True
        return Scenario((), {}, new_files)
    before = files_for(write_wheel("old", "demo", "1.0+cu128"))
    flags = ()
    if request.param == "rolling":
        before |= files_for(write_wheel("old", "demo", "1.0+cu130", requires=["old"]))
        flags = ("--rolling",)
    github.add_release("v1.0", before)
    return Scenario(flags, before, before | new_files)


def save(github):
    return copy.deepcopy((github.releases, github.assets))


def restore(github, state):
    github.releases, github.assets = copy.deepcopy(state)
    github.requests.clear()
    github.requests_left = 1000
    github.mishap_for = lambda number, method, path: None


def assert_nothing_is_lost(github, scenario):
    files = github.files_of("v1.0")
    assert github.files_of("v0.9") == OLDER_RELEASE
    for name, content in scenario.before.items():
        assert files.get(name, files.get(f"{name}.cuwheel-old")) in (content, scenario.after[name])
        assert name in files or scenario.flags
    if not scenario.before:  # a new release appears whole
        assert files in ({}, scenario.after)
    for name in files:
        assert not name.endswith(".whl") or {f"{name}.metadata", f"{name}.metadata.cuwheel-old"} & files.keys()


def assert_finished(github, scenario, ran):
    assert ran.code == 0, ran.out
    assert github.files_of("v1.0") == scenario.after
    assert len(github.assets) == len(scenario.after) + len(OLDER_RELEASE)
    assert [release["tag_name"] for release in github.releases] == ["v0.9", "v1.0"]


def test_a_kill_after_any_request(github, publish, scenario):
    states = []
    github.mishap_for = lambda number, method, path: states.append(save(github))
    assert_finished(github, scenario, publish(*scenario.flags))
    distinct_states = [state for state, _ in itertools.groupby(states)]

    assert len(distinct_states) >= 3
    for state in distinct_states:
        restore(github, state)
        assert_nothing_is_lost(github, scenario)
        assert_finished(github, scenario, publish(*scenario.flags))


def list_request_numbers(github, publish, scenario):
    """Yield the number of each request of a run, with the server put back as it was at the start."""
    start = save(github)
    publish(*scenario.flags)
    for number in range(1, len(github.requests) + 1):
        restore(github, start)
        yield number


@pytest.mark.parametrize("mishap", [RequestFault.ERROR_BEFORE, RequestFault.DROP_AFTER])
def test_one_failure_of_any_request_is_overcome(github, publish, scenario, mishap):
    for failing in list_request_numbers(github, publish, scenario):
        github.mishap_for = lambda number, method, path, failing=failing: mishap if number == failing else None

        assert_finished(github, scenario, publish(*scenario.flags))


@pytest.mark.slow
@pytest.mark.parametrize("mishap", [RequestFault.DROP_BEFORE, RequestFault.ERROR_AFTER])
def test_an_outage_from_any_request_on(github, publish, scenario, mishap):
    for first in list_request_numbers(github, publish, scenario):
        github.mishap_for = lambda number, method, path, first=first: mishap if number >= first else None

        assert publish(*scenario.flags).code == 3
        assert_nothing_is_lost(github, scenario)
        restore(github, save(github))
        assert_finished(github, scenario, publish(*scenario.flags))


def test_a_run_for_other_wheels_gives_an_old_file_its_name_back(github, publish):
    name = "old-1-py3-none-any.whl"
    github.add_release("v1.0", {f"{name}.cuwheel-old": b"old", f"{name}.cuwheel-new": b"new"})
    new_files = files_for(write_wheel("dist", "demo"))

    assert publish().code == 0
    assert github.files_of("v1.0") == {name: b"old", **new_files}


@pytest.mark.slow
def test_a_real_kill_during_any_request(github, publish, scenario):
    command = [sys.executable, "-m", "cuwheel", "publish", "dist", "--tag", "v1.0", "--untested", *scenario.flags]
    for last in list_request_numbers(github, publish, scenario):
        child = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")})

        def kill(number, method, path, child=child, last=last):
            if number == last:
                child.kill()
                return RequestFault.DROP_BEFORE
            return None

        github.mishap_for = kill

        assert child.wait() == -9
        assert_nothing_is_lost(github, scenario)
        assert_finished(github, scenario, publish(*scenario.flags))
