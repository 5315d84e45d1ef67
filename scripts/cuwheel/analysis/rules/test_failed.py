"""The rule `test-failed`, which `smoke` reports when it runs the project's own tests.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="test-failed", summary="The test command fails, crashes or hangs.")
