"""The rule `wrong-wheel`, which `doctor` reports when it compares an installed package with its index's other wheels.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="wrong-wheel", summary="Another wheel of the package's index suits this machine better.")
