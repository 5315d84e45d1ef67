"""The rule `abi-mismatch`, which `wrap` reports when it refuses a CUDA major.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="abi-mismatch", summary="wrap was asked to span CUDA majors in which an import is gone or differs.")
