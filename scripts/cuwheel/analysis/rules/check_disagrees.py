"""The rule `check-disagrees`: a real import behaves differently from what `cuwheel check` predicts.

`cuwheel smoke`, which installs and runs a wheel, reports it. It is declared here so that it can be silenced, and
described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="check-disagrees",
    summary="A real run went differently from what check predicts.",
    explanation="""
        In `smoke`, a real import, load or kernel did better or worse than `check` predicts, so you cannot rely on
        `check` for this wheel. Usually the wheel's Python code loads a library in a way that `check` cannot follow.
    """,
    severity="A warning. The step `prediction` fails, and the exit code follows `--fail-on`.",
    fix="[State in the settings](check.md#how-python-code-is-read) what the code loads, or report the case to cuwheel.",
)
