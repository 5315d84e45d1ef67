"""The rule `unknown-torch`, which `build` reports when a new wheel uses a torch that cuwheel did not choose.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="unknown-torch",
    summary="A wheel uses torch's C++ interface, and the torch that it was built against is not known.",
    explanation="""
        `build` and `ship` report this when a binary uses torch's C++ interface, and cuwheel did not
        [choose the torch](torch.md#which-torch) for the build. It then cannot make the wheel require that minor
        release, so users with another get "undefined symbol".
    """,
    severity="A warning.",
    fix="Give `--torch`.",
)
