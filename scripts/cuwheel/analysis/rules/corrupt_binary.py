"""The rule `corrupt-binary`: a binary of the wheel or of a dependency is damaged.

A binary's `defects` say what could not be read. The "baseline" is a simulated import with the newest dependencies, and
its `site` holds the installed binaries. A `LoadFailure` is a load that fails in the simulation, and its `fault` is the
cause.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.analysis.messages import describe_failure, owning_package_label
from cuwheel.analysis.rule import Rule
from cuwheel.catalog import platforms
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure
from cuwheel.results import Finding, Severity

_REBUILD = "rebuild it, and check the tools that edit or strip it after linking"


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each binary that cannot be read, or that requires symbol versions of a library which it does not link."""
    for member, binary in context.wheel.binaries.items():
        if binary.defects:
            message = f"The file is damaged: {binary.defects[0]}."
            yield RULE.make_finding(Severity.ERROR, message, _REBUILD, binary=member)

        unlinked = {need.library for need in binary.version_needs} - set(binary.needs)
        for library in sorted(unlinked):
            if library.startswith("ld-linux"):  # the loader itself is always there
                continue
            message = (
                f"It requires symbol versions of {library}, which it no longer links, so ld.so aborts the process"
                " unless something else has loaded that."
            )
            severity = Severity.WARNING if _may_be_loaded_anyway(library, context) else Severity.ERROR
            yield RULE.make_finding(severity, message, _REBUILD, binary=member, library=library)


def _may_be_loaded_anyway(library: str, context: WheelContext) -> bool:
    """Return whether a library is the system's, or one that another of the wheel's binaries links."""
    return platforms.is_system(library) or any(library in binary.needs for binary in context.wheel.binaries.values())


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a load that fails on a dependency's damaged file. `check_wheel` reports the wheel's own files."""
    if failure.fault.kind != FaultKind.DAMAGED:
        return
    assert failure.fault.importer is not None
    damaged = failure.fault.importer.file  # for this kind of fault, the importer is the damaged file itself
    site = context.baseline.site
    if not site.is_own(damaged):
        message = f"{describe_failure(failure)}. It comes from {owning_package_label(damaged, site)}."
        yield RULE.report_failure(failure, site, message, fix=f"require another version of {damaged.package}")


RULE = Rule(
    name="corrupt-binary",
    summary="A binary is damaged.",
    explanation="""
        A binary fails to load or crashes, because the file is damaged. It is truncated, has a misaligned segment or a
        damaged fatbin, or requires symbol versions of a library that it no longer links. In a DLL, a table may lie
        outside the file or its section. Running `strip` after patchelf is a common cause.
    """,
    severity="""
        An error. A dependency's file is reported only if it is loaded, and is a warning if that load is
        [optional](#optional-binaries). Symbol versions of a library that is not linked are a warning if the system or
        another binary may have loaded that library.
    """,
    fix="Rebuild the binary, and strip it before any other edit. `cuwheel patch` refuses a damaged file.",
    check_wheel=check_wheel,
    check_failure=check_failure,
)
