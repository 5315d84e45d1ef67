"""The rule `wrong-cuda`, which `build` reports when it compares a new wheel with what was asked for.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="wrong-cuda",
    summary="A build gave a binary of another CUDA than was asked for.",
    explanation="""
        `build` and `ship` report this when a binary links another major's libraries than the toolkit's, or has device
        code from another CUDA release. Usually make has reused objects from an earlier build. With `--cpu-only`, any
        binary that uses CUDA is reported.
    """,
    severity="""
        An error. It is a warning if the toolkit did make other binaries of the wheel, as the project may ship this one
        prebuilt.
    """,
    fix="Remove what earlier builds left in the project, and any fixed path to a toolkit in its build files.",
)
