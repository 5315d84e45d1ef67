"""Render a result as JUnit XML: a test suite for the command's steps, and one for each wheel's findings.

A step is one stage of a command, such as `build`. A finding is a fault or risk that a rule found in a wheel.
"""

import os
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cuwheel.render.sanitizing import make_printable
from cuwheel.results import Finding, Result, Severity, Status, Step, WheelResult
from cuwheel.util.enums import StrEnum


class _Outcome(StrEnum):
    """How a test case ended. The value is the XML element that holds the case's text."""

    PASSED = "system-out"
    FAILURE = "failure"  # something is wrong with a wheel
    ERROR = "error"  # the command was stopped
    SKIPPED = "skipped"


_OUTCOME_OF_STATUS = {
    Status.PASSED: _Outcome.PASSED,
    Status.FAILED: _Outcome.FAILURE,
    Status.SKIPPED: _Outcome.SKIPPED,
}


@dataclass(frozen=True)
class _TestCase:
    """What one `testcase` element says."""

    name: str
    outcome: _Outcome
    text: str
    seconds: float = 0.0


def render(result: Result) -> str:
    """Return the XML document, in ASCII."""
    cases_by_suite = [("steps", _list_step_cases(result))]
    cases_by_suite += [(os.path.basename(wheel.path), _list_wheel_cases(wheel)) for wheel in result.wheels]

    root = ET.Element("testsuites", name="cuwheel")
    all_cases = []
    for suite_name, cases in cases_by_suite:
        root.append(_make_suite_element(suite_name, cases))
        all_cases += cases
    root.attrib.update(_count_outcomes(all_cases))
    ET.indent(root)
    document: bytes = ET.tostring(root, "us-ascii", xml_declaration=True)
    return document.decode() + "\n"


def _list_step_cases(result: Result) -> list[_TestCase]:
    """Return a case for each step. An error that stopped the command goes to the last step that failed, if one did."""
    cases = [_case_of_step(step) for step in result.steps]
    if not result.error:
        return cases
    failed_indexes = [index for index, case in enumerate(cases) if case.outcome == _Outcome.FAILURE]
    if failed_indexes:
        last_failed = failed_indexes[-1]
        cases[last_failed] = replace(cases[last_failed], outcome=_Outcome.ERROR, text=result.error)
    else:
        cases.append(_TestCase("cuwheel", _Outcome.ERROR, result.error))
    return cases


def _list_wheel_cases(wheel: WheelResult) -> list[_TestCase]:
    """Return a case for each finding, and one for each call into a CUDA library that `cuwheel smoke` tried."""
    cases = [_case_of_finding(finding) for finding in wheel.findings]
    cases += [_case_of_step(operation) for operation in wheel.operations or ()]
    return cases


def _case_of_step(step: Step) -> _TestCase:
    return _TestCase(step.name, _OUTCOME_OF_STATUS[step.status], step.reason, step.seconds)


def _case_of_finding(finding: Finding) -> _TestCase:
    """Return a case that fails for an error, and passes for a warning or a note."""
    name_parts = [finding.rule, finding.binary, finding.library]
    # The chain lists the files from the binary to the library at fault, each of which loads the next.
    lines = [f"{finding.severity}: {finding.message}", " -> ".join(finding.chain), f"fix: {finding.fix}"]
    outcome = _Outcome.FAILURE if finding.severity == Severity.ERROR else _Outcome.PASSED
    return _TestCase(" ".join(filter(None, name_parts)), outcome, "\n".join(filter(None, lines)))


def _count_outcomes(cases: Sequence[_TestCase]) -> dict[str, str]:
    """Return the attributes that count the cases of a suite, or of the whole document."""
    outcomes = [case.outcome for case in cases]
    return {
        "tests": str(len(cases)),
        "failures": str(outcomes.count(_Outcome.FAILURE)),
        "errors": str(outcomes.count(_Outcome.ERROR)),
        "skipped": str(outcomes.count(_Outcome.SKIPPED)),
    }


def _make_suite_element(name: str, cases: Sequence[_TestCase]) -> ET.Element:
    seconds = sum(case.seconds for case in cases)
    suite = ET.Element("testsuite", {"name": _to_xml_text(name), **_count_outcomes(cases), "time": f"{seconds:.2f}"})
    suite.extend([_make_case_element(case, suite_name=name) for case in cases])
    return suite


def _make_case_element(case: _TestCase, suite_name: str) -> ET.Element:
    element = ET.Element(
        "testcase", classname=_to_xml_text(suite_name), name=_to_xml_text(case.name), time=f"{case.seconds:.2f}"
    )
    text = _to_xml_text(case.text)
    details = ET.SubElement(element, case.outcome.value)
    details.text = text
    if case.outcome != _Outcome.PASSED:
        details.set("message", text.partition("\n")[0])
    return element


def _to_xml_text(text: str) -> str:
    """Return text that XML can hold. It has no way to write most control characters, or U+FFFE and U+FFFF."""
    return make_printable(text).replace("\ufffe", "?").replace("\uffff", "?")
