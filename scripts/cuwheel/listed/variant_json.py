"""Read and write the JSON of PEP 825: a wheel's variant.json, and an index's file for all the variants of a version.

A variant is a wheel whose name ends in a label, which stands for a set of properties, such as the GPUs that it is for.
Each property is in a namespace, whose "provider" is the plugin that says which values suit a machine.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Properties = dict[str, dict[str, list[str]]]  # the allowed values, by namespace and feature
_SCHEMA = "https://variants-schema.wheelnext.dev/peps/850/v0.2.0.json"


@dataclass(frozen=True)
class VariantJson:
    """The content of either file."""

    properties_by_label: dict[str, Properties]
    namespaces: list[str]  # the most important first
    providers: dict[str, Any]  # by namespace

    def format(self) -> str:
        """Return the file's text."""
        document = {
            "$schema": _SCHEMA,
            "default-priorities": {"namespace": self.namespaces},
            "providers": self.providers,
            "variants": self.properties_by_label,
        }
        return json.dumps(document, indent=2) + "\n"


def parse_variant_json(text: str) -> VariantJson:
    """Return the content of a variant.json, or raise ValueError."""
    try:
        document = json.loads(text)
        namespaces = [str(namespace) for namespace in document["default-priorities"]["namespace"]]
        return VariantJson(dict(document["variants"]), namespaces, dict(document.get("providers", {})))
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError(error) from None


def join_variant_json(documents: Iterable[VariantJson]) -> VariantJson:
    """Return one document with the variants of all."""
    joined = VariantJson({}, [], {})
    for document in documents:
        joined.properties_by_label.update(document.properties_by_label)
        joined.namespaces.extend(name for name in document.namespaces if name not in joined.namespaces)
        joined.providers.update(document.providers)
    return joined
