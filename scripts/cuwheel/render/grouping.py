"""Group a wheel's findings by their cause, for the reports that people read. JSON and SARIF list each by itself.

A finding is one fault in one binary. Findings have one cause if they have the same rule, severity and fix, apart
from which of NVIDIA's packages the fix names. Within a group, a "case" is one message with all the binaries that it is
true of, so that grouping leaves nothing out.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cuwheel.results import Finding, Severity
from cuwheel.util.text import count_with_noun

_LIBRARY = "\0library"  # a placeholder that no message holds
_NVIDIA_PACKAGE = re.compile(r"nvidia-[\w-]+")
_MOST_GROUPS = 10  # GitHub shows no more annotations of a kind, and nobody reads more


@dataclass(frozen=True)
class Case:
    """One message, and the binaries that it is true of."""

    message: str
    chain: tuple[str, ...]  # the files from the first of the binaries to the first library at fault
    binaries: tuple[str, ...]


@dataclass(frozen=True)
class FindingGroup:
    """Findings of one rule and one severity, which a report shows as one."""

    findings: tuple[Finding, ...]

    @property
    def rule(self) -> str:
        """Return the name of the findings' rule."""
        return self.findings[0].rule

    @property
    def severity(self) -> Severity:
        """Return how grave each of the findings is."""
        return self.findings[0].severity

    @property
    def subject(self) -> str:
        """Return the one binary that the group is about, or else how many there are."""
        binaries = _list_binaries(self.findings)
        if len(binaries) > 1:
            return count_with_noun(len(binaries), "file")
        return "".join(binaries)

    @property
    def fixes(self) -> list[str]:
        """Return the distinct fixes."""
        return list(dict.fromkeys(finding.fix for finding in self.findings))

    @property
    def cases(self) -> list[Case]:
        """Return each distinct message. Those that differ only in naming their binary or library count as one."""
        findings_by_wording: dict[tuple[str, str | None], list[Finding]] = {}
        for finding in self.findings:
            findings_by_wording.setdefault((_wording_of(finding), finding.binary), []).append(finding)

        findings_by_message: dict[str, list[Finding]] = {}
        for (wording, _), findings in findings_by_wording.items():
            names = ", ".join(dict.fromkeys(finding.library or "" for finding in findings))
            message = wording
            if ", " in names:
                message = message.replace(f"{_LIBRARY} is not found", f"{names} are not found")
                names = f"each of {names}"
            findings_by_message.setdefault(message.replace(_LIBRARY, names), []).extend(findings)

        cases = []
        for message, findings in findings_by_message.items():
            first = findings[0]
            cases.append(Case(message if findings[1:] else first.message, first.chain, _list_binaries(findings)))
        return cases

    def describe(self) -> list[str]:
        """Return the lines of all cases: each message, its chain and its binaries."""
        lines = []
        for case in self.cases:
            lines += [case.message, " -> ".join(case.chain), *self.describe_binaries(case)]
        return list(filter(None, lines))

    def describe_binaries(self, case: Case) -> list[str]:
        """Return a line for each folder with binaries of a case, or no line if `subject` names the only binary."""
        if len(_list_binaries(self.findings)) < 2:
            return []
        names_by_folder: dict[str, list[str]] = {}
        for binary in case.binaries:
            folder, _, name = binary.rpartition("/")
            names_by_folder.setdefault(folder or ".", []).append(name)
        return [f"in {folder}: {', '.join(names)}" for folder, names in names_by_folder.items()]


def group_by_cause(findings: Iterable[Finding]) -> list[FindingGroup]:
    """Return a group for each cause, in the order of the findings, which have the gravest first.

    While there are more than ten, the causes of one rule and severity are joined, starting with the least grave.
    """
    causes_by_kind: dict[tuple[Severity, str], dict[str, list[Finding]]] = {}
    for finding in findings:
        causes = causes_by_kind.setdefault((finding.severity, finding.rule), {})
        causes.setdefault(_NVIDIA_PACKAGE.sub("", finding.fix), []).append(finding)

    # A "kind" is a severity and a rule. The excess is how many groups too many there would be.
    excess = sum(map(len, causes_by_kind.values())) - _MOST_GROUPS
    groups: list[FindingGroup] = []
    for causes in reversed(causes_by_kind.values()):
        if excess > 0:
            excess -= len(causes) - 1
            groups.append(FindingGroup(tuple(finding for cause in causes.values() for finding in cause)))
        else:
            groups += [FindingGroup(tuple(cause)) for cause in reversed(causes.values())]
    return groups[::-1]


def _list_binaries(findings: Sequence[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(finding.binary for finding in findings if finding.binary))


def _wording_of(finding: Finding) -> str:
    """Return a finding's message, with "it" in place of its binary's name and a placeholder for its library's."""
    message = finding.message
    if finding.binary:
        name = re.escape(finding.binary.rpartition("/")[2])
        message = re.sub(rf"^{name}(?= )", "It", message)
        message = re.sub(rf"(?<= ){name}(?= )", "it", message)
    if finding.library:
        message = re.sub(rf"(?<= ){re.escape(finding.library)}(?= )", _LIBRARY, message, count=1)
    return message
