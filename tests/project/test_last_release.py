"""Test that what worked with cuwheel's last release still works, and that files which it stored can still be read.

*The release* always means that version of cuwheel. It is installed from this repository's history. The fixture `old`
runs it, and `new` runs this checkout.

Its stored files are toolkit locks, which pin a CUDA toolkit's downloads; cached *facts*, the records of what is in a
wheel; reports; the state of a *sweep*, the scheduled check of wheels against their newest dependencies; and *wrapped*
wheels, which open CUDA's libraries at their first call and so can serve several major versions of CUDA.

From the shared fixtures and helpers:
- A `Ran` has a run's exit code, its output, its report as `json`, and the `path` of its first wheel.
- `publish_demo` writes the wheel `demo` and its dependencies into the folder `links`. `demo` calls the function
  `cublasNew`.
- `publish_cublas` adds a version of cuBLAS with the given functions. A version without `cublasNew` breaks `demo`.
- `mirrors.publish_small_toolkit` writes a tiny CUDA 12.6 in the layout of NVIDIA's download server, which is the source
  `redist`.
- `make_index_handler(links)` serves `links` as a package index, and lists in `downloads` the files that cuwheel
  fetched.
- `standins.compile_standin` is a small library with the name and the functions of one of NVIDIA's.
- `cuwheel` runs a command line in this process. `serve` starts an HTTP server on loopback. `zig_cache` is the folder
  where the compiler zig keeps its files between tests.
- In a sweep's report, a problem's `culprit` is the version of a dependency that caused it, and `cured` lists the
  problems that are gone. A run's `found` lists its errors and warnings as `severity[rule]`.
"""

import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import mirrors, standins
from tests.support.indexes import make_index_handler
from tests.support.kit import (
    REPO_ROOT,
    Ran,
    compile_extension,
    run_captured,
    run_checked,
    run_python,
    unzip_wheels,
    uv_install,
    write_demo_wheel,
    write_wheel,
)
from tests.support.releases import publish_cublas, publish_demo

RELEASE = "baca703"  # the commit of the last release
SETTINGS = """
[tool.cuwheel]
cuda = 12.6
majors = [12, 13]
arch = ["sm_80", "sm_90"]
fail-on = "warning"
ignore = [{ rule = "unsafe-rpath", reason = "it is meant", binary = "demo/*" }]
"""
MATRIX = """
os: [linux, windows]
cuda: [12.6, 13.0]
python: [3.10, 3.13]
runners: [{labels: [self-hosted, gpu], gpu: sm_90}]
"""


@pytest.fixture(scope="module")
def release_site(tmp_path_factory):
    """Install the release, and return its folder. It runs with this checkout's dependencies."""
    commit = run_checked("git", "rev-parse", f"{RELEASE}^{{commit}}", cwd=REPO_ROOT).strip()
    return uv_install(tmp_path_factory.mktemp("release"), "--no-deps", f"cuwheel @ git+{REPO_ROOT.as_uri()}@{commit}")


def read_python_interface(site):
    """Return the flags, settings and Python names of the cuwheel in a folder, from tests/support/interface.py."""
    env = os.environ | {"PYTHONPATH": str(site)}
    interface = json.loads(run_checked(sys.executable, REPO_ROOT / "tests/support/interface.py", env=env))
    assert Path(interface["file"]).is_relative_to(site)
    return interface


@pytest.fixture(scope="module")
def old_interface(release_site):
    """Return the flags, settings and Python names of the release."""
    return read_python_interface(release_site)


@pytest.fixture(scope="module")
def new_interface():
    """Return the flags, settings and Python names of this checkout."""
    return read_python_interface(REPO_ROOT / "scripts")


@pytest.fixture
def shared_cache(links, tmp_path, zig_cache, monkeypatch):
    """Set the variables that give both versions one new cache, and no packages but those in `links`."""
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CUWHEEL_NO_INDEX", "1")
    monkeypatch.setenv("CUWHEEL_FIND_LINKS", str(links))
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)


