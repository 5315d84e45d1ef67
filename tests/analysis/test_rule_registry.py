"""Test that every file in `analysis/rules/` is found as a rule, runs in a fixed order, and is in the manual.

A rule is one named kind of fault that cuwheel reports in a wheel, and a finding is one such fault.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
"""

import sys

import pytest

import generated_files
from cuwheel.analysis import rule_registry, rules
from tests.support.kit import REPO_ROOT, compile_extension, run_python, write_demo_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
RULES_PAGE = REPO_ROOT / "docs/rules.md"
NEW_RULE = """
from cuwheel.analysis.rule import Rule
from cuwheel.results import Severity

def check_wheel(context):
    yield RULE.make_finding(Severity.ERROR, "Something is wrong.", fix="put it right")

RULE = Rule(
    name="a-new-rule",
    summary="Something is wrong.",
    explanation='''
        The import fails.

        It should not.
    ''',
    severity="An error.",
    fix="Put it right.",
    check_wheel=check_wheel,
)
"""


@pytest.fixture
def new_rule(tmp_path, monkeypatch):
    """Add the file `a_new_rule.py` to the package of rules, for one test."""
    folder = tmp_path / "more rules"
    folder.mkdir()
    (folder / "a_new_rule.py").write_text(NEW_RULE)
    monkeypatch.setattr(rules, "__path__", [*rules.__path__, str(folder)])
    forget_found_rules()
    yield
    forget_found_rules()
    sys.modules.pop("cuwheel.analysis.rules.a_new_rule", None)


def forget_found_rules():
    """Make the registry look through the package again."""
    rule_registry.list_names.cache_clear()
    rule_registry._load_rules.cache_clear()


def test_each_rule_is_named_after_its_file_and_has_a_summary():
    for name in rule_registry.list_names():
        rule = rule_registry.load_rule(name)

        assert rule.name == name
        assert rule.summary.endswith(".")
        assert rules.SUMMARIES[name] == rule.summary


def test_the_manuals_page_is_up_to_date():
    # `expected_texts` gives, by path, what scripts/generate.py would write.
    assert RULES_PAGE.read_text("utf-8") == generated_files.expected_texts()[RULES_PAGE], "run scripts/generate.py"


def test_a_new_rule_gets_a_section_in_the_manual(new_rule):
    section = (
        "## `a-new-rule`\n\nThe import fails.\n\nIt should not.\n\n**Severity:** An error.\n\n**Fix:** Put it right.\n"
    )

    assert section in generated_files.expected_texts()[RULES_PAGE]


def test_a_new_file_becomes_a_rule_that_runs_last_and_can_be_silenced(new_rule, offline, tmp_path):
    path = write_demo_wheel(tmp_path, compile_extension(flags=("-Wl,-z,execstack",)))

    reported = offline("check", path).wheel["findings"]
    (tmp_path / "pyproject.toml").write_text('[tool.cuwheel]\nignore = [{rule = "a-new-rule", reason = "known"}]')
    silenced = offline("check", path).wheel["silenced"]

    assert [finding["rule"] for finding in reported] == ["executable-stack", "a-new-rule"]
    assert [finding["rule"] for finding in silenced] == ["a-new-rule"]
    assert rules.SUMMARIES["a-new-rule"] == "Something is wrong."


def test_the_names_are_known_without_importing_any_rule():
    code = (
        f"sys.path.insert(0, {str(REPO_ROOT / 'scripts')!r})\n"
        "from cuwheel.analysis import rule_registry\n"
        "assert 'missing-library' in rule_registry.list_names()\n"
        "print([name for name in sys.modules if name.startswith(('cuwheel.analysis.rules.', 'cuwheel.deps'))])"
    )

    done = run_python(code)

    assert done.stdout == "[]\n", done.stderr
