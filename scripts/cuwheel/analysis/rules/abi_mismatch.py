"""The rule `abi-mismatch`: a function that the wheel calls is missing or different in another CUDA major version.

`cuwheel wrap`, which makes one build work with several majors such as 12 and 13, reports it when it refuses a major.
`cuwheel check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="abi-mismatch", summary="wrap was asked to span CUDA majors in which an import is gone or differs.")
