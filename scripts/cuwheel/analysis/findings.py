"""Add findings to a result: each once, the gravest first, and those that the settings silence apart."""

import fnmatch
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cuwheel.analysis.rules import SUMMARIES
from cuwheel.config import Ignore
from cuwheel.errors import InputError, StepError
from cuwheel.results import Finding, Severity, WheelResult
from cuwheel.results.fixes import Require
from cuwheel.util.text import suggestion
from cuwheel.wheel.facts import WheelFacts


def validate_ignores(ignored: Sequence[Ignore]) -> None:
    for ignore in ignored:
        if ignore.rule not in SUMMARIES:
            raise InputError(
                f"tool.cuwheel.ignore: {ignore.rule!r} is not a rule; {suggestion(ignore.rule, list(SUMMARIES))}"
            )


def add_findings(findings: Iterable[Finding], result: WheelResult, ignored: Sequence[Ignore]) -> list[Finding]:
    """Returns those of `findings` that are not silenced."""
    heard, silenced = [], set(map(finding_key, result.silenced))
    for finding in findings:
        ignores = (i for i in ignored if i.rule == finding.rule and fnmatch.fnmatchcase(finding.binary or "", i.binary))
        if (ignore := next(ignores, None)) is None:
            heard.append(finding)
        elif finding_key(finding) not in silenced:
            silenced.add(finding_key(finding))
            result.silenced.append(replace(finding, silenced=ignore.reason))
    distinct: dict[tuple[object, ...], Finding] = {}
    for finding in sorted([*result.findings, *heard], key=lambda finding: list(Severity).index(finding.severity)):
        distinct.setdefault(finding_key(finding), finding)
    result.findings = list(distinct.values())
    return heard


def refuse_damaged(wheel: WheelFacts, ignored: Sequence[Ignore]) -> None:
    """Nothing is made from a wheel with a binary that cannot be read, unless the settings silence that."""
    for member, binary in wheel.binaries.items():
        finding = Finding("corrupt-binary", Severity.ERROR, member, None, "", "")
        if binary.defects and add_findings([finding], WheelResult(""), ignored):
            name = wheel.listing.filename
            raise StepError(f"{name} is damaged, so nothing was written: {member}: {binary.defects[0]}")


def finding_key(finding: Finding) -> tuple[object, ...]:
    bounds = tuple(remedy.package for remedy in finding.remedies if isinstance(remedy, Require))
    return finding.rule, finding.binary, finding.library, bounds
