"""Test each command on a wheel that does not show which CUDA major (11, 12 or 13) it was built with.

The wheel links only cuRAND, which has the same SONAME in all three majors.

`wrap` makes a wheel open CUDA's libraries at run time, so that it can work with several majors. `patch` fixes search
paths and requirements, and `smoke` installs and imports the wheel. `repair` wraps and patches a built wheel, and `ship`
builds it first.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run has an exit `code` and a `json` report. `wheel` is the report's first wheel, and `path` is that wheel's file.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- Exit code 1 means that the wheel failed, and 2 means bad input.
- `fake_driver` installs a fake NVIDIA driver, by default for CUDA 13.0 with one sm_90 GPU.
- `offline_build` is `offline` with a real CUDA 13.0 toolkit in the cache.
- `recording_project` writes a project whose build compiles nothing, and returns the wheel that is put into its folder.
- `standins.compile_standin` builds a tiny copy of one of NVIDIA's libraries. With `entry=False` it lacks the called
  function. `standins.pip_path` is where NVIDIA's package installs it.
"""

import pytest

from tests.support import standins
from tests.support.kit import (
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    read_member,
    write_demo_wheel,
    write_wheel,
)
from tests.support.projects import recording_project

CURAND_RELEASES = {
    11: ("nvidia-curand-cu11", "10.3.0.86"),
    12: ("nvidia-curand-cu12", "10.3.7.77"),
    13: ("nvidia-curand", "10.4.0.35"),
}
REQUIREMENT_FOR_CUDA_13 = "nvidia-curand<11,>=10.4.0.35"


@pytest.fixture(autouse=True)
def _curand_of_each_major(links):
    for major, (name, version) in CURAND_RELEASES.items():
        write_wheel(
            links, name, version, {standins.pip_path("curand", major): standins.compile_standin("curand", major)}
        )


def uses_curand(folder, links_driver=False):
    """Write the wheel `demo`, whose extension module calls cuRAND and declares no requirement."""
    linked = [standins.compile_standin("curand", 13)]
    if links_driver:
        linked.append(library_versioned_by_soname("libcuda.so.1", "cuInit"))
    return write_demo_wheel(folder, compile_extension("curandCreateGenerator", links=linked))


def always_required(path):
    """Return a wheel's requirements that belong to no extra."""
    lines = read_member(path, "demo-1.0.dist-info/METADATA").decode().splitlines()
    return [line.split()[1].rstrip(";") for line in lines if line.startswith("Requires-Dist") and "extra" not in line]


def test_ship_takes_the_major_from_the_toolkit_that_it_built_with(offline_build, tmp_path):
    project = recording_project(tmp_path / "demo")
    uses_curand(project, links_driver=True)

    ran = offline_build("ship", project)

    assert ran.code == 0, ran.out
    # `wrapping` has an entry for each library that `wrap` adds, with the major of the build and the `majors` that it
    # serves.
    assert ran.wheel["wrapping"][0]["built_for"] == 13
    assert always_required(ran.path) == [REQUIREMENT_FOR_CUDA_13]


def test_repair_picks_no_major_unless_it_is_told(offline_build, tmp_path):
    path = uses_curand(tmp_path)

    untold = offline_build("repair", path)
    told = offline_build("repair", path, "--cuda", "13.0", "-o", "told")

    (wrapping,) = untold.wheel["wrapping"]
    assert untold.code == 0
    assert wrapping["built_for"] is None
    assert wrapping["majors"] == [11, 12, 13]
    assert always_required(untold.path) == []
    assert always_required(told.path) == [REQUIREMENT_FOR_CUDA_13]


def test_wrap_cannot_default_to_the_major_of_the_build(offline_build, tmp_path):
    ran = offline_build("wrap", uses_curand(tmp_path), "--default-major", "build")

    assert ran.code == 2
    assert "may be built with CUDA 11 or 12 or 13" in ran.err


def test_patch_picks_no_major_unless_it_is_told(offline, tmp_path):
    path = uses_curand(tmp_path)

    untold = offline("patch", path)
    told = offline("patch", path, "--cuda", "12", "-o", "told")

    assert untold.code == 1
    assert always_required(untold.path) == []
    assert "--cuda" in untold.findings("missing-library")[0]["fix"]
    assert told.code == 0
    assert always_required(told.path) == ["nvidia-curand-cu12"]


def test_smoke_tries_each_major_and_fails_for_one_that_does_not_load(offline_build, links, tmp_path):
    path = offline_build("wrap", uses_curand(tmp_path), "--cuda", "12", "--majors", "12,13").path

    healthy = offline_build("smoke", path)
    with_extra = offline_build("smoke", path, "--extra", "cu13")

    assert healthy.code == 0
    # `step` gives one step of the report. The step `majors` repeats the import with the other CUDA majors.
    assert healthy.step("majors")["reason"] == "with the libraries of CUDA 12 and 13"
    assert {loaded["package"] for loaded in healthy.wheel["libraries"]} == {"nvidia-curand", "nvidia-curand-cu12"}
    assert with_extra.step("majors")["reason"] == "CUDA 13 was asked for"

    without_the_function = standins.compile_standin("curand", 12, entry=False)
    write_wheel(links, "nvidia-curand-cu12", "10.3.9.90", {standins.pip_path("curand", 12): without_the_function})
    broken = offline_build("smoke", path)

    assert broken.code == 1
    assert broken.step("smoke")["status"] == "passed"
    assert broken.step("majors")["status"] == "failed"
    assert broken.findings("import-failed")[0]["message"].startswith("With the extra cu12")


def test_on_a_gpu_the_tests_run_with_each_major(offline_build, tmp_path, fake_driver):
    fake_driver()
    path = offline_build("wrap", uses_curand(tmp_path), "--cuda", "12", "--majors", "12,13").path
    # CUWHEEL_USE makes a wrapped wheel use one major. The `--no-` flags skip the runs with older libraries.
    fails_with_cuda_12 = 'test "$CUWHEEL_USE" != 12'

    ran = offline_build(
        "smoke", path, "--fail-on", "never", "--no-old-cuda", "--no-lowest", "--test-command", fails_with_cuda_12
    )

    assert ran.code == 1
    assert ran.step("gpu-test")["reason"] == "On the Fake 90 with CUDA 12, the test command exited with 1."


def test_an_optional_binarys_libraries_are_tried_through_the_extra(offline_build, tmp_path):
    optional = compile_library(
        calls=("curandCreateGenerator",), links=(standins.compile_standin("curand", 13),), module="_gpu"
    )
    project = recording_project(tmp_path / "demo")
    write_demo_wheel(project, compile_extension(), files={"demo/_gpu.abi3.so": optional})

    ran = offline_build("ship", project)

    assert ran.code == 0, ran.out
    assert [finding["severity"] for finding in ran.findings("missing-library")] == ["note"]  # the extra installs it
    assert always_required(ran.path) == []
    assert ran.step("smoke")["reason"].endswith("with the extra cu13")
