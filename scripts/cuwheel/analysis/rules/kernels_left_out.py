"""The rule `kernels-left-out`, which `smoke` reports when it runs out of time to load a wheel's kernels.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="kernels-left-out", summary="Compiling the PTX took longer than was allowed.")
