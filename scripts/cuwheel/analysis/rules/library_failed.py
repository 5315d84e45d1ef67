"""The rule `library-failed`: a CUDA library that the wheel loads, such as cuBLAS, fails a small test operation.

`cuwheel smoke`, which tests a wheel on a real GPU, reports it. `cuwheel check` does not look for it. It is declared
here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="library-failed", summary="A small operation in a CUDA library fails or gives a wrong answer.")
