"""`cuwheel sweep`, and `smoke` for one cell."""

import json
import sys
from pathlib import Path

import pytest

from tests.support import samples, standins
from tests.support.indexes import index_of
from tests.support.kit import extension, package, wheel
from tests.support.releases import publish_cublas, publish_demo


@pytest.fixture
def sweep(offline, links):
    publish_demo(links)

    def run(*flags):
        ran = offline("sweep", "demo", "--state", "state.json", *flags)
        ran.entry = ran.json["sweep"][0] if "sweep" in ran.json else None
        return ran

    return run


def causes(ran):
    return {problem["key"].partition(" ")[0]: problem["cause"] for problem in ran.entry["problems"]}


def test_it_names_the_first_broken_release_among_several_changes(sweep, links):
    assert (ran := sweep()).code == 0
    assert ran.entry["dependencies"] == {"bystander": "1.0", "nvidia-cublas-cu12": "12.6.0.22"}
    wheel(links, "bystander", "2.0", {"bystander.py": ""})
    publish_cublas(links, "12.6.4.1", "cublasOld", "cublasNew")
    for version in ("12.8.3.14", "12.8.4.1", "12.9.0.13"):
        publish_cublas(links, version, "cublasOld")
    ran = sweep()
    assert (ran.code, list(causes(ran).values())) == (
        1,
        ["nvidia-cublas-cu12 12.8.3.14 broke it; it works with 12.6.4.1."],
    )
    assert ran.step("sweep")["reason"] == "1 wheel: 1 broken; the cause is nvidia-cublas-cu12==12.8.3.14"

    wheel(links, "bystander", "3.0", {"bystander.py": ""})
    assert sweep().entry["problems"] == ran.entry["problems"]
    publish_cublas(links, "12.9.1.4", "cublasOld", "cublasNew")
    cured = sweep()
    assert (cured.code, cured.entry["problems"], cured.entry["cured"]) == (0, [], ran.entry["problems"])
    assert sweep().entry["cured"] == []


def test_a_break_that_only_running_shows_is_traced_too(sweep, links):
    for old in links.glob("demo-*"):
        old.unlink()
    package(links, extension(), ["bystander"], "import bystander")
    assert sweep("--smoke").code == 0
    wheel(links, "bystander", "2.0", {"bystander.py": "raise ImportError"})
    assert causes(sweep("--smoke")) == {"import-failed": "bystander 2.0 broke it; it works with 1.0."}


def test_a_dependency_of_an_extra_is_followed(sweep, links):
    requires = ['nvidia-cublas-cu12>=12.6; extra == "cu12"']
    binary = extension("cublasNew", links=[samples.cublas()], rpath=samples.TO_CUBLAS)
    package(links, binary, requires, version="2.0", extras=["cu12"])
    before = causes(sweep())
    publish_cublas(links, "12.8.3.14", "cublasOld")
    new = [cause for rule, cause in causes(sweep()).items() if rule not in before]
    assert new == ["nvidia-cublas-cu12 12.8.3.14 broke it; it works with 12.6.0.22."]


def test_a_dependency_is_not_blamed_for_the_wheels_own_fault(sweep, links):
    sweep()
    wheel(links, "bystander", "2.0", {"bystander.py": ""})
    package(links, extension("undefined"), ["bystander"], version="1.1")
    [cause] = causes(ran := sweep()).values()
    assert "the wheel, from demo-1.0" in cause
    assert (cause.endswith("It fails with the earlier dependencies too."), ran.entry["problems"][0]["culprit"]) == (
        True,
        "",
    )


def test_a_first_sweep_and_a_withdrawn_dependency(sweep, links):
    next(links.glob("bystander*")).unlink()
    for _ in range(2):
        assert causes(sweep()) == {"not-installable": "There is no earlier sweep to compare with."}


