"""`[[tool.cuwheel.overrides]]`: settings that hold only for builds with some system, CUDA, torch or Python.

A label is the local part of a wheel's version, as in `1.0+other`. `ship` builds a wheel, repairs it, checks it and
imports it. It removes an absolute search path, unless the rule `unsafe-rpath` is ignored.

From the shared fixtures and helpers:
- `offline_build` runs cuwheel with CUDA 13.0 in its cache and no package index. It finds only the wheels in the folder
  `links`.
- `recording_project` writes a project whose backend compiles nothing. The backend runs build.sh if there is one, and
  returns a wheel that the test put into the project's folder.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
"""

import sys
from pathlib import Path

import pytest

from cuwheel import config
from cuwheel.config import overrides
from cuwheel.config.overrides import BuildVersions
from tests.support.kit import compile_extension, write_demo_wheel
from tests.support.projects import recording_project

OVERRIDES = """
[tool.cuwheel]
label = "base"
build-environment = { A = "base", B = "base" }

[[tool.cuwheel.overrides]]
select = { os = "linux", cuda = 12 }
label = "twelve"
build-environment = { A = "twelve" }

[[tool.cuwheel.overrides]]
select = { torch = ">=2.9,<2.11", python = [3.10, "3.13t"] }
label = "torch"

[[tool.cuwheel.overrides]]
select.cuda = "cpu"
label = "cpu"

[[tool.cuwheel.overrides]]
select.os = "windows"
label = "windows"
"""


def settings_for(versions, **flags):
    """Return the settings of one build of a project that has `OVERRIDES`."""
    Path("pyproject.toml").write_text(OVERRIDES)
    return overrides.apply_matching(config.load(flags, Path.cwd()), versions)


def build_variables(settings):
    """Return the variables that a build gets from its settings."""
    return dict(entry.split("=") for entry in settings.build_environment)


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("versions", "label"),
    [
        (BuildVersions(cuda="13.0", torch="", python="3.10"), "base"),
        (BuildVersions(cuda="12.6", torch="", python="3.10"), "twelve"),
        (BuildVersions(cuda="12.6", torch="2.10", python="3.10"), "torch"),  # two match, and the later wins
        (BuildVersions(cuda="12.6", torch="2.11", python="3.10"), "twelve"),  # outside the range of torch
        (BuildVersions(cuda="13.0", torch="2.9", python="3.1"), "base"),  # 3.1 must not match 3.10 or 3.13
        (BuildVersions(cuda="13.0", torch="2.9", python="3.13"), "base"),  # 3.13 is not 3.13t
        (BuildVersions(cuda="13.0", torch="2.9", python="3.13", free_threaded=True), "torch"),
        (BuildVersions(cuda="", torch="", python="3.12"), "cpu"),
    ],
)
def test_overrides_are_selected_by_system_cuda_torch_and_python(versions, label):
    assert settings_for(versions).label == label


@pytest.mark.quick
def test_a_flag_wins_over_an_override_and_variables_add_up():
    cuda_12 = BuildVersions(cuda="12.6", torch="", python="3.12")

    without_flags = settings_for(cuda_12)
    with_flags = settings_for(cuda_12, label="flag", build_environment=["A=flag"])

    assert without_flags.label == "twelve"
    assert build_variables(without_flags) == {"A": "twelve", "B": "base"}
    assert with_flags.label == "flag"
    assert build_variables(with_flags) == {"A": "flag", "B": "base"}


def test_each_python_is_built_and_checked_with_the_overrides_that_select_it(offline_build, tmp_path):
    this_python = f"3.{sys.version_info.minor}"
    other_python = "3.12" if this_python == "3.13" else "3.13"
    settings = f"""
        [[tool.cuwheel.overrides]]
        select.python = "{other_python}"
        label = "other"
        ignore = [{{ rule = "unsafe-rpath", reason = "only here" }}]
    """
    folder = recording_project(tmp_path / "demo", settings)
    for version in (this_python, other_python):
        tag = "cp" + version.replace(".", "")
        write_demo_wheel(folder, compile_extension(rpath="/opt/elsewhere"), tag=f"{tag}-{tag}-linux_x86_64")

    ran = offline_build("ship", folder, "--python", f"{this_python},{other_python}")

    assert ran.code == 0, ran.err
    search_paths = {}
    for wheel in ran.json["wheels"]:
        wheel_version = Path(wheel["path"]).name.split("-")[1]
        search_paths[wheel_version] = wheel["binaries"][0]["search_path"]
    assert search_paths == {"1.0": [], "1.0+other": ["/opt/elsewhere"]}
