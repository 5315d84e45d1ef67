"""The formats that programs read: JSON and SARIF."""

import json
import os
import urllib.parse
from typing import Any

from cuwheel import __version__
from cuwheel.results import Finding, Result, WheelResult
from cuwheel.util import serialize
from cuwheel.util.redaction import redact

SCHEMA = 1


def as_json(result: Result) -> str:
    data = _without_nulls(serialize.dump(result))
    data["wheels"] = [_without_nulls(wheel) for wheel in data["wheels"]]
    if not data["wheels"]:
        del data["wheels"]
    return redact(json.dumps({"schema": SCHEMA, "ok": result.exit_code == 0, **data}, indent=2))


def _without_nulls(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value is not None}


def as_sarif(result: Result) -> str:
    from cuwheel.analysis.rules import SUMMARIES  # slow to import, and the other formats do without

    results = [
        _sarif_result(wheel, finding) for wheel in result.wheels for finding in (*wheel.findings, *wheel.silenced)
    ]
    rules = dict.fromkeys([*SUMMARIES, *(one["ruleId"] for one in results)])
    problems = [
        *filter(None, [result.error]),
        *(reason for wheel in result.wheels for reason in wheel.incomplete or ()),
    ]
    driver = {
        "name": "cuwheel",
        "version": __version__,
        "rules": [{"id": rule, "shortDescription": {"text": SUMMARIES.get(rule, rule)}} for rule in rules],
    }
    invocation = {
        "executionSuccessful": not problems,
        "toolExecutionNotifications": [{"level": "error", "message": {"text": problem}} for problem in problems],
    }
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return redact(json.dumps(log, indent=2))


def _sarif_result(wheel: WheelResult, finding: Finding) -> dict[str, Any]:
    lines = [finding.message, " -> ".join(finding.chain), f"Fix: {finding.fix}"]
    name = os.path.basename(wheel.path)
    location: dict[str, Any] = {"physicalLocation": {"artifactLocation": {"uri": urllib.parse.quote(name)}}}
    if finding.binary:
        location["logicalLocations"] = [{"fullyQualifiedName": finding.binary, "kind": "module"}]
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": "\n".join(filter(None, lines))},
        "locations": [location],
        "partialFingerprints": {"cuwheel/v1": f"{name.partition('-')[0]}:{finding.binary}:{finding.library}"},
        **({"suppressions": [{"kind": "external", "justification": finding.silenced}]} if finding.silenced else {}),
    }
