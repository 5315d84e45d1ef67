"""What worked with the last release still works, and what it stored still opens. It is installed from git."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import mirrors, standins
from tests.support.indexes import index_of
from tests.support.kit import ROOT, Ran, extension, package, python, sh, unpack, uv_install
from tests.support.releases import publish_cublas, publish_demo

RELEASE = "baca703"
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
def released(tmp_path_factory):
    """The folder that the release is installed in. It runs with this checkout's dependencies."""
    commit = sh("git", "rev-parse", f"{RELEASE}^{{commit}}", cwd=ROOT).strip()
    return uv_install(tmp_path_factory.mktemp("release"), "--no-deps", f"cuwheel @ git+{ROOT.as_uri()}@{commit}")


@pytest.fixture(scope="module")
def interfaces(released):
    def of(site):
        found = json.loads(
            sh(sys.executable, ROOT / "tests/support/interface.py", env=os.environ | {"PYTHONPATH": str(site)})
        )
        assert Path(found["file"]).is_relative_to(site)
        return found

    return of(released), of(ROOT / "scripts")


@pytest.fixture
def both(released, cuwheel, links, tmp_path, zig_cache, monkeypatch):
    """Run the release and this checkout, with one cache and no packages but those in `links`."""
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CUWHEEL_NO_INDEX", "1")
    monkeypatch.setenv("CUWHEEL_FIND_LINKS", str(links))
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)

    def old(*arguments):
        command = [sys.executable, "-m", "cuwheel", *map(str, arguments), "--format", "json"]
        env = os.environ | {"PYTHONPATH": str(released)}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        return Ran(done.returncode, done.stdout, done.stderr)

    return old, cuwheel


def lost(old, new, where=""):
    """Return the places where a JSON value is gone or has changed. Times may differ, and fields may be added."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = sorted(old.keys() - {"seconds"})
        return [place for key in keys for place in lost(old[key], new.get(key, "gone"), f"{where}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for pair in zip(old, new, strict=True) for place in lost(*pair, f"{where}[]")]
    return [] if old == new else [f"{where}: {old!r} is now {new!r}"]


@pytest.mark.parametrize("part", ["flags", "settings"])
def test_no_flag_or_setting_is_gone_or_changed(interfaces, part):
    old, new = interfaces
    assert len(old[part]) > 40
    assert lost(old[part], new[part]) == []


def test_each_python_name_takes_what_it_took(interfaces):
    """A parameter may become optional, and more may follow if they are optional."""
    old, new = interfaces
    for name, before in old["python"].items():
        now = new["python"][name]
        assert [one for one, _ in now[: len(before)]] == [one for one, _ in before], name
        may_be_left_out = [optional for _, optional in before] + [True] * (len(now) - len(before))
        assert [one for (one, optional), was in zip(now, may_be_left_out, strict=True) if was and not optional] == []


def test_no_input_or_output_of_an_action_or_a_workflow_is_gone():
    def interface(text):
        data = yaml.load(text, yaml.BaseLoader)
        data = data["on"]["workflow_call"] if "on" in data else data
        return {
            f"{kind} {name}": (one.get("default"), one.get("required", "false"))
            for kind in ("inputs", "outputs", "secrets")
            for name, one in data.get(kind, {}).items()
        }

    paths = sh("git", "ls-tree", "-r", "--name-only", RELEASE, "action.yml", "actions", cwd=ROOT).split()
    for path in (*paths, ".github/workflows/wheels.yml", ".github/workflows/sweep.yml"):
        before = interface(sh("git", "show", f"{RELEASE}:{path}", cwd=ROOT))
        now = interface((ROOT / path).read_text())
        assert lost(before, now) == [], path
        assert [name for name in now.keys() - before.keys() if now[name][1] == "true"] == [], path


@pytest.mark.parametrize(
    "command",
    [("check", "demo"), ("patch", "demo", "--dry-run"), ("check", "absent.whl"), ("plan", "matrix.yml")],
    ids=" ".join,
)
def test_settings_and_a_matrix_file_give_the_same_report(both, links, command):
    old, new = both
    publish_demo(links)
    publish_cublas(links, "12.8.3.14", "cublasOld")
    Path("pyproject.toml").write_text(SETTINGS)
    Path("matrix.yml").write_text(MATRIX)
    before, now = old(*command), new(*command)
    assert (lost(before.json, now.json), now.code) == ([], before.code)


def test_its_lock_and_its_toolkit_need_no_download(both, tmp_path):
    old, new = both
    mirrors.small(mirror := tmp_path / "mirror")
    assert old("toolkit", "lock", "12.6", "--source", "redist", "--mirror", mirror).code == 0
    before = old("toolkit", "install", "--lock", "cuwheel-toolkit.lock", "--mirror", mirror).json["toolkit"]
    assert new("toolkit", "install", "--lock", "cuwheel-toolkit.lock").json["toolkit"] == before
    assert new("toolkit", "install", "12.6").json["toolkit"] == before
    assert Path(before["root"], "targets/x86_64-linux/include/cuda.h").is_file()


def test_its_cached_facts_are_not_read_again(both, links, serve, monkeypatch):
    old, new = both
    demo, index = publish_demo(links), index_of(links)
    for name in ("CUWHEEL_NO_INDEX", "CUWHEEL_FIND_LINKS"):
        monkeypatch.delenv(name)
    flags = ("check", demo, "--index-url", f"http://{serve(index)}/simple")
    before, downloads = old(*flags), list(index.downloads)
    assert (lost(before.json, new(*flags).json), index.downloads, len(downloads)) == ([], downloads, 1)


def test_its_sweep_state_still_names_the_release_that_broke_a_wheel(both, links):
    old, new = both
    publish_demo(links)
    assert old("sweep", "demo", "--state", "state.json").code == 0
    publish_cublas(links, "12.8.3.14", "cublasOld")
    (problem,) = new("sweep", "demo", "--state", "state.json").json["sweep"][0]["problems"]
    assert problem["culprit"] == "nvidia-cublas-cu12==12.8.3.14"


def test_its_reports_are_merged(both, links):
    old, new = both
    Path("matrix.yml").write_text("os: linux\ncuda: 12.6\npython: 3.12")
    Path("reports").mkdir()
    Path("reports/plan.json").write_text((plan := old("plan", "matrix.yml")).out)
    (job,) = plan.json["matrix"]["build"]["include"]
    Path(f"reports/{job['id']}.json").write_text(old("check", publish_demo(links)).out)
    before, now = old("report", "reports"), new("report", "reports")
    assert (lost(before.json, now.json), now.json["cells"][0]["status"]) == ([], "passed")


def test_a_wheel_that_it_wrapped_is_checked_and_left_as_it_is(both, links, tmp_path):
    old, new = both
    built = package("dist", extension("cublasCreate_v2", links=[standins.standin("cublas", 12)]))
    wrapped = old("wrap", built, "--majors", "12,13").path
    before, now = old("check", wrapped), new("check", wrapped)
    assert (lost(before.json, now.json), now.wheel["requires"]["majors"]) == ([], [12, 13])
    again = new("wrap", wrapped, "-o", "again").path
    assert again.read_bytes() == wrapped.read_bytes()
    assert python("import demo", unpack(tmp_path / "site", again)).returncode == 0
