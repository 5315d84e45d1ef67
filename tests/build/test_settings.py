"""The settings of a build, and projects that come as sdists. The backend here compiles nothing."""

import io
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

from cuwheel import config
from cuwheel.build import overrides, parallelism
from cuwheel.build.overrides import BuildVersions
from cuwheel.build.templates import Placeholders
from tests.support.indexes import index_of
from tests.support.kit import ROOT, extension, member, package, sh, uv_install, wheel
from tests.support.projects import recording, seen

PYTHON = f"3.{sys.version_info.minor}"
GIB = 1 << 30


@pytest.fixture
def demo(tmp_path):
    def make(settings="", requires=(), extras=(), **files):
        folder = recording(tmp_path / "demo", settings, files=files)
        package(folder, extension(), requires, extras=extras, files={"demo-1.0.data/scripts/tool": "#!python\n"})
        return folder

    return make


def sdist_of(folder, into, name="demo-1.0"):
    return Path(shutil.make_archive(into / name, "gztar", folder.parent, folder.name))


def test_variables_packages_and_a_command_reach_the_build(offline_build, demo, links):
    wheel(links, "helper", "2.0", {"helper.py": "WORD = 'from the helper'"})
    wheel(links, "pip")
    folder = demo(
        """
        [tool.cuwheel]
        build-requires = ["helper>=1,<3"]
        before-build = ["python -c 'import helper; print(helper.WORD)' > before", "echo {arch} $KEPT >> before"]
        build-environment = { KEPT = "$ORIGIN {{cuda}}", REPLACED = "file", NUMBER = 12.10 }
        """
    )
    template = "REPLACED={cuda} {cuda_major} {cuda_nodot} {python} {arch} {project}"
    ran = offline_build("build", folder, "--arch", "90,80", "--build-environment", template, "--jobs", "3")
    assert ran.code == 0, ran.err
    env = seen(folder)["env"]
    assert (env["KEPT"], env["NUMBER"]) == ("$ORIGIN {cuda}", "12.10")
    assert env["REPLACED"] == f"13.0 13 130 {PYTHON} 80;90 {folder}"
    assert (env["MAX_JOBS"], env["CMAKE_BUILD_PARALLEL_LEVEL"], env["FORCE_CUDA"]) == ("3", "3", "1")
    assert (folder / "before").read_text() == "from the helper\n80;90 $ORIGIN {cuda}\n"
    assert seen(folder)["packages"]["helper"] == "2.0"


@pytest.mark.parametrize("command", ["printf %s {project}", "printf %s '{project}'", 'printf %s "{project}"'])
def test_a_placeholder_stays_text_in_a_shell(command):
    odd = """a b'c"d;$(echo e)`f`\\g"""
    assert sh("sh", "-c", "# it's a comment\n" + Placeholders(odd, "3.12").fill_command(command, "")) == odd


def test_a_shells_own_braces_are_left_alone():
    command = "echo ${cuda} {a,b} | awk '{print}'"
    assert Placeholders("p", "3.12", cuda="13.0").fill_command(command + " {{cuda}}", "") == command + " {cuda}"


def test_without_isolation_before_build_has_the_chosen_python(offline_build, demo, tmp_path):
    sh(sys.executable, "-m", "venv", "--without-pip", "env")
    flags = ("--python", "env/bin/python", "--no-build-isolation", "--before-build", "command -v python > which")
    assert offline_build("build", folder := demo(), *flags).code == 0
    assert (folder / "which").read_text() == f"{tmp_path}/env/bin/python\n"


def test_the_first_failing_line_of_before_build_ends_it(offline_build, demo, links):
    wheel(links, "pip")
    folder = demo()
    ran = offline_build("build", folder, "--before-build", "echo no good; false\ntouch reached")
    assert (ran.code, "--before-build failed:\n  no good" in ran.err) == (1, True)
    assert not (folder / "reached").exists()


@pytest.mark.parametrize(
    ("cores", "memory", "with_torch", "jobs"), [(16, 7 * GIB, False, 3), (16, 7 * GIB, True, 1), (2, 99 * GIB, True, 2)]
)
def test_the_default_jobs_fit_the_memory(cores, memory, with_torch, jobs):
    assert parallelism.jobs_for(cores, memory, with_torch) == jobs


@pytest.mark.portable
def test_this_machine_gets_a_job_or_more():
    assert 1 <= parallelism.default_jobs(with_torch=False) <= os.cpu_count()


