"""The rule `library-failed`, which `smoke` reports when it tries the loaded CUDA libraries on a GPU.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="library-failed", summary="A small operation in a CUDA library fails or gives a wrong answer.")
