"""Building on Windows, with a stand-in for Visual Studio. Nothing here runs a real MSVC."""

import os
import shutil

import pytest

from cuwheel.build import generators, msvc
from cuwheel.errors import InputError, MachineError
from cuwheel.host import pythons
from cuwheel.results import Toolkit
from tests.support import studios
from tests.support.projects import project


def toolkit_below(folder, limit):
    """Its header states the first _MSC_VER that it refuses."""
    project(folder, {"include/crt/host_config.h": f"#if _MSC_VER < 1920 || _MSC_VER >= {limit}\n"})
    return Toolkit("12.x", str(folder), "local", {})


@pytest.fixture
def env(tmp_path):
    studios.install(tmp_path / "Files (x86)")
    kept = {name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC")}
    return kept | {"PROGRAMFILES(X86)": str(tmp_path / "Files (x86)"), "PATH": os.path.dirname(kept["COMSPEC"])}


@pytest.mark.on_windows
def test_the_newest_released_toolset_that_nvcc_accepts_is_chosen(env, tmp_path):
    def chosen(limit, choice="auto", checked=True, major=0):
        return msvc.choose(toolkit_below(tmp_path, limit), choice, env, checked, major)

    assert [chosen(limit).version[:5] for limit in (1940, 1950, 1960)] == ["14.39", "14.44", "14.50"]
    assert (chosen(1940, checked=False).version[:5], chosen(1960, major=17).version[:5]) == ("14.50", "14.44")
    assert chosen(1950, str((named := chosen(1950, "14.29")).compiler)) == named
    for kind, said, arguments in (
        (MachineError, "takes MSVC 14.20 to 14.28, and this machine has 14.29.30133, ", [1929]),
        (MachineError, "no Visual Studio 16, which the CMake generator names,", [1950, "auto", True, 16]),
        (InputError, "takes MSVC 14.20 to 14.49, and 14.50 is 14.50.35717", [1950, "14.50"]),
        (InputError, "conda: give an MSVC version", [1950, "conda"]),
    ):
        with pytest.raises(kind, match=said):
            chosen(*arguments)


@pytest.mark.on_windows
def test_a_broken_or_absent_visual_studio_is_one_clear_error(env, tmp_path):
    toolkit = toolkit_below(tmp_path, 1950)
    toolset = msvc.choose(toolkit, "auto", env, True)
    (toolset.studio / "Kits/ucrt/stdio.h").unlink()
    with pytest.raises(MachineError, match="has no Windows SDK"):
        msvc.activate(toolset, env, tmp_path)
    shutil.rmtree(toolset.compiler.parents[3] / "include")
    with pytest.raises(MachineError, match=r"(?s)did not set up MSVC 14\.44.*was not found\.$"):
        msvc.activate(toolset, env, tmp_path)
    next(tmp_path.rglob("vswhere.exe.all")).unlink()
    with pytest.raises(MachineError, match="exited with 87, and did not list"):
        msvc.choose(toolkit, "auto", env, True)
    with pytest.raises(MachineError, match=r"no Visual Studio with a C\+\+ compiler"):
        msvc.choose(toolkit, "auto", {"PATH": env["PATH"]}, True)


@pytest.mark.on_windows
def test_a_developer_prompt_is_kept_if_it_fits_and_undone_if_not(env, tmp_path, caplog):
    env["PIP_INDEX_URL"] = "http://name:secret@127.0.0.1/"
    caplog.set_level("DEBUG")
    prompt = msvc.activate(msvc.choose(toolkit_below(tmp_path, 1950), "14.39", env, True), env, tmp_path)
    assert (prompt["PIP_INDEX_URL"], "PIP_INDEX_URL" in caplog.text) == (env["PIP_INDEX_URL"], False)
    prompt["INCLUDE"] += r";C:\mine"
    same = msvc.activate(msvc.choose(toolkit_below(tmp_path, 1950), "auto", prompt, True), prompt, tmp_path)
    assert (same["INCLUDE"], same["PATH"]) == (prompt["INCLUDE"], prompt["PATH"])
    other = msvc.activate(msvc.choose(toolkit_below(tmp_path, 1930), "auto", prompt, True), prompt, tmp_path)
    assert [("14.29" in other[name], "14.39" in other[name]) for name in ("PATH", "INCLUDE", "LIB")] == [
        (True, False)
    ] * 3


@pytest.mark.on_windows
def test_a_python_is_found_in_a_runners_tool_cache(tmp_path, monkeypatch):
    project(tmp_path, {"Python/3.9.13/x64/python.exe": ""})
    monkeypatch.setenv("RUNNER_TOOL_CACHE", str(tmp_path))
    assert str(tmp_path / "Python/3.9.13/x64/python.exe") in pythons._candidates("3.9", "")


def test_the_generator_is_ninja_unless_another_is_named(tmp_path):
    studio = "Visual Studio 17 2022"
    project(tmp_path, {"pyproject.toml": f"# not {studio}\n"})
    assert generators.requested_generator(tmp_path, (), {}) == "Ninja"
    assert generators.requested_generator(tmp_path, (), {"CMAKE_GENERATOR": "NMake Makefiles"}) == "NMake Makefiles"
    assert generators.requested_generator(tmp_path, [f"cmake.args=-G{studio}"], {}) == studio
    project(tmp_path, {"pyproject.toml": f'[tool.scikit-build]\ncmake.args = ["-G", "{studio}"]\n'})
    assert generators.requested_generator(tmp_path, (), {"CMAKE_GENERATOR": "Ninja"}) == studio


def test_visual_studios_generator_is_led_to_the_toolkit_and_the_toolset(tmp_path):
    def variables(generator, version):
        inherited = {"CMAKE_GENERATOR_TOOLSET": "cuda=11.0"}
        return generators.with_generator(inherited, generator, msvc.Toolset(version, tmp_path), tmp_path)

    assert variables("Ninja", "14.44.35207") == {"CMAKE_GENERATOR": "Ninja"}
    with pytest.raises(InputError, match="needs visual-studio-integration"):
        variables("Visual Studio 17 2022", "14.44.35207")
    files = {"extras/visual_studio_integration/MSBuildExtensions/CUDA 13.0.props": ""}
    project(tmp_path, files | {"VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt": "14.44.35207\n"})
    assert [
        variables("Visual Studio 17 2022", one)["CMAKE_GENERATOR_TOOLSET"] for one in ("14.44.35207", "14.29.30133")
    ] == [
        f"v143,host=x64,cuda={tmp_path}",
        f"v142,host=x64,cuda={tmp_path},version=14.29.30133",
    ]
