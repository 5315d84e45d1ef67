"""Add findings to a result: each once, the gravest first, and those that the settings silence apart."""

import fnmatch
from collections.abc import Iterable
from dataclasses import replace

from cuwheel.check.rules import SUMMARIES
from cuwheel.config import Settings, suggestion
from cuwheel.errors import InputError
from cuwheel.remedies import Require
from cuwheel.results import SEVERITIES, Finding, WheelResult


def validate(settings: Settings) -> None:
    for ignore in settings.ignore:
        if ignore.rule not in SUMMARIES:
            raise InputError(
                f"tool.cuwheel.ignore: {ignore.rule!r} is not a rule; {suggestion(ignore.rule, list(SUMMARIES))}"
            )


def file(findings: Iterable[Finding], result: WheelResult, settings: Settings) -> list[Finding]:
    """Returns those of `findings` that are not silenced."""
    heard = []
    for finding in findings:
        ignores = (
            i for i in settings.ignore if i.rule == finding.rule and fnmatch.fnmatchcase(finding.binary or "", i.binary)
        )
        if (ignore := next(ignores, None)) is None:
            heard.append(finding)
        elif key(finding) not in map(key, result.silenced):
            result.silenced.append(replace(finding, silenced=ignore.reason))
    distinct: dict[tuple[object, ...], Finding] = {}
    for finding in sorted([*result.findings, *heard], key=lambda finding: SEVERITIES.index(finding.severity)):
        distinct.setdefault(key(finding), finding)
    result.findings = list(distinct.values())
    return heard


def key(finding: Finding) -> tuple[object, ...]:
    bounds = tuple(remedy.package for remedy in finding.remedies if isinstance(remedy, Require))
    return finding.rule, finding.binary, finding.library, bounds
