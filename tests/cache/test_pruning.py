"""Test `cuwheel cache info` and `cuwheel cache prune`, and the pruning that an action does on a self-hosted runner.

A GitHub job is stood in for by its variables and its folder RUNNER_TEMP, which the runner empties when the job ends.

A sweep is the scheduled check of wheels, and its history is its stored results. "Facts" are small records of what was
read from a wheel. The launcher's environment holds cuwheel's own dependencies. A job's "claim" is the file that keeps
its toolkit from being pruned.

From the shared fixtures and helpers:
- `offline` runs cuwheel with the empty cache `cache`, and no packages but the wheels in the folder `links`.
- `run_step` runs a GitHub action's step, and returns its exit code.
- `publish_demo` publishes the wheel `demo` and its dependencies, and `make_index_handler` makes a package index of a
  folder.
- `mirrors.publish_small_toolkit` writes a tiny CUDA toolkit in the layout of NVIDIA's server, the source `redist`.
- `no_pip_settings` hides the developer's own index, and `fake_driver()` puts a stand-in driver on LD_LIBRARY_PATH.
- `PLATFORM_FLAGS` ask for a Linux toolkit even on Windows.
- `serve` starts an HTTP server on loopback.
- The command `smoke` installs and imports a wheel. Its step `gpu-test` runs the test command.
- The cache's folder `views` holds a folder of links for each toolkit that a build has used.
"""

import json
import os
import platform
import shlex
import shutil
import sys
import time
from pathlib import Path

import pytest

from cuwheel import cache as cache_commands
from cuwheel.config import Settings
from tests.support import mirrors
from tests.support.action_steps import run_step
from tests.support.indexes import make_index_handler
from tests.support.kit import REPO_ROOT, compile_extension, run_checked, write_demo_wheel
from tests.support.releases import publish_demo
from tests.support.small_toolkits import PLATFORM_FLAGS, installed_root

CACHE = Path("cache")
DAY = 24 * 3600
MEGABYTE = bytes(10**6)


@pytest.fixture(autouse=True)
def _outside_a_job(monkeypatch):
    monkeypatch.delenv("RUNNER_TEMP", raising=False)


@pytest.fixture
def prune(offline):
    """Return a function that prunes the cache to a size, and returns the report."""

    def run(size, *flags):
        ran = offline("cache", "prune", "--max-size", size, *flags)
        assert ran.code == 0, ran.err
        return ran.json

    return run


@pytest.fixture
def install(cuwheel):
    """Return a function that installs a toolkit of one megabyte, and returns its folder."""

    def run(release):
        mirrors.publish_small_toolkit(Path("mirror"), release, padding=MEGABYTE + release.encode())
        flags = ("--source", "redist", "--mirror", "mirror", "--cache-dir", CACHE, *PLATFORM_FLAGS)
        return installed_root(cuwheel("toolkit", "install", release, *flags))

    return run


@pytest.fixture
def enter_job(monkeypatch, tmp_path):
    """Return a function that sets the variables of a job on a self-hosted runner, and returns its RUNNER_TEMP."""

    def enter(runner):
        temp = tmp_path / runner / "_temp"
        temp.mkdir(parents=True, exist_ok=True)
        monkeypatch.setenv("RUNNER_TEMP", str(temp))
        monkeypatch.setenv("RUNNER_NAME", runner)
        monkeypatch.setenv("RUNNER_ENVIRONMENT", "self-hosted")
        return temp

    return enter


def end_job(temp):
    shutil.rmtree(temp)
    temp.mkdir()


