"""Test freeing disk and adding swap, on a pretended runner in the test's folder.

The stand-in for sudo notes each command. It runs only `rm` and `fallocate`, and only on paths in that folder, and makes
an empty file for the latter. So nothing of this machine is deleted, and nothing is swapped.
"""

import json
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

from cuwheel.github import hosted_runner
from cuwheel.github.hosted_runner import SkippedError
from tests.support.kit import write_script

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act

SUDO = """#!{python} -IS
import os, pathlib, shutil, sys
flag, program, *arguments = sys.argv[1:]
paths = [pathlib.Path(argument) for argument in arguments if argument.startswith("/")]
assert flag == "--non-interactive" and all(path.is_relative_to({top!r}) for path in paths)
with open(sys.argv[0] + ".log", "a") as log:
    print(program, *arguments, file=log)
if program == os.environ.get("FAILING"):
    sys.exit(program + ": Invalid argument")
for path in paths:
    if program == "fallocate":
        path.touch()
    elif program == "rm" and path.is_dir():
        shutil.rmtree(path)
    elif program == "rm":
        path.unlink()
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Pretend to be GitHub's Linux runner. Return its free GB by folder, and a function that lists sudo's commands."""
    for name in ("android", "dotnet", "swift", "tools/CodeQL", "tools/Python", "mnt", "work/_temp"):
        (tmp_path / name).mkdir(parents=True)
    write_script(tmp_path / "bin/sudo", SUDO.format(python=sys._base_executable, top=str(tmp_path)))
    log = tmp_path / "bin/sudo.log"
    log.touch()
    variables = {
        "PATH": tmp_path / "bin",
        "RUNNER_ENVIRONMENT": "github-hosted",
        "RUNNER_OS": "Linux",
        "RUNNER_TEMP": tmp_path / "work/_temp",
        "RUNNER_TOOL_CACHE": tmp_path / "tools",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    software = [str(tmp_path / name) for name in ("android", "dotnet", "swift", "absent")]
    monkeypatch.setattr(hosted_runner, "UNUSED_SOFTWARE", software)
    monkeypatch.setattr(hosted_runner, "SPARE_DISK", str(tmp_path / "mnt"))
    free_gb = {}
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=free_gb.get(folder.name, 20) << 30))
    return SimpleNamespace(free_gb=free_gb, commands=lambda: log.read_text().splitlines())


def test_software_is_deleted_unless_it_holds_a_python_or_the_cache(machine, tmp_path, monkeypatch):
    write_script(tmp_path / "swift/bin/python3", "")
    monkeypatch.setenv("PATH", str(tmp_path / "swift/bin"), prepend=os.pathsep)
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "dotnet/cache"))

    reason = hosted_runner.free_disk()

    assert reason.startswith(f"deleted {tmp_path}/android, {tmp_path}/tools/CodeQL;")
    assert sorted(os.listdir(tmp_path)) == ["bin", "dotnet", "mnt", "swift", "tools", "work"]
    assert os.listdir(tmp_path / "tools") == ["Python"]
    with pytest.raises(SkippedError, match="none of the software"):
        hosted_runner.free_disk()


@pytest.mark.parametrize(("spare_gb", "folder"), [(60, "mnt"), (14, "work")])
def test_swap_goes_on_the_second_disk_if_that_has_room(machine, tmp_path, spare_gb, folder):
    machine.free_gb["mnt"] = spare_gb
    file = tmp_path / folder / "cuwheel.swap"

    assert hosted_runner.add_swap(10) == f"10 GB in {file}"

    steps = [f"fallocate --length {10 << 30}", "chmod 600", "mkswap", "swapon"]
    assert machine.commands() == [f"{step} {file}" for step in steps]
    with pytest.raises(SkippedError, match="an earlier step"):
        hosted_runner.add_swap(10)


def test_swap_that_does_not_fit_or_start_leaves_the_disk_as_it_was(machine, tmp_path, monkeypatch):
    with pytest.raises(SkippedError, match="20 GB free, which is too little for 16 GB"):
        hosted_runner.add_swap(16)
    assert machine.commands() == []

    monkeypatch.setenv("FAILING", "swapon")
    with pytest.raises(SkippedError, match="swapon failed: swapon: Invalid argument"):
        hosted_runner.add_swap(10)
    assert os.listdir(tmp_path / "mnt") == []


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("RUNNER_ENVIRONMENT", "self-hosted", "not one of GitHub's own"),
        ("RUNNER_ENVIRONMENT", "", "not one of GitHub's own"),
        ("RUNNER_OS", "Windows", "only on Linux"),
        # This variable has the host's paths. Only in a container do they differ from the job's own.
        ("CUWHEEL_ACTION_RUNNER", json.dumps({"temp": "/host/jobs/_temp"}), "in a container"),
        ("PATH", "nowhere", "sudo cannot be run"),
    ],
)
def test_any_other_machine_is_left_alone(machine, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)

    with pytest.raises(SkippedError, match=reason):
        hosted_runner.free_disk()
    with pytest.raises(SkippedError, match=reason):
        hosted_runner.add_swap(1)
    assert machine.commands() == []
