"""The rule `test-failed`: the project's own test command fails.

`cuwheel smoke`, which installs and runs a wheel, reports it. `cuwheel check` does not look for it. It is declared here
so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="test-failed",
    summary="The test command fails, crashes or hangs.",
    explanation="Your test command failed, crashed or ran longer than `--test-timeout`.",
    severity="An error. It fails `smoke` whatever `--fail-on` says.",
    fix="Read the command's last output in the message, with the signal if it crashed.",
)
