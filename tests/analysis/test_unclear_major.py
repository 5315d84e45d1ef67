"""A wheel whose links fit several CUDA majors: cuRAND has one SONAME in all of them."""

import pytest

from tests.support import standins
from tests.support.kit import extension, library, member, nvidia, package, wheel
from tests.support.projects import recording

VERSIONS = {11: "10.3.0.86", 12: "10.3.7.77", 13: "10.4.0.35"}


@pytest.fixture
def curand(links):
    for major, version in VERSIONS.items():
        name = "nvidia-curand" if major == 13 else f"nvidia-curand-cu{major}"
        wheel(links, name, version, {standins.pip_path("curand", major): standins.standin("curand", major)})

    def make(folder, driver=False):
        libraries = [standins.standin("curand", 13), *[nvidia("libcuda.so.1", "cuInit")] * driver]
        return package(folder, extension("curandCreateGenerator", links=libraries))

    return make


def always_required(path):
    lines = member(path, "demo-1.0.dist-info/METADATA").decode().splitlines()
    return [line.split()[1].rstrip(";") for line in lines if line.startswith("Requires-Dist") and "extra" not in line]


def test_ship_knows_its_toolkit(offline_build, curand, tmp_path):
    curand(folder := recording(tmp_path / "demo"), driver=True)
    ran = offline_build("ship", folder)
    assert (ran.code, ran.wheel["wrapping"][0]["built_for"]) == (0, 13), ran.out
    assert always_required(ran.path) == ["nvidia-curand<11,>=10.4.0.35"]


def test_repair_picks_no_major_unless_it_is_told(offline_build, curand, tmp_path):
    path = curand(tmp_path)
    ran = offline_build("repair", path)
    (wrapping,) = ran.wheel["wrapping"]
    assert (ran.code, wrapping["built_for"], wrapping["majors"], always_required(ran.path)) == (
        0,
        None,
        [11, 12, 13],
        [],
    )
    told = offline_build("repair", path, "--cuda", "13.0", "-o", "told")
    assert always_required(told.path) == ["nvidia-curand<11,>=10.4.0.35"]
    ran = offline_build("wrap", path, "--default-major", "build")
    assert (ran.code, "may be built with CUDA 11 or 12 or 13" in ran.err) == (2, True)


def test_patch_picks_no_major_unless_it_is_told(offline, curand, tmp_path):
    path = curand(tmp_path)
    ran = offline("patch", path)
    assert (ran.code, always_required(ran.path), "--cuda" in ran.findings("missing-library")[0]["fix"]) == (1, [], True)
    told = offline("patch", path, "--cuda", "12", "-o", "told")
    assert (told.code, always_required(told.path)) == (0, ["nvidia-curand-cu12"])


def test_smoke_tries_each_major_and_fails_for_one_that_does_not_load(offline_build, curand, links, tmp_path):
    path = offline_build("wrap", curand(tmp_path), "--cuda", "12", "--majors", "12,13").path
    ran = offline_build("smoke", path)
    assert (ran.code, ran.step("majors")["reason"]) == (0, "with the libraries of CUDA 12 and 13")
    assert {one["package"] for one in ran.wheel["libraries"]} == {"nvidia-curand", "nvidia-curand-cu12"}
    assert offline_build("smoke", path, "--extra", "cu13").step("majors")["reason"] == "CUDA 13 was asked for"
    lacking = standins.standin("curand", 12, entry=False)
    wheel(links, "nvidia-curand-cu12", "10.3.9.90", {standins.pip_path("curand", 12): lacking})
    ran = offline_build("smoke", path)
    assert (ran.code, ran.step("smoke")["status"], ran.step("majors")["status"]) == (1, "passed", "failed")
    assert ran.findings("import-failed")[0]["message"].startswith("With the extra cu12")


def test_on_a_gpu_the_tests_run_with_each_major(offline_build, curand, tmp_path, fake_driver):
    fake_driver()
    path = offline_build("wrap", curand(tmp_path), "--cuda", "12", "--majors", "12,13").path
    flags = ("--fail-on", "never", "--no-old-cuda", "--no-lowest", "--test-command", 'test "$CUWHEEL_USE" != 12')
    ran = offline_build("smoke", path, *flags)
    assert (ran.code, ran.step("gpu-test")["reason"]) == (
        1,
        "On the Fake 90 with CUDA 12, the test command exited with 1.",
    )


def test_an_optional_binarys_libraries_are_tried_through_the_extra(offline_build, curand, tmp_path):
    optional = library(calls=("curandCreateGenerator",), links=(standins.standin("curand", 13),), module="_gpu")
    package(folder := recording(tmp_path / "demo"), extension(), files={"demo/_gpu.abi3.so": optional})
    ran = offline_build("ship", folder)
    assert (ran.code, always_required(ran.path), ran.found) == (0, [], ["warning[missing-library]"]), ran.out
    assert ran.step("smoke")["reason"].endswith("with the extra cu13")
