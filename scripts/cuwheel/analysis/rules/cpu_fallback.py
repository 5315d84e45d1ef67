"""The rule `cpu-fallback`, which `build` reports when it compares a new wheel with its project.

`check` does not look for it. It is declared here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(
    name="cpu-fallback",
    summary="A project with CUDA sources built a wheel with no trace of CUDA.",
    explanation="""
        `build` and `ship` report this when the project has `.cu` files, but the wheel has no device code and neither
        links nor opens a CUDA library. Many build scripts silently fall back to the CPU.

        A wheel that compiles its kernels at run time is not reported. It is recognised by a PTX, cubin or fatbin file,
        by `.cu` files with no binary, or by Python code that calls NVRTC, CuPy's or PyCUDA's compiler, or torch's
        `cpp_extension`.
    """,
    severity="""
        An error if `cuda`, `arch` or `torch` is set, and otherwise a warning. With `arch`, a wheel that links CUDA but
        has no device code gets a warning too.
    """,
    fix="Switch CUDA on with `--build-environment` or `--config-setting`. Give `--cpu-only` if you want a CPU build.",
)