def test_the_callers_job_limit_wins_over_the_default(offline_build, demo, monkeypatch):
    monkeypatch.setenv("MAX_JOBS", "77")
    assert offline_build("build", folder := demo()).code == 0
    assert seen(folder)["env"]["MAX_JOBS"] == "77"


def test_a_label_and_a_suffix_are_in_the_name_and_the_metadata(offline_build, demo, tmp_path):
    folder = demo(requires=['demo[a]; extra == "all"'], extras=["a", "all"])
    ran = offline_build("ship", folder, "--label", "+CU{cuda_nodot}_py{python}", "--name-suffix", "cu{cuda_major}")
    assert ran.code == 0, ran.out
    stem = f"demo_cu13-1.0+cu130.py{PYTHON}"
    assert ran.path.name.startswith(f"{stem}-py3-none-manylinux")
    assert 'Requires-Dist: demo-cu13[a]; extra == "all"' in member(ran.path, f"{stem}.dist-info/METADATA").decode()
    sh(sys.executable, "-m", "pip", "install", "--no-index", "--target", "by-pip", f"{ran.path}[all]")
    for site in (Path("by-pip"), uv_install(tmp_path / "by-uv", ran.path.absolute())):
        assert (site / f"{stem}.dist-info/RECORD").exists()
        assert (site / "bin/tool").exists()


def test_a_label_follows_the_projects_own(offline_build, tmp_path):
    wheel(folder := recording(tmp_path / "demo"), "demo", "1.0+gabc")
    assert offline_build("build", folder, "--label", "cu130").path.name.startswith("demo-1.0+gabc.cu130-")
    assert offline_build("build", folder, "--label", "gabc").path.name.startswith("demo-1.0+gabc-")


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


@pytest.mark.parametrize(
    ("combination", "label"),
    [
        (BuildVersions("13.0", "", "3.10"), "base"),
        (BuildVersions("12.6", "", "3.10"), "twelve"),
        (BuildVersions("12.6", "2.10", "3.10"), "torch"),
        (BuildVersions("12.6", "2.11", "3.10"), "twelve"),
        (BuildVersions("13.0", "2.9", "3.1"), "base"),
        (BuildVersions("13.0", "2.9", "3.13"), "base"),
        (BuildVersions("13.0", "2.9", "3.13", free_threaded=True), "torch"),
        (BuildVersions("", "", "3.12"), "cpu"),
    ],
)
def test_overrides_are_selected_by_system_cuda_torch_and_python(tmp_path, combination, label):
    (tmp_path / "pyproject.toml").write_text(OVERRIDES)
    assert overrides.apply_matching(config.load({}, tmp_path), combination).label == label


def test_a_flag_wins_over_an_override_and_variables_add_up(tmp_path):
    (tmp_path / "pyproject.toml").write_text(OVERRIDES)

    def settings(**flags):
        applied = overrides.apply_matching(config.load(flags, tmp_path), BuildVersions("12.6", "", "3.12"))
        return applied.label, dict(entry.split("=") for entry in applied.build_environment)

    assert settings() == ("twelve", {"A": "twelve", "B": "base"})
    assert settings(label="flag", build_environment=["A=flag"]) == ("flag", {"A": "flag", "B": "base"})


def test_each_python_is_built_and_checked_with_its_own_overrides(offline_build, tmp_path):
    other = "3.13" if PYTHON != "3.13" else "3.12"
    settings = f"""
        [[tool.cuwheel.overrides]]
        select.python = "{other}"
        label = "other"
        ignore = [{{ rule = "unsafe-rpath", reason = "only here" }}]
    """
    folder = recording(tmp_path / "demo", settings)
    for version in (PYTHON, other):
        tag = "cp" + version.replace(".", "")
        package(folder, extension(rpath="/opt/elsewhere"), tag=f"{tag}-{tag}-linux_x86_64")
    ran = offline_build("ship", folder, "--python", f"{PYTHON},{other}")
    assert ran.code == 0, ran.err
    paths = {Path(one["path"]).name.split("-")[1]: one["binaries"][0]["search_path"] for one in ran.json["wheels"]}
    assert paths == {"1.0": [], "1.0+other": ["/opt/elsewhere"]}


