"""Test how MSVC and CMake's generator are chosen and set up for a build on Windows.

A *toolset* is one version of MSVC, such as 14.44, whose _MSC_VER is 1944. Nothing here runs a real MSVC.

From the shared fixtures and helpers:
- `studios.install` writes stand-ins for Visual Studio 17.14 (toolsets 14.29, 14.39 and 14.44), 18.0 (14.50) and a
  preview (14.45). Its vswhere.exe lists them from the file vswhere.exe.all, and exits with 87 if that file is missing.
"""

import os
import shutil

import pytest

from cuwheel.build import generators, msvc
from cuwheel.errors import InputError, MachineError
from cuwheel.results import Toolkit
from tests.support import studios
from tests.support.projects import write_project

VISUAL_STUDIO_2022 = "Visual Studio 17 2022"


@pytest.fixture
def env(tmp_path):
    """Install the stand-in for Visual Studio, and return the variables of a plain prompt on that machine."""
    program_files = tmp_path / "Files (x86)"
    studios.install(program_files)
    return {
        "SYSTEMROOT": os.environ["SYSTEMROOT"],
        "COMSPEC": os.environ["COMSPEC"],
        "PROGRAMFILES(X86)": str(program_files),
        "PATH": os.path.dirname(os.environ["COMSPEC"]),
    }


@pytest.fixture
def choose_toolset(env, tmp_path):
    """Return a function that calls `msvc.choose` for a toolkit whose nvcc takes each _MSC_VER below `limit`."""

    def choose(limit, choice="auto", env=env, check_version=True, studio_major=0):
        write_project(tmp_path, {"include/crt/host_config.h": f"#if _MSC_VER < 1920 || _MSC_VER >= {limit}\n"})
        toolkit = Toolkit("12.x", str(tmp_path), "local", {})  # a CUDA toolkit that has only that header
        return msvc.choose(toolkit, choice, env, check_version, studio_major)

    return choose


@pytest.mark.on_windows  # runs only in a Windows Python, real or under Wine
def test_the_newest_released_toolset_that_nvcc_accepts_is_chosen(choose_toolset):
    assert choose_toolset(limit=1940).version.startswith("14.39")
    assert choose_toolset(limit=1950).version.startswith("14.44")
    assert choose_toolset(limit=1960).version.startswith("14.50")
    assert choose_toolset(limit=1940, check_version=False).version.startswith("14.50")
    assert choose_toolset(limit=1960, studio_major=17).version.startswith("14.44")

    by_version = choose_toolset(limit=1950, choice="14.29")
    by_path = choose_toolset(limit=1950, choice=str(by_version.compiler))
    assert by_path == by_version

    with pytest.raises(MachineError, match=r"takes MSVC 14\.20 to 14\.28, and this machine has 14\.29\.30133, "):
        choose_toolset(limit=1929)
    with pytest.raises(MachineError, match="no Visual Studio 16, which the CMake generator names,"):
        choose_toolset(limit=1950, studio_major=16)
    with pytest.raises(InputError, match=r"takes MSVC 14\.20 to 14\.49, and 14\.50 is 14\.50\.35717"):
        choose_toolset(limit=1950, choice="14.50")
    with pytest.raises(InputError, match="conda: give an MSVC version"):
        choose_toolset(limit=1950, choice="conda")


@pytest.mark.on_windows  # runs only in a Windows Python, real or under Wine
def test_a_broken_or_absent_visual_studio_is_one_clear_error(choose_toolset, env, tmp_path):
    toolset = choose_toolset(limit=1950)

    (toolset.studio / "Kits/ucrt/stdio.h").unlink()
    with pytest.raises(MachineError, match="has no Windows SDK"):
        msvc.activate(toolset, env, tmp_path)

    shutil.rmtree(toolset.compiler.parents[3] / "include")
    with pytest.raises(MachineError, match=r"(?s)did not set up MSVC 14\.44.*was not found\.$"):
        msvc.activate(toolset, env, tmp_path)

    next(tmp_path.rglob("vswhere.exe.all")).unlink()
    with pytest.raises(MachineError, match="exited with 87, and did not list"):
        choose_toolset(limit=1950)

    with pytest.raises(MachineError, match=r"no Visual Studio with a C\+\+ compiler"):
        choose_toolset(limit=1950, env={"PATH": env["PATH"]})


