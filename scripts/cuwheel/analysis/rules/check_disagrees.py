"""The rule `check-disagrees`: a real import behaves differently from what `cuwheel check` predicts.

`cuwheel smoke`, which installs and runs a wheel, reports it. It is declared here so that it can be silenced, and
described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="check-disagrees", summary="What happened is not what check's model predicts.")
