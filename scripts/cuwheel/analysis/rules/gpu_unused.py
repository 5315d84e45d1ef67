"""The rule `gpu-unused`: a GPU was required, and nothing of the wheel ran on it.

`cuwheel smoke`, which installs and runs a wheel, reports it. It is declared here so that it can be silenced, and
described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="gpu-unused",
    summary="A GPU was required, and nothing ran on it.",
    explanation="""
        `smoke` was given `--require-gpu`, but nothing ran on the GPU. The wheel has no device code, loads no CUDA
        library that `smoke` can test, and has no tests. This is typical of a package that compiles its kernels at run
        time.
    """,
    severity="A warning.",
    fix="Give `--test-command` a program that launches a kernel.",
)
