"""Test that an index which fails makes a sweep say "not judged", and takes nothing from its history.

A sweep is the scheduled check of a wheel against its newest dependencies, and its history is the file of --state. Exit
code 1 means that the wheel is broken, and 3 that it could not be judged.

A sweep's entry has the wheel's `problems`, each with the release that is its `culprit`; those that are `cured`; and in
`unknown` the reason if the wheel was not judged.

From the shared fixtures and helpers:
- `only_loopback` hides this machine's indexes, and gives cuwheel an empty cache.
- `unreliable_index_of(links)` serves the folder `links` as an index, and `fault_on` says which requests go wrong.
  It takes a part of their path, and the fault: an HTTP status, a maintenance page, or None for no fault.
- `publish_demo` writes the wheel `demo` and its dependencies, `bystander` and cuBLAS, into `links`. A cuBLAS without
  `cublasNew` breaks it.
- `cuwheel` runs a command line in this process. `serve` starts an HTTP server on loopback.
"""

import json
from pathlib import Path

import pytest

from tests.support.releases import publish_cublas, publish_demo
from tests.support.unreliable_index import fault_on, unreliable_index_of

pytestmark = pytest.mark.usefixtures("only_loopback")
CULPRIT = "nvidia-cublas-cu12==12.8.3.14"


@pytest.fixture
def index(serve, links, monkeypatch):
    index = unreliable_index_of(links)
    monkeypatch.setenv("CUWHEEL_INDEX_URL", f"http://{serve(index)}/simple")
    return index


@pytest.fixture
def sweep(cuwheel, index, links):
    """Sweep `demo` while it works, and then break it. Return a function that sweeps again, and returns the entry."""
    demo = publish_demo(links)

    def run(operand=demo, code=1):
        ran = cuwheel("sweep", operand, "--state", "state.json")
        assert ran.code == code, ran.err
        (entry,) = ran.json["sweep"]
        assert json.loads(Path("state.json").read_text())["sweep"] == [entry]
        return entry

    run(code=0)
    publish_cublas(links, "12.8.3.14", "cublasOld")
    return run


@pytest.mark.parametrize(
    "fault", ["maintenance", *(pytest.param(status, marks=pytest.mark.slow) for status in (401, 403))]
)
def test_an_index_that_refuses_changes_nothing(sweep, index, fault):
    broken = sweep()
    assert broken["problems"][0]["culprit"] == CULPRIT

    for path_part, operand in [("/", ()), ("/bystander/", ()), ("/", ("demo",))]:
        index.choose_fault = fault_on(path_part, fault)
        unjudged = sweep(*operand, code=3)

        assert unjudged["unknown"] != ""
        assert unjudged | {"unknown": ""} == broken

    index.choose_fault = fault_on("/", None)
    assert sweep() == broken


def test_a_search_that_an_outage_stops_blames_no_release_and_is_taken_up(sweep, index, links):
    publish_cublas(links, "12.9.0.13", "cublasOld")
    index.choose_fault = fault_on("12.8.3.14", 403)

    (problem,) = sweep()["problems"]
    assert problem["culprit"] == ""

    index.choose_fault = fault_on("/", None)
    (problem,) = sweep()["problems"]
    assert problem["culprit"] == CULPRIT


def test_a_dependency_that_is_really_withdrawn_cures_nothing(sweep, links):
    (standing,) = sweep()["problems"]
    next(links.glob("bystander*")).unlink()

    entry = sweep(code=3)

    assert [problem["key"] for problem in entry["problems"]] == ["not-installable", standing["key"]]
    assert entry["problems"][1] == standing
    assert (entry["cured"], entry["unknown"]) == ([], "")


def test_a_package_that_is_only_missing_from_the_cache_offline_is_not_judged(sweep, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", "empty")

    assert sweep(code=3)["problems"] == []
