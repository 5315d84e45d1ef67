"""The rule `cpu-fallback`, which `build` reports when it compares a new wheel with its project.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="cpu-fallback", summary="A project with CUDA sources built a wheel with no trace of CUDA.")
