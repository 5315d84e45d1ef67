"""The rule `wrong-wheel`, which `doctor` reports when it compares an installed package with its index's other wheels.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="wrong-wheel",
    summary="Another wheel of the package's index suits this machine better.",
    explanation="""
        `doctor` reports this when it is [given the package's index](package-index.md#doctor), and another wheel there
        suits the machine better. The installed one is for another torch, CUDA, GPU or driver, does not use the GPU, or
        was yanked.
    """,
    severity="An error if the package fails, and otherwise a warning.",
    fix="Run the `pip install` command that the finding gives.",
)
