"""Test the settings of a build: variables, more packages, --before-build, labels, and the placeholders in them.

A label is the local part of a wheel's version, as in `1.0+cu130`. A placeholder is a word in braces, such as `{cuda}`,
which cuwheel fills in. `ship` builds a wheel, repairs it, checks it and imports it.

From the shared fixtures and helpers:
- `offline_build` runs cuwheel with CUDA 13.0 in its cache and no package index. It finds only the wheels in the folder
  `links`.
- `recording_project` writes a project whose backend compiles nothing. The backend runs build.sh if there is one, and
  returns a wheel that the test put into the project's folder.
- `read_recording` returns the variables and the packages that this backend saw.
- `demo_project` is a `recording_project` that already has its wheel: `demo` 1.0, with the script `tool`.
- `assert_error` checks a run's exit code and its message.
- Exit code 1 means that the build or the wheel failed, 2 means bad input, and 3 means that the machine or the network
  lacks something.
"""

import sys
from pathlib import Path

import pytest

from cuwheel.config.templates import Placeholders
from tests.support.errors import assert_error
from tests.support.kit import read_member, run_checked, uv_install, write_wheel
from tests.support.projects import demo_project, read_recording, recording_project

PYTHON = f"3.{sys.version_info.minor}"


def test_variables_packages_and_a_command_reach_the_build(offline_build, links, tmp_path):
    write_wheel(links, "helper", "2.0", {"helper.py": "WORD = 'from the helper'"})
    write_wheel(links, "pip")
    settings = """
        [tool.cuwheel]
        build-requires = ["helper>=1,<3"]
        before-build = ["python -c 'import helper; print(helper.WORD)' > before", "echo {arch} $KEPT >> before"]
        build-environment = { KEPT = "$ORIGIN {{cuda}}", REPLACED = "file", NUMBER = 12.10 }
    """
    folder = demo_project(tmp_path / "demo", settings)
    template = "REPLACED={cuda} {cuda_major} {cuda_nodot} {python} {arch} {project}"

    ran = offline_build("build", folder, "--arch", "90,80", "--build-environment", template, "--jobs", "3")

    assert ran.code == 0, ran.err
    recorded = read_recording(folder)
    env = recorded["env"]
    assert env["KEPT"] == "$ORIGIN {cuda}"
    assert env["NUMBER"] == "12.10"
    assert env["REPLACED"] == f"13.0 13 130 {PYTHON} 80;90 {folder}"
    assert env["MAX_JOBS"] == "3"
    assert env["CMAKE_BUILD_PARALLEL_LEVEL"] == "3"
    assert env["FORCE_CUDA"] == "1"
    assert (folder / "before").read_text() == "from the helper\n80;90 $ORIGIN {cuda}\n"
    assert recorded["packages"]["helper"] == "2.0"


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize("command", ["printf %s {project}", "printf %s '{project}'", 'printf %s "{project}"'])
def test_a_placeholders_value_is_not_interpreted_by_the_shell(command):
    odd_path = """a b'c"d;$(echo e)`f`\\g"""

    # The arguments are the values of {project} and {python}. The empty string is a setting's name, for errors.
    filled = Placeholders(odd_path, "3.12").fill_command(command, "")

    assert run_checked("sh", "-c", "# it's a comment\n" + filled) == odd_path


@pytest.mark.quick
def test_a_shells_own_braces_are_left_alone():
    command = "echo ${cuda} {a,b} | awk '{print}'"

    filled = Placeholders("p", "3.12", cuda="13.0").fill_command(command + " {{cuda}}", "")

    assert filled == command + " {cuda}"


def test_without_isolation_before_build_has_the_chosen_python(offline_build, tmp_path):
    run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
    folder = demo_project(tmp_path / "demo")
    flags = ("--python", "env/bin/python", "--no-build-isolation", "--before-build", "command -v python > which")

    ran = offline_build("build", folder, *flags)

    assert ran.code == 0
    assert (folder / "which").read_text() == f"{tmp_path}/env/bin/python\n"


def test_the_first_failing_line_of_before_build_ends_it(offline_build, links, tmp_path):
    write_wheel(links, "pip")
    folder = demo_project(tmp_path / "demo")

    ran = offline_build("build", folder, "--before-build", "echo no good; false\ntouch reached")

    assert_error(ran, 1, "--before-build failed:\n  no good")
    assert not (folder / "reached").exists()


def test_the_callers_job_limit_wins_over_the_default(offline_build, tmp_path, monkeypatch):
    monkeypatch.setenv("MAX_JOBS", "77")
    folder = demo_project(tmp_path / "demo")

    ran = offline_build("build", folder)

    assert ran.code == 0
    assert read_recording(folder)["env"]["MAX_JOBS"] == "77"