@pytest.mark.parametrize(
    ("flags", "settings", "said"),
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
def test_a_bad_setting_is_refused_before_the_build(offline_build, demo, flags, settings, said):
    ran = offline_build("ship", folder := demo(settings), *flags)
    assert (ran.code, said in ran.err, (folder / "seen.json").exists()) == (2, True, False), ran.err


def test_an_sdist_is_built_with_its_own_settings_into_the_callers_folder(offline_build, demo, tmp_path):
    archive = sdist_of(demo("[tool.cuwheel]\nlabel = 'own'\noutput = 'lost'"), tmp_path)
    ran = offline_build("ship", archive)
    assert (ran.code, ran.step("source")["reason"]) == (0, archive.name), ran.err
    assert (ran.path.parent, ran.path.name[:13], ran.path.is_file()) == (Path("wheelhouse"), "demo-1.0+own-", True)


def test_a_requirements_newest_sdist_is_fetched(cuwheel, demo, links, serve, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    folder = demo()
    for version in ("1.0", "1.5", "2.0", "3.0rc1"):
        sdist_of(folder, links, f"some_demo-{version}")
    index = ("--index-url", f"http://{serve(index_of(links))}/simple", "--cpu-only")
    assert cuwheel("build", "Some.Demo<2", *index).step("source")["reason"] == "some_demo-1.5.tar.gz"
    assert cuwheel("build", "some-demo", *index).step("source")["reason"] == "some_demo-2.0.tar.gz"
    for argument, said in {
        "some-demo==9": "the newest are 1.0, 1.5, 2.0, 3.0rc1",
        "absent": "no index has its sdist",
        "some-demo[a]": "leave out [a]",
        "absent-1.0.tar.gz": "does not exist",
        "a/b": "does not exist",
    }.items():
        ran = cuwheel("build", argument, *index)
        assert (ran.code, said in ran.err) == (2, True), ran.err


def test_a_file_that_is_no_sound_sdist_is_refused(offline_build, demo, tmp_path):
    Path("cut.tar.gz").write_bytes(sdist_of(demo(), tmp_path).read_bytes()[:300])
    for archive, name in {"escaping.tar.gz": "../escaped", "empty.tar.gz": "a/README"}.items():
        with tarfile.open(archive, "w:gz") as tarred:
            tarred.addfile(tarfile.TarInfo(name), io.BytesIO())
    for path, said in {
        "cut.tar.gz": "cannot be unpacked",
        "escaping.tar.gz": "outside the destination",
        "empty.tar.gz": "no pyproject.toml or setup.py",
        wheel(tmp_path, "demo"): "is not a project",
    }.items():
        ran = offline_build("build", path)
        assert (ran.code, said in ran.err) == (2, True), ran.err
    assert list(tmp_path.rglob("escaped")) == []


def test_the_built_wheel_outlives_a_cancelled_ship(offline_build, tmp_path, links):
    folder = recording(tmp_path / "demo")
    package(folder, extension(), init=f"import time; open({str(tmp_path / 'on')!r}, 'w'); time.sleep(600)")
    flags = ("--no-index", "--cache-dir", tmp_path / "cache")
    env = os.environ | {"PYTHONPATH": str(ROOT / "scripts")}
    with subprocess.Popen(
        [sys.executable, "-m", "cuwheel", "ship", folder, *flags], env=env, stderr=subprocess.PIPE, text=True
    ) as child:
        while child.poll() is None and not (tmp_path / "on").exists():
            time.sleep(0.05)
        child.send_signal(signal.SIGTERM)
        said = child.communicate(timeout=60)[1]
    (kept,) = Path("wheelhouse/unfinished").iterdir()
    assert (child.returncode, str(kept) in said) == (130, True)
    assert offline_build("repair", kept, "-o", "repaired").code == 0


def test_text_is_a_line_a_step_and_a_short_result(offline_build, demo):
    ran = offline_build("ship", demo(), "--format", "text")
    steps, result, path = ran.out.strip().split("\n\n")
    ran_steps = [line.split()[0] for line in steps.splitlines() if " passed " in line]
    assert ran_steps == ["toolkit", "build", "patch", "check", "smoke", "prediction"]
    assert (ran.err, Path(path).is_file(), "edits" in result) == ("", True, False)


def test_a_failure_is_said_once_and_verbose_shows_only_the_tools(offline_build, demo):
    folder = demo(**{"build.sh": "echo 'a.c:1:2: error: it is wrong'; exit 1"})
    ran = offline_build("ship", folder, "--format", "text")
    assert [line.split()[0] for line in ran.out.splitlines()] == ["toolkit", "build", "wrap,"]
    assert (ran.out + ran.err).count("it is wrong") == (ran.out + ran.err).count("the build failed") == 1
    verbose = offline_build("ship", folder, "--format", "text", "-v").err
    assert (verbose.count("it is wrong"), "#define" in verbose, "sm_90" in verbose) == (2, False, False)
