"""The rule `global-library`, which `smoke` and `doctor` report from the files that a real import mapped.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="global-library", summary="A real import took a CUDA library from outside the environment.")
