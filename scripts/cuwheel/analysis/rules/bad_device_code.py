"""The rule `bad-device-code`, which `smoke` reports when it loads a wheel's kernels on a GPU.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="bad-device-code", summary="The driver cannot load a fatbin that is meant for the GPU.")
