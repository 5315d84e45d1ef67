"""The rule `global-library`: a real import loaded a CUDA library from outside the Python environment.

`cuwheel smoke`, which installs and runs a wheel, and `cuwheel doctor`, which diagnoses an installed package, report it.
It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="global-library", summary="A real import took a CUDA library from outside the environment.")
