"""The rule `import-failed`: a real import of the package fails, crashes or hangs.

`cuwheel smoke`, which installs and runs a wheel, and `cuwheel doctor`, which diagnoses an installed package, report it.
It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="import-failed", summary="A real import fails, crashes or hangs.")
