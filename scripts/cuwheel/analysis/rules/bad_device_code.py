"""The rule `bad-device-code`: the driver cannot load a fatbin, which is a container of compiled GPU kernels.

`cuwheel smoke`, which tests a wheel on a real GPU, reports it. `cuwheel check` does not look for it. It is declared
here so that it can be silenced, and described in a SARIF report.

A binary is "optional" if the package can be imported and used without it.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="bad-device-code",
    summary="The driver cannot load a fatbin that is meant for the GPU.",
    explanation="""
        `smoke` gave a fatbin to the driver, which refused it or crashed, although the fatbin has code for that GPU.
    """,
    severity="An error, or a warning in an [optional binary](#optional-binaries).",
    fix="Build the binary again, and check whether a later tool damages it.",
)
