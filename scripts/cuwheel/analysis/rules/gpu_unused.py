"""The rule `gpu-unused`: a GPU was required, and nothing of the wheel ran on it.

`cuwheel smoke`, which installs and runs a wheel, reports it. It is declared here so that it can be silenced, and
described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="gpu-unused", summary="A GPU was required, and nothing ran on it.")