@pytest.mark.on_windows  # runs only in a Windows Python, real or under Wine
def test_a_developer_prompt_is_kept_if_it_fits_and_undone_if_not(choose_toolset, env, tmp_path, caplog):
    """A developer prompt is a shell in which Visual Studio's script has set the variables for one toolset."""
    env["PIP_INDEX_URL"] = "http://name:secret@127.0.0.1/"  # a variable with a secret must be passed on, and not logged
    caplog.set_level("DEBUG")

    prompt = msvc.activate(choose_toolset(limit=1950, choice="14.39"), env, tmp_path)

    assert prompt["PIP_INDEX_URL"] == env["PIP_INDEX_URL"]
    assert "PIP_INDEX_URL" not in caplog.text

    prompt["INCLUDE"] += r";C:\mine"  # the user's own addition
    kept = msvc.activate(choose_toolset(limit=1950, env=prompt), prompt, tmp_path)

    assert kept["INCLUDE"] == prompt["INCLUDE"]
    assert kept["PATH"] == prompt["PATH"]

    # This nvcc does not accept the prompt's 14.39.
    replaced = msvc.activate(choose_toolset(limit=1930, env=prompt), prompt, tmp_path)

    for name in ("PATH", "INCLUDE", "LIB"):
        assert "14.29" in replaced[name]
        assert "14.39" not in replaced[name]


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_the_generator_is_ninja_unless_another_is_named(tmp_path):
    write_project(tmp_path, {"pyproject.toml": f"# not {VISUAL_STUDIO_2022}\n"})  # a comment does not name a generator
    assert generators.requested_generator(tmp_path, (), {}) == "Ninja"
    assert generators.requested_generator(tmp_path, (), {"CMAKE_GENERATOR": "NMake Makefiles"}) == "NMake Makefiles"
    assert generators.requested_generator(tmp_path, [f"cmake.args=-G{VISUAL_STUDIO_2022}"], {}) == VISUAL_STUDIO_2022

    write_project(tmp_path, {"pyproject.toml": f'[tool.scikit-build]\ncmake.args = ["-G", "{VISUAL_STUDIO_2022}"]\n'})
    assert generators.requested_generator(tmp_path, (), {"CMAKE_GENERATOR": "Ninja"}) == VISUAL_STUDIO_2022


@pytest.mark.quick
def test_visual_studios_generator_is_led_to_the_toolkit_and_the_toolset(tmp_path):
    """One folder stands for both Visual Studio and the toolkit."""

    def variables_for(generator, msvc_version):
        inherited = {"CMAKE_GENERATOR_TOOLSET": "cuda=11.0"}  # a stale value, which must not survive
        return generators.with_generator(inherited, generator, msvc.Toolset(msvc_version, tmp_path), tmp_path)

    assert variables_for("Ninja", "14.44.35207") == {"CMAKE_GENERATOR": "Ninja"}
    with pytest.raises(InputError, match="needs visual-studio-integration"):
        variables_for(VISUAL_STUDIO_2022, "14.44.35207")

    files = {
        "extras/visual_studio_integration/MSBuildExtensions/CUDA 13.0.props": "",
        "VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt": "14.44.35207\n",
    }
    write_project(tmp_path, files)

    with_default = variables_for(VISUAL_STUDIO_2022, "14.44.35207")
    with_older = variables_for(VISUAL_STUDIO_2022, "14.29.30133")

    # v143 and v142 are Visual Studio's names for the toolsets 14.3x to 14.4x, and 14.2x.
    assert with_default["CMAKE_GENERATOR_TOOLSET"] == f"v143,host=x64,cuda={tmp_path}"
    assert with_older["CMAKE_GENERATOR_TOOLSET"] == f"v142,host=x64,cuda={tmp_path},version=14.29.30133"
