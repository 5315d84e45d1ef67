"""The rule `kernels-left-out`: some GPU kernels were not tested, because compiling them took too long.

Kernels in PTX, NVIDIA's intermediate code, are compiled by the driver as they load. `cuwheel smoke`, which tests a
wheel on a real GPU, reports this rule. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="kernels-left-out",
    summary="Compiling the PTX took longer than was allowed.",
    explanation="""
        `smoke` did not test some kernels. The wheel has only PTX for this GPU, and compiling it took longer than
        `--jit-seconds`. Users wait as long at their first launch.
    """,
    severity="A note.",
    fix="Add machine code for that GPU, or raise `--jit-seconds`.",
)
