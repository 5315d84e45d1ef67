"""Test that each setting acts alike as a flag, a variable, a key in pyproject.toml and an action's input.

A command's entry function gets its settings and never learns their sources. So the table-driven test compares what
reaches that function, for each setting of each command. The other tests run real commands.

`sweep` checks wheels against their newest dependencies, and with `--smoke` also imports and tests them. Exit code 1
means that a wheel failed, 2 bad input, and 3 that the machine is at fault.

From the shared fixtures and helpers:
- `cuwheel` runs a command line, and `run_step` a GitHub action's step. `fake_driver` stands in for a GPU.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`.
- `no_pip_settings` hides the developer's package index. `offline` runs a command line with an empty cache and no
  package index.
"""

import functools
import json
import os
import re
import sys
from pathlib import Path
from unittest import mock

import pytest
import yaml

import generated_files
from cuwheel import cli, config
from cuwheel.cli import parser
from cuwheel.cli.arguments import flags_of
from cuwheel.cli.execution import execute
from cuwheel.config import Settings, kinds
from cuwheel.config.choices import Command
from cuwheel.config.misspellings import describe_misspelt_variables
from cuwheel.config.option import options_of
from cuwheel.deps.store import WheelStore
from cuwheel.github import inputs
from cuwheel.results import Result
from tests.support.action_steps import run_step
from tests.support.kit import REPO_ROOT, compile_extension, write_demo_wheel

# Each setting's definition, by name. It has the setting's `flag`, `variable`, `key` in pyproject.toml and `kind`.
OPTIONS = options_of(Settings)
ACTIONS = {command: REPO_ROOT / path for path, command in generated_files.ACTION_COMMANDS.items()}
# The function that does each command's work, as a dotted path below the package `cuwheel`.
ENTRY_FUNCTIONS = {
    Command.SHIP: "ship.ship",
    Command.BUILD: "ship.toolkit_and_build",
    Command.REPAIR: "ship.repair",
    Command.TOOLKIT_INSTALL: "toolkit.install",
    Command.TOOLKIT_LIST: "toolkit.list_releases",
    Command.TOOLKIT_LOCK: "toolkit.write_lock",
    Command.TOOLKIT_ENV: "toolkit.make_environment",
    Command.TOOLKIT_PRUNE: "toolkit.prune",
    Command.CACHE_INFO: "cache.info",
    Command.CACHE_PRUNE: "cache.prune",
    Command.WRAP: "wrap.wrap",
    Command.SLIM: "slim.slim",
    Command.COMBINE: "combine.combine",
    Command.PATCH: "patch.patch",
    Command.CHECK: "check.check",
    Command.SMOKE: "smoke.smoke_cell",
    Command.DOCTOR: "doctor.doctor",
    Command.SWEEP: "sweep.sweep",
    Command.INIT: "init.init",
    Command.PLAN: "plan.plan",
    Command.REPORT: "merge.merge",
    Command.PUBLISH: "publish.publish",
    Command.INDEX: "index.index",
}
# A value other than the default, for each setting that takes no switch, path or number.
VALUES = {
    "compiler_cache_size": "2G",
    "format": "sarif",
    "index_url": "http://127.0.0.1:9/simple",
    "extra_index_url": "http://127.0.0.1:9/more",
    "extra": "cu12, test",
    "platform": "win_amd64",
    "python_version": "3.10",
    "cuda": "12.6",
    "components": "cublas,cufft",
    "source": "conda,pypi",
    "conda_channel": "~/folder",
    "shell": "fish",
    "pythons": "3.10 3.12",
    "host_compiler": "conda",
    "manylinux": "2_28",
    "config_setting": "a=b,c",
    "majors": "12,13",
    "default_major": "12",
    "wrap_only": "_core*",
    "arch": "8.0;90",
    "driver": "535",
    "fail_on": "never",
    "with_": "torch>=2,<3",
    "bounds": "symbols",
    "test_command": "pytest -k 'a, b'",
    "test_requires": "pytest>=8,<10",
    "max_size": "20G",
    "max_wheel_size": "100MiB",
    "junit": "~/report.xml",
    "torch": "2.9",
    "build_requires": "ninja>=1,<2",
    "build_environment": "A=b c",
    "before_build": "make all",
    "tag": "v1.0",
    "repository": "acme/demo",
    "base_url": "http://127.0.0.1:9/wheels",
    "first_wins": "*_cpu.so",
    "aliases": "12.6,13.0",
    "label": "cu{cuda_nodot}",
    "name_suffix": "cu{cuda_major}",
}


