"""Render a result's findings as SARIF 2.1.0, the format that GitHub's code scanning reads.

A finding is a fault or risk in a wheel, and its rule is the named check that found it.
Its `binary` is the file in the wheel that it concerns, and its `chain` the files from there to the `library` at fault,
each of which loads the next. Its `silenced` is the project's reason for ignoring it.
"""

import json
import os
import urllib.parse
from typing import Any

from cuwheel import __version__
from cuwheel.results import Finding, Result, WheelResult
from cuwheel.util.redaction import redact

_SCHEMA_URL = "https://json.schemastore.org/sarif-2.1.0.json"


def render(result: Result) -> str:
    """Return a SARIF log of one run. A finding that the project silenced is in it, as a suppressed result."""
    sarif_results = []
    for wheel in result.wheels:
        sarif_results += [_describe_finding(finding, wheel) for finding in (*wheel.findings, *wheel.silenced)]
    used_rules = [sarif_result["ruleId"] for sarif_result in sarif_results]
    run = {
        "tool": {"driver": _describe_tool(used_rules)},
        "invocations": [_describe_invocation(result)],
        "results": sarif_results,
    }
    sarif_log = {"$schema": _SCHEMA_URL, "version": "2.1.0", "runs": [run]}
    return redact(json.dumps(sarif_log, indent=2))


def _describe_tool(used_rules: list[str]) -> dict[str, Any]:
    """Return cuwheel with all its rules. A report from another cuwheel version may use unknown rules, so add those."""
    from cuwheel.analysis.rules import SUMMARIES  # slow to import, and only this function needs it

    rule_ids = dict.fromkeys([*SUMMARIES, *used_rules])
    rules = [{"id": rule, "shortDescription": {"text": SUMMARIES.get(rule, rule)}} for rule in rule_ids]
    return {"name": "cuwheel", "version": __version__, "rules": rules}


def _describe_invocation(result: Result) -> dict[str, Any]:
    """Return whether the check ran to its end, and what stopped it if it did not. Findings have no part in this."""
    errors = [result.error] if result.error else []
    for wheel in result.wheels:
        errors += wheel.incomplete or ()
    return {
        "executionSuccessful": not errors,
        "toolExecutionNotifications": [{"level": "error", "message": {"text": error}} for error in errors],
    }


def _describe_finding(finding: Finding, wheel: WheelResult) -> dict[str, Any]:
    """Return a finding as one of SARIF's results."""
    filename = os.path.basename(wheel.path)
    location: dict[str, Any] = {"physicalLocation": {"artifactLocation": {"uri": urllib.parse.quote(filename)}}}
    if finding.binary:
        location["logicalLocations"] = [{"fullyQualifiedName": finding.binary, "kind": "module"}]
    lines = [finding.message, " -> ".join(finding.chain), f"Fix: {finding.fix}"]
    # The fingerprint leaves out the wheel's version, so that an alert is the same one in the next release.
    package = filename.partition("-")[0]
    sarif_result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": "\n".join(filter(None, lines))},
        "locations": [location],
        "partialFingerprints": {"cuwheel/v1": f"{package}:{finding.binary}:{finding.library}"},
    }
    if finding.silenced:
        sarif_result["suppressions"] = [{"kind": "external", "justification": finding.silenced}]
    return sarif_result
