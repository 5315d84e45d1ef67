"""JUnit XML: a test case for each step, and one for each finding."""

import os
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from typing import cast

from cuwheel.render.phrases import printable
from cuwheel.results import Result, Severity, Status, Step

_ERROR = cast("Status", "error")


def render(result: Result) -> str:
    """What stopped the command is an `error`, and what is wrong with a wheel is a `failure`."""
    root = ET.Element("testsuites", name="cuwheel")
    stopped = (
        next((step for step in reversed(result.steps) if step.status == Status.FAILED), None) if result.error else None
    )
    steps = [Step(one.name, _ERROR, result.error or "", one.seconds) if one is stopped else one for one in result.steps]
    _suite(root, "steps", [*steps, Step("cuwheel", _ERROR, result.error)] if result.error and not stopped else steps)
    for wheel in result.wheels:
        findings = [
            Step(
                " ".join(filter(None, (one.rule, one.binary, one.library))),
                Status.FAILED if one.severity == Severity.ERROR else Status.PASSED,
                "\n".join(filter(None, (f"{one.severity}: {one.message}", " -> ".join(one.chain), f"fix: {one.fix}"))),
            )
            for one in wheel.findings
        ]
        _suite(root, os.path.basename(wheel.path), [*findings, *(wheel.operations or ())])
    for name in ("tests", "failures", "errors", "skipped"):
        root.set(name, str(sum(int(suite.get(name, 0)) for suite in root)))
    ET.indent(root)
    content: bytes = ET.tostring(root, "us-ascii", xml_declaration=True)
    return content.decode() + "\n"


def _suite(root: ET.Element, name: str, cases: Sequence[Step]) -> None:
    statuses = [case.status for case in cases]
    counts = {
        "tests": len(cases),
        "failures": statuses.count(Status.FAILED),
        "errors": statuses.count(_ERROR),
        "skipped": statuses.count(Status.SKIPPED),
    }
    suite = ET.SubElement(root, "testsuite", {"name": _text(name), **{k: str(v) for k, v in counts.items()}})
    suite.set("time", f"{sum(case.seconds for case in cases):.2f}")
    for case in cases:
        element = ET.SubElement(
            suite, "testcase", classname=_text(name), name=_text(case.name), time=f"{case.seconds:.2f}"
        )
        tag = {Status.FAILED: "failure", Status.PASSED: "system-out"}.get(case.status, case.status)
        detail = ET.SubElement(
            element, tag, {} if case.status == Status.PASSED else {"message": _text(case.reason).partition("\n")[0]}
        )
        detail.text = _text(case.reason)


def _text(text: str) -> str:
    """XML has no way to write most control characters, or these two."""
    return printable(text).replace("\ufffe", "?").replace("\uffff", "?")
