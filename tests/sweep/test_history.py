"""Test that a sweep's history is neither lost to another sweep, nor mistaken for another's.

A sweep is the scheduled check of a wheel against its newest dependencies. It saves its outcome in a state file, and the
next sweep compares with that. `cured` lists the problems that are gone, and a `culprit` is the release that caused one.

A cell is one job of a test matrix, and has entries of its own in the state. An entry's `subject` names its wheel.

From the shared fixtures and helpers:
- `offline` runs cuwheel with the empty cache `cache`, and no packages but the wheels in the folder `links`.
- `publish_demo` publishes `demo` 1.0, which works with the cuBLAS 12.6.0.22 that is published with it. A later cuBLAS
  from `publish_cublas` that has only `cublasOld` breaks it.
- `compile_extension` compiles an extension module that calls the named functions, and `write_demo_wheel` makes a wheel
  of it. Nothing defines the function `undefined`, so such a wheel has a problem.
- `fake_driver` puts a stand-in for NVIDIA's driver on LD_LIBRARY_PATH.
"""

import json
import os
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cuwheel.analysis.sweep_state import read_state, replace_cell
from cuwheel.results.matrix import Swept
from tests.support.kit import REPO_ROOT, compile_extension, write_demo_wheel
from tests.support.releases import publish_cublas, publish_demo


def broken(folder, **options):
    return write_demo_wheel(folder, compile_extension("undefined"), **options)


def healthy(folder, **options):
    return write_demo_wheel(folder, compile_extension(), **options)


def verdicts(ran):
    """Return the number of problems and the number of cured problems of each entry."""
    return [(len(entry["problems"]), len(entry["cured"])) for entry in ran.json["sweep"]]


def test_a_cell_that_another_sweep_writes_meanwhile_is_kept(offline, fake_driver):
    """The other sweep is this one's test command, so it is sure to run between this one's reading and writing."""
    fake_driver()  # a test command runs only where there is a GPU
    path = healthy("dist")
    other_sweep = [sys.executable, "-m", "cuwheel", "sweep", path, "--state", "state.json", "--cell", "inner"]
    other_sweep += ["--no-index", "--cache-dir", "cache"]
    command = f"PYTHONPATH={REPO_ROOT}/scripts {shlex.join(map(str, other_sweep))}"

    ran = offline("sweep", path, "--state", "state.json", "--cell", "outer", "--test-command", command)

    assert ran.code == 0, ran.out
    assert [entry["cell"] for entry in json.loads(Path("state.json").read_text())["sweep"]] == ["inner", "outer"]


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_many_writers_at_once_lose_no_cell():
    cells = [str(number) for number in range(40)]

    def write(cell):
        # `Swept` is one entry of the state, and `replace_cell` rewrites the entries of one cell.
        replace_cell(Path("state.json"), cell, [Swept(cell, "demo", "demo.whl", dependencies={}, machine={})])

    with ThreadPoolExecutor(8) as pool:  # each opens the lock file anew, so they exclude each other as processes do
        list(pool.map(write, cells))

    assert sorted(entry.cell for entry in read_state(Path("state.json"))) == sorted(cells)
    assert sys.platform == "win32" or os.listdir() == ["state.json"]


def test_sweeps_share_a_state_through_symlinks_to_it(offline):
    healthy("dist")
    for cell in ("one", "two"):
        Path(cell).symlink_to("shared.json")
        offline("sweep", "dist", "--state", cell, "--cell", cell)

    assert [entry.cell for entry in read_state(Path("shared.json"))] == ["one", "two"]


@pytest.mark.parametrize(
    ("first", "second", "suffix"),
    [
        ({"version": "1.0"}, {"version": "2.0"}, "version 1.0"),
        ({"version": "1.0+cu126"}, {"version": "1.0+cu128"}, "version 1.0+cu126"),
        ({}, {"tag": "py3-none-manylinux_2_28_x86_64"}, "file demo-1.0-py3-none-linux_x86_64.whl"),
        ({}, {}, "file a/demo-1.0-py3-none-linux_x86_64.whl"),
    ],
)
def test_two_wheels_of_one_package_each_keep_their_history(offline, first, second, suffix):
    broken("a", **first)
    healthy("b", **second)
    before = offline("sweep", "a", "b", "--state", "state.json").json["sweep"]

    after = offline("sweep", "b", "a", "--state", "state.json").json["sweep"]

    assert after == before[::-1]
    assert before[0]["subject"] == f"demo (py3, linux-x86_64), {suffix}"


@pytest.mark.parametrize(
    "versions", [("1.0", "2.0", "1.1", "2.1"), ("1.0+cu126", "1.0+cu128", "2.0+cu126", "2.0+cu128")]
)
def test_a_new_release_carries_on_the_history_of_its_own_line(offline, versions):
    def sweep(*wheels):
        return verdicts(offline("sweep", *wheels, "--state", "state.json"))

    sweep(broken("a", version=versions[0]), healthy("a", version=versions[1]))

    assert sweep(healthy("a", version=versions[3]), healthy("a", version=versions[2])) == [(0, 0), (0, 1)]


def test_a_wheel_that_joins_a_sweep_has_not_recovered(offline):
    broken("dist")
    offline("sweep", "dist", "--state", "state.json")
    healthy("dist", version="2.0")

    assert verdicts(offline("sweep", "dist", "--state", "state.json")) == [(1, 0), (0, 0)]


def test_without_state_a_sweep_with_constraints_has_a_history_of_its_own(offline, links):
    publish_demo(links)
    offline("sweep", "demo")
    publish_cublas(links, "12.8.3.14", "cublasOld")
    problems = offline("sweep", "demo").json["sweep"][0]["problems"]
    Path("pins.txt").write_text("nvidia-cublas-cu12<12.8")

    assert verdicts(offline("sweep", "demo", "-c", "pins.txt")) == [(0, 0)]
    assert offline("sweep", "demo").json["sweep"][0]["problems"] == problems
    assert problems[0]["culprit"] == "nvidia-cublas-cu12==12.8.3.14"


@pytest.mark.parametrize("flags", [("--fail-on", "warning"), ("--smoke",)], ids=" ".join)
def test_without_state_a_sweep_that_looks_for_more_has_a_history_of_its_own(offline, flags):
    write_demo_wheel("dist", compile_extension(runpath="/opt/elsewhere"), init="from . import _core\nraise ImportError")

    assert verdicts(offline("sweep", "dist", *flags)) == [(1, 0)]
    assert verdicts(offline("sweep", "dist")) == [(0, 0)]


def test_without_state_the_dist_of_another_folder_has_a_history_of_its_own(offline, monkeypatch, tmp_path):
    broken("one/dist")
    healthy("two/dist")
    monkeypatch.chdir(tmp_path / "one")
    offline("sweep", "dist")
    monkeypatch.chdir(tmp_path / "two")

    assert verdicts(offline("sweep", "dist")) == [(0, 0)]
