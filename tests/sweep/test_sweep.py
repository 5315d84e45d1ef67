"""Test `cuwheel sweep`, the scheduled check of a wheel against its newest dependencies.

The wheel is `demo`. It calls `cublasNew` in cuBLAS, and also requires `bystander`, which it does not use.

A sweep saves its outcome in a state file, and the next sweep compares with that. A problem's `cause` says in words what
broke the wheel, and its `culprit` is that release as `name==version`. `cured` lists the problems that are gone, and
`unknown` says why a sweep could not finish. `--smoke` also really imports the wheel.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- Exit code 1 means that the wheel failed, 2 means bad input, and 3 means a fault of the machine or the network.
- `publish_demo` publishes `demo`, `bystander` 1.0 and cuBLAS 12.6.0.22. `publish_cublas` adds a cuBLAS that has the
  given functions.
- `make_index_handler` makes a package index of a folder, for `serve`. Its `faults` are the errors for the next
  downloads.
"""

import json
from pathlib import Path

import pytest

from tests.support import samples
from tests.support.indexes import make_index_handler
from tests.support.kit import compile_extension, write_demo_wheel, write_wheel
from tests.support.releases import publish_cublas, publish_demo

STATE = Path("state.json")


@pytest.fixture
def sweep(offline, links):
    """Publish `demo`, and return a function that sweeps its newest release, always with the same state file."""
    publish_demo(links)
    return lambda *flags: offline("sweep", "demo", "--state", STATE, *flags)


def entry_of(ran):
    """Return the sweep report's entry for its only wheel."""
    return ran.json["sweep"][0]


def causes_by_rule(ran):
    """Return the cause of each problem, by the rule that its key starts with."""
    return {problem["key"].partition(" ")[0]: problem["cause"] for problem in entry_of(ran)["problems"]}


def test_a_break_is_traced_to_the_first_bad_release_and_followed_until_it_is_gone(sweep, links):
    healthy = sweep()

    assert healthy.code == 0
    assert entry_of(healthy)["dependencies"] == {"bystander": "1.0", "nvidia-cublas-cu12": "12.6.0.22"}

    # Both dependencies change, and cuBLAS several times.
    write_wheel(links, "bystander", "2.0", {"bystander.py": ""})
    publish_cublas(links, "12.6.4.1", "cublasOld", "cublasNew")
    for version in ("12.8.3.14", "12.8.4.1", "12.9.0.13"):
        publish_cublas(links, version, "cublasOld")
    broken = sweep()
    problems = entry_of(broken)["problems"]

    assert broken.code == 1
    assert list(causes_by_rule(broken).values()) == ["nvidia-cublas-cu12 12.8.3.14 broke it; it works with 12.6.4.1."]
    assert broken.step("sweep")["reason"] == "1 wheel: 1 broken; the cause is nvidia-cublas-cu12==12.8.3.14"

    # A later change does not take the blame.
    write_wheel(links, "bystander", "3.0", {"bystander.py": ""})

    assert entry_of(sweep())["problems"] == problems

    # The recovery is reported once.
    publish_cublas(links, "12.9.1.4", "cublasOld", "cublasNew")
    recovered = sweep()

    assert recovered.code == 0
    assert entry_of(recovered)["problems"] == []
    assert entry_of(recovered)["cured"] == problems
    assert entry_of(sweep())["cured"] == []


def test_a_break_that_only_running_shows_is_traced_too(sweep, links):
    for published in links.glob("demo-*"):
        published.unlink()
    write_demo_wheel(links, compile_extension(), ["bystander"], "import bystander")
    assert sweep("--smoke").code == 0
    write_wheel(links, "bystander", "2.0", {"bystander.py": "raise ImportError"})

    ran = sweep("--smoke")

    assert causes_by_rule(ran) == {"import-failed": "bystander 2.0 broke it; it works with 1.0."}


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_dependency_of_an_extra_is_followed(sweep, links):
    requires = ['nvidia-cublas-cu12>=12.6; extra == "cu12"']
    binary = compile_extension("cublasNew", links=[samples.fake_cublas()], rpath=samples.RPATH_TO_CUBLAS)
    write_demo_wheel(links, binary, requires, version="2.0", extras=["cu12"])
    causes_before = causes_by_rule(sweep())
    publish_cublas(links, "12.8.3.14", "cublasOld")

    causes = causes_by_rule(sweep())

    new_causes = [cause for rule, cause in causes.items() if rule not in causes_before]
    assert new_causes == ["nvidia-cublas-cu12 12.8.3.14 broke it; it works with 12.6.0.22."]


@pytest.mark.quick
def test_a_dependency_is_not_blamed_for_the_wheels_own_fault(sweep, links):
    sweep()
    write_wheel(links, "bystander", "2.0", {"bystander.py": ""})
    write_demo_wheel(links, compile_extension("undefined"), ["bystander"], version="1.1")

    ran = sweep()

    [cause] = causes_by_rule(ran).values()
    assert "the wheel, from demo-1.0" in cause
    assert cause.endswith("It fails with the earlier dependencies too.")
    assert entry_of(ran)["problems"][0]["culprit"] == ""


@pytest.mark.quick
def test_a_withdrawn_dependency_in_a_first_sweep_has_no_known_cause(sweep, links):
    next(links.glob("bystander*")).unlink()

    first = sweep()
    second = sweep()

    expected_causes = {"not-installable": "There is no earlier sweep to compare with."}
    assert causes_by_rule(first) == expected_causes
    assert causes_by_rule(second) == expected_causes


def test_an_outage_is_neither_a_break_nor_a_recovery(cuwheel, serve, links, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    demo = publish_demo(links)
    index = make_index_handler(links)
    command = ("sweep", demo, "--index-url", f"http://{serve(index)}/simple", "--cache-dir", tmp_path / "cache")
    cuwheel(*command)
    publish_cublas(links, "12.8.3.14", "cublasOld")
    broken_entry = entry_of(cuwheel(*command))
    assert broken_entry["problems"][0]["culprit"].endswith("12.8.3.14")

    # A release that would fix the wheel appears, and cannot be downloaded.
    publish_cublas(links, "12.9.1.4", "cublasOld", "cublasNew")
    index.ranges = False  # so that cuwheel must download the whole wheel
    index.faults = [403] * 20
    ran = cuwheel(*command)

    assert ran.code == 3
    assert "403" in entry_of(ran)["unknown"]
    assert entry_of(ran) | {"unknown": ""} == broken_entry


@pytest.mark.quick
def test_several_cells_share_one_state_file(sweep):
    """A cell is one job of a test matrix."""
    sweep("--cell", "one")
    sweep("--cell", "two")

    entries = json.loads(STATE.read_text())["sweep"]
    assert [entry["cell"] for entry in entries] == ["one", "two"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("content", "expected_message"),
    [("notes", "is not a sweep's state"), ('{"schema": 2}', "a later cuwheel wrote it")],
)
def test_a_file_that_is_not_a_state_is_not_overwritten(sweep, content, expected_message):
    STATE.write_text(content)

    ran = sweep()

    assert ran.code == 2
    assert expected_message in ran.err
    assert STATE.read_text() == content
