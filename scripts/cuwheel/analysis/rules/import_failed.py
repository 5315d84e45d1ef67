"""The rule `import-failed`, which `smoke` and `doctor` report when they really import a package.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="import-failed", summary="A real import fails, crashes or hangs.")
