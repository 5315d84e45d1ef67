"""The rule `import-failed`: a real import of the package fails, crashes or hangs.

`cuwheel smoke`, which installs and runs a wheel, and `cuwheel doctor`, which diagnoses an installed package, report it.
It is declared here so that it can be silenced, and described in a SARIF report.

A wheel is "wrapped" if `cuwheel wrap` has made it open CUDA's libraries at their first call.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="import-failed",
    summary="A real import fails, crashes or hangs.",
    explanation="""
        `smoke` or `doctor` imported the package, and the import failed, crashed or hung. This also covers a
        [wrapped](wrap.md) function that is not found in the real library.
    """,
    severity="An error. It fails `smoke` whatever `--fail-on` says.",
    fix="Read the output in the message, and run `cuwheel check`, which may name the cause.",
)
