"""The rule `check-disagrees`, which `smoke` reports when it compares a real run with the prediction.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="check-disagrees", summary="What happened is not what check's model predicts.")
