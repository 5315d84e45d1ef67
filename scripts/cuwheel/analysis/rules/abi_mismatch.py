"""The rule `abi-mismatch`: a function that the wheel calls is missing or different in another CUDA major version.

`cuwheel wrap`, which makes one build work with several majors such as 12 and 13, reports it when it refuses a major.
`cuwheel check` does not look for it. It is declared here so that it is described in the manual and in SARIF.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="abi-mismatch",
    summary="An imported function is missing or different in a CUDA major that wrap was asked to support.",
    explanation="""
        `wrap` reports this when `--majors` names a CUDA major in which an imported function is missing, is different,
        or is [not known to be the same](wrap.md#the-verdict). The message names the function and the difference.
    """,
    severity="An error that cannot be silenced. No wheel is written.",
    fix="Leave that major out of `--majors`, or stop using the function.",
)
