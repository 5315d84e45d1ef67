"""The rule `global-library`: a real import loaded a CUDA library from outside the Python environment.

`cuwheel smoke`, which installs and runs a wheel, and `cuwheel doctor`, which diagnoses an installed package, report it.
It is declared here so that it can be silenced, and described in a SARIF report.

A binary is "optional" if the package can be imported and used without it. A wheel is "wrapped" if `cuwheel wrap` has
made it open CUDA's libraries at their first call.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="global-library",
    summary="A real import took a CUDA library from outside the environment.",
    explanation="""
        During a real import, a CUDA library was loaded from outside the Python environment. The wheel may then fail on
        a machine that lacks that CUDA, or has another.
    """,
    severity="""
        An error if a dependency provides the library, or a warning if only an [optional binary](#optional-binaries)
        loaded it. If no dependency provides it, it is a warning. That becomes a note if the wheel is wrapped to use the
        user's CUDA, or if the environment is one that you named.
    """,
    fix="Depend on the package that has the library. `cuwheel patch` adds the search path to it.",
)
