"""The rule `wrong-cuda`, which `build` reports when it compares a new wheel with what was asked for.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="wrong-cuda", summary="A build gave a binary of another CUDA than was asked for.")
