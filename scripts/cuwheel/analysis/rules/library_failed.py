"""The rule `library-failed`: a CUDA library that the wheel loads, such as cuBLAS, fails a small test operation.

`cuwheel smoke`, which tests a wheel on a real GPU, reports it. `cuwheel check` does not look for it. It is declared
here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="library-failed",
    summary="A small operation in a CUDA library fails or gives a wrong answer.",
    explanation="""
        `smoke` ran [a small operation](smoke.md#operations) in a CUDA library that the wheel loaded, and got an error,
        a wrong answer or a crash. Usually that release does not support the GPU or the driver, or cannot find a library
        that it opens.
    """,
    severity="An error.",
    fix="Require a release of the library that supports the GPU and the driver.",
)