def value_for(option):
    if option.name in VALUES:
        return VALUES[option.name]
    if option.kind.is_switch:
        return "true"
    if option.name.endswith("constraint"):
        return "~/pins.txt"
    if option.is_path:
        return "~/folder"
    assert option.kind in (kinds.COUNT, kinds.SECONDS, kinds.TIMEOUT), f"add a value for {option.name} to VALUES"
    return "7"


def comparable(argument):
    """Return an argument of an entry function in a form that is equal for equal calls.

    A `WheelStore` downloads wheels with the index settings, and a `Result` collects the command's report.
    """
    if isinstance(argument, WheelStore):
        return argument.options, argument.uv.constraints
    if isinstance(argument, Result):
        return [step.name for step in argument.steps]
    return argument


@functools.cache
def default_inputs(command):
    """Return the inputs that GitHub gives an action whose user sets none."""
    declared = yaml.load(ACTIONS[command].read_text(), yaml.BaseLoader)["inputs"]
    return {key: definition.get("default", "") for key, definition in declared.items()}


def from_command_line(command, *flags):
    operands = ["."] if parser.USAGES[command].operand else []
    return parser.parse_command_line([*command.split(), *operands, *flags])


def from_action(command, given):
    with mock.patch.dict(os.environ, CUWHEEL_ACTION_INPUTS=json.dumps(default_inputs(command) | given)):
        return inputs.to_invocation(command, inputs.read_inputs() | {"wheels": ".", "file": "."})


