"""The rules. Each file is one rule, is named after it, and declares it as `RULE`; see `analysis/rule.py`.

`SUMMARIES` has each rule's summary by its name. It is made on request, because that imports every rule.
"""

from cuwheel.analysis import rule_registry


def __getattr__(name: str) -> dict[str, str]:
    if name == "SUMMARIES":
        return rule_registry.load_summaries()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
