"""Each function in the table of docs/python.md can be called as the table shows, and returns a `Result`.

The call is taken from the table as it is written, and evaluated with a small value under each parameter's name.

From the shared fixtures and helpers:
- `offline` runs the command line with no package index. `offline_build` puts CUDA 13.0 into the cache that it uses.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `demo_project` writes a project whose backend compiles nothing, and returns a ready wheel of `demo` 1.0.
- `links` is a folder of wheels for --find-links. `serve` starts an HTTP server on loopback.
"""

import importlib
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from cuwheel import cli, config
from cuwheel.errors import InputError
from cuwheel.patch import patch
from cuwheel.plan import PlanOptions
from cuwheel.results import Result
from cuwheel.toolkit import install
from tests.support.fake_github import FAKE_GITHUB_TOKEN
from tests.support.fake_releases import start_fake_github
from tests.support.kit import REPO_ROOT, compile_extension, run_checked, unzip_wheels, write_demo_wheel
from tests.support.projects import demo_project

# The call that the table shows for each command, such as `cuwheel.wrap.wrap(wheels, folder, settings)`.
CALLS = dict(re.findall(r"(?m)^\| `([a-z ]+)` \| `(cuwheel\..*?)` \|", (REPO_ROOT / "docs/python.md").read_text()))


@pytest.fixture
def settings(offline_build, links, tmp_path):
    """Return settings with no index, and with the cache of `offline_build`, which has CUDA 13.0."""
    return config.load({"no_index": True, "find_links": [str(links)], "cache_dir": str(tmp_path / "cache")})


@pytest.fixture
def arguments(settings, tmp_path):
    """Return a value for each parameter that the table names."""
    wheel = write_demo_wheel(tmp_path / "dist", compile_extension())
    run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
    unzip_wheels(next(tmp_path.glob("env/lib/*/site-packages")), wheel)
    Path("matrix.yml").write_text("os: linux\ncuda: 13.0\npython: 3.12")
    return {
        "settings": settings,
        "project": demo_project(tmp_path / "demo"),
        "wheels": [str(wheel)],
        "folder": tmp_path / "out",
        "version": "13.0",
        "components": ["cublas"],  # the pieces of the toolkit to install besides the compiler
        "toolkit": install("13.0", ["cublas"], settings).toolkit,
        "name": "demo",
        "python": "env",
        "file": "matrix.yml",
        "occasion": PlanOptions(),  # the options of one call of `plan`
    }


def write_reports(cuwheel, folder, wheel):
    """Write the reports of a plan with one job, and of that job, as a workflow would gather them."""
    plan = cuwheel("plan", "matrix.yml")
    (job,) = plan.json["matrix"]["build"]["include"]
    folder.mkdir()
    (folder / "plan.json").write_text(plan.out)
    (folder / f"{job['id']}.json").write_text(cuwheel("check", wheel).out)


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_the_table_is_read_whole():
    assert len(CALLS) >= 12  # fewer would mean that the regular expression misses some rows


@pytest.mark.parametrize("command", CALLS)
def test_a_function_returns_a_result_and_prints_nothing(command, arguments, offline, capfd, serve, monkeypatch):
    if command == "publish":
        start_fake_github(serve, monkeypatch).tags.add("v1.0")
        Path("smoke.json").write_text(offline("smoke", *arguments["wheels"]).out)
        arguments |= {
            "settings": replace(arguments["settings"], tag="v1.0"),
            "reports": "smoke.json",
            "token": FAKE_GITHUB_TOKEN,
        }
    if command == "report":
        write_reports(offline, arguments["folder"], arguments["wheels"][0])
    module_name, call = re.fullmatch(r"([\w.]+)\.(\w+\(.*\))", CALLS[command]).groups()
    names = vars(importlib.import_module(module_name)) | arguments
    capfd.readouterr()

    result = eval(call, names)

    assert isinstance(result, Result)
    assert not result.failed, result
    assert result.steps
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("name", "text"), [("fail_on", "warnings"), ("bounds", "symbol"), ("format", "jsn")])
def test_a_misspelt_choice_in_settings_is_refused(name, text):
    with pytest.raises(InputError, match=f"{name} cannot be '{text}'; did you mean"):
        config.Settings(**{name: text})


def test_a_string_in_settings_is_read_as_the_command_line_reads_a_list():
    # Both of these settings are lists: of name patterns, and of GPU architectures.
    settings = config.Settings(optional="foo*", arch="sm_80, sm_90")

    assert settings.optional == ("foo*",)
    assert settings.arch == ("sm_80", "sm_90")


def test_load_takes_dashes_in_a_key_and_a_string_for_the_folder(tmp_path):
    assert config.load({"fail-on": "warning"}, str(tmp_path)).fail_on == "warning"


@pytest.mark.parametrize("as_given", [str, Path, lambda path: [Path(path)]], ids=["string", "path", "list of paths"])
def test_a_wheel_and_a_folder_may_be_strings_or_paths(tmp_path, as_given):
    # The absolute search path gives patch work to do.
    wheel = write_demo_wheel(tmp_path / "dist", compile_extension(runpath="/opt"))
    settings = config.Settings(no_index=True, cache_dir=str(tmp_path / "cache"))

    result = patch(as_given(str(wheel)), str(tmp_path / "out"), settings)

    assert [Path(patched.path) for patched in result.wheels] == [tmp_path / "out" / wheel.name]


def test_a_mistyped_command_is_answered_with_plain_names(capsys):
    with pytest.raises(SystemExit):
        cli.main(["chek"])

    message = capsys.readouterr().err
    assert "check" in message
    assert "Command." not in message
