"""How an action reads its inputs, and how it writes annotations, outputs and the summary for the runner.

A component is a part of the CUDA toolkit, such as cublas, which the action setup-cuda also calls a sub-package. A
`Finding` is a fault in a wheel. Its fields are a rule, a severity, a binary, a library, a message and a fix.
"""

import json

import pytest

from cuwheel.catalog.components import WantedComponents
from cuwheel.config.choices import Command
from cuwheel.github import annotations, container_paths, inputs, runner, setup_cuda
from cuwheel.results import Finding, Result, WheelResult

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


def test_setup_cuda_installs_the_whole_toolkit_unless_told_otherwise():
    assert setup_cuda.named_components({"sub_packages": "[]"}) == []
    assert {"cublas", "cufft", "cuobjdump"} <= set(WantedComponents.of(setup_cuda.DEFAULT_COMPONENTS).names)


@pytest.mark.parametrize(
    ("text", "wheels"),
    [
        ("a, b==1.0,c[x,y]>=1,<2", ["a", "b==1.0", "c[x,y]>=1,<2"]),
        ("my wheels/*.whl\r\n\n  dist ", ["my wheels/*.whl", "dist"]),
    ],
)
def test_the_input_wheels_is_split_at_line_ends_and_at_commas_between_requirements(text, wheels):
    assert inputs.to_invocation(Command.CHECK, {"wheels": text}).operands == wheels


@pytest.mark.parametrize(
    ("text", "in_container"),
    [
        ("/home/runner/_work/a/a/x.whl\n/home/runner/_work/_temp", "/__w/a/a/x.whl\n/__w/_temp"),
        ("X=/opt/tools/x:/home/runner/_work, -I/opt/tools", "X=/__t/x:/__w, -I/__t"),
        (
            'pytest "/home/runner/_work/a/my tests" file:///opt/tools/simple',
            'pytest "/__w/a/my tests" file:///__t/simple',
        ),
        ("/__w/a/a/an-earlier-output.whl", None),
        ("/home/runner/_workshop /opt/tools-2 /mnt/opt/tools ./opt/tools ${ROOT}/opt/tools", None),
        ("http://127.0.0.1/opt/tools", None),
    ],
)
def test_the_hosts_paths_become_the_containers_wherever_they_are_in_an_input(monkeypatch, text, in_container):
    """The host is the machine that runs a job's container. `in_container` is None where the text must not change."""
    context = {"temp": "/home/runner/_work/_temp", "tool_cache": "/opt/tools"}
    # Every action sets this to toJSON(runner), which has the host's paths even in a container.
    monkeypatch.setenv("CUWHEEL_ACTION_RUNNER", json.dumps(context))
    monkeypatch.setenv("RUNNER_TEMP", context["temp"])
    monkeypatch.setenv("RUNNER_TOOL_CACHE", context["tool_cache"])
    assert container_paths.find_mounts() == {}

    monkeypatch.setenv("RUNNER_TEMP", "/__w/_temp")
    monkeypatch.setenv("RUNNER_TOOL_CACHE", "/__t")
    assert container_paths.translate(text, container_paths.find_mounts()) == (in_container or text)


def test_users_text_cannot_become_a_command_and_annotations_stop_at_githubs_limit(capsys):
    finding = Finding("missing-library", "error", "a::b,c", None, "100%\n::set-output name=x::y\r##[error]", "fix")
    result = Result(wheels=[WheelResult("x.whl", findings=[finding])] * 12, exit_code=1)

    annotations.annotate(result)

    lines = capsys.readouterr().out.splitlines()
    escaped = r"::error title=missing-library a%3A%3Ab%2Cc::100%25%0A: :set-output name=x::y\r## [error]%0Afix: fix"
    assert len(lines) == 10  # GitHub shows at most ten errors for a step
    assert lines[0] == escaped


def test_users_text_cannot_become_another_output(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))

    runner.set_outputs({"wheel": "a\nok=true"})

    first_line, *value, delimiter = (tmp_path / "output").read_text().splitlines()
    assert first_line == f"wheel<<{delimiter}"
    assert value == ["a", "ok=true"]


def test_a_summary_is_cut_to_githubs_mebibyte(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))

    runner.append_summary("é\n" * 1_000_000)

    assert (tmp_path / "summary").stat().st_size <= 1 << 20
