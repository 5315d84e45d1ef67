"""Add findings, the faults that rules report, to a wheel's result.

Duplicates are dropped, and the most severe come first. Findings that the `ignore` setting silences go in a separate
list.

A wheel's `listing` has its name, version, requirements and file names.
"""

import fnmatch
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cuwheel.analysis import rule_registry
from cuwheel.config import Ignore
from cuwheel.errors import InputError, StepError
from cuwheel.results import Finding, Severity, WheelResult
from cuwheel.results.fixes import Require
from cuwheel.util.text import did_you_mean
from cuwheel.wheel.facts import WheelFacts

_GRAVEST_FIRST = list(Severity)


class FindingKey(NamedTuple):
    """What two findings share if they are about the same problem."""

    rule: str
    binary: str | None
    library: str | None
    packages_to_require: tuple[str, ...]  # the packages that its automatic fix would add as requirements


def finding_key(finding: Finding) -> FindingKey:
    """Return what identifies a finding, whatever its wording and severity."""
    # `remedies` are the edits with which `cuwheel patch` fixes it, and a `Require` is one that adds a requirement.
    packages = tuple(auto_fix.package for auto_fix in finding.remedies if isinstance(auto_fix, Require))
    return FindingKey(finding.rule, finding.binary, finding.library, packages)


def validate_ignores(ignored: Sequence[Ignore]) -> None:
    """Refuse settings that silence a rule which does not exist."""
    for ignore in ignored:
        rule_names = rule_registry.list_names()
        if ignore.rule not in rule_names:
            hint = did_you_mean(ignore.rule, list(rule_names))
            raise InputError(f"tool.cuwheel.ignore: {ignore.rule!r} is not a rule; {hint}")


def add_findings(findings: Iterable[Finding], result: WheelResult, ignored: Sequence[Ignore]) -> list[Finding]:
    """Add each finding to the result's `findings` or `silenced`. Return the findings that are not silenced."""
    reported = []
    silenced_keys = set(map(finding_key, result.silenced))
    for finding in findings:
        ignore = _find_ignore(finding.rule, finding.binary, ignored)
        if ignore is None:
            reported.append(finding)
        elif finding_key(finding) not in silenced_keys:
            silenced_keys.add(finding_key(finding))
            result.silenced.append(replace(finding, silenced=ignore.reason))

    gravest_by_key: dict[FindingKey, Finding] = {}
    for finding in sorted([*result.findings, *reported], key=lambda finding: _GRAVEST_FIRST.index(finding.severity)):
        gravest_by_key.setdefault(finding_key(finding), finding)
    result.findings = list(gravest_by_key.values())
    return reported


def refuse_damaged(wheel: WheelFacts, ignored: Sequence[Ignore]) -> None:
    """Raise an error if a wheel has a binary that cannot be read, unless the settings silence that.

    The error is a StepError, which blames the wheel and gives exit code 1.
    """
    for member, binary in wheel.binaries.items():
        # `defects` says what is damaged in the binary at the path `member`.
        if binary.defects and _find_ignore("corrupt-binary", member, ignored) is None:
            filename = wheel.listing.filename
            raise StepError(f"{filename} is damaged, so nothing was written: {member}: {binary.defects[0]}")


def _find_ignore(rule: str, member: str | None, ignored: Sequence[Ignore]) -> Ignore | None:
    """Return the first setting that silences a rule for a file of the wheel."""
    for ignore in ignored:
        if ignore.rule == rule and fnmatch.fnmatchcase(member or "", ignore.binary):
            return ignore
    return None