def write(name, days_ago=0):
    """Write a megabyte into the cache, and return the file."""
    path = (CACHE / name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(MEGABYTE)
    backdate(days_ago, path, path.parent)
    return path


def backdate(days, *paths):
    """Make paths look last used some days ago. A toolkit's last use is the date of the `.used` file beside it."""
    for path in paths:
        os.utime(path, (time.time() - days * DAY,) * 2)


def bytes_on_disk():
    """Return the size of the cache's files as `find` sees them, each inode once."""
    lines = set(run_checked("find", CACHE, "!", "-type", "d", "-printf", r"%i %s\n").splitlines())
    return sum(int(line.split()[1]) for line in lines)


def test_all_that_real_commands_cache_is_counted_and_all_but_the_history_can_go(
    cuwheel, offline, prune, install, links, serve, no_pip_settings
):
    publish_demo(links)
    sweep = (
        "sweep",
        "demo",
        "--smoke",
        "--index-url",
        f"http://{serve(make_index_handler(links))}/simple",
        "--cache-dir",
        CACHE,
    )
    entries = cuwheel(*sweep).json["sweep"]
    install("12.6.3")
    (state,) = CACHE.glob("sweeps/*.json")

    measured = offline("cache", "info").json["cache"]

    assert measured["bytes"] == bytes_on_disk() == sum(contents["bytes"] for contents in measured["contents"])
    assert {contents["kind"] for contents in measured["contents"]} == {"toolkits", "uv", "wheels", "facts", "sweeps"}
    assert (measured["root"], measured["max_bytes"]) == (str(CACHE.absolute()), 50 * 10**9)

    planned = prune("0", "--dry-run")
    assert bytes_on_disk() == measured["bytes"]

    pruned = prune("0")
    assert (pruned["removed"], pruned["cache"]) == (planned["removed"], planned["cache"])
    assert pruned["cache"]["bytes"] == bytes_on_disk() == state.stat().st_size
    assert pruned["warnings"][0].endswith("is the history of sweeps")
    assert cuwheel(*sweep).json["sweep"] == entries


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_leftovers_go_first_then_the_least_recently_used_and_facts_last(prune, install):
    """Each entry takes a megabyte, so each smaller limit must remove just the next. A leftover is a scratch folder."""
    toolkit = install("12.6.3")
    backdate(5, toolkit, f"{toolkit}.used")
    in_order = [
        write("tmp/run12345678/wheel"),
        write(f"wheels/{'a' * 16}/old.whl", days_ago=9),
        toolkit,
        write("builds/demo-20260101-120000-abcdefgh/build.log", days_ago=3),
        write(f"environments/{'b' * 16}/pyvenv.cfg", days_ago=2),
        write(f"wheels/{'c' * 16}/new.whl"),
        write(f"facts-1/{'d' * 64}.json.gz", days_ago=30),
    ]

    for megabytes in reversed(range(len(in_order))):
        prune(f"{megabytes}.5M")
        assert [path for path in in_order if path.exists()] == in_order[len(in_order) - megabytes :]


def test_nothing_but_cuwheels_own_entries_is_removed(prune, tmp_path):
    names = ["wheels/mine.whl", "tmp/notes/a", "conda/envs/a", "zig/zig", "uv/a", "builds/1/a", "toolkits/mine/a/b"]
    files = [write(name, days_ago=9) for name in names]
    files.append(write("../elsewhere/cuda-12.6-0123456789ab/a", days_ago=9))
    (CACHE / "views").symlink_to(tmp_path / "elsewhere")
    entry = write(f"wheels/{'a' * 16}/demo.whl").parent
    (entry / "link").symlink_to(tmp_path / "elsewhere")

    assert prune("0")["removed"] == [str(entry)]
    assert all(path.exists() for path in files)


def test_the_launchers_environment_stays_for_a_day(prune):
    environment = write(f"environments/{'b' * 16}/pyvenv.cfg", days_ago=0.5)
    environment.with_name("python").symlink_to(sys.executable)

    assert "used in the last day" in prune("0")["warnings"][0]

    backdate(2, environment, environment.parent)
    assert prune("0")["removed"] == [str(environment.parent)]


def test_a_running_command_loses_nothing_and_only_an_old_toolkit_goes(offline, install, links, fake_driver):
    """The pruning is the test command of a smoke test, which then imports the wheel again."""
    fake_driver()
    recent, old = install("12.1.0"), install("12.2.0")
    backdate(2, old, f"{old}.used")
    wheel = write(f"wheels/{'a' * 16}/old.whl", days_ago=9)
    pruning = [sys.executable, "-m", "cuwheel", "cache", "prune", "--max-size=0", "--cache-dir=cache", "--format=json"]
    command = f"PYTHONPATH={REPO_ROOT}/scripts {shlex.join(pruning)} > pruned.json && python -c 'import demo'"

    ran = offline("smoke", write_demo_wheel("dist", compile_extension()), "--test-command", command)

    assert ran.step("gpu-test")["status"] == "passed", ran.out
    pruned = json.loads(Path("pruned.json").read_text())
    assert pruned["removed"] == [str(old)]
    assert "may be in use by a running command" in pruned["warnings"][0]
    assert recent.exists()
    assert wheel.exists()


def test_a_program_can_hold_the_cache_too():
    wheel = write(f"wheels/{'a' * 16}/old.whl", days_ago=9)
    settings = Settings(cache_dir=str(CACHE), max_size="0")

    with settings.cache.in_use():
        assert cache_commands.prune(settings).removed == []
    assert cache_commands.prune(settings).removed == [str(wheel.parent)]
    assert cache_commands.info(settings).cache.bytes == 0


def test_a_fresh_scratch_folder_of_a_release_that_takes_no_lock_counts_as_a_running_command(prune):
    wheel = write(f"wheels/{'a' * 16}/old.whl", days_ago=9)
    scratch = write("tmp/tmp12345678/environment")
    assert prune("0")["removed"] == []

    backdate(2, scratch, scratch.parent)
    assert prune("0")["removed"] == [str(scratch.parent), str(wheel.parent)]


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_a_toolkit_stays_until_the_job_that_installed_it_ends(prune, offline, install, enter_job):
    first_job = enter_job("first")
    root = install("12.6.3")
    assert prune("0")["removed"] == []

    enter_job("second")
    assert "is installed for a running job" in prune("0")["warnings"][0]
    assert offline("toolkit", "prune", "--max-size", "0").json["removed"] == []
    assert install("12.6.3") == root  # from the cache

    end_job(first_job)
    assert prune("0")["removed"] == []

    end_job(enter_job("second"))
    assert prune("0")["removed"] == [str(root)]
    assert list(CACHE.glob("toolkits/claims/*")) == []


def test_a_job_may_clear_its_own_toolkit_away_with_toolkit_prune(offline, install, enter_job):
    enter_job("first")
    root = install("12.6.3")

    assert offline("toolkit", "prune", "--max-size", "0").json["removed"] == [str(root)]


def test_a_job_whose_folders_cannot_be_seen_counts_as_running_for_six_days(prune, install, enter_job):
    """Another runner's container has its own folder under the same path."""
    enter_job("work")
    root = install("12.6.3")
    Path("work").rename("hidden")
    enter_job("work")
    assert prune("0")["removed"] == []

    backdate(7, *CACHE.glob("toolkits/claims/*"))
    assert prune("0")["removed"] == [str(root)]


def test_a_runner_sees_the_end_of_its_job_in_a_container(prune, install, enter_job, monkeypatch, tmp_path):
    """The container has another host name, and the runner's folder under another path."""
    enter_job("runner")
    with monkeypatch.context() as container:
        container.setattr(platform, "node", lambda: "container")
        root = install("12.6.3")
    Path("runner").rename("on-the-host")
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path / "on-the-host/_temp"))
    assert prune("0")["removed"] == []

    end_job(Path("on-the-host/_temp"))
    assert prune("0")["removed"] == [str(root)]


