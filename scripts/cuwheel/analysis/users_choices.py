"""Adjust the findings whose outcome depends on what the user chooses to install: an extra, or a build of a framework.

A finding is one reported fault. The "plain install" is the wheel with only the extras that the user named, and an
`EnvironmentContext` is the wheel with one set of dependencies. Its "baseline" is a simulated import with those. An
"assumed" framework, such as torch, is one that the wheel needs and does not require, and that it was checked beside.
The baseline's `site` holds the installed binaries.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.loader.attempts import LoadTier
from cuwheel.results import Finding, Severity

# The rules that say that the installed release of a package does not suit the wheel.
_RULES_OF_A_WRONG_RELEASE = ("missing-symbol", "mixed-cuda-majors")


def name_curing_extras(
    findings: Iterable[Finding], plain: EnvironmentContext, with_extras: Mapping[str, EnvironmentContext]
) -> Iterator[Finding]:
    """Say which extras install a missing library. If the import does without it, the wheel is as it was meant to be."""
    failures = plain.baseline.failures
    # Each failure is an attempt to load a binary. One of the tier ON_DEMAND is made only after the import.
    needed_at_import = {failure.fault.library for failure in failures if failure.attempt.tier != LoadTier.ON_DEMAND}
    # `cuwheel wrap` adds an extra for each CUDA major. If it recorded a `default` major, that one is to need no extra.
    wrapped_libraries = plain.baseline.site.root.wrapped
    promised = {wrapped.sonames_by_major.get(wrapped.default) for wrapped in wrapped_libraries}
    for finding in findings:
        if finding.rule != "missing-library" or finding.library is None:
            yield finding
            continue
        curing = [extra for extra, context in with_extras.items() if context.baseline.site.files_named(finding.library)]
        # If the plain install has the library too, no extra is the cure.
        if not curing or plain.baseline.site.files_named(finding.library):
            yield finding
            continue
        extras = " or ".join(curing)
        message = f"{finding.message} The extra {extras} installs it."
        if finding.severity == Severity.ERROR and finding.library in needed_at_import | promised:
            yield replace(
                finding, message=message, fix=f"{finding.fix}; or if users must choose an extra, give --extra"
            )
        else:
            fix = f"tell its users of the extra {extras}"
            # `remedies` are the edits that `cuwheel patch` would make, and nothing here needs repair.
            yield replace(finding, severity=Severity.NOTE, message=message, fix=fix, remedies=())


def soften_for_assumed_frameworks(finding: Finding, plain: EnvironmentContext) -> Finding:
    """Make an error a warning if another release of an assumed framework may cure it, as users choose their own."""
    if finding.severity != Severity.ERROR or finding.rule not in _RULES_OF_A_WRONG_RELEASE:
        return finding
    # Only a framework with `libraries`, native ones that a wheel can link, can be the wrong release.
    packages = [framework.package for framework in plain.assumed_frameworks if framework.libraries]
    if not packages:
        return finding
    fix = f"require the {packages[0]} that it was built for, or name that with --with"
    return replace(finding, severity=Severity.WARNING, fix=fix)
