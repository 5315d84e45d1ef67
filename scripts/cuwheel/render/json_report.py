"""Render a result as JSON, for `--format json`. The keys are the field names of the classes in `results`."""

import json
from typing import Any

from cuwheel.results import Result
from cuwheel.util import serialize
from cuwheel.util.redaction import redact

_SCHEMA = 1  # the version of the JSON format


def render(result: Result) -> str:
    """Return the JSON document. A field of the result or of a wheel that the command did not fill in is left out."""
    fields = _without_nulls(serialize.dump(result))
    if result.wheels:
        fields["wheels"] = [_without_nulls(wheel) for wheel in fields["wheels"]]
    else:
        del fields["wheels"]
    document = {"schema": _SCHEMA, "ok": not result.failed, **fields}
    return redact(json.dumps(document, indent=2))  # hides the credentials in URLs


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