def test_setup_cuda_keeps_a_self_hosted_runners_cache_to_its_size(install, enter_job, monkeypatch):
    earlier_job = enter_job("runner")
    earlier = install("12.1.0")
    end_job(earlier_job)
    mirrors.publish_small_toolkit(Path("mirror"), "12.6.3")
    inputs = {"cuda": "12.6.3", "components": "nvcc", "source": "redist", "mirror": "mirror", "cache_dir": CACHE}

    for unbounded in ({}, {"max_size": "none"}):
        assert run_step("setup-cuda", **inputs, **unbounded) == 0
        assert earlier.exists()

    monkeypatch.setenv("CUWHEEL_MAX_SIZE", "0")
    with monkeypatch.context() as hosted:
        hosted.setenv("RUNNER_ENVIRONMENT", "github-hosted")
        assert run_step("setup-cuda", **inputs) == 0
        assert earlier.exists()

    assert run_step("setup-cuda", **inputs) == 0
    assert [path.name[:6] for path in CACHE.glob("toolkits/*/12*") if path.is_dir()] == ["12.6.3"]


def test_the_default_bound_spares_the_wheel_that_the_step_reports(enter_job, links, serve, no_pip_settings):
    enter_job("runner")
    publish_demo(links)
    huge = write(f"wheels/{'a' * 16}/huge.whl")
    os.truncate(huge, 51 * 10**9)  # a sparse file, which is newer than anything else
    backdate(-1, huge)
    index_url = f"http://{serve(make_index_handler(links))}/simple"

    assert run_step("check", wheels="demo", index_url=index_url, cache_dir=CACHE, report_file="report.json") == 0

    report = json.loads(Path("report.json").read_text())
    assert [step["name"] for step in report["steps"]] == ["check", "prune"]
    assert Path(report["wheels"][0]["path"]).is_file()
    assert not huge.exists()


@pytest.mark.parametrize("output_format", ["text", "markdown", "json", "sarif", "junit"])
def test_each_format_is_printed(offline, output_format):
    write(f"wheels/{'a' * 16}/old.whl")

    ran = offline("cache", "info", "--format", output_format)

    assert ran.code == 0
    assert output_format == "sarif" or "1.0 MB" in ran.out


def test_an_absent_cache_is_not_made_and_a_bad_size_is_refused(offline, prune):
    assert offline("cache", "info").json["cache"]["bytes"] == 0
    assert prune("0")["removed"] == []
    assert not CACHE.exists()

    refused = offline("cache", "prune", "--max-size", "lots")
    assert refused.code == 2
    assert "--max-size: 'lots' is not a size" in refused.err