def test_an_outage_is_neither_a_break_nor_a_cure(cuwheel, serve, links, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    demo, index = publish_demo(links), index_of(links)
    flags = ("sweep", demo, "--index-url", f"http://{serve(index)}/simple", "--cache-dir", tmp_path / "cache")
    cuwheel(*flags)
    publish_cublas(links, "12.8.3.14", "cublasOld")
    broken = cuwheel(*flags).json["sweep"][0]
    publish_cublas(links, "12.9.1.4", "cublasOld", "cublasNew")
    index.ranges, index.faults = False, [403] * 20
    ran = cuwheel(*flags)
    assert (ran.code, "403" in ran.json["sweep"][0]["unknown"]) == (3, True)
    assert (ran.json["sweep"][0] | {"unknown": ""}, broken["problems"][0]["culprit"][-9:]) == (broken, "12.8.3.14")


def test_cells_share_a_state_and_another_file_is_not_overwritten(sweep):
    sweep("--cell", "one")
    sweep("--cell", "two")
    assert [entry["cell"] for entry in json.loads(Path("state.json").read_text())["sweep"]] == ["one", "two"]
    for text, message in (("notes", "is not a sweep's state"), ('{"schema": 2}', "a later cuwheel wrote it")):
        Path("state.json").write_text(text)
        ran = sweep()
        assert (ran.code, message in ran.err, Path("state.json").read_text()) == (2, True, text)


class TestOneCell:
    @pytest.fixture
    def smoke(self, offline, links):
        for major, versions in ((12, ("12.4.2.65", "12.4.5.8", "12.5.2.13", "12.6.0.22")), (13, ("13.0.0.19",))):
            files = {standins.pip_path(name, major): standins.standin(name, major) for name in ("cublas", "cublasLt")}
            for version in versions:
                wheel(links, "nvidia-cublas" + "-cu12" * (major == 12), version, files)
        return lambda *flags: offline("smoke", "--no-lowest", "--no-old-cuda", *flags)

    @pytest.fixture
    def binary(self):
        links = [standins.standin("cublas", 12), standins.standin("cublasLt", 12)]
        return extension("cublasCreate_v2", links=links, rpath=samples.TO_CUBLAS)

    def test_the_libraries_are_those_of_the_release(self, smoke, binary):
        demo = package("dist", binary, ["nvidia-cublas-cu12"])
        for cuda, version in (("12.4", "12.4.5.8"), ("12.5.1", "12.5.2.13"), ("12", "12.6.0.22")):
            ran = smoke(demo, "--with-cuda", cuda)
            assert (ran.code, {one["version"] for one in ran.wheel["libraries"]}) == (0, {version})
        ran = smoke(demo, "--with-cuda", "13")
        assert (ran.code, ran.step("with-cuda")["reason"][-35:]) == (1, "loaded nvidia-cublas-cu12 12.6.0.22")

    def test_a_wrapped_wheel_gets_the_major_that_is_asked_for(self, smoke, cuwheel, binary):
        demo = package("dist", binary, ["nvidia-cublas-cu12"])
        wrapped = cuwheel("wrap", demo, "--majors", "12,13", "--default-major", "13", "--no-index").path
        for cuda, name in (("12", "nvidia-cublas-cu12"), ("13", "nvidia-cublas")):
            ran = smoke(wrapped, "--with-cuda", cuda)
            assert ({one["package"] for one in ran.wheel["libraries"]}, ran.step("with-cuda")["status"]) == (
                {name},
                "passed",
            )

    def test_the_wheel_is_the_one_for_that_python(self, smoke):
        mine = "cp{}{}".format(*sys.version_info)
        for tag in (f"{mine}-{mine}", f"{mine}-{mine}t", "cp37-cp37m"):
            package("dist", extension(), tag=f"{tag}-linux_x86_64")
        ran = smoke("dist", "--with-python", mine)
        assert [Path(one["path"]).name for one in ran.json["wheels"]] == [f"demo-1.0-{mine}-{mine}-linux_x86_64.whl"]
        ran = smoke("dist/*cp37m*", "--with-python", mine)
        assert (ran.code, "cannot be installed on this machine with Python" in ran.err) == (2, True)