def test_a_label_and_a_suffix_are_in_the_name_and_the_metadata(offline_build, tmp_path):
    folder = demo_project(tmp_path / "demo", requires=['demo[a]; extra == "all"'], extras=["a", "all"])

    ran = offline_build("ship", folder, "--label", "+CU{cuda_nodot}_py{python}", "--name-suffix", "cu{cuda_major}")

    assert ran.code == 0, ran.out
    stem = f"demo_cu13-1.0+cu130.py{PYTHON}"
    assert ran.path.name.startswith(f"{stem}-py3-none-manylinux")
    assert 'Requires-Dist: demo-cu13[a]; extra == "all"' in read_member(ran.path, f"{stem}.dist-info/METADATA").decode()

    run_checked(sys.executable, "-m", "pip", "install", "--no-index", "--target", "by-pip", f"{ran.path}[all]")
    uv_install(tmp_path / "by-uv", ran.path.absolute())

    for site in (Path("by-pip"), Path("by-uv")):
        assert (site / f"{stem}.dist-info/RECORD").exists()
        assert (site / "bin/tool").exists()


def test_a_label_is_appended_to_the_projects_local_version(offline_build, tmp_path):
    folder = recording_project(tmp_path / "demo")
    write_wheel(folder, "demo", "1.0+gabc")

    assert offline_build("build", folder, "--label", "cu130").path.name.startswith("demo-1.0+gabc.cu130-")
    assert offline_build("build", folder, "--label", "gabc").path.name.startswith("demo-1.0+gabc-")


@pytest.mark.parametrize(
    ("flags", "settings", "message"),
    [
        (["--label", "cu{cuda_nodots}"], "", "did you mean cuda_nodot?"),
        (["--label", "cu 13"], "", "--label gives 'cu 13'"),
        (["--label", "torch{torch}"], "", "{torch} needs a build against torch"),
        (["--label", "cu{cuda}", "--cpu-only"], "", "this is --cpu-only"),
        (["--name-suffix", "cu/13"], "", "--name-suffix gives 'cu/13'"),
        (["--build-environment", "A = 1"], "", "KEY=VALUE"),
        (["--build-environment", "A={arch}"], "", "{arch} needs --arch"),
        (["--before-build", "echo {cxx11_abi}"], "", "needs a build against torch"),
        (["--build-requires", "numpy 2"], "", "is not a requirement"),
        (["--build-requires", "absent"], "", "requirements cannot be installed"),
        (["--build-requires", "numpy", "--no-build-isolation"], "", "does not go with"),
        (["--before-build", "echo {cdua}"], "", "did you mean cuda?"),
        (["--manylinux", "2_82"], "", "no system has such a glibc"),
        ([], "[[tool.cuwheel.overrides]]\nselect.python = '311'", "such as 3.12"),
        (["--jobs", "0"], "", "from 1 on"),
        (["--force-arch"], "", "--force-arch needs --arch"),
        (["--torch", "two"], "", "is not a torch version"),
        (["--relax"], "", "--relax goes with"),
        (["--majors", "12,13", "--default-major", "11"], "", "not among --majors"),
        (["--majors", "12,31"], "", "does not know CUDA 31"),
        (["--constraint", "absent.txt"], "", "cannot read absent.txt"),
        (["--test-requires", "pytest 8"], "", "is not a requirement"),
        (["-o", "demo/backend.py/wheels"], "", "is a file"),
        ([], "[tool.cuwheel]\nbuild-environment = { A = true }", 'such as "1"'),
        ([], "[tool.cuwheel]\nignore = [{ rule = 'cpu-falback', reason = 'x' }]", "did you mean cpu-fallback?"),
        ([], "[tool.cuwheel.overrides]\nselect.os = 'linux'", "must be a list of tables"),
        ([], "[[tool.cuwheel.overrides]]\ncuda = '12'\njobs = 1", "must say which builds"),
        ([], "[[tool.cuwheel.overrides]]\nselect.gpu = '90'", "is not a selector"),
        ([], "[[tool.cuwheel.overrides]]\nselect.os = 'windos'", "did you mean windows?"),
        ([], "[[tool.cuwheel.overrides]]\nselect.torch = 'new'", "give a major, a minor, or a range"),
        ([], "[[tool.cuwheel.overrides]]\nselect.os = 'linux'\ncuda = '12'", "cannot set cuda"),
        ([], "[[tool.cuwheel.overrides]]\nselect.os = 'windows'\nlabel = '{cda}'", "did you mean cuda?"),
    ],
)
def test_a_bad_setting_is_refused_before_the_build(offline_build, tmp_path, flags, settings, message):
    folder = demo_project(tmp_path / "demo", settings)

    ran = offline_build("ship", folder, *flags)

    assert_error(ran, 2, message)
    assert not (folder / "seen.json").exists()  # the backend writes this file when it runs
