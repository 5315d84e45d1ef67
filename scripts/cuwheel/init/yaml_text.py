"""Write a user's text as one YAML value, and read the YAML files that `init` must look into."""

import math
from typing import Any

import yaml


def quote(text: str) -> str:
    """Return a YAML string on one line, which no reader takes for a number, a list or a comment."""
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def parse_table(text: str) -> dict[str, Any] | None:
    """Return a document's top-level mapping, in which every value is text as typed, or None if it is not valid."""
    try:
        document = yaml.load(text, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    return document
