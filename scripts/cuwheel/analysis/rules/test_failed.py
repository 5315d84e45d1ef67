"""The rule `test-failed`: the project's own test command fails.

`cuwheel smoke`, which installs and runs a wheel, reports it. `cuwheel check` does not look for it. It is declared here
so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="test-failed", summary="The test command fails, crashes or hangs.")