@pytest.mark.parametrize("command", Command)
def test_each_setting_reaches_a_command_alike_from_each_source(command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CUWHEEL_CACHE_DIR", raising=False)  # the developer's, which would win over pyproject.toml
    monkeypatch.delenv("CUWHEEL_MIRROR")
    monkeypatch.delenv("CUWHEEL_TORCH_INDEX_URL")
    monkeypatch.setattr(parser, "make_parser", functools.cache(parser.make_parser))
    monkeypatch.setattr("cuwheel.ship.validate_ship_settings", lambda settings: None)  # some are valid only together
    entry_function = mock.Mock()
    monkeypatch.setattr(f"cuwheel.{ENTRY_FUNCTIONS[command]}", entry_function)
    monkeypatch.delenv("CUWHEEL_NO_COMPILER_CACHE")  # which every other test has set
    torch = mock.Mock(version="2.9.1", pin="torch==2.9.1", own_find_links=())
    monkeypatch.setattr("cuwheel.ship.torch_pin.find_named_torch", lambda settings, store: torch)
    Path("folder").mkdir()
    Path("pins.txt").write_text("numpy<3")

    def observe(invocation):
        """Return the format of the report, and the arguments of the entry function."""
        result, output_format = execute(invocation)
        assert result.error is None
        arguments, keywords = entry_function.call_args
        if command == Command.PLAN:  # it loads the settings itself, from the project that the matrix file names
            keywords = {"flags": config.load(keywords["flags"])}
        return output_format, list(map(comparable, arguments)), keywords

    unset = observe(from_command_line(command))
    for option in flags_of(command):
        if option.name not in OPTIONS:
            continue
        value = value_for(option)
        flag = option.flag if option.kind.is_switch else f"{option.flag}={value}"
        by_flag = observe(from_command_line(command, flag))
        if command not in (Command.INIT, Command.REPORT) or option.name == "format":  # these need no other setting
            assert by_flag != unset, flag

        # An action is run with each source too, since a default of its input would hide the variable and the file.
        has_action = command in ACTIONS
        without_flag = [from_command_line(command)]
        if has_action:
            without_flag.append(from_action(command, {}))
        for invocation in without_flag:
            with mock.patch.dict(os.environ, {option.variable: value}):
                assert observe(invocation) == by_flag, option.variable
            Path("pyproject.toml").write_text(f"[tool.cuwheel]\n{option.key} = {json.dumps(value)}")
            assert observe(invocation) == by_flag, f"tool.cuwheel.{option.key}"
            Path("pyproject.toml").unlink()
        if has_action and option.name != "format":
            assert option.key in default_inputs(command)
            assert observe(from_action(command, {option.key: value})) == by_flag, f"the input {option.key}"


@pytest.fixture
def run_with(cuwheel, tmp_path, monkeypatch, no_pip_settings):
    """Return a function that runs a command on `dist`, with one setting from one source, and returns the exit code."""
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CUWHEEL_NO_INDEX", "1")
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    write_demo_wheel("dist", compile_extension(), init=f"open({str(tmp_path / 'imported')!r}, 'w').close()")

    def run(command, source, name, value):
        option = OPTIONS[name]
        if source == "input":
            return run_step(command, wheels="dist", **{name: value})
        flags = []
        if source == "flag":
            flags.append(option.flag if option.kind.is_switch else f"{option.flag}={value}")
        elif source == "variable":
            monkeypatch.setenv(option.variable, value)
        else:
            Path("pyproject.toml").write_text(f"[tool.cuwheel]\n{option.key} = {json.dumps(value)}")
        return cuwheel(command, "dist", *flags).code

    return run


each_source = pytest.mark.parametrize("source", ["flag", "variable", "file", "input"])


@each_source
def test_a_sweep_that_requires_a_gpu_fails_without_one(run_with, source, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    assert run_with("sweep", source, "require_gpu", "true") == 3


@each_source
def test_a_sweep_runs_the_test_command(run_with, source, fake_driver):
    fake_driver()

    assert run_with("sweep", source, "test_command", "exit 1") == 1


@each_source
def test_a_path_may_start_with_a_tilde(run_with, source, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    assert run_with("patch", source, "output", "~/out") == 0
    assert len(os.listdir("home/out")) == 1


@pytest.mark.usefixtures("run_with")
def test_a_sweep_runs_no_code_unless_it_is_asked_to_and_then_says_so(cuwheel):
    python = "{}.{}".format(*sys.version_info)

    assert cuwheel("sweep", "dist").code == 0
    assert run_step("sweep", wheels="dist", smoke="false", with_python=python, test_command="exit 1") == 0
    refusing = cuwheel("sweep", "dist", "--no-smoke", "--with-python", python, "--test-command", "exit 1")
    assert refusing.step("smoke")["status"] == "skipped"
    assert cuwheel("sweep", "dist", "--no-smoke", "--smoke").code == 2
    assert cuwheel("sweep", "dist", "--with-python", python).step("smoke")["status"] == "skipped"
    assert not Path("imported").exists()

    assert "test-command implies --smoke" in cuwheel("sweep", "dist", "--test-command", "true").err
    assert Path("imported").exists()


@pytest.mark.parametrize("source", ["variable", "file"])
def test_a_bad_setting_is_reported_in_the_format_that_is_set(source, monkeypatch, capfd):
    Path("pyproject.toml").write_text(
        "[tool.cuwheel]\nfail-on = 'sometimes'\n" + "format = 'json'" * (source == "file")
    )
    if source == "variable":
        monkeypatch.setenv("CUWHEEL_FORMAT", "json")

    assert cli.main(["check", "dist"]) == 2
    assert "sometimes" in json.loads(capfd.readouterr().out)["error"]


def test_a_path_that_could_be_a_name_is_relative_to_the_file_too(tmp_path):
    for folder in ("channel", "conda", "venv"):
        Path("project", folder).mkdir(parents=True)
    table = "[tool.cuwheel]\nconda-channel = './channel'\nhost-compiler = 'conda'\npythons = ['3.12', './venv']"
    Path("project/pyproject.toml").write_text(table)

    settings = config.load({}, Path("project"))

    assert settings.conda_channel == str(tmp_path / "project/channel")
    assert settings.pythons == ("3.12", str(tmp_path / "project/venv"))
    assert settings.host_compiler == "conda"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("CUWHEEL_REQUIRES_GPU", "did you mean CUWHEEL_REQUIRE_GPU?"),
        ("CUWHEEL_FAILON", "did you mean CUWHEEL_FAIL_ON?"),
        ("cuwheel_fail_on", "did you mean CUWHEEL_FAIL_ON?"),
        ("CUWHEEL_IGNORE", "ignore can be set only in pyproject.toml"),
    ],
)
def test_a_misspelt_variable_is_a_warning(offline, monkeypatch, name, advice):
    monkeypatch.setenv(name, "1")

    ran = offline("check", write_demo_wheel("dist", compile_extension()))

    assert ran.code == 0
    assert f"the variable {name} has no effect; {advice}" in ran.err


def test_no_variable_that_cuwheel_or_a_user_has_a_use_for_is_called_misspelt():
    names = {"CUWHEEL_VERSION", "CUWHEEL_REF", "CUWHEEL_PATH", "CUWHEEL_ARGS", "CUWHEEL_TOKEN", "CUWHEEL_STATE"}
    names |= {option.variable for option in OPTIONS.values() if option.kind}
    for folder in ("scripts", "actions", ".github"):
        for path in (REPO_ROOT / folder).rglob("*.*"):
            if path.suffix in (".py", ".c", ".h", ".yml", ".cmake"):
                names.update(re.findall(r"CUWHEEL_\w+", path.read_text("utf-8")))

    assert list(describe_misspelt_variables(names)) == []