@pytest.fixture
def old(release_site, shared_cache):
    """Return a function that runs the release's command line, and returns a `Ran`."""

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(release_site)}
        done = run_captured(sys.executable, "-m", "cuwheel", *arguments, "--format", "json", env=env)
        return Ran(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def new(cuwheel, shared_cache):
    """Return a function that runs this checkout's command line, and returns a `Ran`."""
    return cuwheel


def find_changes(before, now, location=""):
    """Return a line for each place where a JSON value is gone or has changed. Ignore timings and added fields.

    A report may also end with more steps that were skipped, which say what a command left untested.
    """
    changes = []
    if location == ".steps" and all(step["status"] == "skipped" for step in now[len(before) :]):
        now = now[: len(before)]
    if isinstance(before, dict) and isinstance(now, dict):
        for key in sorted(before.keys() - {"seconds"}):
            changes += find_changes(before[key], now.get(key, "gone"), f"{location}.{key}")
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for item_before, item_now in zip(before, now, strict=True):
            changes += find_changes(item_before, item_now, f"{location}[]")
    elif before != now:
        changes.append(f"{location}: {before!r} is now {now!r}")
    return changes


@pytest.mark.parametrize("part", ["flags", "settings"])
def test_no_flag_or_setting_is_gone_or_changed(old_interface, new_interface, part):
    assert len(old_interface[part]) > 40
    assert find_changes(old_interface[part], new_interface[part]) == []


def test_each_function_and_class_still_accepts_its_old_parameters(old_interface, new_interface):
    """A parameter may become optional, and more may follow if they are optional."""
    for name, old_parameters in old_interface["python"].items():
        was_optional = dict(old_parameters)
        is_optional = dict(new_interface["python"][name])

        assert list(is_optional)[: len(was_optional)] == list(was_optional), name
        for parameter in is_optional:
            if parameter not in was_optional or was_optional[parameter]:
                assert is_optional[parameter], f"{name} now requires {parameter}"


def parse_action_interface(text):
    """Return the default of each input, output and secret of an action or a workflow, and whether it is required."""
    definition = yaml.load(text, yaml.BaseLoader)
    if "on" in definition:
        definition = definition["on"]["workflow_call"]
    interface = {}
    for kind in ("inputs", "outputs", "secrets"):
        for name, entry in definition.get(kind, {}).items():
            interface[f"{kind} {name}"] = {"default": entry.get("default"), "required": entry.get("required", "false")}
    return interface


def test_no_input_or_output_of_an_action_or_a_workflow_is_gone():
    actions = run_checked(
        "git", "ls-tree", "-r", "--name-only", RELEASE, "action.yml", "actions", cwd=REPO_ROOT
    ).split()

    for path in (*actions, ".github/workflows/wheels.yml", ".github/workflows/sweep.yml"):
        before = parse_action_interface(run_checked("git", "show", f"{RELEASE}:{path}", cwd=REPO_ROOT))
        now = parse_action_interface((REPO_ROOT / path).read_text())

        assert find_changes(before, now) == [], path
        added = now.keys() - before.keys()
        assert [name for name in added if now[name]["required"] == "true"] == [], path


@pytest.mark.parametrize(
    "command",
    [("check", "demo"), ("patch", "demo", "--dry-run"), ("check", "absent.whl"), ("plan", "matrix.yml")],
    ids=" ".join,
)
def test_settings_and_a_matrix_file_give_the_same_report(old, new, links, command):
    publish_demo(links)
    publish_cublas(links, "12.8.3.14", "cublasOld")
    Path("pyproject.toml").write_text(SETTINGS)
    Path("matrix.yml").write_text(MATRIX)

    before = old(*command)
    now = new(*command)

    assert find_changes(before.json, now.json) == []
    assert now.code == before.code


def test_the_releases_lock_and_toolkit_need_no_download(old, new, tmp_path):
    mirror = tmp_path / "mirror"
    mirrors.publish_small_toolkit(mirror)
    assert old("toolkit", "lock", "12.6", "--source", "redist", "--mirror", mirror).code == 0
    installed = old("toolkit", "install", "--lock", "cuwheel-toolkit.lock", "--mirror", mirror).json["toolkit"]

    assert new("toolkit", "install", "--lock", "cuwheel-toolkit.lock").json["toolkit"] == installed
    assert new("toolkit", "install", "12.6").json["toolkit"] == installed
    assert Path(installed["root"], "targets/x86_64-linux/include/cuda.h").is_file()


def test_a_dependency_that_the_release_cached_is_not_downloaded_again(old, new, links, serve, monkeypatch):
    demo = publish_demo(links)
    index = make_index_handler(links)
    monkeypatch.delenv("CUWHEEL_NO_INDEX")
    monkeypatch.delenv("CUWHEEL_FIND_LINKS")
    command = ("check", demo, "--index-url", f"http://{serve(index)}/simple")
    before = old(*command)
    (only_download,) = index.downloads

    now = new(*command)

    assert find_changes(before.json, now.json) == []
    assert index.downloads == [only_download]


def test_the_releases_sweep_state_still_names_what_broke_a_wheel(old, new, links):
    publish_demo(links)
    assert old("sweep", "demo", "--state", "state.json").code == 0
    publish_cublas(links, "12.8.3.14", "cublasOld")

    ran = new("sweep", "demo", "--state", "state.json")

    (problem,) = ran.json["sweep"][0]["problems"]
    assert problem["culprit"] == "nvidia-cublas-cu12==12.8.3.14"


def test_the_releases_reports_are_merged(old, new, links):
    Path("matrix.yml").write_text("os: linux\ncuda: 12.6\npython: 3.12")
    plan = old("plan", "matrix.yml")
    (job,) = plan.json["matrix"]["build"]["include"]
    Path("reports").mkdir()
    Path("reports/plan.json").write_text(plan.out)
    Path(f"reports/{job['id']}.json").write_text(old("check", publish_demo(links)).out)

    before = old("report", "reports")
    now = new("report", "reports")

    assert find_changes(before.json, now.json) == []
    assert now.json["cells"][0]["status"] == "passed"


def test_a_wheel_that_the_release_wrapped_is_checked_and_left_as_it_is(old, new, tmp_path):
    built = write_demo_wheel(
        "dist", compile_extension("cublasCreate_v2", links=[standins.compile_standin("cublas", 12)])
    )
    wrapped = old("wrap", built, "--majors", "12,13").path

    before = old("check", wrapped)
    now = new("check", wrapped)

    assert find_changes(before.json, now.json) == []
    assert now.wheel["requires"]["majors"] == [12, 13]

    wrapped_again = new("wrap", wrapped, "-o", "again").path

    assert wrapped_again.read_bytes() == wrapped.read_bytes()
    assert run_python("import demo", unzip_wheels(tmp_path / "site", wrapped_again)).returncode == 0


def test_the_history_in_the_releases_cache_goes_to_the_sweep_that_it_fits(old, new, links):
    publish_demo(links)
    old("sweep", "demo")
    publish_cublas(links, "12.8.3.14", "cublasOld")
    (before,) = old("sweep", "demo").json["sweep"]
    Path("pins.txt").write_text("nvidia-cublas-cu12<12.8")

    assert new("sweep", "demo", "-c", "pins.txt").json["sweep"][0]["cured"] == []
    assert find_changes(before, new("sweep", "demo").json["sweep"][0]) == []
    assert before["problems"][0]["culprit"]


def test_the_releases_state_of_two_versions_is_told_apart(old, new, links):
    write_demo_wheel("dist", compile_extension("undefined"))
    write_demo_wheel("dist", compile_extension(), version="2.0")
    before = old("sweep", "dist", "--state", "state.json").json["sweep"]

    now = new("sweep", "dist", "--state", "state.json").json["sweep"]

    assert [(entry["problems"], entry["cured"]) for entry in now] == [(before[0]["problems"], []), ([], [])]


def test_a_wheel_that_the_release_cached_is_read_again_for_the_newer_rules(old, new):
    built = write_wheel("dist", "demo", files={"demo/__init__.py": "from ._core import *"})

    assert old("check", built).found == []
    assert new("check", built).found == ["error[missing-module]"]
