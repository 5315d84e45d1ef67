"""What the command line prints, in each format: JSON, SARIF, text and Markdown, and for --help.

`cuwheel check` reports findings, which are faults or risks in a wheel. A finding's rule names its kind, and `SUMMARIES`
has every rule. Exit code 1 means that the wheel has an error.

From the shared fixtures and helpers:
- `offline` runs cuwheel with an empty cache and no package index. It finds only the wheels in the folder `links`.
- A run's `wheel` is its report on the first wheel, `path` is that wheel's file, and `found` lists its errors and
  warnings as `severity[rule]`.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
"""

import re
import sys

import pytest

from cuwheel.analysis.rules import SUMMARIES
from tests.support.kit import (
    EXTENSION_FILE,
    REPO_ROOT,
    compile_extension,
    compile_library,
    run_captured,
    write_demo_wheel,
)

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act

LIST_MODULES_AFTER_HELP = """
import sys
from cuwheel.cli import main
try:
    main(['--help'])
finally:
    print(*sys.modules, file=sys.stderr)
"""
IGNORE_ENTRIES = """
[[tool.cuwheel.ignore]]
rule = "missing-library"
binary = "demo/_core*"
reason = "users install it"

[[tool.cuwheel.ignore]]
rule = "unsafe-rpath"
binary = "other/*"
reason = "users install it"
"""


@pytest.fixture
def faulty_wheel(tmp_path):
    """Return a wheel with an unsafe search path, and a missing library whose name is full of markup."""
    # The name has markup of Markdown and HTML, a command for a CI runner's log, and a terminal's escape character.
    return write_demo_wheel(
        tmp_path, compile_extension(links=[compile_library("lib|<b>*x*##[error]\x1b.so")], runpath="/opt")
    )


def test_json_follows_the_contract(offline, faulty_wheel):
    ran = offline("check", faulty_wheel)

    assert ran.code == 1
    assert ran.json["schema"] == 1
    assert ran.json["ok"] is False
    assert "toolkit" not in ran.json
    assert ran.json["steps"][0].keys() == {"name", "status", "reason", "seconds"}
    assert ran.wheel["binaries"][0].keys() >= {"path", "needs", "sass", "ptx"}  # `sass` is GPU machine code
    assert ran.wheel["findings"][0].keys() >= {"rule", "severity", "binary", "library", "message", "fix"}
    assert offline("check", faulty_wheel, "--fail-on", "never").code == 0


def test_a_finding_is_silenced_by_rule_and_binary(offline, faulty_wheel, tmp_path):
    (tmp_path / "pyproject.toml").write_text(IGNORE_ENTRIES)

    ran = offline("check", faulty_wheel)

    assert ran.code == 0
    assert ran.found == ["warning[unsafe-rpath]"]
    assert ran.wheel["silenced"][0]["silenced"] == "users install it"


def test_sarif_has_each_finding_and_every_rule(offline, faulty_wheel):
    (run,) = offline("check", faulty_wheel, "--format", "sarif").json["runs"]

    assert [(result["ruleId"], result["level"]) for result in run["results"]] == [
        ("missing-library", "error"),
        ("unsafe-rpath", "warning"),
    ]
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == set(SUMMARIES)


def test_markup_in_a_librarys_name_is_escaped(offline, faulty_wheel):
    from markdown_it import MarkdownIt

    text = offline("check", faulty_wheel, "--format", "text").out
    markdown = offline("check", faulty_wheel, "--format", "markdown").out

    assert f"error[missing-library] demo/{EXTENSION_FILE}\n" in text
    assert not re.search(r"##\[|\x1b", text + markdown)
    html = MarkdownIt().enable("table").render(markdown)
    assert "lib|&lt;b&gt;*x*" in html
    assert not re.search("<b>|<em>", html)


def test_help_imports_nothing_heavy():
    done = run_captured(sys.executable, "-c", LIST_MODULES_AFTER_HELP, cwd=REPO_ROOT / "scripts")

    assert done.returncode == 0, done.stderr
    imported = set(done.stderr.split())
    assert imported.isdisjoint({"lief", "rich", "yaml", "packaging", "isal"})
    assert imported.isdisjoint({"json", "tomllib", "hashlib", "tempfile", "difflib", "logging", "subprocess"})
    own_packages = {name.split(".")[1] for name in imported if name.startswith("cuwheel.")}
    assert own_packages == {"catalog", "cli", "config", "errors", "util"}
